"""Converting JSON objects and table rows to entry records."""

import json
import tempfile
from collections.abc import Collection, Iterable, Iterator

from rickhouse.importing.dates import DateParser, DayOrderError
from rickhouse.importing.field_mapping import FIELDS, MappedFields, map_fields
from rickhouse.importing.source_types import Diagnostic, SourceRecord

# An invalid value under one of these exact keys is an error. Under a synonym, which may have another
# meaning in the source, it is only a warning.
STRICT_KEYS = FIELDS - {"title", "published_at"}
# Spreadsheet columns are often named status, source or version, with another meaning.
STRICT_COLUMNS = STRICT_KEYS - {"status", "source", "version"}


def map_records(
    records: Iterable[SourceRecord | Diagnostic],
    day_first: bool | None,
    strict_keys: Collection[str] = STRICT_KEYS,
) -> Iterator[SourceRecord | Diagnostic]:
    """Apply `map_fields` to each record. Records with ambiguous dates are yielded last."""
    date_parser = DateParser(day_first)
    warned_fields: set[str] = set()

    def validate_fields(location: str, result: MappedFields) -> Iterator[SourceRecord | Diagnostic]:
        for invalid_field in result.invalid_fields:
            if invalid_field.key in strict_keys or isinstance(invalid_field.error, DayOrderError):
                yield Diagnostic(location, str(invalid_field))
                return
        for invalid_field in result.invalid_fields:
            if invalid_field.name not in warned_fields:
                warned_fields.add(invalid_field.name)
                yield Diagnostic(
                    location, f"{invalid_field} Such values are stored in metadata.", is_warning=True
                )
        yield SourceRecord(location, result.fields)

    # Records with ambiguous dates are buffered on disk until the day order can be inferred from the rest.
    with tempfile.TemporaryFile("w+") as deferred_file:
        for record in records:
            if isinstance(record, Diagnostic):
                yield record
                continue
            result = map_fields(record.fields, date_parser)
            if any(isinstance(invalid_field.error, DayOrderError) for invalid_field in result.invalid_fields):
                deferred_file.write(json.dumps([record.location, record.fields]) + "\n")
            else:
                yield from validate_fields(record.location, result)
        date_parser.infer_day_order()
        deferred_file.seek(0)
        for location, fields in map(json.loads, deferred_file):
            yield from validate_fields(location, map_fields(fields, date_parser))
