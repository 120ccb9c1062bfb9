"""Lookup of the entries that one writer has written, and verification of the writer in a result.

The index's writer facets select candidates. They have no time or project, and their hashes can collide, so
the caller checks each candidate's versions.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import batched
from typing import Protocol

from rickhouse.domain.index_queries import Filter, ListQuery, Range
from rickhouse.domain.records import Record
from rickhouse.facets import CARRIED_FACET, UNKNOWN_WRITERS_FACET, format_writer_facet
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads

_CANDIDATE_PAGE_SIZE = 50
_RECORD_BATCH_SIZE = 200


class AttributedResult(Protocol):
    """A reply model with a `written_by` field."""

    written_by: str | None


def clear_unverified_writers(context: Context, results: Iterable[tuple[str, AttributedResult]]) -> None:
    """Clear each `written_by` that the entry's record does not confirm. `results` are (id, result) pairs.

    Results take the name from `Entry.last_modified_by`, which an import can set.
    """
    attributed = [(entry_id, result) for entry_id, result in results if result.written_by]
    for batch in batched(attributed, _RECORD_BATCH_SIZE, strict=False):
        records = entry_reads.get_records(context, {entry_id for entry_id, _ in batch})
        for entry_id, result in batch:
            record = records.get(entry_id)
            if not (record and record.written.is_verified_writer(result.written_by)):
                result.written_by = None


def iter_candidate_records(
    context: Context, entry_filter: Filter, writer: str, since: int
) -> Iterator[Record]:
    """Yield the records that `writer` may have written at or after `since`, by descending `written.at`."""
    for candidate_filter in build_candidate_filters(entry_filter, writer, since):
        query = ListQuery(candidate_filter, _CANDIDATE_PAGE_SIZE, newest_first=True, by="written")
        while ids := entry_reads.list_ids(context, [query])[0].ids:
            records = entry_reads.get_records(context, ids)
            yield from (records[id_] for id_ in ids if id_ in records)
            query = replace(query, offset=query.offset + len(ids))


def build_candidate_filters(entry_filter: Filter, writer: str, since: int) -> list[Filter]:
    """Return disjoint filters for the candidates. The entries of the first have later write times."""
    writer_filter = entry_filter.with_any_facet(format_writer_facet(writer), UNKNOWN_WRITERS_FACET)
    return [
        writer_filter.with_range(Range("written", low=since)),
        # An import can state any write time, which must not hide it or the versions before it.
        writer_filter.with_any_facet(CARRIED_FACET).with_range(Range("written", high=since - 1)),
    ]
