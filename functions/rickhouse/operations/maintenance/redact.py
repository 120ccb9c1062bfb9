"""`redact`: replace a string in every entry, revision, source snapshot and relation.

Each call is one bounded step. Steps are idempotent, so an interrupted run resumes from its cursor or
from the start. The last step removes the replaced data from the store's and the index's files.
"""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any, Self

from pydantic import BaseModel

from rickhouse.domain.auth import Scope
from rickhouse.domain.entry import Entry
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.domain.fields import normalize_tag
from rickhouse.domain.note import NOTE_METADATA_KEYS
from rickhouse.domain.records import Record, RelationChange
from rickhouse.domain.relation import Relation
from rickhouse.messages.redact import Occurrence, RedactReply, RedactRequest, UnchangeableField
from rickhouse.operations.context import Context
from rickhouse.operations.maintenance import redacted_pairs
from rickhouse.operations.repository import (
    entry_reads,
    entry_versions,
    entry_writes,
    indexing,
    relation_reads,
    removals,
    retry,
)
from rickhouse.operations.repository.history_rewrite import Rewrite, plan_rewrite
from rickhouse.text.redaction import choose_marker, redact_value

# A step starts no write after this timeout, so that it ends within API Gateway's 29-second limit.
_STEP_SECONDS = 8.0
_ENTRIES_PER_PAGE = 25
_PAGES_PER_STEP = 80
_RELATIONS_PER_WRITE = 100
_SCAN_PREFIX, _PURGE_CURSOR = "scan:", "purge"
_ENTRY_FIELDS = ("content", "author", "created_by", "last_modified_by", "session_id")
_WRITTEN_FIELDS = ("by", "via", "action", "carried_by")


@dataclass(frozen=True)
class _Redactor:
    """A `history_rewrite.Transform` that replaces `text` with `marker` in the versions within `scope`."""

    text: str
    marker: str
    scope: Scope
    # The (text, marker) pairs to replace in tags.
    tag_replacements: Sequence[tuple[str, str]]
    # The metadata keys that identify a note's file. Every write restores them from `Record.note`.
    protected_keys: Collection[str] = ()

    def with_protected_keys(self, record: Record) -> Self:
        return replace(self, protected_keys=NOTE_METADATA_KEYS if record.note else ())

    def rewrite_version(self, version: entry_versions.EntryVersion) -> entry_versions.EntryVersion:
        if not self.scope.includes_project(version.entry.project):
            return version
        written = self.redact_fields(version.written, _WRITTEN_FIELDS)
        return entry_versions.EntryVersion(self.rewrite_snapshot(version.entry), written)

    def rewrite_snapshot(self, snapshot: Entry) -> Entry:
        if not self.scope.includes_project(snapshot.project):
            return snapshot
        tags = snapshot.tags
        for text, marker in self.tag_replacements:
            tags = redact_value(tags, text, marker)
        protected_metadata = {
            key: value for key, value in snapshot.metadata.items() if key in self.protected_keys
        }
        editable_metadata = {
            key: value for key, value in snapshot.metadata.items() if key not in protected_metadata
        }
        metadata = redact_value(editable_metadata, self.text, self.marker)
        changed_fields: dict[str, Any] = (
            {} if metadata == editable_metadata else {"metadata": metadata | protected_metadata}
        )
        changed_fields |= {} if tags == snapshot.tags else {"tags": list(dict.fromkeys(tags))}
        redacted = self.redact_fields(snapshot, _ENTRY_FIELDS)
        return redacted.model_copy(update=changed_fields) if changed_fields else redacted

    def redact_relation(self, relation: Relation) -> Relation:
        redacted = self.redact_fields(relation, ("metadata", "targets"))
        for name, field_names in (("ruling", ("by", "reasoning")), ("finding", ("reasoning",))):
            if (model := getattr(relation, name)) and (
                redacted_model := self.redact_fields(model, field_names)
            ) != model:
                redacted = redacted.model_copy(update={name: redacted_model})
        return redacted

    def redact_fields[Model: BaseModel](self, model: Model, names: Iterable[str]) -> Model:
        values = {name: redact_value(getattr(model, name), self.text, self.marker) for name in names}
        changed = {name: value for name, value in values.items() if value != getattr(model, name)}
        return model.model_copy(update=changed) if changed else model


