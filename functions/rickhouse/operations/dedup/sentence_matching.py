"""Finding the stored sentences that are nearest to a sentence.

The index stores passages, not sentences, which keeps it small and imports fast. An index query selects
candidate entries, and term overlap selects their sentences.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

from rickhouse.domain.difference import SentenceLocation
from rickhouse.domain.entry import TITLE_LENGTH, Entry, truncate_text
from rickhouse.domain.index_queries import Filter, Hit, NearestQuery, to_score
from rickhouse.domain.vectors import Embedding, Vectors
from rickhouse.operations.context import Context
from rickhouse.operations.embed import embed_sentences
from rickhouse.operations.repository import entry_reads
from rickhouse.text.markdown_blocks import get_line_range
from rickhouse.text.sentences import Sentence, split_sentences
from rickhouse.text.terms import extract_query_terms, extract_terms

# Limits per query sentence: the hits by vector and by keyword, and the stored sentences to return.
_MAX_HITS = 6
_MAX_MATCHES = 6
# Per stored entry. Without it, comparing two long notes with a recurring term would take quadratic time.
_MAX_CANDIDATES_PER_TERM = 200

# BM25 length normalization for a term frequency of 1, with the parameters k1 and b.
_BM25_K1 = 0.6
_BM25_B = 0.5
_AVERAGE_TERM_COUNT = 12
# The weight of a term that occurs only in the sentence's heading or its entry's title.
_CONTEXT_WEIGHT = 0.7
# The weight of a hit's similarity, for sentences inside and outside its matched passage.
_INSIDE_PASSAGE_WEIGHT = 0.8
_OUTSIDE_PASSAGE_WEIGHT = 0.5

# The weights in `SentenceMatch.similarity`. The heading only breaks ties, as between repeated sentences.
_COSINE_WEIGHT = 0.7
_OVERLAP_WEIGHT = 0.3
_RELATED_HEADING_WEIGHT = 0.001


@dataclass
class SentenceMatch:
    """A sentence of `entry` that may duplicate or contradict `query_sentence`."""

    query_sentence: Sentence
    stored_sentence: Sentence
    entry: Entry
    # The IDF-weighted fraction of the query sentence's terms that the stored sentence has.
    overlap: float
    cosine: float = 0.0
    # The hit's similarity to the index query's vector, if the stored sentence is its entire matched passage.
    passage_cosine: float | None = None

    @property
    def similarity(self) -> float:
        return self._compute_similarity(self.cosine)

    @property
    def max_similarity(self) -> float:
        """The upper bound of `similarity` before `cosine` is set. An identical match reaches it."""
        return self._compute_similarity(1.0)

    def _compute_similarity(self, cosine: float) -> float:
        return (
            _COSINE_WEIGHT * cosine
            + _OVERLAP_WEIGHT * self.overlap
            + _RELATED_HEADING_WEIGHT * _has_related_heading(self.stored_sentence, self.query_sentence)
        )

    @property
    def is_identical(self) -> bool:
        return self.query_sentence.key == self.stored_sentence.key


def find_sentence_matches(
    context: Context,
    sentences: Sequence[Sentence],
    vectors: Sequence[Vectors],
    entry_filter: Filter,
    *,
    is_keyword_search: bool = False,
) -> list[list[SentenceMatch]]:
    """Return the matches for each of `sentences`, best first. `vectors` has the query vector of each.

    With `is_keyword_search`, only the nearest entry is added to the keyword hits, which halves the cost.
    """
    hits_by_sentence = entry_reads.search_nearest(
        context,
        [
            build_sentence_query(
                f"{sentence.plain} {sentence.table_header}",
                vector,
                entry_filter,
                1 if is_keyword_search else _MAX_HITS,
            )
            for sentence, vector in zip(sentences, vectors, strict=True)
        ],
    )
    entry_reads.load_hit_entries(context, list(chain.from_iterable(hits_by_sentence)))
    return [
        preselect_matches(context, sentence, hits)
        for sentence, hits in zip(sentences, hits_by_sentence, strict=True)
    ]


def get_query_vectors(
    context: Context, sentences: Sequence[Sentence], embedding: Embedding | None = None
) -> list[Vectors]:
    """Embed `sentences`. With the `embedding` of their text, return their passages' vectors instead."""
    if embedding is None:
        vectors = embed_sentences(context, (sentence.plain for sentence in sentences))
        return [vectors[sentence.plain] for sentence in sentences]
    starts = [start for start, _ in embedding.spans]
    return [embedding.passages[max(bisect_right(starts, sentence.start) - 1, 0)] for sentence in sentences]


def build_sentence_query(
    text: str, vector: Vectors, entry_filter: Filter, vector_limit: int = _MAX_HITS
) -> NearestQuery:
    return NearestQuery(
        vector,
        "passages",
        entry_filter,
        vector_limit,
        0.0,
        extract_query_terms(text, whole_identifiers=False),
        _MAX_HITS,
    )


def preselect_matches(context: Context, query: Sentence, hits: Sequence[Hit]) -> list[SentenceMatch]:
    """Return the best sentences of `hits`, ranked by term overlap with `query` and by hit similarity."""
    # Other projects affect the IDF, so it must not decide what a limited caller is shown.
    term_idfs = hits[0].term_idfs if hits and not context.caller.scope.is_limited else {}
    # The constant keeps the shared terms relevant in a small store, where their IDF is near 0.
    # The order of the terms breaks ties between sentences, and a set's order differs between processes.
    weights = {term: 1 + term_idfs.get(term, 0.0) for term in sorted(query.terms)}
    scored_matches = [item for hit in hits for item in _score_hit_sentences(query, weights, hit)]
    scored_matches.sort(key=lambda item: (-item[0], item[1].entry.id))
    return [match for _, match in scored_matches[:_MAX_MATCHES]]


