"""Building the `store` reply, with warnings about near-duplicates and possible conflicts."""

from dataclasses import replace

from rickhouse.domain.entry import Entry
from rickhouse.domain.errors import BudgetExceededError, UnavailableError
from rickhouse.domain.index_queries import NearestQuery
from rickhouse.domain.vectors import Vectors
from rickhouse.messages.store import (
    NearDuplicate,
    StoreReply,
    StoreRequest,
)
from rickhouse.operations.context import Context
from rickhouse.operations.dedup import (
    conflict_check,
    recommendation,
    review_queue,
    sentence_matching,
    verdicts,
)
from rickhouse.operations.dedup.sentence_matching import SentenceMatch
from rickhouse.operations.repository import entry_reads
from rickhouse.text.sentences import is_single_sentence

_MAX_CONFLICTS = 4
_MAX_QUERY_LENGTH = 300


def _get_warning_threshold(context: Context, request: StoreRequest) -> float:
    return context.settings.merge_threshold if request.dedup_threshold is None else request.dedup_threshold


def _find_matches(
    context: Context, request: StoreRequest, entry: Entry, vector: Vectors
) -> tuple[list[recommendation.EntryMatch], list[SentenceMatch]]:
    """Return the entries similar to `entry`, and the stored sentences that may conflict with it."""
    entry_filter = review_queue.build_peer_filter(entry)
    entry_query = NearestQuery(
        vector,
        "whole",
        entry_filter,
        max(request.dedup_limit, 1),
        _get_warning_threshold(context, request),
        include_entries=True,
    )
    passage_query = replace(
        sentence_matching.build_sentence_query(entry.content[:_MAX_QUERY_LENGTH], vector, entry_filter),
        include_entries=True,
    )
    duplicate_query = recommendation.build_duplicate_query(entry.content, vector, entry_filter)
    if is_single_sentence(entry.content):
        context.sentence_vectors[context.generation.model, entry.content] = vector
    try:
        nearest_hits, duplicate_hits, passage_hits = entry_reads.search_nearest(
            context, [entry_query, duplicate_query, passage_query]
        )
        return (
            recommendation.load_matches(context, entry.content, nearest_hits, duplicate_hits),
            conflict_check.find_nearby_conflicts(context, entry.content, passage_hits, _MAX_CONFLICTS),
        )
    except UnavailableError, BudgetExceededError:
        # Warnings are best-effort. The write proceeds, and its write event detects the duplicates.
        return [], []


def _build_warning(match: recommendation.EntryMatch) -> NearDuplicate:
    return NearDuplicate(
        similar_entry_id=match.entry.id,
        score=round(match.score, 4),
        content_preview=match.preview,
        differences=match.comparison.differences,
    )


def _attach_warnings(
    reply: StoreReply, near_duplicates: list[recommendation.EntryMatch], message: str
) -> StoreReply:
    reply.warnings, reply.warning_message = [_build_warning(match) for match in near_duplicates], message
    nearest = reply.warnings[0]
    reply.existing_entry_id, reply.similarity = nearest.similar_entry_id, nearest.score
    reply.differences = nearest.differences
    return reply


def build_skipped_reply(existing: Entry) -> StoreReply:
    reply = StoreReply(entry_id=existing.id, persisted=False, dedup_action="skipped")
    message = f"Not stored: entry {existing.id} has the same text and the same fields."
    return _attach_warnings(reply, [recommendation.EntryMatch(existing, 1.0, existing.content)], message)


def build_stored_reply(context: Context, request: StoreRequest, entry: Entry, vector: Vectors) -> StoreReply:
    entry_matches, conflict_matches = _find_matches(context, request, entry, vector)
    reply = StoreReply(entry_id=entry.id, persisted=True, dedup_action="stored")
    if near_duplicates := recommendation.select_top_matches(
        entry_matches, _get_warning_threshold(context, request), request.dedup_limit
    ):
        _attach_warnings(reply, near_duplicates, "Stored, but similar to other entries: see `warnings`.")
    if conflict_matches:
        with_prompt = request.include_conflict_prompt
        reply.conflicts = [
            conflict_check.build_conflict(match, entry.content, with_prompt=with_prompt)
            for match in conflict_matches
        ]
        reply.conflict_message = f"Possible conflicts: {len(reply.conflicts)}."
        if arguments := verdicts.build_verdict_arguments(entry.id, reply.conflicts):
            reply.verdict_arguments = arguments
            reply.conflict_message += (
                " In verdict_arguments, set each is_conflict to true or false and add your reasoning. "
                "Then call distillery_find_similar with those arguments."
            )
    return reply
