"""The types that the parts of a rollback share, and the diffs that a plan shows."""

import difflib
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

from pydantic_core import to_json

from rickhouse.domain.entry import Entry, truncate_text
from rickhouse.domain.records import Change
from rickhouse.messages.rollback import EntryDiff, RollbackChange, SkippedChange
from rickhouse.operations.entries.undo import UNDONE_FIELDS

_MAX_DIFF_LENGTH = 20_000
_DIFF_HEADER_LINES = 2


@dataclass(frozen=True)
class Selection:
    """The writes to undo: those of `writer` at or after `since`, in microseconds."""

    writer: str
    since: int


@dataclass(frozen=True)
class PlannedChange:
    """A transaction, and its description for the caller."""

    summary: RollbackChange
    transaction: Sequence[Change]


# None means that nothing remains to be undone.
type Plan = PlannedChange | SkippedChange | None


def build_skipped_entry(entry_id: str, reason: str) -> SkippedChange:
    # A writer can choose an id, and the command is pasted into a shell.
    return SkippedChange(id=entry_id, reason=reason, command=f"rickhouse history -- {shlex.quote(entry_id)}")


def build_entry_diff(before: Entry, after: Entry) -> EntryDiff:
    old_fields, new_fields = _format_fields(before), _format_fields(after)
    content_lines = difflib.unified_diff(
        before.content.split("\n"), after.content.split("\n"), n=1, lineterm=""
    )
    lines = [
        *(f"-{line}" for line in sorted(old_fields - new_fields)),
        *(f"+{line}" for line in sorted(new_fields - old_fields)),
        *islice(content_lines, _DIFF_HEADER_LINES, None),
    ]
    diff = "\n".join(lines)
    return EntryDiff(
        entry_id=before.id,
        title=before.title,
        diff=truncate_text(diff, _MAX_DIFF_LENGTH),
        diff_truncated=len(diff) > _MAX_DIFF_LENGTH,
    )


def _format_fields(entry: Entry) -> set[str]:
    """Return a `name: JSON value` line for each metadata key and undone field, except `content`."""
    fields = {name: getattr(entry, name) for name in UNDONE_FIELDS if name not in ("content", "metadata")}
    fields |= {f"metadata.{key}": value for key, value in entry.metadata.items()}
    return {f"{name}: {to_json(value).decode()}" for name, value in fields.items()}
