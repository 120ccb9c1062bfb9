"""Refusing a line from a partial GitHub or Slack export that would remove stored text."""

from collections.abc import Mapping, Sequence
from typing import Any

from rickhouse.domain.errors import InvalidParamsError
from rickhouse.messages.import_batch import LineOutcome
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads
from rickhouse.operations.sync.incoming_entry import IncomingEntry


def _get_sections(metadata: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """`source_sections` maps each field or day in an export to whether a later export must include it."""
    sections = (metadata or {}).get("source_sections")
    return sections if isinstance(sections, dict) else None


def find_omissions(context: Context, entries: Sequence[IncomingEntry]) -> dict[str, LineOutcome]:
    """Return a failure, by id, for each of `entries` that lacks a required section of the stored entry."""
    sections_by_id = {
        entry.id: sections
        for entry in entries
        if not entry.export and (sections := _get_sections(entry.fields.get("metadata"))) is not None
    }
    failures = {}
    for id_, record in entry_reads.get_records(context, sections_by_id).items():
        stored_sections = (_get_sections(record.entry.metadata) or {}).items()
        names = [
            name for name, is_required in stored_sections if is_required and name not in sections_by_id[id_]
        ]
        if names:
            message = (
                f"would remove text from entry {id_}, because this export lacks: {', '.join(names)}. "
                "Export again with those included (gh --json fields, or Slack's date range)."
            )
            failures[id_] = LineOutcome.from_error(InvalidParamsError(message))
    return failures
