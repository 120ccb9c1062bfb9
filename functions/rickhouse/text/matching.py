"""Matching the lines or sentences (units) of two versions of a text, omitting every ambiguous match."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

from rapidfuzz import fuzz

type Match = tuple[int, int]

_MIN_SIMILARITY = 60
# Bounds the all-pairs comparison within one gap.
_MAX_REWORDED_UNITS = 16


def find_certain_matches(old: list[str], new: list[str]) -> list[Match]:
    """Return the index pairs that every patience diff agrees on, and every minimal diff if that is shorter.

    A minimal diff alone matches the identical bodies of different sections when that saves edits. A
    patience diff aligns the unique lines, such as headings, first, and so decides a tie.
    """
    minimal = _find_extreme_alignments(old, new)
    minimal_matches = set.intersection(*minimal)
    old_counts, new_counts = Counter(old), Counter(new)
    old_unique, new_unique = (
        [index for index, unit in enumerate(units) if old_counts[unit] == new_counts[unit] == 1]
        for units in (old, new)
    )
    candidates = []
    for alignment in _find_extreme_alignments([old[i] for i in old_unique], [new[j] for j in new_unique]):
        anchors = {(old_unique[i], new_unique[j]) for i, j in alignment}
        if anchors <= minimal_matches:
            candidates.append(minimal_matches)
            continue
        matches, match_count = set(anchors), len(anchors)
        for old_gap, new_gap in _find_gaps(old, new, sorted(anchors)):
            inner = _find_extreme_alignments([old[i] for i in old_gap], [new[j] for j in new_gap])
            matches.update((old_gap[i], new_gap[j]) for i, j in set.intersection(*inner))
            match_count += len(inner[0])
        candidates.append(matches if match_count == len(minimal[0]) else matches & minimal_matches)
    return sorted(set.intersection(*candidates))


def find_edited_pairs(old: list[str], new: list[str], matches: list[Match]) -> list[Match]:
    """Pair by position in each gap of `matches` that has equal lengths and no ambiguous match."""
    return [
        pair
        for old_gap, new_gap in _find_gaps(old, new, matches)
        if len(old_gap) == len(new_gap) and {old[i] for i in old_gap}.isdisjoint(new[j] for j in new_gap)
        for pair in zip(old_gap, new_gap, strict=True)
    ]


def find_reworded_pairs(old: list[str], new: list[str], matches: list[Match]) -> list[Match]:
    """Pair units that are each other's single most similar, in each gap with no ambiguous non-blank match."""
    pairs: list[Match] = []
    for old_gap, new_gap in _find_gaps(old, new, matches):
        shared = {old[i] for i in old_gap} & {new[j] for j in new_gap}
        if any(shared) or max(len(old_gap), len(new_gap)) > _MAX_REWORDED_UNITS:
            continue
        scores = {(i, j): fuzz.ratio(old[i], new[j]) for i in old_gap for j in new_gap if old[i]}
        for (i, j), score in scores.items():
            competitors = {(i, other) for other in new_gap} | {(other, j) for other in old_gap}
            if (
                score >= _MIN_SIMILARITY
                and (not pairs or j > pairs[-1][1])
                and all(scores.get(competitor, 0) < score for competitor in competitors - {(i, j)})
            ):
                pairs.append((i, j))
    return pairs


def _find_gaps(old: list[str], new: list[str], matches: list[Match]) -> Iterator[tuple[range, range]]:
    """Yield the index ranges between the sorted `matches` that are non-empty on both sides."""
    for (i, j), (next_i, next_j) in pairwise([(-1, -1), *matches, (len(old), len(new))]):
        if next_i > i + 1 and next_j > j + 1:
            yield range(i + 1, next_i), range(j + 1, next_j)


def _find_extreme_alignments(old: list[str], new: list[str]) -> tuple[set[Match], set[Match]]:
    """Return the two longest common subsequences that bound all others: a match in both is in all."""
    return set(_iter_lcs_matches(old, new)), {(i, j) for j, i in _iter_lcs_matches(new, old)}


def _iter_lcs_matches(old: list[str], new: list[str]) -> Iterator[Match]:
    """Yield the longest common subsequence with the lowest indexes in `new` and the highest in `old`.

    Hyyrö's bit-parallel algorithm. Diff libraries offer no control over ties, which this depends on.
    """
    masks = defaultdict[str, int](int)
    for j, unit in enumerate(new):
        masks[unit] |= 1 << j
    all_bits = (1 << len(new)) - 1
    # Bit j of rows[i] is set if new[j] does not lengthen the subsequence common to old[:i] and new[:j].
    rows = [all_bits]
    for unit in old:
        matched = rows[-1] & masks[unit]
        rows.append(((rows[-1] + matched) | (rows[-1] - matched)) & all_bits)
    i, j = len(old), len(new)
    while i and j:
        if rows[i] >> (j - 1) & 1:
            j -= 1
        else:
            i -= 1
            if old[i] == new[j - 1]:
                j -= 1
                yield i, j
