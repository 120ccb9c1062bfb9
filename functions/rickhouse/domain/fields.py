"""Validated field types for request models."""

import json
import re
import unicodedata
from collections.abc import Callable
from datetime import date, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer

from rickhouse.domain import limits
from rickhouse.domain.timestamps import parse_instant, parse_time_bound, parse_timezone

LONE_SURROGATE_MESSAGE = (
    "contains a lone surrogate (half of an emoji or other character). Truncate at a character boundary"
)
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")


def get_utf8_size(text: str) -> int:
    try:
        return len(text.encode())
    except UnicodeEncodeError:
        raise ValueError(LONE_SURROGATE_MESSAGE) from None


def limit_bytes(max_bytes: int) -> AfterValidator:
    """Return a validator that rejects text longer than `max_bytes` in UTF-8."""

    def check_size(text: str) -> str:
        if len(text) > max_bytes or get_utf8_size(text) > max_bytes:
            raise ValueError(f"must be at most {max_bytes:,} bytes of UTF-8")
        return text

    return AfterValidator(check_size)


def _check_not_blank(text: str) -> str:
    if not text or text.isspace():
        raise ValueError("must not be blank")
    return text


def _check_path_segment(text: str) -> str:
    if text in (".", "..") or _CONTROL_CHARACTER.search(text):
        raise ValueError("must not be '.' or '..', or contain control characters")
    return text


def normalize_tag(tag: str) -> str:
    """Convert `tag` to lowercase NFC, strip leading '#', and replace inner whitespace with hyphens."""
    cleaned = unicodedata.normalize("NFC", re.sub(r"^[\s#]+", "", tag).lower())
    segments = ["-".join(segment.split()) for segment in cleaned.split("/")]
    if not all(segments) or _CONTROL_CHARACTER.search("".join(segments)):
        raise ValueError("must be non-empty segments joined by '/', such as tech/redis")
    return "/".join(segments)


def _normalize_tag_prefix(prefix: str) -> str:
    return normalize_tag(prefix.strip().removesuffix("/")) if prefix.strip() else ""


def _check_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    """Validate the depth, value types and size of `metadata`, and return it after a JSON round trip."""
    level: list[Any] = [metadata]
    for _ in range(limits.MAX_METADATA_DEPTH):
        children = (child for node in level for child in (node.values() if isinstance(node, dict) else node))
        level = [child for child in children if isinstance(child, dict | list | tuple)]
        if not level:
            break
    else:
        raise ValueError(f"must be nested at most {limits.MAX_METADATA_DEPTH} levels deep")
    try:
        text = json.dumps(metadata, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except TypeError, ValueError:
        raise ValueError("must contain only JSON values, and no NaN or Infinity") from None
    if get_utf8_size(text) > limits.MAX_METADATA_BYTES:
        raise ValueError(f"must be at most {limits.MAX_METADATA_BYTES:,} bytes as JSON")
    normalized: dict[str, Any] = json.loads(text)
    return normalized


def _make_time_validator(parse: Callable[[str], datetime]) -> BeforeValidator:
    """Return a validator that converts a value to a string that `parse` accepts."""

    def validate_time(value: object) -> str:
        text = value.isoformat() if isinstance(value, date) else value if isinstance(value, str) else ""
        parse(text)
        return text

    return BeforeValidator(validate_time)


def _check_timezone(name: str) -> str:
    parse_timezone(name)
    return name


def _make_string_validator(transform: Callable[[str], object]) -> BeforeValidator:
    """Return a validator that applies `transform` to strings and passes other values through."""
    return BeforeValidator(lambda value: transform(value) if isinstance(value, str) else value)


CaseInsensitive = _make_string_validator(lambda text: text.strip().lower())
NotBlank = AfterValidator(_check_not_blank)

EntryTypeName = Literal[
    "session", "bookmark", "minutes", "meeting", "reference", "idea", "inbox",
    "person", "project", "digest", "github", "feed", "entity",
]  # fmt: skip
EntryType = Annotated[EntryTypeName, CaseInsensitive]
SourceName = Literal["claude-code", "manual", "import", "inference", "documentation", "external"]
Source = Annotated[SourceName, CaseInsensitive]
StatusName = Literal["active", "pending_review", "archived"]
Status = Annotated[StatusName, CaseInsensitive]
VerificationName = Literal["unverified", "testing", "verified"]
Verification = Annotated[VerificationName, CaseInsensitive]

Id = Annotated[str, limit_bytes(limits.MAX_ID_BYTES), NotBlank, AfterValidator(_check_path_segment)]
Name = Annotated[str, limit_bytes(limits.MAX_NAME_BYTES)]
Author = Annotated[Name, NotBlank]
Content = Annotated[str, limit_bytes(limits.MAX_CONTENT_BYTES), NotBlank]
Metadata = Annotated[dict[str, Any], AfterValidator(_check_metadata)]
Tag = Annotated[Name, AfterValidator(normalize_tag), limit_bytes(limits.MAX_TAG_BYTES)]
Tags = Annotated[
    list[Tag], Field(max_length=limits.MAX_TAGS), AfterValidator(lambda tags: list(dict.fromkeys(tags)))
]
TagPrefix = Annotated[Name, AfterValidator(_normalize_tag_prefix)]
Score = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]

# A string, because a date without a time parses differently as an upper bound and as a lower bound.
TimeText = Annotated[str, _make_time_validator(parse_instant)]
# Also accepts relative times, so it is only for reads, and never for a stored field.
TimeBound = Annotated[str, _make_time_validator(parse_time_bound)]
Timezone = Annotated[
    Annotated[Name, AfterValidator(_check_timezone)] | None,
    Field(description="IANA name or offset for dates. Default: UTC."),
]
Instant = Annotated[datetime, PlainSerializer(datetime.isoformat, return_type=str, when_used="json")]
