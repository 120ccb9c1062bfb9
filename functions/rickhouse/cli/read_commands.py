"""The commands that read: `search`, `similar`, `get` and `list`."""

from typing import Annotated

import typer

from rickhouse.cli import connection, formatters
from rickhouse.cli import options as o
from rickhouse.cli.local_time import get_timezone_name
from rickhouse.cli.output import collapse_whitespace, format_count, print_json, print_text
from rickhouse.domain.entry import Summary
from rickhouse.domain.ranking import INTERACTIVE_RANKING
from rickhouse.messages.find_similar import SimilarRequest
from rickhouse.messages.list_entries import ListRequest
from rickhouse.messages.search import SearchRequest
from rickhouse.settings import Settings

_EMPTY_STORE_MESSAGE = "The store is empty. `rickhouse import DIRECTORY` or `rickhouse add TEXT` fills it."


def search_entries(
    cli_context: typer.Context,
    words: Annotated[list[str], typer.Argument(metavar="QUERY", help="The search query.")],
    limit: o.Limit = 10,
    ranking: Annotated[str | None, typer.Option(help="hybrid (the default) or semantic.")] = None,
    hops: Annotated[int, typer.Option(help="Follow this many links from the results: 0, 1 or 2.")] = 0,
    min_score: Annotated[float, typer.Option(help="Omit results with a lower score.")] = 0.0,
    max_chars: Annotated[
        int | None, typer.Option(help="The maximum number of characters of passages. Default: 6,000.")
    ] = None,
    rerank: Annotated[
        bool, typer.Option("--rerank", help="Rerank with a cross-encoder. Slower; best for conversations.")
    ] = False,
    as_json: o.AsJson = False,
    output_mode: o.OutputMode = None,
    entry_type: o.Types = None,
    project: o.Project = None,
    no_project: o.NoProject = False,
    collection: o.Collection = None,
    verification: o.Verification = None,
    author: o.Author = None,
    tags: o.Tags = None,
    metadata_pairs: o.Metadata = None,
    tag_prefix: o.TagPrefix = None,
    status: o.Status = None,
    include_archived: o.Archived = False,
    source: o.Source = None,
    session_id: o.Session = None,
    date_from: o.DateFrom = None,
    date_to: o.DateTo = None,
    as_of: o.AsOf = None,
    published_after: o.PublishedAfter = None,
    published_before: o.PublishedBefore = None,
    include_evergreen: o.Evergreen = False,
) -> None:
    arguments = o.build_request_arguments(cli_context, SearchRequest)
    arguments.setdefault("ranking", Settings.load().explicit_ranking or INTERACTIVE_RANKING)
    arguments |= {"expand_graph": True, "expand_hops": hops} if hops else {}
    with connection.open_read_only_store() as store:
        reply = store.search(" ".join(words), **arguments)
        if as_json:
            print_json(reply)
        elif reply.results or store.status().store.entry_count:
            if reply.message and (reply.results or reply.as_of_truncated):
                print_text(f"{reply.message}\n", "yellow")
            formatters.show_results(reply.results)
        else:
            print_text(_EMPTY_STORE_MESSAGE)


