"""Sign-in through a real OIDC provider, under `serve` and under the local stack's stage prefix."""

import json
import re
import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode, urlsplit

import pytest
from playwright.sync_api import expect

from benchmarks.processes import run_server
from rickhouse.connections.local import LocalConnection
from rickhouse.domain.oauth import Provider
from rickhouse.handlers.oauth.discovery import discover_endpoints
from rickhouse.operations.maintenance.oauth_settings import add_grant, remove_grants, set_provider
from rickhouse.operations.maintenance.tokens import create_token, revoke_token
from rickhouse.ports.state import MetadataStore
from rickhouse.settings import Settings
from rickhouse.web.page import build_page
from tests.support.oidc_provider import run_oidc_provider
from tests.support.servers import send_request
from tests.web.conftest import CSP_VIOLATION_SCRIPT
from tests.web.helpers import get_button, get_content_field, get_link, sign_in, wait_until_loaded

pytestmark = pytest.mark.slow

GRANT_CONDITION = "groups=page-editors"
# These tests exercise only the page's script, which is the same in both profiles.
embedded_only = pytest.mark.parametrize("site", ["embedded"], indirect=True)


@dataclass
class Site:
    url: str
    metadata_store: MetadataStore
    client_id: str


@pytest.fixture(scope="module")
def provider():
    with run_oidc_provider() as provider:
        provider.save_account({"sub": "editor", "groups": ["page-editors"]})
        provider.save_account({"sub": "visitor", "groups": []})
        yield provider


@contextmanager
def open_store(profile, home):
    """Yield the URL and the metadata store of a running server."""
    if profile == "aws":
        from localstack.stack import ensure_stack

        stack = ensure_stack()
        yield stack.url, stack.create_backend().metadata_store
    else:
        with closing(LocalConnection(Settings.load(home=home))) as local, run_server(home) as url:
            yield url, local.directory.backend.metadata_store


@pytest.fixture(scope="module", params=["embedded", pytest.param("aws", marks=pytest.mark.stack)])
def site(request, provider, tmp_path_factory):
    with open_store(request.param, tmp_path_factory.mktemp("oauth")) as (url, metadata_store):
        site = Site(url, metadata_store, provider.register_client(f"{url}/"))
        settings = Provider(
            **discover_endpoints(provider.issuer).model_dump(),
            resource=site.url,
            client_id=site.client_id,
            scopes=("openid", "rickhouse"),
        )
        set_provider(site.metadata_store, settings)
        add_grant(site.metadata_store, GRANT_CONDITION, "write")
        yield site
        remove_grants(site.metadata_store, GRANT_CONDITION)
        set_provider(site.metadata_store, None)


@pytest.fixture
def page(browser, site, provider):
    """A page without provider cookies. A script error, a confirmation or a third host fails the test."""
    problems, hosts = [], set()
    with browser.new_context() as context:
        tab = context.new_page()
        tab.add_init_script(CSP_VIOLATION_SCRIPT)
        tab.on("pageerror", lambda error: problems.append(error.stack or error.message))
        tab.on("dialog", lambda dialog: (problems.append(dialog.type), dialog.accept()))
        tab.on("request", lambda request: hosts.add(urlsplit(request.url).netloc))
        yield tab
    assert problems == []
    assert hosts <= {urlsplit(site.url).netloc, urlsplit(provider.issuer).netloc}


def log_in(page, subject, consent="Allow"):
    get_button(page, "Sign in").click()
    page.get_by_label("Account").fill(subject)
    get_button(page, "Log in").click()
    get_button(page, consent).click()


def expect_signed_in(page):
    expect(page.get_by_role("contentinfo")).to_contain_text("signed in as oauth:editor")


def read_session_value(page, site, name):
    return json.loads(page.evaluate("key => sessionStorage.getItem(key)", f"{site.url} {name}"))


def alter_saved_token(page, site, provider, **changes):
    token = provider.alter_token(read_session_value(page, site, "token"), **changes)
    page.evaluate("item => sessionStorage.setItem(...item)", [f"{site.url} token", json.dumps(token)])


def record_token_requests(page, provider):
    """Return a list that receives the form of each later request to the token endpoint."""
    forms = []

    def record_request(request):
        if request.url == f"{provider.issuer}/token":
            forms.append(dict(parse_qsl(request.post_data)))

    page.on("request", record_request)
    return forms


def test_sign_in_restores_url_and_sign_out_requires_new_login(page, site, provider):
    token_requests = record_token_requests(page, provider)
    page.goto(f"{site.url}#/changes?author=a%20b")
    opened_url = page.url
    log_in(page, "editor")
    expect_signed_in(page)
    assert page.url == opened_url
    assert [form["resource"] for form in token_requests] == [site.url]
    assert page.evaluate("localStorage.length") == 0

    page.reload()
    get_button(page, "Sign out").click()
    expect(page.get_by_role("dialog")).to_contain_text("Sign in to this store")
    assert page.evaluate("sessionStorage.length") == 0
    get_button(page, "Sign in").click()
    expect(page.get_by_label("Account")).to_be_visible()


