"""What a review decision did, or would do, to the entries of its pair."""

from rickhouse.domain.records import Record
from rickhouse.domain.relation import Relation
from rickhouse.messages.relations import Candidate
from rickhouse.operations.context import Context
from rickhouse.operations.review import decision_history
from rickhouse.operations.sync import proposals
from rickhouse.text.sentences import find_sentence


def add_decision_outcome(context: Context, candidate: Candidate, pair: Relation, *records: Record) -> None:
    """Set `retained_id`, `effect` and `new_sentence`, if the decision on `pair` kept one side."""
    if pair.origin == "source":
        if pair.decision not in ("related", "duplicate"):
            candidate.retained_id = pair.to_id if pair.decision == "reject" else pair.from_id
            candidate.effect = "replace_content"
        return
    if pair.decision not in ("supersedes", "edit"):
        return
    for _, before, after in decision_history.find_effects(context, pair, *records):
        candidate.retained_id = pair.get_other_id(after.id)
        candidate.effect = "archive_entry" if pair.decision == "supersedes" else "edit_sentence"
        sentence = find_sentence(before.content, pair.get_sentence_key(after.id))
        if sentence and pair.decision == "edit":
            # `edit` changes nothing before or after the sentence.
            suffix = before.content[sentence.end :]
            candidate.new_sentence = after.content[sentence.start :].removesuffix(suffix)


def add_proposal_outcomes(context: Context, candidate: Candidate, proposal: Record, target: Record) -> None:
    """Set `resolved_content` on both sides of `candidate`, the pair of a pending `proposal`."""
    rejected_text, accepted_text = proposals.preview_resolutions(context, proposal, target)
    candidate.from_entry.resolved_content = accepted_text
    candidate.to_entry.resolved_content = rejected_text
