"""Filtering and scoring, in memory, of an entry version that the index no longer contains."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from rickhouse.domain.index_queries import (
    BM25_B,
    BM25_K1,
    FacetCounts,
    Filter,
    Hit,
    NearestQuery,
    TimeField,
    compute_idf,
    to_score,
)
from rickhouse.domain.records import Record
from rickhouse.domain.vectors import Embedding
from rickhouse.facets import extract_entry_terms, extract_facets, extract_timestamps


class RebuiltEntry:
    def __init__(self, record: Record) -> None:
        self.entry = record.entry
        self.content_bytes = len(record.entry.content.encode())
        self.facets = frozenset(extract_facets(record))
        self.timestamps: Mapping[TimeField, int] = extract_timestamps(record)

    @cached_property
    def term_counts(self) -> Counter[str]:
        return Counter(extract_entry_terms(self.entry))

    def matches_filter(self, entry_filter: Filter) -> bool:
        return (
            (entry_filter.only_ids is None or self.entry.id in entry_filter.only_ids)
            and self.entry.id not in entry_filter.except_ids
            and self.facets.isdisjoint(entry_filter.except_facets)
            and not any(map(self.facets.isdisjoint, entry_filter.facets))
            and all(
                bounds.time in self.timestamps and self.timestamps[bounds.time] in bounds
                for bounds in entry_filter.ranges
            )
        )

    def build_hit(self, query: NearestQuery, embedding: Embedding) -> Hit:
        if query.compare == "whole":
            return Hit(self.entry.id, to_score(float(embedding.whole @ query.vector)), entry=self.entry)
        cosines = embedding.passages @ query.vector
        span = embedding.spans[int(cosines.argmax())]
        return Hit(self.entry.id, to_score(float(cosines.max())), span=span, entry=self.entry)


@dataclass(frozen=True)
class TermStatistics:
    """The BM25 statistics of the current index, extended to the terms that only rebuilt entries have."""

    term_idfs: Mapping[str, float]
    average_length: float

    @classmethod
    def from_index(
        cls,
        terms: Sequence[str],
        index_idfs: Mapping[str, float],
        totals: FacetCounts,
        entries: Collection[RebuiltEntry],
    ) -> Self:
        frequencies = Counter(term for entry in entries for term in terms if term in entry.term_counts)
        entry_count = max(totals.entry_count, len(entries))
        old_idfs = {term: compute_idf(entry_count, frequency) for term, frequency in frequencies.items()}
        # Neither index exposes its average term count, so it is estimated from the average size in bytes.
        term_count = sum(entry.term_counts.total() for entry in entries)
        terms_per_byte = term_count / sum(entry.content_bytes for entry in entries)
        return cls(old_idfs | dict(index_idfs), terms_per_byte * totals.content_bytes / entry_count or 1.0)

    def compute_keyword_score(self, entry: RebuiltEntry) -> float:
        counts = entry.term_counts
        length_norm = BM25_K1 * (1 - BM25_B + BM25_B * counts.total() / self.average_length)
        return sum(idf * counts[term] / (counts[term] + length_norm) for term, idf in self.term_idfs.items())
