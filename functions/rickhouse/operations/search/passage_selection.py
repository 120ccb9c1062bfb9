"""Selection of the best passages across all hits within `max_chars`, for `output_mode="passages"`."""

from bisect import bisect_left
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any

from rickhouse.domain.entry import TITLE_LENGTH, Entry, truncate_text
from rickhouse.domain.index_queries import SCORE_DECIMALS
from rickhouse.domain.vectors import Span
from rickhouse.messages.search import Passage, SearchRequest
from rickhouse.operations.markers import MarkerReader
from rickhouse.operations.search.ranking import ScoredHit
from rickhouse.text import passages
from rickhouse.text.markdown_blocks import get_line_range
from rickhouse.text.normalize import normalize_text
from rickhouse.text.passage_layout import parse_layout
from rickhouse.text.terms import extract_terms

# The estimated JSON overhead of each entry and each passage, in characters.
_ENTRY_OVERHEAD = 165
_PASSAGE_OVERHEAD = 55
# The estimated reply size, including overhead, is limited to this multiple of `max_chars` plus a constant.
# That keeps the serialized reply within about 1.5 * `max_chars`.
_REPLY_SIZE_FACTOR = 1.35
_REPLY_SIZE_ALLOWANCE = 400
# Selection stops at a passage that does not fit once less than this fraction of `max_chars` remains.
_MIN_REMAINING_RATIO = 0.05
# A table header is truncated to `max_chars` divided by this.
_MAX_HEADER_DIVISOR = 2
# A passage that scores below this fraction of its entry's best passage is omitted as noise.
MIN_SCORE_RATIO = 0.5


def select_passages(
    request: SearchRequest,
    scored_hits: Sequence[ScoredHit],
    outdated_ids: Collection[str],
    markers: MarkerReader,
) -> dict[str, list[Passage]]:
    """Greedily select passages by score, and return them by entry id, best entry first.

    A text that occurs several times is returned once, from an entry not in `outdated_ids` if possible. If the
    best passage alone exceeds `request.max_chars`, its most relevant part is returned.
    """
    selections = {
        scored.hit.id: _EntrySelection(scored.hit.entry, request.max_chars, markers)
        for scored in scored_hits
        if scored.hit.entry
    }
    current_texts = [
        selection.layout.text for id_, selection in selections.items() if id_ not in outdated_ids
    ]
    selected: dict[str, _EntrySelection] = {}
    seen_texts: set[str] = set()
    text_budget = request.max_chars
    reply_budget = _REPLY_SIZE_FACTOR * request.max_chars + _REPLY_SIZE_ALLOWANCE
    for _, entry_id, source_span in _sort_candidates(request, scored_hits):
        selection = selections[entry_id]
        start, end = selection.layout.from_source_span(source_span)
        is_nearly_full = text_budget / request.max_chars < _MIN_REMAINING_RATIO
        if selected and not is_nearly_full and not selection.can_fit(start, end, text_budget, reply_budget):
            continue
        text = selection.layout.text[start:end]
        if entry_id in outdated_ids and any(text.strip() in current_text for current_text in current_texts):
            continue
        if not selected and selection.measure_text(start, end) > text_budget:
            start, end = selection.shorten_span(start, end, request.query)
            text = selection.layout.text[start:end]
        if selection.layout.is_delimiter(start, end):
            continue
        text_size = selection.measure_text(start, end)
        reply_size = text_size + selection.measure_overhead(start, end) if text_size <= text_budget else 0
        if text_size > text_budget or (selected and reply_size > reply_budget):
            if is_nearly_full:
                break
        elif (normalized_text := normalize_text(text)) and normalized_text not in seen_texts:
            seen_texts.add(normalized_text)
            selected.setdefault(entry_id, selection).add_span(start, end)
            text_budget -= text_size
            reply_budget -= reply_size
    return {entry_id: selection.build_passages() for entry_id, selection in selected.items()}


def _sort_candidates(
    request: SearchRequest, scored_hits: Sequence[ScoredHit]
) -> list[tuple[float, str, Span]]:
    """Return (negated score, entry id, span) for each passage whose score is high enough, best first."""
    return sorted(
        (-score, scored.hit.id, span)
        for scored in scored_hits
        for score, span in scored.passages[: _count_candidates(request, scored)]
    )


