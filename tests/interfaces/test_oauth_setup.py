"""`oauth` and `grant`, discovery errors, and the cache of the provider's signing keys."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from benchmarks.processes import run_server
from rickhouse.handlers.oauth import access_tokens
from rickhouse.handlers.oauth.discovery import discover_endpoints
from tests.support.oauth import sign_token
from tests.support.profiles import assert_error
from tests.support.servers import run_cli, send_request

URL = "https://kb.example.com"
DISCOVERY_PATH = "/.well-known/openid-configuration"


class DocumentHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_count += 1
        document = self.server.documents.get(self.path)
        self.send_response_only(404 if document is None else 200)
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())


@pytest.fixture
def issuer():
    """A server with a provider's `documents` by path, which a test can change or remove."""
    with HTTPServer(("127.0.0.1", 0), DocumentHandler) as server:
        server.url, server.request_count = f"http://127.0.0.1:{server.server_port}", 0
        discovery_document = {
            "issuer": server.url,
            "jwks_uri": f"{server.url}/keys",
            "authorization_endpoint": f"{server.url}/auth",
            "token_endpoint": f"{server.url}/token",
            "code_challenge_methods_supported": ["S256"],
        }
        server.documents = {DISCOVERY_PATH: discovery_document}
        publish_key(server, "first")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def advance_clock(monkeypatch):
    """Stop the monotonic clock, and return a function that adds seconds to it."""

    def add_seconds(seconds):
        now = time.monotonic() + seconds
        monkeypatch.setattr(time, "monotonic", lambda: now)

    add_seconds(0)
    return add_seconds


def publish_key(issuer, key_id):
    issuer.signing_key = ec.generate_private_key(ec.SECP256R1())
    jwk = jwt.algorithms.ECAlgorithm.to_jwk(issuer.signing_key.public_key(), as_dict=True)
    issuer.documents["/keys"] = {"keys": [jwk | {"kid": key_id}]}


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"issuer": "http://127.0.0.1/other"}, "must be equal"),
        ({"token_endpoint": "http://example.org/token"}, "token_endpoint must be an https:// URL"),
        ({"jwks_uri": None}, "jwks_uri must be an https:// URL"),
        ({"code_challenge_methods_supported": None}, "Enable PKCE"),
    ],
)
def test_unusable_discovery_document_is_rejected(issuer, changes, expected_message):
    issuer.documents[DISCOVERY_PATH] |= changes
    with assert_error(message_contains=expected_message):
        discover_endpoints(issuer.url)


def test_discovery_falls_back_to_rfc_8414(issuer):
    document = issuer.documents.pop(DISCOVERY_PATH)
    with assert_error(message_contains="returned HTTP 404"):
        discover_endpoints(issuer.url)
    issuer.documents["/.well-known/oauth-authorization-server/team"] = document | {
        "issuer": f"{issuer.url}/team/"
    }
    assert discover_endpoints(f"{issuer.url}/team").issuer == f"{issuer.url}/team/"


def test_key_rotation_is_followed_without_fetch_per_unknown_key(issuer, advance_clock):
    client = access_tokens.SigningKeyClient(f"{issuer.url}/keys")
    assert client.get_signing_key("first").key_id == "first"
    publish_key(issuer, "second")
    for key_id in ("second", "unknown", "other"):
        with pytest.raises(jwt.PyJWKClientError):
            client.get_signing_key(key_id)
    assert issuer.request_count == 1
    advance_clock(access_tokens.REFETCH_INTERVAL_SECONDS + 1)
    assert client.get_signing_key("second").key_id == "second"
    assert issuer.request_count == 2


def test_failed_key_fetch_is_retried_after_interval(issuer, advance_clock):
    client = access_tokens.SigningKeyClient(f"{issuer.url}/keys")
    issuer.documents["/keys"] = {"keys": []}
    for _ in range(3):
        with assert_error("INTERNAL", message_contains="no usable key"):
            client.get_signing_key("first")
    assert issuer.request_count == 1
    publish_key(issuer, "first")
    advance_clock(access_tokens.REFETCH_INTERVAL_SECONDS + 1)
    assert client.get_signing_key("first").key_id == "first"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--url", "http://kb.example.com"], "--url must be an https:// URL"),
        (["--url", URL, "--scope", 'a"b'], "--scope must be"),
        (["--url", URL, "--client-id", "page", "--audience", "page"], "ID tokens"),
    ],
)
def test_configure_rejects_invalid_option(home, issuer, options, expected_message):
    assert (
        expected_message
        in run_cli(home, "oauth", "configure", "--issuer", issuer.url, *options, status=1).stderr
    )


