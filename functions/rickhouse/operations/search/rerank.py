"""Reranking with a cross-encoder, a model that scores the query and a passage as one input."""

from collections.abc import Sequence

import numpy as np

from rickhouse.domain.visible_text import get_visible_text
from rickhouse.operations.context import Context
from rickhouse.operations.search.ranking import ScoredHit

MAX_RERANKED_PASSAGES = 32
_MAX_PASSAGES_PER_ENTRY = 4
_RERANKER_WEIGHT = 0.6
# The model's logits lie between this value and its negative. They are mapped linearly to [0, 1].
_MAX_LOGIT = 12.0


def rerank_hits(context: Context, query: str, scored_hits: Sequence[ScoredHit]) -> None:
    """Blend the cross-encoder's score into each hit's `passages`, in place.

    Only the best `MAX_RERANKED_PASSAGES` passages are sent to the model. The others get a model score of 0.
    """
    candidates = (
        (score, scored, span)
        for scored in scored_hits
        for score, span in scored.passages[:_MAX_PASSAGES_PER_ENTRY]
    )
    selected = sorted(candidates, key=lambda candidate: (-candidate[0], candidate[1].hit.id))[
        :MAX_RERANKED_PASSAGES
    ]
    text_pairs = [
        (query, get_visible_text(scored.hit.entry.content[slice(*span)]) if scored.hit.entry else "")
        for _, scored, span in selected
    ]
    logits = context.cross_encoders(context.settings.reranker).compute_logits(text_pairs)[:, -1]
    model_scores = np.clip(logits / (2 * _MAX_LOGIT) + 0.5, 0, 1).tolist()
    scores_by_passage = {
        (scored.hit.id, span): model_score
        for (_, scored, span), model_score in zip(selected, model_scores, strict=True)
    }
    for scored in scored_hits:
        blended_passages = (
            (
                (1 - _RERANKER_WEIGHT) * score
                + _RERANKER_WEIGHT * scores_by_passage.get((scored.hit.id, span), 0.0),
                span,
            )
            for score, span in scored.passages
        )
        scored.passages = sorted(blended_passages, key=lambda passage: (-passage[0], passage[1]))
