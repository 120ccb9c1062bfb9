"""Levenshtein alignment of two token sequences, at a bounded cost."""

from itertools import pairwise
from typing import NamedTuple

from rapidfuzz.distance import Levenshtein, Postfix, Prefix

# The limit on token count times edit distance. Above it, everything between the common prefix and suffix
# counts as one change.
_ALIGNMENT_BUDGET = 16_000_000
# The search starts with this edit distance and doubles it, so that a small edit costs linear time.
_TYPICAL_DISTANCE = 31


class AlignedRange(NamedTuple):
    """A half-open index range in sequence `a`, and the corresponding range in `b`."""

    a_start: int
    a_end: int
    b_start: int
    b_end: int


def find_matching_ranges(a: list[str], b: list[str]) -> list[AlignedRange]:
    """Return the ranges of equal tokens, including the common prefix and suffix even if they are empty."""
    prefix_length = Prefix.similarity(a, b)
    suffix_length = Postfix.similarity(a[prefix_length:], b[prefix_length:])
    a_end, b_end = len(a) - suffix_length, len(b) - suffix_length
    a_middle, b_middle = a[prefix_length:a_end], b[prefix_length:b_end]
    matches = [AlignedRange(0, prefix_length, 0, prefix_length)]
    max_distance = _ALIGNMENT_BUDGET // max(len(a_middle), len(b_middle), 1)
    distance = Levenshtein.distance(
        a_middle, b_middle, score_cutoff=max_distance, score_hint=_TYPICAL_DISTANCE
    )
    if distance <= max_distance:
        for block in Levenshtein.editops(a_middle, b_middle, score_hint=distance).as_matching_blocks()[:-1]:
            a_start, b_start = prefix_length + block.a, prefix_length + block.b
            matches.append(AlignedRange(a_start, a_start + block.size, b_start, b_start + block.size))
    return [*matches, AlignedRange(a_end, len(a), b_end, len(b))] if distance else matches


def find_changed_ranges(matches: list[AlignedRange]) -> list[AlignedRange]:
    """Return the ranges between consecutive `matches`."""
    return [
        AlignedRange(left.a_end, right.a_start, left.b_end, right.b_start)
        for left, right in pairwise(matches)
    ]
