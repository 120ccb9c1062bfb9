"""Proposals: a source's text that conflicts with an edit in the store, queued for review as an entry.

A proposal's `upstream` snapshot is its merge base. It differs from the proposal only in the undecided hunks.
"""

from dataclasses import dataclass

from rickhouse.domain.entry import Entry
from rickhouse.domain.records import Change, Record, RelationChange
from rickhouse.domain.relation import Decision, Relation
from rickhouse.domain.revision import SourceSnapshot
from rickhouse.operations.context import Context
from rickhouse.operations.repository import (
    entry_factory,
    entry_reads,
    entry_versions,
    entry_writes,
    relation_reads,
    retry,
    scope,
)
from rickhouse.operations.sync.three_way_merge import load_snapshot
from rickhouse.text.merge import merge_texts

_SNAPSHOT_NAME = "merge base"
# After these decisions, a proposal remains as a separate active entry.
_RETAINING_DECISIONS = ("related", "duplicate")


@dataclass(frozen=True)
class ContentMerge:
    content: str
    has_conflicts: bool
    # The changes that create, update or withdraw the entry's proposal.
    changes: list[Change]


def get_proposal_pairs(context: Context, entry_id: str) -> list[Relation]:
    """Return the relations from proposals, pending or decided, to `entry_id`."""
    relations = relation_reads.get_relations_by_entry(context, [entry_id])[entry_id]
    return [pair for pair in relations if pair.origin == "source" and pair.to_id == entry_id]


def merge_content(
    context: Context, stored: Entry, base: Entry | None, theirs: Entry, project: str | None
) -> ContentMerge:
    """Apply the source's non-conflicting hunks to `stored`, and propose the others in `project`."""
    pair, proposal = _find_pending_proposal(context, stored.id)
    base_text = base.content if base else None
    if proposal and base and proposal.entry.content == base.content:
        # The hunks that await review have not been merged yet, so they keep their older base.
        base_text = _load_base_text(context, proposal)
    if base_text is None:
        content, pending_base, has_conflicts = stored.content, None, stored.content != theirs.content
    else:
        merge = merge_texts(base_text, stored.content, theirs.content)
        content, pending_base, has_conflicts = merge.ours, merge.pending_base, merge.has_conflicts

    changes: list[Change] = []
    if has_conflicts:
        # The proposal's readers can export its merge base, which may be another project's text.
        base_entries = filter(None, (base, proposal.entry if proposal else None))
        if not all(scope.can_copy_text(source.project, project) for source in base_entries):
            pending_base = None
        entry = _build_proposal(context, proposal, stored, theirs, project)
        changes = [
            entry_writes.build_entry_change(
                context, proposal, entry, upstream=_build_snapshot(entry, pending_base)
            )
        ]
        changes += [] if pair else [RelationChange(None, _build_pair(entry.id, stored.id))]
    elif pair and proposal:
        archived = entry_factory.update_entry_fields(context, proposal.entry, {"status": "archived"})
        withdrawn = pair.with_decision("reject", links=False)
        changes = [
            entry_writes.build_entry_change(context, proposal, archived),
            RelationChange(pair, withdrawn),
        ]
    return ContentMerge(content, has_conflicts, changes)


def _find_pending_proposal(context: Context, entry_id: str) -> tuple[Relation | None, Record | None]:
    pairs = {pair.from_id: pair for pair in get_proposal_pairs(context, entry_id) if pair.is_pending}
    records = entry_reads.get_records(context, pairs).values()
    unarchived = (record for record in records if record.entry.status != "archived")
    proposal = max(unarchived, key=lambda record: record.entry.creation_sort_key, default=None)
    return (pairs[proposal.entry.id], proposal) if proposal else (None, None)


