"""`history`: list the revisions and removals of one entry, of one writer, or of recently written entries."""

from collections.abc import Iterator
from heapq import heappop, heappush
from itertools import chain, islice, pairwise
from typing import NamedTuple

from more_itertools import always_iterable, unique_everseen
from pydantic_core import to_json

from rickhouse.domain.diff import DiffExtent
from rickhouse.domain.difference import Difference
from rickhouse.domain.entry import NOTE_REQUIRED_KEYS, Entry, truncate_text
from rickhouse.domain.errors import NotFoundError
from rickhouse.domain.index_queries import MIN_TIMESTAMP, Filter, ListQuery, Range
from rickhouse.domain.note import NOTE_KEYS_HIDDEN_IN_HISTORY
from rickhouse.domain.records import Record
from rickhouse.domain.timestamps import parse_time_bound, to_microseconds
from rickhouse.messages.history import HistoryReply, HistoryRequest, RemovalSummary, RevisionSummary
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads, entry_versions, removals, writers
from rickhouse.operations.repository.entry_factory import EDITABLE_FIELDS
from rickhouse.operations.search import filters
from rickhouse.text.diff_layout import build_diff
from rickhouse.text.word_diff import compare_texts

_MAX_REVISIONS_PER_ENTRY = 5
_MAX_VALUE_LENGTH = 160
_AUTHOR_HINT = "`author` matches an entry's stated author. For the changes that someone made, use `writer`."


class _VersionPair(NamedTuple):
    version: entry_versions.EntryVersion
    # The `base_version` of the request, or else the preceding version that the caller may read.
    before: Entry | None


def list_revisions(context: Context, request: HistoryRequest) -> HistoryReply:
    since = (
        to_microseconds(parse_time_bound(request.since, request.timezone)) if request.since else MIN_TIMESTAMP
    )
    if request.entry_id:
        pairs = _iter_entry_pairs(context, request.entry_id, request.writer, since)
        if request.version:
            pairs = islice((pair for pair in pairs if pair.version.entry.version == request.version), 1)
        if request.base_version:
            base = _get_base_entry(context, request.entry_id, request.base_version)
            pairs = (_VersionPair(pair.version, base) for pair in pairs)
        reply = _build_page(request, pairs)
    elif request.writer:
        records = writers.iter_candidate_records(context, _build_filter(request), request.writer, since)
        reply = _build_page(request, _merge_pairs(context, records, request.writer, since))
    else:
        reply = _list_recent_entries(context, request, since)
    removal_page, has_more_removals = _slice_page(request, _iter_removals(context, request, since))
    reply.removals = removal_page
    reply.has_more |= has_more_removals
    if request.author and not (reply.revisions or request.writer or request.offset):
        reply.message = _AUTHOR_HINT
    return reply


def _get_base_entry(context: Context, entry_id: str, base_version: int) -> Entry:
    record = entry_reads.require_record(context, entry_id, include_archived=True)
    return entry_versions.find_version(context, record, version=base_version).entry


def _build_filter(request: HistoryRequest) -> Filter:
    # Archiving creates a revision, so archived entries are included unless `status` is set.
    return filters.build_filter(request.model_copy(update={"include_archived": True}))


def _slice_page[Item](request: HistoryRequest, items: Iterator[Item]) -> tuple[list[Item], bool]:
    """Return the requested page of `items`, and whether more follow."""
    page = list(islice(items, request.offset, request.offset + request.limit + 1))
    return page[: request.limit], len(page) > request.limit


def _build_page(request: HistoryRequest, pairs: Iterator[_VersionPair]) -> HistoryReply:
    page, has_more = _slice_page(request, pairs)
    revisions = [_summarize_revision(*pair, request.diff) for pair in page]
    return HistoryReply(revisions=revisions, count=len(revisions), has_more=has_more)


def _list_recent_entries(context: Context, request: HistoryRequest, since: int) -> HistoryReply:
    """Return the latest revisions of a page of entries."""
    entry_filter = _build_filter(request).with_range(Range("written", low=since))
    query = ListQuery(entry_filter, request.limit, request.offset, newest_first=True, by="written")
    [page] = entry_reads.list_ids(context, [query])
    revisions, truncated_ids = [], []
    for record in entry_reads.get_records(context, page.ids).values():
        pairs = list(islice(_iter_version_pairs(context, record, None, since), _MAX_REVISIONS_PER_ENTRY + 1))
        revisions += [_summarize_revision(*pair, request.diff) for pair in pairs[:_MAX_REVISIONS_PER_ENTRY]]
        if len(pairs) > _MAX_REVISIONS_PER_ENTRY:
            truncated_ids.append(record.entry.id)
    return HistoryReply(
        revisions=sorted(revisions, key=lambda revision: revision.at, reverse=True),
        count=len(revisions),
        has_more=page.total > request.offset + request.limit,
        truncated_entry_ids=sorted(truncated_ids),
    )


def _iter_entry_pairs(
    context: Context, entry_id: str, writer: str | None, since: int
) -> Iterator[_VersionPair]:
    """Return the version pairs of one entry. An erased entry has none, and an unknown id raises."""
    try:
        record = entry_reads.require_record(context, entry_id, include_archived=True)
    except NotFoundError:
        if any(removals.iter_removals(context, entry_id, MIN_TIMESTAMP)):
            return iter(())
        raise
    return _iter_version_pairs(context, record, writer, since)


