"""The `import` operation, which handles one batch of entries, relations and revisions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any, get_args

from rickhouse.domain.errors import ForbiddenError, InvalidParamsError, NotFoundError
from rickhouse.domain.hashing import derive_id, hash_values
from rickhouse.domain.records import Record, RelationChange
from rickhouse.domain.relation import Relation
from rickhouse.messages.edit import Clearable
from rickhouse.messages.entry_fields import EntryInput
from rickhouse.messages.import_batch import EntryLine, ImportReply, ImportRequest, LineOutcome, RelationLine
from rickhouse.operations.context import Context
from rickhouse.operations.repository import (
    entry_factory,
    entry_reads,
    entry_writes,
    relation_reads,
    relation_writes,
    scope,
)
from rickhouse.operations.sync import collections, note_edits, partial_exports, three_way_merge, upsert
from rickhouse.operations.sync.import_revisions import import_revisions
from rickhouse.operations.sync.incoming_entry import IncomingEntry

_MAX_ACTION_CHARACTERS = 200
_ID_PREFIX_LENGTH = 40
_ID_HASH_LENGTH = 8


def import_batch(context: Context, request: ImportRequest) -> ImportReply:
    """Apply `request`, returning an outcome per line. An invalid line does not fail the batch."""
    if request.source:
        context = replace(context, action=f"import {PurePath(request.source).name}"[:_MAX_ACTION_CHARACTERS])
    reply = ImportReply(
        entries=_import_entries(context, request),
        relations=_import_relations(context, [] if request.dry_run else request.relations),
    )
    if request.revisions and not request.dry_run:
        reply.revisions = import_revisions(context, request.revisions)
    line_ids = {str(line.get("id")) for line in request.entries if isinstance(line, dict)}
    if absent_ids := {*request.gone, *(request.notes.keys() - line_ids)}:
        stored = entry_reads.get_records(context, absent_ids)
        archive_records = [stored[entry_id] for entry_id in request.gone if entry_id in stored]
        edited_parts = [record for record in archive_records if _is_edited_part(context, request, record)]
        if edited_parts:
            reply.edited_parts = [record.entry.id for record in edited_parts]
        retained_ids = {record.entry.id for record in edited_parts if not _has_note_moved(context, record)}
        reply.archived = _update_absent_entries(
            context, request, {entry_id: stored[entry_id] for entry_id in stored.keys() - retained_ids}
        )
    _remove_stale_note_links(context, {} if request.dry_run else request.note_links)
    return reply


def _is_edited_part(context: Context, request: ImportRequest, record: Record) -> bool:
    """Whether `record` is an obsolete part of a shortened note, and was edited in the store.

    The note's text moves into its earlier parts without those edits, so archiving the part would hide them.
    """
    note = request.notes.get(record.entry.id, record.note)
    if not (note and note.part_of and record.upstream) or note.source_missing:
        return False
    snapshot = three_way_merge.load_snapshot(context, record, record.upstream)
    return snapshot is not None and snapshot.content != record.entry.content


def _has_note_moved(context: Context, part: Record) -> bool:
    """Whether `part` would stay active in a project that its note's first part has left."""
    assert part.note and part.upstream  # noqa: PT018
    snapshot = three_way_merge.load_snapshot(context, part, part.upstream)
    first_parts = entry_reads.get_entries(context, [str(part.note.part_of)]).values()
    has_same_project = any(entry.project == part.entry.project for entry in first_parts)
    return not has_same_project and snapshot is not None and snapshot.project == part.entry.project


def _update_absent_entries(context: Context, request: ImportRequest, stored: Mapping[str, Record]) -> int:
    """Archive the entries in `request.gone`, store note states, and return the number archived."""
    archive_ids = set(request.gone)
    entries = [
        IncomingEntry(
            entry_id,
            request.source,
            {"status": "archived"} if entry_id in archive_ids else {},
            note=request.notes.get(entry_id),
        )
        for entry_id in stored
    ]
    return sum(
        outcome.outcome in ("updated", "merged")
        for outcome in upsert.upsert_entries(context, entries, dry_run=request.dry_run)
        if outcome.id in archive_ids and stored[outcome.id].entry.status != "archived"
    )


