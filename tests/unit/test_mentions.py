"""Finding names in prose."""

import pytest

from rickhouse.text.mentions import Prose


def find_phrases(text, name):
    return [text[found.start : found.end] for found in Prose(text).find_name(name)]


@pytest.mark.parametrize(
    "text",
    [
        "Run `tide tables` first.",
        "Run ``a ` tide tables`` first.",
        "```\ntide tables\n```",
        "Example:\n\n    tide tables",
        "<!-- tide tables -->",
        "See [the tide tables](https://example.com).",
        "See [this](tide-tables.md).",
        "See [tide tables][1].",
        "[1]: tide-tables.md",
        "See [[other|tide tables]].",
        'See <a href="x">tide tables</a>.',
        "See https://example.com/tide-tables now.",
        "Mind the tide. Tables are bolted down.",
        "- tide\n- tables",
        "tide-tables:: true",
        "A riptide tables the motion.",
    ],
)
def test_code_links_and_separate_clauses_are_not_mentions(text):
    assert find_phrases(text, "Tide Tables") == []


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("Use `x`, then the tide table.", "Tide Tables", "tide table"),
        ("See the **Tide\nTables**.", "tide-tables", "Tide\nTables"),
        ("- item\n\t- Tide Tables", "Tide Tables", "Tide Tables"),
        ("出発前に潮汐表を読む。", "潮汐表", "潮汐表"),
    ],
)
def test_mention_ignores_case_inflection_and_wrapping(text, name, expected):
    assert find_phrases(text, name) == [expected]


def test_name_of_only_stop_words_is_never_mentioned():
    assert find_phrases("This is it.", "It") == []
