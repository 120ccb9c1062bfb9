"""The index component that scores entries by BM25, with Lucene's formula so that it matches OpenSearch."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rickhouse.domain.entry import Entry
from rickhouse.domain.index_queries import BM25_B, BM25_K1, compute_idf
from rickhouse.embedded.index.array_file import Arrays
from rickhouse.embedded.index.change_log_replica import Keys, grow_array
from rickhouse.embedded.index.postings import Postings
from rickhouse.facets import extract_entry_terms


class Bm25Index:
    def __init__(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        self._postings = Postings(arrays)
        self._lengths = arrays.get("lengths", np.zeros(1, np.float32))
        self._update_statistics()

    def update(self, changed_keys: Keys, pages: Iterable[list[Any]]) -> None:
        self._lengths = grow_array(self._lengths, changed_keys)
        self._lengths[changed_keys] = 0
        self._postings.update(changed_keys, ([self._index_row(*row) for row in page] for page in pages))
        self._update_statistics()

    def _index_row(self, key: int, document: str) -> tuple[int, list[str]]:
        """Record the entry's length, and return its key and terms for the postings."""
        terms = extract_entry_terms(Entry.model_validate_json(document))
        self._lengths[key] = len(terms)
        return key, terms

    def _update_statistics(self) -> None:
        self._entry_count = int(np.count_nonzero(self._lengths > 0))
        average_length = float(self._lengths.sum()) / self._entry_count if self._entry_count else 1.0
        self._length_norms = BM25_K1 * (1 - BM25_B) + self._lengths * (BM25_K1 * BM25_B / average_length)

    def compute_scores(self, terms: Sequence[str]) -> tuple[NDArray[np.float32], dict[str, float]]:
        """Return the score of each key, and the IDF of each term that is in the index."""
        scores, term_idfs = np.zeros(len(self._lengths), np.float32), {}
        for term in terms:
            keys, counts = self._postings.find(term)
            if len(keys):
                term_idfs[term] = idf = compute_idf(self._entry_count, len(keys))
                frequencies = counts.astype(np.float32)
                np.add.at(scores, keys, idf * frequencies / (frequencies + self._length_norms.take(keys)))
        return scores, term_idfs

    def to_arrays(self) -> Arrays:
        return self._postings.to_arrays() | {"lengths": self._lengths.copy()}
