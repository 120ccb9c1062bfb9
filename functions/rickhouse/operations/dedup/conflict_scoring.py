"""The probability that two statements about one subject conflict: by rule, or by logistic regression."""

import math
from collections.abc import Sequence
from itertools import starmap

from rickhouse.operations.dedup.conflict_candidates import ConflictCandidate
from rickhouse.operations.dedup.nli import NliLabel
from rickhouse.text import sentence_features
from rickhouse.text.statements import english
from rickhouse.text.statements.pair import StatementPair
from rickhouse.text.statements.statement import Statement
from rickhouse.text.statements.values import ValueComparison
from rickhouse.text.statements.words import Word, get_terms

type Features = dict[str, float]

# A pair with a lower score is not queued for review.
MIN_QUEUE_SCORE = 0.5
# A deliberate sentence is scored against every match, regardless of rank, and a conflict fails a build. So it
# needs a higher score, and a contradiction in both directions. Both are chosen on every second handbook fact.
_MIN_DELIBERATE_SCORE = 0.75
_MIN_DELIBERATE_CONTRADICTION_LOG_ODDS = 3.0
# These order the review queue.
_RULE_SCORES: dict[ValueComparison, float] = {
    "quantity": 0.97,
    "transition": 0.95,
    "negation": 0.9,
    "name": 0.8,
}
# NLI log odds are clipped to this magnitude.
_MAX_NLI_LOG_ODDS = 5.0
_MAX_RANK = 2
# A comparison in bulk needs this many shared terms, or this overlap, to be worth a model call.
_MIN_BULK_SHARED_TERMS = 3
_MIN_BULK_OVERLAP = 0.55
# The model outputs of a typical conflict between two texts. A pair that would need more is not worth a call.
_BASE_COSINE, _COSINE_PER_OVERLAP = 0.5, 0.7
_TYPICAL_NLI_LOG_ODDS = 3.0

# Log odds, as printed by `python -m benchmarks.fit_conflict_weights`.
WEIGHTS = {
    "bias": -6.79,
    "is_between_texts": -1.01,
    "has_document": 0.21,
    "rank": -1.73,
    "term_coverage": 1.35,
    "subjects_are_disjoint": -0.52,
    "qualifiers_differ": -1.01,
    "are_past_events": -1.27,
    "are_list_items": -0.99,
    "back_reference_count": -1.2,
    "reference_count": -0.88,
    "predicate_coverage": -0.87,
    "quantity_differs": 0.89,
    "document_quantity_differs": 2.59,
    "role_assignee_differs": 1.47,
    "changes_shared_name": 0.81,
    "is_renaming": 1.51,
    "cosine": 6.45,
    "nli_entailment": 0.4,
    "nli_contradiction": 0.53,
    "document_min_nli_contradiction": 0.37,
}


def score_by_rule(candidate: ConflictCandidate) -> float | None:
    """Return the score if the subject check or the value comparison decides it, or else None."""
    if not candidate.has_same_subject or candidate.comparison == "compatible":
        return 0.0
    comparison, pair = candidate.comparison, candidate.pair
    # Documents repeat a sentence with another name, link or ticket number without contradicting each other.
    is_routine = not candidate.has_single_fact and (
        comparison in ("name", "transition") or _count_references(pair) > 0
    )
    is_fragment = comparison == "name" and not all(map(sentence_features.is_statement, pair.texts))
    if comparison in _RULE_SCORES and not (is_routine or is_fragment):
        return _RULE_SCORES[comparison]
    is_weak_match = (
        len(pair.shared_terms) < _MIN_BULK_SHARED_TERMS and candidate.match.overlap < _MIN_BULK_OVERLAP
    )
    return 0.0 if candidate.is_bulk_comparison and is_weak_match else None


def get_optimistic_outputs(candidate: ConflictCandidate) -> tuple[float, list[float]]:
    """Return the cosine and the two NLI log odds to assume until the models have run."""
    if candidate.has_single_fact:
        return 1.0, [_MAX_NLI_LOG_ODDS] * 2
    cosine = min(_BASE_COSINE + _COSINE_PER_OVERLAP * candidate.match.overlap, 1.0)
    return cosine, [_TYPICAL_NLI_LOG_ODDS] * 2


