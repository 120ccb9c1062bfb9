"""Mapping the keys and values of JSON, CSV and front matter to entry fields."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, get_args

from pydantic_core import from_json

from rickhouse.domain import limits
from rickhouse.domain.fields import EntryTypeName, SourceName, StatusName, VerificationName, get_utf8_size
from rickhouse.importing.dates import DateParser
from rickhouse.messages.import_batch import EntryLine

# Each field's synonyms, by priority. `title` and `published_at` are reserved keys of `metadata`.
_SYNONYMS = dict.fromkeys(EntryLine.model_fields, "") | {
    "content": "text body note notes contents markdown description message comment",
    "entry_type": "type kind",
    "author": "authors creator by",
    "tags": "tag labels keywords categories",
    "created_at": "created date_created created_date creation_date created_on created_time "
    "date timestamp datetime",
    "updated_at": "updated modified date_modified modified_at last_modified last_updated updated_on",
    "expires_at": "expires expiry expiry_date",
    "metadata": "meta",
    "links": "related",
    "title": "",
    "published_at": "published publish_date date_published pub_date",
}
FIELDS = frozenset(_SYNONYMS)
_FIELD_AND_RANK_BY_KEY = {
    spelling.replace("_", ""): (name, rank)
    for name, synonyms in _SYNONYMS.items()
    for rank, spelling in enumerate([name, *synonyms.split()], 1)
}
_CHOICES = {
    "entry_type": get_args(EntryTypeName),
    "source": get_args(SourceName),
    "status": get_args(StatusName),
    "verification": get_args(VerificationName),
}
_NAME_FIELDS = ("author", "project", "title", "session_id", "created_by", "last_modified_by")
# In all other fields, a blank string means null.
_BLANK_ALLOWED_FIELDS = {"content", *_NAME_FIELDS} - {"author"}
_METADATA_FIELDS = ("title", "published_at")


@dataclass(frozen=True)
class InvalidField:
    """A `value` under the source key `key` that is not valid for the entry field `name`."""

    key: str
    name: str
    value: Any
    error: ValueError

    def __str__(self) -> str:
        return f"{self.key} {self.value!r:.80} {self.error}."


@dataclass
class MappedFields:
    fields: dict[str, Any] = field(default_factory=dict)
    # Their values are stored in `metadata`, like those of unknown keys.
    invalid_fields: list[InvalidField] = field(default_factory=list)


def to_snake_case(key: str) -> str:
    return "_".join(re.findall(r"[^\s_:*-]+", unicodedata.normalize("NFKC", key).lower()))


@lru_cache(maxsize=256)
def resolve_field_name(key: str) -> tuple[str | None, int]:
    """Return the entry field for `key`, or None, and its rank among synonyms. The lowest rank wins."""
    return (
        (key, 0)
        if key in FIELDS
        else _FIELD_AND_RANK_BY_KEY.get(to_snake_case(key).replace("_", ""), (None, 0))
    )


def map_fields(
    record: Mapping[str, Any], date_parser: DateParser, allowed_fields: Collection[str] = FIELDS
) -> MappedFields:
    """Convert `record` to the JSON Lines format.

    Keys that are unknown, redundant or outside `allowed_fields` go to `metadata`. Keys that are already
    inside `metadata` are not mapped.
    """
    result, extra_metadata = MappedFields(), {}
    for key in sorted(record, key=lambda key: resolve_field_name(key)[1]):
        name, value = resolve_field_name(key)[0], record[key]
        if name not in allowed_fields or name is None or result.fields.get(name) is not None:
            extra_metadata[key] = value
            continue
        try:
            result.fields[name] = None if value is None else _parse_value(name, value, date_parser)
        except ValueError as error:
            result.invalid_fields.append(InvalidField(key, name, value, error))
            extra_metadata[key] = value
    extra_metadata |= {name: result.fields.pop(name) for name in _METADATA_FIELDS if name in result.fields}
    if extra_metadata:
        result.fields["metadata"] = extra_metadata | (result.fields.get("metadata") or {})
    return result


def _parse_value(name: str, value: Any, date_parser: DateParser) -> Any:
    """Normalize `value` for the field `name`, or raise `ValueError`."""
    if isinstance(value, str) and not value.strip() and name not in _BLANK_ALLOWED_FIELDS:
        return None
    if name.endswith("_at"):
        return date_parser.parse_date(value)
    if name in _CHOICES:
        return _parse_choice(value, _CHOICES[name])
    if name in _NAME_FIELDS:
        return " ".join(_parse_name(value).split()) if name == "author" else _parse_name(value)
    if name == "tags":
        return _parse_tags(value)
    if name == "links":
        return parse_list(value)
    if name == "metadata":
        return _parse_object(value)
    if name == "version" and not re.fullmatch(r"[1-9]\d*(\.0)?", str(value)):
        raise ValueError("is not a positive integer")
    return value


def _parse_choice(value: object, allowed: tuple[str, ...]) -> str:
    for spelling in (to_snake_case(str(value)), to_snake_case(str(value)).replace("_", "-")):
        if spelling in allowed:
            return spelling
    raise ValueError(f"is not one of {', '.join(allowed)}")


def _parse_name(value: object) -> str:
    parts = value if isinstance(value, list) else [value]
    if not all(isinstance(part, str | int | float) for part in parts):
        raise ValueError("is not text")
    if get_utf8_size(text := ", ".join(str(part).strip() for part in parts)) > limits.MAX_NAME_BYTES:
        raise ValueError(f"is longer than {limits.MAX_NAME_BYTES:,} bytes")
    return text


def parse_list(value: Any) -> list[Any]:
    """Return a list unchanged, and parse a string as a JSON array, a Python list or delimited items."""
    if not isinstance(value, str):
        return value if isinstance(value, list) else [value]
    with suppress(ValueError):
        if isinstance(parsed := from_json(value, allow_inf_nan=False), list):
            return parsed
    unbracketed = re.sub(r"^\[(.*)\]$", r"\1", value.strip())
    return [item for part in re.split(r"[,;|\n]", unbracketed) if (item := part.strip().strip("'\""))]


def _parse_tags(value: Any) -> list[Any]:
    separated = re.sub(r"\s#", ",", value) if isinstance(value, str) else value
    return [
        str(tag) if type(tag) in (int, float) else tag for tag in parse_list(separated) if tag is not None
    ]


def _parse_object(value: object) -> dict[str, Any]:
    with suppress(ValueError):
        parsed = from_json(value, allow_inf_nan=False) if isinstance(value, str) else value
        if isinstance(parsed, dict):
            return parsed
    raise ValueError("is not a JSON object")
