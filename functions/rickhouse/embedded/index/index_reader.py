"""Executes index queries against one consistent snapshot of the store."""

from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from functools import partial
from itertools import accumulate
from sqlite3 import Connection

import numpy as np

from rickhouse.domain.index_queries import (
    SCORE_DECIMALS,
    FacetCounts,
    Filter,
    Hit,
    ListQuery,
    NearestQuery,
    Page,
    SortKey,
    get_similarity_sort_key,
    to_score,
)
from rickhouse.domain.vectors import EmbeddingCosines, compute_cosines, read_span
from rickhouse.embedded.index.change_log_replica import Mask
from rickhouse.embedded.index.components import IndexComponents
from rickhouse.embedded.store.database import JSON_ARRAY_VALUES, to_json_array

# For up to this many entries, exact scoring is faster than a search of the quantized vectors.
_MAX_EXACT_SEARCH_ENTRIES = 64


class IndexReader:
    """Valid for one read transaction on `connection`, while the caller holds the lock on `components`."""

    def __init__(self, connection: Connection, components: IndexComponents) -> None:
        self._connection, self._components = connection, components
        self._facet_index = components.facet_index.sync(connection)

    def search_nearest(self, queries: Sequence[NearestQuery]) -> list[list[Hit]]:
        """Return each query's hits. Queries whose filters differ only in `except_ids` share one scan."""
        groups = defaultdict(list)
        for index, query in enumerate(queries):
            groups[query.compare, query.filter.without_ids(())].append(index)
        results: dict[int, list[Hit]] = {}
        for (_, shared_filter), indexes in groups.items():
            hits = self._search_group(self._build_mask(shared_filter), [queries[index] for index in indexes])
            results.update(zip(indexes, hits, strict=True))
        return [results[index] for index in range(len(queries))]

    def _search_group(self, mask: Mask, queries: Sequence[NearestQuery]) -> Iterator[list[Hit]]:
        keys_by_id = self._get_keys(frozenset().union(*(query.filter.except_ids for query in queries)))
        requests = [
            (query, {keys_by_id[entry_id] for entry_id in keys_by_id.keys() & query.filter.except_ids})
            for query in queries
        ]
        min_limit = min(query.limit for query in queries)
        if np.count_nonzero(mask) <= max(_MAX_EXACT_SEARCH_ENTRIES, min_limit):
            matching_keys = set(mask.nonzero()[0].tolist())
            candidates = [matching_keys - excluded_keys for _, excluded_keys in requests]
        else:
            vector_index = self._components.vector_indexes[queries[0].compare].sync(self._connection)
            candidates = vector_index.find_candidates(mask, requests)
        for (query, excluded_keys), vector_keys in zip(requests, candidates, strict=True):
            if query.terms:
                yield self._search_hybrid(query, vector_keys, mask, excluded_keys)
            else:
                yield [hit for _, hit in self._score_candidates(query, vector_keys, set())]

    def _search_hybrid(
        self, query: NearestQuery, vector_keys: Set[int], mask: Mask, excluded_keys: Set[int]
    ) -> list[Hit]:
        """Return the nearest of `vector_keys`, and the entries in `mask` with the highest BM25 scores."""
        scores, term_idfs = self._components.bm25_index.sync(self._connection).compute_scores(query.terms)
        scores[list(excluded_keys)] = 0
        keyword_keys, limit = (mask & (scores > 0)).nonzero()[0], query.keyword_limit
        if len(keyword_keys) > limit:
            keyword_keys = keyword_keys[scores[keyword_keys].argpartition(-limit)[-limit:]]
        hits = self._score_candidates(query, vector_keys, set(keyword_keys.tolist()))
        for key, hit in hits:
            hit.keyword_score, hit.term_idfs = float(scores[key]), term_idfs
        return [hit for _, hit in hits]

    def _score_candidates(
        self, query: NearestQuery, vector_keys: Set[int], keyword_keys: Set[int]
    ) -> list[tuple[int, Hit]]:
        """Return (key, hit) pairs with exact cosines for the nearest candidates and all `keyword_keys`."""
        rows = self._connection.execute(
            f"SELECT key, id, data FROM vectors WHERE key IN {JSON_ARRAY_VALUES} AND model = ?",
            [to_json_array(vector_keys | keyword_keys), self._components.model],
        ).fetchall()
        if not rows:
            return []
        blobs = [data for _, _, data in rows]
        cosines, counts = compute_cosines(blobs, query.vector, whole=query.compare == "whole")
        starts = [0, *accumulate(counts)]
        max_cosines = np.maximum.reduceat(cosines, starts[:-1]).astype(float).round(SCORE_DECIMALS).tolist()
        # Negative cosines are reported as 0, but `limit` applies to the unclamped values, as in OpenSearch.
        ranked_rows = sorted(range(len(rows)), key=lambda row: (-max_cosines[row], rows[row][1]))
        top_rows = {row for row in ranked_rows[: query.limit] if max(max_cosines[row], 0) >= query.min_score}
        hits = []
        for row, (key, entry_id, data) in enumerate(rows):
            if row in top_rows or key in keyword_keys:
                hits.append((key, hit := Hit(entry_id, to_score(max_cosines[row]))))
                if query.compare == "passages":
                    passage_cosines = cosines[starts[row] : starts[row + 1]]
                    hit.span = read_span(data, int(passage_cosines.argmax()) if counts[row] > 1 else 0)
                    hit.load_cosines = partial(
                        EmbeddingCosines.from_bytes, data, query.vector, passage_cosines
                    )
        return sorted(hits, key=lambda pair: get_similarity_sort_key(pair[1]))

    def list_ids(self, query: ListQuery) -> Page:
        """Return one page of ids, ordered by timestamp and then id, without sorting all matching entries."""
        mask = self._build_mask(query.filter)
        keys = (self._filter_after(mask, query.after) if query.after else mask).nonzero()[0]
        first, last = query.offset, min(query.offset + query.limit, len(keys)) - 1
        if first > last:
            return Page([], len(keys))
        sort_values = self._facet_index.columns[query.by][keys] * (-1 if query.newest_first else 1)
        low, high = np.partition(sort_values, (first, last))[[first, last]]
        # Ids break ties, so every entry that ties with the page's first or last entry is read too.
        is_in_range = (sort_values >= low) & (sort_values <= high)
        values_by_key = dict(zip(keys[is_in_range].tolist(), sort_values[is_in_range].tolist(), strict=True))
        rows = self._connection.execute(
            f"SELECT key, id FROM entries WHERE key IN {JSON_ARRAY_VALUES}", [to_json_array(values_by_key)]
        )
        sorted_rows = sorted((values_by_key[key], entry_id) for key, entry_id in rows)
        offset = first - int(np.count_nonzero(sort_values < low))
        return Page([entry_id for _, entry_id in sorted_rows[offset : offset + query.limit]], len(keys))

    def _filter_after(self, mask: Mask, sort_key: SortKey) -> Mask:
        """Restrict `mask` to the entries whose (creation time, id) is greater than `sort_key`."""
        timestamp, entry_id = sort_key
        created = self._facet_index.columns["created"]
        tied_keys = to_json_array((mask & (created == timestamp)).nonzero()[0].tolist())
        is_after: Mask = mask & (created > timestamp)
        statement = f"SELECT key FROM entries WHERE key IN {JSON_ARRAY_VALUES} AND id > ?"
        is_after[[key for (key,) in self._connection.execute(statement, [tied_keys, entry_id])]] = True
        return is_after

    def count_facets(self, entry_filter: Filter, names: Sequence[str]) -> FacetCounts:
        mask = self._build_mask(entry_filter)
        content_bytes = int(self._facet_index.columns["bytes"].sum(where=mask))
        counts = {name: self._facet_index.count_values(mask, name) for name in names}
        return FacetCounts(int(np.count_nonzero(mask)), content_bytes, counts)

    def _build_mask(self, entry_filter: Filter) -> Mask:
        mask = self._facet_index.build_mask(entry_filter)
        if entry_filter.only_ids is not None:
            id_mask = np.zeros_like(mask)
            id_mask[list(self._get_keys(entry_filter.only_ids).values())] = True
            mask &= id_mask
        if entry_filter.except_ids:
            mask[list(self._get_keys(entry_filter.except_ids).values())] = False
        return mask

    def _get_keys(self, ids: frozenset[str]) -> dict[str, int]:
        """Return the key of each of `ids` that exists."""
        statement = f"SELECT id, key FROM entries WHERE id IN {JSON_ARRAY_VALUES}"
        return dict(self._connection.execute(statement, [to_json_array(ids)])) if ids else {}
