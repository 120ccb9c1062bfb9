"""Replacing a string with a marker, in text and in JSON values."""

from collections.abc import Iterator
from itertools import count
from typing import Any

_MARKERS = ("[redacted]", "[…]", "…", "***")


def choose_marker(text: str) -> str | None:
    """Return the first marker that can neither exceed a size limit nor form a new occurrence of `text`."""
    short_markers = (marker for marker in _MARKERS if len(marker.encode()) <= len(text.encode()))
    return next((marker for marker in short_markers if not _can_overlap(text, marker)), None)


def _can_overlap(text: str, marker: str) -> bool:
    return marker in text or any(
        text.startswith(marker[index:]) or text.endswith(marker[: index + 1]) for index in range(len(marker))
    )


def has_marker(value: Any) -> bool:
    """Whether the JSON `value` contains a redaction marker, which ordinary text can also contain."""
    return any(marker in text for text in _iter_strings(value) for marker in _MARKERS)


def is_redacted_copy(value: Any, original: Any) -> bool:
    """Whether the JSON `value` lacks a string of `original`, and has a new string with a marker."""
    strings, original_strings = set(_iter_strings(value)), set(_iter_strings(original))
    return bool(original_strings - strings) and has_marker(list(strings - original_strings))


def _iter_strings(value: Any) -> Iterator[str]:
    """Yield the object keys and the non-null scalars of `value`, at any depth."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from _iter_strings(item)
    elif value is not None:
        yield str(value)


def redact_value(value: Any, text: str, marker: str) -> Any:
    """Replace `text` in strings, object keys and the digits of numbers, at any depth."""
    match value:
        case str():
            return value.replace(text, marker)
        case int() | float() if not isinstance(value, bool) and text in str(value):
            return str(value).replace(text, marker)
        case list():
            return [redact_value(item, text, marker) for item in value]
        case dict():
            redacted: dict[str, Any] = {}
            for key, item in value.items():
                redacted_key = key.replace(text, marker)
                # A redacted key must not overwrite another key's value.
                candidates = (
                    f"{redacted_key}{number}" if number > 1 else redacted_key for number in count(1)
                )
                unique_key = next(
                    candidate
                    for candidate in candidates
                    if candidate == key or not (candidate in value or candidate in redacted)
                )
                redacted[unique_key] = redact_value(item, text, marker)
            return redacted
    return value
