"""Text differences and sentence locations, as they appear in replies."""

from operator import not_

from pydantic import BaseModel, Field


class Difference(BaseModel, defer_build=True):
    before: str
    after: str


class SentenceLocation(BaseModel, defer_build=True):
    """A sentence, its enclosing heading, and its first and last line numbers."""

    sentence: str
    heading: str
    lines: tuple[int, int]
    # True if the sentence's entry is a note whose text differs from its file.
    source_differs: bool = Field(default=False, exclude_if=not_)
