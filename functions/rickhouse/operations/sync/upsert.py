"""Creating or updating entries from a source: a note file, a row, a document chunk or an export.

Three states are compared: the base (the source's last snapshot), the stored entry and the incoming one.
A change on one side is taken from that side. Where both changed the same lines or field, the stored value
stays, and the source's text is queued for review.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain, compress
from typing import Any

from rickhouse.domain.content_digest import compute_content_digest
from rickhouse.domain.entry import Entry
from rickhouse.domain.errors import ForbiddenError, InvalidParamsError, NotFoundError
from rickhouse.domain.note import without_note_keys
from rickhouse.domain.records import Change, EntryChange, Record
from rickhouse.domain.revision import SourceSnapshot, WriteInfo
from rickhouse.domain.timestamps import get_current_time
from rickhouse.messages.import_batch import ExportMetadata, LineOutcome, Outcome
from rickhouse.operations.context import Context
from rickhouse.operations.repository import (
    entry_factory,
    entry_reads,
    entry_versions,
    entry_writes,
    retry,
    scope,
)
from rickhouse.operations.repository.corrections import find_latest_correction
from rickhouse.operations.sync import proposals
from rickhouse.operations.sync.incoming_entry import IncomingEntry
from rickhouse.operations.sync.merged_version import build_version, build_version_change, is_patch_applied
from rickhouse.operations.sync.three_way_merge import find_merge_base, get_last_merge_time, merge_fields


@dataclass
class _Plan:
    """The outcome for one incoming entry, and the transaction that produces it."""

    outcome: LineOutcome
    changes: list[Change] = field(default_factory=list)


def upsert_entries(
    context: Context, entries: Sequence[IncomingEntry], *, dry_run: bool = False
) -> list[LineOutcome]:
    """Return an outcome for each of `entries`, whose ids must be distinct."""
    pending, outcomes = {incoming.id: incoming for incoming in entries}, dict[str, LineOutcome]()

    @retry.retry_on_contention
    def write_pending() -> None:
        nonlocal pending
        stored = entry_reads.get_records(context, pending)
        hidden_ids = entry_reads.find_out_of_scope_ids(context, pending.keys() - stored.keys())
        transactions = {}
        for entry_id, incoming in pending.items():
            plan = _build_write_plan(
                context, incoming, stored.get(entry_id), is_hidden=entry_id in hidden_ids
            )
            outcomes[entry_id] = plan.outcome
            if plan.changes and not dry_run:
                transactions[entry_id] = plan.changes
        applied = entry_writes.embed_and_commit(context, list(transactions.values()))
        for change in chain.from_iterable(compress(transactions.values(), applied)):
            if isinstance(change, EntryChange) and change.before and change.after:
                proposals.restrict_proposals(context, change.before.entry, change.after.entry)
        pending = {
            id_: pending[id_] for id_, is_applied in zip(transactions, applied, strict=True) if not is_applied
        }
        retry.raise_if_not_applied(applied)

    write_pending()
    return [outcomes[incoming.id] for incoming in entries]


def _build_write_plan(
    context: Context, incoming: IncomingEntry, before: Record | None, *, is_hidden: bool
) -> _Plan:
    try:
        if is_hidden:
            raise NotFoundError(
                f"id {incoming.id} is outside this caller's scope. Use another id, or another --collection."
            )
        plan = (
            _build_update_plan(context, incoming, before) if before else _build_create_plan(context, incoming)
        )
        for change in plan.changes:
            if isinstance(change, EntryChange):
                scope.require_change_access(context, change)
    except (InvalidParamsError, ForbiddenError, NotFoundError) as error:
        return _Plan(LineOutcome.from_error(error))
    return plan


def _build_create_plan(context: Context, incoming: IncomingEntry) -> _Plan:
    if "content" not in incoming.fields:
        raise NotFoundError(f"Entry {incoming.id} does not exist.")
    entry = entry_factory.create_entry(context, incoming.defaults | incoming.fields | {"id": incoming.id})
    state = (
        _get_exported_state(context, incoming.export)
        if incoming.export
        else _get_source_state(incoming, None, entry, entry)
    )
    return _Plan(
        LineOutcome(outcome="created", id=entry.id),
        [entry_writes.build_entry_change(context, None, entry, **state)],
    )


def _build_update_plan(context: Context, incoming: IncomingEntry, before: Record) -> _Plan:
    """Skip an unchanged or outdated entry, fast-forward a newer export, or merge."""
    stored, export = before.entry, incoming.export
    if incoming.line_digest and _is_recorded(incoming, before):
        return _Plan(LineOutcome(outcome="unchanged", id=stored.id))
    base = find_merge_base(context, incoming, before)
    if _is_outdated(incoming, before, base):
        return _Plan(LineOutcome(outcome="unchanged", id=stored.id))
    if (
        export
        and base == stored
        and export.written.at != before.written.at
        and incoming.fields["version"] > stored.version
    ):
        # Fast-forward: only the other store has changed the entry.
        entry = Entry.model_validate(dict(stored) | incoming.fields | {"id": stored.id})
        change = entry_writes.build_entry_change(
            context, before, entry, **_get_exported_state(context, export)
        )
        return _Plan(LineOutcome(outcome="updated", id=stored.id), [change])
    return _build_merge_plan(context, incoming, before, base)


def _is_recorded(incoming: IncomingEntry, before: Record) -> bool:
    """Whether the record already has the source state that `incoming` would give it."""
    return bool(
        not incoming.export
        and before.upstream
        and before.imported == incoming.line_digest
        and before.upstream.default_project == incoming.default_project
        and incoming.note in (None, before.note)
    )


def _is_outdated(incoming: IncomingEntry, before: Record, base: Entry | None) -> bool:
    """Whether `incoming` predates the last import, whose changes it must not revert."""
    if incoming.export:
        merge_time = get_last_merge_time(before)
        return bool(merge_time and incoming.export.written.at < merge_time)
    updated_at = incoming.fields.get("updated_at")
    return bool(updated_at and not incoming.is_current and updated_at < (base or before.entry).updated_at)


def _build_merge_plan(context: Context, incoming: IncomingEntry, before: Record, base: Entry | None) -> _Plan:
    """Merge `incoming` into `before`, or into its latest correction, relative to `base`."""
    stated, note = _get_stated_fields(incoming, before, base), incoming.note or before.note
    updated_at = incoming.fields.get("updated_at")
    theirs = (base or before.entry).model_copy(
        update=stated | {"updated_at": updated_at} if updated_at else stated
    )
    # A correction has replaced the entry, so the source's new text applies to the correction.
    target = find_latest_correction(context, before) if "content" in stated else before
    if target is not before and base is None:
        base = before.entry.model_copy(update={"status": theirs.status})
    ours = target.entry
    if note:
        # The importer's keys come from `note`, and take no part in the merge.
        base = base and without_note_keys(base)
        ours, theirs = without_note_keys(ours), without_note_keys(theirs)

    fields, conflicts = merge_fields(base, ours, theirs, stated.keys() - {"content"})
    changes: list[Change] = []
    if base is None or theirs.content != base.content:
        # A file cannot represent the line endings and surrounding whitespace of the stored text.
        is_same_text = note and compute_content_digest(theirs.content) == compute_content_digest(ours.content)
        proposed = theirs.model_copy(update={"content": ours.content}) if is_same_text else theirs
        merge = proposals.merge_content(context, ours, base, proposed, fields.get("project", ours.project))
        fields |= {"content": merge.content} if merge.content != ours.content else {}
        conflicts = ["content"] * merge.has_conflicts + sorted(conflicts)
        changes += merge.changes
    merged = ours.model_copy(update=fields)
    # A line that no longer names a project stays in it, but new text belongs to the import's project.
    source = theirs
    if incoming.default_project and "project" not in stated and base and theirs.content != base.content:
        source = theirs.model_copy(update={"project": incoming.default_project})
    if "content" in stated and (fields or changes) and _is_access_widened(stated, ours, source, merged):
        message = _describe_project_conflict(ours, source)
        return _Plan(LineOutcome(outcome="conflict", id=before.entry.id, message=message))

    entry = build_version(context, target.entry, fields, note, updated_at)
    if is_patch_applied(before.note, note, ours, fields):
        entry = target.entry.model_copy(update=fields | {"metadata": entry.metadata})
    has_changed = entry.version != target.entry.version
    if target is not before:
        changes += [build_version_change(context, target, entry)] if entry != target.entry else []
        entry = build_version(context, before.entry, {}, note, None)
    source_changed = base is None or any(getattr(base, name) != getattr(theirs, name) for name in stated)
    if source_changed or has_changed or not (incoming.export or _is_recorded(incoming, before)):
        changes.append(
            build_version_change(context, before, entry, **_get_source_state(incoming, before, entry, theirs))
        )

    if conflicts:
        message = _describe_conflicts(conflicts, base)
        return _Plan(LineOutcome(outcome="conflict", id=entry.id, message=message), changes)
    matches_source = all(getattr(merged, name) == getattr(theirs, name) for name in stated)
    outcome: Outcome = "unchanged" if not has_changed else "updated" if matches_source else "merged"
    return _Plan(LineOutcome(outcome=outcome, id=entry.id), changes)


def _get_stated_fields(incoming: IncomingEntry, before: Record, base: Entry | None) -> dict[str, Any]:
    """Return the fields that the source sets.

    They include the import's default project, unless the line has ever set a project itself.
    """
    # Moving a file to a directory with another project must not change its entry's project.
    is_renamed = incoming.note and before.note and incoming.note.path != before.note.path
    previous_default = before.upstream.default_project if before.upstream and not is_renamed else None
    if incoming.default_project and (base is None or base.project in (None, previous_default)):
        return {"project": incoming.default_project} | incoming.mergeable_fields
    return incoming.mergeable_fields


def _is_access_widened(stated: dict[str, Any], ours: Entry, theirs: Entry, merged: Entry) -> bool:
    """Whether `merged` would show the source's text, or the store's, in a project that could not read it."""
    has_store_text = any(
        getattr(merged, name) and (name not in stated or getattr(merged, name) != getattr(theirs, name))
        for name in ("content", "tags", "metadata")
    )
    source_projects = [theirs.project, ours.project] if has_store_text else [theirs.project]
    return not all(scope.can_copy_text(project, merged.project) for project in source_projects)


def _describe_conflicts(names: list[str], base: Entry | None) -> str:
    cause = "changed both in the store and in the source" if base else "differs, and there is no merge base"
    review_note = " The source's text awaits review." if "content" in names else ""
    return f"{', '.join(names)}: {cause}. The stored value is kept.{review_note}"


def _describe_project_conflict(ours: Entry, theirs: Entry) -> str:
    return (
        f"project: entry {ours.id} is in {ours.project or 'no project'} and its source is in "
        f"{theirs.project or 'no project'}, so a merge would show text to new readers. Nothing was changed. "
        "Move the entry and its source to the same project, and import again."
    )


def _get_source_state(
    incoming: IncomingEntry, before: Record | None, entry: Entry, theirs: Entry
) -> dict[str, Any]:
    """Return the `Record` fields that store `theirs` as the next merge base."""
    delta = None if theirs is entry else entry_versions.compute_delta(entry, theirs)
    if incoming.export:
        return {
            "peer": SourceSnapshot(
                name=incoming.export.written.at.isoformat(), version=entry.version, delta=delta
            )
        }
    previous = before and before.upstream
    default_project = incoming.default_project or (previous.default_project if previous else None)
    snapshot = SourceSnapshot(
        name=incoming.source, version=entry.version, delta=delta, default_project=default_project
    )
    return {"imported": incoming.line_digest, "upstream": snapshot} | (
        {"note": incoming.note} if incoming.note else {}
    )


def _get_exported_state(context: Context, export: ExportMetadata) -> dict[str, Any]:
    return {
        "written": set_carried_by(context, export.written),
        "imported": export.imported,
        "upstream": export.upstream,
        "note": export.note,
    }


def set_carried_by(context: Context, written: WriteInfo) -> WriteInfo:
    """Record the importing token, so that it cannot write under another name unnoticed."""
    if not context.caller.name:
        return written
    return written.model_copy(update={"carried_by": context.caller.name, "carried_at": get_current_time()})
