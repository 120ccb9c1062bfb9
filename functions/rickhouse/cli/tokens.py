"""`token`: create, list and revoke bearer tokens."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from typing import Annotated

import typer

from rickhouse.cli import connection
from rickhouse.cli import options as o
from rickhouse.cli.local_time import format_date, format_time, get_timezone_name
from rickhouse.cli.output import collapse_whitespace, print_text
from rickhouse.connections.local import LocalConnection
from rickhouse.domain.auth import Role
from rickhouse.domain.errors import InvalidParamsError, require_extra
from rickhouse.domain.timestamps import get_current_time, parse_instant, parse_timezone
from rickhouse.operations.maintenance.tokens import create_token, revoke_token
from rickhouse.ports.state import MetadataStore
from rickhouse.settings import Settings

app = typer.Typer(no_args_is_help=True)
Name = Annotated[str, typer.Argument(help="The token name, which its writes record as `created_by`.")]
Stack = Annotated[str | None, typer.Option(help="A deployment's stack name. Uses your AWS credentials.")]


@contextmanager
def open_metadata_store(stack: str | None, *, read_only: bool = False) -> Iterator[MetadataStore]:
    """No route manages tokens or grants, so a leaked token cannot create others."""
    settings = Settings.load()
    if stack:
        with require_extra("aws"):
            from rickhouse.aws.backend import get_stack_metadata_store
        yield get_stack_metadata_store(stack)
    elif settings.url:
        raise InvalidParamsError("Give --stack for a deployment, or unset RICKHOUSE_URL for the local store.")
    else:
        with closing(LocalConnection(settings, read_only=read_only)) as store:
            yield store.directory.backend.metadata_store


@app.command("create")
def create_and_print_token(
    name: Name,
    role: Annotated[
        Role, typer.Option(case_sensitive=False, help="admin may also erase and reindex.")
    ] = "write",
    projects: o.OnlyProjects = None,
    no_project: o.AndNoProject = False,
    expires: Annotated[
        str | None, typer.Option(help="A date, a time, or a duration such as 12h or 90d.")
    ] = None,
    stack: Stack = None,
) -> None:
    """Create a token and print it. It cannot be shown again."""
    scope, expires_at = (
        o.build_scope(projects, no_project=no_project),
        None if expires is None else _parse_expiry(expires),
    )
    with open_metadata_store(stack) as metadata_store:
        print_text(create_token(metadata_store, name, role, scope, expires_at))


def _parse_expiry(text: str) -> datetime:
    if duration := re.fullmatch(r"(\d{1,5}) ?([hd])", text.strip().lower()):
        return get_current_time() + timedelta(hours=int(duration[1]) * (24 if duration[2] == "d" else 1))
    try:
        return parse_instant(text, end_of_day=True, zone=parse_timezone(get_timezone_name()))
    except ValueError as error:
        raise InvalidParamsError(f"--expires {error}, or a duration such as 12h or 90d.") from None


@app.command("list")
def list_tokens(stack: Stack = None) -> None:
    """Show each token's name, role, projects and expiry."""
    with open_metadata_store(stack, read_only=True) as metadata_store:
        for token in sorted(metadata_store.list_tokens(), key=lambda token: token.name):
            verb = "expired" if token.is_expired else "expires"
            expiry = f"{verb} {format_time(token.expires_at)}" if token.expires_at else "never expires"
            projects = collapse_whitespace(token.scope.format_projects())
            created = format_date(token.created_at)
            print_text(f"{token.name}  {token.role}  {projects}  created {created}  {expiry}")


@app.command("revoke")
def revoke_named_token(name: Name, stack: Stack = None) -> None:
    """Revoke a token, with immediate effect."""
    with open_metadata_store(stack, read_only=bool(connection.get_missing_store_message())) as metadata_store:
        revoke_token(metadata_store, name)
        print_text(f"Revoked {name}.")
