"""`search`: rank entries, or their passages, by relevance to a query.

A passage is a span of an entry's content that has its own vector. `search_entries` runs these steps:

1. Embed the query, and build a `Scorer` for vector or hybrid (vector and BM25) ranking (`ranking.py`).
2. Query the index for candidates that match the request's filters (`filters.py`) and the caller's scope.
   For hybrid ranking, add the entries of the dates that the query names (`query_dates.py`).
3. For hybrid ranking, passage output or `rerank`, score each candidate's passages (`passage_scoring.py`),
   with a cross-encoder too if `rerank` is set (`rerank.py`). An entry takes the score of its best passage.
4. Apply `limit` and `min_score`. The remaining hits are the seeds.
5. With `expand_graph`, add the entries linked to the seeds (`graph_expansion.py`), and repeat step 4.
6. For hybrid ranking, rank each replacement above the text that it makes outdated (`replacement_ranking.py`).
7. Build the results for `output_mode`, with their markers (`operations/markers.py`). Passage output is
   limited to `max_chars` (`passage_selection.py`).
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from more_itertools import flatten, unique_everseen

from rickhouse.domain.index_queries import SCORE_DECIMALS, Filter, Hit, NearestQuery, Range
from rickhouse.domain.ranking import select_ranking
from rickhouse.facets import format_facet
from rickhouse.messages.search import PassageEntry, SearchReply, SearchRequest, SearchResult
from rickhouse.operations.context import Context
from rickhouse.operations.embed import embed_texts
from rickhouse.operations.markers import MarkerReader
from rickhouse.operations.reply_builder import build_result_fields, to_output_mode
from rickhouse.operations.repository import entry_reads, writers
from rickhouse.operations.search import filters, graph_expansion
from rickhouse.operations.search.passage_scoring import score_passages
from rickhouse.operations.search.passage_selection import select_passages
from rickhouse.operations.search.query_dates import boost_dated_hits, extract_date_ranges, is_dated
from rickhouse.operations.search.ranking import ScoredHit, Scorer, sort_by_score
from rickhouse.operations.search.replacement_ranking import promote_replacements
from rickhouse.operations.search.rerank import MAX_RERANKED_PASSAGES, rerank_hits
from rickhouse.text.excerpt import is_inside_sentence, select_excerpt
from rickhouse.text.markdown_blocks import get_line_range
from rickhouse.text.passage_layout import parse_layout

# The number of candidates fetched beyond `limit`, because passage scoring can change the order.
_EXTRA_CANDIDATE_COUNT = 6
# The maximum number of index queries for one passage search. Each excludes the texts already found.
_MAX_DISTINCT_QUERIES = 3
_WEAK_MATCH_MESSAGE = "No entry matches the query well, so the store may have no answer."


def search_entries(context: Context, request: SearchRequest) -> SearchReply:
    [query_embedding] = embed_texts(context, [request.query], "query")
    by_passage = request.output_mode == "passages"
    is_hybrid = select_ranking(request.ranking, context.settings.ranking, by_passage=by_passage) == "hybrid"
    scorer = Scorer.from_query(request.query, query_embedding.whole, hybrid=is_hybrid, by_passage=by_passage)
    markers, entry_filter = MarkerReader(context, request.project), filters.build_filter(request)
    scored_hits, expansion_fields = _find_seeds(context, request, scorer, entry_filter, markers), {}
    if request.expand_graph:
        scored_hits, expansion_fields["graph_expansion"] = graph_expansion.expand_graph(
            context, request, scorer, scored_hits
        )
        scored_hits = _select_top_hits(request, scored_hits)
    if is_hybrid:
        scored_hits = _select_top_hits(
            request,
            promote_replacements(context, scorer, scored_hits, markers, entry_filter, by_passage=by_passage),
        )
    if request.output_mode != "ids":
        markers.load(scored.hit.id for scored in scored_hits)
        entry_reads.load_hit_entries(context, [scored.hit for scored in scored_hits])
        scored_hits = [scored for scored in scored_hits if scored.hit.entry]
    if by_passage:
        results = _build_passage_results(context, request, scorer, scored_hits, markers)
    else:
        results = [_build_entry_result(request, scorer, scored, markers) for scored in scored_hits]
    reply_entries = [result.entry for result in results if result.entry]
    writers.clear_unverified_writers(context, ((entry.id, entry) for entry in reply_entries))
    reply = SearchReply(results=results, count=len(results)).model_copy(update=expansion_fields)
    if (
        by_passage
        and scorer.is_weak_match(scored_hits)
        and not any(scored.is_date_answer for scored in scored_hits)
    ):
        reply.weak_match, reply.message = True, _WEAK_MATCH_MESSAGE
    return reply


def _find_seeds(
    context: Context, request: SearchRequest, scorer: Scorer, entry_filter: Filter, markers: MarkerReader
) -> list[ScoredHit]:
    """Return the best direct matches: steps 2 to 4 of the module docstring."""
    by_passage = request.output_mode == "passages"
    needs_passage_scores = scorer.hybrid or by_passage or request.rerank
    candidate_count = request.limit + (_EXTRA_CANDIDATE_COUNT if needs_passage_scores else 0)
    if request.rerank:
        candidate_count = max(candidate_count, MAX_RERANKED_PASSAGES)
    query = scorer.build_query(
        entry_filter,
        candidate_count,
        include_entries=needs_passage_scores or request.output_mode != "ids",
    )
    date_ranges = extract_date_ranges(request.query, request.timezone) if scorer.hybrid else []
    if by_passage:
        scored_hits = _search_distinct(context, scorer, query, date_ranges, markers)
    else:
        scored_hits = _search_candidates(context, scorer, query, date_ranges)
    if needs_passage_scores:
        score_passages(context, scorer, scored_hits)
        if request.rerank:
            rerank_hits(context, request.query, scored_hits)
        scored_hits = [scored for scored in scored_hits if scored.passages]
        boost_dated_hits(scored_hits, date_ranges, request.query)
        for scored in scored_hits:
            scored.score, scored.hit.span = scored.passages[0]
    return _select_top_hits(request, sort_by_score(scored_hits))


def _search_candidates(
    context: Context, scorer: Scorer, query: NearestQuery, date_ranges: list[Range]
) -> list[ScoredHit]:
    """Return the best `query.limit` hits, and as many from each of `date_ranges`, in one index call."""
    queries = [query, *(replace(query, filter=query.filter.with_range(dates)) for dates in date_ranges)]
    pages = (scorer.rank_hits(hits)[: query.limit] for hits in entry_reads.search_nearest(context, queries))
    return list(unique_everseen(flatten(pages), key=lambda scored: scored.hit.id))


def _search_distinct(
    context: Context, scorer: Scorer, query: NearestQuery, date_ranges: list[Range], markers: MarkerReader
) -> list[ScoredHit]:
    """Return one hit per distinct content, preferring a current entry to an outdated duplicate.

    The query is repeated while at least half of a full page of hits are duplicates.
    """
    hits_by_content: dict[str, ScoredHit] = {}
    for _ in range(_MAX_DISTINCT_QUERIES):
        scored_hits = _search_candidates(context, scorer, query, date_ranges)
        entry_reads.load_hit_entries(context, [scored.hit for scored in scored_hits])
        previous_count = len(hits_by_content)
        groups = _group_by_content(scored_hits)
        duplicates = [scored for group in groups.values() if len(group) > 1 for scored in group]
        outdated = _find_outdated_ids(duplicates, markers)
        hits_by_content = {
            content_hash: min(
                group, key=lambda scored: (scored.hit.id in outdated, not is_dated(scored, date_ranges))
            )
            for content_hash, group in groups.items()
        } | hits_by_content
        if len(scored_hits) < query.limit or 2 * (len(hits_by_content) - previous_count) > len(scored_hits):
            break
        found_facets = (format_facet("wording", content_hash) for content_hash in hits_by_content)
        query = replace(query, filter=query.filter.without_facets(found_facets))
    scored_hits = sort_by_score(hits_by_content.values())
    return scored_hits[: query.limit] + [
        scored for scored in scored_hits[query.limit :] if is_dated(scored, date_ranges)
    ]


def _group_by_content(scored_hits: list[ScoredHit]) -> dict[str, list[ScoredHit]]:
    """Return the hits whose entries are loaded, by content hash."""
    groups = defaultdict(list)
    for scored in scored_hits:
        if entry := scored.hit.entry:
            groups[parse_layout(entry.content).content_hash].append(scored)
    return groups


def _find_outdated_ids(scored_hits: list[ScoredHit], markers: MarkerReader) -> set[str]:
    """Return the ids of the hits that are archived, expired, deprecated or superseded."""
    markers.load(scored.hit.id for scored in scored_hits)
    return {
        hit.id
        for hit in (scored.hit for scored in scored_hits)
        if (hit.entry and hit.entry.lifecycle_flags) or markers.get_successor_ids(hit.id)
    }


def _select_top_hits(request: SearchRequest, scored_hits: list[ScoredHit]) -> list[ScoredHit]:
    """Apply `request.limit` and `request.min_score` to hits that are sorted best first."""
    return [
        scored
        for scored in scored_hits[: request.limit]
        if round(scored.score, SCORE_DECIMALS) >= request.min_score
    ]


def _build_passage_results(
    context: Context,
    request: SearchRequest,
    scorer: Scorer,
    scored_hits: list[ScoredHit],
    markers: MarkerReader,
) -> list[SearchResult]:
    score_passages(context, scorer, scored_hits)
    hits_by_id = {scored.hit.id: scored for scored in scored_hits}
    outdated_ids = _find_outdated_ids(scored_hits, markers)
    return [
        SearchResult(
            score=round(hits_by_id[id_].score, SCORE_DECIMALS),
            entry=_build_passage_entry(hits_by_id[id_].hit, markers.get_successor_ids(id_)),
            passages=passages,
            **_build_provenance_fields(request, hits_by_id[id_]),
        )
        for id_, passages in select_passages(request, scored_hits, outdated_ids, markers).items()
    ]


def _build_passage_entry(hit: Hit, successor_ids: list[str]) -> PassageEntry:
    assert hit.entry
    entry = hit.entry
    fields = entry.location_fields | entry.lifecycle_flags | entry.writer_fields
    if entry.metadata.get("converted") is True:
        fields["converted"] = True
    if successor_ids:
        fields["superseded_by"] = successor_ids
    return PassageEntry(
        id=entry.id,
        title=entry.title,
        version=entry.version,
        author=entry.author,
        updated_at=entry.updated_at,
        source_differs=entry.differs_from_source,
        **fields,
    )


def _build_entry_result(
    request: SearchRequest, scorer: Scorer, scored: ScoredHit, markers: MarkerReader
) -> SearchResult:
    hit = scored.hit
    entry = hit.entry if request.output_mode != "ids" else None
    reply_entry = to_output_mode(entry, request.output_mode) if entry else None
    fields = build_result_fields(hit.id, reply_entry)
    if scorer.hybrid or request.rerank:
        fields["similarity"] = hit.similarity
    # A summary stands for its matched passage, so only that passage's disputes apply.
    marked_span = None
    if entry and request.output_mode == "summary":
        layout = parse_layout(entry.content)
        start, end = select_excerpt(layout, hit.span, scorer.words, by_keyword=hit.keyword_score > 0)
        fields |= {"matched_passage": layout.text[start:end], **layout.get_page_fields(start)}
        for name, offset in (("starts_mid_sentence", start), ("ends_mid_sentence", end)):
            if is_inside_sentence(layout.text, offset):
                fields[name] = True
        if hit.span and hit.span != (0, len(entry.content)):
            marked_span = layout.visible.to_source_span(start, end)
            fields["matched_lines"] = get_line_range(entry.content, *marked_span)
    if reply_entry:
        markers.set_markers(reply_entry, hit.id, marked_span)
    return SearchResult(
        score=round(scored.score, SCORE_DECIMALS), **fields, **_build_provenance_fields(request, scored)
    )


def _build_provenance_fields(request: SearchRequest, scored: ScoredHit) -> dict[str, Any]:
    """Return the result fields that describe the hop that reached a hit, or that raised a seed's score."""
    fields: dict[str, Any] = {}
    if request.expand_graph:
        fields["provenance"] = "graph" if scored.hop else "search"
    if hop := scored.hop or scored.boosted_by:
        direction = "outgoing" if hop.relation.from_id == hop.parent_id else "incoming"
        fields |= {
            "depth": hop.depth,
            "parent_id": hop.parent_id,
            "relation_type": hop.relation.relation_type,
            "direction": direction,
        }
    return fields
