"""Locators and user actions that the browser tests share."""

from urllib.parse import quote

from playwright.sync_api import expect


def open_view(page, view, entry_id=None):
    page.goto(f"/#/{view}/{quote(entry_id, safe='')}" if entry_id else f"/#/{view}")


def get_button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def get_link(scope, name):
    return scope.get_by_role("link", name=name, exact=True)


def get_panel(page, name):
    return page.get_by_role("region", name=name)


def get_results(page):
    return get_panel(page, "Results").get_by_role("listitem")


def get_graph_nodes(page):
    return page.get_by_role("group", name="Graph of").get_by_role("link")


def get_content_field(page):
    return page.get_by_label("Text, in Markdown")


def expect_heading(page, text):
    expect(page.get_by_role("heading", level=1)).to_have_text(text)


def wait_until_loaded(page):
    expect(page.locator("[aria-busy]")).to_have_count(0)


def set_next_response_error(page, pattern, message):
    reply = {"error": True, "code": "INTERNAL", "message": message}
    page.route(pattern, lambda route: route.fulfill(status=503, json=reply), times=1)


def sign_in(page, token):
    page.get_by_role("dialog").get_by_label("Token").fill(token)
    get_button(page, "Open the store").click()
