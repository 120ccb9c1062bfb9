"""Selecting the reader for a path, by its suffix and its first bytes."""

import io
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, repeat
from pathlib import Path, PurePath

from rickhouse.domain.errors import InvalidParamsError
from rickhouse.importing import streams
from rickhouse.importing.notes.directory_scan import is_note_source
from rickhouse.importing.records import json_files, slack_export, tables
from rickhouse.importing.records.columns import ColumnMap
from rickhouse.importing.records.record_source import ParsedFile, RecordSource
from rickhouse.importing.source import Source
from rickhouse.importing.source_types import Diagnostic
from rickhouse.text.references import is_note

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv")
_MAX_NAME_CHARACTERS = 250
_BINARY_CHECK_CHARACTERS = 16
_ZIP_FILE_ERROR = (
    "is a document or a zip archive. Import it as a file with its own suffix, such as .docx or .zip."
)
_MAP_ERROR = "--map requires a CSV, TSV, XLSX or JSON file, and {name} is none of these."


@contextmanager
def open_source(
    name: str,
    *,
    collection: str | None = None,
    day_first: bool | None = None,
    excluded: Sequence[str] = (),
    column_map: ColumnMap | None = None,
) -> Iterator[Source]:
    """Open `name`, which is a directory, a file, or `-` for standard input."""
    path, is_stdin = Path(name), name == "-"
    display_name = "standard input" if is_stdin else name
    create_source = partial(
        RecordSource, display_name=display_name, day_first=day_first, column_map=column_map or {}
    )
    if column_map and path.suffix.lower() == ".xlsx":
        from rickhouse.importing.documents import read_sheet_rows

        parse_sheet = partial(tables.read_sheet, read_sheet_rows(path), name)
        yield create_source(parse_sheet, lambda: None, name=collection or _derive_source_name(path))
        return
    if name and not is_stdin and (path.is_dir() or is_note_source(path)):
        if column_map:
            raise InvalidParamsError(_MAP_ERROR.format(name=name))
        with _open_notes_or_slack(path, collection, day_first, excluded) as source:
            yield source
        return
    with open(sys.stdin.fileno() if is_stdin else name, "rb", closefd=not is_stdin) as file:
        if not is_stdin and _is_duckdb_file(file):
            from rickhouse.importing.records.distillery import open_database

            if column_map:
                raise InvalidParamsError(_MAP_ERROR.format(name=name))
            with open_database(path) as source:
                yield source
            return
        size = os.fstat(file.fileno()).st_size if file.seekable() else 0
        # A pipe has no name, since its next input may be unrelated.
        is_regular_file = not is_stdin and file.seekable() and path.is_file()
        with streams.open_text(file) as text:
            yield create_source(
                partial(_parse_text, text, display_name),
                lambda: file.tell() / size if size else None,
                name=collection or (_derive_source_name(path) if is_regular_file else None),
            )


@contextmanager
def _open_notes_or_slack(
    path: Path, collection: str | None, day_first: bool | None, excluded: Sequence[str]
) -> Iterator[Source]:
    with slack_export.open_export(path) as export:
        if export:
            from rickhouse.importing.records.slack import SlackSource

            yield SlackSource(export, collection or _derive_source_name(path))
            return
    from rickhouse.importing.notes.directory_source import NoteDirectorySource

    yield NoteDirectorySource(path, collection, day_first, excluded)


def is_note_tree(path: Path) -> bool:
    """Whether `path` is a directory or a zip archive that is read as notes."""
    with slack_export.open_export(path) as export:
        is_container = path.is_dir() or (path.suffix.lower() == ".zip" and is_note_source(path))
        return is_container and export is None


def _is_duckdb_file(file: io.BufferedReader) -> bool:
    """The magic bytes follow an 8-byte checksum."""
    return file.peek(12)[8:12] == b"DUCK"


def _derive_source_name(path: Path) -> str:
    return os.fsencode(path.resolve()).decode(errors="replace")[-_MAX_NAME_CHARACTERS:]


def has_other_format_suffix(name: str) -> bool:
    """Whether a JSON Lines file called `name` would be imported as a note or a table."""
    return is_note(name) or _get_suffix(name) in _TABLE_SUFFIXES


def _get_suffix(name: str) -> str:
    return PurePath(name.lower().removesuffix(".gz")).suffix


def _parse_text(text: io.TextIOWrapper, name: str, column_map: ColumnMap) -> ParsedFile:
    """Detect whether `text` is a table, a JSON document or JSON Lines, and parse it."""
    fragments = streams.iter_line_fragments(text)
    nonblank = ((index, fragment) for index, fragment in enumerate(fragments) if fragment.strip())
    blank_count, first_line = next(nonblank, (0, ""))
    if not first_line:
        return ParsedFile([Diagnostic(name, "is empty.", is_warning=True)])
    if "\0" in first_line[:_BINARY_CHECK_CHARACTERS]:
        return ParsedFile(
            [Diagnostic(name, _ZIP_FILE_ERROR if first_line.startswith("PK") else streams.NOT_UTF8)]
        )
    fragments = chain(repeat("\n", blank_count), [first_line], fragments)
    suffix = _get_suffix(name)
    looks_like_json = first_line.lstrip().startswith(("{", "["))
    if suffix in _TABLE_SUFFIXES or not (suffix in _JSON_SUFFIXES or looks_like_json):
        return tables.read_table(streams.iter_lines(fragments), name, column_map)
    if json_files.is_document_start(first_line, has_json_suffix=suffix == ".json"):
        return ParsedFile(json_files.read_document("".join(fragments)))
    return ParsedFile(json_files.read_lines(streams.iter_lines(fragments)))
