"""The marker that ends a shortened value in an MCP reply, and its detection in a later write."""

import re

from pydantic_core import to_json

TRUNCATION_MARKER_PREFIX = "[TRUNCATED: "
_MARKER = re.compile(rb"\[TRUNCATED: \d+ more (?:characters|keys) not shown\]")


def format_truncation_marker(count: int, unit: str) -> str:
    return f"{TRUNCATION_MARKER_PREFIX}{count} more {unit} not shown]"


def reject_truncated_value(name: str, value: object) -> None:
    """Raise `ValueError` if `value` has a truncation marker, because writing it would drop the rest."""
    if marker := _MARKER.search(to_json(value)):
        raise ValueError(
            f"{name} contains {marker[0].decode()}, so it is from a shortened reply and writing it would "
            f"lose the rest. Omit {name}, read all of it with `get`, or replace part of the text with `lines`"
        )
