"""Recording a caller's verdicts (`llm_responses`) in the review queue.

A confirmation is a pending pair with a reasoning. A denial is a `reject` decision, so the judge does not
queue the pair again, and `list_decisions` and `undo` apply to it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rickhouse.domain.entry import Entry
from rickhouse.domain.index_queries import Filter, Hit
from rickhouse.domain.records import RelationChange
from rickhouse.domain.relation import Relation, ReviewDecision
from rickhouse.domain.timestamps import get_current_time
from rickhouse.messages.find_similar import (
    Conflict,
    ConflictEvaluation,
    LlmResponse,
    SimilarRequest,
    VerdictOutcome,
)
from rickhouse.operations.context import Context
from rickhouse.operations.dedup import conflict_check, review_queue, sentence_matching
from rickhouse.operations.dedup.review_queue import ReviewPair
from rickhouse.operations.dedup.sentence_matching import SentenceMatch
from rickhouse.operations.repository import entry_reads, retry
from rickhouse.operations.repository.visibility import LIVE
from rickhouse.text.sentences import find_sentence

_CONFIRMED_SCORE = 1.0

# The values of `VerdictOutcome.reason`.
_NO_SOURCE = "Recording requires source_entry_id, the id of the entry that has the new sentence."
_READ_ONLY = "Recording requires the write role."
_REPEATED = "A later item of llm_responses has the same entry_id."
_MISSING = "entry_id does not exist, is archived or expired, or equals source_entry_id."
_OTHER_PROJECT = "entry_id and source_entry_id are in different projects, which are never compared."
_NO_MATCH = "No sentence of entry_id is similar to the text."
_CHANGED = "sentence_pair does not match the current sentences. Run conflict_check again."
_AMBIGUOUS = "Several sentence pairs match. Send the sentence_pair of the conflict that you evaluated."
_NOT_IN_SOURCE = "The sentence of content is not in source_entry_id. Store it first."
_IDENTICAL = "The two sentences are identical."
_INVALID = "An entry has changed or expired, or the two entries are exact duplicates."
_DECIDED = "The pair is already decided or linked. `undo` in distillery_relations reopens a decision."
_REOPENED = "The pair was reopened with `undo`, so only `resolve_candidate` can reject it."


@dataclass(frozen=True)
class Verdict:
    response: LlmResponse
    # The pair that `response` applies to, or the reason why it cannot be recorded.
    target: ReviewPair | str


def build_verdict_arguments(entry_id: str, conflicts: Sequence[Conflict]) -> dict[str, Any] | None:
    """Return the `find_similar` arguments for verdicts on `conflicts`, or None if none needs a verdict.

    `is_conflict` is null, which is invalid, so that unedited arguments cannot record a verdict.
    """
    responses = [
        conflict.model_dump(include={"entry_id", "sentence_pair"}) | {"is_conflict": None, "reasoning": ""}
        for conflict in conflicts
        if not conflict.already_held
    ]
    if not responses:
        return None
    return {
        "source_entry_id": entry_id,
        "conflict_check": True,
        "output_mode": "ids",
        "llm_responses": responses,
    }


def evaluate_verdicts(
    context: Context, request: SimilarRequest, text: str, entry_filter: Filter
) -> tuple[list[Verdict], ConflictEvaluation]:
    """Find the two sentences that each of `request.llm_responses` is about. Writes nothing."""
    responses, source_id = request.llm_responses or [], request.source_entry_id
    responses_by_id = {response.entry_id: response for response in responses}
    loaded_entries = entry_reads.get_entries(context, {*responses_by_id, *filter(None, [source_id])})
    source = loaded_entries.pop(source_id, None) if source_id else None
    entries = {id_: entry for id_, entry in loaded_entries.items() if LIVE.is_visible(entry)}
    can_write = context.caller.assume_role("write").has_role("write")

    matches = _find_shown_matches(context, responses_by_id, entries, text, entry_filter)
    ambiguous_ids = set()
    for id_, response in responses_by_id.items():
        if source and can_write and id_ in entries and not response.sentence_pair:
            match = _find_store_match(context, text, entries[id_])
            is_different = match and _get_keys(matches.setdefault(id_, match)) != _get_keys(match)
            # For the whole content, the caller may have seen the pair of either `store` or `conflict_check`.
            if is_different and text == source.content:
                ambiguous_ids.add(id_)

    def find_target(response: LlmResponse) -> ReviewPair | str:
        if source is None or not can_write:
            return _READ_ONLY if source else _NO_SOURCE
        if response is not responses_by_id[id_ := response.entry_id]:
            return _REPEATED
        if id_ in ambiguous_ids:
            return _AMBIGUOUS
        return _build_pair(response, source, entries[id_], matches.get(id_)) if id_ in entries else _MISSING

    return (
        [Verdict(response, find_target(response)) for response in responses],
        conflict_check.evaluate_responses(list(matches.values()), text, responses),
    )


def _find_shown_matches(
    context: Context,
    responses_by_id: Mapping[str, LlmResponse],
    entries: Mapping[str, Entry],
    text: str,
    entry_filter: Filter,
) -> dict[str, SentenceMatch]:
    """Return each response's match by entry id: its `sentence_pair`, or else that of `check_conflicts`."""
    matches = [
        match
        for id_, response in responses_by_id.items()
        if response.sentence_pair
        and id_ in entries
        and (match := conflict_check.parse_sentence_pair(response.sentence_pair, text, entries[id_]))
    ]
    sentence_matching.compute_cosines(context, matches)
    if ids_without_pair := {id_ for id_, response in responses_by_id.items() if not response.sentence_pair}:
        checked_matches = conflict_check.check_conflicts(context, text, entry_filter)
        matches += [match for match in checked_matches if match.entry.id in ids_without_pair]
    return {match.entry.id: match for match in matches}


