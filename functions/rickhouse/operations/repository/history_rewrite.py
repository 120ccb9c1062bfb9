"""In-place rewriting of an entry's stored versions and source snapshots, for `erase` and `redact`.

Each revision is a delta from the next version, so changing a version replaces two revisions: its own and the
preceding one. A long history needs several transactions. After each one every version is readable, and the
next one finds the remaining work by applying the transform again.
"""

from dataclasses import dataclass, replace
from typing import Any, Protocol

from rickhouse.domain import limits
from rickhouse.domain.entry import Entry
from rickhouse.domain.records import EntryChange, Record
from rickhouse.domain.revision import Revision
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_versions, entry_writes, removals
from rickhouse.operations.repository.entry_versions import EntryVersion

# A DynamoDB transaction holds 100 items and 4 MB.
REVISIONS_PER_WRITE = 60
BYTES_PER_WRITE = 1024 * limits.KIB


class Transform(Protocol):
    """A rewrite of versions and source snapshots. Both methods must be idempotent."""

    def rewrite_version(self, version: EntryVersion) -> EntryVersion: ...

    def rewrite_snapshot(self, snapshot: Entry) -> Entry: ...


@dataclass(frozen=True)
class Rewrite:
    change: EntryChange
    # The number of changed versions, including the current one.
    version_count: int
    # Whether the source's text changed, as opposed to only the delta that encodes it.
    changes_snapshot: bool


def plan_rewrite(
    context: Context, record: Record, transform: Transform, *, bounded: bool = True
) -> Rewrite | None:
    """Return the next write, newest versions first, or None if `transform` changes nothing.

    With `bounded=False` the plan covers the whole history, and may be too large to commit.
    """
    snapshots = {"upstream": record.upstream, "peer": record.peer}
    record_fields: dict[str, Any] = {}
    revisions: list[Revision] = []
    affected_projects: list[str | None] = []
    version_count, byte_count, changes_snapshot = 0, 0, False
    current_entry, newer_entry, is_newer_changed = record.entry, None, False
    for original in entry_versions.iter_all_versions(context, record):
        is_write_full = bounded and (len(revisions) >= REVISIONS_PER_WRITE or byte_count >= BYTES_PER_WRITE)
        version = original if is_write_full else transform.rewrite_version(original)
        is_changed = version != original
        if is_changed and newer_entry is None:
            # A new version, so that a writer with a stale `expected_version` cannot restore the text.
            current_entry = newer_entry = version.entry.model_copy(
                update={"version": version.entry.version + 1}
            )
        if newer_entry and (is_changed or is_newer_changed):
            revisions.append(entry_versions.build_revision(version, newer_entry))
            byte_count += len(revisions[-1].model_dump_json().encode())
        if is_write_full:
            break
        for name, snapshot in snapshots.items():
            if snapshot and snapshot.version == original.entry.version:
                source_entry = (
                    entry_versions.apply_delta(snapshot.delta, original.entry)
                    if snapshot.delta
                    else original.entry
                )
                rewritten_entry = source_entry and transform.rewrite_snapshot(source_entry)
                if rewritten_entry and (is_changed or rewritten_entry != source_entry):
                    delta = (
                        None
                        if rewritten_entry == version.entry
                        else entry_versions.compute_delta(version.entry, rewritten_entry)
                    )
                    record_fields[name] = snapshot.model_copy(update={"delta": delta})
                    changes_snapshot |= rewritten_entry != source_entry
                    affected_projects.append(rewritten_entry.project)
        if is_changed:
            version_count += 1
            affected_projects.append(version.entry.project)
        newer_entry, is_newer_changed = version.entry, is_changed
    if not (version_count or record_fields):
        return None
    change = entry_writes.build_entry_change(context, record, current_entry, **record_fields)
    assert change.after
    written = transform.rewrite_version(EntryVersion(current_entry, change.after.written)).written
    # Findings identify sentences by digest, so the judge must process all sentences of a rewritten entry.
    task = change.task and replace(change.task, since=0)
    removal = removals.build_removal(context, record.entry, affected_projects)
    change = replace(change, after=replace(change.after, written=written), task=task, removal=removal)
    return Rewrite(change.with_revisions(revisions), version_count, changes_snapshot)
