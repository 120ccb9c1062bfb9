"""A table or a JSON file as an import source. Its first records are checked before anything is written."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from typing import Any

from rickhouse.api import Rickhouse
from rickhouse.domain.collection import ImportOptions
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.importing import streams
from rickhouse.importing.dates import DateParser, DayOrderError
from rickhouse.importing.field_mapping import map_fields, resolve_field_name
from rickhouse.importing.records import columns, github, slack_messages
from rickhouse.importing.records.columns import ColumnMap, Headers
from rickhouse.importing.records.rows import STRICT_COLUMNS, STRICT_KEYS, map_records
from rickhouse.importing.records.text_columns import TextColumnTracker
from rickhouse.importing.source import LoadOptions, Source
from rickhouse.importing.source_types import Diagnostic, SourceRecord

_SAMPLE_SIZE = 100
# Larger, because a mapped JSON key may be absent from most records.
_MAPPED_SAMPLE_SIZE = 1000
# Fewer failures than this are reported row by row, unless no row is valid.
_MIN_FAILURE_COUNT = 5


@dataclass(frozen=True)
class ParsedFile:
    """The records of a file, with the keys that they have in it."""

    items: Iterable[SourceRecord | Diagnostic]
    # Empty for JSON.
    headers: Headers = field(default_factory=dict)
    # The columns of a recognized export, which `--map` overrides field by field.
    default_map: ColumnMap = field(default_factory=dict)


class RecordSource(Source):
    """Parses its file lazily, since the stored `--map` is known only after `bind_collection`."""

    def __init__(
        self,
        parse_file: Callable[[ColumnMap], ParsedFile],
        progress: Callable[[], float | None],
        *,
        name: str | None,
        display_name: str,
        day_first: bool | None,
        column_map: ColumnMap,
    ) -> None:
        self._parse_file, self._display_name, self._day_first = parse_file, display_name, day_first
        super().__init__(streams.catch_gzip_errors(self._read_records(), display_name), progress, name)
        self._column_map = {field_name: list(names) for field_name, names in column_map.items()}
        self.options = ImportOptions(column_map=self._column_map)
        self.text_columns = TextColumnTracker({}, {})

    def bind_collection(self, store: Rickhouse, load_options: LoadOptions) -> None:
        """Save the options only after the first records have passed the checks."""
        load_options = replace(load_options, column_map=self._column_map)
        super().bind_collection(store, replace(load_options, dry_run=True))
        items = iter(self.items)
        self.items = chain(list(islice(items, 1)), items)
        super().bind_collection(store, load_options)

    def _read_records(self) -> Iterator[SourceRecord | Diagnostic]:
        explicit_map = self.options.column_map
        parsed = self._parse_file(explicit_map)
        column_map, headers = {**parsed.default_map, **explicit_map}, parsed.headers
        items = streams.catch_gzip_errors(parsed.items, self._display_name)
        if not (headers or explicit_map):
            items = github.convert_records(items)
        sample = list(islice(items, _MAPPED_SAMPLE_SIZE if explicit_map else _SAMPLE_SIZE))
        rows = [item.fields for item in sample if isinstance(item, SourceRecord)]
        self._check_sample(rows, column_map, headers)
        self.text_columns = TextColumnTracker(column_map, headers)

        def map_columns(record: SourceRecord) -> SourceRecord:
            fields = columns.apply_column_map(record.fields, column_map, headers)
            self.text_columns.add_record(record.fields, _get_content(fields))
            return replace(record, fields=fields)

        mapped = (
            map_columns(item) if isinstance(item, SourceRecord) else item for item in chain(sample, items)
        )
        yield from map_records(mapped, self._day_first, STRICT_COLUMNS if headers else STRICT_KEYS)

    def _check_sample(self, rows: list[dict[str, Any]], column_map: ColumnMap, headers: Headers) -> None:
        """Raise `InvalidParamsError` for an unknown column, or for a cause that would fail most of `rows`."""
        if not rows:
            return
        explicit_map, description = self.options.column_map, f"the first {len(rows):,} records"
        if not (headers or explicit_map) and _is_majority(
            sum(map(slack_messages.is_message, rows)), len(rows)
        ):
            raise InvalidParamsError(
                f"{self._display_name} is a daily file of a Slack export, without its channel's privacy and "
                "user names. Import the export or the channel's directory in it, or give --map content=text."
            )
        names = [*headers.values()] or [name for row in rows for name, _ in columns.iter_cells(row, {})]
        columns.require_columns(explicit_map, names, self._display_name if headers else description)
        mapped_rows = [columns.apply_column_map(row, column_map, headers) for row in rows]
        for name in explicit_map.keys() & STRICT_COLUMNS:
            errors = [
                f"{invalid_field.value!r:.80} {invalid_field.error}"
                for row in mapped_rows
                for invalid_field in map_fields({name: row.get(name)}, DateParser()).invalid_fields
                if not isinstance(invalid_field.error, DayOrderError)
            ]
            if _is_majority(len(errors), len(rows)):
                raise InvalidParamsError(
                    f"--map {name}={explicit_map[name][0]} fails in {len(errors):,} of {description}, "
                    f"so nothing was imported: {errors[0]}."
                )
        contents = list(map(_get_content, mapped_rows))
        missing_count = contents.count(None)
        if "content" in explicit_map or not _is_majority(missing_count, len(rows)):
            return
        tracker = TextColumnTracker(column_map, headers)
        for row, content in zip(rows, contents, strict=True):
            tracker.add_record(row, content)
        if tracker.list_unsearchable_columns():
            options = tracker.suggest_options(include_id="id" not in column_map)
        elif missing_count == len(rows) and (headers or missing_count > 1):
            options = "--map content=COLUMN"
        else:
            return
        raise InvalidParamsError(
            f"{self._display_name}: {missing_count:,} of {description} have no content, so nothing was "
            "imported. Only English column names such as content, text and description are recognized. "
            f"Select the columns with {options}. The columns are: {columns.format_names(names)}."
        )


def _is_majority(failure_count: int, row_count: int) -> bool:
    return failure_count == row_count or failure_count >= max(_MIN_FAILURE_COUNT, row_count // 2 + 1)


def _get_content(fields: dict[str, Any]) -> object:
    """Return the value that `map_fields` takes as the content, or None if it is blank."""
    keys = [key for key in fields if resolve_field_name(key)[0] == "content" and fields[key] is not None]
    return (fields[min(keys, key=resolve_field_name)] or None) if keys else None
