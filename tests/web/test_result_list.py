"""The result list and its filters: row order, position after navigation, and empty states."""

import re

import pytest
from playwright.sync_api import expect

from benchmarks.processes import run_server
from rickhouse import Rickhouse
from rickhouse.domain.limits import MAX_PAGE_SIZE
from tests.web.helpers import get_button, get_link, get_panel, get_results, open_view, wait_until_loaded

pytestmark = pytest.mark.slow


def get_result_hrefs(page):
    return get_results(page).locator("h2 a").evaluate_all("links => links.map((link) => link.hash)")


def test_each_result_opens_at_the_passage_that_it_shows(page, add_entries):
    sections = [
        ("Summary", "Releases are versioned by date."),
        *((f"Deck {number}", "The crew washes the deck before each crossing. " * 12) for number in range(6)),
        ("Numbering", "Each build that ships gets a major, a minor and a patch number. " * 8),
    ]
    content = "# Guide\n\n" + "\n\n".join(f"## {heading}\n\n{text}" for heading, text in sections)
    add_entries({"id": "guide", "content": content, "project": "guide"})
    for query in ("how are releases versioned", "major and minor numbers"):
        open_view(page, f"?q={query}&project=guide")
        last_line = get_results(page).locator(".passage").text_content().splitlines()[-1].strip("… ")
        get_link(get_results(page), "Guide").click()
        expect(page.locator(".highlighted").last).to_contain_text(last_line)
        expect(page.locator(".highlighted").last).to_be_in_viewport()


def test_preview_has_a_line_per_block_and_nested_items_are_highlighted(page, add_entries):
    content = "# Lines\n\n## Bow\nUse *two*\nropes.\n\n- Port\n  - Fender\n- Starboard\n  - Cleat"
    add_entries({"id": "lines", "content": content, "project": "lines"})
    open_view(page, "?project=lines")
    assert get_results(page).locator(".passage").inner_text().splitlines() == [
        "Bow", "Use two ropes.", "• Port", "• Fender", "• Starboard", "• Cleat",
    ]  # fmt: skip
    page.goto("/#/entry/lines?lines=7-9")
    expect(page.locator(".highlighted")).to_have_text(["Port", "Fender", "Starboard"])


def test_show_more_appends_rows_and_back_restores_rows_and_scroll_position(page):
    def send_reordered_results(route):
        """Simulate a ranking that depends on the limit."""
        reply = route.fetch().json()
        if route.request.post_data_json["limit"] > 20:
            reply["results"].reverse()
        route.fulfill(json=reply)

    page.route("**/search", send_reordered_results)
    open_view(page, "?q=ferry+tickets+and+payments")
    expect(get_results(page)).to_have_count(20)
    first_page_hrefs = get_result_hrefs(page)
    get_button(page, "Show more").click()
    expect(get_results(page).nth(20).locator("h2 a")).to_be_focused()
    hrefs = get_result_hrefs(page)
    assert hrefs[:20] == first_page_hrefs
    assert len(set(hrefs)) == len(hrefs)

    page.evaluate("scrollBy(0, 70)")
    expected_scroll_y = page.evaluate("scrollY")
    page.keyboard.press("Enter")
    expect(page.locator("article")).to_be_visible()
    page.go_back()
    expect(get_results(page).nth(20).locator("h2 a")).to_be_focused()
    assert get_result_hrefs(page) == hrefs
    assert page.evaluate("scrollY") == expected_scroll_y > 0


def test_arrow_key_selects_each_project_in_order(page, store):
    projects = [group.value for group in store.list(group_by="project").groups if group.value]
    assert len(projects) > 2
    page.goto("/")
    project_select = page.get_by_role("combobox", name="Project")
    expect(project_select.locator("option")).to_have_count(len(projects) + 1)
    for project in projects:
        with page.expect_response("**/entries?*group_by=project*"):
            project_select.press("ArrowDown")
        wait_until_loaded(page)
        expect(project_select).to_have_value(project)


def test_project_filter_lists_every_page_of_values(page):
    groups = [{"value": f"project{number}", "count": 1} for number in range(MAX_PAGE_SIZE + 1)]

    def send_group_page(route):
        offset = int(route.request.url.rpartition("offset=")[2])
        route.fulfill(json={"groups": groups[offset : offset + MAX_PAGE_SIZE]})

    page.route("**/entries?*group_by=project*", send_group_page)
    page.goto("/")
    expect(page.get_by_role("combobox", name="Project").locator("option")).to_have_count(len(groups) + 1)


def test_rows_show_paths_and_tags_and_typed_author_narrow_them(page, add_entries):
    add_entries(
        *(
            {"id": path, "content": f"# Setup\n\nSee {path}.", "author": author, "tags": tags}
            | {"metadata": {"path": path}}
            for path, author, tags in [
                ("web/setup.md", "web-team", ["setup", "linux"]),
                ("api/setup.md", "api-team", ["setup", "linux"]),
                ("app/setup.md", "web-team", ["setup"]),
                ("cli/setup.md", "web-team", ["linux"]),
            ]
        )
    )
    page.goto("/?utm_source=mail#/?q=setup&tags=setup&utm_source=mail")
    expect(get_results(page)).to_have_count(3)
    get_link(page, "linux").first.click()
    expect(get_results(page)).to_have_count(2)
    page.get_by_role("combobox", name="Author").fill("web-team")
    expect(get_results(page).locator(".file-location")).to_have_text(["web/setup.md"])


def test_empty_state_follows_import_and_reports_archived_entries(page, home):
    page.clock.install()
    with run_server(home, "--no-token") as address, Rickhouse.connect(address) as empty_store:
        page.goto(address)
        expect(page.get_by_text("Nothing is stored yet")).to_be_visible()
        for count, summary in enumerate(["1 entry", "2 entries"], 1):
            empty_store.import_batch(entries=[{"id": f"n{count}", "content": summary, "project": "fun"}])
            page.clock.fast_forward(2000)
            expect(get_panel(page, "Results")).to_contain_text(f"{summary}, newest first")
            expect(page.get_by_role("contentinfo")).to_contain_text(summary)
        expect(page.get_by_role("combobox", name="Project")).to_contain_text("fun (2)")

        for entry_id in ("n1", "n2"):
            empty_store.update(entry_id, status="archived")
        page.reload()
        expect(page.get_by_role("heading", name="No current entries")).to_be_visible()
        get_link(page, "Show them").click()
        expect(get_results(page)).to_have_count(2)


def test_preview_has_ellipsis_only_where_sentence_is_truncated(page, add_entries):
    clauses = "the crew checks the lines and " * 40
    add_entries(
        {"id": "run-on", "content": f"# Mooring\n\nFirst {clauses}the capstan turns and {clauses}rests."},
        {"id": "complete", "content": "# Anchoring\n\nThe capstan raises the anchor."},
    )
    page.goto("/#/?q=capstan")
    previews = get_results(page).locator(".passage")
    expect(previews.filter(has_text="capstan turns")).to_have_text(re.compile("^….*capstan.*…$"))
    expect(previews.filter(has_text="capstan raises")).to_have_text("The capstan raises the anchor.")
