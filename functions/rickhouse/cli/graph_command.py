"""The `graph` command: one metric of the link graph."""

from collections.abc import Iterator
from typing import Annotated, get_args

import typer

from rickhouse.cli import connection
from rickhouse.cli import options as o
from rickhouse.cli.output import collapse_whitespace, format_count, print_json, print_text
from rickhouse.messages.graph_metrics import (
    BrokenLink,
    Community,
    Metric,
    MetricResult,
    PredictedLink,
    ScoredEntry,
    TitledEntry,
)
from rickhouse.messages.relations import RelationsReply, RelationsRequest

# The singular and plural noun for each metric's results.
_RESULT_NOUNS: dict[Metric, tuple[str, str]] = {
    "bridges": ("linked entry", "linked entries"),
    "communities": ("community", "communities"),
    "constraint": ("linked entry", "linked entries"),
    "link_prediction": ("predicted link", "predicted links"),
    "orphans": ("orphan", "orphans"),
    "broken_links": ("broken link", "broken links"),
}


def show_metric(
    cli_context: typer.Context,
    metric: Annotated[str, typer.Argument(help=f"One of {', '.join(get_args(Metric))}.")] = "communities",
    entry_id: Annotated[
        str | None, typer.Option("--id", help="Examine only the entries near this one. Ignores the filters.")
    ] = None,
    hops: Annotated[int, typer.Option(help="With --id: the maximum distance in links, from 1 to 3.")] = 2,
    limit: o.Limit = 10,
    offset: Annotated[int, typer.Option(help="Skip this many.")] = 0,
    as_json: o.AsJson = False,
    project: o.Project = None,
    no_project: o.NoProject = False,
    tags: o.Tags = None,
    date_from: o.DateFrom = None,
    date_to: o.DateTo = None,
) -> None:
    arguments = o.build_request_arguments(cli_context, RelationsRequest)
    with connection.open_read_only_store() as store:
        reply = store.relations("metrics", scope="ego" if entry_id else "global", **arguments)
    if as_json:
        print_json(reply)
        return
    for result in reply.results:
        print_text("\n".join(_format_result(result)))
    print_text(_format_summary(reply, offset))
    if reply.message:
        print_text(reply.message, "yellow")


def _format_result(result: MetricResult) -> Iterator[str]:
    match result:
        case Community():
            yield format_count(result.size, "entry", "entries")
            for id_, title in zip(result.members, result.titles, strict=False):
                yield f"  {_format_entry(id_, title)}"
            if omitted_count := result.size - len(result.titles):
                yield f"  and {omitted_count:,} more"
        case PredictedLink():
            yield f"{result.score:6.3f}  {_format_entry(result.source, result.source_title)}"
            yield f"     ↔  {_format_entry(result.target, result.target_title)}"
        case ScoredEntry():
            yield f"{result.score:6.3f}  {_format_entry(result.id, result.title)}"
        case BrokenLink(file_location=str(location)):
            yield collapse_whitespace(f"{location}: {result.target}")
        case BrokenLink():
            location = f"{_format_entry(result.id, result.title)}, line {result.line}"
            yield f"{location}: {collapse_whitespace(result.target)}"
        case TitledEntry():
            yield _format_entry(result.id, result.title)


def _format_entry(entry_id: str, title: str) -> str:
    return f"{collapse_whitespace(title).lstrip('# ')}  ({collapse_whitespace(entry_id)})"


def _format_summary(reply: RelationsReply, offset: int) -> str:
    assert reply.metric
    summary = (
        f"{reply.count:,} of {format_count(reply.total_count, *_RESULT_NOUNS[reply.metric])}, "
        f"in {format_count(reply.total_entries, 'entry', 'entries')}."
    )
    next_offset = offset + reply.count
    return f"{summary} For more, add --offset {next_offset}." if next_offset < reply.total_count else summary
