"""`oauth`: configure the provider whose access tokens the store accepts."""

import re
from typing import Annotated

import typer

from rickhouse.cli import connection
from rickhouse.cli.output import print_text
from rickhouse.cli.tokens import Stack, open_metadata_store
from rickhouse.domain.errors import InvalidParamsError, NotFoundError
from rickhouse.domain.oauth import OAuthSettings, Provider
from rickhouse.handlers.urls import parse_base_url, require_https
from rickhouse.operations.maintenance.oauth_settings import read_oauth_settings, set_provider

app = typer.Typer(no_args_is_help=True)
# RFC 6749, section 3.3: printable ASCII except space, double quote and backslash.
_SCOPE_PATTERN = r"[!#-\[\]-~]+"


@app.command("configure")
def configure_provider(
    issuer: Annotated[str, typer.Option(help="The provider's issuer URL.")],
    url: Annotated[str, typer.Option(help="The store's public URL, which tokens must have as audience.")],
    client_id: Annotated[str | None, typer.Option(help="The web UI's public client at the provider.")] = None,
    audiences: Annotated[
        list[str] | None, typer.Option("--audience", help="Also accept this audience. Repeat for several.")
    ] = None,
    scopes: Annotated[
        list[str] | None, typer.Option("--scope", help="A scope for clients to request. Repeat for several.")
    ] = None,
    required_scopes: Annotated[
        list[str] | None, typer.Option("--require-scope", help="Like --scope, and reject tokens without it.")
    ] = None,
    name_claim: Annotated[str, typer.Option(help="The claim that names a writer in history.")] = "email",
    keep_grants: Annotated[
        bool, typer.Option("--keep-grants", help="Apply the existing grants to the users of a new issuer.")
    ] = False,
    stack: Stack = None,
) -> None:
    """Accept access tokens from an OpenID Connect provider. This replaces all earlier options."""
    from rickhouse.handlers.oauth.access_tokens import get_key_client
    from rickhouse.handlers.oauth.discovery import discover_endpoints

    resource = parse_base_url(url, "--url").removesuffix("/mcp")
    require_https(resource, "--url")
    requested_scopes = _parse_scopes([*(scopes or ()), *(required_scopes or ())])
    provider = Provider(
        **discover_endpoints(issuer).model_dump(),
        resource=resource,
        client_id=client_id or None,
        extra_audiences=tuple(filter(None, audiences or ())),
        scopes=requested_scopes,
        required_scopes=_parse_scopes(required_scopes or []),
        name_claim=name_claim,
    )
    # Report unusable keys now, instead of at the first sign-in.
    get_key_client(provider.jwks_uri).fetch_data()
    with open_metadata_store(stack) as metadata_store:
        set_provider(metadata_store, provider, keep_grants=keep_grants)
        _print_settings(read_oauth_settings(metadata_store))


def _parse_scopes(values: list[str]) -> tuple[str, ...]:
    """Return the distinct scopes in `values`, each of which may list several, separated by spaces."""
    scopes = tuple(dict.fromkeys(" ".join(values).split()))
    for scope in scopes:
        if not re.fullmatch(_SCOPE_PATTERN, scope):
            raise InvalidParamsError(f"--scope must be ASCII without quotes or backslashes, not {scope!r}.")
    return scopes


@app.command("show")
def show_provider(stack: Stack = None) -> None:
    """Show the provider's settings."""
    with open_metadata_store(stack, read_only=True) as metadata_store:
        _print_settings(read_oauth_settings(metadata_store))


def _print_settings(settings: OAuthSettings) -> None:
    provider = settings.provider
    if provider is None:
        print_text("OAuth is off. `rickhouse oauth configure` enables it.")
        return
    page_client = provider.client_id and f"{provider.client_id}, with redirect URI {provider.resource}/"
    rows = {
        "Issuer": provider.issuer,
        "MCP URL": f"{provider.resource}/mcp",
        "Audiences": " ".join(provider.audiences),
        "Scopes": " ".join(provider.scopes),
        "Required scopes": " ".join(provider.required_scopes),
        "Web UI client": page_client,
        "Name claim": provider.name_claim,
        "Grants": len(settings.grants) or "none, so no user has access. See `rickhouse grant add`.",
    }
    for label, value in rows.items():
        print_text(f"{label:<17}{value or 'none'}")


@app.command("disable")
def disable_provider(stack: Stack = None) -> None:
    """Reject all access tokens, with immediate effect. API tokens and grants are kept."""
    with open_metadata_store(stack, read_only=bool(connection.get_missing_store_message())) as metadata_store:
        # Otherwise a mistyped store would be reported as a success.
        if read_oauth_settings(metadata_store).provider is None:
            raise NotFoundError("OAuth is already off. Check RICKHOUSE_HOME or --stack.")
        set_provider(metadata_store, None)
        print_text("OAuth is off.")