def redact_text(context: Context, request: RedactRequest) -> RedactReply:
    """Run one step. The caller repeats the request with the reply's `cursor` until that is None."""
    if (marker := choose_marker(request.text)) is None:
        raise InvalidParamsError("text overlaps every redaction marker. Give a longer or shorter string.")
    tag_replacements = _list_tag_replacements(request.text, marker)
    redactor = _Redactor(request.text, marker, context.caller.scope, tag_replacements)
    step = _RedactionStep(context, redactor, dry_run=request.dry_run)
    if request.cursor == _PURGE_CURSOR and not request.dry_run:
        indexing.purge_replaced_data(context)
    elif request.cursor is None or request.cursor.startswith(_SCAN_PREFIX):
        step.reply.cursor = step.scan_pages((request.cursor or "").removeprefix(_SCAN_PREFIX) or None)
    else:
        raise InvalidParamsError("cursor must be the one that the previous step returned.")
    return step.reply


def _list_tag_replacements(text: str, marker: str) -> list[tuple[str, str]]:
    """Tags are stored normalized, so the normalized form of `text` is replaced too, if it has one."""
    replacements = [(text, marker)]
    with suppress(ValueError):
        if tag_marker := choose_marker(tag := normalize_tag(text)):
            replacements.append((tag, tag_marker))
    return replacements


