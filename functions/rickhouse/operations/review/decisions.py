"""The `resolve_candidate` action. A decision changes only the two entries of its pair."""

from dataclasses import replace

from rickhouse.domain.errors import ConflictError, InvalidParamsError
from rickhouse.domain.records import Change, ConditionCheck, EntryChange, Record, RelationChange
from rickhouse.domain.relation import Decision, Relation, ReviewDecision
from rickhouse.domain.revision import REVIEW_ACTION_PREFIX
from rickhouse.domain.timestamps import get_current_time
from rickhouse.messages.relations import Candidate, RelationsReply, RelationsRequest
from rickhouse.operations.context import Context
from rickhouse.operations.dedup import queue_cleanup, review_queue
from rickhouse.operations.repository import (
    entry_factory,
    entry_reads,
    entry_versions,
    entry_writes,
    relation_reads,
    retry,
    scope,
)
from rickhouse.operations.repository.relation_writes import delete_linked_suggestions, merge_relation
from rickhouse.operations.review import candidates, decision_history
from rickhouse.operations.sync import proposals
from rickhouse.text.sentences import find_sentence, split_sentences


@retry.retry_on_contention
def resolve_candidate(context: Context, request: RelationsRequest) -> RelationsReply:
    """Apply `request.decision` to a pair in one transaction. Repeating a decision changes nothing."""
    pair, source, target = decision_history.require_pair(context, request)
    if pair.ruling and request.decision in ("accept", pair.decision) and not request.keep:
        reply = _build_reply(context, request, pair)
        reply.already_decided, reply.decided_by = True, pair.ruling.by
        return reply
    _require_undecided(pair)
    entry_versions.require_version(source, request.from_version, "from_version")
    entry_versions.require_version(target, request.to_version, "to_version")
    if not candidates.is_open(pair, source, target):
        raise ConflictError(
            "An entry of the pair is archived, expired or in another project, or no longer contains its "
            "sentence. Call `list_candidates` again."
        )
    candidate = candidates.build_candidate(context, pair, source, target)
    decision = _select_decision(request, pair, candidate)
    review_decision = ReviewDecision(at=get_current_time(), by=context.caller.name or context.user)
    context = replace(context, action=REVIEW_ACTION_PREFIX + pair.id)

    retained, stale = source, target
    changes: list[Change] = []
    if pair.origin == "source":
        changes += proposals.resolve_proposal(context, pair, decision)
    elif decision in ("supersedes", "edit"):
        if _select_retained_id(request, candidate) == pair.to_id:
            retained, stale = target, source
        changes.append(
            _archive_entry(context, candidate, stale)
            if decision == "supersedes"
            else _replace_stale_sentence(context, request, pair, candidate, retained, stale)
        )
    changed_ids = {change.event.entry_id for change in changes if isinstance(change, EntryChange)}
    changes += [ConditionCheck(record) for record in (source, target) if record.entry.id not in changed_ids]

    # If the pair already has the type and direction of the decided link, it becomes that link.
    is_link = (decision == "accept" and pair.origin != "source") or (
        decision == pair.relation_type and retained is source
    )
    if not is_link and decision in ("supersedes", "duplicate", "related"):
        link = Relation.from_endpoints(retained.entry.id, stale.entry.id, decision)
        stored_link = relation_reads.get_relations_by_id(context, [link.id]).get(link.id)
        link_decisions = decision_history.find_link_claims(context, link).values()
        link = merge_relation(stored_link, link)
        # A link that exists independently of any decision must survive `undo`.
        if not (stored_link and stored_link.is_link) or any(
            earlier.link_id == link.id for earlier in link_decisions
        ):
            review_decision = review_decision.model_copy(update={"link_id": link.id})
            link = link.model_copy(update={"reviewed_at": review_decision.at})
        changes.append(RelationChange(stored_link, link))
    decided_pair = pair.with_decision(decision, links=is_link).model_copy(
        update={"ruling": review_decision, "reviewed_at": None}
    )
    retry.raise_if_not_applied(
        entry_writes.embed_and_commit(context, [[RelationChange(pair, decided_pair), *changes]])
    )
    delete_linked_suggestions(context, [decided_pair])
    if decision in ("supersedes", "edit"):
        _queue_remaining_conflicts(context, pair, retained, stale)
    return _build_reply(context, request, decided_pair)


def _require_undecided(pair: Relation) -> None:
    if pair.is_pending or pair.is_automatic:
        return
    if pair.ruling:
        raise InvalidParamsError(
            f"relation_id is already decided: `{pair.decision}` by {pair.ruling.by} at "
            f"{pair.ruling.at.isoformat()}. `undo` reopens the decision."
        )
    raise InvalidParamsError(
        "relation_id is already decided, or is not a review pair. `undo` reopens a decision."
    )


