"""All reads of entries from the store and the index, restricted to the caller's project scope."""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import batched

from more_itertools import constrained_batches
from pydantic import TypeAdapter

from rickhouse.domain import limits
from rickhouse.domain.entry import Entry
from rickhouse.domain.errors import InvalidParamsError, NotFoundError
from rickhouse.domain.event import OutboxStats
from rickhouse.domain.index_queries import FacetCounts, Filter, Hit, ListQuery, NearestQuery, Page, SortKey
from rickhouse.domain.records import Record
from rickhouse.domain.timestamps import to_microseconds
from rickhouse.domain.vectors import Embedding
from rickhouse.operations.context import Context
from rickhouse.operations.repository import scope

_READ_BATCH_SIZE = 200
_SCAN_BATCH_SIZE = 50
_MAX_SCAN_PAGE_CHARACTERS = 400_000
# For a scoped caller, only this many events or tasks at the head of a queue are counted.
_MAX_COUNTED_QUEUE_ITEMS = 1000


def require_record(
    context: Context, entry_id: str, *, include_archived: bool, field: str = "entry_id"
) -> Record:
    """Return the record, or raise a `NotFoundError` that names the request parameter `field`."""
    record = get_records(context, [entry_id]).get(entry_id)
    if record is None or (record.entry.status == "archived" and not include_archived):
        reason = "is archived" if record else "does not exist"
        raise NotFoundError(f"{field}: entry {entry_id} {reason}.", {field: entry_id})
    return record


def load_hit_entries(context: Context, hits: Sequence[Hit]) -> list[tuple[Hit, Entry]]:
    """Set `hit.entry` where it is missing, and pair each hit with its entry. Erased entries are omitted."""
    entries = get_entries(context, {hit.id for hit in hits if hit.entry is None})
    for hit in hits:
        hit.entry = entries.get(hit.id, hit.entry)
    return [(hit, hit.entry) for hit in hits if hit.entry]


def get_records(context: Context, ids: Collection[str]) -> dict[str, Record]:
    """Return records by id, omitting those that are missing or out of scope."""
    records = context.backend.store.get_records(ids)
    is_in_scope = context.caller.scope.includes_project
    return {id_: record for id_, record in records.items() if is_in_scope(record.entry.project)}


def get_entries(context: Context, ids: Collection[str]) -> dict[str, Entry]:
    """Return entries by id, omitting those that are missing or out of scope."""
    entries = context.backend.store.get_entries(ids) if ids else {}
    is_in_scope = context.caller.scope.includes_project
    return {id_: entry for id_, entry in entries.items() if is_in_scope(entry.project)}


def filter_readable_ids(context: Context, ids: Iterable[str]) -> set[str]:
    """Return the `ids` that are in scope. An unscoped caller gets all of them, without a store read."""
    if not context.caller.scope.is_limited:
        return set(ids)
    return {
        id_
        for batch in batched(set(ids), _READ_BATCH_SIZE, strict=False)
        for id_ in get_entries(context, batch)
    }


def find_out_of_scope_ids(context: Context, ids: Collection[str]) -> set[str]:
    """Return the `ids` of entries outside the scope. Ids are store-wide, so a new entry cannot use them."""
    records = context.backend.store.get_records(ids) if context.caller.scope.is_limited else {}
    return {
        id_
        for id_, record in records.items()
        if not context.caller.scope.includes_project(record.entry.project)
    }


def scan_records(context: Context, cursor: str | None, limit: int) -> tuple[list[Record], str | None]:
    """Return up to `limit` records after `cursor`, and the next cursor, which is None at the end."""
    if not context.caller.scope.is_limited:
        return context.backend.store.scan(cursor, limit)
    # The store's cursors and page sizes would leak other projects' ids and counts, so page through the index.
    try:
        after = TypeAdapter(SortKey).validate_json(cursor) if cursor else None
    except ValueError:
        raise InvalidParamsError("cursor must be one that the previous page returned.") from None
    [page] = list_ids(context, [ListQuery(Filter(), limit, after=after)])
    batches = (get_records(context, ids) for ids in batched(page.ids, _SCAN_BATCH_SIZE, strict=False))
    sorted_records = (
        record
        for batch in batches
        for record in sorted(batch.values(), key=lambda record: record.entry.creation_sort_key)
    )
    pages = constrained_batches(
        sorted_records,
        _MAX_SCAN_PAGE_CHARACTERS,
        get_len=lambda record: len(record.entry.to_json()),
        strict=False,
    )
    if not (records := list(next(pages, ()))):
        return [], None
    last_entry = records[-1].entry
    return records, json.dumps([to_microseconds(last_entry.created_at), last_entry.id])


def get_embeddings(context: Context, ids: Collection[str], model: str | None = None) -> dict[str, Embedding]:
    return context.backend.store.get_embeddings(
        filter_readable_ids(context, ids), model or context.generation.model
    )


def search_nearest(context: Context, queries: Sequence[NearestQuery]) -> list[list[Hit]]:
    """Return the hits of each query, from the current index generation."""
    return context.backend.index.search_nearest(
        context.generation, [_apply_scope(context, query) for query in queries]
    )


def list_ids(context: Context, queries: Sequence[ListQuery]) -> list[Page]:
    return context.backend.index.list_ids(
        context.generation, [_apply_scope(context, query) for query in queries]
    )


def count_facets(context: Context, entry_filter: Filter, facet_names: Sequence[str]) -> FacetCounts:
    return context.backend.index.count_facets(
        context.generation, scope.apply_scope_filter(context, entry_filter), facet_names
    )


def _apply_scope[Query: (NearestQuery, ListQuery)](context: Context, query: Query) -> Query:
    if not context.caller.scope.is_limited:
        return query
    return replace(query, filter=scope.apply_scope_filter(context, query.filter))


def get_size_bytes(context: Context) -> int | None:
    return None if context.caller.scope.is_limited else context.backend.store.get_size_bytes()


def get_outbox_stats(context: Context) -> OutboxStats:
    """Return write event statistics. A scoped caller sees only its pending events, and no failures."""
    outbox = context.backend.outbox
    if not context.caller.scope.is_limited:
        return outbox.get_stats()
    ticks = {event.entry_id: event.tick for event in outbox.list_pending(_MAX_COUNTED_QUEUE_ITEMS)}
    readable_ticks = [ticks[id_] for id_ in filter_readable_ids(context, ticks)]
    return OutboxStats(len(readable_ticks), 0, min(readable_ticks, default=None), is_truncated=True)


def count_judge_tasks(context: Context, *, parked: bool = False) -> int:
    """Count the queued judge tasks, or with `parked` those deferred until the NLI model is available."""
    task_queue = context.backend.task_queue
    if not context.caller.scope.is_limited:
        return task_queue.count_tasks(parked=parked)
    tasks = task_queue.peek_tasks(_MAX_COUNTED_QUEUE_ITEMS, parked=parked)
    return len(filter_readable_ids(context, (task.entry_id for task in tasks)))


def iter_record_pages(context: Context, entry_filter: Filter) -> Iterator[list[Record]]:
    """Yield pages of the records that match `entry_filter`, oldest first. Writes between pages are safe."""
    query = ListQuery(entry_filter, limits.MAX_PAGE_SIZE)
    while ids := list_ids(context, [query])[0].ids:
        records = list(get_records(context, ids).values())
        yield records
        if not records or len(ids) < limits.MAX_PAGE_SIZE:
            return
        query = replace(
            query,
            after=max((to_microseconds(record.entry.created_at), record.entry.id) for record in records),
        )
