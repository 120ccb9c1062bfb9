"""Planning the undo of a writer's versions. An entry and its corrections are undone atomically."""

from collections.abc import Iterable, Mapping

from rickhouse.domain.entry import Entry
from rickhouse.domain.errors import ConflictError
from rickhouse.domain.records import Record, RelationChange
from rickhouse.domain.relation import Relation
from rickhouse.domain.timestamps import get_current_time, to_microseconds
from rickhouse.messages.rollback import RollbackChange, RollbackCondition
from rickhouse.operations.context import Context
from rickhouse.operations.entries.undo import MAX_REPLAYED_VERSIONS, undo_versions
from rickhouse.operations.repository import entry_reads, entry_versions, entry_writes, relation_reads
from rickhouse.operations.repository.corrections import find_latest_correction
from rickhouse.operations.rollback.plan import (
    Plan,
    PlannedChange,
    Selection,
    build_entry_diff,
    build_skipped_entry,
)

_MAX_TRANSACTION_CHANGES = 10
_MAX_CHAIN_ENTRIES = 50
_LONG_CHAIN_REASON = "The entry has too many corrections to undo in one transaction."


def find_written_versions(context: Context, record: Record, selection: Selection) -> set[int]:
    """Return the numbers of the versions of `record` that are selected and that the caller may read."""
    version_numbers: set[int] = set()
    for entry, written in entry_versions.iter_visible_versions(context, record):
        # `undo_versions` refuses a longer history, so the rest is not read.
        if written.is_verified_before(selection.since) or len(version_numbers) > MAX_REPLAYED_VERSIONS:
            break
        if written.matches(selection.writer, selection.since):
            version_numbers.add(entry.version)
    return version_numbers


def build_entry_plan(context: Context, record: Record, selection: Selection) -> Plan:
    """Plan the undo for `record` and its correction chain. Each entry of a chain gives the same plan."""
    records, links = _load_correction_chain(context, record, selection.since)
    if len(records) > _MAX_CHAIN_ENTRIES:
        return build_skipped_entry(record.entry.id, _LONG_CHAIN_REASON)
    restored: dict[str, Entry] = {}
    for member in sorted(records.values(), key=lambda member: member.entry.creation_sort_key):
        entry_id = member.entry.id
        try:
            if entry := undo_versions(context, member, find_written_versions(context, member, selection)):
                restored[entry_id] = entry
        except ConflictError as error:
            others = ", ".join(sorted(records.keys() - {entry_id}))
            suffix = f" A correction links it to {others}, which is also left unchanged." if others else ""
            return build_skipped_entry(entry_id, error.message + suffix)
    if not restored:
        return None
    for entry_id in restored:
        if correction_id := _find_retained_correction(context, records[entry_id], restored):
            return build_skipped_entry(
                entry_id, f"Entry {correction_id} has since replaced it, as a correction."
            )
    link_changes = _build_link_changes(links, records, restored)
    if len(restored) + len(link_changes) > _MAX_TRANSACTION_CHANGES:
        return build_skipped_entry(min(restored), _LONG_CHAIN_REASON)
    summary = RollbackChange(
        condition=RollbackCondition(versions={id_: records[id_].entry.version for id_ in restored}),
        entries=[build_entry_diff(records[id_].entry, entry) for id_, entry in restored.items()],
        relations=[_describe_link(change.relation) for change in link_changes],
    )
    entry_changes = [
        entry_writes.build_entry_change(context, records[id_], entry) for id_, entry in restored.items()
    ]
    return PlannedChange(summary, [*entry_changes, *link_changes])


def _load_correction_chain(
    context: Context, record: Record, since: int
) -> tuple[dict[str, Record], list[Relation]]:
    """Return the records that are connected to `record` by corrections made or undone since `since`."""
    records, links = {record.entry.id: record}, dict[str, Relation]()
    frontier = [record.entry.id]
    while frontier and len(records) <= _MAX_CHAIN_ENTRIES:
        entry_id = frontier.pop()
        for link in relation_reads.get_relations_by_entry(context, [entry_id])[entry_id]:
            is_correction = link.relation_type == "corrects" and (link.is_link or link.is_tombstone)
            if is_correction and to_microseconds(link.reviewed_at or link.created_at) >= since:
                links[link.id] = link
                neighbours = entry_reads.get_records(context, {link.get_other_id(entry_id)} - records.keys())
                records |= neighbours
                frontier += neighbours
    return records, [links[link_id] for link_id in sorted(links)]


def _find_retained_correction(context: Context, record: Record, restored: Mapping[str, Entry]) -> str | None:
    """Return the id of the correction that would remain unarchived in place of `record`, if any."""
    correction = find_latest_correction(context, record).entry
    is_retained = restored.get(correction.id, correction).status != "archived"
    return correction.id if is_retained and correction.id != record.entry.id else None


def _build_link_changes(
    links: Iterable[Relation], records: Mapping[str, Record], restored: Mapping[str, Entry]
) -> list[RelationChange]:
    """Return the changes that remove the links of undone corrections, and restore those of redone ones."""
    was_archived = {id_ for id_ in restored if records[id_].entry.status == "archived"}
    is_archived = {id_ for id_, entry in restored.items() if entry.status == "archived"}
    archived_ids, unarchived_ids = is_archived - was_archived, was_archived - is_archived
    if not (archived_ids and unarchived_ids):
        return []
    changes = []
    for link in links:
        if link.is_link and (link.from_id in archived_ids or link.to_id in unarchived_ids):
            # Unlike a deletion, a tombstone is exported, and lets a later rollback find the link.
            review_status = "rejected"
        elif link.is_tombstone and (link.from_id in unarchived_ids or link.to_id in archived_ids):
            review_status = None
        else:
            continue
        fields = {"review_status": review_status, "decision": None, "reviewed_at": get_current_time()}
        changes.append(RelationChange(link, link.model_copy(update=fields)))
    return changes


def _describe_link(link: Relation) -> str:
    return f"{'Restore' if link.is_link else 'Remove'} the link: {link.from_id} corrects {link.to_id}."
