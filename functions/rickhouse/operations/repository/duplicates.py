"""The definition of an exact duplicate, and the lookup of an entry's duplicates."""

from collections.abc import Iterable

from rickhouse.domain.entry import Entry
from rickhouse.domain.index_queries import Filter, ListQuery
from rickhouse.facets import format_facet, format_project_facet
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads
from rickhouse.operations.repository.visibility import LIVE
from rickhouse.text.normalize import hash_content, is_same_text


def is_duplicate(first: Entry, second: Entry) -> bool:
    """Return whether the entries have the same project and the same normalized content."""
    is_same_project = format_project_facet(first.project) == format_project_facet(second.project)
    return is_same_project and is_same_text(first.content, second.content)


def with_content_hash(entry_filter: Filter, text: str) -> Filter:
    """Restrict `entry_filter` to the entries whose normalized content equals that of `text`."""
    return entry_filter.with_any_facet(format_facet("wording", hash_content(text)))


def list_duplicate_ids(
    context: Context, entries: Iterable[Entry], limit: int, *, newest_first: bool = False
) -> dict[str, list[str]]:
    """Map each entry's id to the first `limit` live ids with the same project and text, itself included."""
    live_filter = LIVE.to_filter()
    query_by_id = {
        entry.id: ListQuery(
            with_content_hash(live_filter.with_any_facet(format_project_facet(entry.project)), entry.content),
            limit,
            newest_first=newest_first,
        )
        for entry in entries
    }
    # Duplicates produce equal queries, which run only once.
    distinct_queries = list(set(query_by_id.values()))
    pages = dict(zip(distinct_queries, entry_reads.list_ids(context, distinct_queries), strict=True))
    return {entry_id: pages[query].ids for entry_id, query in query_by_id.items()}
