"""Suggested links, in the entry view and in the review queue."""

import pytest
from playwright.sync_api import expect

from tests.web.helpers import get_button, get_graph_nodes, get_panel, open_view, wait_until_loaded

pytestmark = pytest.mark.slow

# Returns `ariaDisabled`, which is set as soon as a button starts its request.
SECOND_CLICK_SCRIPT = """(button) => {
  button.dispatchEvent(new MouseEvent("click", { detail: 2, bubbles: true }));
  return button.ariaDisabled;
}"""
NOTES = {
    "trip": "# Island trip\n\nRead the Almanac Pages, <i>then</i> go to Jazz Night.",
    "almanac": "# Almanac Pages\n\nHigh water is fifty minutes later each day.",
    "jazz": "# Jazz Night\n\nA quartet plays saxophone standards.",
}


@pytest.fixture(autouse=True)
def add_notes(add_entries, store):
    add_entries(
        *(
            {"id": name, "content": text, "project": "island", "created_at": f"2020-01-0{day}"}
            for day, (name, text) in enumerate(NOTES.items(), 1)
        )
    )
    store.settle(judge=False)


def test_entry_view_shows_reasons_and_double_click_creates_one_link(page, store):
    open_view(page, "entry", "trip")
    panel = get_panel(page, "Similar, not yet linked")
    expect(panel).to_contain_text("Line 3 mentions “Jazz Night” without a link.")
    wait_until_loaded(page)
    rows = panel.get_by_role("listitem")
    title = rows.first.get_by_role("link").inner_text()
    rows.first.get_by_role("button").click()
    expect(panel).not_to_contain_text(title)
    wait_until_loaded(page)
    # The second click of a double-click, after the next row has moved up.
    button = rows.first.get_by_role("button")
    assert button.evaluate(SECOND_CLICK_SCRIPT) is None
    assert store.relations("get", entry_id="trip").count == 1
    button.dblclick()
    expect(get_graph_nodes(page)).to_have_count(2)
    wait_until_loaded(page)
    assert store.relations("get", entry_id="trip").count == 2


def test_review_queues_shows_and_accepts_suggestions(page, store):
    page.goto("/#/review?project=island")
    get_button(page, "Suggest links").click()
    expect(page.locator("#toast")).to_contain_text("Scanned 3 entries")
    card = page.locator(".review-card").filter(has_text="mentions “Jazz Night”")
    expect(card.locator("mark")).to_have_text("Jazz Night")
    expect(card).to_contain_text("<i>then</i>")
    assert store.relations("get", entry_id="trip").count == 0
    card.get_by_role("button", name="Accept").click()
    expect(card).to_have_count(0)
    assert [link.to_id for link in store.relations("get", entry_id="trip").relations] == ["jazz"]
    get_button(page, "Undo").click()
    expect(card).to_have_count(1)
