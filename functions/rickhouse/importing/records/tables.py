"""Reading CSV and TSV files, with detection of the separator and the header row."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from rickhouse.importing import streams
from rickhouse.importing.field_mapping import resolve_field_name, to_snake_case
from rickhouse.importing.records.columns import ColumnMap
from rickhouse.importing.records.record_source import ParsedFile
from rickhouse.importing.source_types import Diagnostic, SourceRecord

# The tab is first so that it wins for a single column, whose commas are then text.
_SEPARATORS = "\t,;|"
_HEADER_SEARCH_LINES = 50
_HEADER_CELL_LIMIT = 100
_NO_HEADER_ERROR = "is neither JSON nor a table with a column named content, text or body."
# The summary is part of the content, since it may be the only text.
_JIRA_COLUMNS = {
    "id": ["issue_key"],
    "title": ["summary"],
    "author": ["reporter"],
    "content": ["summary", "description", "comment"],
}
_RULE_OR_BLANK = re.compile(r"[\s=`-]*")
_NULL_VALUES = {"n/a", "#n/a", "na", "nan", "null", "none", "\\n", "-"}


@dataclass(frozen=True)
class _Row:
    first_line: int
    last_line: int
    cells: list[str]
    error: str | None = None


def read_table(lines: Iterator[str], name: str, column_map: ColumnMap) -> ParsedFile:
    """Detect the separator and the header of the delimited `lines`, and parse the rest lazily."""
    # The limit is global. At its default, the rest of a long cell would be read as rows.
    csv.field_size_limit(max(csv.field_size_limit(), streams.MAX_LINE_CHARACTERS))
    leading_lines = list(islice(lines, _HEADER_SEARCH_LINES))
    candidates = [
        (row, separator) for separator in _SEPARATORS for row in _parse_rows(leading_lines, separator)
    ]
    header, separator = max(candidates, key=lambda candidate: _score_header(candidate[0], column_map))
    rows = _parse_rows(chain(leading_lines[header.last_line :], lines), separator, header.last_line)
    return _build_table(header, rows, name, column_map)


def read_sheet(cell_rows: Iterable[Sequence[str]], name: str, column_map: ColumnMap) -> ParsedFile:
    """Detect the header among the rows of a worksheet."""
    rows = [_Row(number, number, list(cells)) for number, cells in enumerate(cell_rows, 1)]
    candidates = rows[:_HEADER_SEARCH_LINES] or [_Row(0, 0, [])]
    header = max(candidates, key=lambda row: _score_header(row, column_map))
    return _build_table(header, rows[header.last_line :], name, column_map)


def _build_table(header: _Row, rows: Iterable[_Row], name: str, column_map: ColumnMap) -> ParsedFile:
    """Make a record of each data row, skipping repeated headers, rules and blank rows."""
    if streams.has_invalid_utf8("".join(header.cells)):
        return ParsedFile([Diagnostic(f"line {header.first_line}", streams.NOT_UTF8)])
    named_numbers = [number for number, cell in enumerate(header.cells, 1) if cell.strip()]
    if len(named_numbers) <= 1 and not _has_content_column(header.cells, column_map):
        return ParsedFile([Diagnostic(name, _NO_HEADER_ERROR)])
    columns = _build_column_names(header.cells[: named_numbers[-1]])
    is_jira = {"issue_key", "summary"} <= {*columns} and not {"title", "content"} & {*columns}
    return ParsedFile(
        (
            _to_record(row, columns)
            for row in rows
            if row.error or not (row.cells == header.cells or _RULE_OR_BLANK.fullmatch("".join(row.cells)))
        ),
        {column: cell.strip() or column for column, cell in zip(columns, header.cells, strict=False)},
        {
            field_name: [source for source in sources if source in columns]
            for field_name, sources in _JIRA_COLUMNS.items()
            if is_jira and field_name not in columns and sources[0] in columns
        },
    )


def _parse_rows(lines: Iterable[str], separator: str, line_offset: int = 0) -> Iterator[_Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        first_line, cells, error_message = line_offset + reader.line_num + 1, [], None
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            error_message = str(error)
        yield _Row(first_line, line_offset + reader.line_num, cells, error_message)


def _score_header(row: _Row, column_map: ColumnMap) -> tuple[int, ...]:
    """Return a sort key for how likely `row` is the header.

    If no row has a known name, the one with the most short, nonnumeric cells wins, so that an error can list
    the columns.
    """
    cells = [cell for cell in row.cells if len(cell) < _HEADER_CELL_LIMIT]
    mapped_names = {to_snake_case(column) for columns in column_map.values() for column in columns}
    mapped_count = len(mapped_names.intersection(map(to_snake_case, cells)))
    if not (mapped_count or _has_content_column(cells, column_map)):
        return 0, 0, sum(any(map(str.isalpha, cell)) for cell in cells), -row.first_line
    fields = {resolve_field_name(cell)[0] for cell in cells} - {None}
    return mapped_count, len(fields), len(row.cells), -row.first_line


def _has_content_column(cells: list[str], column_map: ColumnMap) -> bool:
    mapped_names = set(map(to_snake_case, column_map.get("content", ())))
    return any(
        resolve_field_name(cell)[0] == "content" or to_snake_case(cell) in mapped_names for cell in cells
    )


def _build_column_names(cells: list[str]) -> list[str]:
    """Return unique snake_case names. A blank or repeated name gets its column number as a suffix."""
    names: list[str] = []
    for column_number, cell in enumerate(cells, 1):
        name = to_snake_case(cell) or "column"
        names.append(f"{name}_{column_number}" if name in names or name == "column" else name)
    return names


def _to_record(row: _Row, columns: list[str]) -> SourceRecord | Diagnostic:
    location = f"line {row.first_line}"
    if row.error:
        range_note = f" Lines up to {row.last_line} were read as part of this row." * (
            row.last_line > row.first_line
        )
        return Diagnostic(
            location, f'has a stray or unclosed quote ({row.error}). In a cell, write "".{range_note}'
        )
    if any(map(streams.has_invalid_utf8, row.cells)):
        return Diagnostic(location, streams.NOT_UTF8)
    if any(cell.strip() for cell in row.cells[len(columns) :]):
        return Diagnostic(
            location, "has more cells than the header. Put quotes around cells with a separator."
        )
    cells = {name: cell.strip().replace("\r\n", "\n") for name, cell in zip(columns, row.cells, strict=False)}
    return SourceRecord(
        location, _merge_tag_columns({name: cell for name, cell in cells.items() if _has_value(name, cell)})
    )


def _merge_tag_columns(cells: dict[str, str]) -> dict[str, str]:
    """Join repeated label columns, as Jira writes them."""
    for name in list(cells):
        base_name = re.sub(r"_\d+$", "", name)
        if base_name != name and resolve_field_name(base_name)[0] == "tags":
            cells[base_name] = f"{cells.get(base_name, '')},{cells.pop(name)}"
    return cells


def _has_value(column: str, cell: str) -> bool:
    # In a free-text column, a value such as NA may be a name or a region.
    is_free_text = resolve_field_name(column)[0] in (None, "content", "title", "id", "author", "project")
    return bool(cell) and (is_free_text or cell.lower() not in _NULL_VALUES)