class _RedactionStep:
    """One time-limited part of the scan, which accumulates its results in `reply`."""

    def __init__(self, context: Context, redactor: _Redactor, *, dry_run: bool) -> None:
        self._context, self._redactor, self._dry_run = context, redactor, dry_run
        self._deadline = time.monotonic() + _STEP_SECONDS
        self.reply = RedactReply(
            marker=redactor.marker,
            entry_ids=[],
            revision_count=0,
            relation_count=0,
            sources=[],
            unchangeable=[],
            cursor=None,
        )

    def scan_pages(self, cursor: str | None) -> str | None:
        """Process pages from the store's `cursor`, and return the cursor of the next step."""
        for _ in range(_PAGES_PER_STEP):
            records, next_cursor = entry_reads.scan_records(self._context, cursor, _ENTRIES_PER_PAGE)
            if not self._redact_page(records):
                break
            if (cursor := next_cursor) is None:
                return None if self._dry_run else _PURGE_CURSOR
            if time.monotonic() > self._deadline:
                break
        return _SCAN_PREFIX + (cursor or "")

    def _redact_page(self, records: Sequence[Record]) -> bool:
        """Redact `records`, returning False on timeout. The next step then repeats the page."""
        ids = [record.entry.id for record in records]
        for record in records:
            self._report_unchangeable(record)
            # Planning from the scanned record avoids a second read of entries with no occurrence.
            if self._plan_rewrite(record):
                while self._redact_versions(record) and not self._dry_run:
                    if time.monotonic() > self._deadline:
                        return False
        relations_by_entry = relation_reads.get_relations_by_entry(self._context, ids)
        matching_ids = [
            relation.id
            for entry_id, relations in relations_by_entry.items()
            for relation in relations
            if relation.from_id == entry_id and self._redactor.redact_relation(relation) != relation
        ]
        for relation_ids in batched(matching_ids, _RELATIONS_PER_WRITE, strict=False):
            self._redact_relations(relation_ids)
            if not self._dry_run and time.monotonic() > self._deadline:
                return False
        if not self._dry_run:
            # An interrupted run may have left pairs suspended.
            redacted_pairs.resume_pairs(self._context, ids)
            self._update_index(ids)
        return True

    def _plan_rewrite(self, record: Record) -> Rewrite | None:
        return plan_rewrite(
            self._context, record, self._redactor.with_protected_keys(record), bounded=not self._dry_run
        )

    @retry.retry_on_contention
    def _redact_versions(self, scanned_record: Record) -> bool:
        """Apply one rewrite, and return whether there was one."""
        entry_id = scanned_record.entry.id
        record = (
            scanned_record
            if self._dry_run
            else entry_reads.get_records(self._context, [entry_id]).get(entry_id)
        )
        rewrite = record and self._plan_rewrite(record)
        if not (record and rewrite):
            return False
        if not self._dry_run:
            redacted_pairs.commit_with_pairs(
                self._context, rewrite.change, self._redactor.text, self._redactor.marker
            )
        self._report_entry(entry_id)
        self.reply.revision_count += rewrite.version_count
        if rewrite.changes_snapshot:
            self._report_source(record)
        return True

    @retry.retry_on_contention
    def _redact_relations(self, relation_ids: Collection[str]) -> None:
        changes = [
            RelationChange(relation, redacted)
            for relation in relation_reads.get_relations_by_id(self._context, relation_ids).values()
            if (redacted := self._redactor.redact_relation(relation)) != relation
        ]
        if not self._dry_run:
            entry_writes.commit_all(self._context, [[change] for change in self._attach_removals(changes)])
        self.reply.relation_count += len(changes)
        for change in changes:
            self._report_entry(change.relation.from_id)

    def _attach_removals(self, changes: Sequence[RelationChange]) -> list[RelationChange]:
        """Add a removal to each change whose `from_id` has none from this step.

        The changes of one entry share a removal, so that it is stored once if any of them is applied.
        """
        relations = [change.relation for change in changes]
        endpoint_ids = {id_ for relation in relations for id_ in (relation.from_id, relation.to_id)}
        entries = entry_reads.get_entries(self._context, endpoint_ids)
        target_projects: dict[str, list[str | None]] = defaultdict(list)
        for relation in relations:
            if {relation.from_id, relation.to_id} <= entries.keys():
                target_projects[relation.from_id].append(entries[relation.to_id].project)
        removal_by_id = {
            id_: removals.build_removal(self._context, entries[id_], projects)
            for id_, projects in target_projects.items()
            if id_ not in self.reply.entry_ids
        }
        return [replace(change, removal=removal_by_id.get(change.relation.from_id)) for change in changes]

    def _update_index(self, ids: Collection[str]) -> None:
        """Index the entries with queued events. A commit tolerates an index failure, but a purge cannot."""
        queued_ids = [event.entry_id for event in self._context.backend.outbox.get_queued_events(ids)]
        if records := list(entry_reads.get_records(self._context, queued_ids).values()):
            for generation in self._context.index_state.generations:
                indexing.index_records(self._context, generation, records, {})

    def _report_entry(self, entry_id: str) -> None:
        if entry_id not in self.reply.entry_ids:
            self.reply.entry_ids.append(entry_id)

    def _report_source(self, record: Record) -> None:
        entry_id, source = record.entry.id, record.upstream and record.upstream.name
        if record.note:
            source = f"{record.note.collection}/{record.note.path}"
        # A proposal's snapshot is its merge base, and names no file.
        relations = relation_reads.get_relations_by_entry(self._context, [entry_id])[entry_id]
        is_proposal = any(
            relation.origin == "source" and relation.from_id == entry_id for relation in relations
        )
        if source and not is_proposal and source not in self.reply.sources:
            self.reply.sources.append(source)

    def _report_unchangeable(self, record: Record) -> None:
        """Report occurrences in the fields that redaction cannot change: id, project and source."""
        upstream, projects = record.upstream, set[str | None]()
        sources = [
            upstream and upstream.name,
            *(record.note.model_dump(mode="json").values() if record.note else ()),
        ]
        for entry, _ in entry_versions.iter_visible_versions(self._context, record):
            projects.add(entry.project)
            sources += map(entry.metadata.get, NOTE_METADATA_KEYS) if record.note else ()
        values: dict[UnchangeableField, object] = {
            "id": record.entry.id,
            "project": [*projects, upstream and upstream.default_project],
            "source": sources,
        }
        self.reply.unchangeable += [
            Occurrence(entry_id=record.entry.id, field=name)
            for name, value in values.items()
            if redact_value(value, self._redactor.text, self._redactor.marker) != value
        ]
