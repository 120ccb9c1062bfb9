"""Removal of HTML comments and Obsidian's `%% comments %%` from Markdown."""

import re
from bisect import bisect_right
from collections.abc import Container, Iterable
from typing import TYPE_CHECKING

from rickhouse.domain.rewritten_text import RewrittenText

if TYPE_CHECKING:
    from markdown_it.token import Token

# Matched first, so that comment syntax inside code is preserved.
# A fence may follow the markers of block quotes and list items. A backslash escapes `<!--`.
_CODE = (
    r"(?P<code>^(?:[ \t>]|[*+-] |\d{1,9}[.)] )*+(?P<fence>`{3,}|~{3,}).*?(?:^[ \t>]*+(?P=fence)|\Z)"
    r"|`[^`\n]+`|\\[\\<])"
)
# Replaces the delimiters of fences and code spans with a letter, which preserves offsets.
_CODE_DELIMITER_MASK = str.maketrans("`~", "xx")
# A blank line, a list item, a heading or a table row.
_BLOCK_BOUNDARY = r"\n[ \t>]*+(?:\r?\n|(?:[*+-]|#{1,6}|\d{1,9}[.)]) |\|)"


def _build_comment_pattern(opener: str, closer: str) -> str:
    """Return a pattern for a comment that occupies whole lines, or that lies within one paragraph.

    Other delimiters are literal text. A match attempt stops at the next opener, so the scan is linear.
    """
    whole_lines = rf"^[ \t]*+{opener}(?:(?!{opener}|{closer}).)*+{closer}(?=[ \t\r]*$)"
    inline = rf"{opener}(?:(?!{opener}|{closer}|{_BLOCK_BOUNDARY}).)*+{closer}"
    return f"{whole_lines}|{inline}"


_OBSIDIAN_COMMENT = _build_comment_pattern(r"(?<!\S)%%", r"%%(?!\S)")
_HTML_COMMENT = _build_comment_pattern("<!--", "-->")
_FLAGS = re.DOTALL | re.MULTILINE


def remove_comments(markdown: str, code_line_indexes: Container[int] = ()) -> str:
    """Remove the comments of both syntaxes, preserving line numbers.

    No comment, fence or code span starts on the 0-based `code_line_indexes`, the lines of indented code.
    """
    return _remove_matches(f"{_HTML_COMMENT}|{_OBSIDIAN_COMMENT}", markdown, code_line_indexes)


def remove_obsidian_comments(markdown: str, code_line_indexes: Container[int] = ()) -> str:
    """Like `remove_comments`, but only for `%% comments %%`."""
    return _remove_matches(_OBSIDIAN_COMMENT, markdown, code_line_indexes)


def find_indented_code_lines(tokens: Iterable[Token]) -> set[int]:
    """Return the line indexes of indented code blocks. Only a parser can distinguish them from list items."""
    line_ranges = (token.map for token in tokens if token.type == "code_block")
    return {index for line_range in line_ranges if line_range for index in range(*line_range)}


def _remove_matches(comment_pattern: str, markdown: str, code_line_indexes: Container[int]) -> str:
    """Replace each match of `comment_pattern` that starts outside code with its line breaks."""
    line_ends = [match.end() for match in re.finditer("\n", markdown)]
    masked_markdown = "\n".join(
        line.translate(_CODE_DELIMITER_MASK) if index in code_line_indexes else line
        for index, line in enumerate(markdown.split("\n"))
    )
    comments = (
        (match.span(), "\n" * match[0].count("\n"))
        for match in re.finditer(f"{_CODE}|{comment_pattern}", masked_markdown, _FLAGS)
        if not match["code"] and bisect_right(line_ends, match.start()) not in code_line_indexes
    )
    return RewrittenText(markdown, comments).text
