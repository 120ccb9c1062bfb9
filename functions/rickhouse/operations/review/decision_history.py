"""Lookup of the entry versions that a review decision wrote, and the `undo` action that reverts them."""

from dataclasses import replace
from itertools import pairwise, takewhile
from typing import NamedTuple

from rickhouse.domain.entry import Entry
from rickhouse.domain.errors import ConflictError, InvalidParamsError, NotFoundError
from rickhouse.domain.note import without_note_keys
from rickhouse.domain.records import EntryChange, Record, RelationChange
from rickhouse.domain.relation import Relation, ReviewDecision
from rickhouse.domain.revision import REVIEW_ACTION_PREFIX, UNDO_ACTION
from rickhouse.domain.timestamps import get_current_time, parse_instant
from rickhouse.messages.relations import RelationsReply, RelationsRequest
from rickhouse.operations.context import Context
from rickhouse.operations.repository import (
    entry_factory,
    entry_reads,
    entry_versions,
    entry_writes,
    relation_reads,
    relation_writes,
    retry,
)
from rickhouse.text.merge import merge_texts


class Effect(NamedTuple):
    """An entry's current record, and its versions before and after a decision."""

    record: Record
    before: Entry
    after: Entry


def require_pair(context: Context, request: RelationsRequest) -> tuple[Relation, Record, Record]:
    """Return the pair `request.relation_id` and its source and target records, or raise `NotFoundError`."""
    pair_id = str(request.relation_id)
    pair = relation_reads.get_relations_by_id(context, [pair_id]).get(pair_id)
    records = entry_reads.get_records(context, [pair.from_id, pair.to_id]) if pair else {}
    if pair and {pair.from_id, pair.to_id} <= records.keys():
        source, target = records[pair.from_id], records[pair.to_id]
        if is_decision_visible(context, pair, source, target):
            return pair, source, target
    raise NotFoundError(f"relation_id: pair {request.relation_id} does not exist, or was withdrawn.")


def is_decision_visible(context: Context, pair: Relation, *records: Record) -> bool:
    """Return whether the caller may read every version that the pair's decision was based on or wrote."""
    if not (pair.ruling and context.caller.scope.is_limited):
        return True
    entries = [get_reviewed_record(context, pair, record).entry for record in records]
    entries += [effect.after for effect in find_effects(context, pair, *records)]
    return all(context.caller.scope.includes_project(entry.project) for entry in entries)


def get_reviewed_record(context: Context, pair: Relation, record: Record) -> Record:
    """Return `record` as of the decision. Ignores the caller's scope: see `is_decision_visible`."""
    if pair.ruling:
        for version in entry_versions.iter_all_versions(context, record):
            if version.written.at <= pair.ruling.at:
                return replace(record, entry=version.entry, written=version.written)
    return record


def find_effects(context: Context, pair: Relation, *records: Record) -> list[Effect]:
    """Return the changes that the decision made to `records`. Ignores scope: see `is_decision_visible`."""
    assert pair.ruling
    decided_at = pair.ruling.at
    return [
        Effect(record, before.entry, after.entry)
        for record in records
        for after, before in takewhile(
            lambda versions: versions[0].written.at >= decided_at,
            pairwise(entry_versions.iter_all_versions(context, record)),
        )
        if after.written.action == REVIEW_ACTION_PREFIX + pair.id
    ]


def find_link_claims(context: Context, link: Relation) -> dict[str, ReviewDecision]:
    """Return the decisions that created `link` or depend on it, by pair id."""
    return {
        pair.id: pair.ruling
        for pair in relation_reads.get_relations_by_entry(context, [link.from_id])[link.from_id]
        if pair.ruling
        and pair.get_other_id(link.from_id) == link.to_id
        and (link.id in (pair.id, pair.ruling.link_id) or pair.decision == link.relation_type)
    }


@retry.retry_on_contention
def undo_decision(context: Context, request: RelationsRequest) -> RelationsReply:
    """Reopen the pair and revert the decision's changes. Edits made since the decision are preserved."""
    pair, source, target = require_pair(context, request)
    if (review_decision := pair.ruling) is None:
        raise InvalidParamsError("relation_id has no decision to undo. `list_decisions` shows those that do.")
    if request.decided_at and parse_instant(request.decided_at) != review_decision.at:
        raise ConflictError(
            f"decided_at: the current decision is `{pair.decision}` by {review_decision.by} at "
            f"{review_decision.at.isoformat()}, not one at {request.decided_at}. Call `list_decisions` again."
        )
    context = replace(context, action=UNDO_ACTION)
    reopened_pair, relation_changes = build_reopening_changes(context, pair)
    entry_changes = [
        _revert_effect(context, effect) for effect in find_effects(context, pair, source, target)
    ]
    retry.raise_if_not_applied(entry_writes.embed_and_commit(context, [[*relation_changes, *entry_changes]]))
    relation_writes.delete_linked_suggestions(context, [reopened_pair])
    return RelationsReply(
        action=request.action,
        relation_id=pair.id,
        from_id=pair.from_id,
        to_id=pair.to_id,
        decision=pair.decision,
        decided_at=review_decision.at,
        decided_by=review_decision.by,
    )


def build_reopening_changes(context: Context, pair: Relation) -> tuple[Relation, list[RelationChange]]:
    """Return `pair` as pending, and the changes that store it and remove the link that its decision made."""
    assert pair.ruling
    reset_fields = {"decision": None, "ruling": None, "reviewed_at": get_current_time()}
    reopened_pair = pair.model_copy(update=reset_fields | {"review_status": "pending"})
    pair_changes = [
        RelationChange(pair, reopened_pair),
        *relation_writes.build_equivalent_pair_deletions(context, reopened_pair),
    ]
    # Unlike a deletion, a tombstone is exported, and overrides the link in an older export.
    link_ids = [pair.ruling.link_id] if pair.ruling.link_id else []
    tombstones = [
        RelationChange(link, link.model_copy(update=reset_fields | {"review_status": "rejected"}))
        for link in relation_reads.get_relations_by_id(context, link_ids).values()
        if find_link_claims(context, link).keys() <= {pair.id}
    ]
    return reopened_pair, [*pair_changes, *tombstones]


def _revert_effect(context: Context, effect: Effect) -> EntryChange:
    """Return the change that reverts `effect`, or raise `ConflictError` if a later edit overlaps it."""
    current, before, after = effect.record.entry, effect.before, effect.after
    if effect.record.note:
        # Imports change these keys independently of decisions, and `build_entry_change` sets them again.
        current, before, after = map(without_note_keys, (current, before, after))
    fields = {
        name: getattr(before, name)
        for name in entry_factory.EDITABLE_FIELDS
        if name != "content" and getattr(before, name) != getattr(after, name)
    }
    conflicting_fields = [
        name for name in fields if getattr(current, name) not in (fields[name], getattr(after, name))
    ]
    merged = merge_texts(after.content, current.content, before.content, by_sentence=True)
    if merged.has_conflicts:
        conflicting_fields.append("content")
    if conflicting_fields:
        raise ConflictError(
            f"The {' and '.join(conflicting_fields)} of entry {current.id} changed after the decision, "
            "so it cannot be undone. Read its history, and `revert` or `update` it."
        )
    reverted_entry = entry_factory.update_entry_fields(context, current, fields | {"content": merged.ours})
    return entry_writes.build_entry_change(context, effect.record, reverted_entry)
