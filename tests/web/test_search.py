"""The search view: queries, filters, pagination, keyboard navigation and errors."""

import re

import pytest
from playwright.sync_api import expect

from tests.web.helpers import (
    expect_heading,
    get_button,
    get_panel,
    get_results,
    open_view,
    set_next_response_error,
    wait_until_loaded,
)

pytestmark = pytest.mark.slow


def test_empty_query_lists_newest_entries_with_pagination(page, store):
    page.goto("/")
    expect(get_results(page)).to_have_count(20)
    expect(get_results(page).first).to_contain_text(store.list().entries[0].title.lstrip("# "))

    get_button(page, "Show more").click()
    expect(get_results(page)).to_have_count(store.list().total_count)
    expect(get_button(page, "Show more")).to_be_hidden()


def test_search_shows_scores_and_passages_and_is_restored_from_url(page):
    page.goto("/")
    page.get_by_role("searchbox").fill("passengers billed slow processor")
    page.get_by_role("combobox", name="Project").select_option("payments")
    expect(page).to_have_url(re.compile(r"#/\?q=passengers\+billed.*&project=payments$"))

    page.reload()
    expect(page.get_by_role("combobox", name="Project")).to_have_value("payments")
    expect(get_results(page)).to_have_count(5)
    top_result = get_results(page).first
    expect(top_result).to_contain_text("the card processor was slow")
    expect(top_result.locator("mark").first).to_have_text("passengers")
    expect(top_result.get_by_role("img")).to_have_accessible_name(re.compile(r"Score 0\.\d\d"))


def test_graph_expansion_ignores_filters_and_shows_relation(page):
    open_view(page, "?q=summer+tickets&tag_prefix=incident")
    expect(get_results(page)).to_have_count(2)
    page.get_by_label("Follow links").check()
    expect(get_results(page).filter(has_text="The booking ledger")).to_contain_text(
        re.compile("Reached from “Incident.*”, which .* this")
    )


def test_stale_response_does_not_replace_newer_results(page, store):
    intercepted_routes = []
    page.route("**/search", lambda route: intercepted_routes.append(route), times=1)
    page.goto("/")
    with page.expect_request("**/search"):
        page.get_by_role("searchbox").fill("puppy")
    page.get_by_role("searchbox").fill("ERR_4013")
    expect(get_results(page).first).to_contain_text("The card has expired")

    intercepted_routes[0].fulfill(json=store.call("search", query="puppy"))
    page.evaluate("fetch('status')")
    expect(get_results(page).first).to_contain_text("The card has expired")


def test_keyboard_opens_result_and_back_restores_focus(page):
    open_view(page, "review")
    expect_heading(page, "Review")
    page.keyboard.press("/")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.type("refund policy")
    expect(get_panel(page, "Results")).to_contain_text("Best matches for “refund policy”")
    wait_until_loaded(page)
    for key in ("ArrowDown", "ArrowDown", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    expect_heading(page, "Refund policy")

    page.go_back()
    expect(page.get_by_role("link", name="Refund policy")).to_be_focused()


def test_empty_result_and_error_offer_recovery_actions(page):
    open_view(page, "?q=dogs&project=none-such")
    expect(page.get_by_role("heading", name="Nothing passes these filters")).to_be_visible()

    set_next_response_error(page, "**/search", "The index is busy.")
    get_button(page, "Clear filters").click()
    expect(page.get_by_role("alert")).to_contain_text("The index is busy.")
    get_button(page, "Try again").click()
    expect(get_results(page).first).to_contain_text("Dogs travel free")


def test_back_restores_rows_and_concurrent_write_duplicates_none(page, add_entries, store):
    add_entries(
        *(
            {"id": f"row{n:02}", "content": f"Row {n}.", "project": "rows", "created_at": f"20{n:02}-01-01"}
            for n in range(65)
        )
    )
    open_view(page, "?project=rows")
    expect(get_results(page)).to_have_count(20)
    store.update("row64", status="archived")
    for count in (40, 60):
        get_button(page, "Show more").click()
        expect(get_results(page).get_by_role("heading")).to_have_text(
            [f"Row {63 - n}." for n in range(count)]
        )
    get_results(page).nth(44).get_by_role("link").click()
    expect_heading(page, "Row 19.")
    page.go_back()
    expect(get_results(page)).to_have_count(60)
    page.go_forward()
    expect_heading(page, "Row 19.")
    page.go_back()
    expect(get_results(page)).to_have_count(60)
    expect(get_results(page).nth(44).get_by_role("link")).to_be_focused()
    expect(get_results(page).nth(44)).to_be_in_viewport()


def test_markdown_characters_inside_words_are_literal(page, add_entries):
    text = "Wait 2**5 or 3**2 seconds for src/**/*.py and lib/**/*.js in handlers[name](event)."
    add_entries({"id": "marks", "content": f"{text} **Bold** `a**b`", "project": "marks"})
    open_view(page, "?q=wait&project=marks")
    expect(get_results(page)).to_contain_text(f"{text} Bold a**b")


def test_filters_are_applied_preserved_and_counted(page, add_entries):
    archived_entry = {
        "id": "gone",
        "content": "Old oars.",
        "tags": ["oar"],
        "status": "archived",
        "source": "manual",
    }
    add_entries(
        archived_entry, archived_entry | {"id": "other", "content": "Oar blades.", "tags": ["oar/blade"]}
    )
    open_view(page, "?q=oars&source=manual")
    expect(page.get_by_label("source: manual")).to_be_checked()
    page.get_by_label("Status").select_option("archived")
    expect(get_results(page).locator(".lifecycle-badge")).to_have_text(["archived"] * 2)
    expect(page.locator("#tags option[value=oar]")).to_have_text("oar (1)")
    page.get_by_role("link", name="oar", exact=True).click()
    expect(get_results(page)).to_have_count(1)
    expect(page.get_by_role("searchbox")).to_have_value("oars")
    page.get_by_role("combobox", name="Tag").fill("oar/blade")
    expect(get_results(page)).to_contain_text("Oar blades.")


def test_match_boosted_by_link_shows_relation(page):
    open_view(page, "?q=why+were+some+passengers+billed+two+times%3F&expand_graph=true")
    expect(get_results(page).locator(".hop").first).to_contain_text("which")


def test_enter_during_search_waits_for_results(page):
    page.goto("/")
    expect(get_results(page)).to_have_count(20)
    page.get_by_role("searchbox").fill("refund policy")
    page.keyboard.press("Enter")
    expect(page.get_by_role("link", name="Refund policy")).to_be_focused()


def test_unanswered_request_times_out(page):
    page.clock.install()
    page.route("**/search", lambda _: None, times=1)
    with page.expect_request("**/search"):
        open_view(page, "?q=dogs")
    page.clock.fast_forward(32_000)
    expect(page.get_by_role("alert")).to_contain_text("timed out")
