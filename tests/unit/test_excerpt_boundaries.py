"""Detection of excerpt boundaries that truncate a sentence."""

import pytest

from rickhouse.text.excerpt import is_inside_sentence


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("The crew", " rests.", True),
        ("The crew\n", "rests.", True),
        ("Use a knot, e.g.", " a bowline.", True),
        ("The crew rests.", " The mate steers.", False),
        ("The crew rests. ", "The mate steers.", False),
        ("Supplies", "\n\nwater", False),
        ("- rope", "\n- water", False),
        ("# Supplies\n", "Water is stored.", False),
        ("", "The crew", False),
        ("The crew", "\n", False),
    ],
)
def test_offset_is_inside_sentence(before, after, expected):
    assert is_inside_sentence(before + after, len(before)) is expected
