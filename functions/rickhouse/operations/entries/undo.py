"""Undoing selected versions of an entry, while keeping the changes of all other versions.

The history is replayed without the selected versions, with a three-way merge for each other version. An
earlier undo is then a change that both sides made, so undoing the same versions again changes nothing.
"""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any

from rickhouse.domain.entry import Entry
from rickhouse.domain.errors import ConflictError, InvalidParamsError
from rickhouse.domain.hashing import hash_values
from rickhouse.domain.index_queries import MIN_TIMESTAMP
from rickhouse.domain.note import without_note_keys
from rickhouse.domain.records import Record
from rickhouse.messages.entry_fields import EntryInput
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_factory, entry_versions, history_rewrite, removals, scope
from rickhouse.operations.repository.entry_factory import EDITABLE_FIELDS
from rickhouse.operations.repository.entry_versions import EntryVersion
from rickhouse.operations.sync.incoming_entry import CREATION_FIELDS
from rickhouse.operations.sync.three_way_merge import merge_fields
from rickhouse.text.merge import merge_texts
from rickhouse.text.redaction import is_redacted_copy

# The `WriteInfo.action` of a version that stores the result of `undo_versions` starts with this.
ROLLBACK_ACTION_PREFIX = "rollback of "
# An import can also replace the creation fields.
UNDONE_FIELDS = (*EDITABLE_FIELDS, *CREATION_FIELDS)
# These bound the memory and the time that one entry needs.
MAX_REPLAYED_VERSIONS = 500
_MAX_MERGED_CHARACTERS = 2_000_000
# `redact` rewrites a history within both limits in one transaction, and a larger one possibly in several.
_ATOMIC_REDACTION_VERSIONS = history_rewrite.REVISIONS_PER_WRITE
# A character is encoded in up to four bytes, and a factor of two allows for the revisions' overhead.
_ATOMIC_REDACTION_CHARACTERS = history_rewrite.BYTES_PER_WRITE // 8
_TEXT_FIELDS = ("content", "tags", "metadata", "author", "created_by", "session_id")


def undo_versions(context: Context, record: Record, version_numbers: Collection[int]) -> Entry | None:
    """Return the next version of `record` without the changes of `version_numbers`. Nothing is written.

    Undoing the entry's creation archives it. Return None if nothing would change. Raise `ConflictError`
    if another version overlaps the changes, or if the result could disclose text.
    """
    if not version_numbers:
        return None
    versions = _load_versions(context, record, min(version_numbers))
    if versions[0].entry.version in version_numbers:
        restored = _undo_creation(versions, version_numbers)
    else:
        restored = _replay_versions(versions, version_numbers)
    if _hash_fields(restored) == _hash_fields(versions[-1].entry):
        return None
    _reject_new_readers(versions, restored)
    _reject_redacted_text(context, versions, restored)
    try:
        EntryInput.parse(_get_fields(restored, ("content", "tags", "metadata")))
    except InvalidParamsError as error:
        raise ConflictError(f"The merged entry would be invalid: {error.message}") from None
    fields = _get_fields(restored)
    if record.note:
        fields["metadata"] = record.note.apply_to_metadata(restored.metadata)
    return entry_factory.update_entry_fields(context, record.entry, fields)


def _load_versions(context: Context, record: Record, first_number: int) -> list[EntryVersion]:
    """Return the versions from the one before `first_number`, if that is stored, oldest first."""
    versions: list[EntryVersion] = []
    for entry, written in entry_versions.iter_all_versions(context, record):
        if not context.caller.scope.includes_project(entry.project):
            raise ConflictError("The undo depends on a version outside the caller's projects.")
        if len(versions) > MAX_REPLAYED_VERSIONS:
            raise ConflictError(f"The undo spans more than {MAX_REPLAYED_VERSIONS} versions.")
        # A note's importer keys describe its file, which an undo does not change.
        versions.append(EntryVersion(without_note_keys(entry) if record.note else entry, written))
        if entry.version < first_number:
            break
    return versions[::-1]


def _undo_creation(versions: Sequence[EntryVersion], version_numbers: Collection[int]) -> Entry:
    """Return the current version, archived. Raise if a version outside `version_numbers` edited it."""
    first, current = versions[0], versions[-1].entry
    # An import can create an entry at any version. Format 1 stored neither actions nor revisions.
    if first.entry.version > 1 and first.written.action == "unknown" and not first.written.carried_by:
        raise ConflictError(f"The version before version {first.entry.version} is not stored.")
    if current.status == "archived":
        return current
    for before, after in pairwise(versions):
        is_retained = after.entry.version not in version_numbers and not _is_rollback(after)
        if is_retained and _hash_fields(before.entry) != _hash_fields(after.entry):
            raise ConflictError(f"Undoing the creation would archive the edit in {_describe_version(after)}.")
    return current.model_copy(update={"status": "archived"})