def test_expired_token_is_refreshed_once_for_concurrent_requests(page, site, provider):
    page.goto(f"{site.url}/#/new")
    log_in(page, "editor")
    expect_signed_in(page)
    token_requests = record_token_requests(page, provider)
    # The second renewal needs the refresh token that the first one returned.
    for renewal_count, view in enumerate(["Changes", "Overview"], 1):
        wait_until_loaded(page)
        alter_saved_token(page, site, provider, exp=1)
        with page.expect_response(lambda response: response.url.endswith("/status") and response.ok):
            get_link(page, view).click()
        wait_until_loaded(page)
        assert [form["grant_type"] for form in token_requests] == ["refresh_token"] * renewal_count


def test_draft_persists_across_new_sign_in(page, site, provider):
    page.goto(f"{site.url}/#/new")
    log_in(page, "editor")
    expect_signed_in(page)
    refresh_token = read_session_value(page, site, "provider-session")["refreshToken"]
    revocation = {"client_id": site.client_id, "token": refresh_token}
    assert page.request.post(f"{provider.issuer}/token/revocation", form=revocation).ok
    alter_saved_token(page, site, provider, exp=1)
    get_content_field(page).fill("# An unsaved draft")
    expect(page.get_by_role("dialog")).to_contain_text("has expired")
    get_button(page, "Sign in").click()
    get_button(page, "Allow").click()
    expect(page.get_by_text("Your unsaved draft was restored.")).to_be_visible()
    expect(get_content_field(page)).to_have_value("# An unsaved draft")


def test_user_without_grant_is_told_and_can_paste_api_token(page, site):
    page.goto(f"{site.url}/")
    log_in(page, "visitor")
    expect(page.get_by_role("dialog", name="Your account has no access")).to_contain_text("sub=visitor")
    token_name = uuid.uuid4().hex
    sign_in(page, create_token(site.metadata_store, token_name, "read"))
    expect(page.get_by_role("contentinfo")).to_contain_text(f"signed in as {token_name}")
    revoke_token(site.metadata_store, token_name)


@embedded_only
def test_provider_error_is_shown_and_sign_in_can_be_retried(page, site):
    page.goto(f"{site.url}/#/new")
    log_in(page, "editor", consent="Deny")
    expect(page.get_by_role("dialog", name="Sign-in failed")).to_contain_text("The user denied the request.")
    assert page.url == f"{site.url}/#/new"
    get_button(page, "Sign in").click()
    get_button(page, "Allow").click()
    expect_signed_in(page)


@embedded_only
@pytest.mark.parametrize(
    ("parameter", "expected_message", "expected_request_count"),
    [("state", "state does not match", 0), ("iss", "issuer is wrong", 0), ("code", "invalid_grant", 1)],
)
def test_altered_authorization_response_is_rejected(
    page, site, provider, parameter, expected_message, expected_request_count
):
    token_requests = record_token_requests(page, provider)
    page.goto(f"{site.url}/#/new")
    with page.expect_request(f"{provider.issuer}/auth?*") as authorization:
        get_button(page, "Sign in").click()
    expect(page.get_by_label("Account")).to_be_visible()
    callback_url = provider.authorize(authorization.value.url, {"sub": "editor", "groups": ["page-editors"]})
    response = dict(parse_qsl(urlsplit(callback_url).query)) | {parameter: "wrong"}
    page.goto(f"{site.url}/?{urlencode(response)}")
    expect(page.get_by_role("dialog", name="Sign-in failed")).to_contain_text(expected_message)
    assert (page.url, len(token_requests)) == (f"{site.url}/#/new", expected_request_count)


@embedded_only
def test_renewal_is_not_repeated_if_server_rejects_every_token(page, site, provider):
    token_requests = record_token_requests(page, provider)
    page.route("**/status", lambda route: route.fulfill(status=401, json={"message": "Wrong audience."}))
    page.goto(f"{site.url}/")
    log_in(page, "editor")
    expect(page.get_by_role("dialog", name="Sign in again")).to_contain_text("Wrong audience.")
    assert [form["grant_type"] for form in token_requests] == ["authorization_code", "refresh_token"]


def test_policy_allows_only_token_endpoint_origin(site, provider):
    policy = send_request("GET", f"{site.url}/").headers["Content-Security-Policy"]
    assert f"connect-src 'self' {provider.issuer}" in policy.split("; ")


def test_provider_metadata_cannot_alter_policy_or_markup():
    url = "https://id.example.com; script-src */</script>"
    endpoints = dict.fromkeys(["issuer", "jwks_uri", "authorization_endpoint", "token_endpoint"], url)
    without_client = Provider(**endpoints, resource="https://kb.example.com")
    assert build_page(without_client) == build_page()
    page = build_page(without_client.model_copy(update={"client_id": "page"}))
    assert page.headers["Content-Security-Policy"].count("script-src ") == 1
    page_data = re.search(r'id="page-data">(.*?)</script>', page.html)[1]
    assert json.loads(page_data)["sign_in_config"]["issuer"] == url
