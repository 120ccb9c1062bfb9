"""`list`: page through, group or count the entries that match a filter, without ranking."""

from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import batched

from rickhouse.domain.entry import PREVIEW_LENGTH, Entry, Summary, truncate_text
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.domain.index_queries import Filter, ListQuery, Page, Range
from rickhouse.domain.limits import MAX_INDEXED_VALUE_LENGTH
from rickhouse.domain.metadata_facets import format_key_facet, format_value_facet_name
from rickhouse.domain.query_time import get_query_time
from rickhouse.domain.timestamps import to_microseconds
from rickhouse.domain.visible_text import get_visible_text
from rickhouse.facets import format_facet, format_metadata_facet
from rickhouse.messages.list_entries import (
    EntryRef,
    GroupCount,
    ListedEntry,
    ListReply,
    ListRequest,
    PendingEntry,
)
from rickhouse.operations.context import Context
from rickhouse.operations.reply_builder import load_reply_entries
from rickhouse.operations.repository import entry_reads, relation_reads, writers
from rickhouse.operations.repository.visibility import Visibility
from rickhouse.operations.search import filters

MAX_ORPHAN_CANDIDATES = 10_000
_RELATION_READ_BATCH_SIZE = 500


def list_entries(context: Context, request: ListRequest) -> ListReply:
    entry_filter = _build_list_filter(request)
    if request.group_key:
        return _build_metadata_groups_reply(context, request, entry_filter)
    if request.group_by:
        return _build_groups_reply(context, request, entry_filter)
    if request.output:
        return _build_stats_reply(context, entry_filter)
    if request.structural:
        page = _find_orphans(context, request, entry_filter)
    else:
        query = ListQuery(entry_filter, request.limit, request.offset, newest_first=True)
        [page] = entry_reads.list_ids(context, [query])
    convert: Callable[[Entry], ListedEntry | Summary | EntryRef] = partial(_convert_entry, request)
    reply_entries = load_reply_entries(context, page.ids, convert, request.project)
    # These have no markers, so `load_reply_entries` does not verify their writers.
    pending_entries = [entry for entry in reply_entries.values() if isinstance(entry, PendingEntry)]
    writers.clear_unverified_writers(context, ((entry.id, entry) for entry in pending_entries))
    reply = ListReply(
        entries=[reply_entries[entry_id] for entry_id in page.ids if entry_id in reply_entries],
        count=len(reply_entries),
        total_count=page.total,
        limit=request.limit,
        offset=request.offset,
        output_mode=request.output_mode,
    )
    if request.structural:
        reply.structural_filter = "orphans"
    return reply


def _build_list_filter(request: ListRequest) -> Filter:
    if request.output_mode == "review":
        request = request.model_copy(update={"status": "pending_review"})
    # Include expired entries, so that users can find them to renew or archive.
    entry_filter = filters.build_filter(
        request, replace(Visibility.from_request(request), include_expired=True)
    )
    if request.feed_url is not None:
        entry_filter = entry_filter.with_any_facet(format_metadata_facet("source_url", request.feed_url))
    if request.stale_days:
        # In integers, because an early `as_of` minus `stale_days` can precede `datetime.min`.
        stale_microseconds = timedelta(request.stale_days) // timedelta.resolution
        entry_filter = entry_filter.with_range(
            Range("touched", high=to_microseconds(get_query_time()) - stale_microseconds)
        )
    return entry_filter


def _convert_entry(request: ListRequest, entry: Entry) -> ListedEntry | Summary | EntryRef:
    match request.output_mode:
        case "summary":
            return entry.to_summary()
        case "ids":
            return EntryRef.model_validate(entry, from_attributes=True)
        case "review":
            return PendingEntry(
                **entry.model_dump(include={"id", "entry_type", "created_at", "author"}),
                **entry.writer_fields,
                content_preview=get_visible_text(entry.content)[:PREVIEW_LENGTH],
                confidence=entry.metadata.get("confidence"),
                classification_reasoning=entry.metadata.get("classification_reasoning"),
            )
    length = request.content_max_length or len(entry.content)
    return ListedEntry.from_entry(
        entry, content=truncate_text(entry.content, length), content_truncated=len(entry.content) > length
    )


