"""Vector and hybrid ranking: the index query that each needs, and its scoring formula.

Vector ranking scores by cosine similarity. Hybrid ranking uses a weighted mean of the cosine and a BM25
keyword score that is normalized to [0, 1). The keyword weight depends on the query and the entry's length.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Self

from rickhouse.domain.entry import Entry
from rickhouse.domain.index_queries import SCORE_DECIMALS, Filter, Hit, NearestQuery
from rickhouse.domain.relation import Relation
from rickhouse.domain.vectors import Span, Vectors
from rickhouse.text.folding import fold_text
from rickhouse.text.terms import extract_key_tokens, extract_query_terms, extract_terms, is_literal

# The minimum number of candidates that the index selects by BM25, in addition to those by vector.
MIN_KEYWORD_CANDIDATES = 50
# The weight of the keyword score in a short entry's hybrid score. The cosine has the remainder.
KEYWORD_WEIGHT = 0.5
# The limit for long entries, which contain many query terms by coincidence. Also the weight for passage
# output: keywords identify the topic, which all passages of an entry share.
MIN_KEYWORD_WEIGHT = 0.3
# Above this passage count, the excess of the keyword weight over the minimum falls in inverse proportion.
_MAX_SHORT_ENTRY_PASSAGES = 10
# The weight of a passage's BM25 score in its keyword score. The whole entry's BM25 score has the remainder.
PASSAGE_BM25_WEIGHT = 0.5
# The weight of the whole entry's cosine in a passage's cosine. The best of many passages is often an outlier.
_ENTRY_COSINE_WEIGHT = 0.3
# The keyword weight for a query of only identifiers. Embeddings cannot distinguish ERR_4012 from ERR_4013.
LITERAL_KEYWORD_WEIGHT = 0.85
# If at least this fraction of the query's words are identifiers, they are matched whole, without splitting.
_MIN_WHOLE_IDENTIFIER_RATIO = 0.5
# The weight of the parent's score in a neighbor's score. The neighbor's relevance has the remainder.
_PARENT_SCORE_WEIGHT = 0.5
# A match with a lower cosine is weak, unless it has every query term. Calibrated for the default model.
_MIN_STRONG_MATCH_COSINE = 0.35


@dataclass(frozen=True)
class Hop:
    """A graph expansion step from the entry `parent_id` along `relation`."""

    depth: int
    parent_id: str
    parent_score: float
    relation: Relation


@dataclass
class ScoredHit:
    hit: Hit
    score: float
    # Set if graph expansion found the hit.
    hop: Hop | None = None
    # Set if the hit is a direct match whose score graph expansion raised.
    boosted_by: Hop | None = None
    # True if the query asks only for a date, and the entry has that date.
    is_date_answer: bool = False
    # (score, span) pairs, best first.
    passages: list[tuple[float, Span]] = field(default_factory=list)

    @property
    def sort_key(self) -> tuple[float, str]:
        return -round(self.score, SCORE_DECIMALS), self.hit.id


def sort_by_score(scored_hits: Iterable[ScoredHit]) -> list[ScoredHit]:
    return sorted(scored_hits, key=lambda scored: scored.sort_key)


@lru_cache(maxsize=4096)
def _extract_folded_words(name: str) -> tuple[str, ...]:
    return tuple(map(fold_text, extract_key_tokens(name)))


@dataclass
class Scorer:
    """Builds the index queries and scores the hits of one search. Without `terms`, scores are cosines."""

    vector: Vectors
    hybrid: bool
    words: list[str]
    terms: tuple[str, ...] = ()
    # The keyword weight for a short entry and a query without identifiers.
    base_keyword_weight: float = 0.0
    # The fraction of `words` that are identifiers, numbers or non-Latin words.
    literal_ratio: float = 0.0
    # True if the reply consists of passages.
    by_passage: bool = False
    _idf_norm: float = 0.0

    @classmethod
    def from_query(cls, query: str, vector: Vectors, *, hybrid: bool, by_passage: bool) -> Self:
        words = extract_key_tokens(query)
        if not hybrid or not words:
            return cls(vector, hybrid, words, by_passage=by_passage)
        literal_ratio = sum(map(is_literal, words)) / len(words)
        base_weight = MIN_KEYWORD_WEIGHT if by_passage else KEYWORD_WEIGHT
        terms = extract_query_terms(query, whole_identifiers=literal_ratio >= _MIN_WHOLE_IDENTIFIER_RATIO)
        return cls(vector, hybrid, words, terms, base_weight, literal_ratio, by_passage)

    def build_query(self, entry_filter: Filter, limit: int, *, include_entries: bool = False) -> NearestQuery:
        return NearestQuery(
            self.vector,
            "passages",
            entry_filter,
            limit,
            terms=self.terms,
            keyword_limit=max(limit, MIN_KEYWORD_CANDIDATES),
            include_entries=include_entries,
        )

    def rank_hits(self, hits: list[Hit]) -> list[ScoredHit]:
        return sort_by_score(map(ScoredHit, hits, self._score_hits(hits), strict=True))

    def is_name_of(self, entry: Entry) -> bool:
        """Return whether a hybrid query has the same words as the title or an alias of `entry`."""
        return bool(self.terms) and self._folded_words in map(_extract_folded_words, entry.names)

    @cached_property
    def _folded_words(self) -> tuple[str, ...]:
        return tuple(map(fold_text, self.words))

    def score_hit(self, hit: Hit) -> float:
        """Return the score of `hit`: exact for a single-passage entry, and an estimate for a longer one."""
        return self._score_hits([hit])[0]

    def _score_hits(self, hits: list[Hit]) -> list[float]:
        self._set_idf_norm(hits)
        cosines, bm25_scores = [hit.similarity for hit in hits], [hit.keyword_score for hit in hits]
        return self._compute_scores(cosines, bm25_scores, passage_count=1)

    def blend_cosines(self, passage_cosines: Vectors, entry_cosine: float) -> Vectors:
        """Move the cosines of an entry's passages towards `entry_cosine`, if the query has plain terms."""
        weight = _ENTRY_COSINE_WEIGHT * (1 - self.literal_ratio) if self.terms else 0.0
        return passage_cosines + weight * (entry_cosine - passage_cosines)

    def combine_scores(self, hit: Hit, cosines: list[float], bm25_scores: list[float]) -> list[float]:
        """Return the score of each passage of `hit`, given each passage's cosine and BM25 score.

        A score depends on the store's term statistics, but not on the other hits.
        """
        self._set_idf_norm([hit])
        entry_score = (1 - PASSAGE_BM25_WEIGHT) * hit.keyword_score
        blended_scores = [entry_score + PASSAGE_BM25_WEIGHT * score for score in bm25_scores]
        return self._compute_scores(cosines, blended_scores, passage_count=len(cosines))

    def _set_idf_norm(self, hits: list[Hit]) -> None:
        """Set the norm of the term IDFs, which makes the scores of short and long queries comparable."""
        if not self._idf_norm:
            term_idfs = next((hit.term_idfs for hit in hits if hit.term_idfs), {})
            self._idf_norm = math.hypot(*term_idfs.values())

    def _compute_scores(
        self, cosines: list[float], bm25_scores: list[float], passage_count: int
    ) -> list[float]:
        if not self.terms:
            return cosines
        weight, idf_norm = self._compute_keyword_weight(passage_count), self._idf_norm or 1
        return [
            (1 - weight) * cosine + weight * math.tanh(bm25_score / idf_norm)
            for cosine, bm25_score in zip(cosines, bm25_scores, strict=True)
        ]

    def _compute_keyword_weight(self, passage_count: int) -> float:
        """Return a weight that falls with the entry's `passage_count`, and rises with `literal_ratio`."""
        length_factor = min(_MAX_SHORT_ENTRY_PASSAGES / passage_count, 1.0)
        weight = MIN_KEYWORD_WEIGHT + (self.base_keyword_weight - MIN_KEYWORD_WEIGHT) * length_factor
        return weight + (LITERAL_KEYWORD_WEIGHT - weight) * self.literal_ratio

    def is_weak_match(self, scored_hits: Sequence[ScoredHit]) -> bool:
        """Return whether even the best of `scored_hits` is unlikely to answer the query. True if empty.

        Scores are ignored, because their scale depends on the ranking, `rerank` and the store's size.
        """
        hits = [scored.hit for scored in scored_hits]
        return not (
            any(hit.similarity >= _MIN_STRONG_MATCH_COSINE for hit in hits)
            or any(map(self._has_all_words, hits))
        )

    def _has_all_words(self, hit: Hit) -> bool:
        """Return whether every query word is in the matched passage of `hit` or in its entry's names."""
        if not (hit.entry and self.words):
            return False
        passage = hit.entry.content[slice(*hit.span)] if hit.span else hit.entry.content
        terms = set(extract_terms("\n".join([*hit.entry.names, passage])))
        return terms.issuperset(extract_query_terms(" ".join(self.words), whole_identifiers=True))

    def score_neighbor(self, hit: Hit, hop: Hop) -> ScoredHit:
        """Score a linked entry as the mean of its parent's score and its relevance, which is 0 unless hybrid.

        The result never exceeds the parent's score, so `expand_graph` needs to expand only the best parents.
        """
        relevance = min(self.score_hit(hit), hop.parent_score) if self.hybrid else 0.0
        score = _PARENT_SCORE_WEIGHT * hop.parent_score + (1 - _PARENT_SCORE_WEIGHT) * relevance
        return ScoredHit(hit, score, hop)
