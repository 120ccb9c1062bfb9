"""The overview: clusters, orphans, broken links and stale notes."""

import pytest
from playwright.sync_api import expect

from tests.web.helpers import expect_heading, get_button, get_link, get_panel, open_view, wait_until_loaded

pytestmark = pytest.mark.slow


def build_entry(title, text="", **fields):
    return {"id": title.lower(), "content": f"# {title}\n\n{text}", "project": "atlas", **fields}


def get_rows(page, heading):
    return get_panel(page, heading).get_by_role("listitem")


def test_project_filter_applies_to_every_panel(page, add_entries):
    old_dates = {"created_at": "2020-01-01", "updated_at": "2020-01-01"}
    add_entries(
        build_entry("Gateway", "It routes requests.\n\nSee [[Retired proxy]]."),
        build_entry("Router"),
        build_entry("Fax", **old_dates),
        relations=[{"from_id": "gateway", "to_id": "router"}],
    )
    open_view(page, "")
    get_link(page, "Overview").click()
    expect_heading(page, "Overview")
    page.get_by_label("Project").select_option("atlas")
    expect(get_rows(page, "Clusters")).to_have_text(["Gateway2 entriesRouter"])
    expect(get_rows(page, "Orphans")).to_have_text(["Fax"])
    expect(get_rows(page, "Stale notes").get_by_role("link")).to_have_text(["Fax"])
    expect(get_rows(page, "Broken links")).to_have_text(["GatewayLine 5: Retired proxy"])

    get_link(get_panel(page, "Broken links"), "Gateway").click()
    expect(page.locator(".highlighted")).to_contain_text("Retired proxy")


def test_each_panel_has_an_empty_state(page):
    open_view(page, "overview?project=nonexistent")
    expect(page.locator(".overview .summary")).to_have_text(
        ["No two entries are linked yet.", "No orphans.", "No broken links.", "No stale notes."]
    )


def test_show_more_appends_the_remaining_rows(page, add_entries):
    add_entries(*(build_entry(f"Note{number}") for number in range(8)))
    open_view(page, "overview?project=atlas")
    panel = get_panel(page, "Orphans")
    expect(panel.get_by_role("status")).to_have_text("6 of 8")
    get_button(panel, "Show more").click()
    expect(get_rows(page, "Orphans")).to_have_text([f"Note{number}" for number in range(8)])
    expect(get_link(panel, "Note6")).to_be_focused()
    expect(get_button(panel, "Show more")).to_have_count(0)


def test_truncation_message_is_shown(page):
    truncation = {"truncated": True, "message": "Only the newest 5,000 of 9,000 entries were examined."}
    page.route("**/relations", lambda route: route.fulfill(json=route.fetch().json() | truncation))
    open_view(page, "overview")
    expect(get_panel(page, "Orphans")).to_contain_text(truncation["message"])
    wait_until_loaded(page)
