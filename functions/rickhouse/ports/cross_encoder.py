"""Protocols for cross-encoders: models that score a pair of texts."""

from collections.abc import Sequence
from typing import Protocol

from rickhouse.domain.vectors import Vectors


class CrossEncoder(Protocol):
    # The lowercase class labels, in the order of the logits.
    labels: Sequence[str]

    def compute_logits(self, pairs: Sequence[tuple[str, str]]) -> Vectors:
        """Return one row per pair, independent of the other pairs. Truncates long pairs. Thread-safe."""


class CrossEncoderProvider(Protocol):
    """Loads cross-encoders by name. Raises `RickhouseError` if a model is unavailable."""

    def __call__(self, name: str) -> CrossEncoder:
        """Return the model `name`, downloading and loading it on first use."""

    def fetch(self, name: str) -> None:
        """Download and convert the model `name` without loading it."""

    def unload(self, name: str) -> None:
        """Return the memory of the model `name` to the operating system. The next call loads it again."""

    def is_cached(self, name: str) -> bool:
        """Return whether the model can load without download or conversion. Fast, and uses no network."""