def _build_groups_reply(context: Context, request: ListRequest, entry_filter: Filter) -> ListReply:
    facet_name = "tag" if request.group_by == "tags" else str(request.group_by)
    if facet_name == "tag":
        entry_filter = entry_filter.with_any_facet(format_facet("tagged", None))
    facet_counts = entry_reads.count_facets(context, entry_filter, [facet_name])
    groups = [
        GroupCount(value=value, count=count) for value, count in facet_counts.counts[facet_name].items()
    ]
    if facet_name == "tag" and request.tag_prefix:
        groups = [group for group in groups if f"{group.value}/".startswith(f"{request.tag_prefix}/")]
    if facet_name == "project" and (
        no_project_count := facet_counts.entry_count - sum(group.count for group in groups)
    ):
        groups.append(GroupCount(value=None, count=no_project_count))
    return _build_groups_page(request, groups, facet_counts.entry_count)


def _build_metadata_groups_reply(context: Context, request: ListRequest, entry_filter: Filter) -> ListReply:
    facet_name = format_value_facet_name(request.group_key)
    facet_counts = entry_reads.count_facets(context, entry_filter, [facet_name])
    groups = [
        GroupCount(value=value, count=count)
        if len(value) <= MAX_INDEXED_VALUE_LENGTH
        else GroupCount(
            value=truncate_text(value, MAX_INDEXED_VALUE_LENGTH), count=count, value_truncated=True
        )
        for value, count in facet_counts.counts[facet_name].items()
    ]
    # An entry with a list is in several groups, so the sum of the groups does not give this count.
    key_filter = entry_filter.with_any_facet(format_key_facet(request.group_key, "indexed"))
    no_value_count = facet_counts.entry_count - entry_reads.count_facets(context, key_filter, []).entry_count
    if no_value_count > 0:
        groups.append(GroupCount(value=None, count=no_value_count))
    return _build_groups_page(request, groups, facet_counts.entry_count)


def _build_groups_page(request: ListRequest, groups: list[GroupCount], entry_count: int) -> ListReply:
    groups.sort(key=lambda group: (-group.count, group.value is None, group.value))
    end = request.offset + request.limit
    reply = ListReply(
        groups=groups[request.offset : end], total_groups=len(groups), total_entries=entry_count
    )
    if end < len(groups):
        reply.message = (
            f"Showing {len(reply.groups):,} of {len(groups):,} groups. The next are at offset {end}."
        )
    return reply


def _build_stats_reply(context: Context, entry_filter: Filter) -> ListReply:
    facet_counts = entry_reads.count_facets(context, entry_filter, ["entry_type", "status"])
    return ListReply(
        entries_by_type=facet_counts.counts["entry_type"],
        entries_by_status=facet_counts.counts["status"],
        total_entries=facet_counts.entry_count,
        storage_bytes=facet_counts.content_bytes,
    )


def _find_orphans(context: Context, request: ListRequest, entry_filter: Filter) -> Page:
    """Return the requested page of the matching entries that have no links."""
    [page] = entry_reads.list_ids(
        context, [ListQuery(entry_filter, MAX_ORPHAN_CANDIDATES, newest_first=True)]
    )
    if page.total > MAX_ORPHAN_CANDIDATES:
        raise InvalidParamsError(
            f"structural supports at most {MAX_ORPHAN_CANDIDATES:,} matching entries. Add a filter."
        )
    orphan_ids = []
    for batch in batched(page.ids, _RELATION_READ_BATCH_SIZE, strict=False):
        relations = relation_reads.get_relations_by_entry(context, batch)
        orphan_ids += [
            entry_id for entry_id in batch if not any(relation.is_link for relation in relations[entry_id])
        ]
    return Page(orphan_ids[request.offset : request.offset + request.limit], len(orphan_ids))
