"""Scoring conflict candidates, with fixed similarities and NLI outputs."""

import pytest

from rickhouse.domain.entry import Entry
from rickhouse.operations.dedup.conflict_candidates import ConflictCandidate
from rickhouse.operations.dedup.conflict_scoring import (
    MIN_QUEUE_SCORE,
    WEIGHTS,
    compute_score,
    extract_features,
    score_by_rule,
)
from rickhouse.operations.dedup.sentence_matching import SentenceMatch
from rickhouse.text.sentences import split_sentences

QUANTITY_CHANGE = "Backups are kept for 30 days.", "Backups are kept for 90 days."
NAME_CHANGE = "The session cache runs on Redis.", "The session cache runs on Memcached."
REWORDED_CHANGE = "Deploys are forbidden on Fridays.", "Anyone may deploy on Fridays."


def build_candidate(stored_text, new_text, *, is_between_documents=False, overlap=0.8):
    suffix = " The canteen opens early." * 9 * is_between_documents
    stored, new = (
        Entry.model_construct(content=text + suffix, metadata={}) for text in (stored_text, new_text)
    )
    stored_sentences, new_sentences = split_sentences(stored.content), split_sentences(new.content)
    match = SentenceMatch(new_sentences[0], stored_sentences[0], stored, overlap)
    return ConflictCandidate(match, new, rank=0, sentence_count=len(new_sentences))


@pytest.mark.parametrize(
    ("texts", "is_between_documents", "expected"),
    [
        (QUANTITY_CHANGE, False, 0.97),
        (QUANTITY_CHANGE, True, 0.97),
        (NAME_CHANGE, False, 0.8),
        (NAME_CHANGE, True, None),
        (REWORDED_CHANGE, False, None),
        (("Backups are kept for seven days.", "Backups are kept for one week."), False, 0.0),
    ],
)
def test_rule_score_depends_on_comparison_and_text_length(texts, is_between_documents, expected):
    assert score_by_rule(build_candidate(*texts, is_between_documents=is_between_documents)) == expected


def test_weak_match_between_documents_skips_models():
    assert score_by_rule(build_candidate(*REWORDED_CHANGE, is_between_documents=True, overlap=0.4)) == 0


def test_stored_question_is_not_candidate():
    assert build_candidate(*QUANTITY_CHANGE).is_comparable()
    assert not build_candidate("Are backups kept for 30 days?", QUANTITY_CHANGE[1]).is_comparable()


@pytest.mark.parametrize(
    ("cosine", "nli_log_odds", "is_queued"),
    [(0.8, (5, 5), True), (0.8, (-5, -5), False), (0.2, (50, 50), False)],
)
def test_model_score_requires_similarity_and_contradiction(cosine, nli_log_odds, is_queued):
    features = extract_features(build_candidate(*REWORDED_CHANGE), cosine, nli_log_odds)
    assert (compute_score(features) >= MIN_QUEUE_SCORE) is is_queued


def test_model_outputs_have_nonnegative_weights():
    """The detector's upper bound assumes that a higher model output never lowers the score."""
    assert min(weight for name, weight in WEIGHTS.items() if name == "cosine" or "nli" in name) >= 0
