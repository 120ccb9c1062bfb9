"""The hybrid scoring formula."""

import numpy as np
import pytest

from rickhouse.domain.index_queries import Hit
from rickhouse.operations.search.ranking import Scorer


def create_scorer(query, *, hybrid=True, by_passage=False):
    return Scorer.from_query(query, np.ones(1, np.float32), hybrid=hybrid, by_passage=by_passage)


@pytest.mark.parametrize(
    ("query", "by_passage", "passage_count", "expected_weight"),
    [
        ("disk full", False, 1, 0.5),
        ("disk full", False, 10, 0.5),
        ("disk full", False, 40, 0.35),
        ("disk full", True, 1, 0.3),
        ("disk full", True, 40, 0.3),
        ("ERR_4012", False, 1, 0.85),
        ("ERR_4012", False, 40, 0.85),
    ],
)
def test_keyword_weight_depends_on_length_and_identifiers(query, by_passage, passage_count, expected_weight):
    scorer = create_scorer(query, by_passage=by_passage)
    scores = scorer.combine_scores(Hit("a", 1.0), [1.0] * passage_count, [0.0] * passage_count)
    assert scores == pytest.approx([1 - expected_weight] * passage_count)


@pytest.mark.parametrize(
    ("query", "hybrid", "expected_cosine"),
    [("disk full", True, 0.7), ("disk full", False, 1.0), ("ERR_4012", True, 1.0)],
)
def test_entry_cosine_applies_only_to_plain_hybrid_queries(query, hybrid, expected_cosine):
    [cosine] = create_scorer(query, hybrid=hybrid).blend_cosines(np.ones(1, np.float32), 0.0)
    assert cosine == pytest.approx(expected_cosine)
