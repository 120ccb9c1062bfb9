"""The rows and the excerpt of a diff."""

import random

import pytest

from rickhouse.text.diff_layout import build_diff
from rickhouse.text.normalize import normalize_text

TOKENS = ["horn", "Horn", "30", "60", ".", " ", " ", "  ", "\n", "\n\n", "船"]


def join_side(diff, side_name):
    rows = (row for block in diff.blocks for row in block.rows)
    return "\n".join("".join(getattr(segment, side_name) for segment in row) for row in rows)


def split_lines(text):
    return [line for line in text.split("\n") if line]


def test_full_diff_has_every_line_of_both_texts():
    generator = random.Random(0)
    for _ in range(500):
        before, after = ("".join(generator.choices(TOKENS, k=generator.randrange(25))) for _ in range(2))
        diff = build_diff(before, after, "full")
        assert split_lines(join_side(diff, "before")) == split_lines(normalize_text(before))
        assert split_lines(join_side(diff, "after")) == split_lines(normalize_text(after))


def test_excerpt_has_context_and_omits_collapsed_rows():
    before = "\n".join(f"Line {number}" for number in range(10))
    excerpt = build_diff(before, before.replace("5", "five"), "excerpt")
    assert [(block.is_collapsed, block.row_count) for block in excerpt.blocks] == [
        (True, 4),
        (False, 3),
        (True, 3),
    ]
    assert join_side(excerpt, "after") == "Line 4\nLine five\nLine 6"
    assert (excerpt.change_count, excerpt.truncated) == (1, False)


@pytest.mark.parametrize(
    ("before", "after"),
    [("word " * 5_000, ""), ("a 1\n" * 500, "a 2\n" * 500)],
    ids=["long change", "many changes"],
)
def test_excerpt_is_bounded_and_reports_truncation(before, after):
    excerpt, full_diff = (build_diff(before, after, extent) for extent in ("excerpt", "full"))
    assert (excerpt.truncated, full_diff.truncated) == (True, False)
    assert excerpt.change_count == full_diff.change_count
    assert len(excerpt.model_dump_json()) < 12_000
