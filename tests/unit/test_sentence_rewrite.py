"""Word-level sentence rewriting, and sentence and text coverage."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rickhouse.text.sentence_rewrite import is_sentence_covered, is_text_covered, rewrite_sentence
from rickhouse.text.sentences import Sentence

CURRENT = "Scans are kept for 90 days."


def build_sentence(text):
    return Sentence(text, 0, "", "paragraph")


def rewrite_text(stale, current):
    return rewrite_sentence(build_sentence(stale), build_sentence(current))


@pytest.mark.parametrize(
    "template",
    [
        "Scans are kept for {} days. cron deletes them.",
        "Owner: Priya\nScans are kept for {} days\nRegion: EU",
        "[Scans](https://wiki/scans_(gate)) are kept for {} days.",
        "[[Scans]] are kept for {} days.",
        "Scans are kept for {} days.[^1] Ask Priya first.",
        ":::note\nScans are kept for {} days.\n:::",
        "| a | Scans are kept for {} days. | b |",
        "**Scans are kept for {} days.",
        "Scans are kept for **{}** days.",
        "Scans are kept for _{}_ days.",
        "Scans are kept for __{} days__.",
        "Scans are kept for <b>{}</b> days.",
        "Scans are kept for\r\n> {} days.",
        "Scans are kept for {} days; few may read them.",
        "Scans are kept for {} days, except for audits.",
        "Scans are kept for {} days (audits: 7 years).",
    ],
)
def test_rewrite_replaces_only_differing_word(template):
    assert rewrite_text(template.format(30), CURRENT) == template.format(90)


@pytest.mark.parametrize(
    ("stale", "current", "expected"),
    [
        (
            "Scans are kept for 30 days.",
            "We now retain scans for\n90 days.",
            "We now retain scans for 90 days.",
        ),
        ("Scans are kept 30 days.", "| a | Scans are kept 90 days | b |", "Scans are kept 90 days."),
        ("| scans | 30 |", "| scans | 90 |", "| scans | 90 |"),
        ("Pets are not allowed.", "Pets are allowed.", "Pets are allowed."),
        ("Pets are allowed.", "Pets are not allowed.", "Pets are not allowed."),
        ("Alert at < 10 Mb.", "Alert at > 10 MB.", "Alert at > 10 MB."),
        ("记录保存30天。", "记录保存90天。", "记录保存90天。"),
        ("| scans | 30 days | Priya |", "| scans | 90 days | EU |", None),
        ("| scans | 30 | audit |", CURRENT, None),
        ("Scans are kept for 30 days unless audited.", CURRENT, None),
        ("Scans of adults are kept for 30 days.", CURRENT, None),
        ("Scans are kept for 30 days. cron deletes.", "Scans are kept for 30 days under maritime law.", None),
        ("The owner is [Priya](https://wiki/priya).", "The owner is Marco.", None),
        ("The owner is [[Priya]].", "The owner is Marco.", None),
        ("Scans are kept for 30 days.", "Scans are kept for 90 days, but only in staging.", None),
        ("Scans are kept for 30 days.", "For audits, scans are kept for 90 days.", None),
        ("Output goes to **_site** by default.", "Output goes to dist by default.", None),
        ("Output goes to dist by default.", "Output goes to `_site` by default.", None),
        ("The hook is `__init__`.", "The hook is `setup`.", None),
        ("Builds take ~5 minutes.", "Builds take ~10 minutes.", "Builds take ~10 minutes."),
    ],
)
def test_rewrite_substitutes_words_or_returns_none(stale, current, expected):
    assert rewrite_text(stale, current) == expected


MARKUP = ["|", "**", "`", "[x](url)", "[^1]", ";", "(", ")"]
TEXTS = st.lists(st.sampled_from(["scans", "kept", "30", "90", "not", "days.", "\n", *MARKUP])).map(" ".join)


@given(TEXTS, TEXTS)
def test_rewrite_preserves_markup(stale, current):
    is_sentence_covered(build_sentence(current), build_sentence(stale))
    if (rewritten := rewrite_text(stale, current)) is not None:
        assert [rewritten.count(token) for token in MARKUP] == [stale.count(token) for token in MARKUP]


@pytest.mark.parametrize(
    ("stale", "current", "expected"),
    [
        ("Scans are now kept for 30 days.", CURRENT, True),
        ("Scans are kept for 30 days.", "Scans are kept for 90 days; ask Priya.", True),
        ("Deploys are forbidden on Fridays.", "Anyone may deploy on Fridays.", True),
        ("Scans are kept for 30 days, except for audits.", CURRENT, False),
        ("Scans are kept for 30 days for adults.", "From March we keep all scans for 90 days.", False),
        (
            "Scans are kept for 30 days unless audited.",
            "Scans are kept for 90 days under maritime law.",
            False,
        ),
        ("[Scans](https://wiki/scans) are kept for 30 days.", CURRENT, False),
        ("Scans are kept for 30 days.", "Scans are kept for 90 days, but only in staging.", False),
        ("Scans are kept for 30 days.", "For audits, scans are kept for 90 days.", False),
    ],
)
def test_sentence_coverage_requires_same_qualifiers_and_links(stale, current, expected):
    assert is_sentence_covered(build_sentence(current), build_sentence(stale)) is expected


@pytest.mark.parametrize(
    "template",
    [
        "## Dover\n{}\n\n## Calais\n{}",
        "# Dover\n## Pets\n{}\n# Calais\n## Pets\n{}",
        "1. {}\n2. {}",
    ],
)
def test_text_coverage_requires_same_headings_and_step_number(template):
    stale = template.format("Open the gate.", "Close the gate.")
    assert is_text_covered(f"# Manual\n{stale}\nAsk Priya.", stale)
    assert not is_text_covered(template.format("Close the gate.", "Open the gate."), stale)


def test_text_coverage_compares_whole_sentences():
    assert is_text_covered("Pets fly free. Bags cost extra.", "- Bags cost extra\n- Pets fly free")
    assert not is_text_covered("No pets fly free.", "pets fly free.")
