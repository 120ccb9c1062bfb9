"""The index component that selects nearest-neighbour candidates from quantized vectors.

Estimated cosines only select candidates. `IndexReader` computes every returned score from the stored vectors.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rickhouse.domain.index_queries import NearestQuery
from rickhouse.domain.vectors import Vectors, decode_vectors
from rickhouse.embedded.index.array_file import Arrays
from rickhouse.embedded.index.change_log_replica import Keys, Mask
from rickhouse.embedded.index.filtered_codes import FilteredCodes
from rickhouse.embedded.index.quantizer import QuantizedVectors

# How many standard errors a candidate's estimate may be below the `limit`-th best estimate, or `min_score`.
_RANK_MARGIN, _THRESHOLD_MARGIN = 2.75, 5.0
# The depth is the number of slots that one faiss search returns.
_BASE_DEPTH, _DEPTH_PER_RESULT, _DEPTH_GROWTH_FACTOR = 128, 4, 4
# From this depth, a search that has `limit` candidates stops even if more slots are within the margin.
_MAX_TIE_DEPTH = 2048
# Marks the slot of a removed vector. No entry has this key, so every mask excludes it.
_TOMBSTONE_KEY = 0
# Removing slots repacks every code, so up to this fraction of them is only zeroed for a snapshot.
_MAX_TOMBSTONE_FRACTION = 0.005


class VectorIndex:
    """Indexes one vector per entry if `whole` is true, and otherwise one per passage."""

    def __init__(self, arrays: Mapping[str, NDArray[Any]], *, whole: bool) -> None:
        self._whole = whole
        # The entry key of each slot.
        self._slot_keys: Keys = arrays.get("owners", np.empty(0, np.intp))
        self._codes = QuantizedVectors.from_arrays(arrays, len(self._slot_keys)) if arrays else None
        self._cached_selection: tuple[Mask, FilteredCodes | None] | None = None

    def update(self, changed_keys: Keys, pages: Iterable[list[Any]]) -> None:
        self._slot_keys[np.isin(self._slot_keys, changed_keys)] = _TOMBSTONE_KEY
        self._cached_selection = None
        slot_keys = [self._slot_keys]
        for page in filter(None, pages):
            vectors, counts = decode_vectors([data for _, data in page], whole=self._whole)
            self._codes = self._codes or QuantizedVectors.create(vectors.shape[1])
            self._codes.add(vectors)
            slot_keys.append(np.repeat([key for key, _ in page], counts))
        self._slot_keys = np.concatenate(slot_keys)

    def find_candidates(
        self, mask: Mask, requests: Sequence[tuple[NearestQuery, Set[int]]]
    ) -> list[set[int]]:
        """For each (query, excluded keys) request, return the keys in `mask` that may be top results."""
        if not (self._codes and (selection := self._select_codes(self._codes, mask))):
            return [set() for _ in requests]
        vectors = self._codes.prepare_queries(np.stack([query.vector for query, _ in requests]))
        depth = _BASE_DEPTH + _DEPTH_PER_RESULT * max(query.limit for query, _ in requests)
        candidates: dict[int, set[int]] = {}
        while pending := [index for index in range(len(requests)) if index not in candidates]:
            for index, scores, slots in zip(pending, *selection.search(vectors[pending], depth), strict=True):
                keys = self._apply_cutoff(*requests[index], scores, slots, self._codes.standard_error)
                if keys is not None:
                    candidates[index] = keys
            depth *= _DEPTH_GROWTH_FACTOR
        return [candidates[index] for index in range(len(requests))]

    def _select_codes(self, codes: QuantizedVectors, mask: Mask) -> FilteredCodes | None:
        """Return the codes in `mask`. The last result is cached, as queries often repeat a filter."""
        if self._cached_selection is None or not np.array_equal(self._cached_selection[0], mask):
            self._cached_selection = mask, codes.select(mask.take(self._slot_keys))
        return self._cached_selection[1]

    def _apply_cutoff(
        self,
        query: NearestQuery,
        excluded_keys: Set[int],
        scores: Vectors,
        slots: Keys,
        standard_error: float,
    ) -> set[int] | None:
        """Return the candidate keys, or None if the last score is within the margin and depth must grow."""
        cutoff = query.min_score - _THRESHOLD_MARGIN * standard_error if query.min_score else -np.inf
        keys: set[int] = set()
        # `scores` is in descending order, so the first slot of a key has its best score.
        for score, slot in zip(scores.tolist(), slots.tolist(), strict=True):
            if slot < 0 or score < cutoff:
                return keys
            if (key := self._slot_keys.item(slot)) not in excluded_keys:
                keys.add(key)
            if len(keys) >= query.limit:
                cutoff = max(cutoff, score - _RANK_MARGIN * standard_error)
        return keys if len(keys) >= query.limit and len(slots) >= _MAX_TIE_DEPTH else None

    def to_arrays(self) -> Arrays:
        if self._codes is None:
            return {}
        is_removed = self._slot_keys == _TOMBSTONE_KEY
        if is_removed.sum() > _MAX_TOMBSTONE_FRACTION * len(is_removed):
            self._codes.remove(is_removed)
            self._slot_keys, self._cached_selection = self._slot_keys[~is_removed], None
        else:
            self._codes.clear_slots(is_removed.nonzero()[0].tolist())
        return self._codes.to_arrays() | {"owners": self._slot_keys.copy()}
