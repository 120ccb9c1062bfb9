"""Storing the result of a merge: as a new version, or as an amendment of the current one."""

from datetime import datetime
from typing import Any

from rickhouse.domain.content_digest import compute_content_digest
from rickhouse.domain.entry import Entry
from rickhouse.domain.note import NOTE_KEYS_HIDDEN_IN_HISTORY, NoteState
from rickhouse.domain.records import EntryChange, Record
from rickhouse.messages.entry_fields import EntryInput
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_factory, entry_writes

# The fields that a note's body can set, through its heading, inline tags, properties and date line.
_DERIVED_FIELDS = frozenset({"metadata", "tags", "created_at", "author", "entry_type"})


def build_version(
    context: Context,
    entry: Entry,
    fields: dict[str, Any],
    note: NoteState | None,
    updated_at: datetime | None,
) -> Entry:
    """Return the next version of `entry`. It keeps its version number if no visible field has changed."""
    if not fields:
        updated_at = entry.updated_at
    if note:
        metadata = note.apply_to_metadata(fields.get("metadata", entry.metadata))
        if metadata | {"digest": None} == entry.metadata | {"digest": None} and not fields:
            # The digest also covers import options, so a new digest alone needs no write to the entry.
            return entry
        hidden = dict.fromkeys(NOTE_KEYS_HIDDEN_IN_HISTORY)
        if metadata | hidden == entry.metadata | hidden and not fields:
            return entry.model_copy(update={"metadata": metadata})
        fields = fields | {"metadata": metadata}
    if not fields:
        return entry
    # Two sides that are each within a limit may exceed it together.
    EntryInput.parse(
        {name: fields.get(name, getattr(entry, name)) for name in ("content", "tags", "metadata")}
    )
    revised = entry_factory.update_entry_fields(context, entry, fields)
    return revised.model_copy(update={"updated_at": updated_at}) if updated_at else revised


def is_patch_applied(
    previous: NoteState | None, note: NoteState | None, stored: Entry, fields: dict[str, Any]
) -> bool:
    """Whether the file's body has changed to the text of `stored`, and nothing else has changed.

    The changed `fields` then derive from text that the current version already has.
    """
    return bool(
        previous
        and note
        and fields.keys() <= _DERIVED_FIELDS
        and not previous.source_missing
        and note.text_digest != previous.text_digest
        and note.attributes_digest == previous.attributes_digest
        and note.source_digest == compute_content_digest(stored.content)
    )


def build_version_change(context: Context, before: Record, entry: Entry, **record_fields: Any) -> EntryChange:
    is_amended = entry.version == before.entry.version and entry != before.entry
    build_change = entry_writes.build_amendment if is_amended else entry_writes.build_entry_change
    return build_change(context, before, entry, **record_fields)
