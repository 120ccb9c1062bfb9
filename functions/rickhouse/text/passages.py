"""Splitting a long text into passages at paragraph, sentence, line or word boundaries."""

import math
import re
from bisect import bisect_left
from collections.abc import Sequence
from itertools import pairwise

# In order of preference: paragraph, sentence, line, word.
_BOUNDARIES = [
    re.compile(pattern)
    for pattern in (r"\n[ \t\r]*\n\s*", r"[.!?][\"')\]]?\s+|[。！？]\s*", r"\n\s*", r"\s+")
]
# Minimum lengths, as divisors of `size`: of a paragraph that is a passage by itself, of the text that remains
# after it, and of a passage that is split from a longer paragraph.
_MIN_PARAGRAPH_DIVISOR = 4
_MIN_REMAINDER_DIVISOR = 16
_MIN_PASSAGE_DIVISOR = 3


def split_passages(text: str, size: int) -> list[tuple[int, int]]:
    """Return consecutive spans of similar length that cover `text`, each of at most `size` characters."""
    return _split_evenly(text, (0, len(text)), size, range(len(text)))


def split_by_paragraph(
    text: str, size: int, unit_starts: Sequence[int] | None = None
) -> list[tuple[int, int]]:
    """Like `split_passages`, but also split a long text at each paragraph, so that no embedding is diluted.

    A heading or a short paragraph joins the next passage, and a short remainder joins the previous one.
    `size` counts characters, unless `unit_starts` gives the offsets of other units, such as tokens.
    """
    starts = range(len(text)) if unit_starts is None else unit_starts
    offsets, first_index = [0], 0
    for separator in _BOUNDARIES[0].finditer(text) if len(starts) > size else ():
        unit_index = bisect_left(starts, separator.end())
        is_long_enough = unit_index - first_index > size // _MIN_PARAGRAPH_DIVISOR
        if is_long_enough and len(starts) - unit_index > size // _MIN_REMAINDER_DIVISOR:
            offsets.append(separator.end())
            first_index = unit_index
    return [
        span for part in pairwise([*offsets, len(text)]) for span in _split_evenly(text, part, size, starts)
    ]


def _split_evenly(
    text: str, part: tuple[int, int], size: int, starts: Sequence[int]
) -> list[tuple[int, int]]:
    """Split the span `part` into spans of at most `size` units, whose offsets are `starts`."""
    offsets, unit_index, end_index = [part[0]], bisect_left(starts, part[0]), bisect_left(starts, part[1])
    while (remaining_count := end_index - unit_index) > size:
        even_size = remaining_count // math.ceil(remaining_count / size)
        lengths = size // _MIN_PASSAGE_DIVISOR, even_size, size
        min_offset, target_offset, max_offset = (starts[unit_index + length] for length in lengths)
        offset = max(_find_best_boundary(text, min_offset, target_offset, max_offset), offsets[-1] + 1)
        offsets.append(offset)
        unit_index = bisect_left(starts, offset)
    return list(pairwise([*offsets, part[1]]))


def _find_best_boundary(text: str, min_offset: int, target_offset: int, max_offset: int) -> int:
    """Return the boundary of the most preferred kind that is nearest to `target_offset`."""
    for pattern in _BOUNDARIES:
        if ends := [match.end() for match in pattern.finditer(text, min_offset, max_offset)]:
            return min(ends, key=lambda end: abs(end - target_offset))
    return target_offset


def split_chunks(text: str, size: int) -> list[str]:
    """Return `text` unchanged if it fits in `size`, or else its passages without surrounding blank lines."""
    if len(text) <= size:
        return [text]
    parts = (text[start:end].rstrip().lstrip("\r\n") for start, end in split_passages(text, size))
    return [part for part in parts if part]
