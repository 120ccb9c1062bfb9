"""Finding the common ancestor of a stored entry and its source, and merging their fields."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from more_itertools import powerset

from rickhouse.domain.content_digest import SOURCE_DIGEST_KEY
from rickhouse.domain.entry import Entry
from rickhouse.domain.hashing import hash_values
from rickhouse.domain.records import Record
from rickhouse.domain.revision import SourceSnapshot
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_versions
from rickhouse.operations.sync.incoming_entry import CREATION_FIELDS, IncomingEntry

# Format 1 archived a deleted note by importing a line with only these fields.
_FORMAT_1_PRUNE_FIELDS = ("id", "content", "status")
# The other fields that a note's line could have in format 1.
_FORMAT_1_NOTE_FIELDS = ("metadata", "status", "tags", "created_at", "author", "entry_type", "project")
_UNKNOWN = object()


def find_merge_base(context: Context, incoming: IncomingEntry, record: Record) -> Entry | None:
    """Return the state that both sides were changed from, or None if it is unknown."""
    if export := incoming.export:
        shared = find_shared_version(context, incoming, record)
        merge_time = get_last_merge_time(record)
        if (
            record.peer
            and merge_time
            and merge_time in (export.written.at, *export.lineage)
            and not (shared and shared.written.at > merge_time)
        ):
            return load_snapshot(context, record, record.peer)
        return shared and shared.entry
    if record.upstream:
        return load_snapshot(context, record, record.upstream)
    return _find_base_by_digest(context, incoming, record)


def _find_base_by_digest(context: Context, incoming: IncomingEntry, record: Record) -> Entry | None:
    """Format 1 kept only a digest of the imported line, so search for a state with that digest."""
    if incoming.line_digest and incoming.line_digest == record.imported:
        return record.entry.model_copy(update=incoming.mergeable_fields)
    for entry, _ in entry_versions.iter_all_versions(context, record):
        field_sets = (incoming.fields, _FORMAT_1_PRUNE_FIELDS)
        if entry.version == 1 or any(_has_imported_digest(record, entry, names) for names in field_sets):
            return entry
    # The readers have changed since, so the digest may match the source's text with the stored fields.
    unedited = record.entry.model_copy(update={"content": incoming.fields.get("content", "")})
    return unedited if _has_imported_digest(record, unedited, incoming.fields) else None


def _has_imported_digest(record: Record, entry: Entry, names: Iterable[str]) -> bool:
    metadata = {key: value for key, value in entry.metadata.items() if key != SOURCE_DIGEST_KEY}
    fields = dict(entry) | {"metadata": metadata if record.note else entry.metadata}
    return record.imported == hash_values({name: fields[name] for name in names})


def find_imported_state(context: Context, note: Record) -> Entry | None:
    """Return the state of a note's file at the last import, or None if it is unknown."""
    if note.upstream:
        return load_snapshot(context, note, note.upstream)
    for entry, _ in entry_versions.iter_all_versions(context, note):
        field_sets = (("id", "content", *names) for names in powerset(_FORMAT_1_NOTE_FIELDS))
        if entry.version == 1 or any(_has_imported_digest(note, entry, names) for names in field_sets):
            return entry
    return None


def load_snapshot(context: Context, record: Record, snapshot: SourceSnapshot) -> Entry | None:
    """Rebuild the source's state by applying the snapshot's delta to its version, if that still exists."""
    versions = entry_versions.iter_all_versions(context, record)
    entry = next((entry for entry, _ in versions if entry.version == snapshot.version), None)
    return entry_versions.apply_delta(snapshot.delta, entry) if entry and snapshot.delta else entry


def get_last_merge_time(record: Record) -> datetime | None:
    """Return the write time of the last version that was merged in from another store."""
    return datetime.fromisoformat(record.peer.name) if record.peer and record.peer.name else None


def find_shared_version(
    context: Context, incoming: IncomingEntry, record: Record
) -> entry_versions.EntryVersion | None:
    """Return the latest version that is also in the history of an exported line."""
    export = incoming.export
    write_times = {export.written.at, export.merged, *export.lineage} if export else set()
    versions = entry_versions.iter_all_versions(context, record)
    return next((version for version in versions if version.written.at in write_times), None)


def merge_fields(
    base: Entry | None, ours: Entry, theirs: Entry, names: Iterable[str]
) -> tuple[dict[str, Any], list[str]]:
    """Return the fields to change in `ours`, and the names of those that both sides changed differently.

    With no `base`, every difference is a conflict. The text is merged by `merge_texts` instead.
    """
    changes, conflicts = {}, list[str]()
    for name in names:
        base_value, our_value = getattr(base, name) if base else _UNKNOWN, getattr(ours, name)
        value = _merge_values(name, base_value, our_value, getattr(theirs, name), conflicts)
        if value != our_value:
            changes[name] = value
    return changes, [name for name in conflicts if name not in CREATION_FIELDS]


def _merge_values(name: str, base: Any, ours: Any, theirs: Any, conflicts: list[str]) -> Any:
    """Return the merged value. On a conflict, append `name` to `conflicts` and return `ours`."""
    if theirs in (base, ours):
        return ours
    if ours == base:
        return theirs
    if name == "tags" and base is not _UNKNOWN:
        tags = dict.fromkeys(ours + theirs)
        return [tag for tag in tags if tag not in base or (tag in ours and tag in theirs)]
    if name == "metadata" and base is not _UNKNOWN:
        merged = {}
        for key in ours | theirs:
            # Each value is wrapped in a list, so that an absent key differs from null.
            base_value, our_value, their_value = (
                [side[key]] if key in side else [] for side in (base, ours, theirs)
            )
            if value := _merge_values(f"metadata.{key}", base_value, our_value, their_value, conflicts):
                [merged[key]] = value
        return merged
    conflicts.append(name)
    return ours
