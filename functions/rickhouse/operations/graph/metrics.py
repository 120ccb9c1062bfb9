"""`relations(action="metrics")`: structural metrics of the link graph, computed anew for each request."""

import heapq
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from more_itertools import flatten

from rickhouse.domain.index_queries import SCORE_DECIMALS
from rickhouse.domain.timestamps import get_current_time
from rickhouse.messages.graph_metrics import (
    Community,
    Metric,
    MetricResult,
    PredictedLink,
    ScoredEntry,
    TitledEntry,
)
from rickhouse.messages.relations import RelationsReply, RelationsRequest
from rickhouse.operations.context import Context
from rickhouse.operations.graph.broken_links import find_broken_links
from rickhouse.operations.graph.selection import Pair, select_entries
from rickhouse.operations.reply_builder import load_reply_entries
from rickhouse.operations.repository import entry_reads

if TYPE_CHECKING:
    from rickhouse.operations.graph.link_graph import LinkGraph

_DEFAULT_LIMIT = 10
_DEFAULT_ORPHAN_LIMIT = 50
MAX_LISTED_MEMBERS = 200
_TITLED_MEMBER_COUNT = 5


@dataclass(frozen=True)
class _ResultPage:
    results: Sequence[MetricResult]
    total_count: int
    # One sentence for each bound that changed the results.
    truncation_notices: list[str] = field(default_factory=list)


def compute_metric(context: Context, request: RelationsRequest) -> RelationsReply:
    assert request.metric
    if request.entry_id:
        entry_reads.require_record(context, request.entry_id, include_archived=False)
    selection = select_entries(context, request, include_links=request.metric != "broken_links")
    reply = RelationsReply(
        **request.model_dump(include={"action", "metric", "scope"}),
        total_entries=selection.total_count,
        computed_at=get_current_time(),
        cache_hit=False,
    )
    if request.metric == "broken_links":
        links, examined_count = find_broken_links(context, selection.ids)
        page = _ResultPage(links[_get_page_slice(request)], len(links))
    else:
        from rickhouse.operations.graph.link_graph import LinkGraph

        graph, examined_count = LinkGraph.from_selection(selection), len(selection.ids)
        page = _GRAPH_METRICS[request.metric](context, request, graph)
        document_count, orphan_count = len(set(graph.node_ids_by_entry.values())), len(graph.orphan_ids)
        reply.node_count, reply.edge_count = len(graph.graph), graph.graph.number_of_edges()
        reply.graph_node_count = document_count - orphan_count
        reply.orphan_rate = round(orphan_count / max(document_count, 1), SCORE_DECIMALS)

    reply.results, reply.count, reply.total_count = list(page.results), len(page.results), page.total_count
    notices = page.truncation_notices
    if examined_count < selection.total_count:
        order = "nearest" if request.scope == "ego" else "newest"
        notices.insert(
            0, f"Only the {order} {examined_count:,} of {selection.total_count:,} entries were examined."
        )
    if notices:
        advice = "Lower hops." if request.scope == "ego" else "Filter by project, tags or dates."
        reply.truncated, reply.message = True, " ".join([*notices, advice])
    return reply


def _list_orphans(context: Context, request: RelationsRequest, graph: LinkGraph) -> _ResultPage:
    ids = graph.orphan_ids[_get_page_slice(request)]
    titles = _load_titles(context, ids)
    return _ResultPage([TitledEntry(id=id_, title=titles[id_]) for id_ in ids], len(graph.orphan_ids))


def _list_bridges(context: Context, request: RelationsRequest, graph: LinkGraph) -> _ResultPage:
    scores, source_count = graph.compute_betweenness()
    page = _build_score_page(context, _rank_scores(request, scores, descending=True), len(scores))
    if source_count < len(scores):
        page.truncation_notices.append(f"Scores are estimated from a sample of {source_count:,} entries.")
    return page


def _list_constraints(context: Context, request: RelationsRequest, graph: LinkGraph) -> _ResultPage:
    scores = graph.compute_constraint()
    return _build_score_page(context, _rank_scores(request, scores, descending=False), len(scores))


def _list_communities(context: Context, request: RelationsRequest, graph: LinkGraph) -> _ResultPage:
    all_communities = graph.find_communities()
    communities = all_communities[_get_page_slice(request)]
    titles = _load_titles(context, flatten(members[:_TITLED_MEMBER_COUNT] for members in communities))
    results = [
        Community(
            members=members[:MAX_LISTED_MEMBERS],
            size=len(members),
            titles=[titles[id_] for id_ in members[:_TITLED_MEMBER_COUNT]],
        )
        for members in communities
    ]
    page = _ResultPage(results, len(all_communities))
    if any(result.size > MAX_LISTED_MEMBERS for result in results):
        page.truncation_notices.append(f"At most {MAX_LISTED_MEMBERS} members of a community are listed.")
    return page


def _list_predicted_links(context: Context, request: RelationsRequest, graph: LinkGraph) -> _ResultPage:
    source_id = request.entry_id and graph.node_ids_by_entry.get(request.entry_id, request.entry_id)
    scores, skipped_count = graph.predict_links(source_id)
    ranked = _rank_scores(request, scores, descending=True)
    titles = _load_titles(context, flatten(pair for pair, _ in ranked))
    results = [
        PredictedLink(
            source=source,
            target=target,
            score=score,
            source_title=titles[source],
            target_title=titles[target],
        )
        for (source, target), score in ranked
    ]
    page = _ResultPage(results, len(scores))
    if skipped_count:
        page.truncation_notices.append(
            f"Scores omit paths through the {skipped_count:,} most linked entries."
        )
    return page


def _get_page_slice(request: RelationsRequest) -> slice:
    default_limit = _DEFAULT_ORPHAN_LIMIT if request.metric == "orphans" else _DEFAULT_LIMIT
    limit = request.limit if "limit" in request.model_fields_set else default_limit
    return slice(request.offset, request.offset + limit)


def _rank_scores[Key: (str, Pair)](
    request: RelationsRequest, scores: Mapping[Key, float], *, descending: bool
) -> list[tuple[Key, float]]:
    """Return the requested page of `scores`. They are rounded first, so that ties order by id."""
    page_slice, sign = _get_page_slice(request), -1 if descending else 1
    rounded = ((key, round(score, SCORE_DECIMALS)) for key, score in scores.items())
    return heapq.nsmallest(page_slice.stop, rounded, key=lambda item: (sign * item[1], item[0]))[page_slice]


def _build_score_page(context: Context, ranked: list[tuple[str, float]], total_count: int) -> _ResultPage:
    titles = _load_titles(context, (id_ for id_, _ in ranked))
    results = [ScoredEntry(id=id_, title=titles[id_], score=score) for id_, score in ranked]
    return _ResultPage(results, total_count)


def _load_titles(context: Context, ids: Iterable[str]) -> dict[str, str]:
    """Return the title of each of `ids`, or "" for an entry that was erased during the request."""
    titles = dict.fromkeys(ids, "")
    entries = load_reply_entries(
        context, list(titles), lambda entry: TitledEntry(id=entry.id, title=entry.title)
    )
    return titles | {id_: entry.title for id_, entry in entries.items()}


_GRAPH_METRICS: dict[Metric, Callable[[Context, RelationsRequest, LinkGraph], _ResultPage]] = {
    "bridges": _list_bridges,
    "communities": _list_communities,
    "constraint": _list_constraints,
    "link_prediction": _list_predicted_links,
    "orphans": _list_orphans,
}
