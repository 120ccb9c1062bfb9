"""The natural language inference (NLI) model, which detects contradictions between reworded sentences.

If the model is disabled or unavailable, conflict detection uses the rules only.
"""

from datetime import timedelta
from functools import cached_property
from threading import Lock
from typing import Literal, get_args

import numpy as np
from cachetools import LRUCache, cached

from rickhouse.domain.errors import InvalidParamsError, RickhouseError
from rickhouse.domain.timestamps import get_current_time
from rickhouse.operations.context import Context
from rickhouse.ports.cross_encoder import CrossEncoder

_RETRY_INTERVAL = timedelta(minutes=10)
_CACHE_SIZE = 10_000
NliLabel = Literal["contradiction", "entailment"]


class NliModel:
    """The configured NLI cross-encoder, loaded on first use."""

    def __init__(self, context: Context) -> None:
        self._context = context

    def is_missing(self) -> bool:
        return self._encoder is None

    # A pair is scored again by the other entry's task. The key is a hash, so that the cache holds no text.
    @cached(
        LRUCache(_CACHE_SIZE), lambda self, *question: hash((self._context.settings.judge, *question)), Lock()
    )
    def score_label(self, premise: str, hypothesis: str, label: NliLabel) -> float:
        """Return the log odds of `label` for the two texts. The model must not be missing."""
        assert self._encoder
        [logits] = self._encoder.compute_logits([(premise, hypothesis)])
        column = self._encoder.labels.index(label)
        return float(logits[column] - np.logaddexp.reduce(np.delete(logits, column)))

    @cached_property
    def _encoder(self) -> CrossEncoder | None:
        return (
            self._context.cross_encoders(self._context.settings.judge)
            if fetch_nli_model(self._context, load=True)
            else None
        )


def fetch_nli_model(context: Context, *, load: bool = False) -> bool:
    """Download the model, also load it if `load`, and return whether it is available.

    A failure is saved in the index state, so that `status` can report it from any process.
    """
    model_name, encoders = context.settings.judge, context.cross_encoders
    last_failure = context.index_state.judge_problem
    if context.settings.is_judge_off:
        return False
    if (
        last_failure
        and last_failure[0].startswith(f"{model_name}: ")
        and get_current_time() - last_failure[1] < _RETRY_INTERVAL
        and not encoders.is_cached(model_name)
    ):
        return False
    try:
        encoders.fetch(model_name)
        if load and (missing_labels := set(get_args(NliLabel)).difference(encoders(model_name).labels)):
            raise InvalidParamsError(f"The model has no label {min(missing_labels)!r}.")
        failure = None
    except RickhouseError as error:
        failure = f"{model_name}: {error.message}", get_current_time()
    if failure or (last_failure and load):
        context.backend.metadata_store.swap_index_state(
            context.index_state, context.index_state.model_copy(update={"judge_problem": failure})
        )
    return failure is None