def _import_entries(context: Context, request: ImportRequest) -> list[LineOutcome]:
    lines: list[IncomingEntry | LineOutcome] = []
    incoming_by_id: dict[str, IncomingEntry] = {}
    for line in request.entries:
        try:
            incoming = _build_incoming_entry(context, request, EntryLine.parse(line))
            if incoming_by_id.setdefault(incoming.id, incoming).line_digest != incoming.line_digest:
                raise InvalidParamsError(f"id {incoming.id} is used by an earlier line.")
            lines.append(incoming)
        except (InvalidParamsError, ForbiddenError) as error:
            lines.append(LineOutcome.from_error(error))
    stored = entry_reads.get_records(
        context, [id_ for id_, incoming in incoming_by_id.items() if _can_collide(incoming)]
    )
    entries = [
        _resolve_id_collision(context, incoming, stored.get(id_)) for id_, incoming in incoming_by_id.items()
    ]
    errors = partial_exports.find_omissions(context, entries)
    outcomes = {
        id_: errors[entry.id]
        for id_, entry in zip(incoming_by_id, entries, strict=True)
        if entry.id in errors
    }
    entries = [entry for entry in entries if entry.id not in errors]
    accepted_ids = [id_ for id_ in incoming_by_id if id_ not in outcomes]
    outcomes |= zip(
        accepted_ids, upsert.upsert_entries(context, entries, dry_run=request.dry_run), strict=True
    )
    if not request.dry_run:
        _register_collections(context, entries)
    replies = []
    for parsed in lines:
        outcome = outcomes[parsed.id] if isinstance(parsed, IncomingEntry) else parsed
        is_duplicate = isinstance(parsed, IncomingEntry) and parsed is not incoming_by_id[parsed.id]
        is_unchanged = is_duplicate and outcome.outcome != "failed"
        replies.append(LineOutcome(outcome="unchanged", id=outcome.id) if is_unchanged else outcome)
    return replies


def _register_collections(context: Context, entries: Sequence[IncomingEntry]) -> None:
    """Create the collections of exported notes. Exports of formats 1 and 2 contain none."""
    exported = {entry.id: entry.export.collection for entry in entries if entry.export}
    collections.add_exported_collections(context, filter(None, exported.values()))
    if unregistered_ids := [
        entry.id
        for entry in entries
        if "collection" in entry.fields.get("metadata", {}) and not (entry.note or exported.get(entry.id))
    ]:
        collections.infer_collections(context, entry_reads.get_records(context, unregistered_ids).values())
        note_edits.add_source_digests(context, unregistered_ids)


def _build_incoming_entry(context: Context, request: ImportRequest, line: EntryLine) -> IncomingEntry:
    """Apply the request's author, project and tags to `line`, and derive its id if it has none."""
    fields = entry_factory.extract_entry_fields(line, only_set=True)
    line_digest = hash_values(fields)
    defaults = {"author": request.author} | entry_factory.extract_entry_fields(line)
    if request.project is not None:
        defaults.setdefault("project", request.project)
    if line.project is not None:
        scope.require_project_access(context, line.project)
    if line.rickhouse:
        # An export states every field, so one that it leaves empty was cleared.
        fields = entry_factory.get_empty_values(get_args(Clearable)) | {"version": line.version} | fields
        fields["project"] = fields["project"] or request.project
    elif context.caller.name:
        # Only an export may name another writer, and the history then shows the importing token.
        for name in ("created_by", "last_modified_by"):
            fields.pop(name, None)
            defaults.pop(name, None)
    entry_id = line.id
    if entry_id is None:
        # The id is derived from the line and its default project, so that a second import finds the entry.
        project = scope.resolve_project(context, request.project) if line.project is None else None
        entry_id = derive_id("line", line_digest, *filter(None, [project]))
    if request.tags:
        tags = [*fields.get("tags", ()), *request.tags]
        fields["tags"] = EntryInput.parse({"content": line.content, "tags": tags}).tags
        line_digest = hash_values(line_digest, request.tags)
    return IncomingEntry(
        entry_id,
        request.source,
        fields,
        defaults,
        line_digest,
        export=line.rickhouse,
        is_current=request.is_current,
        default_project=None if line.rickhouse else request.project,
        note=request.notes.get(entry_id),
    )


