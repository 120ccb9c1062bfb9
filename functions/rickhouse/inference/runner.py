"""Runs an ONNX text model on the CPU, and chooses the thread count for each inference."""

import os
import time
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, Protocol

import numpy as np
from more_itertools import side_effect
from tokenizers import Tokenizer

from rickhouse.domain.vectors import Vectors
from rickhouse.inference.background import background_checkpoint
from rickhouse.inference.model_files import ModelFiles
from rickhouse.inference.sessions import open_session
from rickhouse.inference.thread_pool import ThreadPool

# Up to this many items run sequentially, each on several threads. Larger batches run in parallel with one
# thread per item, which has less overhead.
_MAX_SEQUENTIAL_ITEMS = 4
_MAX_THREADS_PER_ITEM = 4
# For an inference that one thread completes in this time, more threads cost more than they save.
_MAX_SINGLE_THREAD_SECONDS = 0.001
# The first inferences use one thread, to measure the single-threaded time per token.
_CALIBRATION_RUNS = 8


class InferenceFunction(Protocol):
    def __call__(self, output_name: str, token_ids: list[int], type_ids: list[int] | None = None) -> Vectors:
        """Run the model on one sequence, and return the output named `output_name`.

        Sequences are not batched: in a quantized model, padding and other sequences would change the result.
        """


class OnnxRunner:
    """A model's tokenizer and inference sessions. See `open_session` for the keyword arguments."""

    def __init__(self, files: ModelFiles, *, cache_graph: bool = False, can_overflow: bool = True) -> None:
        self._open_session = partial(
            open_session, files.weights, cache_graph=cache_graph, can_overflow=can_overflow
        )
        self._cpu_count = os.cpu_count() or 1
        self.tokenizer = Tokenizer.from_file(str(files.tokenizer))
        # tokenizer.json often enables padding and truncation, and truncation would silently drop text.
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        self._single_thread_session = self._open_session(threads=1)
        self._input_names = [node.name for node in self._single_thread_session.get_inputs()]
        self.output_names: list[str] = [node.name for node in self._single_thread_session.get_outputs()]
        self._thread_pool = ThreadPool(self._cpu_count)
        self._seconds_per_token: list[float] = []

    def run_batch[T](
        self, function: Callable[[InferenceFunction, T], Vectors], items: Sequence[T]
    ) -> Vectors:
        """Call `function` with an `InferenceFunction` and each item, and stack the results as rows."""
        run = partial(self._run_session, self._single_thread_session)
        if checkpoint := background_checkpoint.get():
            return np.stack([function(run, item) for item in side_effect(lambda _: checkpoint(), items)])
        if len(items) <= _MAX_SEQUENTIAL_ITEMS:
            return np.stack([function(self._run_on_faster_session, item) for item in items])
        return np.stack(list(self._thread_pool.map(partial(function, run), items)))

    @cached_property
    def _multi_thread_session(self) -> Any:
        return self._open_session(threads=min(self._cpu_count, _MAX_THREADS_PER_ITEM))

    def _run_on_faster_session(
        self, output_name: str, token_ids: list[int], type_ids: list[int] | None = None
    ) -> Vectors:
        """Run on the session that is estimated to be faster. The thread count does not affect the result."""
        if len(self._seconds_per_token) >= _CALIBRATION_RUNS:
            is_short = len(token_ids) * min(self._seconds_per_token) <= _MAX_SINGLE_THREAD_SECONDS
            session = self._single_thread_session if is_short else self._multi_thread_session
            return self._run_session(session, output_name, token_ids, type_ids)
        start_time = time.perf_counter()
        result = self._run_session(self._single_thread_session, output_name, token_ids, type_ids)
        self._seconds_per_token.append((time.perf_counter() - start_time) / max(len(token_ids), 1))
        return result

    def _run_session(
        self, session: Any, output_name: str, token_ids: list[int], type_ids: list[int] | None = None
    ) -> Vectors:
        inputs = {
            "input_ids": token_ids,
            "attention_mask": [1] * len(token_ids),
            "token_type_ids": type_ids or [0] * len(token_ids),
            "position_ids": list(range(len(token_ids))),
        }
        batch = {name: np.array([inputs[name]], np.int64) for name in self._input_names}
        return np.asarray(session.run([output_name], batch)[0][0])
