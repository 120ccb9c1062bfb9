"""Selection of the excerpt that shows why an entry matched a query."""

import re
from collections.abc import Sequence

from rickhouse.domain.entry import PREVIEW_LENGTH
from rickhouse.text import passages
from rickhouse.text.folding import fold_text, map_folded_text
from rickhouse.text.passage_layout import PassageLayout
from rickhouse.text.terms import is_literal

type _Span = tuple[int, int]
_MAX_EXCERPT_LENGTH = 1000
_MAX_SEARCHED_KEYWORDS = 8
# The characters that are inspected on each side of an excerpt boundary.
_BOUNDARY_CONTEXT_LENGTH = 200
# A sentence terminator, a blank line, or a line break that is adjacent to a block other than a paragraph.
_SENTENCE_BOUNDARY = re.compile(
    r"""[.!?]["')\]*_]*\s+(?![a-z\s])|[。！？]\s*|\s*\n[ \t\r]*\n\s*"""
    r"|\s*\n\s*(?=[*+-] |\d+[.)] |[#|]|```)|(?<=\n)(?:#|```).*\n\s*"
)


def select_excerpt(
    layout: PassageLayout, span: _Span | None, words: Sequence[str], *, by_keyword: bool
) -> _Span:
    """Return a span of `layout.text` on one page.

    It is within the content's `span`, unless `by_keyword` and the query `words` occur only elsewhere.
    """
    content, words = layout.text, list(map(fold_text, words))

    def count_words(part: _Span) -> int:
        return sum(map(fold_text(content[slice(*part)].casefold()).count, words))

    start, end = layout.from_source_span(span) if span else (0, min(len(content), _MAX_EXCERPT_LENGTH))
    if by_keyword and end - start < len(content):
        start, end = _find_keyword_span(content, content[start:end], words) or (start, end)
    # An excerpt of a long entry must not be its whole content.
    max_length = PREVIEW_LENGTH if end - start == len(content) else _MAX_EXCERPT_LENGTH
    if end - start > max_length:
        parts = [
            (start + first, start + last)
            for first, last in passages.split_passages(content[start:end], max_length)
        ]
        start, end = max(parts, key=count_words)
    if len(pages := layout.split_pages(start, end)) > 1:
        start, end = max(pages, key=count_words)
    return layout.trim_span(start, end)


def is_inside_sentence(text: str, offset: int) -> bool:
    """Return whether a sentence of `text` continues on both sides of `offset`."""
    before = text[max(offset - _BOUNDARY_CONTEXT_LENGTH, 0) : offset]
    after = text[offset : offset + _BOUNDARY_CONTEXT_LENGTH]
    if not (before.strip() and after.strip()):
        return False
    boundaries = _SENTENCE_BOUNDARY.finditer(f"\n{before}{after}")
    return not any(match.start() <= len(before) + 1 <= match.end() for match in boundaries)


def _find_keyword_span(content: str, passage: str, words: Sequence[str]) -> _Span | None:
    """Return the span around a query word, or None if `passage` has one already or `content` has none."""
    keywords = [word for word in words if is_literal(word)] or words
    if any(map(fold_text(passage.casefold()).__contains__, keywords)):
        return None
    folded = map_folded_text(content)
    for word in sorted(keywords, key=len, reverse=True)[:_MAX_SEARCHED_KEYWORDS]:
        if (offset := folded.text.find(word)) >= 0:
            word_start, word_end = folded.to_source_span(offset, offset + len(word))
            start = max(word_start - PREVIEW_LENGTH, 0)
            spans = passages.split_passages(content[start : word_end + PREVIEW_LENGTH], PREVIEW_LENGTH)
            match_start, match_end = word_start - start, max(word_end, word_start + 1) - start
            overlapping = [span for span in spans if span[0] < match_end and span[1] > match_start]
            return start + overlapping[0][0], start + overlapping[-1][1]
    return None
