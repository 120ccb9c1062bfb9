"""Loads each embedder on first use and caches it by model name."""

import threading
from functools import partial

from cachetools import FIFOCache, cached

from rickhouse.domain.errors import require_extra
from rickhouse.inference.background import background_checkpoint
from rickhouse.ports.embedder import Embedder
from rickhouse.settings import Settings

# During a reindex, the old model serves queries while the new model builds the index.
_CACHE_SIZE = 2


class EmbedderCache:
    def __init__(self, settings: Settings) -> None:
        # With `condition`, concurrent callers for the same model wait for a single load.
        memoize = cached(FIFOCache(_CACHE_SIZE), condition=threading.Condition())
        self._get_embedder = memoize(partial(_load_embedder, settings))

    def __call__(self, model: str) -> Embedder:
        return self._get_embedder(model)


def _load_embedder(settings: Settings, model: str) -> Embedder:
    service, _, name = model.partition(":")
    if service == "bedrock":
        with require_extra("aws"):
            from rickhouse.inference.bedrock import create_bedrock_embedder
        return create_bedrock_embedder(name)
    if service == "openai":
        from rickhouse.inference.openai import create_openai_embedder

        return create_openai_embedder(name, settings.openai_url, partial(_read_openai_key, settings))
    from rickhouse.inference.onnx import OnnxEmbedder

    # Loading must not pause for a request, which may be waiting for this model.
    with background_checkpoint.set(None):
        return OnnxEmbedder(model, settings)


def _read_openai_key(settings: Settings) -> str | None:
    if secret_name := settings.openai_key_secret:
        with require_extra("aws"):
            from rickhouse.inference.secrets_manager import read_secret
        return read_secret(secret_name)
    return settings.openai_key.get_secret_value() if settings.openai_key else None
