"""The index component that filters entries by facet and timestamp, and counts facet values."""

import json
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from rickhouse.domain.index_queries import MAX_TIMESTAMP, MIN_TIMESTAMP, Filter, TimeField
from rickhouse.embedded.index.array_file import Arrays
from rickhouse.embedded.index.change_log_replica import Keys, Mask, grow_array
from rickhouse.embedded.index.postings import Postings
from rickhouse.embedded.store.entry_store import parse_record
from rickhouse.facets import COUNTABLE_PREFIXES, extract_facets, extract_timestamps

_TIME_FIELDS: tuple[TimeField, ...] = get_args(TimeField)
_MISSING_TIMESTAMP = MIN_TIMESTAMP - 1
_MASK_CACHE_SIZE = 64


class FacetIndex:
    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._postings = Postings(arrays)
        # Each column is indexed by entry key. Content is never empty, so 0 bytes marks a key with no entry.
        self.columns = {name: arrays.get(name, np.zeros(1, np.int64)) for name in (*_TIME_FIELDS, "bytes")}
        self._exists: Mask = self.columns["bytes"] > 0
        # Postings contain only hashes, so the text of each countable facet is stored here.
        self._labels: set[str] = set()
        # The snapshot's labels include every metadata value, so they are parsed only when needed.
        self._unparsed_labels = arrays.get("labels")
        # Caching a method of `self` would create a reference cycle, which delays unmapping the snapshot.
        self._get_facet_mask = lru_cache(_MASK_CACHE_SIZE)(self._postings.build_mask)
        self._min_timestamps: dict[TimeField, int] = {}

    def update(self, changed_keys: Keys, pages: Iterable[list[Any]]) -> None:
        self._get_facet_mask.cache_clear()
        self._min_timestamps.clear()
        self.columns = {name: grow_array(column, changed_keys) for name, column in self.columns.items()}
        self.columns["bytes"][changed_keys] = 0
        self._postings.update(changed_keys, ([self._index_row(*row) for row in page] for page in pages))
        self._exists = self.columns["bytes"] > 0

    def _index_row(self, key: int, *row: Any) -> tuple[int, list[str]]:
        """Record the entry's columns and labels, and return its key and facets for the postings."""
        record = parse_record(*row)
        entry, facets, timestamps = record.entry, extract_facets(record), extract_timestamps(record)
        self.columns["bytes"][key] = len(entry.content.encode())
        for name in _TIME_FIELDS:
            self.columns[name][key] = timestamps.get(name, _MISSING_TIMESTAMP)
        self._labels.update(facet for facet in facets if facet.startswith(COUNTABLE_PREFIXES))
        return key, facets

    def build_mask(self, entry_filter: Filter) -> Mask:
        """Return a new mask for the facets and ranges of `entry_filter`. Its id sets are ignored."""
        mask = self._exists.copy()
        for any_of in entry_filter.facets:
            mask &= self._get_facet_mask(any_of, len(mask))
        if entry_filter.except_facets:
            mask &= ~self._get_facet_mask(entry_filter.except_facets, len(mask))
        for time_range in entry_filter.ranges:
            if time_range.included or time_range.excluded:
                column = self.columns[time_range.time]
                is_within_bounds = (column >= time_range.low) & (column <= time_range.high)
                # Each exception inverts the result for its timestamp.
                mask &= is_within_bounds ^ np.isin(column, time_range.included + time_range.excluded)
                continue
            # Nearly every query excludes expired entries and most stores have none, so this is often skipped.
            if time_range.low > self._get_min_timestamp(time_range.time):
                mask &= self.columns[time_range.time] >= time_range.low
            if time_range.high < MAX_TIMESTAMP:
                mask &= self.columns[time_range.time] <= time_range.high
        return mask

    def _get_min_timestamp(self, field: TimeField) -> int:
        if field not in self._min_timestamps:
            self._min_timestamps[field] = int(
                self.columns[field].min(where=self._exists, initial=MAX_TIMESTAMP)
            )
        return self._min_timestamps[field]

    def _load_labels(self) -> set[str]:
        if self._unparsed_labels is not None:
            self._labels.update(json.loads(self._unparsed_labels.tobytes()))
            self._unparsed_labels = None
        return self._labels

    def count_values(self, mask: Mask, name: str) -> dict[str, int]:
        """Return the number of entries in `mask` for each value of facet `name`, omitting zeros."""
        prefix = f"{name}="
        labels = sorted(label for label in self._load_labels() if label.startswith(prefix))
        counts = {label[len(prefix) :]: int(mask[self._postings.find(label)[0]].sum()) for label in labels}
        return {value: count for value, count in counts.items() if count}

    def to_arrays(self) -> Arrays:
        postings = self._postings.to_arrays()
        self._labels = set(self._postings.select_indexed(self._load_labels()))
        labels = np.frombuffer(json.dumps(list(self._labels)).encode(), np.uint8)
        columns = {name: column * self._exists for name, column in self.columns.items()}
        return postings | columns | {"labels": labels}