def _build_proposal(
    context: Context, previous: Record | None, stored: Entry, theirs: Entry, project: str | None
) -> Entry:
    # The source's metadata is omitted, since it identifies the note or the chunk.
    fields = theirs.model_dump(include={"content", "entry_type", "source", "author", "tags"}) | {
        "project": project,
        "status": "pending_review",
        "metadata": {"title": f"{stored.title} (from its source)"},
    }
    return (
        entry_factory.update_entry_fields(context, previous.entry, fields)
        if previous
        else entry_factory.create_entry(context, fields)
    )


def _build_snapshot(proposal: Entry, base_text: str | None) -> SourceSnapshot | None:
    if base_text is None:
        return None
    delta = entry_versions.compute_delta(proposal, proposal.model_copy(update={"content": base_text}))
    return SourceSnapshot(name=_SNAPSHOT_NAME, version=proposal.version, delta=delta)


def _load_base_text(context: Context, proposal: Record) -> str | None:
    base = proposal.upstream and load_snapshot(context, proposal, proposal.upstream)
    return base.content if base else None


def preview_resolutions(context: Context, proposal: Record, target: Record) -> tuple[str, str]:
    """Return the text of `target` after `reject`, and after `accept`."""
    stored_text, proposed_text = target.entry.content, proposal.entry.content
    if (base_text := _load_base_text(context, proposal)) is None:
        return stored_text, proposed_text
    merge = merge_texts(base_text, stored_text, proposed_text)
    # Format 2 left the non-conflicting hunks in the proposal, under a snapshot with no name.
    has_unmerged_hunks = proposal.upstream and proposal.upstream.name != _SNAPSHOT_NAME
    can_copy = scope.can_copy_text(proposal.entry.project, target.entry.project)
    return merge.ours if has_unmerged_hunks and can_copy else stored_text, merge.theirs


def resolve_proposal(context: Context, pair: Relation, decision: Decision) -> list[Change]:
    """Return the changes that apply `decision`.

    Accepting edits the target entry, so that it keeps its id, its project and its links.
    """
    proposal = entry_reads.require_record(context, pair.from_id, include_archived=True)
    target = entry_reads.require_record(context, pair.to_id, include_archived=True)
    status = "active" if decision in _RETAINING_DECISIONS else "archived"
    changes: list[Change] = [
        entry_writes.build_entry_change(
            context, proposal, entry_factory.update_entry_fields(context, proposal.entry, {"status": status})
        )
    ]
    rejected_text, accepted_text = preview_resolutions(context, proposal, target)
    text = accepted_text if decision in ("accept", "supersedes") else rejected_text
    if text != target.entry.content:
        changes.append(
            entry_writes.build_entry_change(
                context, target, entry_factory.replace_entry_content(context, target.entry, text)
            )
        )
    return changes


@retry.retry_on_contention
def restrict_proposals(context: Context, before: Entry, after: Entry) -> None:
    """If a team-wide entry has moved into a project, move the copies of its text in its proposals too."""
    if before.project or not after.project:
        return
    pairs = get_proposal_pairs(context, after.id)
    records = entry_reads.get_records(
        context, [pair.from_id for pair in pairs if pair.decision not in _RETAINING_DECISIONS]
    )
    entry_writes.commit_all(
        context,
        [
            [
                entry_writes.build_entry_change(
                    context,
                    record,
                    entry_factory.update_entry_fields(context, record.entry, {"project": after.project}),
                )
            ]
            for record in records.values()
            if not record.entry.project
        ],
    )


def transfer_proposals(context: Context, entry_id: str, successor_id: str) -> list[Change]:
    """Move an entry's pending proposals to its correction."""
    return [
        change
        for pair in get_proposal_pairs(context, entry_id)
        if pair.is_pending
        for change in (
            RelationChange(pair, None),
            RelationChange(None, _build_pair(pair.from_id, successor_id)),
        )
    ]


def _build_pair(proposal_id: str, entry_id: str) -> Relation:
    return Relation.from_endpoints(
        proposal_id, entry_id, "supersedes", origin="source", review_status="pending", suggestion_score=1.0
    )
