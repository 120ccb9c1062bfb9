"""Moving review pairs to the keys of their redacted sentences.

A pair refers to its sentences by hash. With the old key, a decision no longer covers its sentences, and a
write event deletes a pending pair as stale. So pairs are updated in the transaction that rewrites the entry.
Those that do not fit are updated before it, while the old text still exists, and the pending ones among them
are suspended until `resume_pairs` finds their sentences.
"""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain

from rickhouse.domain.records import EntryChange, Record, RelationChange
from rickhouse.domain.relation import Relation
from rickhouse.operations.context import Context
from rickhouse.operations.repository import (
    entry_reads,
    entry_versions,
    entry_writes,
    relation_reads,
    retry,
    scope,
)
from rickhouse.text.sentences import Sentence, find_sentence, split_sentences

# A pair is 5 of a DynamoDB transaction's 100 items, and a rewrite is up to 65.
_PAIRS_PER_REWRITE = 6


def commit_with_pairs(context: Context, change: EntryChange, text: str, marker: str) -> None:
    """Commit `change`, which replaces `text` with `marker`, and update the entry's pairs.

    Call under a `retry` decorator.
    """
    # Embed first, so that a failure of the embedder leaves no pair suspended.
    [change] = entry_writes.attach_embeddings(context, [change])
    assert change.before
    pair_changes = _plan_pair_changes(context, change.before, text, marker)
    if overflow := pair_changes[_PAIRS_PER_REWRITE:]:
        entry_writes.commit_all(context, [[_suspend_pair(pair_change)] for pair_change in overflow])
    entry_writes.commit_all(context, [[change, *pair_changes[:_PAIRS_PER_REWRITE]]])
    if overflow:
        resume_pairs(context, [change.event.entry_id])


@retry.retry_on_contention
def resume_pairs(context: Context, entry_ids: Collection[str]) -> None:
    """Make the suspended pairs of `entry_ids` pending again, if both entries have the pair's sentences."""
    context = scope.make_unscoped_context(context)
    if not (pairs := [pair for pair in _list_conflict_pairs(context, entry_ids) if _is_suspended(pair)]):
        return
    entries = entry_reads.get_entries(context, {id_ for pair in pairs for id_ in pair.marked_ids})
    changes = [
        RelationChange(pair, pair.model_copy(update={"review_status": "pending"}))
        for pair in pairs
        if all(
            id_ in entries and find_sentence(entries[id_].content, pair.get_sentence_key(id_))
            for id_ in pair.marked_ids
        )
    ]
    entry_writes.commit_all(context, [[change] for change in changes])


def _suspend_pair(change: RelationChange) -> RelationChange:
    if change.after and change.after.is_pending:
        return RelationChange(change.before, change.after.model_copy(update={"review_status": "rejected"}))
    return change


def _is_suspended(pair: Relation) -> bool:
    """Whether `pair` is rejected without a decision. Write events do not delete such a pair."""
    return pair.review_status == "rejected" and pair.decision is None


def _list_conflict_pairs(context: Context, entry_ids: Collection[str]) -> list[Relation]:
    """Return the pairs of `entry_ids`, including those whose other entry is outside the caller's scope."""
    by_entry = relation_reads.get_relations_by_entry(scope.make_unscoped_context(context), entry_ids)
    return list({pair.id: pair for pair in chain.from_iterable(by_entry.values()) if pair.finding}.values())


def _plan_pair_changes(context: Context, record: Record, text: str, marker: str) -> list[RelationChange]:
    """Return the key updates of the pairs of `record`. Pending pairs are first, so fewer are suspended."""
    entry_id = record.entry.id
    pairs = _list_conflict_pairs(context, [entry_id])
    new_keys = _map_sentence_keys(context, record, pairs, text, marker)
    stored_identities = set(map(_get_pair_identity, pairs))
    changes = []
    for pair in sorted(pairs, key=lambda pair: not pair.is_pending):
        assert pair.finding
        old_key = str(pair.get_sentence_key(entry_id))
        if (new_key := new_keys.get(old_key, old_key)) == old_key:
            continue
        field = "from_sentence" if entry_id == pair.from_id else "to_sentence"
        updated = pair.model_copy(update={"finding": pair.finding.model_copy(update={field: new_key})})
        # After an interruption, the judge may have queued the old sentences of an updated pair again.
        is_repeated = _get_pair_identity(updated) in stored_identities and not pair.is_confirmed
        changes.append(RelationChange(pair, None if is_repeated and pair.is_pending else updated))
    return changes


def _get_pair_identity(pair: Relation) -> frozenset[tuple[str, str | None]]:
    return frozenset((id_, pair.get_sentence_key(id_)) for id_ in pair.marked_ids)


def _map_sentence_keys(
    context: Context, record: Record, pairs: Iterable[Relation], text: str, marker: str
) -> dict[str, str]:
    """Map the keys of `pairs` to their redacted keys, using the newest version that has each sentence."""
    missing_keys = {pair.get_sentence_key(record.entry.id) for pair in pairs}
    new_keys: dict[str, str] = {}
    for entry, _ in entry_versions.iter_all_versions(context, record):
        if not missing_keys:
            break
        is_redacted = text in entry.content and context.caller.scope.includes_project(entry.project)
        for sentence in split_sentences(entry.content):
            if sentence.key in missing_keys:
                missing_keys.remove(sentence.key)
                if is_redacted:
                    new_keys[sentence.key] = _find_redacted_key(entry.content, sentence, text, marker)
    return new_keys


def _find_redacted_key(content: str, sentence: Sentence, text: str, marker: str) -> str:
    """Return the key of the sentence that overlaps `sentence` most after redaction, or else `marker`.

    Sentences are matched by offset, because a marker can add or remove a sentence boundary.
    """
    segments = content.split(text)
    start, end = (_map_offset(offset, segments, text, marker) for offset in (sentence.start, sentence.end))
    overlaps = [
        (overlap, candidate.key)
        for candidate in split_sentences(marker.join(segments))
        if (overlap := min(end, candidate.end) - max(start, candidate.start)) > 0
    ]
    return max(overlaps)[1] if overlaps else marker


def _map_offset(offset: int, segments: Sequence[str], text: str, marker: str) -> int:
    """Convert an offset in `text.join(segments)` to one in `marker.join(segments)`."""
    new_offset = 0
    for segment in segments:
        if offset <= len(segment):
            break
        offset -= len(segment) + len(text)
        new_offset += len(segment) + len(marker)
    return new_offset + max(offset, 0)
