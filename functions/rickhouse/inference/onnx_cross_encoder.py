"""The `CrossEncoder` that runs an ONNX sequence classifier in this process."""

from collections.abc import Sequence

import numpy as np

from rickhouse.domain.errors import InvalidParamsError
from rickhouse.domain.vectors import Vectors
from rickhouse.inference.model_files import ModelFiles
from rickhouse.inference.runner import InferenceFunction, OnnxRunner


class OnnxCrossEncoder:
    def __init__(self, name: str, files: ModelFiles) -> None:
        try:
            self.labels: Sequence[str] = files.labels
            self._runner = OnnxRunner(files)
            self._runner.tokenizer.enable_truncation(files.max_input_tokens, strategy="longest_first")
            # Run one pair as validation, because a model for another task also loads without error.
            self.compute_logits([("a", "b")])
        except Exception as error:
            raise InvalidParamsError(
                f"model {name} is damaged, or is not a cross-encoder with id2label in its config.json."
            ) from error

    def compute_logits(self, pairs: Sequence[tuple[str, str]]) -> Vectors:
        rows = self._runner.run_batch(self._score_pair, pairs) if pairs else np.empty(0, np.float32)
        return rows.reshape(len(pairs), len(self.labels))

    def _score_pair(self, run: InferenceFunction, pair: tuple[str, str]) -> Vectors:
        encoding = self._runner.tokenizer.encode(*pair)
        return run("logits", encoding.ids, encoding.type_ids)
