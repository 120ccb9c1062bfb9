"""JSON Lines, and JSON documents: an array, an object, or Distillery's export."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic_core import from_json

from rickhouse.importing import streams
from rickhouse.importing.field_mapping import resolve_field_name
from rickhouse.importing.source_types import Diagnostic, SourceRecord

# The last alternative is GitHub's search result, whose pages `gh api --paginate` prints on one line.
_DOCUMENT_START = re.compile(
    r"\s*(\[\s*(\[\s*)?([{\]]|$)|\{\s*$|\{\s*\"\w+\"\s*:\s*\[\s*\{?\s*$|\{\s*\"total_count\")"
)
_VALUE_START = re.compile(r"\S")
_LIST_KEYS = ("entries", "notes", "items", "records", "data", "results", "issues")
_TOO_LONG_ERROR = f"is longer than {streams.MAX_LINE_CHARACTERS:,} characters."
_STRICT_JSON_ERROR = "contains NaN, Infinity, a lone surrogate, or nesting that is too deep."
_NO_RELATIONS_WARNING = (
    "this file contains no relations or verification. To import those too, stop Distillery "
    "and import its database file instead, such as ~/.distillery/distillery.db."
)


def is_document_start(first_line: str, *, has_json_suffix: bool) -> bool:
    """Whether the input is a JSON document rather than JSON Lines.

    Files named .json often contain JSON Lines, and a pipe has no name, so `first_line` decides.
    """
    if _DOCUMENT_START.match(first_line):
        return True
    return has_json_suffix and isinstance(_parse_json(first_line, ""), Diagnostic)


def read_lines(lines: Iterable[str]) -> Iterator[SourceRecord | Diagnostic]:
    """Yield the records of JSON Lines. An invalid line yields a diagnostic, and reading continues."""
    for number, text in enumerate(lines, 1):
        # Files joined with `cat` keep their byte-order marks.
        if text := text if streams.is_overlong(text) else text.lstrip("\ufeff").strip():
            location = f"line {number}"
            value = _parse_json(text, location)
            yield from [value] if isinstance(value, Diagnostic) else _extract_records(value, location)


def read_document(text: str) -> Iterator[SourceRecord | Diagnostic]:
    """Yield the records of one or more concatenated JSON values, as `jq` prints them."""
    decoder, end, line_number, counted_offset = json.JSONDecoder(), 0, 1, 0
    while start := _VALUE_START.search(text, end):
        line_number, counted_offset = (
            line_number + text.count("\n", counted_offset, start.start()),
            start.start(),
        )
        try:
            value, end = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            cause = (
                _suggest_fix(text, error.pos) or f"{error.msg.removesuffix(' at')} at column {error.colno}"
            )
            yield Diagnostic(f"line {error.lineno}", f"is not valid JSON: {cause}. The rest was not read.")
            return
        except ValueError, RecursionError:
            yield Diagnostic(
                f"line {line_number}",
                "starts a value that is nested too deeply or has a number with too many digits.",
            )
            return
        if isinstance(value, list):
            yield from _validate_records(value)
        elif _get_wrapped_list(value) is not None:
            yield from _extract_records(value, f"line {line_number}")
        else:
            yield validate_record(value, f"line {line_number}")


def _parse_json(text: str, location: str) -> Any:
    """Return the parsed value, or a `Diagnostic`."""
    if streams.is_overlong(text):
        return Diagnostic(location, _TOO_LONG_ERROR)
    if streams.has_invalid_utf8(text):
        return Diagnostic(location, streams.NOT_UTF8)
    try:
        # Unlike `json.loads`, `from_json` rejects lone surrogates and excessive nesting.
        return from_json(text, allow_inf_nan=False)
    except ValueError as error:
        # The parser saw only `text`, so its line number would contradict `location`.
        cause = _suggest_fix(text, 0) or str(error).replace("line 1 ", "")
        return Diagnostic(location, f"is not valid JSON: {cause}.")


def _suggest_fix(text: str, position: int) -> str | None:
    """Return advice if a Markdown fence or a comment starts at `position` in `text`."""
    if text.startswith("```", position):
        return "remove the Markdown fence"
    if text.startswith(("//", "/*", "#"), position):
        return "remove the comment"
    return None


def _get_wrapped_list(value: object) -> list[Any] | None:
    """Return the list in a wrapper object such as {"entries": [...]}, or None if `value` is no wrapper."""
    if isinstance(value, dict):
        list_keys = [key for key in _LIST_KEYS if isinstance(value.get(key), list)]
        if list_keys and not any(
            resolve_field_name(key)[0] == "content" for key in value if key != list_keys[0]
        ):
            return list(value[list_keys[0]])
    return None


def _extract_records(value: Any, location: str) -> Iterator[SourceRecord | Diagnostic]:
    if (entries := _get_wrapped_list(value)) is None:
        yield _to_record(value, location)
        return
    if "feed_sources" in value:
        yield Diagnostic("Distillery's export", _NO_RELATIONS_WARNING, is_warning=True)
    yield from _validate_records(entries)


def _validate_records(values: list[Any]) -> Iterator[SourceRecord | Diagnostic]:
    records = (record for value in values for record in _expand_page(value))
    return (validate_record(value, f"entry {number}") for number, value in enumerate(records, 1))


def _expand_page(value: Any) -> list[Any]:
    """Return the records of `value` if it is a page, as `gh api --paginate --slurp` lists them."""
    is_search_page = isinstance(value, dict) and "total_count" in value
    page = _get_wrapped_list(value) if is_search_page else value
    return page if isinstance(page, list) and all(isinstance(item, dict) for item in page) else [value]


def validate_record(value: object, location: str) -> SourceRecord | Diagnostic:
    """Parse one leniently parsed `value` again strictly, so that an invalid entry fails alone."""
    try:
        if streams.has_invalid_utf8(json.dumps(value, ensure_ascii=False)):
            return Diagnostic(location, streams.NOT_UTF8)
        if streams.is_overlong(text := json.dumps(value)):
            return Diagnostic(location, _TOO_LONG_ERROR)
        return _to_record(from_json(text, allow_inf_nan=False), location)
    except ValueError, RecursionError:
        # The parser's position would refer to the serialized `value`, not to the file.
        return Diagnostic(location, _STRICT_JSON_ERROR)


def _to_record(value: object, location: str) -> SourceRecord | Diagnostic:
    if isinstance(value, dict):
        return SourceRecord(location, value)
    return Diagnostic(location, 'is not a JSON object, such as {"content": "…"}.')
