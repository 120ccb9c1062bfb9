"""The resumable scan of a writer's entries, review decisions, erasures and redactions."""

import shlex
from collections.abc import Iterator
from itertools import islice
from typing import Literal

from pydantic import BaseModel, Field

from rickhouse.domain.index_queries import Filter, ListQuery, SortKey
from rickhouse.domain.records import Record
from rickhouse.domain.timestamps import to_microseconds
from rickhouse.messages.rollback import SkippedChange
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads, relation_reads, removals
from rickhouse.operations.repository.writers import build_candidate_filters
from rickhouse.operations.rollback.decision_plans import build_decision_plan
from rickhouse.operations.rollback.entry_plans import build_entry_plan, find_written_versions
from rickhouse.operations.rollback.plan import Plan, Selection

_PAGE_SIZE = 50


class Cursor(BaseModel, extra="forbid", defer_build=True):
    """The position of a rollback between steps."""

    phase: Literal["entries", "decisions", "removals"] = "entries"
    # The number of processed items: candidate filters, decisions, removals or, when applying, conditions.
    offset: int = Field(default=0, ge=0, le=2**31)
    # The last processed entry of the current candidate filter.
    after: SortKey | None = None
    # Whether any write was selected, even one that is already undone.
    has_writes: bool = False


def iter_plans(context: Context, selection: Selection, cursor: Cursor) -> Iterator[Plan]:
    """Yield a plan for each examined item from `cursor` on. `cursor` is advanced before each is yielded."""
    if cursor.phase == "entries":
        yield from _iter_entry_plans(context, selection, cursor)
        cursor.phase, cursor.offset = "decisions", 0
    if cursor.phase == "decisions":
        yield from _iter_decision_plans(context, selection, cursor)
        cursor.phase, cursor.offset = "removals", 0
    yield from _iter_skipped_removals(context, selection, cursor)


def _iter_entry_plans(context: Context, selection: Selection, cursor: Cursor) -> Iterator[Plan]:
    candidate_filters = build_candidate_filters(Filter(), selection.writer, selection.since)
    for candidate_filter in candidate_filters[cursor.offset :]:
        while records := _load_page(context, candidate_filter, cursor.after):
            for record in records:
                is_written = bool(find_written_versions(context, record, selection))
                cursor.after = to_microseconds(record.entry.created_at), record.entry.id
                cursor.has_writes |= is_written
                yield build_entry_plan(context, record, selection) if is_written else None
        cursor.offset, cursor.after = cursor.offset + 1, None


def _load_page(context: Context, candidate_filter: Filter, after: SortKey | None) -> list[Record]:
    """Return the next records in creation order, which concurrent edits do not change."""
    [page] = entry_reads.list_ids(context, [ListQuery(candidate_filter, _PAGE_SIZE, after=after)])
    records = entry_reads.get_records(context, page.ids).values()
    return sorted(records, key=lambda record: record.entry.creation_sort_key)


def _iter_decision_plans(context: Context, selection: Selection, cursor: Cursor) -> Iterator[Plan]:
    for pair in islice(relation_reads.iter_decided_relations(context), cursor.offset, None):
        if pair.ruling and to_microseconds(pair.ruling.at) < selection.since:
            return
        plan = build_decision_plan(context, pair, selection, is_applying=False)
        cursor.offset += 1
        cursor.has_writes |= plan is not None
        yield plan


def _iter_skipped_removals(context: Context, selection: Selection, cursor: Cursor) -> Iterator[Plan]:
    for removal in islice(removals.iter_removals(context, None, selection.since), cursor.offset, None):
        cursor.offset += 1
        if removal.written.by == selection.writer:
            cursor.has_writes = True
            yield SkippedChange(
                id=removal.entry_id,
                reason=f"`{removal.written.action}` cannot be undone.",
                command=f"rickhouse history --writer={shlex.quote(selection.writer)}",
            )