def find_similar(
    cli_context: typer.Context,
    text: Annotated[str | None, typer.Argument(help="The text to compare, or - for standard input.")] = None,
    source_entry_id: Annotated[str | None, typer.Option("--id", help="Compare this entry instead.")] = None,
    threshold: Annotated[
        float | None, typer.Option(help="The minimum cosine. Default: RICKHOUSE_LINK_THRESHOLD.")
    ] = None,
    limit: o.Limit = 10,
    exclude_linked: Annotated[
        bool, typer.Option("--exclude-linked", help="Only entries not linked to --id.")
    ] = False,
    accept_action: Annotated[
        str | None, typer.Option("--accept", help="Link --id to each result: link, merge or duplicate.")
    ] = None,
    conflict_check: Annotated[
        bool, typer.Option("--conflicts", help="Show the sentences that may conflict with it.")
    ] = False,
    as_json: o.AsJson = False,
    output_mode: o.OutputMode = None,
    entry_type: o.Types = None,
    project: o.Project = None,
    no_project: o.NoProject = False,
    collection: o.Collection = None,
    verification: o.Verification = None,
    tags: o.Tags = None,
    metadata_pairs: o.Metadata = None,
) -> None:
    arguments = o.build_request_arguments(cli_context, SimilarRequest)
    if not accept_action:
        arguments.setdefault("threshold", Settings.load().link_threshold)
    with connection.open_existing_store() if accept_action else connection.open_read_only_store() as store:
        reply = store.find_similar(text and o.read_text_argument(text), dedup_action=True, **arguments)
        if as_json:
            return print_json(reply)
        formatters.show_results(reply.results)
        assert reply.dedup
        formatters.show_dedup(reply.dedup)
        for conflict in reply.conflict_candidates:
            print_text(
                f"\n{'Already stated' if conflict.already_held else 'May conflict'} in "
                f"{collapse_whitespace(conflict.entry_id)}:",
                "yellow",
            )
            formatters.show_quote(conflict.evidence.stored)
        if accept_action:
            print_text(f"Added {format_count(reply.accept_persisted_count, 'link')}.")
    return None


def get_entry(
    entry_id: o.EntryId,
    version: Annotated[int | None, typer.Option(help="Show this version.")] = None,
    as_of: Annotated[str | None, typer.Option(help="Show it as it was at this date or time.")] = None,
    lines: Annotated[str | None, typer.Option(help="Only these lines, such as 10-40.")] = None,
    section: Annotated[str | None, typer.Option(help="Only what is under this heading.")] = None,
    outline: Annotated[bool, typer.Option("--outline", help="Only the headings, with their lines.")] = False,
    as_json: o.AsJson = False,
) -> None:
    with connection.open_existing_store(read_only=True) as store:
        entry = store.get(
            entry_id,
            include_archived=True,
            version=version,
            as_of=as_of,
            timezone=get_timezone_name(),
            lines=lines,
            section=section,
            outline=outline,
        )
        if as_json:
            print_json(entry)
        else:
            omits_links = version or as_of or entry.total_lines or entry.status == "archived"
            formatters.show_entry(
                entry, None if omits_links else store.relations("traverse", entry_id=entry_id, hops=1)
            )


def list_entries(
    cli_context: typer.Context,
    limit: o.Limit = 20,
    offset: Annotated[int, typer.Option(help="Skip this many.")] = 0,
    group_by: Annotated[
        str | None,
        typer.Option(help="Count by entry_type, status, author, project, source, tags or metadata.KEY."),
    ] = None,
    as_json: o.AsJson = False,
    output_mode: o.OutputMode = None,
    entry_type: o.Types = None,
    project: o.Project = None,
    no_project: o.NoProject = False,
    collection: o.Collection = None,
    verification: o.Verification = None,
    author: o.Author = None,
    tags: o.Tags = None,
    metadata_pairs: o.Metadata = None,
    tag_prefix: o.TagPrefix = None,
    status: o.Status = None,
    include_archived: o.Archived = False,
    date_from: o.DateFrom = None,
    date_to: o.DateTo = None,
    as_of: o.AsOf = None,
) -> None:
    arguments = o.build_request_arguments(cli_context, ListRequest)
    with connection.open_read_only_store() as store:
        reply = store.list(**arguments)
    if as_json:
        print_json(reply)
        return
    for group in reply.groups:
        print_text(
            f"{group.count:>8,}  {'(none)' if group.value is None else collapse_whitespace(group.value)}"
        )
    for number, entry in enumerate(reply.entries, offset + 1):
        assert isinstance(entry, Summary)
        formatters.show_summary(entry, f"{number}.")
    if not group_by:
        print_text(f"{reply.count:,} of {format_count(reply.total_count, 'entry', 'entries')}.")
    if reply.message:
        print_text(reply.message, "yellow")
