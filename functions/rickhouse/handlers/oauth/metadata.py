"""What a client needs to sign in: RFC 9728 metadata and the Bearer challenge."""

from typing import Any

from rickhouse.domain.errors import InsufficientScopeError, NotFoundError, RickhouseError
from rickhouse.domain.oauth import Provider
from rickhouse.operations.context import Context
from rickhouse.operations.maintenance.oauth_settings import read_oauth_settings

METADATA_PATH = "/.well-known/oauth-protected-resource"


def read_provider(context: Context) -> Provider | None:
    """Return the store's OAuth provider, or None if OAuth is off."""
    return read_oauth_settings(context.backend.metadata_store).provider


def build_resource_metadata(provider: Provider | None, resource_path: str) -> dict[str, Any]:
    """Return the protected resource metadata of `resource_path`, which is "" or "/mcp"."""
    if provider is None:
        raise NotFoundError("OAuth is off. `rickhouse oauth configure` enables it.")
    metadata = {
        "resource": provider.resource + resource_path,
        "resource_name": "Rickhouse",
        "authorization_servers": [provider.issuer],
        "bearer_methods_supported": ["header"],
    }
    return metadata | ({"scopes_supported": provider.scopes} if provider.scopes else {})


def build_challenge(provider: Provider, resource_path: str, error: RickhouseError, *, has_token: bool) -> str:
    """Return the `WWW-Authenticate` header for a request that failed authentication with `error`."""
    parameters = {"resource_metadata": provider.resource + METADATA_PATH + resource_path}
    if provider.scopes:
        parameters["scope"] = " ".join(provider.scopes)
    if isinstance(error, InsufficientScopeError):
        parameters["error"] = "insufficient_scope"
    elif has_token:
        parameters["error"] = "invalid_token"
    return "Bearer " + ", ".join(f'{name}="{value}"' for name, value in parameters.items())
