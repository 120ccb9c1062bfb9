"""An inverted index from hashed terms to entry keys, used for both facets and keywords."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from rickhouse.embedded.index.array_file import Arrays
from rickhouse.embedded.index.change_log_replica import Keys, Mask, grow_array

# New postings stay in an unsorted buffer, which is scanned linearly, until it exceeds this size.
_MAX_UNSORTED_POSTINGS = 30_000
# Term frequencies are stored as uint8.
_MAX_TERM_FREQUENCY = 255
_EMPTY: Arrays = {
    "terms": np.empty(0, np.uint64),
    "starts": np.zeros(1, np.int64),
    "keys": np.empty(0, np.int32),
    "counts": np.empty(0, np.uint8),
}


def _hash_term(term: str) -> int:
    return xxh3_64_intdigest(term.encode())


class Postings:
    """Sorted postings in compressed sparse row form, plus an unsorted buffer of recent postings.

    The sorted postings of `_terms[i]` are `_keys` and `_counts` from `_starts[i]` to `_starts[i + 1]`.
    """

    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._terms, self._starts, self._keys, self._counts = ((arrays or _EMPTY)[name] for name in _EMPTY)
        self._reset_buffer()

    def _reset_buffer(self) -> None:
        # Keys whose sorted postings are out of date.
        self._stale = grow_array(np.zeros(0, bool), self._keys)
        self._has_stale_keys = False
        self._unsorted = [_EMPTY["terms"], _EMPTY["keys"], _EMPTY["counts"]]

    def update(self, changed_keys: Keys, pages: Iterable[list[tuple[int, list[str]]]]) -> None:
        """Remove the postings of `changed_keys`, then add those of each (key, terms) pair in `pages`."""
        existing_keys = changed_keys[changed_keys < len(self._stale)]
        self._stale[existing_keys] = True
        self._has_stale_keys |= bool(len(existing_keys))
        is_unchanged = ~np.isin(self._unsorted[1], changed_keys)
        chunks = [[column[is_unchanged] for column in self._unsorted], *map(_to_columns, pages)]
        self._unsorted = [np.concatenate(column) for column in zip(*chunks, strict=True)]
        del chunks
        if len(self._unsorted[0]) > _MAX_UNSORTED_POSTINGS:
            self._merge_buffer()

    def find(self, term: str) -> tuple[Keys, NDArray[np.uint8]]:
        """Return the keys of the entries that contain `term`, and its frequency in each."""
        term_hash = np.uint64(_hash_term(term))
        first, last = self._terms.searchsorted(term_hash), self._terms.searchsorted(term_hash, "right")
        rows = slice(self._starts[first], self._starts[last])
        keys, counts = self._keys[rows].astype(np.intp), self._counts[rows]
        if self._has_stale_keys and (stale := self._stale.take(keys)).any():
            keys, counts = keys[~stale], counts[~stale]
        terms, new_keys, new_counts = self._unsorted
        if len(new_rows := (terms == term_hash).nonzero()[0]):
            return np.concatenate([keys, new_keys[new_rows]]), np.concatenate([counts, new_counts[new_rows]])
        return keys, counts

    def build_mask(self, terms: Iterable[str], length: int) -> Mask:
        """Return a mask of `length` keys that selects the entries that contain any of `terms`.

        For thousands of terms, of which few occur, this is much faster than calling `find` on each.
        """
        hashes, mask = np.fromiter(map(_hash_term, terms), np.uint64), np.zeros(length, bool)
        for row in self._terms.searchsorted(hashes[self._is_indexed(hashes)]):
            mask[self._keys[self._starts[row] : self._starts[row + 1]]] = True
        mask[: len(self._stale)] &= ~self._stale
        new_terms, new_keys, _ = self._unsorted
        mask[new_keys[np.isin(new_terms, hashes)]] = True
        return mask

    def select_indexed(self, terms: Collection[str]) -> list[str]:
        """Return those of `terms` that at least one entry contains."""
        self._merge_buffer()
        hashes = np.fromiter(map(_hash_term, terms), np.uint64)
        return list(compress(terms, self._is_indexed(hashes)))

    def _is_indexed(self, hashes: NDArray[np.uint64]) -> Mask:
        """Return which of `hashes` have sorted postings. `np.isin` would not use the order of `_terms`."""
        return self._terms.searchsorted(hashes) < self._terms.searchsorted(hashes, "right")

    def to_arrays(self) -> Arrays:
        self._merge_buffer()
        return dict(zip(_EMPTY, (self._terms, self._starts, self._keys, self._counts), strict=True))

    def _merge_buffer(self) -> None:
        """Merge the unsorted buffer into the sorted postings, and drop stale postings."""
        new_terms, new_keys, new_counts = self._unsorted
        if not len(new_terms) and not self._has_stale_keys:
            return
        added_terms = np.unique(new_terms[~self._is_indexed(new_terms)])
        terms = np.insert(self._terms, self._terms.searchsorted(added_terms), added_terms)
        is_current = ~self._stale[self._keys]
        old_term_indexes = np.repeat(terms.searchsorted(self._terms).astype(np.int32), np.diff(self._starts))
        term_indexes = np.concatenate(
            [old_term_indexes[is_current], terms.searchsorted(new_terms).astype(np.int32)]
        )
        sizes = np.bincount(term_indexes, minlength=len(terms))
        # A stable sort is fast on the long prefix that is already sorted.
        order = term_indexes.argsort(kind="stable")
        self._keys = np.concatenate([self._keys[is_current], new_keys])[order]
        self._counts = np.concatenate([self._counts[is_current], new_counts])[order]
        self._terms, self._starts = terms[sizes > 0], np.concatenate([[0], sizes[sizes > 0].cumsum()])
        self._reset_buffer()


def _to_columns(page: list[tuple[int, list[str]]]) -> list[NDArray[Any]]:
    """Return the term hash, entry key and frequency columns for the postings of `page`."""
    counters = [Counter(terms) for _, terms in page]
    return [
        np.array([_hash_term(term) for counts in counters for term in counts], np.uint64),
        np.repeat(
            np.array([key for key, _ in page], np.int32), np.array([len(counts) for counts in counters], int)
        ),
        np.array(
            [min(count, _MAX_TERM_FREQUENCY) for counts in counters for count in counts.values()], np.uint8
        ),
    ]