def _count_candidates(request: SearchRequest, scored: ScoredHit) -> int:
    """Return the number of leading passages of `scored` whose scores are high enough."""
    # With `rerank`, a low score may only mean that the passage was not sent to the cross-encoder.
    min_score_ratio = 0 if request.rerank else MIN_SCORE_RATIO

    def is_too_low(passage: tuple[float, Span]) -> bool:
        score, best_score = passage[0], scored.passages[0][0]
        return score < min_score_ratio * best_score or round(score, SCORE_DECIMALS) < request.min_score

    return bisect_left(scored.passages, True, key=is_too_low)


class _EntrySelection:
    """The selected spans of one entry, as offsets in `layout.text`."""

    def __init__(self, entry: Entry, max_chars: int, markers: MarkerReader) -> None:
        self.layout = parse_layout(entry.content)
        self._entry, self._max_chars, self._markers = entry, max_chars, markers
        self._starts: set[int] = set()
        self._ends: set[int] = set()

    def add_span(self, start: int, end: int) -> None:
        self._starts.add(start)
        self._ends.add(end)

    def can_fit(self, start: int, end: int, text_budget: int, reply_budget: float) -> bool:
        """Return False if a lower bound of the span's size exceeds a budget. This needs no parsing."""
        # Only a span that precedes a selected span can remove a table header.
        min_text_size = self.measure_text(start, end) if end in self._starts else end - start
        min_overhead = _PASSAGE_OVERHEAD + (0 if self._starts else self._entry_overhead)
        return min_text_size <= text_budget and min_text_size + min_overhead <= reply_budget

    def measure_text(self, start: int, end: int) -> int:
        """Return the characters that the span would add. Adjacent spans share one table header."""
        added_header = "" if start in self._ends else self._get_table_header(start)
        removed_header = self._get_table_header(end) if end in self._starts else ""
        return end - start + len(added_header) - len(removed_header)

    def measure_overhead(self, start: int, end: int) -> int:
        """Estimate the JSON characters that the span would add besides its text."""
        entry, layout = self._entry, self.layout
        size = layout.text.count("\n", start, end) + _PASSAGE_OVERHEAD * len(layout.split_span(start, end))
        size += self._markers.measure_passage_markers(entry.id, layout.visible.to_source_span(start, end))
        return size if self._starts else size + self._entry_overhead

    @cached_property
    def _entry_overhead(self) -> int:
        """The estimated JSON characters of the entry's own fields."""
        entry = self._entry
        writer_size = len(str(entry.writer_fields)) if entry.writer_fields else 0
        return _ENTRY_OVERHEAD + len(entry.id + entry.title + entry.author) + writer_size

    def shorten_span(self, start: int, end: int, query: str) -> Span:
        """Return the most relevant part of the span that fits in `max_chars` with its table header."""
        max_length = self._max_chars
        while True:
            part_start, part_end = _find_best_span(self.layout.text[start:end], query, max_length)
            part = start + part_start, start + part_end
            if self.measure_text(*part) <= self._max_chars:
                return part
            max_length = self._max_chars - len(self._get_table_header(part[0]))

    def build_passages(self) -> list[Passage]:
        """Join adjacent spans, and return one passage for each section and page of the result."""
        runs = zip(sorted(self._starts - self._ends), sorted(self._ends - self._starts), strict=True)
        return [self._build_passage(*span) for run in runs for span in self.layout.split_span(*run)]

    def _get_table_header(self, offset: int) -> str:
        return truncate_text(self.layout.get_table_header(offset), self._max_chars // _MAX_HEADER_DIVISOR)

    def _build_passage(self, start: int, end: int) -> Passage:
        source_span = self.layout.visible.to_source_span(start, end)
        fields: dict[str, Any] = self.layout.get_page_fields(start)
        if table_header := self._get_table_header(start):
            fields["table_header"] = table_header
        passage = Passage(
            text=self.layout.text[start:end],
            heading=truncate_text(self.layout.get_heading(start), TITLE_LENGTH),
            lines=get_line_range(self._entry.content, *source_span),
            **fields,
        )
        self._markers.set_markers(passage, self._entry.id, source_span)
        return passage


def _find_best_span(text: str, query: str, max_length: int) -> Span:
    """Return the span of `text`, at most `max_length` long, that contains the most query terms."""
    query_terms = set(extract_terms(query))
    return max(
        passages.split_passages(text, max_length),
        key=lambda span: len(query_terms.intersection(extract_terms(text[slice(*span)]))),
    )
