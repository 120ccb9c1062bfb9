"""The embedder for HTTP embedding services: passage splitting, batching and response validation."""

from collections.abc import Callable, Sequence
from itertools import batched

import numpy as np

from rickhouse.domain.errors import RickhouseError, UnavailableError
from rickhouse.domain.vectors import Span, Vectors, normalize_vectors
from rickhouse.inference.thread_pool import ThreadPool
from rickhouse.text import passages

# Even at four tokens per character, a passage fits the services' limit of 8,192 tokens.
MAX_PASSAGE_CHARACTERS = 1000
MAX_ATTEMPTS = 3
# Per attempt. All attempts together fit within API Gateway's 29-second timeout.
TIMEOUT_SECONDS = 8.0
MAX_PARALLEL_REQUESTS = 8

EmbedFunction = Callable[[Sequence[str]], list[list[float]]]


class ApiEmbedder:
    """Calls `embed_batch` in parallel, with up to `batch_size` passages per call."""

    def __init__(self, embed_batch: EmbedFunction, batch_size: int) -> None:
        self._embed_batch = embed_batch
        self._batch_size = batch_size
        self._thread_pool = ThreadPool(MAX_PARALLEL_REQUESTS)

    def split(self, text: str) -> list[Span]:
        return passages.split_by_paragraph(text, MAX_PASSAGE_CHARACTERS)

    def embed(self, passages: Sequence[str], role: str) -> Vectors:
        # The services reject blank text, and a long run of whitespace can produce a blank passage.
        texts = [passage.strip() or "." for passage in passages]
        batches = list(map(list, batched(texts, self._batch_size, strict=False)))
        try:
            rows = [row for response in self._thread_pool.map(self._embed_batch, batches) for row in response]
            vectors: Vectors = np.array(rows, np.float32)
        except KeyError, TypeError, ValueError:
            vectors = np.empty(0, np.float32)
        is_valid = vectors.ndim == 2 and len(vectors) == len(texts) and np.isfinite(vectors).all()
        if not is_valid or not vectors.any(axis=1).all():
            raise RickhouseError("The embedding service did not return one valid vector for each text.")
        return normalize_vectors(vectors)


def make_service_error(status: int | None, advice: str) -> RickhouseError:
    """Return the error for HTTP `status`, which is None if there was no response.

    `advice` is appended for a non-retryable status. The service's message is omitted, because it may contain
    the input text or the API key.
    """
    if status is None or status in (408, 429) or status >= 500:
        cause = f"returned HTTP {status}" if status else "did not respond"
        return UnavailableError(f"The embedding service {cause}. Retry shortly.")
    return RickhouseError(f"The embedding service rejected the request with HTTP {status}. {advice}")
