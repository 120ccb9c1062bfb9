"""The private store in the cache, which has exactly the entries of the checked files."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import batched
from pathlib import Path

from more_itertools import flatten

from rickhouse.domain.entry import Entry
from rickhouse.domain.event import WriteEvent
from rickhouse.domain.index_queries import Filter, Hit, NearestQuery
from rickhouse.domain.index_state import Generation
from rickhouse.domain.records import EntryChange, get_next_tick
from rickhouse.embedded.backend import StoreDirectory
from rickhouse.embedded.index.local_index import LocalIndex
from rickhouse.inference.cross_encoder_cache import CrossEncoderCache
from rickhouse.inference.embedder_cache import EmbedderCache
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads, entry_writes
from rickhouse.settings import Settings

# Receives a step's name, its completed count and its total count.
type ProgressCallback = Callable[[str, int, int], None]

_WRITE_BATCH_SIZE = 16
_LIMIT_GROWTH_FACTOR = 2


class _DeterministicIndex(LocalIndex):
    """Breaks ties in keyword score by id. `LocalIndex` uses write order, which depends on past runs."""

    def search_nearest(self, generation: Generation, queries: Sequence[NearestQuery]) -> list[list[Hit]]:
        results: dict[int, list[Hit]] = {}
        factor = _LIMIT_GROWTH_FACTOR
        while pending := [index for index in range(len(queries)) if index not in results]:
            wide_queries = [
                replace(queries[index], keyword_limit=factor * queries[index].keyword_limit)
                for index in pending
            ]
            for index, hits in zip(pending, super().search_nearest(generation, wide_queries), strict=True):
                if (selected_hits := _select_hits(queries[index], hits, factor)) is not None:
                    results[index] = selected_hits
            factor *= _LIMIT_GROWTH_FACTOR
        return [results[index] for index in range(len(queries))]


def _select_hits(query: NearestQuery, hits: Sequence[Hit], factor: int) -> list[Hit] | None:
    """Reduce the `hits` for `factor` times the keyword limit to those of `query`.

    Return None if the tie at its limit may continue beyond them.
    """
    keyword_hits = sorted(
        (hit for hit in hits if hit.keyword_score), key=lambda hit: (-hit.keyword_score, hit.id)
    )
    top_hits, wide_limit = keyword_hits[: query.keyword_limit], factor * query.keyword_limit
    if (
        0 < wide_limit <= len(keyword_hits)
        and keyword_hits[wide_limit - 1].keyword_score == top_hits[-1].keyword_score
    ):
        return None
    return [hit for rank, hit in enumerate(hits) if rank < query.limit or hit in top_hits]


@contextmanager
def open_page_store(
    home: Path, settings: Settings, entries_by_id: Mapping[str, Entry], progress: ProgressCallback
) -> Iterator[Context]:
    """Yield a context for the store in `home`, after adding and deleting entries to match `entries_by_id`."""
    with (
        closing(StoreDirectory(home)) as directory,
        closing(_DeterministicIndex(directory.database, home / "index")) as index,
    ):
        backend = replace(directory.backend, index=index)
        context = Context(backend, settings, EmbedderCache(settings), CrossEncoderCache(settings))
        stored_ids = _list_stored_ids(context)
        # Archiving would not do, since archived entries still count in the keyword statistics.
        obsolete_records = entry_reads.get_records(context, stored_ids - entries_by_id.keys())
        _commit_changes(
            context,
            [
                EntryChange(WriteEvent(entry_id, get_next_tick(record)), record, None)
                for entry_id, record in obsolete_records.items()
            ],
        )
        new_entries = [entry for entry_id, entry in entries_by_id.items() if entry_id not in stored_ids]
        for batch_index, batch in enumerate(batched(new_entries, _WRITE_BATCH_SIZE, strict=False)):
            progress("Embedding", batch_index * _WRITE_BATCH_SIZE, len(new_entries))
            _commit_changes(context, [entry_writes.build_entry_change(context, None, item) for item in batch])
        yield context
        index.checkpoint(context.generation)


def _list_stored_ids(context: Context) -> set[str]:
    return {record.entry.id for record in flatten(entry_reads.iter_record_pages(context, Filter()))}


def _commit_changes(context: Context, changes: Sequence[EntryChange]) -> None:
    """Commit `changes` without judge tasks or pending events, since this store has no workers."""
    # A new context releases the passage vectors of the previous batch.
    entry_writes.embed_and_commit(context.without_cache(), [[replace(item, task=None)] for item in changes])
    context.backend.outbox.acknowledge_events([change.event for change in changes])
