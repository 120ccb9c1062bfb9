"""`suggest_links` without `entry_id`: queues each entry's best suggestions for review.

One request scans a bounded number of entries, oldest first, and saves a cursor at which the next one resumes.
"""

import time
from collections.abc import Sequence
from dataclasses import replace

from rickhouse.domain.auth import Scope
from rickhouse.domain.hashing import hash_values
from rickhouse.domain.index_queries import Filter, ListQuery
from rickhouse.domain.records import Record, RelationChange
from rickhouse.domain.relation import SUGGESTED_TYPE, Relation
from rickhouse.domain.timestamps import to_microseconds
from rickhouse.messages.relations import RelationsReply
from rickhouse.operations.context import Context
from rickhouse.operations.dedup import review_queue
from rickhouse.operations.links import ranking
from rickhouse.operations.repository import entry_reads, entry_writes, relation_reads, relation_writes
from rickhouse.operations.repository.visibility import LIVE

MAX_SCANNED_ENTRIES = 200
# Well below the 29 s timeout of API Gateway, because the last entry may overrun it.
_TIMEOUT_SECONDS = 15.0
_SUGGESTIONS_PER_ENTRY = 3
_MIN_QUEUED_SCORE = 0.5


def queue_suggestions(context: Context, entry_filter: Filter, limit: int | None) -> RelationsReply:
    """Scan the next entries that match `entry_filter`, and queue at most `limit` suggestions."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    # Each combination of scope and filter has its own cursor, so no caller skips entries for another.
    scan_id = hash_values("suggest_links", context.caller.scope.projects, entry_filter.facets)
    cursor = context.backend.metadata_store.get_cursor(scan_id)
    [page] = entry_reads.list_ids(context, [ListQuery(entry_filter, MAX_SCANNED_ENTRIES + 1, after=cursor)])
    remaining_count = limit or MAX_SCANNED_ENTRIES * _SUGGESTIONS_PER_ENTRY
    reply = RelationsReply(
        action="suggest_links",
        enabled=True,
        edges_created=0,
        candidates_queued=0,
        discarded=0,
        nodes_scanned=0,
    )
    for entry_id in page.ids[:MAX_SCANNED_ENTRIES]:
        if source := entry_reads.get_records(context, [entry_id]).get(entry_id):
            suggestions, discarded_count = _build_suggestions(context, source)
            queued_count = _commit_suggestions(context, source, suggestions[:remaining_count])
            reply.candidates_queued += queued_count
            if len(suggestions) > remaining_count:
                # The cursor stays before this entry, so the next request queues its other suggestions.
                break
            remaining_count -= queued_count
            reply.discarded += discarded_count
            cursor = to_microseconds(source.entry.created_at), entry_id
        reply.nodes_scanned += 1
        if time.monotonic() > deadline:
            break
    reply.truncated = reply.nodes_scanned < len(page.ids)
    context.backend.metadata_store.put_cursor(scan_id, cursor if reply.truncated else None)
    return reply


def _build_suggestions(context: Context, source: Record) -> tuple[list[Relation], int]:
    """Return the new suggestions for `source`, and the number of its best targets that score too low."""
    entry = source.entry
    if not LIVE.is_visible(entry):
        return [], 0
    relations = relation_reads.get_relations_by_entry(context, [entry.id])[entry.id]
    # Every reader of the pair sees its score, so only neighbours in the entry's own project may affect it.
    graph_caller = context.caller.restrict_to(Scope(projects=(entry.project or "",)))
    targets, _ = ranking.rank_targets(
        context,
        entry,
        relations,
        review_queue.build_peer_filter(entry),
        _SUGGESTIONS_PER_ENTRY,
        replace(context, caller=graph_caller),
    )
    # Pending pairs are skipped after the ranking, so that a repeated scan does not queue the next best.
    pending_ids = {relation.get_other_id(entry.id) for relation in relations if relation.is_pending}
    suggestions = [
        Relation.from_endpoints(
            entry.id,
            target.id,
            SUGGESTED_TYPE,
            origin="suggestion",
            review_status="pending",
            suggestion_score=score,
        )
        for target, score in targets
        if score >= _MIN_QUEUED_SCORE and target.id not in pending_ids
    ]
    return suggestions, sum(target.score < _MIN_QUEUED_SCORE for target in targets)


def _commit_suggestions(context: Context, source: Record, suggestions: Sequence[Relation]) -> int:
    """Create the `suggestions` that are still valid, and return their number."""
    if not suggestions:
        return 0
    records = entry_reads.get_records(context, {pair.to_id for pair in suggestions}) | {
        source.entry.id: source
    }
    # A failed condition means that the relation exists or an entry changed, so it is not retried.
    applied = entry_writes.commit_transactions(
        context,
        [
            relation_writes.add_condition_checks(RelationChange(None, pair), source, records[pair.to_id])
            for pair in suggestions
            if review_queue.is_valid_candidate(pair, records)
        ],
    )
    relation_writes.delete_linked_suggestions(context, suggestions)
    return sum(applied)
