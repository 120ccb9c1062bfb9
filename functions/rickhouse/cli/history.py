"""`history`: list revisions, erasures and redactions."""

import re
from typing import Annotated

import typer

from rickhouse.cli import connection, formatters
from rickhouse.cli import options as o
from rickhouse.cli.local_time import format_time
from rickhouse.cli.output import collapse_whitespace, print_json, print_text
from rickhouse.messages.history import HistoryRequest, RemovalSummary, RevisionSummary


def show_history(
    cli_context: typer.Context,
    entry_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Default: all entries.")] = None,
    since: Annotated[
        str | None, typer.Option(help="Only changes from this date or time on, or 7d, yesterday.")
    ] = None,
    writer: Annotated[str | None, typer.Option(help="Only changes by this token or user.")] = None,
    limit: o.Limit = 20,
    offset: Annotated[int, typer.Option(help="Skip this many.")] = 0,
    as_json: o.AsJson = False,
    entry_type: o.Types = None,
    project: o.Project = None,
    no_project: o.NoProject = False,
    collection: o.Collection = None,
    author: o.Author = None,
    tags: o.Tags = None,
    tag_prefix: o.TagPrefix = None,
    status: o.Status = None,
) -> None:
    arguments = o.build_request_arguments(cli_context, HistoryRequest)
    with connection.open_read_only_store() as store:
        reply = store.history(**arguments)
    if as_json:
        print_json(reply)
        return
    changes: list[RevisionSummary | RemovalSummary] = [*reply.revisions, *reply.removals]
    if reply.removals:
        changes.sort(key=lambda change: change.at, reverse=True)
    for change in changes:
        if isinstance(change, RemovalSummary):
            _show_removal(change)
        else:
            _show_revision(change, show_title=not entry_id)
    for truncated_id in reply.truncated_entry_ids:
        print_text(f"Earlier revisions are omitted: rickhouse history {collapse_whitespace(truncated_id)}")
    if reply.has_more:
        print_text(f"There is more: --offset {offset + limit}")
    elif not changes:
        filters = ", ".join(
            f"{name}={value!r}"
            for name, value in arguments.items()
            if name not in ("limit", "timezone") and value
        )
        print_text(f"No revisions match {filters}." if filters else "No revisions.")
    if reply.message:
        print_text(re.sub(r"`(\w+)`", r"--\1", reply.message))


def _format_origin(change: RevisionSummary | RemovalSummary) -> str:
    return f"{format_time(change.at)} · {change.by or 'unknown'} · {change.action} via {change.via}"


def _show_removal(removal: RemovalSummary) -> None:
    print_text(collapse_whitespace(_format_origin(removal)), "bold")
    location = " · ".join(filter(None, [removal.entry_id, removal.project]))
    print_text(f"      {collapse_whitespace(location)}", "dim")


def _show_revision(revision: RevisionSummary, *, show_title: bool) -> None:
    importer = f", imported by {revision.carried_by}" if revision.carried_by else ""
    print_text(collapse_whitespace(f"v{revision.version} · {_format_origin(revision)}{importer}"), "bold")
    if show_title:
        print_text(
            f"      {collapse_whitespace(revision.title)}  ({collapse_whitespace(revision.entry_id)})", "dim"
        )
    formatters.show_differences(revision.differences)
    for name, difference in revision.fields.items():
        formatters.show_differences([difference], label=f"{collapse_whitespace(name)}: ")
    if revision.truncated:
        command = f"rickhouse get {collapse_whitespace(revision.entry_id)} --version {revision.version}"
        print_text(f"      The changes are shortened. For the whole version: {command}", "dim")
