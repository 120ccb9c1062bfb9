"""`grant`: map the claims of OAuth users to roles and projects."""

from typing import Annotated

import typer

from rickhouse.cli import connection
from rickhouse.cli import options as o
from rickhouse.cli.output import collapse_whitespace, print_text
from rickhouse.cli.tokens import Stack, open_metadata_store
from rickhouse.domain.auth import Role
from rickhouse.domain.oauth import Grant
from rickhouse.operations.maintenance.oauth_settings import add_grant, read_oauth_settings, remove_grants

app = typer.Typer(no_args_is_help=True)
Condition = Annotated[
    str,
    typer.Argument(metavar="CLAIM=VALUE", help="A claim of the access token, such as groups=engineering."),
]


@app.command("add")
def add_and_print_grant(
    condition: Condition,
    role: Annotated[Role, typer.Option(case_sensitive=False, help="admin may also erase and reindex.")],
    projects: o.OnlyProjects = None,
    no_project: o.AndNoProject = False,
    stack: Stack = None,
) -> None:
    """Give a role to the users with a claim. This replaces a grant of the same claim, value and role."""
    scope = o.build_scope(projects, no_project=no_project)
    with open_metadata_store(stack) as metadata_store:
        _print_grant(add_grant(metadata_store, condition, role, scope))


@app.command("list")
def list_grants(stack: Stack = None) -> None:
    """Show each grant's claim, role and projects."""
    with open_metadata_store(stack, read_only=True) as metadata_store:
        for grant in sorted(read_oauth_settings(metadata_store).grants, key=lambda grant: grant.condition):
            _print_grant(grant)


def _print_grant(grant: Grant) -> None:
    print_text(f"{grant.condition}  {grant.role}  {collapse_whitespace(grant.scope.format_projects())}")


@app.command("remove")
def remove_matching_grants(
    condition: Condition,
    role: Annotated[
        Role | None, typer.Option(case_sensitive=False, help="Remove only the grant of this role.")
    ] = None,
    stack: Stack = None,
) -> None:
    """Remove the grants of a claim and value, with immediate effect."""
    with open_metadata_store(stack, read_only=bool(connection.get_missing_store_message())) as metadata_store:
        remove_grants(metadata_store, condition, role)
        print_text(f"Removed {condition}.")
