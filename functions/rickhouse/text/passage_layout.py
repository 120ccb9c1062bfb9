"""The sections, pages and tables of an entry, which determine how a span is shown as a passage.

These rules apply at read time, so they hold for any stored spans.
"""

import re
import threading
from bisect import bisect_left, bisect_right
from functools import cached_property
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from cachetools import LRUCache, cached

from rickhouse.domain.rewritten_text import RewrittenText
from rickhouse.domain.visible_text import find_page_markers, map_visible_text
from rickhouse.text.folding import map_folded_text
from rickhouse.text.markdown_blocks import parse_headings
from rickhouse.text.normalize import hash_content
from rickhouse.text.sentences import STRUCK_TEXT
from rickhouse.text.word_index import WordIndex

type _Span = tuple[int, int]

_ROW = r"[^|\n]*+\|.*+"
# A heading, a list item or a code fence ends a table, even if its line has a pipe.
_BLOCK_START = r"[ \t>]*+(?:(?:#{1,6}|[*+-]|\d{1,3}[.)])[ \t]++[^|\s]|```|~~~)"
_DELIMITER = re.compile(r"[\s>|:-]*+")
_TABLE = re.compile(
    rf"^(?P<header>{_ROW})\n(?=[^-\n]*+-)(?={_ROW})[ \t\r>|:-]++$(?:\n(?!{_BLOCK_START}){_ROW})++",
    re.MULTILINE,
)
_HEADING_PREFIXES = ("#", "- #", "===", "---")
_TITLE_LINE = re.compile(r"# .*+\s*")
_STRUCK_END_TAG = re.compile(r"</(?:del|s)>")
_NON_SPACE = re.compile(r"\S")
# The cache's size is the total length of its contents, plus a constant for each layout's other objects.
_MAX_CACHE_CHARACTERS = 4_000_000
_LAYOUT_OVERHEAD_CHARACTERS = 1000
_get_start = attrgetter("start")


class _Heading(NamedTuple):
    # The start of the heading's line, or of its parent heading's if no text lies between the two.
    start: int
    end: int
    title: str
    level: int


