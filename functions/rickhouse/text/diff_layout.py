"""Lays out the word alignment of two texts as rows, and shortens it to an excerpt."""

from itertools import groupby

from rickhouse.domain.diff import Diff, DiffBlock, DiffExtent, DiffRow, DiffSegment
from rickhouse.domain.entry import truncate_text
from rickhouse.text.word_diff import align_texts

_CONTEXT_ROW_COUNT = 1
# Equal texts show this many leading rows.
_PREVIEW_ROW_COUNT = 2
# These bound the characters on each side of an excerpt, and its segments.
_MAX_EXCERPT_LENGTH = 4_000
_MAX_EXCERPT_SEGMENTS = 150


def build_diff(before: str, after: str, extent: DiffExtent) -> Diff:
    """Return the diff of the normalized texts. Blank lines that both have are omitted."""
    rows = _split_rows(before, after)
    change_count = sum(segment.differs for row in rows for segment in row)
    diff = Diff(blocks=_group_rows(rows), change_count=change_count, truncated=False)
    return diff if extent == "full" else _build_excerpt(diff)


def _split_rows(before: str, after: str) -> list[DiffRow]:
    """Align the texts, and start a row at each line break in an unchanged segment."""
    rows: list[DiffRow] = [[]]
    for old_text, new_text, differs in align_texts(before, after):
        if differs:
            rows[-1].append(DiffSegment(before=old_text, after=new_text, differs=True))
            continue
        for line_index, line in enumerate(new_text.split("\n")):
            if line_index:
                rows.append([])
            if line:
                rows[-1].append(DiffSegment(before=line, after=line, differs=False))
    return [row for row in rows if row]


def _group_rows(rows: list[DiffRow]) -> list[DiffBlock]:
    """Group `rows` into visible blocks of changes with their context, and collapsed blocks between them."""
    visible_indexes: set[int] = set()
    for index, row in enumerate(rows):
        if any(segment.differs for segment in row):
            visible_indexes.update(range(index - _CONTEXT_ROW_COUNT, index + _CONTEXT_ROW_COUNT + 1))
    if not visible_indexes:
        visible_indexes.update(range(_PREVIEW_ROW_COUNT))

    blocks = []
    for is_visible, indexes in groupby(range(len(rows)), visible_indexes.__contains__):
        block_rows = [rows[index] for index in indexes]
        # A single row needs no more space than the control that would expand it.
        is_collapsed = not is_visible and len(block_rows) > 1
        blocks.append(DiffBlock(is_collapsed=is_collapsed, row_count=len(block_rows), rows=block_rows))
    return blocks


def _build_excerpt(diff: Diff) -> Diff:
    """Return `diff` without the rows of its collapsed blocks, truncated at the excerpt limits."""
    excerpt = Diff(blocks=[], change_count=diff.change_count, truncated=False)
    budget = _ExcerptBudget()
    for block in diff.blocks:
        rows = [] if block.is_collapsed else budget.consume_rows(block.rows)
        excerpt.blocks.append(block.model_copy(update={"rows": rows}))
        if budget.is_exceeded:
            excerpt.truncated = True
            break
    return excerpt


class _ExcerptBudget:
    """The characters and segments that an excerpt may still add."""

    def __init__(self) -> None:
        self._remaining_length = _MAX_EXCERPT_LENGTH
        self._remaining_segments = _MAX_EXCERPT_SEGMENTS
        self.is_exceeded = False

    def consume_rows(self, rows: list[DiffRow]) -> list[DiffRow]:
        """Return the leading part of `rows` that fits. The segment that exceeds the budget is the last."""
        consumed_rows: list[DiffRow] = []
        for row in rows:
            consumed_rows.append([])
            for segment in row:
                consumed_rows[-1].append(self._consume_segment(segment))
                if self.is_exceeded:
                    return consumed_rows
        return consumed_rows

    def _consume_segment(self, segment: DiffSegment) -> DiffSegment:
        max_length = self._remaining_length if self._remaining_segments else 0
        length = max(len(segment.before), len(segment.after))
        self._remaining_length -= length
        self._remaining_segments -= 1
        self.is_exceeded = length > max_length
        return DiffSegment(
            before=truncate_text(segment.before, max_length),
            after=truncate_text(segment.after, max_length),
            differs=segment.differs,
        )
