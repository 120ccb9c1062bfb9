"""Visible text, letter folding, and the read-time rules for headings, tables and pages."""

import base64
import random
import textwrap

import pytest

from rickhouse.domain.visible_text import get_visible_text, map_visible_text
from rickhouse.text.excerpt import select_excerpt
from rickhouse.text.normalize import hash_content
from rickhouse.text.passage_layout import PassageLayout
from rickhouse.text.sentences import split_sentences
from rickhouse.text.term_offsets import TermMatcher
from rickhouse.text.terms import extract_query_terms, extract_terms

DATA = base64.b64encode(random.Random(1).randbytes(700)).decode()


@pytest.mark.parametrize(
    "data",
    [DATA, *("\n".join(textwrap.wrap(DATA, width)) for width in (64, 76))],
    ids=["line", "PEM", "MIME"],
)
@pytest.mark.parametrize(
    ("template", "prefix"),
    [
        ("See ![a]({}) here.", "data:image/png;base64,"),
        ('<img src="{}">', "data:image/svg+xml;charset=utf-8;base64,"),
        ("Key:\n{}\nKeep it safe.", ""),
    ],
)
def test_base64_is_hidden(template, prefix, data):
    text = template.format(prefix + data)
    assert get_visible_text(text) == template.format("…")
    assert extract_terms(text) == extract_terms(template.format(" "))
    for sentence in split_sentences(text):
        assert sentence.text == text[sentence.start : sentence.end]
        assert DATA[70:75] not in sentence.text


@pytest.mark.parametrize(
    "text",
    [
        "ab12" * 64,
        "\n".join(["ab12" * 16] * 5),
        "ACGT" * 80,
        f"{DATA[:88]} " * 4,
        "Write <!-- page 3 -->\nthere.",
    ],
)
def test_hashes_and_inline_comments_are_visible(text):
    assert get_visible_text(text) == text


def test_source_span_excludes_adjacent_page_markers():
    text = "<!-- page 1 -->\nOne.\n<!-- page 2 -->\n<!-- page 3 -->\nThree."
    visible = map_visible_text(text)
    assert visible.text == "One.\nThree."
    assert [text[slice(*visible.to_source_span(*span))] for span in [(0, 5), (5, 11)]] == ["One.\n", "Three."]


@pytest.mark.parametrize(
    ("word", "folded"),
    [
        ("Tromsø", "tromso"),
        ("Łódź", "lodz"),
        ("Đorđe", "dorde"),
        ("Ærø", "aero"),
        ("Straße", "strasse"),
        ("İzmir", "izmir"),
        ("cafe\u0301", "cafe"),
        ("blå_kø", "bla_ko"),
    ],
)
def test_latin_letters_are_folded_with_source_offsets(word, folded):
    terms = extract_query_terms(word, whole_identifiers=True)
    assert terms == extract_query_terms(folded, whole_identifiers=True)
    text = f"Ææ ß {DATA} {word} and {folded}"
    offsets = [offset for offset, _ in TermMatcher(terms).find_occurrences(PassageLayout(text))]
    assert offsets == [text.index(word), text.rindex(folded)]


def test_folding_keeps_other_scripts_and_identity():
    assert extract_terms("Москва Αθήνα") == ["москва", "αθήνα"]
    first, second = "Ships dock in Tromsø.", "Ships dock in Tromso."
    assert hash_content(first) != hash_content(second)
    assert split_sentences(first)[0].key != split_sentences(second)[0].key


def test_excerpt_finds_folded_keyword():
    layout = PassageLayout("Æsir sail north. " * 200 + "They land at Tromsø.")
    start, end = select_excerpt(layout, (0, 100), ["tromso"], by_keyword=True)
    assert "Tromsø" in layout.text[start:end]


@pytest.mark.parametrize("heading", ["## Storms", "Storms\n------", "## Weather\n\n### Storms"])
def test_dangling_heading_moves_to_next_span(heading):
    text = f"## Uniforms\n\nSign for them.\n\n{heading}\n\nStay in port."
    layout, boundary = PassageLayout(text), text.index("Stay")
    first, second = layout.align_spans([(0, boundary), (boundary, len(text))])
    assert text[slice(*second)] == f"{heading}\n\nStay in port."
    assert layout.get_heading(second[0]) == "Storms"
    assert layout.split_span(0, boundary) == layout.split_span(*first) == [layout.trim_span(0, boundary)]


def test_split_span_keeps_code_comment_and_empty_section():
    text = "```\nmake\n# Then wait\nsleep 1\n```\n\n## Due on Friday"
    layout, boundary = PassageLayout(text), text.index("\nsleep")
    assert layout.split_span(0, boundary) == [(0, boundary)]
    assert text[slice(*layout.split_span(0, len(text))[-1])] == "## Due on Friday"


def test_table_header_applies_only_inside_its_table():
    text = "| Room | Seats |\n|---|---|\n| Elm. Big | 4 |\n\nProse.\n\nName | Age\n--- | ---\nAda | 9"
    layout = PassageLayout(text)
    headers = [layout.get_table_header(text.index(part)) for part in ("| Room", "| Elm", "Prose", "Ada")]
    assert headers == ["", "| Room | Seats |", "", "Name | Age"]
    boundary = text.index("Big")
    assert layout.align_spans([(0, boundary), (boundary, len(text))])[1][0] == text.index("| Elm")


@pytest.mark.parametrize("line", ["## Pipes a | b", "- Run a | b", "1. Run a | b", "```sh a | b"])
def test_block_with_pipe_ends_table(line):
    text = f"| Room | Seats |\n|---|---|\n| Elm | 4 |\n{line}\nUse a | b."
    assert PassageLayout(text).get_table_header(text.index(line)) == ""


def test_cached_alignment_is_not_reused_for_other_spans():
    text = "First paragraph.\n\n## Heading\n\nSecond paragraph."
    layout, heading_start, body_start = PassageLayout(text), text.index("##"), text.index("Second")
    assert layout.align_spans([(0, body_start), (body_start, len(text))])[1][0] == heading_start
    assert layout.align_spans([(0, 6), (6, len(text))]) == [(0, 6), (6, len(text))]


@pytest.mark.parametrize("struck_text", ["~~old~~", "<del>old</del>", "<s>old</s>"])
def test_struck_spans_are_content_offsets(struck_text):
    text = f"{DATA} in ~/bin is <b>not</b> "
    assert PassageLayout(text).struck_spans == []
    assert PassageLayout(text + struck_text).struck_spans == [(len(text), len(text + struck_text))]
