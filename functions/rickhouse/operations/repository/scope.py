"""Enforcement of a caller's project scope. Entries outside it are treated as nonexistent."""

from dataclasses import replace

from rickhouse.domain.auth import Caller
from rickhouse.domain.errors import ForbiddenError
from rickhouse.domain.index_queries import Filter
from rickhouse.domain.records import EntryChange
from rickhouse.facets import format_project_facet
from rickhouse.operations.context import Context


def apply_scope_filter(context: Context, entry_filter: Filter) -> Filter:
    """Add the caller's projects to `entry_filter`. Filtering in the index keeps result pages full."""
    projects = context.caller.scope.projects
    if projects is None:
        return entry_filter
    return entry_filter.with_any_facet(*map(format_project_facet, projects))


def resolve_project(context: Context, requested_project: str | None) -> str | None:
    """Return a new entry's project: `requested_project`, or else the caller's default or only project."""
    scope = context.caller.scope
    if requested_project is not None:
        return requested_project or None
    # This applies even if the scope includes entries without a project. Otherwise omitting `project` would
    # expose the entry to the whole team.
    named_projects = [project for project in scope.projects or () if project]
    if not scope.default_project and len(named_projects) > 1:
        raise ForbiddenError(
            f"project is required, as one of: {scope.format_projects()}.", {"field": "project"}
        )
    return scope.default_project or next(iter(named_projects), None)


def require_project_access(context: Context, project: str | None) -> None:
    if not context.caller.scope.includes_project(project):
        message = f"project must be in the caller's scope: {context.caller.scope.format_projects()}."
        raise ForbiddenError(message, {"field": "project"})


def require_change_access(context: Context, change: EntryChange) -> None:
    """Check that the caller may write to the entry's project, and gains no role by moving it there."""
    if change.after is None:
        return
    target_project = change.after.entry.project
    require_project_access(context, target_project)
    source_project = change.before.entry.project if change.before else target_project
    for role, role_scope in context.caller.higher_roles:
        if role_scope.includes_project(target_project) and not role_scope.includes_project(source_project):
            raise ForbiddenError(
                f"project cannot change: the caller has the {role} role on the new project, so the move "
                "requires that role on the entry's current project too.",
                {"field": "project"},
            )


def can_copy_text(source_project: str | None, target_project: str | None) -> bool:
    """Return whether text may be copied between the projects without a user's explicit instruction.

    Text with no project is team-wide, so copying it into a project exposes nothing.
    """
    return not source_project or source_project == target_project


def require_full_access(context: Context) -> None:
    if context.caller.scope.is_limited:
        raise ForbiddenError(
            "This operation requires access to all projects, but the caller is limited to some."
        )


def make_unscoped_context(context: Context) -> Context:
    """Return a context with access to all projects, for maintenance that returns no data to the caller."""
    return replace(context, caller=Caller(context.caller.name))
