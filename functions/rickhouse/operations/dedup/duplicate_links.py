"""Updating the automatic relations (duplicate links and review candidates) after a write.

These relations depend only on the stored state. Each update finds those that a write may have invalidated or
made necessary, and recomputes them, so replayed events, edits and concurrent writes need no special cases.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import batched

from rickhouse.domain.records import ConditionCheck, Record, RelationChange, Transaction
from rickhouse.domain.relation import Relation
from rickhouse.operations.context import Context
from rickhouse.operations.dedup import queue_cleanup, review_queue
from rickhouse.operations.repository import entry_reads, entry_writes, relation_reads, retry
from rickhouse.operations.repository.duplicates import is_duplicate, list_duplicate_ids
from rickhouse.operations.repository.relation_writes import add_condition_checks
from rickhouse.operations.repository.visibility import LIVE

_MAX_RELINKED_DUPLICATES = 1000
_ENTRY_BATCH_SIZE = 100


def update_dedup_relations(context: Context, written: Sequence[Record]) -> None:
    """Delete the stale candidates of the `written` entries, and rebuild the affected duplicate links."""
    relations_by_entry = relation_reads.get_relations_by_entry(
        context, [record.entry.id for record in written]
    )
    automatic_relations = {
        relation.id: relation
        for relations in relations_by_entry.values()
        for relation in relations
        if relation.is_automatic or relation.is_pending_suggestion
    }.values()
    queue_cleanup.delete_stale_candidates(
        context, [relation for relation in automatic_relations if relation.is_pending]
    )
    links = [relation for relation in automatic_relations if relation.is_link]
    records = entry_reads.get_records(
        context, {entry_id for link in links for entry_id in (link.from_id, link.to_id)}
    )
    # The duplicates that already have a valid link to a live original.
    linked_ids = {
        link.from_id
        for link in links
        if _is_valid_link(link, records) and LIVE.is_visible(records[link.to_id].entry)
    }
    stale_ids = {
        link.from_id for link in links if link.from_id not in linked_ids or not _is_valid_link(link, records)
    }
    live_entries = [record.entry for record in written if LIVE.is_visible(record.entry)]
    # The two oldest ids show whether an entry is the original, and whether it has a duplicate.
    oldest_ids = list_duplicate_ids(context, live_entries, 2)
    originals = [
        entry for entry in live_entries if oldest_ids[entry.id][:1] == [entry.id] and oldest_ids[entry.id][1:]
    ]
    duplicate_ids = {entry.id for entry in live_entries if oldest_ids[entry.id][:1] != [entry.id]}
    duplicate_ids.update(
        *(ids[1:] for ids in list_duplicate_ids(context, originals, _MAX_RELINKED_DUPLICATES).values())
    )
    rebuild_duplicate_links(context, (duplicate_ids - linked_ids) | stale_ids)


def rebuild_duplicate_links(context: Context, ids: Collection[str]) -> None:
    """Link each entry in `ids` to the older entry that it duplicates, and delete its invalid links."""
    for batch in batched(sorted(ids), _ENTRY_BATCH_SIZE, strict=False):
        _rebuild_batch(context, batch)


@retry.retry_briefly_on_contention
def _rebuild_batch(context: Context, ids: Sequence[str]) -> None:
    records = entry_reads.get_records(context, ids)
    entries = [record.entry for record in records.values()]
    relations_by_entry = relation_reads.get_relations_by_entry(context, records)
    oldest_ids = list_duplicate_ids(context, [entry for entry in entries if LIVE.is_visible(entry)], 1)
    links_by_entry = {
        entry_id: [
            relation
            for relation in relations_by_entry[entry_id]
            if relation.is_copy_link and relation.from_id == entry_id
        ]
        for entry_id in records
    }
    target_ids = {link.to_id for links in links_by_entry.values() for link in links}.union(
        *oldest_ids.values()
    )
    records |= entry_reads.get_records(context, target_ids - records.keys())
    transactions: list[Transaction] = []
    candidate_deletions: dict[str, Transaction] = {}
    for entry in entries:
        invalid_links = [link for link in links_by_entry[entry.id] if not _is_valid_link(link, records)]
        transactions += [
            [RelationChange(link, None), ConditionCheck(records[entry.id])] for link in invalid_links
        ]
        if any(
            LIVE.is_visible(records[link.to_id].entry)
            for link in links_by_entry[entry.id]
            if link not in invalid_links
        ):
            continue
        relations = relations_by_entry[entry.id]
        for original_id in oldest_ids.get(entry.id, []):
            link = Relation.from_endpoints(entry.id, original_id, "duplicate", origin="dedup")
            existing = next((relation for relation in relations if relation.id == link.id), None)
            if (
                _is_valid_link(link, records)
                and not review_queue.is_pair_resolved(relations, entry.id, original_id)
                and (not existing or existing.is_pending)
            ):
                transactions.append(
                    add_condition_checks(
                        RelationChange(existing, link), records[entry.id], records[original_id]
                    )
                )
                # The original now represents this entry in the review queue.
                pending = (
                    relation
                    for relation in relations
                    if relation.is_automatic and relation.is_pending and relation is not existing
                )
                candidate_deletions |= {relation.id: [RelationChange(relation, None)] for relation in pending}
    entry_writes.commit_all(context, transactions)
    entry_writes.commit_transactions(context, list(candidate_deletions.values()))


def _is_valid_link(link: Relation, records: Mapping[str, Record]) -> bool:
    """Whether both entries exist, and the source of `link` duplicates its older target."""
    if link.from_id not in records or link.to_id not in records:
        return False
    duplicate, original = records[link.from_id].entry, records[link.to_id].entry
    return original.creation_sort_key < duplicate.creation_sort_key and is_duplicate(duplicate, original)