class PassageLayout:
    """Unless stated otherwise, offsets refer to `text`, the content's visible text. `visible` maps them."""

    def __init__(self, content: str) -> None:
        self.content = content
        self.visible = map_visible_text(content)
        self.text = self.visible.text
        self._page_markers = [] if self.visible.is_unchanged else find_page_markers(content)
        self._page_starts = [self.visible.from_source_offset(marker.start()) for marker in self._page_markers]
        # A title that the import prepends belongs to the first page.
        if self._page_starts and _TITLE_LINE.fullmatch(self.text, 0, self._page_starts[0]):
            self._page_starts[0] = 0
        # The argument and the result of the last `align_spans` call.
        self._alignment: tuple[list[_Span], list[_Span]] = [], []

    @cached_property
    def folded(self) -> RewrittenText:
        """`text` in lowercase and folded, for matching query terms."""
        return map_folded_text(self.text)

    @cached_property
    def word_index(self) -> WordIndex:
        return WordIndex(self.folded.text)

    @cached_property
    def content_hash(self) -> str:
        return hash_content(self.content)

    @cached_property
    def struck_spans(self) -> list[_Span]:
        """The spans of struck-out text in `content`."""
        # These tests are much faster than `STRUCK_TEXT`, and exclude nearly every entry.
        if "~~" not in self.content and not _STRUCK_END_TAG.search(self.content):
            return []
        return [match.span() for match in STRUCK_TEXT.finditer(self.content)]

    @cached_property
    def _headings(self) -> list[_Heading]:
        headings: list[_Heading] = []
        for block in parse_headings(self.text):
            start = self._find_line_start(block.start)
            if headings and headings[-1].level < block.level and self._is_blank(headings[-1].end, start):
                start = headings.pop().start
            headings.append(_Heading(start, block.end, block.heading, block.level))
        return headings

    @cached_property
    def _tables(self) -> list[re.Match[str]]:
        if "|" not in self.text:
            return []
        return list(_TABLE.finditer(self.text, self._find_line_start(self.text.index("|"))))

    def from_source_span(self, span: _Span) -> _Span:
        return self.visible.from_source_offset(span[0]), self.visible.from_source_offset(span[1])

    def get_heading(self, offset: int) -> str:
        index = bisect_right(self._headings, offset, key=_get_start)
        return self._headings[index - 1].title if index else ""

    def get_page_fields(self, offset: int) -> dict[str, int]:
        """Return the `page` or `slide` number at `offset`, or nothing if no page marker precedes it."""
        if not (index := bisect_right(self._page_starts, offset)):
            return {}
        marker = self._page_markers[index - 1]
        return {marker["unit"]: int(marker["number"])}

    def get_table_header(self, offset: int) -> str:
        """Return the header row of the table that starts before `offset` and continues after it, or ""."""
        index = bisect_left(self._tables, offset, key=re.Match.start)
        is_in_table = index and not self._is_blank(offset, self._tables[index - 1].end())
        return " ".join(self._tables[index - 1]["header"].split()) if is_in_table else ""

    def is_delimiter(self, start: int, end: int) -> bool:
        """Return whether the span has only a table's delimiter row, a horizontal rule or whitespace."""
        return _DELIMITER.fullmatch(self.text, start, end) is not None

    def align_spans(self, source_spans: list[_Span]) -> list[_Span]:
        """Move a dangling heading or a partial table row from the end of each content span to the next."""
        cached_spans, aligned_spans = self._alignment
        if source_spans != cached_spans:
            aligned_spans = self._compute_aligned_spans(source_spans)
            self._alignment = source_spans, aligned_spans
        return aligned_spans

    def _compute_aligned_spans(self, source_spans: list[_Span]) -> list[_Span]:
        offsets = [source_spans[0][0]]
        for source_span in source_spans[:-1]:
            start, end = self.from_source_span(source_span)
            line_start = self._find_line_start(end, start)
            is_in_row = start < line_start < end and self.text.startswith("|", line_start)
            new_end = line_start if is_in_row else self._find_body_end(start, end)
            # A heading at the end of a page has no passage on the next page to join.
            is_moved = start < new_end < end and not self._find_page_starts(new_end, end + 1)
            offsets.append(self.visible.to_source_offset(new_end) if is_moved else source_span[1])
        return list(pairwise([*offsets, source_spans[-1][1]]))

    def split_span(self, start: int, end: int) -> list[_Span]:
        """Split a span at sections and pages, and omit blank parts, delimiters and dangling headings.

        If the span has no other text, the heading is kept.
        """
        first = bisect_right(self._headings, start, key=_get_start)
        headings = self._headings[first : bisect_left(self._headings, end, key=_get_start)]
        offsets = sorted({start, *map(_get_start, headings), *self._find_page_starts(start, end), end})
        parts = [self._strip_span(*part) for part in pairwise(offsets) if not self.is_delimiter(*part)]
        return [part for part in parts if self._find_body_end(*part) > part[0]] or parts

    def split_pages(self, start: int, end: int) -> list[_Span]:
        """Split a span at pages, and omit the blank parts."""
        parts = pairwise([start, *self._find_page_starts(start, end), end])
        return [part for part in parts if not self._is_blank(*part)]

    def trim_span(self, start: int, end: int) -> _Span:
        """Return the span without surrounding whitespace and, if it has other text, a dangling heading."""
        body_end = self._find_body_end(start, end)
        start, end = self._strip_span(start, end if self._is_blank(start, body_end) else body_end)
        return end - len(self.text[start:end].lstrip()), end

    def _find_body_end(self, start: int, end: int) -> int:
        """Return the offset of a heading that ends the span while its section continues, or else `end`."""
        stripped = self.text[start:end].rstrip()
        # Parsing is slow, and the last line shows that most spans do not need it.
        if not stripped.rpartition("\n")[2].lstrip().startswith(_HEADING_PREFIXES):
            return end
        text_end = start + len(stripped)
        if not (index := bisect_left(self._headings, text_end, key=_get_start)):
            return end
        heading = self._headings[index - 1]
        section_end = self._headings[index].start if index < len(self._headings) else len(self.text)
        is_dangling = heading.end >= text_end and not self._is_blank(heading.end, section_end)
        return max(heading.start, start) if is_dangling else end

    def _find_page_starts(self, start: int, end: int) -> list[int]:
        starts = self._page_starts
        return starts[bisect_right(starts, start) : bisect_left(starts, end)]

    def _find_line_start(self, offset: int, min_offset: int = 0) -> int:
        return self.text.rfind("\n", min_offset, offset) + 1

    def _is_blank(self, start: int, end: int) -> bool:
        match = _NON_SPACE.search(self.text, start)
        return match is None or match.start() >= end

    def _strip_span(self, start: int, end: int) -> _Span:
        """Remove leading line breaks and trailing whitespace. The first line keeps its indentation."""
        text = self.text[start:end].lstrip("\r\n")
        return end - len(text), end - len(text) + len(text.rstrip())


def _measure_layout(layout: PassageLayout) -> int:
    return len(layout.content) + _LAYOUT_OVERHEAD_CHARACTERS


@cached(LRUCache(_MAX_CACHE_CHARACTERS, _measure_layout), key=str, lock=threading.Lock())
def parse_layout(content: str) -> PassageLayout:
    """Return the layout of `content`. The cache is keyed by the content, so it cannot be stale."""
    return PassageLayout(content)
