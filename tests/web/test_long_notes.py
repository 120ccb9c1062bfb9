"""The entry view for long notes: passages, outline and conflicts."""

import pytest
from playwright.sync_api import expect

from tests.contract.test_passages import MANUAL
from tests.web.helpers import (
    get_button,
    get_graph_nodes,
    get_link,
    get_panel,
    get_results,
    open_view,
)

pytestmark = pytest.mark.slow


def test_result_opens_at_passage_and_outline_links_to_sections(page, add_entries):
    add_entries({"id": "manual", "content": MANUAL, "project": "long"})
    open_view(page, "?q=umbrellas&project=long")
    get_results(page).get_by_role("link", name="Ferry manual").click()
    expect(page.locator(".highlighted").last).to_contain_text("Umbrellas")
    expect(page.locator(".highlighted").last).to_be_in_viewport()
    get_link(page.locator(".outline"), "Storms").click()
    expect(page.locator(".highlighted")).to_have_text("Storms")


def test_markdown_extensions_are_rendered(page, add_entries):
    text = (
        "Galley\n======\n\n![A pot](https://example.com/a.png) https://example.com/soup "
        "[on](#more-soup) and[^1]\n\n"
        "- [x] Stir <!-- hidden --> %% hidden %%\n\n> [!WARNING]\n> Hot.\n\n## More soup\n\n`<!-- "
        "code -->`\n\n[^1]: Salt."
    )
    add_entries({"id": "galley", "content": text})
    open_view(page, "entry", "galley")
    expect(page.locator("article").get_by_role("heading")).to_have_text(["Galley", "More soup"])
    prose = page.locator(".prose")
    expect(prose.locator("em, strong, code, ul li")).to_have_text(
        ["Image: A pot", "☑ Stir", "Warning", "<!-- code -->"]
    )
    expect(get_link(prose, "https://example.com/soup")).to_be_visible()
    for label, expected_text in (("on", "More soup"), ("[1]", "Salt.")):
        get_link(prose, label).click()
        expect(page.locator(".highlighted")).to_contain_text(expected_text)


def test_conflicting_sentence_is_highlighted(page, store, add_entries):
    stale = "The gangway closes 5 minutes before departure."
    add_entries(
        {"id": "long", "content": f"# Quay\n\nMind the gap at all times. {stale}"},
        {"id": "fact", "content": stale.replace("5", "9")},
    )
    store.settle()
    open_view(page, "entry", "long")
    expect(page.locator(".conflicting")).to_have_text(stale)


def test_link_picker_adds_supersedes_relation(page, add_entries):
    add_entries({"id": "new", "content": "Jazz in June."}, {"id": "old", "content": "Oilskins hang aft."})
    open_view(page, "entry", "new")
    page.get_by_text("Add a link").click()
    get_panel(page, "Relations").get_by_role("combobox").select_option("supersedes")
    page.get_by_label("Which entry").fill("oilskins")
    get_button(page, "Link to Oilskins hang aft.").click()
    expect(get_graph_nodes(page).locator(".lifecycle-badge")).to_have_text("superseded")
    open_view(page, "entry", "old")
    expect(page.get_by_text("This entry is superseded by")).to_be_visible()


def test_restore_reinstates_previous_status(page, store, add_entries):
    add_entries({"id": "draft", "content": "Paint the hull.", "status": "pending_review"})
    open_view(page, "entry", "draft")
    get_button(page, "Archive").click()
    get_button(page, "Restore").click()
    expect(get_button(page, "Archive")).to_be_visible()
    assert store.get("draft").status == "pending_review"
