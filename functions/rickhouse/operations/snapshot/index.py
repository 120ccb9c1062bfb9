"""The query methods of the `Index` port, at an earlier time.

Each merges two disjoint sets: the indexed entries last written at or before `as_of`, and the rebuilt versions
of those written later.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from more_itertools import interleave_longest, take, unique_everseen

from rickhouse.domain.index_queries import (
    FacetCounts,
    Filter,
    Hit,
    ListQuery,
    NearestQuery,
    Page,
    Range,
    TimeField,
    get_similarity_sort_key,
)
from rickhouse.domain.index_state import Generation
from rickhouse.domain.timestamps import to_microseconds
from rickhouse.facets import extract_timestamps, format_facet
from rickhouse.operations.context import Context
from rickhouse.operations.repository import scope
from rickhouse.operations.snapshot.rebuilt_entry import RebuiltEntry, TermStatistics
from rickhouse.operations.snapshot.store import SnapshotStore

# Each costs a read of its revisions, and a search also embeds its changed passages.
MAX_CHANGED_ENTRIES = 500


class SnapshotIndex:
    """Valid for one request. If too many entries changed, its first query selects which are rebuilt."""

    def __init__(self, context: Context, store: SnapshotStore, as_of: datetime) -> None:
        self._context, self._index, self._store = context, context.backend.index, store
        timestamp = to_microseconds(as_of)
        self._unchanged_range = Range("written", high=timestamp)
        self._changed_ranges = Range("written", low=timestamp + 1), Range("created", high=timestamp)
        self._edited_range = Range("touched", low=timestamp + 1)
        self._entries: dict[str, RebuiltEntry] | None = None
        self._statistics: dict[tuple[str, ...], TermStatistics] = {}
        self.is_truncated = False

    def search_nearest(self, generation: Generation, queries: Sequence[NearestQuery]) -> list[list[Hit]]:
        hit_lists = self._index.search_nearest(generation, list(map(self._select_unchanged, queries)))
        return [
            self._merge_hits(generation, query, hits) for query, hits in zip(queries, hit_lists, strict=True)
        ]

    def _merge_hits(self, generation: Generation, query: NearestQuery, indexed_hits: list[Hit]) -> list[Hit]:
        matches = self._find_matches(query)
        if not self._entries:
            return indexed_hits
        embeddings = self._store.get_embeddings(matches, generation.model)
        rebuilt_hits = [matches[id_].build_hit(query, embedding) for id_, embedding in embeddings.items()]
        # An entry is in both sets if it was written during this request.
        hits = [*rebuilt_hits, *(hit for hit in indexed_hits if hit.id not in matches)]
        hits.sort(key=get_similarity_sort_key)
        selected_ids = {hit.id for hit in hits[: query.limit] if hit.similarity >= query.min_score}
        if query.terms:
            statistics = self._get_statistics(query)
            for hit in rebuilt_hits:
                hit.keyword_score = statistics.compute_keyword_score(matches[hit.id])
            for hit in hits:
                hit.term_idfs = statistics.term_idfs
            keyword_hits = sorted(hits, key=lambda hit: (-hit.keyword_score, hit.id))[: query.keyword_limit]
            selected_ids |= {hit.id for hit in keyword_hits if hit.keyword_score}
        return [hit for hit in hits if hit.id in selected_ids]

    def _get_statistics(self, query: NearestQuery) -> TermStatistics:
        if query.terms not in self._statistics:
            assert self._entries
            generation = self._context.generation
            # Only hits carry the IDFs, and the filter of `query` may match no indexed entry.
            idf_query = replace(query, filter=Filter().with_ids(take(1, self._entries)), min_score=0.0)
            [hits] = self._index.search_nearest(generation, [idf_query])
            self._statistics[query.terms] = TermStatistics.from_index(
                query.terms,
                hits[0].term_idfs if hits else {},
                self._index.count_facets(generation, Filter(), []),
                self._entries.values(),
            )
        return self._statistics[query.terms]

    def list_ids(self, generation: Generation, queries: Sequence[ListQuery]) -> list[Page]:
        assert not any(query.after for query in queries), "A snapshot supports `offset`, but not `after`."
        match_sets = list(map(self._find_matches, queries))
        # Each rebuilt entry can move an indexed one down by one position, so the window starts earlier.
        margins = [min(query.offset, len(found)) for query, found in zip(queries, match_sets, strict=True)]
        window_queries = [
            replace(self._select_unchanged(query), offset=query.offset - margin, limit=query.limit + margin)
            for query, margin in zip(queries, margins, strict=True)
        ]
        windows = self._index.list_ids(generation, window_queries)
        return list(map(self._merge_page, queries, match_sets, windows, margins, strict=True))

    def _merge_page(
        self, query: ListQuery, matches: Mapping[str, RebuiltEntry], window: Page, margin: int
    ) -> Page:
        if not matches:
            return window
        timestamps: dict[str, Mapping[TimeField, int]] = {
            record.entry.id: extract_timestamps(record) for record in self._store.iter_records(window.ids)
        }
        timestamps |= {id_: entry.timestamps for id_, entry in matches.items()}
        sign = -1 if query.newest_first else 1
        ids = sorted(timestamps, key=lambda id_: (sign * timestamps[id_][query.by], id_))
        return Page(ids[margin : margin + query.limit], window.total + len(matches))

    def count_facets(self, generation: Generation, entry_filter: Filter, names: Sequence[str]) -> FacetCounts:
        matches = self._find_matches(ListQuery(entry_filter, 0)).values()
        indexed = self._index.count_facets(generation, entry_filter.with_range(self._unchanged_range), names)
        counts = {name: Counter(indexed.counts[name]) for name in names}
        for name, value_counts in counts.items():
            prefix = format_facet(name, "")
            facets = (facet for entry in matches for facet in entry.facets if facet.startswith(prefix))
            value_counts.update(facet.removeprefix(prefix) for facet in facets)
        return FacetCounts(
            indexed.entry_count + len(matches),
            indexed.content_bytes + sum(entry.content_bytes for entry in matches),
            {name: dict(value_counts) for name, value_counts in counts.items()},
        )

    def _select_unchanged[Query: (NearestQuery, ListQuery)](self, query: Query) -> Query:
        return replace(query, filter=query.filter.with_range(self._unchanged_range))

    def _select_changed(self, entry_filter: Filter) -> Filter:
        # With the scope, other projects' entries neither count toward the limit nor cause truncation.
        changed_filter = replace(entry_filter, ranges=(*entry_filter.ranges, *self._changed_ranges))
        return scope.apply_scope_filter(self._context, changed_filter)

    def _find_matches(self, query: NearestQuery | ListQuery) -> dict[str, RebuiltEntry]:
        """Return the rebuilt entries that match `query.filter`, by id."""
        if self._entries is None:
            self._entries = self._rebuild_entries(self._select_changed_ids(query))
        if self.is_truncated and query.filter.only_ids:
            # The linked entries and replacements of a result may be outside the selection.
            [page] = self._list_changed_ids([Filter().with_ids(query.filter.only_ids - self._entries.keys())])
            self._entries |= self._rebuild_entries(page.ids)
        return {id_: entry for id_, entry in self._entries.items() if entry.matches_filter(query.filter)}

    def _rebuild_entries(self, ids: Iterable[str]) -> dict[str, RebuiltEntry]:
        return {record.entry.id: RebuiltEntry(record) for record in self._store.iter_records(ids)}

    def _select_changed_ids(self, query: NearestQuery | ListQuery) -> list[str]:
        """Return the ids of all changed entries, or of those likeliest to have matched `query`."""
        [page] = self._list_changed_ids([Filter()])
        if page.total <= MAX_CHANGED_ENTRIES:
            return page.ids
        self.is_truncated = True
        # The current version predicts the old one, except that it may have been archived or have expired.
        status_prefix = format_facet("status", "")
        facets = tuple(group for group in query.filter.facets if not "".join(group).startswith(status_prefix))
        ranges = tuple(bounds for bounds in query.filter.ranges if bounds.time in ("created", "published"))
        likely_filter = replace(query.filter, facets=facets, ranges=ranges)
        # An entry that was written later but not updated later is usually a new import with a source date.
        filters = [likely_filter.with_range(self._edited_range), likely_filter]
        if isinstance(query, NearestQuery):
            rankings = [self._rank_changed_ids(query, entry_filter) for entry_filter in filters]
        else:
            rankings = [ranking.ids for ranking in self._list_changed_ids(filters)]
        return take(MAX_CHANGED_ENTRIES, unique_everseen([*rankings[0], *rankings[1], *page.ids]))

    def _list_changed_ids(self, filters: Sequence[Filter]) -> list[Page]:
        queries = [
            ListQuery(self._select_changed(entry_filter), MAX_CHANGED_ENTRIES, newest_first=True)
            for entry_filter in filters
        ]
        return self._index.list_ids(self._context.generation, queries)

    def _rank_changed_ids(self, query: NearestQuery, entry_filter: Filter) -> list[str]:
        """Rank changed entries by their current text, alternating between cosine and BM25 order."""
        changed_query = replace(
            query, filter=self._select_changed(entry_filter), limit=MAX_CHANGED_ENTRIES, include_entries=False
        )
        [hits] = self._index.search_nearest(self._context.generation, [changed_query])
        keyword_hits = sorted((hit for hit in hits if hit.keyword_score), key=lambda hit: -hit.keyword_score)
        return [hit.id for hit in interleave_longest(hits, keyword_hits)]