def _can_collide(incoming: IncomingEntry) -> bool:
    """Whether the id may belong to an unrelated entry.

    Many files number their rows from 1, and two projects may use the same ids.
    """
    has_project = incoming.fields.get("project") or incoming.default_project
    return incoming.id.isdecimal() or bool(has_project and not (incoming.note or incoming.export))


def _resolve_id_collision(context: Context, incoming: IncomingEntry, stored: Record | None) -> IncomingEntry:
    """Return `incoming` with a derived id if its id belongs to an unrelated entry."""
    if stored is None:
        return incoming
    if incoming.id.isdecimal() and not _is_same_numbered_row(context, incoming, stored):
        export_time = incoming.export and incoming.fields.get("created_at")
        qualifier = export_time or incoming.source or incoming.line_digest
    elif not (qualifier := _get_foreign_project(incoming, stored)):
        return incoming
    entry_id = f"{incoming.id[:_ID_PREFIX_LENGTH]}-{hash_values(incoming.id, qualifier)[:_ID_HASH_LENGTH]}"
    renamed = replace(incoming, id=entry_id)
    # One file path may have been imported into several projects, so the derived id can collide too.
    return _resolve_id_collision(context, renamed, entry_reads.get_records(context, [entry_id]).get(entry_id))


def _is_same_numbered_row(context: Context, incoming: IncomingEntry, stored: Record) -> bool:
    """Whether `stored` originates from the same row as `incoming`, whose id is numeric."""
    if stored.imported == incoming.line_digest or all(
        getattr(stored.entry, name) == value for name, value in incoming.mergeable_fields.items()
    ):
        return True
    if incoming.export:
        return three_way_merge.find_shared_version(context, incoming, stored) is not None
    if incoming.fields.get("version", 1) > 1:
        # An export of format 1.
        return bool(incoming.fields.get("created_at") == stored.entry.created_at)
    return bool(incoming.source and stored.upstream and stored.upstream.name == incoming.source)


def _get_foreign_project(incoming: IncomingEntry, stored: Record) -> str | None:
    """Return the row's project if `stored` is another project's entry, which this row may not update."""
    project: str | None = incoming.fields.get("project") or incoming.default_project
    if incoming.export or project == stored.entry.project:
        return None
    if (snapshot := stored.upstream) and snapshot.name == incoming.source:
        # A row may move its own entry, but `--project` does not move it from one project to another.
        previous_project = snapshot.default_project or stored.entry.project
        if "project" in incoming.fields or previous_project in (None, project):
            return None
    return project


def _import_relations(context: Context, lines: Sequence[Any]) -> list[LineOutcome]:
    parsed: list[Relation | InvalidParamsError] = []
    for line in lines:
        try:
            parsed.append(RelationLine.parse(line).to_relation())
        except InvalidParamsError as error:
            parsed.append(error)
    write_outcomes = iter(
        relation_writes.upsert_relations(
            context,
            [relation for relation in parsed if isinstance(relation, Relation)],
            relation_writes.merge_imported_relation,
        )
    )
    outcomes = []
    for relation in parsed:
        if isinstance(relation, InvalidParamsError):
            outcomes.append(LineOutcome.from_error(relation))
        elif (outcome := next(write_outcomes)) == "failed":
            outcomes.append(
                LineOutcome.from_error(
                    NotFoundError(f"{relation.from_id} or {relation.to_id} does not exist.")
                )
            )
        else:
            outcomes.append(LineOutcome(outcome=outcome, id=relation.id))
    return outcomes


def _remove_stale_note_links(context: Context, targets: Mapping[str, list[str]]) -> None:
    """Delete each note's imported links to entries that `targets` no longer lists for it."""
    transactions = [
        [RelationChange(relation, None)]
        for note_id, relations in relation_reads.get_relations_by_entry(context, targets).items()
        for relation in relations
        if relation.from_id == note_id
        and relation.origin == "notes"
        and relation.to_id not in targets[note_id]
    ]
    entry_writes.commit_transactions(context, transactions)
