"""The page as deployed: with token authentication, and under a path prefix."""

from contextlib import closing
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from benchmarks.processes import run_server
from rickhouse import NotFoundError, Rickhouse
from rickhouse.connections.local import LocalConnection
from rickhouse.domain.auth import Scope
from rickhouse.operations.maintenance.tokens import create_token, revoke_token
from rickhouse.settings import Settings
from tests.support.servers import run_sign_in_server
from tests.web.helpers import (
    expect_heading,
    get_button,
    get_content_field,
    get_graph_nodes,
    get_link,
    get_results,
    sign_in,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def metadata_store(served_home):
    with closing(LocalConnection(Settings.load(home=served_home))) as local:
        yield local.directory.backend.metadata_store


@pytest.fixture(scope="module")
def authenticated_url(served_home, metadata_store):
    create_token(metadata_store, "first", "admin")
    with run_server(served_home, "--require-token") as address:
        yield address


def test_token_is_prompted_stored_in_session_and_cleared(page, authenticated_url, metadata_store):
    token, request_urls = create_token(metadata_store, "editor", "admin"), []
    page.on("request", lambda request: request_urls.append(request.url))
    page.goto(f"{authenticated_url}/#/entry/refunds")
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("not accepted")
    sign_in(page, token)
    expect_heading(page, "Refund policy")

    page.reload()
    expect(page.get_by_role("contentinfo")).to_contain_text("signed in as editor")
    assert token not in "".join([*request_urls, page.url])
    assert page.evaluate("localStorage.length + document.cookie.length") == 0

    get_button(page, "Forget token").click()
    expect(page.get_by_role("dialog")).to_be_visible()
    expect(page.locator("main")).not_to_contain_text("Refund")
    assert token not in page.evaluate("JSON.stringify(sessionStorage)")


def test_sign_in_url_authenticates_owner_once_and_is_removed_from_history(browser, served_home, tmp_path):
    with (
        run_sign_in_server(served_home, tmp_path) as (address, redirect_file),
        browser.new_context() as owner_context,
    ):
        url, tab = address.partition("#")[0], owner_context.new_page()
        tab.goto(redirect_file.as_uri())
        expect(tab.get_by_role("contentinfo")).to_contain_text("signed in as")
        assert tab.url == f"{url}#/"
        second_tab = owner_context.new_page()
        second_tab.goto(f"{url}#/entry/refunds")
        expect_heading(second_tab, "Refund policy")
        with browser.new_context() as other_context:
            (other_tab := other_context.new_page()).goto(address)
            expect(other_tab.get_by_role("dialog")).to_be_visible()


@pytest.mark.parametrize("in_new_tab", [False, True])
def test_sign_in_url_closes_open_token_dialog(browser, served_home, tmp_path, in_new_tab):
    with run_sign_in_server(served_home, tmp_path) as (address, _), browser.new_context() as context:
        url, tab = address.partition("#")[0], context.new_page()
        tab.goto(url)
        sign_in(tab, "token-of-previous-server")
        expect(tab.get_by_role("alert")).to_contain_text("not accepted")
        (context.new_page() if in_new_tab else tab).goto(address)
        expect(tab.get_by_role("dialog")).to_be_hidden()
        expect(tab.get_by_role("contentinfo")).to_contain_text("signed in as")


def test_draft_persists_when_token_is_revoked(page, authenticated_url, metadata_store):
    page.goto(f"{authenticated_url}/#/new")
    sign_in(page, create_token(metadata_store, "leaving", "admin"))
    expect(page.get_by_label("Author")).to_have_value("leaving")
    revoke_token(metadata_store, "leaving")
    get_content_field(page).fill("# Anchors aweigh")

    sign_in(page, create_token(metadata_store, "staying", "admin"))
    get_button(page, "Save").click()
    expect_heading(page, "Anchors aweigh")


def test_read_only_token_hides_write_controls(page, authenticated_url, metadata_store):
    page.goto(f"{authenticated_url}/#/entry/backups")
    sign_in(page, create_token(metadata_store, "reader", "read"))
    expect(get_graph_nodes(page)).to_have_count(1)
    expect(page.get_by_text("Ledger backups run hourly").last).to_be_visible()
    expect(page.locator("main button").or_(get_link(page, "Edit")).or_(get_link(page, "Add"))).to_have_count(
        0
    )

    page.get_by_role("navigation").get_by_role("link", name="Review").click()
    expect(page.locator(".diff").first).to_be_visible()
    expect(page.get_by_role("group", name="Decision")).to_have_count(0)
    page.goto(f"{authenticated_url}/#/new")
    expect(page.get_by_role("heading", name="Your token is read-only")).to_be_visible()


@pytest.mark.parametrize("address", ["/v1", "/_aws/execute-api/abc123/v1/"])
def test_requests_stay_under_path_prefix(page, url, address):
    prefix, paths = address.rstrip("/"), []

    def strip_prefix(route):
        paths.append(urlsplit(route.request.url).path)
        route.continue_(url=route.request.url.replace(url + prefix, url, 1))

    page.route("**/*", strip_prefix)
    page.goto(f"{address}#/?q=canary")
    get_results(page).first.get_by_role("link", name="Canary releases").click()
    expect(get_graph_nodes(page)).to_have_count(1)
    assert page.url == f"{url}{address}#/entry/canary"
    assert all(path.startswith(prefix) for path in paths)


def test_new_token_updates_caller_name_and_permissions(page, authenticated_url, metadata_store):
    page.goto(f"{authenticated_url}/#/entry/refunds")
    sign_in(page, create_token(metadata_store, "before", "admin"))
    expect(get_graph_nodes(page).first).to_be_visible()
    revoke_token(metadata_store, "before")
    page.get_by_text("History", exact=True).click()
    sign_in(page, create_token(metadata_store, "after", "read"))
    expect(page.get_by_role("contentinfo")).to_contain_text("signed in as after · read-only")
    expect(get_link(page, "Edit")).to_have_count(0)


def test_forget_token_deletes_drafts(page, authenticated_url, metadata_store):
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(f"{authenticated_url}/#/new")
    sign_in(page, create_token(metadata_store, "drafting", "admin"))
    get_content_field(page).fill("A private thought")
    get_button(page, "Forget token").click()
    sign_in(page, create_token(metadata_store, "next", "admin"))
    expect(get_content_field(page)).to_be_empty()


def test_comparison_excludes_versions_outside_token_scope(
    store, add_entries, authenticated_url, metadata_store
):
    add_entries({"id": "route", "content": "Sail north.", "project": "deck"})
    store.update("route", content="Sail to the secret cove.", project="bridge")
    store.update("route", content="Sail south.", project="deck")
    token = create_token(metadata_store, "deckhand", "read", Scope(projects=("deck",)))
    with Rickhouse.connect(authenticated_url, token=token) as client:
        reply = client.history("route", version=3, base_version=1, diff="full")
        assert reply.revisions[0].previous_version == 1
        assert "secret" not in reply.to_json()
        assert client.history("route", version=2, base_version=1, diff="full").revisions == []
        with pytest.raises(NotFoundError, match="has no version 2"):
            client.history("route", version=3, base_version=2, diff="full")
