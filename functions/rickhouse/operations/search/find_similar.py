"""`find_similar`: find entries by whole-text cosine similarity to a text or to stored entries.

The stored entry is called the anchor (`source_entry_id`), or a seed if there are several
(`source_entry_ids`).
"""

from collections.abc import Collection, Sequence

from rickhouse.domain.index_queries import Hit, NearestQuery
from rickhouse.domain.relation import Relation, RelationTypeName
from rickhouse.domain.vectors import Vectors
from rickhouse.messages.find_similar import (
    AcceptAction,
    AcceptOutcome,
    SeedResults,
    SimilarReply,
    SimilarRequest,
    SimilarResult,
)
from rickhouse.operations.context import Context
from rickhouse.operations.dedup import conflict_check, recommendation, verdicts
from rickhouse.operations.dedup.sentence_matching import SentenceMatch
from rickhouse.operations.embed import embed_texts
from rickhouse.operations.reply_builder import (
    add_markers,
    build_result_fields,
    encode_reply,
    load_reply_entries,
    to_output_mode,
)
from rickhouse.operations.repository import entry_reads, relation_reads
from rickhouse.operations.repository.relation_writes import upsert_relations
from rickhouse.operations.search import filters

_RELATION_TYPE_BY_ACTION: dict[AcceptAction, RelationTypeName] = {
    "link": "related",
    "merge": "merge_source",
    "duplicate": "duplicate",
}
# The maximum number of hits that an OpenSearch query can return.
_MAX_COUNTED_EXCLUSIONS = 10_000


def find_similar(context: Context, request: SimilarRequest) -> SimilarReply:
    if request.source_entry_ids is not None:
        return _find_similar_by_seed(context, request, list(dict.fromkeys(request.source_entry_ids)))
    anchor_id = request.source_entry_id
    text, vector = _get_query_text_and_vector(context, request)
    excluded_ids = _find_excluded_ids(context, request, [anchor_id])[anchor_id] if anchor_id else set()
    request_filter = filters.build_filter(request)
    candidate_filter = request_filter.without_ids(excluded_ids)
    needs_recommendation = request.dedup_action
    link_threshold = context.settings.link_threshold

    # The dedup recommendation has its own threshold and limit, so the query uses the wider of each.
    limit = max(request.limit, recommendation.MAX_COMPARED_ENTRIES) if needs_recommendation else request.limit
    min_score = min(request.threshold, link_threshold) if needs_recommendation else request.threshold
    queries = {
        "nearest": NearestQuery(vector, "whole", candidate_filter, limit, min_score, include_entries=True)
    }
    if needs_recommendation:
        queries["duplicates"] = recommendation.build_duplicate_query(text, vector, candidate_filter)
    if anchor_id:
        count_limit = min(len(excluded_ids), _MAX_COUNTED_EXCLUSIONS)
        queries["excluded"] = NearestQuery(
            vector, "whole", request_filter.with_ids(excluded_ids), count_limit, request.threshold
        )
    hits_by_query = dict(
        zip(queries, entry_reads.search_nearest(context, list(queries.values())), strict=True)
    )

    hits = [hit for hit in hits_by_query["nearest"][: request.limit] if hit.similarity >= request.threshold]
    results = _build_results(context, request, hits)
    add_markers(context, (result.entry for result in results.values()), request.project)
    reply = SimilarReply(results=list(results.values()), count=len(results), threshold=request.threshold)
    if anchor_id:
        reply.excluded_linked_count = len(hits_by_query["excluded"])
    if needs_recommendation:
        matches = recommendation.load_matches(
            context,
            text,
            hits_by_query["nearest"][: recommendation.MAX_COMPARED_ENTRIES],
            hits_by_query["duplicates"],
        )
        reply.dedup = recommendation.build_recommendation(
            context,
            recommendation.select_top_matches(matches, link_threshold, recommendation.MAX_COMPARED_ENTRIES),
        )
    caller_verdicts: list[verdicts.Verdict] = []
    if request.llm_responses is not None:
        caller_verdicts, reply.conflict_evaluation = verdicts.evaluate_verdicts(
            context, request, text, candidate_filter
        )
    elif request.conflict_check:
        _add_conflicts(reply, results, text, conflict_check.check_conflicts(context, text, candidate_filter))
    if anchor_id and request.accept_action:
        _accept_results(context, reply, anchor_id, request.accept_action, results)
    if caller_verdicts:
        # Check the reply's size first, so that an oversized reply fails before a verdict is written.
        encode_reply(reply)
        reply.verdicts = [verdicts.record_verdict(context, verdict) for verdict in caller_verdicts]
    return reply


