"""Parsing the `rickhouse-ignore` comments that suppress findings."""

import re
from bisect import bisect_left, bisect_right
from typing import NamedTuple

from rickhouse.checking.findings import KINDS
from rickhouse.text.markdown_blocks import parse_blocks

_MARKER = "rickhouse-ignore"
# A comment in HTML or MDX, or a comment line in reStructuredText or AsciiDoc. A code span matches first, so
# that a comment inside one has no effect.
_COMMENT = re.compile(
    rf"(?P<code>`[^`\n]*`)|(?:<!--|\{{/\*|^(?P<prefix>\.\.|//))[ \t]*{_MARKER}(?P<file>-file)?"
    r"(?P<kinds>[^:\n]{0,100}?)(?::.{0,1000}?)?(?(prefix)$|(?:-->|\*/\}))",
    re.MULTILINE,
)


class Suppression(NamedTuple):
    # As written, so they may be invalid.
    kinds: tuple[str, ...]
    comment_line: int
    first_line: int
    last_line: int


def extract_suppressions(text: str) -> tuple[str, list[Suppression]]:
    """Return `text` without its suppression comments but with the same line numbers, and the suppressions."""
    if _MARKER not in text:
        return text, []
    # The offsets at which fenced code starts and ends, alternately.
    code_boundaries = [
        offset
        for block in parse_blocks(text)
        if block.kind == "code" and not text.startswith("<!--", block.start)
        for offset in (block.start, block.end)
    ]
    comments: list[re.Match[str]] = []

    def remove_comment(match: re.Match[str]) -> str:
        if match["code"] or bisect_right(code_boundaries, match.start()) % 2:
            return match[0]
        comments.append(match)
        return ""

    stripped_text = _COMMENT.sub(remove_comment, text)
    is_blank = [not line.strip() for line in stripped_text.split("\n")]
    text_lines = [number for number, blank in enumerate(is_blank, 1) if not blank]
    blank_lines = [number for number, blank in enumerate([*is_blank, True], 1) if blank]
    line_ends = [match.start() for match in re.finditer("\n", text)]
    suppressions = []
    for comment in comments:
        first_line = last_line = line = bisect_left(line_ends, comment.start()) + 1
        if comment["file"]:
            first_line, last_line = 1, len(is_blank)
        elif is_blank[line - 1] and (index := bisect_left(text_lines, line)) < len(text_lines):
            last_line = blank_lines[bisect_left(blank_lines, text_lines[index])] - 1
        kinds = tuple(comment["kinds"].replace(",", " ").split()) or KINDS
        suppressions.append(Suppression(kinds, line, first_line, last_line))
    return stripped_text, suppressions
