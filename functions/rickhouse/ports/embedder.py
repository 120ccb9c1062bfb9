"""The protocol for text embedding models."""

from collections.abc import Sequence
from typing import Literal, Protocol

from rickhouse.domain.vectors import Span, Vectors


class Embedder(Protocol):
    def split(self, text: str) -> list[Span]:
        """Split `text` into one or more passages that cover it and each fit the model's input limit."""

    def embed(self, passages: Sequence[str], role: Literal["query", "document"]) -> Vectors:
        """Return one unit vector per passage, independent of the other passages."""
