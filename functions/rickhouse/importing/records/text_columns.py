"""Finding the columns whose prose is not in an entry's content, and so cannot be searched."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable
from typing import Any

import regex

from rickhouse.importing.field_mapping import resolve_field_name
from rickhouse.importing.records.columns import ColumnMap, Headers, iter_cells, normalize_column

# Three consecutive words, or a run of a script that is written without spaces.
_PROSE = regex.compile(r"\p{L}\p{P}?\s+\p{L}\S{0,40}\s+\p{L}|[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]{8}")
_PROSE_SEARCH_CHARACTERS = 300
# A value that this many rows share, with no other, is a label such as a project's name.
_MIN_CONSTANT_COUNT = 3
# JSON may use data as keys.
_MAX_COLUMNS = 1000
_ISSUE_KEY = re.compile(r"[A-Z][A-Z0-9_]*-\d+")


class TextColumnTracker:
    """Accumulates, for each column, how many values are prose that is missing from the content."""

    def __init__(self, column_map: ColumnMap, headers: Headers) -> None:
        self._headers, self._mapped_content = headers, column_map.get("content", ())
        self._mapped_columns = {
            normalize_column(column)
            for name, columns in column_map.items()
            for column in (columns if name != "title" else ())
        }
        self._value_counts, self._prose_counts = Counter[str](), Counter[str]()
        self._first_values: dict[str, str] = {}
        self._varying_columns, self._content_columns = set[str](), set[str]()

    def add_record(self, record: dict[str, Any], content: object) -> None:
        """Count the values of the source `record`, whose entry has `content`."""
        candidates = {
            key: value
            for key, value in record.items()
            if resolve_field_name(key)[0] in (None, "content", "title")
        }
        for column, value in iter_cells(candidates, self._headers):
            is_tracked = column in self._first_values or len(self._first_values) < _MAX_COLUMNS
            if not (is_tracked and isinstance(value, str) and value.strip()):
                continue
            if self._first_values.setdefault(column, value) != value:
                self._varying_columns.add(column)
            self._value_counts[column] += 1
            if value == content and resolve_field_name(column)[0] == "content":
                self._content_columns.add(column)
            elif _PROSE.search(value[:_PROSE_SEARCH_CHARACTERS]) and value not in str(content):
                self._prose_counts[column] += 1

    def list_unsearchable_columns(self) -> list[str]:
        """Return the columns in which at least a third of the values are such prose."""
        return [
            column
            for column, count in self._value_counts.items()
            if self._prose_counts[column] * 3 >= count
            and (column in self._varying_columns or count < _MIN_CONSTANT_COUNT)
            and normalize_column(column) not in self._mapped_columns
        ]

    def suggest_options(self, *, include_id: bool = False) -> str:
        """Return the `--map` options that add the unsearchable columns to the current content."""
        added_columns = self._content_columns.union(self.list_unsearchable_columns())
        columns = [*self._mapped_content, *filter(added_columns.__contains__, self._value_counts)]
        keys = [
            column
            for column, value in self._first_values.items()
            if include_id and column in self._varying_columns and _ISSUE_KEY.fullmatch(value)
        ]
        return _format_options([*(f"id={key}" for key in keys[:1]), *(f"content={name}" for name in columns)])


def _format_options(arguments: Iterable[str]) -> str:
    return " ".join(f"--map {shlex.quote(argument)}" for argument in arguments)