def build_nli_question(pair: StatementPair) -> tuple[tuple[str, str], NliLabel]:
    """Return the texts to give the NLI model, and the label that indicates a conflict.

    The model reports a contradiction for any two quantities, whatever they measure. So if quantities differ,
    it is asked whether the statements would say the same with equal quantities.
    """
    if pair.differing_dimensions:
        return pair.texts_with_equal_values, "entailment"
    return pair.texts, "contradiction"


def extract_features(candidate: ConflictCandidate, cosine: float, nli_log_odds: Sequence[float]) -> Features:
    """Return the input of `compute_score`. `nli_log_odds` has one value for each direction."""
    pair, match, is_change = candidate.pair, candidate.match, candidate.pair.announces_change
    min_odds, max_odds = sorted(
        min(max(odds, -_MAX_NLI_LOG_ODDS), _MAX_NLI_LOG_ODDS) for odds in nli_log_odds
    )
    quantity_differs = bool(pair.differing_dimensions)
    has_unique_names = all(any(word.is_name for word in words) for words in pair.unique_words)
    has_naming_word = any(word.text in english.NAMING_WORDS for word in (*pair.left.words, *pair.right.words))
    return {
        "bias": 1,
        # How the pair was found.
        "is_between_texts": not candidate.has_single_fact,
        "has_document": candidate.has_document,
        "rank": 0 if candidate.options.is_deliberate else min(candidate.rank, _MAX_RANK),
        # Whether it has one subject.
        "term_coverage": max(
            _compute_coverage(side.words, other.terms_with_headings) for side, other in pair.sides
        ),
        "subjects_are_disjoint": not pair.shared_terms
        or all(_compute_coverage(side.subject, other.terms_with_headings) == 0 for side, other in pair.sides),
        "qualifiers_differ": not (is_change or candidate.has_document)
        and all(starmap(Statement.has_unique_qualifier, pair.sides)),
        "are_past_events": pair.are_past and not is_change,
        "are_list_items": match.query_sentence.kind == match.stored_sentence.kind != "paragraph",
        "back_reference_count": sum(
            word.text in english.BACK_REFERENCES for side, _ in pair.sides for word in side.words[:1]
        ),
        "reference_count": _count_references(pair),
        # Whether its values differ.
        "predicate_coverage": min(
            _compute_coverage(side.predicate, other.terms) for side, other in pair.sides
        ),
        "quantity_differs": quantity_differs,
        "document_quantity_differs": candidate.has_document and quantity_differs,
        "role_assignee_differs": has_unique_names
        and bool(pair.left.role_assignee or pair.right.role_assignee),
        "changes_shared_name": is_change and pair.shares_name,
        "is_renaming": is_change and has_naming_word,
        # The models.
        "cosine": cosine,
        "nli_entailment": max_odds * quantity_differs,
        "nli_contradiction": max_odds * (not quantity_differs),
        "document_min_nli_contradiction": min_odds * (candidate.has_document and not quantity_differs),
    }


def score_outputs(candidate: ConflictCandidate, cosine: float, nli_log_odds: Sequence[float]) -> float:
    """Return the score for these model outputs, or 0 if they do not make `candidate` a conflict."""
    score = compute_score(extract_features(candidate, cosine, nli_log_odds))
    if not candidate.options.is_deliberate:
        return score if score >= MIN_QUEUE_SCORE else 0.0
    is_confirmed = (
        candidate.pair.differing_dimensions or min(nli_log_odds) >= _MIN_DELIBERATE_CONTRADICTION_LOG_ODDS
    )
    return score if is_confirmed and score >= _MIN_DELIBERATE_SCORE else 0.0


def compute_score(features: Features) -> float:
    return 1 / (1 + math.exp(-sum(WEIGHTS[name] * value for name, value in features.items())))


def _count_references(pair: StatementPair) -> int:
    return sum(sentence_features.has_reference(side.text) for side, _ in pair.sides)


def _compute_coverage(words: Sequence[Word], other_terms: frozenset[str]) -> float:
    """Return the fraction of the terms of `words` that are in `other_terms`, or 0.5 if there are none."""
    terms = get_terms(words)
    return len(terms & other_terms) / len(terms) if terms else 0.5
