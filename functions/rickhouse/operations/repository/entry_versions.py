"""An entry's earlier versions. Each is stored as a delta from the next, so unchanged text is stored once."""

from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

import xxhash
from pydantic_core import to_json

from rickhouse.domain.entry import Entry
from rickhouse.domain.errors import ConflictError, NotFoundError
from rickhouse.domain.records import Record
from rickhouse.domain.revision import Delta, Revision, WriteInfo
from rickhouse.operations.context import Context
from rickhouse.text.patch import apply_edits, compute_edits


class EntryVersion(NamedTuple):
    entry: Entry
    written: WriteInfo


def compute_checksum(entry: Entry) -> str:
    return xxhash.xxh3_64_hexdigest(entry.content.encode())


def compute_delta(source: Entry, target: Entry) -> Delta:
    """Return the delta that transforms `source` into `target`."""
    source_fields, target_fields = (
        entry.model_dump(mode="json", exclude={"id", "content"}) for entry in (source, target)
    )
    # Compare as JSON, because 1, 1.0 and True are equal in Python.
    fields = {
        name: value for name, value in target_fields.items() if to_json(value) != to_json(source_fields[name])
    }
    return Delta(
        fields=fields, edits=compute_edits(source.content, target.content), checksum=compute_checksum(source)
    )


def apply_delta(delta: Delta, source: Entry) -> Entry | None:
    """Return `source` with `delta` applied, or None if `delta` was computed from different content."""
    if delta.checksum != compute_checksum(source):
        return None
    fields = (
        dict(source) | delta.fields | {"id": source.id, "content": apply_edits(source.content, delta.edits)}
    )
    return Entry.model_validate(fields)


def build_revision(old_version: EntryVersion, next_entry: Entry) -> Revision:
    """Return the revision that reconstructs `old_version` from `next_entry`."""
    return Revision(
        version=old_version.entry.version,
        written=old_version.written,
        delta=compute_delta(next_entry, old_version.entry),
    )


def iter_all_versions(context: Context, record: Record) -> Iterator[EntryVersion]:
    """Yield the versions of `record`, newest first, starting with the current one.

    This ignores the caller's scope. Use `iter_visible_versions` for data that is returned to the caller.
    """
    entry: Entry | None = record.entry
    yield EntryVersion(record.entry, record.written)
    if record.entry.version > 1:
        for revision in context.backend.store.iter_revisions(record.entry.id, below=record.entry.version):
            if (entry := entry and apply_delta(revision.delta, entry)) is None:
                return
            yield EntryVersion(entry, revision.written)


def iter_visible_versions(context: Context, record: Record) -> Iterator[EntryVersion]:
    """Like `iter_all_versions`, but omit versions whose project is outside the caller's scope."""
    return (
        version
        for version in iter_all_versions(context, record)
        if context.caller.scope.includes_project(version.entry.project)
    )


def find_version(
    context: Context, record: Record, *, version: int | None = None, as_of: datetime | None = None
) -> EntryVersion:
    """Return the version that was current at `as_of` if that is set, or else the one numbered `version`."""
    for candidate in iter_all_versions(context, record):
        if candidate.written.at <= as_of if as_of else candidate.entry.version == version:
            if context.caller.scope.includes_project(candidate.entry.project):
                return candidate
            break
    field, requested = ("as_of", f"from {as_of.isoformat()}") if as_of else ("version", version)
    raise NotFoundError(
        f"{field}: entry {record.entry.id} has no version {requested}. `history` lists the stored versions.",
        {"field": field},
    )


def require_version(record: Record, expected: int | None, field: str = "expected_version") -> None:
    """Raise `ConflictError` if `expected` is set and is not the entry's current version."""
    entry, written = record.entry, record.written
    if expected not in (None, entry.version):
        raise ConflictError(
            f"{field}: entry {entry.id} is at version {entry.version}, not {expected}. It was written by "
            f"{written.by or 'someone'} at {written.at.isoformat()}. Read it again, and reapply your change.",
            {
                "current_version": entry.version,
                "written_by": written.by,
                "written_at": written.at.isoformat(),
            },
        )
