"""`links`: list the suggested links of an entry, or queue those of the store for review."""

from typing import Annotated, Any

import typer

from rickhouse.api import Rickhouse
from rickhouse.cli import connection
from rickhouse.cli import options as o
from rickhouse.cli.output import (
    collapse_whitespace,
    create_progress_bar,
    format_count,
    print_json,
    print_text,
)
from rickhouse.messages.link_suggestions import LinkEvidence
from rickhouse.messages.relations import RelationsReply, RelationsRequest

_INDENT = " " * 6


def suggest_links(
    cli_context: typer.Context,
    entry_id: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="Default: queue suggestions for all entries.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option("--limit", "-n", help="The maximum number to list (default 5) or to queue.")
    ] = None,
    project: o.Project = None,
    no_project: o.NoProject = False,
    as_json: o.AsJson = False,
) -> None:
    arguments = o.build_request_arguments(cli_context, RelationsRequest)
    with connection.open_existing_store(read_only=entry_id is not None) as store:
        is_single_request = entry_id is not None or limit is not None
        reply = (
            store.relations("suggest_links", **arguments)
            if is_single_request
            else _scan_store(store, arguments)
        )
    if as_json:
        print_json(reply)
    elif entry_id is None:
        print_text(
            f"Scanned {format_count(reply.nodes_scanned, 'entry', 'entries')}, and queued "
            f"{format_count(reply.candidates_queued, 'suggestion')} for `rickhouse review --kind link`."
        )
        if reply.truncated:
            print_text("Run the command again to continue.")
    else:
        _show_suggestions(reply)


def _scan_store(store: Rickhouse, arguments: dict[str, Any]) -> RelationsReply:
    """Repeat the request until the scan is complete, and return a reply with the total counts."""
    with create_progress_bar() as progress_bar:
        progress_bar.add_task("Finding missing links", total=None)
        total = store.relations("suggest_links", **arguments)
        while total.truncated:
            reply = store.relations("suggest_links", **arguments)
            total.nodes_scanned += reply.nodes_scanned
            total.candidates_queued += reply.candidates_queued
            total.discarded += reply.discarded
            total.truncated = reply.truncated
    return total


def _show_suggestions(reply: RelationsReply) -> None:
    for suggestion in reply.suggestions:
        print_text(f"{suggestion.score:.2f}  {collapse_whitespace(suggestion.title).lstrip('# ')}", "bold")
        show_evidence(suggestion.reason, suggestion.evidence)
        print_text(_INDENT + collapse_whitespace(suggestion.to_id), "dim")
    if not reply.suggestions:
        print_text("No links to suggest.")
    if reply.truncated:
        print_text("The entry has too many phrases or links to look up, so suggestions may be missing.")


def show_evidence(reason: str, evidence: LinkEvidence) -> None:
    print_text(_INDENT + collapse_whitespace(reason))
    for quotation in [evidence.mention] if evidence.mention else evidence.passages:
        location = quotation.file_location or quotation.lines[0]
        print_text(_INDENT + collapse_whitespace(f"{location}: {quotation.text}"), "italic")
