"""`erase`: delete an entry, and the copies that the store made of its text.

The entry itself is deleted last, because its relations and versions identify the copies on a retry.
"""

from collections.abc import Iterable, Iterator
from itertools import batched, count

from rickhouse.domain.errors import NotFoundError
from rickhouse.domain.event import WriteEvent
from rickhouse.domain.records import EntryChange, Record, get_next_tick
from rickhouse.messages.edit import EntryRequest, EraseReply
from rickhouse.operations.context import Context
from rickhouse.operations.maintenance.erased_copies import MAX_SCANNED_ENTRIES, CopyReport, remove_copies
from rickhouse.operations.maintenance.events import run_events
from rickhouse.operations.repository import entry_reads, entry_writes, relation_reads, removals, retry
from rickhouse.operations.sync import collections, proposals

# Erased parts leave gaps in the numbering, so the search ends only when a whole batch of ids is unused.
_PART_IDS_PER_READ = 100
# After one of these decisions a proposal is an independent entry, and is not erased with its target.
_RETAINING_DECISIONS = ("related", "duplicate")


def erase_entry(context: Context, request: EntryRequest) -> EraseReply:
    entry_id, reply = request.entry_id, EraseReply(entry_id=request.entry_id, erased=True)
    if record := entry_reads.get_records(context, [entry_id]).get(entry_id):
        parts = _find_later_parts(context, record)
        proposal_ids = [id_ for owner in (record, *parts) for id_ in _find_proposal_ids(context, owner)]
        # A retry finds proposals through their parts, and parts in ascending order, so delete in reverse.
        dependents = [*entry_reads.get_records(context, proposal_ids).values(), *reversed(parts)]
        report = remove_copies(context, [record, *dependents])
        dependent_ids = [dependent.entry.id for dependent in dependents]
        _delete_entries(context, dict.fromkeys([*proposal_ids, *dependent_ids]))
        if dependent_ids:
            reply.also_erased = sorted(dependent_ids)
        _describe_remaining_copies(reply, report)
    # A queued event does not record its entry's project, so a scoped caller gets `NotFoundError`.
    has_events = _delete_entries(context, [entry_id])
    if not (record or (has_events and not context.caller.scope.is_limited)):
        message = f"entry_id: entry {entry_id} does not exist. If it was being erased, that has finished."
        raise NotFoundError(message, {"entry_id": entry_id})
    return reply


def _find_later_parts(context: Context, record: Record) -> list[Record]:
    """If `record` is the first part of a split note, return the other parts in order."""
    if record.note is None or record.note.part_of:
        return []
    parts: list[Record] = []
    for ids in batched(
        (f"{record.entry.id}-part{number}" for number in count(1)), _PART_IDS_PER_READ, strict=False
    ):
        if not (records := entry_reads.get_records(context, ids)):
            break
        ordered_records = (records[id_] for id_ in ids if id_ in records)
        parts += [part for part in ordered_records if part.note and part.note.part_of == record.entry.id]
    return parts


def _find_proposal_ids(context: Context, record: Record) -> Iterator[str]:
    """Yield the proposals from the entry's source, including those transferred to its corrections."""
    targets, seen_ids = [record], {record.entry.id}
    while targets:
        target = targets.pop()
        pairs = proposals.get_proposal_pairs(context, target.entry.id)
        ids = [pair.from_id for pair in pairs if pair.decision not in _RETAINING_DECISIONS]
        if target is not record and (target.upstream or target.peer):
            # This correction has its own source, so only proposals that predate it were transferred.
            entries = entry_reads.get_entries(context, ids).values()
            ids = [entry.id for entry in entries if entry.created_at < target.entry.created_at]
        yield from ids
        relations = relation_reads.get_relations_by_entry(context, [target.entry.id])[target.entry.id]
        correction_ids = {
            relation.from_id
            for relation in relations
            if relation.relation_type == "corrects" and relation.is_link
        } - seen_ids
        seen_ids |= correction_ids
        targets += entry_reads.get_records(context, correction_ids).values()


def _delete_entries(context: Context, entry_ids: Iterable[str]) -> bool:
    """Delete the entries and run their write events. Return whether any was deleted or had a queued event."""
    events_by_id = {entry_id: _delete_entry(context, entry_id) for entry_id in entry_ids}
    # If an earlier erase failed after its commit, its event is still queued, and this retry runs it.
    missing_ids = [entry_id for entry_id, event in events_by_id.items() if event is None]
    events = [*filter(None, events_by_id.values()), *context.backend.outbox.get_queued_events(missing_ids)]
    if events:
        # Unlike other events these run synchronously, so that the text is purged before the reply is sent.
        run_events(context, events)
    return bool(events)


@retry.retry_on_contention
def _delete_entry(context: Context, entry_id: str) -> WriteEvent | None:
    if (before := entry_reads.get_records(context, [entry_id]).get(entry_id)) is None:
        return None
    collections.record_erasure(context, before)
    event = WriteEvent(entry_id, get_next_tick(before))
    removal = removals.build_removal(context, before.entry, [before.entry.project])
    entry_writes.commit_all(context, [[EntryChange(event, before, None, removal=removal)]])
    return event


def _describe_remaining_copies(reply: EraseReply, report: CopyReport) -> None:
    warnings = []
    if report.remaining_ids:
        reply.still_in = report.remaining_ids
        warnings.append("Other entries still have some of the erased text in their current content.")
    if not report.is_complete:
        warnings.append(
            f"More than {MAX_SCANNED_ENTRIES:,} entries were written after this one, and not all of "
            "their revisions were searched for copies."
        )
    if warnings:
        reply.message = " ".join([*warnings, "`rickhouse redact` removes a string from every entry."])
