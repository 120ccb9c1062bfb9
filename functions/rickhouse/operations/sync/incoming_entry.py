"""The input of `upsert_entries`: the fields that a source supplies for one entry."""

from dataclasses import dataclass, field
from typing import Any

from rickhouse.domain.note import NoteState
from rickhouse.messages.import_batch import ExportMetadata
from rickhouse.operations.repository import entry_factory

# Two sources that differ in these fields are not in conflict.
CREATION_FIELDS = ("created_at", "created_by")


@dataclass(frozen=True)
class IncomingEntry:
    id: str
    # The name of the file, collection or document.
    source: str | None
    fields: dict[str, Any]
    # For a new entry only.
    defaults: dict[str, Any] = field(default_factory=dict)
    # Equal to `Record.imported` if the line is unchanged, which avoids a merge.
    line_digest: str | None = None
    # Set for a line of an export, which represents another store and does not become the entry's source.
    export: ExportMetadata | None = None
    # True if an old `updated_at` does not mean that the source is outdated.
    is_current: bool = False
    default_project: str | None = None
    note: NoteState | None = None

    @property
    def mergeable_fields(self) -> dict[str, Any]:
        names = (*entry_factory.EDITABLE_FIELDS, *CREATION_FIELDS)
        return {name: value for name, value in self.fields.items() if name in names}
