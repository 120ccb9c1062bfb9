"""Text embedding. All operations embed through this module, which enforces the daily budget."""

from collections.abc import Iterable, MutableMapping, Sequence
from contextlib import suppress
from itertools import chain, pairwise
from typing import Literal

import numpy as np

from rickhouse.domain.errors import BudgetExceededError
from rickhouse.domain.timestamps import get_current_time
from rickhouse.domain.vectors import Embedding, Span, Vectors, normalize_vectors
from rickhouse.operations.context import Context
from rickhouse.ports.embedder import Embedder
from rickhouse.settings import HOSTED_PREFIXES
from rickhouse.text.passage_layout import PassageLayout


def embed_texts(
    context: Context,
    texts: Sequence[str],
    role: Literal["query", "document"] = "document",
    model: str | None = None,
    cache: MutableMapping[str, Vectors] | None = None,
) -> list[Embedding]:
    """Split each text into passages and embed them. The whole-text vector is their length-weighted mean.

    `cache` maps passage text to its vector, and receives the new vectors. Each text with an uncached passage
    consumes one unit of the budget. `model` defaults to the current generation's.
    """
    if not texts:
        return []
    embedder = context.embedders(model or context.generation.model)
    cache = {} if cache is None else cache
    spans_by_text, passages_by_text = zip(*(split_text(embedder, text) for text in texts), strict=True)
    missing_by_text = [
        [passage for passage in passages if passage not in cache] for passages in passages_by_text
    ]
    if missing_passages := list(dict.fromkeys(chain.from_iterable(missing_by_text))):
        _consume_budget(context, sum(map(bool, missing_by_text)))
        cache.update(zip(missing_passages, embedder.embed(missing_passages, role), strict=True))
    embeddings = []
    for spans, passages in zip(spans_by_text, passages_by_text, strict=True):
        vectors = np.stack([cache[passage] for passage in passages])
        lengths = np.array([len(passage) for passage in passages], np.float32)
        embeddings.append(Embedding(normalize_vectors(lengths @ vectors), vectors, spans))
    return embeddings


def split_text(embedder: Embedder, text: str) -> tuple[list[Span], list[str]]:
    """Return consecutive spans that cover `text`, and the visible text of each. No passage has two pages."""
    layout = PassageLayout(text)
    if not (pages := layout.split_pages(0, len(layout.text))):
        return [(0, len(text))], [layout.text or " "]
    spans = [
        (page_start + start, page_start + end)
        for page_start, page_end in pages
        for start, end in embedder.split(layout.text[page_start:page_end])
    ]
    boundaries = [0, *(layout.visible.to_source_offset(start) for start, _ in spans[1:]), len(text)]
    return list(pairwise(boundaries)), [layout.text[start:end] for start, end in spans]


def embed_sentences(context: Context, texts: Iterable[str]) -> dict[str, Vectors]:
    """Return a vector for each sentence. Only a hosted model, which costs money, consumes budget."""
    model = context.generation.model
    unique_texts = dict.fromkeys(texts)
    # A one-sentence passage that this request has embedded is not embedded again.
    vectors = {
        text: context.passage_vectors[text] for text in unique_texts if text in context.passage_vectors
    }
    for text in unique_texts:
        with suppress(KeyError):
            vectors[text] = context.sentence_vectors[model, text]
    if missing_texts := [text for text in unique_texts if text not in vectors]:
        if model.startswith(HOSTED_PREFIXES):
            _consume_budget(context, len(missing_texts))
        new_vectors = context.embedders(model).embed(missing_texts, "document")
        for text, vector in zip(missing_texts, new_vectors, strict=True):
            vectors[text] = context.sentence_vectors[model, text] = vector
    return vectors


def _consume_budget(context: Context, text_count: int) -> None:
    daily_budget = context.settings.daily_budget
    if daily_budget and not context.backend.metadata_store.consume_budget(
        get_current_time().date(), text_count, daily_budget
    ):
        raise BudgetExceededError(
            f"Embedding {text_count} more would exceed the budget of {daily_budget} texts a day. "
            "It resets at 00:00 UTC; RICKHOUSE_DAILY_BUDGET raises it."
        )
