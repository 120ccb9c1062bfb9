"""`update`, `revert` and `correct`: change an existing entry."""

from dataclasses import replace

from more_itertools import nth

from rickhouse.domain.entry import Entry
from rickhouse.domain.errors import ConflictError, InvalidParamsError
from rickhouse.domain.records import Record, RelationChange
from rickhouse.domain.relation import Relation
from rickhouse.messages.edit import (
    CorrectReply,
    CorrectRequest,
    RevertRequest,
    UpdateRequest,
)
from rickhouse.operations.context import Context
from rickhouse.operations.entries import text_links, undo
from rickhouse.operations.entries.get import resolve_line_range
from rickhouse.operations.repository import (
    entry_factory,
    entry_reads,
    entry_versions,
    entry_writes,
    relation_writes,
    retry,
)
from rickhouse.operations.sync import proposals
from rickhouse.text.sentence_rewrite import split_statements

_INHERITED_FIELDS = {"entry_type", "author", "project", "tags", "metadata", "session_id", "expires_at"}
# `correct` accepts much shorter content without `replace_all` if the entry is within either limit: a number
# of sentences or lines, or a number of characters.
_SHORT_ENTRY_STATEMENTS = 2
_SHORT_ENTRY_CHARACTERS = 40

# Only the ending is compared, because the caller may have edited the rest.
_TRUNCATED_ENDING_LENGTH = 24


@retry.retry_on_contention
def update_entry(context: Context, request: UpdateRequest) -> Entry:
    before = entry_reads.require_record(context, request.entry_id, include_archived=True)
    entry_versions.require_version(before, request.expected_version)
    fields = entry_factory.extract_entry_fields(request, only_set=True)
    fields |= entry_factory.get_empty_values(request.clear or ())
    if request.lines:
        content = _replace_lines(before.entry.content, request.lines, fields["content"])
        fields["content"] = entry_factory.replace_entry_content(context, before.entry, content).content
    elif "content" in fields:
        _reject_truncated_content(before.entry, fields["content"])
    entry = entry_factory.update_entry_fields(context, before.entry, fields)
    entry_factory.reject_reserved_tags(entry, existing_tags=before.entry.tags)
    retry.raise_if_not_applied(
        entry_writes.embed_and_commit(context, [[entry_writes.build_entry_change(context, before, entry)]])
    )
    proposals.restrict_proposals(context, before.entry, entry)
    relation_writes.link_related_entries(context, [entry], before.entry)
    text_links.update_changed_links(context, entry, before.entry)
    return entry


def _reject_truncated_content(entry: Entry, content: str) -> None:
    """Raise if `content` ends with an ellipsis where the text of `entry` continues, as in `list`."""
    ending = content.rstrip()[-_TRUNCATED_ENDING_LENGTH:]
    has_continuation = ending[:-1] in entry.content.rstrip(".!? \n")[:-1]
    if ending.endswith("…") and has_continuation and ending not in entry.content:
        raise InvalidParamsError(
            f"content ends with an ellipsis in the middle of the {len(entry.content)} characters of entry "
            f"{entry.id}, so it is from a shortened reply and writing it would lose the "
            "rest. Read all of it with `get`, or replace part of the text with `update` and `lines`.",
            {"field": "content"},
        )


def _replace_lines(content: str, line_range: str, replacement: str) -> str:
    """Return `content` with `line_range` replaced, preserving its LF or CRLF line endings."""
    first, last = resolve_line_range(content, line_range)
    lines = content.split("\n")
    newline = "\r\n" if lines[0].endswith("\r") else "\n"
    # The last inserted line gets the ending of the last replaced line.
    suffix = "\r" if lines[last - 1].endswith("\r") else ""
    replacement = replacement.replace("\r\n", "\n").removesuffix("\n").removesuffix("\r")
    lines[first - 1 : last] = [replacement.replace("\n", newline) + suffix]
    return "\n".join(lines)


