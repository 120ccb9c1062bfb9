"""Word-level comparison of two texts, after normalization."""

from dataclasses import dataclass
from itertools import accumulate, chain

import regex
from rapidfuzz.distance import Postfix, Prefix

from rickhouse.domain.difference import Difference
from rickhouse.domain.visible_text import get_visible_text
from rickhouse.text.alignment import AlignedRange, find_changed_ranges, find_matching_ranges
from rickhouse.text.normalize import normalize_text
from rickhouse.text.terms import UNSPACED_SCRIPTS

_MAX_DIFFERENCES = 5
_MAX_EXCERPT_LENGTH = 160
_MERGE_DISTANCE_WORDS = 3
# Characters kept on each side of the changes, because a difference may include adjacent words.
_CONTEXT_LENGTH = 400
_MIN_REVISION_OVERLAP = 0.6

# A word runs to the next space, so that a date or a path is shown whole. Closing punctuation and
# the separators in a URL are separate tokens, as is each character of a script without spaces.
_STANDALONE = rf"{UNSPACED_SCRIPTS}[\p{{P}}&&[\p{{East_Asian_Width=W}}\p{{East_Asian_Width=F}}]]"
_WORD = regex.compile(rf"([^\s{_STANDALONE}&?;]*[^\s{_STANDALONE}&.,;:!?]|[.,;:!?]++|\S\p{{M}}*+)", regex.V1)


@dataclass(frozen=True)
class Comparison:
    differences: list[Difference]
    is_revision: bool
    # True if `differences` omits a change, or a part of one.
    is_truncated: bool


def compare_texts(before: str, after: str) -> Comparison:
    """Return the first differences of the texts, and whether `after` revises `before`."""
    alignment = _Alignment(*_trim_common_lines(normalize_text(before), normalize_text(after)))
    # Ordered by kind of change, so that whitespace changes cannot displace a case change (`-d` to `-D`),
    # and case changes cannot displace a changed word.
    spans = [span for kind in alignment.changes for span in _merge_ranges(kind, _MERGE_DISTANCE_WORDS)]
    a, b = alignment.a.text, alignment.b.text
    changed_texts = [
        (a[span.a_start : span.a_end], b[span.b_start : span.b_end])
        for span in map(alignment.to_character_range, _merge_ranges(spans[:_MAX_DIFFERENCES], 0))
    ]
    has_long_change = any(len(text) > _MAX_EXCERPT_LENGTH for texts in changed_texts for text in texts)
    return Comparison(
        differences=[_build_difference(*texts) for texts in changed_texts],
        is_revision=a != b and alignment.overlap >= _MIN_REVISION_OVERLAP,
        is_truncated=len(spans) > _MAX_DIFFERENCES or has_long_change,
    )


def align_texts(before: str, after: str) -> list[tuple[str, str, bool]]:
    """Partition both normalized texts into consecutive (before_text, after_text, differs) segments."""
    alignment = _Alignment(normalize_text(before), normalize_text(after))
    a, b, segments = alignment.a.text, alignment.b.text, []
    a_offset = b_offset = 0
    for span in map(alignment.to_character_range, _merge_ranges(list(chain(*alignment.changes)), 0)):
        segments.append((a[a_offset : span.a_start], b[b_offset : span.b_start], False))
        segments.append((a[span.a_start : span.a_end], b[span.b_start : span.b_end], True))
        a_offset, b_offset = span.a_end, span.b_end
    segments.append((a[a_offset:], b[b_offset:], False))
    return [segment for segment in segments if segment[0] or segment[1]]


def _trim_common_lines(a: str, b: str) -> tuple[str, str, int]:
    """Return `a` and `b` without their common leading and trailing lines, and the word count of those."""
    prefix_length = Prefix.similarity(a, b)
    common_suffix = a[len(a) - Postfix.similarity(a[prefix_length:], b[prefix_length:]) :]
    start = a.rfind("\n", 0, max(prefix_length - _CONTEXT_LENGTH, 0)) + 1
    suffix_length = len(common_suffix[_CONTEXT_LENGTH:].partition("\n")[2])
    trimmed_text = a[:start] + a[len(a) - suffix_length :]
    return a[start : len(a) - suffix_length], b[start : len(b) - suffix_length], len(trimmed_text.split())