@pytest.mark.slow
def test_provider_outage_does_not_affect_api_tokens_and_disable_is_immediate(home, issuer):
    api_token = run_cli(home, "token", "create", "bot").stdout.strip()
    run_cli(home, "oauth", "configure", "--issuer", issuer.url, "--url", URL, "--audience", "api")
    run_cli(home, "grant", "add", "sub=1", "--role", "read")
    claims = {"iss": issuer.url, "aud": "api", "sub": "1", "scp": ["any"], "exp": time.time() + 3600}
    access_token = sign_token(claims, issuer.signing_key, "ES256", {"kid": "first"})
    key_set = issuer.documents.pop("/keys")
    with run_server(home) as url:
        response = send_request("GET", f"{url}/status", access_token)
        assert (response.status, "signing keys are unavailable" in response.json()["message"]) == (503, True)
        assert send_request("GET", f"{url}/status", api_token).status == 200
    issuer.documents["/keys"] = key_set
    with run_server(home) as url:
        assert send_request("GET", f"{url}/status", access_token).json()["caller"] == "oauth:1"
        run_cli(home, "oauth", "disable")
        response = send_request("GET", f"{url}/status", access_token)
        assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer")
        assert send_request("GET", f"{url}/.well-known/oauth-protected-resource").status == 404


@pytest.mark.slow
def test_grant_is_replaced_and_removed_by_condition_and_role(home):
    for options in (["read"], ["write", "-p", "web"], ["write", "-p", "ops"]):
        run_cli(home, "grant", "add", "groups=cn=staff", "--role", *options)
    run_cli(home, "grant", "remove", "groups=cn=staff", "--role", "read")
    assert run_cli(home, "grant", "list").stdout == "groups=cn=staff  write  ops\n"
    assert "has no grant" in run_cli(home, "grant", "remove", "groups=other", status=1).stderr
    assert "CLAIM=VALUE" in run_cli(home, "grant", "add", "staff", "--role", "read", status=1).stderr
    assert run_cli(home, "token", "list").stdout == ""


@pytest.mark.slow
def test_grants_apply_to_new_issuer_only_with_keep_grants(home, issuer, oidc_provider):
    run_cli(home, "oauth", "configure", "--issuer", issuer.url, "--url", URL)
    run_cli(home, "grant", "add", "sub=1", "--role", "admin")
    run_cli(home, "oauth", "disable")
    command = ["oauth", "configure", "--issuer", oidc_provider.issuer, "--url", URL]
    assert "--keep-grants" in run_cli(home, *command, status=1).stderr
    run_cli(home, *command, "--keep-grants")
    run_cli(home, *command)
    assert run_cli(home, "grant", "list").stdout == "sub=1  admin  all projects\n"


@pytest.mark.slow
def test_grant_condition_with_surrounding_spaces_is_rejected(home):
    assert "no spaces" in run_cli(home, "grant", "add", "groups = staff", "--role", "read", status=1).stderr


@pytest.mark.slow
def test_serve_rejects_no_token_if_oauth_is_on(home, issuer):
    run_cli(home, "oauth", "configure", "--issuer", issuer.url, "--url", URL)
    result = run_cli(home, "serve", "--no-token", "--no-browser", "--port", "0", status=1)
    assert "would disable sign-in" in result.stderr


@pytest.mark.slow
def test_running_server_requires_token_once_oauth_is_on(home, issuer):
    with run_server(home, "--no-token") as url:
        assert send_request("GET", f"{url}/status").status == 200
        run_cli(home, "oauth", "configure", "--issuer", issuer.url, "--url", URL)
        assert send_request("GET", f"{url}/status").status == 401
