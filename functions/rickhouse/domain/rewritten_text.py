"""A text with some spans replaced, and the mapping between its offsets and those of its source."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable

type _Span = tuple[int, int]


class RewrittenText:
    """`source` with `replacements` applied. Their spans must be sorted and must not overlap."""

    def __init__(self, source: str, replacements: Iterable[tuple[_Span, str]]) -> None:
        # The start and end of each replacement, after a leading 0. Unchanged text starts at even indexes.
        self._source_offsets, self._offsets = [0], [0]
        parts: list[str] = []
        for (start, end), replacement in replacements:
            parts += source[self._source_offsets[-1] : start], replacement
            new_start = self._offsets[-1] + start - self._source_offsets[-1]
            self._offsets += new_start, new_start + len(replacement)
            self._source_offsets += start, end
        self.text = "".join([*parts, source[self._source_offsets[-1] :]]) if parts else source
        # If true, the offsets of both texts are equal.
        self.is_unchanged = not parts

    def from_source_offset(self, offset: int) -> int:
        """Convert a source offset. One inside a replaced span maps to the start of the replacement."""
        return offset if self.is_unchanged else _convert_offset(offset, self._source_offsets, self._offsets)

    def to_source_offset(self, offset: int) -> int:
        """Return the source offset of the character at `offset`, which is after any deleted span there."""
        return offset if self.is_unchanged else _convert_offset(offset, self._offsets, self._source_offsets)

    def to_source_span(self, start: int, end: int) -> _Span:
        """Return the source span of `text[start:end]`, without deleted spans at its edges."""
        index = bisect_left(self._offsets, end)
        is_at_edge = index < len(self._offsets) and self._offsets[index] == end
        source_start = self.to_source_offset(start)
        source_end = self._source_offsets[index] if is_at_edge else self.to_source_offset(end)
        return source_start, max(source_start, source_end)


def _convert_offset(offset: int, from_offsets: list[int], to_offsets: list[int]) -> int:
    index = bisect_right(from_offsets, offset) - 1
    return to_offsets[index] + (0 if index % 2 else offset - from_offsets[index])
