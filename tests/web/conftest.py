"""Fixtures for browser tests: Chromium, a served store with the example entries, and a monitored page."""

from functools import partial
from importlib.resources import files
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.processes import run_server
from infra.browser import find_chromium
from rickhouse import Rickhouse
from tests.support.servers import TIMEOUT_SECONDS, run_cli

TIMEOUT_MILLISECONDS = 1000 * TIMEOUT_SECONDS
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
]
CSP_VIOLATION_SCRIPT = """
addEventListener("securitypolicyviolation", (event) => {
  throw new Error(`${event.violatedDirective} blocked ${event.blockedURI}`);
});
"""


def create_context(new_context, **options):
    """Call `new_context`, and set the timeout of actions and navigations, which has no global setting."""
    context = new_context(**options)
    context.set_default_timeout(TIMEOUT_MILLISECONDS)
    return context


# Not session-scoped: while Playwright runs, it occupies this thread's event loop.
@pytest.fixture(scope="package")
def browser():
    expect.set_options(timeout=TIMEOUT_MILLISECONDS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=find_chromium(), args=CHROMIUM_FLAGS)
        browser.new_context = partial(create_context, browser.new_context)
        yield browser


@pytest.fixture(scope="package")
def served_home(tmp_path_factory):
    home = tmp_path_factory.mktemp("page")
    run_cli(home, "import", files("rickhouse.cli") / "example.jsonl")
    return home


@pytest.fixture(scope="package")
def url(served_home):
    with run_server(served_home, "--no-token") as address:
        yield address


@pytest.fixture(scope="package")
def store(url):
    """A client of the served store. Tests read its example entries but must not modify them."""
    with Rickhouse.connect(url) as client:
        yield client


@pytest.fixture
def add_entries(store):
    """A function that imports entries with explicit ids. They are erased after the test."""
    added_ids = []

    def import_entries(*entries, relations=()):
        reply = store.import_batch(entries=list(entries), relations=list(relations))
        assert {line.outcome for line in reply.entries + reply.relations} == {"created"}, reply
        added_ids.extend(line.id for line in reply.entries)

    yield import_entries
    for entry_id in added_ids:
        store.erase(entry_id)


@pytest.fixture(scope="package")
def context(browser, url):
    return browser.new_context(base_url=url)


@pytest.fixture
def page(context):
    """A page that fails the test on a script error, a CSP violation or a request to another host."""
    tab, page_errors, hosts = context.new_page(), [], set()
    tab.add_init_script(CSP_VIOLATION_SCRIPT)
    tab.on("pageerror", lambda error: page_errors.append(error.stack or error.message))
    tab.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
    yield tab
    page_host = urlsplit(tab.url).netloc
    tab.close()
    assert page_errors == []
    assert hosts == {page_host}
