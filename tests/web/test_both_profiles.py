"""Concurrent use of the page, on the embedded and AWS profiles."""

import uuid

import pytest
from playwright.sync_api import expect

from rickhouse import Rickhouse
from tests.web.helpers import get_button, get_content_field, get_link, sign_in
from tests.web.test_review import choose_decision, get_card, make_entry

pytestmark = pytest.mark.slow


@pytest.fixture(params=["embedded", pytest.param("aws", marks=pytest.mark.stack)])
def site(request, browser, url):
    """A store, a function that opens its page in a new tab, and a unique project name."""
    address, token = url, None
    if request.param == "aws":
        from localstack.stack import ensure_stack

        address, token = (stack := ensure_stack()).url, stack.token
    with Rickhouse.connect(address, token=token) as store, browser.new_context() as context:

        def open_tab(view):
            (page := context.new_page()).goto(f"{address}/#/{view}")
            if token:
                sign_in(page, "wrong")
                expect(page.get_by_text("not accepted")).to_be_visible()
                sign_in(page, token)
            return page

        yield store, open_tab, (name := uuid.uuid4().hex)
        for entry in store.list(project=name, status="any").entries:
            store.erase(entry.id)


def test_concurrent_edits_in_two_tabs_are_merged(site):
    store, open_tab, name = site
    store.import_batch(entries=[make_entry(name, "Fore.\nMidships.\nAft.", "2026-01-01", name)])
    first, second = open_tab(f"edit/{name}"), open_tab(f"edit/{name}")
    get_content_field(first).fill("Bow.\nMidships.\nStern.")
    get_content_field(second).fill("Fore.\nAmidships.\nPoop.")
    # Delay the second tab's PATCH until the first tab's save has completed.
    intercepted_routes = []
    second.route(
        lambda _: True,
        lambda route: (
            intercepted_routes.append(route)
            if route.request.method == "PATCH" and not intercepted_routes
            else route.continue_()
        ),
    )
    with second.expect_request(lambda request: request.method == "PATCH"):
        get_button(second, "Save").click()
    get_button(first, "Save").click()
    expect(get_link(first, "Edit")).to_be_visible()
    intercepted_routes[0].continue_()
    get_button(second, "Keep both").click()
    expect(get_content_field(second)).to_have_value("Bow.\nAmidships.\nStern.\nPoop.")
    get_button(second, "Save").click()
    expect(get_link(second, "Edit")).to_be_visible()
    assert store.get(name).content == "Bow.\nAmidships.\nStern.\nPoop."


def test_stale_review_card_applies_no_decision(site):
    store, open_tab, name = site
    store.import_batch(
        entries=[
            make_entry(f"{name}-{n}", f"The horn sounds for {n} seconds.", f"20{n}-01-01", name)
            for n in (20, 25)
        ]
    )
    store.settle()
    page = open_tab(f"review?project={name}")
    expect(page.get_by_role("group", name="Decision")).to_be_visible()
    store.update(f"{name}-20", content="The horn sounds for 45 seconds.")
    choose_decision(get_card(page, "horn"), "Keep older")
    expect(page.locator("#toast")).to_contain_text("nothing was decided")
    assert store.list(project=name).count == 2
