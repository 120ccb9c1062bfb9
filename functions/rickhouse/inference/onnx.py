"""The embedder that runs an ONNX sentence embedding model in this process."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from rickhouse.domain.errors import InvalidParamsError
from rickhouse.domain.vectors import Span, Vectors, normalize_vectors
from rickhouse.inference.model_files import fetch_model
from rickhouse.inference.out_of_vocabulary import VocabularyFilter, add_ngram_vector
from rickhouse.inference.runner import InferenceFunction, OnnxRunner
from rickhouse.settings import DEFAULT_MODEL, Settings
from rickhouse.text import passages

# Short enough that a single sentence still has a measurable effect on its passage's vector.
MAX_PASSAGE_TOKENS = 128
# Reserved for the prefix and the special tokens.
_RESERVED_TOKENS = 16
_POOLED_OUTPUT = "sentence_embedding"
_POOLING_FUNCTIONS: dict[str, Callable[[Vectors], Any]] = {
    "mean": lambda tokens: tokens.mean(axis=0),
    "mean_sqrt_len": lambda tokens: tokens.mean(axis=0),
    "max": lambda tokens: tokens.max(axis=0),
    "cls": lambda tokens: tokens[0],
    "lasttoken": lambda tokens: tokens[-1],
}


class OnnxEmbedder:
    def __init__(self, name: str, settings: Settings | None = None) -> None:
        files = fetch_model(name, settings)
        try:
            self._config = files.read_embedding_config(name)
            self._pool_tokens = _POOLING_FUNCTIONS[self._config.pooling]
            # The default model's 7-bit weights cannot overflow, and checking them would slow every start.
            self._runner = OnnxRunner(
                files, cache_graph=files.is_hub_snapshot, can_overflow=name != DEFAULT_MODEL
            )
        except Exception as error:
            raise InvalidParamsError(
                f"model {name} is damaged, or is not an ONNX sentence model with one of these poolings: "
                f"{', '.join(_POOLING_FUNCTIONS)}."
            ) from error
        self._tokenizer = self._runner.tokenizer
        self._vocabulary_filter = VocabularyFilter(self._tokenizer)
        self._passage_tokens = min(MAX_PASSAGE_TOKENS, self._config.max_tokens - _RESERVED_TOKENS)
        output_names = self._runner.output_names
        self._output_name = _POOLED_OUTPUT if _POOLED_OUTPUT in output_names else output_names[0]

    def split(self, text: str) -> list[Span]:
        offsets = self._tokenizer.encode(text, add_special_tokens=False).offsets
        return passages.split_by_paragraph(text, self._passage_tokens, [start for start, _ in offsets])

    def embed(self, passages: Sequence[str], role: str) -> Vectors:
        return self._runner.run_batch(partial(self._embed_passage, self._config.prefixes[role]), passages)

    def _embed_passage(self, prefix: str, run: InferenceFunction, passage: str) -> Vectors:
        """Embed the in-vocabulary text with the model, and blend in character n-grams of the remainder."""
        known_text, unknown_fragments = self._vocabulary_filter.split_text(passage)
        encoding = self._tokenizer.encode(prefix + known_text)
        for word in self._vocabulary_filter.find_unknown_words(prefix + known_text, encoding):
            known_text = known_text.replace(word, " ")
            unknown_fragments.append(word)
        if all(encoding.special_tokens_mask):
            unknown_fragments = unknown_fragments or [passage]
        if not unknown_fragments:
            return self._embed_tokens(run, encoding.ids)
        model_vector = self._embed_tokens(run, self._tokenizer.encode(prefix + known_text).ids)
        return add_ngram_vector(model_vector, known_text, unknown_fragments)

    def _embed_tokens(self, run: InferenceFunction, token_ids: list[int]) -> Vectors:
        output = run(self._output_name, token_ids[: self._config.max_tokens])
        return normalize_vectors(output if output.ndim == 1 else self._pool_tokens(output))
