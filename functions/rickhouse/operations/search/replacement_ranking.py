"""Ranking a replacement above the statement that it disputes or supersedes."""

from rickhouse.domain.index_queries import SCORE_DECIMALS, Filter
from rickhouse.domain.vectors import Span
from rickhouse.operations.context import Context
from rickhouse.operations.markers import MarkerReader
from rickhouse.operations.repository import entry_reads
from rickhouse.operations.search.passage_scoring import score_passages
from rickhouse.operations.search.passage_selection import MIN_SCORE_RATIO
from rickhouse.operations.search.ranking import ScoredHit, Scorer, sort_by_score

# Twice the precision of a reported score, so that rounding cannot produce a tie.
_SCORE_STEP = 2 * 10**-SCORE_DECIMALS


def promote_replacements(
    context: Context,
    scorer: Scorer,
    scored_hits: list[ScoredHit],
    markers: MarkerReader,
    entry_filter: Filter,
    *,
    by_passage: bool,
) -> list[ScoredHit]:
    """Return `scored_hits` and their replacements that match `entry_filter`, best first.

    A replacement scores just above the outdated text. Only an entry's best passage counts as its text, unless
    the reply is `by_passage`.
    """
    markers.load(scored.hit.id for scored in scored_hits)
    marked_hits = [scored for scored in scored_hits if markers.has_markers(scored.hit.id)]
    score_passages(context, scorer, marked_hits)
    chains = [
        (scored, span, chain)
        for scored in marked_hits
        for score, span in (scored.passages if by_passage else scored.passages[:1])
        if score >= MIN_SCORE_RATIO * scored.score
        and (chain := markers.find_replacements(scored.hit.id, span))
    ]
    if not chains:
        return scored_hits
    hits_by_id = {scored.hit.id: scored for scored in scored_hits}
    replacement_ids = {entry_id for *_, chain in chains for entry_id, _ in chain}
    if missing_ids := replacement_ids - hits_by_id.keys():
        query = scorer.build_query(entry_filter.with_ids(missing_ids), len(missing_ids), include_entries=True)
        [hits] = entry_reads.search_nearest(context, [query])
        hits_by_id |= {scored.hit.id: scored for scored in scorer.rank_hits(hits)}
    score_passages(context, scorer, [hits_by_id[id_] for id_ in replacement_ids & hits_by_id.keys()])
    for outdated, outdated_span, chain in chains:
        score = next(score for score, span in outdated.passages if span == outdated_span)
        for entry_id, sentence_span in reversed(chain):
            if (replacement := hits_by_id.get(entry_id)) and replacement.passages:
                score = _raise_passage_score(replacement, sentence_span, min(score + _SCORE_STEP, 1.0))
    return sort_by_score(hits_by_id.values())


def _raise_passage_score(scored: ScoredHit, sentence_span: Span | None, min_score: float) -> float:
    """Raise the passage with the sentence, or else the best passage, to `min_score`. Return its score."""
    index = next(
        (
            index
            for index, (_, (start, end)) in enumerate(scored.passages)
            if sentence_span and start <= sentence_span[0] < end
        ),
        0,
    )
    score, span = scored.passages[index]
    scored.passages[index] = max(score, min_score), span
    scored.passages.sort(key=lambda passage: (-passage[0], passage[1]))
    scored.score, scored.hit.span = scored.passages[0]
    return max(score, min_score)
