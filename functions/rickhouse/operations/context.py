"""The dependencies and per-request state of an operation."""

import secrets
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

from cachetools import LRUCache

from rickhouse.domain.auth import Caller
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.domain.index_state import FORMAT, Generation, IndexState
from rickhouse.domain.vectors import Vectors
from rickhouse.ports.cross_encoder import CrossEncoderProvider
from rickhouse.ports.embedder import Embedder
from rickhouse.ports.storage import Backend
from rickhouse.settings import DEFAULT_MODEL, Settings, resolve_model_name

_SENTENCE_CACHE_SIZE = 20_000


class SentenceVectorCache:
    """A thread-safe LRU cache of sentence vectors, keyed by (model, sentence)."""

    def __init__(self, max_size: int = _SENTENCE_CACHE_SIZE) -> None:
        self._vectors: LRUCache[tuple[str, str], Vectors] = LRUCache(max_size)
        # Reads need the lock too, because they update the eviction order.
        self._lock = threading.Lock()

    def __getitem__(self, key: tuple[str, str]) -> Vectors:
        with self._lock:
            return self._vectors[key]

    def __setitem__(self, key: tuple[str, str], vector: Vectors) -> None:
        with self._lock:
            # A row of a batch is a view, which would keep the evicted rows in memory.
            self._vectors[key] = vector.copy()

    def clear(self) -> None:
        with self._lock:
            self._vectors.clear()


@dataclass(frozen=True)
class Context:
    """Each request gets its own copy, so its cached `index_state` is constant for the whole request."""

    backend: Backend
    settings: Settings
    embedders: Callable[[str], Embedder]
    cross_encoders: CrossEncoderProvider
    caller: Caller = field(default_factory=Caller)
    transport: Literal["stdio", "http", "unknown"] = "unknown"
    # Recorded in each revision: the interface, the operation, and the login name that is used as the author
    # if the caller has no token name.
    via: str = "unknown"
    action: str = "unknown"
    user: str = ""
    # Triggers the processing of write events, on a backend that has no change stream.
    after_write: Callable[[], None] = lambda: None
    # Wraps each request, so that the background judge can pause while requests are in progress.
    track_request: Callable[[], AbstractContextManager[object]] = nullcontext
    # Shared by all copies of the context, and therefore between threads.
    sentence_vectors: SentenceVectorCache = field(default_factory=SentenceVectorCache)
    started: float = field(default_factory=time.monotonic)

    def without_cache(self) -> Self:
        """Return a copy that reads the index state again, and has no cached passage vectors."""
        return replace(self)

    def with_backend(self, backend: Backend) -> Self:
        """Return a copy that uses `backend`, and has the same index state."""
        context = replace(self, backend=backend)
        vars(context)["index_state"] = self.index_state
        return context

    @property
    def generation(self) -> Generation:
        return self.index_state.current

    @cached_property
    def index_state(self) -> IndexState:
        """The stored index state. A new store is initialized with the configured or default model."""
        metadata_store = self.backend.metadata_store
        while (state := metadata_store.get_index_state()) is None:
            if self.settings.model:
                # Load the model first, so that an invalid name raises before it is stored.
                self.get_dimensions(resolve_model_name(self.settings.model))
            generation = create_generation(resolve_model_name(self.settings.model or DEFAULT_MODEL))
            metadata_store.swap_index_state(None, IndexState(current=generation, format=FORMAT))
        return state

    @cached_property
    def passage_vectors(self) -> dict[str, Vectors]:
        """The document vectors that this request computed, by passage text. A retry reuses them."""
        return {}

    def get_dimensions(self, model: str) -> int:
        """Return the vector length of `model`, by loading it and embedding a sample text."""
        return len(self.embedders(model).embed(["dimensions"], "document")[0])

    def check_model(self) -> None:
        """Raise `InvalidParamsError` if `settings.model` is set and no index generation uses it."""
        configured_model = self.settings.model and resolve_model_name(self.settings.model)
        if configured_model and configured_model not in (
            generation.model for generation in self.index_state.generations
        ):
            raise InvalidParamsError(
                f"This store's vectors come from {self.generation.model}, but RICKHOUSE_MODEL is "
                f"{configured_model}. Unset it, or run `rickhouse reindex --model {configured_model}`."
            )


def create_generation(model: str) -> Generation:
    return Generation(id=secrets.token_hex(6), model=model)