def _build_difference(before: str, after: str) -> Difference:
    before, after = get_visible_text(before), get_visible_text(after)
    if before.strip() != after.strip():
        before, after = before.strip(), after.strip()
    is_long = max(len(before), len(after)) > _MAX_EXCERPT_LENGTH
    start = max(0, Prefix.similarity(before, after) - _MAX_EXCERPT_LENGTH // 2) if is_long else 0
    return Difference(
        before=before[start : start + _MAX_EXCERPT_LENGTH], after=after[start : start + _MAX_EXCERPT_LENGTH]
    )


def _merge_ranges(spans: list[AlignedRange], distance: int) -> list[AlignedRange]:
    """Sort `spans`, and merge those that are at most `distance` words apart."""
    merged: list[AlignedRange] = []
    for span in sorted(spans):
        if merged and span.a_start - (last := merged[-1]).a_end <= distance:
            merged[-1] = last._replace(a_end=max(last.a_end, span.a_end), b_end=max(last.b_end, span.b_end))
        else:
            merged.append(span)
    return merged


class _TokenizedText:
    """The words of a text. Gap `i` is the whitespace before word `i`."""

    def __init__(self, text: str) -> None:
        self.text = text
        parts: list[str] = _WORD.split(self.text)
        self.gaps, self.words = parts[::2], parts[1::2]
        self._offsets = [0, *accumulate(map(len, parts))]

    def get_gap_start(self, index: int) -> int:
        return self._offsets[2 * index]

    def get_gap_end(self, index: int) -> int:
        return self._offsets[2 * index + 1]


class _Alignment:
    """A word alignment. `changes` has three lists: ranges that differ in words, in case, and in spacing."""

    def __init__(self, before: str, after: str, trimmed_word_count: int = 0) -> None:
        a, b = self.a, self.b = _TokenizedText(before), _TokenizedText(after)
        matches = find_matching_ranges(*([word.casefold() for word in side.words] for side in (a, b)))
        reworded = find_changed_ranges(matches)
        pairs = [pair for match in matches for pair in zip(range(*match[:2]), range(*match[2:]), strict=True)]
        recased = [AlignedRange(i, i + 1, j, j + 1) for i, j in pairs if a.words[i] != b.words[j]]
        # A gap next to a changed word is part of that change. Other changed gaps include both adjacent words.
        covered_gaps = {(span.a_start, span.b_start) for span in reworded}
        covered_gaps |= {(span.a_end, span.b_end) for span in reworded}
        respaced = [
            AlignedRange(max(i - 1, 0), min(i + 1, len(a.words)), max(j - 1, 0), min(j + 1, len(b.words)))
            for i, j in [*pairs, (len(a.words), len(b.words))]
            if a.gaps[i] != b.gaps[j] and (i, j) not in covered_gaps
        ]
        self.changes = reworded, recased, respaced
        self.overlap = (
            2
            * (len(pairs) + trimmed_word_count)
            / max(len(a.words) + len(b.words) + 2 * trimmed_word_count, 1)
        )

    def to_character_range(self, span: AlignedRange) -> AlignedRange:
        """Convert word indexes to character offsets, including each adjacent gap that differs."""
        a, b = self.a, self.b
        a_start, b_start = a.get_gap_start(span.a_start), b.get_gap_start(span.b_start)
        if a.gaps[span.a_start] == b.gaps[span.b_start]:
            a_start, b_start = a.get_gap_end(span.a_start), b.get_gap_end(span.b_start)
        a_end, b_end = a.get_gap_start(span.a_end), b.get_gap_start(span.b_end)
        if a.gaps[span.a_end] != b.gaps[span.b_end] or a_end < a_start or b_end < b_start:
            a_end, b_end = a.get_gap_end(span.a_end), b.get_gap_end(span.b_end)
        return AlignedRange(a_start, a_end, b_start, b_end)