def _find_store_match(context: Context, text: str, entry: Entry) -> SentenceMatch | None:
    """Return the match that `store` selects in `entry`, which `check_conflicts` may not retrieve."""
    hits = [Hit(entry.id, similarity=0.0, entry=entry)]
    return next(iter(conflict_check.find_nearby_conflicts(context, text, hits, 1)), None)


def _get_keys(match: SentenceMatch) -> tuple[str, str]:
    return match.query_sentence.key, match.stored_sentence.key


def _build_pair(
    response: LlmResponse, source: Entry, entry: Entry, match: SentenceMatch | None
) -> ReviewPair | str:
    """Return the review pair of `match`, or the reason why it has none."""
    if not review_queue.are_comparable(source, entry):
        return _OTHER_PROJECT
    if match is None:
        return _CHANGED if response.sentence_pair else _NO_MATCH
    if not find_sentence(source.content, match.query_sentence.key):
        return _NOT_IN_SOURCE
    # The score stays 0 unless a confirmation or the judge sets it.
    return _IDENTICAL if match.is_identical else ReviewPair(source, entry, 0.0, _get_keys(match))


def record_verdict(context: Context, verdict: Verdict) -> VerdictOutcome:
    """Queue or withdraw the pair of `verdict`. Repeating a verdict changes nothing."""
    response, target = verdict.response, verdict.target
    writer_context = replace(context, caller=context.caller.assume_role("write"))
    result = target if isinstance(target, str) else _write_verdict(writer_context, target, response)
    if isinstance(result, str):
        return VerdictOutcome(entry_id=response.entry_id, outcome="not_recorded", reason=result)
    return VerdictOutcome(
        entry_id=response.entry_id,
        outcome="queued" if response.is_conflict else "withdrawn",
        relation_id=result.id,
    )


@retry.retry_on_contention
def _write_verdict(context: Context, pair: ReviewPair, response: LlmResponse) -> Relation | str:
    """Return the relation that stores the verdict, or the reason why it cannot be stored."""
    if (state := review_queue.load_pair_state(context, pair)) is None:
        return _MISSING
    stored = state.find_same_conflict()
    if stored and stored.is_denied and not response.is_conflict:
        return stored
    # A denial says nothing about whether the entries are near-duplicates.
    change = (
        RelationChange(stored, stored)
        if stored
        else state.build_candidate(replaces_duplicate=response.is_conflict)
    )
    candidate = change.relation
    if not review_queue.is_valid_candidate(candidate, state.records):
        return _INVALID
    if state.is_resolved or not candidate.is_pending:
        return _DECIDED
    if response.is_conflict:
        updated = _confirm_pair(candidate, response.reasoning)
    elif candidate.reviewed_at:
        return _REOPENED
    else:
        decision = ReviewDecision(
            at=get_current_time(), by=context.caller.name or context.user, reasoning=response.reasoning
        )
        updated = candidate.with_decision("reject", links=False).model_copy(update={"ruling": decision})
    if updated != stored:
        review_queue.commit_pair(context, state, RelationChange(change.before, updated))
    return updated


def _confirm_pair(candidate: Relation, reasoning: str) -> Relation:
    """Return `candidate` as confirmed. An empty `reasoning` does not replace an earlier one."""
    assert candidate.finding
    finding = candidate.finding.model_copy(
        update={"reasoning": reasoning or candidate.finding.reasoning or ""}
    )
    return candidate.model_copy(update={"finding": finding, "suggestion_score": _CONFIRMED_SCORE})