def _merge_pairs(
    context: Context, records: Iterator[Record], writer: str, since: int
) -> Iterator[_VersionPair]:
    """Merge the pairs of `records`, newest first. `records` must descend by `written.at`.

    A record is read only when its last write is at least as new as the next pair.
    """
    heap: list[tuple[int, str, _VersionPair, Iterator[_VersionPair]]] = []

    def push_next_pair(pairs: Iterator[_VersionPair]) -> None:
        if pair := next(pairs, None):
            version = pair.version
            heappush(heap, (-to_microseconds(version.written.at), version.entry.id, pair, pairs))

    def pop_pairs_after(timestamp: int) -> Iterator[_VersionPair]:
        while heap and -heap[0][0] > timestamp:
            _, _, pair, pairs = heappop(heap)
            yield pair
            push_next_pair(pairs)

    # A concurrent write can repeat a record on the next page.
    for record in unique_everseen(records, lambda record: record.entry.id):
        yield from pop_pairs_after(to_microseconds(record.written.at))
        push_next_pair(_iter_version_pairs(context, record, writer, since))
    yield from pop_pairs_after(MIN_TIMESTAMP)


def _iter_version_pairs(
    context: Context, record: Record, writer: str | None, since: int
) -> Iterator[_VersionPair]:
    """Yield a pair for each version written at or after `since`, by `writer` if it is set, newest first."""
    for version, before in pairwise(chain(entry_versions.iter_visible_versions(context, record), [None])):
        assert version
        written = version.written
        if written.is_verified_before(since):
            return
        if written.matches(writer, since) if writer else to_microseconds(written.at) >= since:
            yield _VersionPair(version, before and before.entry)


def _iter_removals(context: Context, request: HistoryRequest, since: int) -> Iterator[RemovalSummary]:
    """Yield the matching removals. They store no entry field but the project, so other filters match none."""
    if request.version:
        return
    projects = set(always_iterable(None if request.entry_id else request.project))
    if not request.entry_id and _build_filter(request) != _build_filter(
        HistoryRequest(project=request.project)
    ):
        return
    for removal in removals.iter_removals(context, request.entry_id, since):
        is_in_project = not projects or (removal.project or "") in projects
        if is_in_project and request.writer in (None, removal.written.by):
            yield RemovalSummary(
                entry_id=removal.entry_id,
                project=removal.project,
                **removal.written.model_dump(exclude_none=True),
            )


def _summarize_revision(
    version: entry_versions.EntryVersion, before: Entry | None, diff_extent: DiffExtent | None
) -> RevisionSummary:
    """Summarize the content and field differences between `before` and `version`."""
    entry = version.entry
    comparison = compare_texts(before.content, entry.content) if before else None
    changed_fields = _find_changed_fields(before, entry) if before else {}
    long_fields = {
        name: values for name, values in changed_fields.items() if max(map(len, values)) > _MAX_VALUE_LENGTH
    }
    summary = RevisionSummary(
        entry_id=entry.id,
        title=entry.title,
        version=entry.version,
        **version.written.model_dump(exclude_none=True),
        differences=comparison.differences if comparison else [],
        fields={
            name: Difference(
                before=truncate_text(old_value, _MAX_VALUE_LENGTH),
                after=truncate_text(new_value, _MAX_VALUE_LENGTH),
            )
            for name, (old_value, new_value) in changed_fields.items()
        },
        truncated=bool(long_fields) or (comparison is not None and comparison.is_truncated),
    )
    if before and diff_extent:
        content = {"content": (before.content, entry.content)} if before.content != entry.content else {}
        summary.previous_version = before.version
        summary.diffs = {
            name: build_diff(old_value, new_value, diff_extent)
            for name, (old_value, new_value) in (content | long_fields).items()
        }
    return summary


def _find_changed_fields(before: Entry, after: Entry) -> dict[str, tuple[str, str]]:
    """Return the old and the new value of each changed field other than `content`."""
    old_fields, new_fields = _format_fields(before), _format_fields(after)
    return {
        name: (old_fields.get(name, ""), new_fields.get(name, ""))
        for name in old_fields | new_fields
        if old_fields.get(name) != new_fields.get(name)
    }


def _format_fields(entry: Entry) -> dict[str, str]:
    """Return the editable fields other than `content`, and each `metadata.KEY`, as strings."""
    fields = entry.model_dump(mode="json", include=set(EDITABLE_FIELDS) - {"content"}, exclude_none=True)
    # Tests the metadata instead of `Record.note`, because imports also set these keys on a note's correction.
    hidden_keys = NOTE_KEYS_HIDDEN_IN_HISTORY if entry.metadata.keys() >= NOTE_REQUIRED_KEYS else ()
    fields |= {
        f"metadata.{key}": value for key, value in fields.pop("metadata").items() if key not in hidden_keys
    }
    fields["tags"] = ", ".join(entry.tags)
    return {
        name: value if isinstance(value, str) else to_json(value).decode() for name, value in fields.items()
    }
