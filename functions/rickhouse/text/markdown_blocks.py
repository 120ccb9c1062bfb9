"""Splitting Markdown or plain text into blocks, each with its section heading.

A Markdown parser would be exact, but a regex is fast enough to run on every entry that a search reads.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from rickhouse.domain.visible_text import get_visible_text

Kind = Literal["heading", "code", "row", "step", "item", "paragraph"]

_MAX_HEADING_LEVEL = 6
_BLOCK = re.compile(
    r"""
    (?P<code>^[ \t>*+-]*(?P<fence>```+|~~~+)[^`\n]*+\n(?:.*+\n)*?(?:[ \t>]*+(?P=fence)[`~]*[ \t\r]*$|.*+\Z)
     |<!--(?s:.*?)(?:-->|\Z))
    |^[ \t]*(?:-[ ])?(?P<marks>\#{1,6})[ \t]+(?P<heading>.*)
    |^(?P<underlined>[^\s|].*+)\n(?P<line>===+|---+)[ \t\r]*$
    |^[ \t]*(?P<row>\|.*)
    |^[ \t>]*(?:(?P<step>\d{1,3}[.)])[ \t]+|(?P<item>[*+-])[ \t]+(?:\[[ xX]\][ ])?)?
     (?P<prose>[^\s>].*+
      (?:\n(?![ \t>]*+(?:[\r\n]|\Z|[*+-][ \t]|\d{1,3}[.)][ \t]|\#{1,6}[ \t]|\||```|~~~|<!--|[\w-]++::)).*+)*+)
    """,
    re.MULTILINE | re.VERBOSE,
)
# The last group of each alternative of `_BLOCK` that matches a heading.
_HEADING_GROUPS = ("heading", "line")


class Block(NamedTuple):
    kind: Kind
    # Character offsets, excluding the block's list marker or heading marker.
    start: int
    end: int
    heading: str
    # The heading level, from 1. It is 0 for other kinds.
    level: int = 0


def parse_blocks(text: str) -> Iterator[Block]:
    heading = ""
    for match in _BLOCK.finditer(text):
        if match.lastgroup in _HEADING_GROUPS:
            block = _build_heading_block(match)
            heading = block.heading
            yield block
        elif match["prose"]:
            kind: Kind = "step" if match["step"] else "item" if match["item"] else "paragraph"
            yield Block(kind, *match.span("prose"), heading)
        else:
            kind = "code" if match["code"] else "row"
            yield Block(kind, *match.span(kind), heading)


def _build_heading_block(match: re.Match[str]) -> Block:
    group = "heading" if match["marks"] else "underlined"
    level = len(match["marks"]) if match["marks"] else 1 if match["line"][0] == "=" else 2
    return Block("heading", match.start(group), match.end(), get_visible_text(match[group]).strip(), level)


def get_line_range(text: str, start: int, end: int) -> tuple[int, int]:
    """Return the 1-based numbers of the first and last lines of `text[start:end]`."""
    first = text.count("\n", 0, start) + 1
    return first, first + text.count("\n", start, max(end - 1, start))


def get_line_span(text: str, first: int, last: int) -> tuple[int, int]:
    """Return the character offsets of the 1-based lines `first` to `last`."""
    line_lengths = [len(line) + 1 for line in text.split("\n")]
    return sum(line_lengths[: first - 1]), sum(line_lengths[:last]) - 1


@lru_cache(maxsize=256)
def parse_headings(text: str) -> tuple[Block, ...]:
    matches = _BLOCK.finditer(text)
    return tuple(_build_heading_block(match) for match in matches if match.lastgroup in _HEADING_GROUPS)


def iter_sections(text: str) -> Iterator[tuple[Block, tuple[int, int]]]:
    """Yield each heading with its line range, up to the next heading of the same or a higher level."""
    heading_blocks = parse_headings(text)
    first_lines = []
    line_number, offset = 1, 0
    for heading in heading_blocks:
        line_number += text.count("\n", offset, heading.start)
        offset = heading.start
        first_lines.append(line_number)
    # For each level, the line before its next heading, or the last line of `text`. Updated in reverse order.
    end_by_level = [text.count("\n") + 1] * (_MAX_HEADING_LEVEL + 1)
    last_lines = []
    for heading, first_line in zip(reversed(heading_blocks), reversed(first_lines), strict=True):
        last_lines.append(min(end_by_level[: heading.level + 1]))
        end_by_level[heading.level] = first_line - 1
    return zip(heading_blocks, zip(first_lines, reversed(last_lines), strict=True), strict=True)