def _get_query_text_and_vector(context: Context, request: SimilarRequest) -> tuple[str, Vectors]:
    """Return the text to compare and its vector. Without `request.text`, these are the anchor's."""
    text = request.text
    if anchor_id := request.source_entry_id:
        entry = entry_reads.require_record(
            context, anchor_id, include_archived=False, field="source_entry_id"
        ).entry
        if not text and (embeddings := entry_reads.get_embeddings(context, [anchor_id])):
            return entry.content, embeddings[anchor_id].whole
        text = text or entry.content
    assert text
    return text, embed_texts(context, [text], cache=context.passage_vectors)[0].whole


def _find_excluded_ids(
    context: Context, request: SimilarRequest, anchor_ids: Collection[str]
) -> dict[str, set[str]]:
    """Return the ids to exclude for each anchor: itself and, with `exclude_linked`, its linked entries."""
    relations = relation_reads.get_relations_by_entry(context, anchor_ids) if request.exclude_linked else {}
    return {
        anchor_id: {
            anchor_id,
            *(
                relation.get_other_id(anchor_id)
                for relation in relations.get(anchor_id, ())
                if relation.is_link
            ),
        }
        for anchor_id in anchor_ids
    }


def _build_results(
    context: Context, request: SimilarRequest, hits: Sequence[Hit]
) -> dict[str, SimilarResult]:
    if request.output_mode == "ids":
        return {hit.id: SimilarResult(score=hit.similarity, id=hit.id) for hit in hits}
    return {
        hit.id: SimilarResult(score=hit.similarity, entry=to_output_mode(entry, request.output_mode))
        for hit, entry in entry_reads.load_hit_entries(context, hits)
    }


def _add_conflicts(
    reply: SimilarReply, results: dict[str, SimilarResult], text: str, matches: list[SentenceMatch]
) -> None:
    reply.conflict_candidates = [
        conflict_check.build_conflict(match, text, with_prompt=True) for match in matches
    ]
    reply.conflict_candidates_count = len(matches)
    reply.conflict_message = conflict_check.format_conflict_message(len(matches))
    for candidate in reply.conflict_candidates:
        if candidate.entry_id in results:
            results[candidate.entry_id].conflict_prompt = candidate.conflict_prompt


def _accept_results(
    context: Context, reply: SimilarReply, anchor_id: str, action: AcceptAction, target_ids: Collection[str]
) -> None:
    """Link the anchor to each of `target_ids`, and add the outcomes to `reply`."""
    relation_type = _RELATION_TYPE_BY_ACTION[action]
    relations = [Relation.from_endpoints(anchor_id, target_id, relation_type) for target_id in target_ids]
    reply.accept_action, reply.accept_relation_type = action, relation_type
    reply.accept_outcomes = [_build_accept_outcome(relation, "created") for relation in relations]
    # Check the reply's size first, so that an oversized reply fails before any write.
    encode_reply(reply)
    reply.accept_outcomes = list(
        map(_build_accept_outcome, relations, upsert_relations(context, relations), strict=True)
    )
    reply.accept_persisted_count = sum(outcome.newly_persisted for outcome in reply.accept_outcomes)


def _build_accept_outcome(relation: Relation, outcome: str) -> AcceptOutcome:
    if outcome == "failed":
        return AcceptOutcome(to_id=relation.to_id, persisted=False, error="One of the entries was erased.")
    return AcceptOutcome(
        to_id=relation.to_id,
        relation_id=relation.id,
        relation_type=relation.relation_type,
        persisted=True,
        newly_persisted=outcome == "created",
    )


def _find_similar_by_seed(context: Context, request: SimilarRequest, seed_ids: list[str]) -> SimilarReply:
    embeddings = entry_reads.get_embeddings(context, seed_ids)
    excluded_ids, request_filter = (
        _find_excluded_ids(context, request, embeddings),
        filters.build_filter(request),
    )
    queries = [
        NearestQuery(
            embedding.whole,
            "whole",
            request_filter.without_ids(excluded_ids[seed_id]),
            request.limit,
            request.threshold,
        )
        for seed_id, embedding in embeddings.items()
    ]
    hits_by_seed = dict(zip(embeddings, entry_reads.search_nearest(context, queries), strict=True))
    is_ids_only = request.output_mode == "ids"
    ids_to_load = [] if is_ids_only else [hit.id for hits in hits_by_seed.values() for hit in hits]
    entries = load_reply_entries(
        context, ids_to_load, lambda entry: to_output_mode(entry, request.output_mode), request.project
    )
    results_by_seed = {}
    for seed_id in seed_ids:
        results = [
            SimilarResult(score=hit.similarity, **build_result_fields(hit.id, entries.get(hit.id)))
            for hit in hits_by_seed.get(seed_id, ())
            if is_ids_only or hit.id in entries
        ]
        results_by_seed[seed_id] = SeedResults(results=results, count=len(results), excluded_count=0)
    return SimilarReply(
        results_by_seed=results_by_seed, seed_count=len(seed_ids), threshold=request.threshold
    )