@retry.retry_on_contention
def revert_entry(context: Context, request: RevertRequest) -> Entry:
    """Write a new version that restores `request.version`, or lacks the change of `request.undo_version`."""
    before = entry_reads.require_record(context, request.entry_id, include_archived=True)
    entry_versions.require_version(before, request.expected_version)
    if request.undo_version:
        entry, action = _undo_version(context, before, request.undo_version)
    else:
        entry, action = _restore_version(context, before, request.version)
    change = entry_writes.build_entry_change(replace(context, action=action), before, entry)
    retry.raise_if_not_applied(entry_writes.embed_and_commit(context, [[change]]))
    proposals.restrict_proposals(context, before.entry, entry)
    return entry


def _undo_version(context: Context, before: Record, version: int) -> tuple[Entry, str]:
    """Return the next version without the change of `version`, and its action."""
    entry_versions.find_version(context, before, version=version)
    prefix = f"undo_version: version {version} of entry {before.entry.id}"
    try:
        entry = undo.undo_versions(context, before, {version})
    except ConflictError as error:
        raise ConflictError(
            f"{prefix} cannot be undone. {error.message} Read its history, and `revert` or `update` it.",
            {"reason": error.message},
        ) from None
    if entry is None:
        raise ConflictError(
            f"{prefix} has no change that remains to be undone.", {"reason": "None of its changes remains."}
        )
    return entry, f"{undo.ROLLBACK_ACTION_PREFIX}version {version}"


def _restore_version(context: Context, before: Record, version: int | None) -> tuple[Entry, str]:
    """Return the next version with the fields of `version`, by default the previous one, and its action."""
    target_version = (
        entry_versions.find_version(context, before, version=version)
        if version
        else nth(entry_versions.iter_visible_versions(context, before), 1)
    )
    if target_version is None:
        raise InvalidParamsError(f"Entry {before.entry.id} has no earlier version to revert to.")
    entry = entry_factory.update_entry_fields(
        context,
        before.entry,
        {name: getattr(target_version.entry, name) for name in entry_factory.EDITABLE_FIELDS},
    )
    return entry, f"revert to {target_version.entry.version}"


@retry.retry_on_contention
def correct_entry(context: Context, request: CorrectRequest) -> CorrectReply:
    """Atomically archive an entry, create its correction, and link the two with a `corrects` relation."""
    original = entry_reads.require_record(
        context, request.wrong_entry_id, include_archived=True, field="wrong_entry_id"
    )
    entry_versions.require_version(original, request.expected_version)
    if original.entry.status == "archived":
        raise InvalidParamsError("wrong_entry_id is already archived. Correct the entry that replaced it.")
    _reject_truncated_content(original.entry, request.content)
    if not request.replace_all:
        _reject_partial_correction(original.entry, request.content)
    archived = entry_factory.update_entry_fields(context, original.entry, {"status": "archived"})
    # This completes a note's metadata, which the correction inherits.
    archive_change = entry_writes.build_entry_change(context, original, archived)
    inherited_fields = archived.model_dump(
        include=_INHERITED_FIELDS, exclude={"metadata": {"source_missing"}}
    )
    correction = entry_factory.create_entry(
        context, inherited_fields | entry_factory.extract_entry_fields(request) | {"source": "manual"}
    )
    entry_factory.reject_reserved_tags(correction, existing_tags=original.entry.tags)
    changes = entry_writes.attach_embeddings(
        context, [entry_writes.build_entry_change(context, None, correction), archive_change]
    )
    relation_change = RelationChange(None, Relation.from_endpoints(correction.id, archived.id, "corrects"))
    entry_writes.commit_all(
        context,
        [[*changes, relation_change, *proposals.transfer_proposals(context, archived.id, correction.id)]],
    )
    relation_writes.link_related_entries(context, [correction])
    return CorrectReply(correction_entry_id=correction.id, archived_entry_id=archived.id)


def _reject_partial_correction(entry: Entry, content: str) -> None:
    """Raise if `content` is so much shorter than `entry` that it probably replaces only a part."""
    is_much_shorter = len(entry.content) > max(2 * len(content), _SHORT_ENTRY_CHARACTERS)
    if is_much_shorter and len(split_statements(entry.content)) > _SHORT_ENTRY_STATEMENTS:
        raise InvalidParamsError(
            f"content has {len(content)} characters, and `correct` would archive all {len(entry.content)} of "
            f"entry {entry.id}. To change a part, call `update` with `lines`. To replace the whole entry, "
            "set replace_all.",
            {"field": "content"},
        )
