"""`store` and `store_batch`: create entries."""

from contextlib import suppress
from itertools import count

from rickhouse.domain.entry import Entry
from rickhouse.domain.errors import ForbiddenError, InvalidParamsError, UnavailableError
from rickhouse.domain.hashing import derive_id
from rickhouse.domain.index_queries import ListQuery
from rickhouse.facets import compute_fingerprint, format_facet
from rickhouse.messages.store import (
    BatchItem,
    BatchOutcome,
    BatchReply,
    BatchRequest,
    ItemError,
    StoreReply,
    StoreRequest,
)
from rickhouse.operations.context import Context
from rickhouse.operations.dedup import store_warnings
from rickhouse.operations.entries import text_links
from rickhouse.operations.markers import MarkerReader
from rickhouse.operations.repository import entry_factory, entry_reads, entry_writes, relation_writes, retry
from rickhouse.operations.repository.visibility import LIVE

_ID_BATCH_SIZE = 4


@retry.retry_on_contention
def store_entry(context: Context, request: StoreRequest) -> StoreReply:
    """Create an entry and report similar entries, or skip it if an exact duplicate is live and undisputed.

    With `output_mode="summary"` the entry is always stored, without either check.
    """
    entry = entry_factory.create_entry(context, entry_factory.extract_entry_fields(request))
    entry_factory.reject_reserved_tags(entry)
    if request.output_mode == "summary":
        _save_new_entries(context, [entry])
        text_links.update_changed_links(context, entry)
        return StoreReply(entry_id=entry.id, persisted=True, dedup_action="stored")
    duplicate_or_id = _find_duplicate_or_unused_id(context, entry)
    if isinstance(duplicate_or_id, Entry):
        return store_warnings.build_skipped_reply(duplicate_or_id)
    entry.id = duplicate_or_id
    [change] = entry_writes.attach_embeddings(
        context, [entry_writes.build_entry_change(context, None, entry)]
    )
    reply = store_warnings.build_stored_reply(
        context, request, entry, change.embeddings[context.generation.model].whole
    )
    entry_writes.commit_all(context, [[change]])
    relation_writes.link_related_entries(context, [entry])
    text_links.update_changed_links(context, entry)
    return reply


def _find_duplicate_or_unused_id(context: Context, entry: Entry) -> Entry | str:
    """Return a live entry with the same fingerprint as `entry`, or else an unused id for `entry`.

    Ids derive from the fingerprint, so concurrent duplicates get the same id and only one write succeeds.
    """
    fingerprint = compute_fingerprint(entry)
    indexed_ids: list[str] = []
    with suppress(UnavailableError):
        # An imported or edited entry's id does not derive from its fingerprint, so query the index too.
        query = ListQuery(LIVE.to_filter().with_any_facet(format_facet("fingerprint", fingerprint)), 1)
        indexed_ids = entry_reads.list_ids(context, [query])[0].ids
    for start in count(0, _ID_BATCH_SIZE):
        ids = [derive_id("entry", fingerprint, number) for number in range(start, start + _ID_BATCH_SIZE)]
        existing_records = entry_reads.get_records(context, {*indexed_ids, *ids})
        duplicates = [
            record.entry
            for record in existing_records.values()
            if LIVE.is_visible(record.entry) and compute_fingerprint(record.entry) == fingerprint
        ]
        if duplicates and not _is_disputed(context, duplicates[0]):
            return duplicates[0]
        used_ids = existing_records.keys() | entry_reads.find_out_of_scope_ids(context, ids)
        if unused_ids := [id_ for id_ in ids if id_ not in used_ids]:
            break
    return unused_ids[0]


def _is_disputed(context: Context, entry: Entry) -> bool:
    """Whether a later statement disputes `entry`, so that storing its text again changes the fact back."""
    with suppress(UnavailableError):
        return MarkerReader(context, [entry.project]).is_disputed(entry.id)
    # Without the index the order is unknown, and an extra copy loses nothing.
    return True


def _save_new_entries(context: Context, entries: list[Entry]) -> None:
    entry_writes.embed_and_commit(
        context, [[entry_writes.build_entry_change(context, None, entry)] for entry in entries]
    )
    relation_writes.link_related_entries(context, entries)


def store_batch(context: Context, request: BatchRequest) -> BatchReply:
    """Create the valid items of `request.entries`, and report an error for each invalid item."""
    entries, results = [], []
    defaults = request.model_dump(include={"project"}, exclude_none=True)
    for item in request.entries:
        try:
            fields = defaults | entry_factory.extract_entry_fields(BatchItem.parse(item))
            entry = entry_factory.create_entry(context, fields)
            entry_factory.reject_reserved_tags(entry)
        except (InvalidParamsError, ForbiddenError) as error:
            item_error = ItemError(code=error.code, message=error.message)
            results.append(BatchOutcome(entry_id=None, persisted=False, error=item_error))
        else:
            entries.append(entry)
            results.append(BatchOutcome(entry_id=entry.id, persisted=True, dedup_action="stored"))
    _save_new_entries(context, entries)
    return BatchReply(entry_ids=[result.entry_id for result in results], results=results, count=len(entries))