def _score_hit_sentences(
    query: Sentence, weights: Mapping[str, float], hit: Hit
) -> Iterator[tuple[float, SentenceMatch]]:
    """Yield (score, match) for the sentences of `hit` that share the most of the term `weights`."""
    if not (entry := hit.entry) or not (shared_weights := _compute_shared_weights(entry.content, weights)):
        return
    sentences, _ = _index_sentences(entry.content)
    title, total_weight = entry.title, sum(weights.values()) or 1.0
    passage_start, passage_end = hit.span or (0, 0)
    for index in sorted(shared_weights, key=shared_weights.__getitem__, reverse=True)[:_MAX_MATCHES]:
        stored = sentences[index]
        context_terms = query.terms & _extract_heading_terms(f"{title} {stored.heading}")
        context_weight = sum(map(weights.__getitem__, context_terms - stored.terms))
        length_norm = 1 - _BM25_B + _BM25_B * len(stored.terms) / _AVERAGE_TERM_COUNT
        length_factor = (1 + _BM25_K1) / (1 + _BM25_K1 * length_norm)
        overlap = (length_factor * shared_weights[index] + _CONTEXT_WEIGHT * context_weight) / total_weight
        is_in_passage = passage_start <= stored.start < passage_end
        hit_weight = _INSIDE_PASSAGE_WEIGHT if is_in_passage else _OUTSIDE_PASSAGE_WEIGHT
        score = overlap + hit.similarity * hit_weight
        score += _RELATED_HEADING_WEIGHT * _has_related_heading(stored, query)
        match = SentenceMatch(query, stored, entry, overlap)
        if hit.span == (stored.start, stored.end) and stored.text == stored.plain:
            match.passage_cosine = hit.similarity
        yield score, match


def _compute_shared_weights(content: str, weights: Mapping[str, float]) -> dict[int, float]:
    """Map the index of each candidate sentence of `content` to the total of `weights` for its terms.

    A term makes only its first `_MAX_CANDIDATES_PER_TERM` sentences candidates, but adds to every candidate.
    """
    sentences, postings = _index_sentences(content)
    shared_weights = defaultdict(float, {0: 0.0} if len(sentences) == 1 else {})
    candidates: list[int] = []
    for term, weight in weights.items():
        indexes = postings.get(term, ())
        if len(indexes) > _MAX_CANDIDATES_PER_TERM:
            candidates = candidates or _list_candidates(postings, weights)
            indexes = [index for index in candidates if term in sentences[index].terms]
        for index in indexes:
            shared_weights[index] += weight
    return shared_weights


def _list_candidates(postings: Mapping[str, Sequence[int]], terms: Iterable[str]) -> list[int]:
    return sorted({index for term in terms for index in postings.get(term, ())[:_MAX_CANDIDATES_PER_TERM]})


@lru_cache(maxsize=512)
def _index_sentences(content: str) -> tuple[Sequence[Sentence], dict[str, list[int]]]:
    """Return the sentences of `content`, and the indexes of the sentences that contain each term."""
    sentences, postings = split_sentences(content), defaultdict(list)
    for index, sentence in enumerate(sentences):
        for term in sentence.terms:
            postings[term].append(index)
    return sentences, postings


def compute_cosines(
    context: Context, matches: Sequence[SentenceMatch], *, is_sentence_query: bool = False
) -> None:
    """Set the `cosine` of each of `matches` in place, embedding the sentences where it is unknown.

    With `is_sentence_query`, each index query had its sentence's own vector, so `passage_cosine` applies.
    """
    unscored_matches = []
    for match in matches:
        if match.is_identical:
            match.cosine = 1.0
        elif is_sentence_query and match.passage_cosine is not None:
            match.cosine = match.passage_cosine
        else:
            unscored_matches.append(match)
    text_pairs = [(match.query_sentence.plain, match.stored_sentence.plain) for match in unscored_matches]
    vectors = embed_sentences(context, chain.from_iterable(text_pairs))
    for match, (query_text, stored_text) in zip(unscored_matches, text_pairs, strict=True):
        match.cosine = to_score(float(vectors[query_text] @ vectors[stored_text]))


def select_occurrence(entry: Entry, match: SentenceMatch) -> Sentence:
    """Return the occurrence of the query sentence in `entry`, preferring one with a related heading."""
    occurrences = (
        sentence
        for sentence in (match.query_sentence, *split_sentences(entry.content))
        if sentence.text == match.query_sentence.text
    )
    return next(
        (sentence for sentence in occurrences if _has_related_heading(sentence, match.stored_sentence)),
        match.query_sentence,
    )


def _has_related_heading(sentence: Sentence, other: Sentence) -> bool:
    """Whether the heading of `sentence` shares a term with `other` or its heading."""
    terms = _extract_heading_terms(sentence.heading)
    return not (terms.isdisjoint(other.terms) and terms.isdisjoint(_extract_heading_terms(other.heading)))


def build_sentence_location(
    content: str, sentence: Sentence, *, source_differs: bool = False
) -> SentenceLocation:
    return SentenceLocation(
        sentence=sentence.text,
        heading=truncate_text(sentence.heading, TITLE_LENGTH),
        lines=get_line_range(content, sentence.start, sentence.end),
        source_differs=source_differs,
    )


@lru_cache(maxsize=4096)
def _extract_heading_terms(heading: str) -> frozenset[str]:
    return frozenset(extract_terms(heading))
