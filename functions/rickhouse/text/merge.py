"""Three-way text merge: diff3 by line, then by sentence to narrow each conflict."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import batched
from typing import Any, NamedTuple, cast

from merge3 import Merge3

from rickhouse.text.matching import Match, find_certain_matches, find_edited_pairs, find_reworded_pairs

# Bounds the quadratic alignment: lines per text, and sentences over all conflicts.
_MAX_UNITS = 8_000
_LINE_END = re.compile(r"(\n)")
# A period after a list number, a short abbreviation ("Dr.") or before lowercase text ends no sentence.
_SENTENCE_END = re.compile(
    r"(\n|(?<=[.!?])(?<!\b[A-Za-z]\.)(?<!\b[A-Z][a-z]\.)(?<!^\d\.)(?<!^\d\d\.) ++(?![a-z\n])"
    r"|(?<=[。！？]) *+(?=.))",
    re.MULTILINE,
)
_TOKENS_PER_UNIT = 4


@dataclass(frozen=True)
class TextMerge:
    has_conflicts: bool
    ours: str
    """Every non-conflicting change of both sides, with conflicting hunks as in `ours`."""
    theirs: str
    """The same, with conflicting hunks as in `theirs`."""
    union: str
    """The same, with both versions of each conflicting line, `ours` first."""
    pending_base: str
    """The `theirs` input with its conflicting hunks reset to `base`: the base for merging them later."""
    conflict_lines: tuple[tuple[int, int], ...]
    """The 1-based inclusive line ranges of the conflicts in `union`."""


class _Hunk(NamedTuple):
    base: str
    ours: str
    theirs: str

    @property
    def is_conflict(self) -> bool:
        return len(set(self)) == 3

    def resolve(self, preferred: str) -> str:
        if self.is_conflict:
            return preferred
        return self.theirs if self.ours == self.base else self.ours


def merge_texts(base: str, ours: str, theirs: str, *, by_sentence: bool = False) -> TextMerge:
    """Merge the changes that `ours` and `theirs` made to `base`, with the line endings of `ours`.

    Edits to different sentences of one line are combined in every result. Unless `by_sentence`, they
    still set `has_conflicts`, with no `conflict_lines`, and `pending_base` has that line as in `base`.
    """
    hunks: list[_Hunk] = []
    pending: list[str] = []
    has_conflicts, sentence_budget = False, _MAX_UNITS
    for hunk in _split_hunks(_Hunk(*map(_normalize_newlines, (base, ours, theirs))), _LINE_END):
        parts = [hunk]
        if hunk.is_conflict:
            sentence_count = max(len(_SENTENCE_END.findall(text)) for text in hunk)
            if sentence_count <= sentence_budget:
                sentence_budget -= sentence_count
                parts = list(_split_hunks(hunk, _SENTENCE_END))
        conflicting = parts if by_sentence or any(part.is_conflict for part in parts) else [hunk]
        has_conflicts |= any(part.is_conflict for part in conflicting)
        pending += [part.base if part.is_conflict else part.theirs for part in conflicting]
        hunks += parts

    # The final newline is merged separately, so that it never conflicts with an appended line.
    ending = theirs if ours.endswith("\n") == base.endswith("\n") else ours
    union, conflict_lines = _build_union(hunks)
    return TextMerge(
        has_conflicts=has_conflicts,
        ours=_restore_newlines("".join(hunk.resolve(hunk.ours) for hunk in hunks), ours, ending),
        theirs=_restore_newlines("".join(hunk.resolve(hunk.theirs) for hunk in hunks), ours, ending),
        union=_restore_newlines(union, ours, ending),
        pending_base=_restore_newlines("".join(pending), theirs, theirs),
        conflict_lines=conflict_lines,
    )


def _normalize_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").removesuffix("\n") + "\n" if text else ""


def _restore_newlines(text: str, original: str, ending: str) -> str:
    """Give `text` the line endings of `original`, and a final newline only if `ending` has one."""
    if not ending.endswith("\n"):
        text = text.removesuffix("\n")
    if text == original.replace("\r\n", "\n"):
        return original  # Preserves mixed line endings.
    return text.replace("\n", "\r\n") if "\r\n" in original else text


def _split_hunks(texts: _Hunk, separator: re.Pattern[str]) -> Iterator[_Hunk]:
    """Partition `texts` with diff3, in units that end at `separator`."""
    base, ours, theirs = (_tokenize(text, separator) for text in texts)
    if not texts.is_conflict or max(len(base), len(ours), len(theirs)) > _MAX_UNITS * _TOKENS_PER_UNIT:
        yield texts
        return
    added_by_both = (set(ours) & set(theirs)) - set(base)

    class Matcher:
        def __init__(self, _: None, a: list[str], b: list[str]) -> None:
            self.blocks = _match_tokens(a, b, added_by_both, pair_reworded=separator is _SENTENCE_END)

        def get_matching_blocks(self) -> list[tuple[int, int, int]]:
            return self.blocks

    base_index = our_index = their_index = 0
    for region in Merge3(base, ours, theirs, sequence_matcher=cast(Any, Matcher)).find_sync_regions():
        base_start, base_end, our_start, our_end, their_start, their_end = region
        changed = base[base_index:base_start], ours[our_index:our_start], theirs[their_index:their_start]
        yield _Hunk(*map("".join, changed))
        unchanged = "".join(base[base_start:base_end])
        yield _Hunk(unchanged, unchanged, unchanged)
        base_index, our_index, their_index = base_end, our_end, their_end


def _tokenize(text: str, separator: re.Pattern[str]) -> list[str]:
    """Return four tokens for each unit: "", its text, "", and its separator.

    diff3 joins adjacent changes into a conflict. The empty tokens still match around a unit that was
    edited in place, which separates that edit from its neighbours.
    """
    parts = separator.split(text)
    parts = [*parts, ""] if parts[-1] else parts[:-1]
    return [token for unit, end in batched(parts, 2, strict=True) for token in ("", unit, "", end)]


def _match_tokens(
    base: list[str], side: list[str], added_by_both: set[str], *, pair_reworded: bool
) -> list[tuple[int, int, int]]:
    """Return difflib-style matching blocks of the tokens of `base` and `side`."""
    old, new = base[1::_TOKENS_PER_UNIT], side[1::_TOKENS_PER_UNIT]
    pairs: list[Match] = find_certain_matches(old, new)
    if pair_reworded:
        pairs = sorted(pairs + find_reworded_pairs(old, new, pairs))
    # A unit that both sides added stays joined to adjacent changes, or the merge could duplicate it.
    pairs += [(i, j) for i, j in find_edited_pairs(old, new, pairs) if new[j] not in added_by_both]
    blocks: list[tuple[int, int, int]] = []
    for i, j in sorted(pairs):
        for offset in range(_TOKENS_PER_UNIT):
            base_index, side_index = i * _TOKENS_PER_UNIT + offset, j * _TOKENS_PER_UNIT + offset
            if base[base_index] != side[side_index]:
                continue
            base_start, side_start, size = blocks[-1] if blocks else (-1, -1, 0)
            if (base_start + size, side_start + size) == (base_index, side_index):
                blocks[-1] = base_start, side_start, size + 1
            else:
                blocks.append((base_index, side_index, 1))
    return blocks


def _build_union(hunks: list[_Hunk]) -> tuple[str, tuple[tuple[int, int], ...]]:
    """Return the text with both versions of each conflicting line, and the line ranges of those."""
    lines: list[str] = []
    ranges: list[tuple[int, int]] = []
    ours = theirs = ""
    for hunk in hunks:
        if hunk.is_conflict:
            fragments = [(hunk.ours, hunk.theirs)]
        else:
            fragments = [(line, line) for line in re.findall(r"[^\n]*\n|[^\n]+", hunk.resolve(hunk.ours))]
        for our_fragment, their_fragment in fragments:
            ours, theirs = ours + our_fragment, theirs + their_fragment
            if ours[-1:] in "\n" and theirs[-1:] in "\n":
                first_line = len(lines) + 1
                lines += (ours if ours == theirs else ours + theirs).split("\n")[:-1]
                if ours != theirs:
                    ranges.append((first_line, len(lines)))
                ours = theirs = ""
    return "".join(f"{line}\n" for line in lines), tuple(ranges)