def _replay_versions(versions: Sequence[EntryVersion], version_numbers: Collection[int]) -> Entry:
    """Return the first of `versions` with the changes of those outside `version_numbers` applied."""
    # `result` is `base` without the undone changes.
    base = result = versions[0].entry
    results_by_hash = {_hash_fields(base): result}
    conflict: ConflictError | None = None
    merged_characters = 0
    for version in versions[1:]:
        entry, entry_hash = version.entry, _hash_fields(version.entry)
        if entry.version in version_numbers:
            if conflict:
                raise conflict
        elif _is_rollback(version) and entry_hash in results_by_hash and entry_hash != _hash_fields(result):
            # A rollback to an earlier version adds no change of its own.
            result, conflict = results_by_hash[entry_hash], None
        else:
            merged_characters += _count_merged_characters(base, entry, result)
            if merged_characters > _MAX_MERGED_CHARACTERS:
                raise ConflictError(f"The undo would merge more than {_MAX_MERGED_CHARACTERS:,} characters.")
            merged, conflicting_fields = _merge_entries(base, entry, result)
            if conflicting_fields:
                # `base` is kept, because a later version may resolve the conflict.
                conflict = conflict or ConflictError(
                    f"The undo overlaps {_describe_version(version)} in {' and '.join(conflicting_fields)}."
                )
                continue
            result, conflict = merged, None
        base, results_by_hash[entry_hash] = entry, result
    if conflict:
        raise conflict
    return result


def _count_merged_characters(*entries: Entry) -> int:
    """Return the length of the longest content if all differ, since only then does a merge align them."""
    contents = {entry.content for entry in entries}
    return max(map(len, contents)) if len(contents) == len(entries) else 0


def _merge_entries(base: Entry, ours: Entry, theirs: Entry) -> tuple[Entry, list[str]]:
    """Return `ours` with the changes from `base` to `theirs`, and the names of the conflicting fields."""
    if _hash_fields(base) == _hash_fields(ours):
        return theirs, []
    field_names = [name for name in UNDONE_FIELDS if name != "content"]
    fields, conflicting_fields = merge_fields(base, ours, theirs, field_names)
    if ours.content == base.content:
        fields["content"] = theirs.content
    elif theirs.content not in (base.content, ours.content):
        merge = merge_texts(base.content, ours.content, theirs.content, by_sentence=True)
        fields["content"] = merge.ours
        if merge.has_conflicts:
            conflicting_fields.append("content")
    return ours.model_copy(update=fields), conflicting_fields


def _reject_new_readers(versions: Sequence[EntryVersion], restored: Entry) -> None:
    """Raise if `restored` could show text to the readers of another project."""
    entries = [version.entry for version in versions]
    if not all(scope.can_copy_text(entry.project, restored.project) for entry in entries):
        readable_hashes = {
            _hash_fields(entry, _TEXT_FIELDS)
            for entry in entries
            if scope.can_copy_text(entry.project, restored.project)
        }
        if _hash_fields(restored, _TEXT_FIELDS) not in readable_hashes:
            raise ConflictError("The entry changed projects, so the undo could show text to new readers.")


def _reject_redacted_text(context: Context, versions: Sequence[EntryVersion], restored: Entry) -> None:
    """Raise if `restored` could have text from a version that a scoped or interrupted redaction skipped."""
    entries, restored_text = [version.entry for version in versions], _get_fields(restored, _TEXT_FIELDS)
    is_redaction_atomic = (
        len({entry.project for entry in entries}) == 1
        and len(entries) <= _ATOMIC_REDACTION_VERSIONS
        and sum(len(entry.to_json()) for entry in entries) <= _ATOMIC_REDACTION_CHARACTERS
    )
    if is_redaction_atomic or not any(removals.iter_removals(context, restored.id, MIN_TIMESTAMP)):
        return
    if any(is_redacted_copy(_get_fields(entry, _TEXT_FIELDS), restored_text) for entry in entries):
        raise ConflictError("A redaction may not cover all versions, so the undo could restore its text.")


def _is_rollback(version: EntryVersion) -> bool:
    return version.written.action.startswith(ROLLBACK_ACTION_PREFIX)


def _describe_version(version: EntryVersion) -> str:
    return f"version {version.entry.version} by {version.written.by or 'an unknown writer'}"


def _get_fields(entry: Entry, names: Sequence[str] = UNDONE_FIELDS) -> dict[str, Any]:
    return {name: getattr(entry, name) for name in names}


def _hash_fields(entry: Entry, names: Sequence[str] = UNDONE_FIELDS) -> str:
    """Hash the fields as JSON, in which 1, 1.0 and True differ."""
    return hash_values(_get_fields(entry, names))
