"""The `CrossEncoderProvider` that loads each model on first use and caches it by name."""

import gc
import threading
from contextlib import suppress

from rickhouse.inference.background import background_checkpoint
from rickhouse.inference.model_files import fetch_model, find_cached_model
from rickhouse.ports.cross_encoder import CrossEncoder
from rickhouse.settings import Settings


class CrossEncoderCache:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._encoders: dict[str, CrossEncoder] = {}
        self._locks: dict[str, threading.Lock] = {}

    def __call__(self, name: str) -> CrossEncoder:
        # One lock per name, so that downloading one model does not block access to another.
        # Loading must not pause for a request, which may be waiting for the lock.
        with self._locks.setdefault(name, threading.Lock()), background_checkpoint.set(None):
            if (encoder := self._encoders.get(name)) is None:
                from rickhouse.inference.onnx_cross_encoder import OnnxCrossEncoder

                encoder = OnnxCrossEncoder(name, fetch_model(name, self._settings))
                self._encoders[name] = encoder
            return encoder

    def unload(self, name: str) -> None:
        if self._encoders.pop(name, None):
            # Callers may have left the model in reference cycles.
            gc.collect()
            _trim_heap()

    def fetch(self, name: str) -> None:
        fetch_model(name, self._settings)

    def is_cached(self, name: str) -> bool:
        return name in self._encoders or find_cached_model(name, self._settings) is not None


def _trim_heap() -> None:
    """Return freed heap pages to the operating system. glibc otherwise retains them for reuse."""
    import ctypes

    # Other C libraries have no `malloc_trim`.
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)
