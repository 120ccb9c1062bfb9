"""Passage and sentence splitting, keyword terms, and patches."""

from hypothesis import given
from hypothesis import strategies as st

from rickhouse.text import passages
from rickhouse.text.patch import apply_edits, compute_edits
from rickhouse.text.sentences import split_sentences
from rickhouse.text.terms import extract_query_terms, extract_terms


@given(st.text("ab .\n。", min_size=1, max_size=300), st.integers(3, 40))
def test_passages_cover_text_within_size_limit(text, size):
    for spans in (passages.split_passages(text, size), passages.split_by_paragraph(text, size)):
        assert "".join(text[start:end] for start, end in spans) == text
        assert all(0 < end - start <= size for start, end in spans)


def test_split_by_paragraph_joins_heading_and_short_remainder():
    text = "Title\n\nThe first thing.\n\nThe second thing.\n\nA third thing.\n\nA."
    assert [text[start:end].strip() for start, end in passages.split_by_paragraph(text, 48)] == [
        "Title\n\nThe first thing.",
        "The second thing.",
        "A third thing.\n\nA.",
    ]


def test_split_chunks_prefers_paragraph_boundary():
    assert passages.split_chunks("One two. Three.\n\nFour. Five six. Seven.", 30) == [
        "One two. Three.",
        "Four. Five six. Seven.",
    ]


def test_terms_include_stems_and_whole_identifiers():
    assert extract_terms("The CACHES failed in src/Main.py, not C++") == [
        "cach", "fail", "src/main.py", "main.py", "src", "main", "py", "not", "c++", "c",
    ]  # fmt: skip
    assert extract_query_terms("ERR_4012", whole_identifiers=True) == ("err_4012",)
    assert extract_query_terms("数据", whole_identifiers=True) == ("数", "据", "数据")


@given(st.text())
def test_terms_are_nonempty_without_whitespace(text):
    assert all(term.split() == [term] for term in extract_terms(text))


LINES = st.lists(st.sampled_from(["a", "b. c", "", "d\r"]), max_size=8).map("\n".join)


@given(LINES, LINES)
def test_computed_edits_transform_source_into_target(source, target):
    assert apply_edits(source, compute_edits(source, target)) == target


def test_split_sentences_records_headings_and_skips_code():
    note = (
        "Intro\n=====\nSee e.g. [the guide](a.md). It has\n**two** lines.\n\n```\n# no. Not "
        "prose\n```\n## Next\n- [x] One\n1. Two\n\n| a | b |\n|--|--|\n"
    )
    assert [(sentence.plain, sentence.heading, sentence.kind) for sentence in split_sentences(note)] == [
        ("See e.g. the guide.", "Intro", "paragraph"),
        ("It has two lines.", "Intro", "paragraph"),
        ("One", "Next", "item"),
        ("Two", "Next", "step"),
        ("a | b", "Next", "row"),
    ]


@given(st.lists(st.sampled_from([*"a. B\n#|>-`字。", "```", "\r\n", "<!--", "![](x)", "1. "])).map("".join))
def test_sentence_offsets_match_source_text(text):
    assert all(
        text[sentence.start : sentence.end] == sentence.text and sentence.plain
        for sentence in split_sentences(text)
    )
