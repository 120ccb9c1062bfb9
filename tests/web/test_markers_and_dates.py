"""Dispute markers, the "As of" filter, and dates in the browser's time zone."""

import pytest
from playwright.sync_api import expect

from tests.web.helpers import get_link, get_results, open_view

pytestmark = pytest.mark.slow


def test_results_and_entry_view_show_later_statement_as_text(page, store, add_entries):
    old, new = (f"The <b>gangway</b> closes {minutes} minutes before departure." for minutes in (5, 9))
    add_entries(
        {"id": "old", "content": old, "project": "quay", "created_at": "2026-03-01"},
        {"id": "new", "content": new, "project": "quay", "created_at": "2026-04-03", "author": "ravi"},
    )
    store.settle()
    expected = f"Disputed by “{new}” (ravi, Apr 3, 2026)"
    open_view(page, "entry", "old")
    expect(page.get_by_role("article")).to_contain_text(expected)

    open_view(page, "?q=gangway&project=quay")
    expect(get_results(page).last).to_contain_text(expected)
    get_link(get_results(page).last, new).click()
    expect(page).to_have_url("/#/entry/new")


def test_note_that_differs_from_its_file_is_marked_and_counted(page, add_entries):
    metadata = {"collection": "pier", "path": "ramp.md", "source_digest": "1-a"}
    add_entries({"id": "ramp", "content": "The ramp is steep.", "project": "pier", "metadata": metadata})
    open_view(page, "?q=ramp&project=pier")
    expect(get_results(page).first).to_contain_text("differs from its file")
    expect(page.locator("#store-summary")).to_contain_text("1 note differs from its file (rickhouse diff)")
    open_view(page, "entry", "ramp")
    expect(page.get_by_role("article")).to_contain_text("This entry differs from its file, ramp.md.")


def test_as_of_filter_omits_later_entries(page):
    page.goto("/")
    page.get_by_label("As of").fill("2001-01-01")
    expect(page.get_by_text("Nothing passes these filters")).to_be_visible()


def test_dates_follow_browser_timezone(browser, url, add_entries):
    add_entries(
        {"id": "evening", "content": "Release.", "project": "zone", "created_at": "2026-07-10T04:30:00Z"},
        {"id": "day", "content": "Daily note.", "project": "zone", "created_at": "2026-07-09"},
        {"id": "next-day", "content": "Tax return.", "project": "zone", "created_at": "2026-07-10"},
    )
    with browser.new_context(base_url=url, timezone_id="America/Los_Angeles", locale="en-US") as context:
        page = context.new_page()
        open_view(page, "?project=zone&date_from=2026-07-09&date_to=2026-07-09")
        expect(get_results(page).locator("time")).to_have_text(["Jul 9, 2026"] * 2)
