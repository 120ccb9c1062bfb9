"""Computing and applying the edits that transform one text into another."""

import re
from collections.abc import Iterable
from itertools import accumulate

from rickhouse.text.alignment import find_changed_ranges, find_matching_ranges

# The start offset, the end offset and the replacement text.
Edit = tuple[int, int, str]
# Splits at lines and also at sentences, because one line may contain a whole paragraph.
SEGMENT_BOUNDARY = re.compile(r"(?<=\n)|(?<=[.!?。] )")


def compute_edits(source: str, target: str) -> list[Edit]:
    if source == target:
        return []
    old, new = SEGMENT_BOUNDARY.split(source), SEGMENT_BOUNDARY.split(target)
    offsets = [0, *accumulate(map(len, old))]
    return [
        (offsets[change.a_start], offsets[change.a_end], "".join(new[change.b_start : change.b_end]))
        for change in find_changed_ranges(find_matching_ranges(old, new))
    ]


def apply_edits(source: str, edits: Iterable[Edit]) -> str:
    parts, offset = [], 0
    for start, end, replacement in edits:
        parts += [source[offset:start], replacement]
        offset = end
    return "".join(parts) + source[offset:]
