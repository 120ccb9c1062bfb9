"""Scoring of the individual passages of a search's candidate entries."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from operator import itemgetter

import numpy as np

from rickhouse.domain.entry import Entry
from rickhouse.domain.index_queries import BM25_K1, Hit
from rickhouse.domain.vectors import EmbeddingCosines, Span
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads
from rickhouse.operations.search.ranking import ScoredHit, Scorer
from rickhouse.text.passage_layout import parse_layout
from rickhouse.text.term_offsets import TermMatcher
from rickhouse.text.terms import extract_terms

# If the query equals an entry's title or alias, its scores rise by this fraction of their distance to 1,
# regardless of its content.
_NAME_MATCH_BOOST = 0.4
# The fraction of its score that deprecated or struck-out text loses.
_OUTDATED_PENALTY = 0.5


def score_passages(context: Context, scorer: Scorer, scored_hits: Sequence[ScoredHit]) -> None:
    """Set `passages`, best first, on each hit that has none. An erased entry's hit gets none.

    For a hit that graph expansion found, the scores are shifted so that the best equals the hit's score.
    """
    scored_hits = [scored for scored in scored_hits if not scored.passages]
    hits = entry_reads.load_hit_entries(context, [scored.hit for scored in scored_hits])
    multi_passage_hits = [hit for hit, entry in hits if hit.span != (0, len(entry.content))]
    cosines_by_id = _load_cosines(context, scorer, multi_passage_hits)
    term_idfs = next((hit.term_idfs for hit, _ in hits if hit.term_idfs), {})
    term_matcher = TermMatcher(term_idfs) if multi_passage_hits else None
    for scored in scored_hits:
        hit, entry, cosines = scored.hit, scored.hit.entry, cosines_by_id.get(scored.hit.id)
        if entry and cosines and term_matcher and cosines.spans[-1][1] == len(entry.content):
            layout = parse_layout(entry.content)
            spans = layout.align_spans(cosines.spans) if scorer.by_passage else cosines.spans
            occurrences = term_matcher.find_occurrences(layout) if term_idfs else []
            keyword_scores = _compute_keyword_scores(occurrences, spans, term_idfs)
            scores = scorer.combine_scores(hit, _blend_cosines(scorer, cosines), keyword_scores)
            passages = list(zip(scores, spans, strict=True))
        elif entry:
            passages = [(scorer.score_hit(hit), hit.span or (0, len(entry.content)))]
        else:
            continue
        passages = _adjust_scores(scorer, entry, passages) if scorer.hybrid else passages
        # The sort is stable, so passages with equal scores stay in content order.
        passages.sort(key=itemgetter(0), reverse=True)
        if scored.hop:
            offset = scored.score - passages[0][0]
            passages = [(score + offset, span) for score, span in passages]
        scored.passages = passages


def _load_cosines(context: Context, scorer: Scorer, hits: list[Hit]) -> dict[str, EmbeddingCosines]:
    """Return the query's cosines by entry id, reading only the embeddings that the index did not compare."""
    unread_ids = {hit.id for hit in hits if not hit.load_cosines}
    embeddings = entry_reads.get_embeddings(context, unread_ids) if unread_ids else {}
    return {hit.id: hit.load_cosines() for hit in hits if hit.load_cosines} | {
        id_: EmbeddingCosines.from_embedding(embedding, scorer.vector)
        for id_, embedding in embeddings.items()
    }


def _blend_cosines(scorer: Scorer, cosines: EmbeddingCosines) -> list[float]:
    blended = scorer.blend_cosines(np.maximum(cosines.passages, 0), max(cosines.whole, 0))
    blended_cosines: list[float] = blended.tolist()
    return blended_cosines


def _adjust_scores(
    scorer: Scorer, entry: Entry, passages: list[tuple[float, Span]]
) -> list[tuple[float, Span]]:
    """Raise the scores of an entry that the query names, and lower those of deprecated or struck-out text."""
    boost = _NAME_MATCH_BOOST * scorer.is_name_of(entry)
    is_deprecated = entry.is_deprecated
    struck_spans = parse_layout(entry.content).struck_spans
    if not (boost or is_deprecated or struck_spans):
        return passages

    def adjust_score(score: float, span: Span) -> float:
        outdated_ratio = 1.0 if is_deprecated else _compute_struck_ratio(scorer, entry, span, struck_spans)
        return (score + (1 - score) * boost) * (1 - _OUTDATED_PENALTY * outdated_ratio)

    return [(adjust_score(*passage), passage[1]) for passage in passages]


def _compute_struck_ratio(scorer: Scorer, entry: Entry, span: Span, struck_spans: list[Span]) -> float:
    """Return the fraction of the passage's query terms that only struck-out text has.

    If it has no query term, return that fraction of all its terms.
    """
    start, end = span
    overlapping = [
        offset for struck in struck_spans if struck[0] < end and start < struck[1] for offset in struck
    ]
    if not overlapping:
        return 0.0
    offsets = [start, *(min(max(offset, start), end) for offset in overlapping), end]
    current_text = " ".join(entry.content[first:last] for first, last in batched(offsets, 2, strict=True))
    terms = set(extract_terms(entry.content[start:end]))
    matched_terms = terms.intersection(scorer.terms) or terms
    return len(matched_terms.difference(extract_terms(current_text))) / max(len(matched_terms), 1)


def _compute_keyword_scores(
    term_offsets: Iterable[tuple[int, str]], spans: list[Span], term_idfs: Mapping[str, float]
) -> list[float]:
    """Return the BM25 score of each span, without length normalization: passages have similar lengths."""
    starts, scores = [start for start, _ in spans], [0.0] * len(spans)
    term_counts = Counter([(bisect_right(starts, offset) - 1, term) for offset, term in term_offsets])
    for (span_index, term), count in term_counts.items():
        scores[span_index] += term_idfs[term] * count / (count + BM25_K1)
    return scores