def _select_decision(request: RelationsRequest, pair: Relation, candidate: Candidate) -> Decision:
    """Resolve `request.decision` to the decision to apply. `accept` selects the suggested action."""
    if request.decision == "edit" and not pair.finding:
        raise InvalidParamsError(
            "decision: `edit` requires two conflicting sentences, and this pair has none."
        )
    if pair.origin == "source" and request.keep and request.decision in ("accept", "supersedes"):
        return "accept" if _select_retained_id(request, candidate) == pair.from_id else "reject"
    if pair.origin == "source" and request.decision == "supersedes":
        return "accept"
    if decision := candidate.suggested_action if request.decision == "accept" else request.decision:
        return decision
    if pair.origin == "source":
        reason = "the proposed text is in another project"
    elif candidate.newer_id is None:
        reason = "it is not known which is newer"
    else:
        reason = "the newer text is in another project or cannot replace the older one word for word"
    raise InvalidParamsError(
        f"decision: nothing is suggested, since {reason}. Pass another decision, and `keep`.",
        {"field": "decision"},
    )


def _select_retained_id(request: RelationsRequest, candidate: Candidate) -> str:
    """Return the id of the entry to retain: `request.keep`, or else the newer entry."""
    retained_id = request.keep or candidate.newer_id
    if not retained_id or retained_id not in (candidate.from_id, candidate.to_id):
        reason = "" if request.keep else "It is not known which is newer. "
        raise InvalidParamsError(
            f"{reason}keep must be {candidate.from_id} or {candidate.to_id}.", {"field": "keep"}
        )
    return retained_id


def _archive_entry(context: Context, candidate: Candidate, stale: Record) -> EntryChange:
    if stale.entry.id not in candidate.archivable:
        raise InvalidParamsError(
            f"decision: entry {stale.entry.id} has text that the kept entry does not cover, so `supersedes` "
            "cannot archive it. Decide `edit` to replace one sentence, or change the entry with `update`.",
            {"field": "decision"},
        )
    return entry_writes.build_entry_change(
        context, stale, entry_factory.update_entry_fields(context, stale.entry, {"status": "archived"})
    )


def _replace_stale_sentence(
    context: Context,
    request: RelationsRequest,
    pair: Relation,
    candidate: Candidate,
    retained: Record,
    stale: Record,
) -> EntryChange:
    """Return the change that replaces the stale sentence with `request.text` or the suggested rewording."""
    stale_side = candidate.from_entry if stale.entry.id == pair.from_id else candidate.to_entry
    if (text := request.text or stale_side.rewording) is None:
        reason = (
            "the kept sentence cannot replace the other word for word"
            if scope.can_copy_text(retained.entry.project, stale.entry.project)
            else f"the kept sentence belongs to project {retained.entry.project} "
            f"and entry {stale_side.id} does not"
        )
        raise InvalidParamsError(f"text is required, since {reason}.", {"field": "text"})
    sentence = find_sentence(stale.entry.content, pair.get_sentence_key(stale_side.id))
    assert sentence, "`is_open` verified that the sentence exists."
    if text.split() == sentence.text.split():
        raise InvalidParamsError(
            "text equals the sentence that it would replace. Change the sentence, or dismiss the pair.",
            {"field": "text"},
        )
    content = stale.entry.content[: sentence.start] + text + stale.entry.content[sentence.end :]
    return entry_writes.build_entry_change(
        context, stale, entry_factory.replace_entry_content(context, stale.entry, content)
    )


def _queue_remaining_conflicts(context: Context, pair: Relation, retained: Record, stale: Record) -> None:
    """Queue other occurrences of the stale sentence for review, in its own entry and in other entries."""
    stale_sentence = find_sentence(stale.entry.content, pair.get_sentence_key(stale.entry.id))
    retained_key = pair.get_sentence_key(retained.entry.id)
    entry = entry_reads.get_entries(context, [stale.entry.id]).get(stale.entry.id)
    if not (stale_sentence and retained_key and entry):
        return
    # The judge would skip this entry, because it now contains the retained sentence.
    if occurrence := next(
        (sentence for sentence in split_sentences(entry.content) if sentence.plain == stale_sentence.plain),
        None,
    ):
        review_queue.enqueue_pair(
            context,
            review_queue.ReviewPair(retained.entry, entry, pair.queue_score, (retained_key, occurrence.key)),
        )
    queue_cleanup.requeue_sentences(context, [pair], {retained.entry.id: retained})
    context.after_write()


def _build_reply(context: Context, request: RelationsRequest, pair: Relation) -> RelationsReply:
    assert pair.ruling
    reply = RelationsReply(
        action=request.action, relation_id=pair.id, decision=pair.decision, decided_at=pair.ruling.at
    )
    if pair.decision == "reject":
        reply.removed = True
    else:
        reply.promoted, reply.from_id, reply.to_id = True, pair.from_id, pair.to_id
        if pair.decision != "edit":
            reply.relation_type = pair.relation_type if pair.decision == "accept" else pair.decision
    records = entry_reads.get_records(context, [pair.from_id, pair.to_id]).values()
    for _, before, after in decision_history.find_effects(context, pair, *records):
        if before.content != after.content:
            reply.edited_entry_id = after.id
        elif pair.decision == "supersedes":
            reply.archived_entry_id = after.id
            reply.from_id, reply.to_id = pair.get_other_id(after.id), after.id
    return reply
