"""Rules that the server computes for the page: titles, merged tags, review choices and entry types."""

from typing import get_args

import pytest
from playwright.sync_api import expect

from rickhouse.domain.fields import EntryTypeName
from tests.web.helpers import open_view
from tests.web.test_review import make_entry

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("metadata", "expected_title"),
    [({}, "# Tides"), ({"title": " Table "}, "Table"), ({"title": 7}, "# Tides")],
)
def test_render_returns_entry_title(store, metadata, expected_title):
    reply = store.call("render", markdown="\n# Tides\nHigh at noon.", metadata=metadata)
    assert reply["title"] == expected_title


@pytest.mark.parametrize(
    ("before", "after", "expected_tags"),
    [(["a", "x"], ["a", "b", "y"], ["a", "y", "x"]), (["a", "b"], [], []), (["b"], ["a"], [])],
)
def test_compare_merges_tag_additions_and_removals(store, before, after, expected_tags):
    tags = {"base": ["a", "b"], "before": before, "after": after}
    assert store.call("compare", before="", after="", tags=tags)["merged_tags"] == expected_tags


def test_candidate_lists_allowed_choices(store, add_entries):
    add_entries(
        make_entry("manual", "Bicycles travel free. The horn sounds for 30 seconds.", "2026-01-01"),
        make_entry("notice", "The horn sounds for 20 seconds.", "2026-02-01"),
    )
    store.settle()
    [pair] = store.relations("list_candidates", project="deck").candidates
    assert {(choice.decision, choice.keep, choice.is_suggested) for choice in pair.choices} == {
        ("edit", "notice", True),
        ("supersedes", "manual", False),
        *((decision, None, False) for decision in ("duplicate", "related", "reject", "accept")),
    }


def test_editor_offers_every_entry_type_and_defaults_to_inbox(page):
    open_view(page, "new")
    type_select = page.get_by_role("combobox", name="Type")
    expect(type_select.locator("option")).to_have_text(list(get_args(EntryTypeName)))
    expect(type_select).to_have_value("inbox")
