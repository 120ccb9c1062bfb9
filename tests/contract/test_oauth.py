"""The OAuth resource server, with access tokens from a real provider."""

import json
import time

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from rickhouse import Rickhouse
from rickhouse.domain.auth import Scope
from rickhouse.operations.maintenance.oauth_settings import remove_grants
from tests.support.oauth import sign_token
from tests.support.oidc_provider import PAGE_CLIENT_ID
from tests.support.profiles import assert_error
from tests.support.servers import send_request

METADATA_PATH = "/.well-known/oauth-protected-resource"


@pytest.fixture(scope="module")
def reader_token(oauth_users):
    return oauth_users.create_token(("read",))


def request_status(profile, token):
    return send_request("GET", f"{profile.url}/status", token)


def replace_header(token, header):
    encoded_header = jwt.utils.base64url_encode(json.dumps(header).encode()).decode()
    return f"{encoded_header}.{token.partition('.')[2]}"


def get_challenge(response):
    """Return the `WWW-Authenticate` header, which API Gateway renames."""
    headers = response.headers
    return headers.get("WWW-Authenticate") or headers["x-amzn-Remapped-WWW-Authenticate"]


@pytest.mark.parametrize("path", ["", "/mcp"])
def test_challenge_names_public_metadata_of_configured_url(profile, oauth_users, oidc_provider, path):
    response = send_request("GET", profile.url + (path or "/status"))
    metadata_url = profile.url + METADATA_PATH + path
    assert response.status == 401
    assert get_challenge(response) == f'Bearer resource_metadata="{metadata_url}", scope="rickhouse"'
    metadata = send_request("GET", metadata_url, headers={"Host": "localhost"}).json()
    assert metadata["resource"] == profile.url + path
    assert metadata["authorization_servers"] == [oidc_provider.issuer]
    assert metadata["scopes_supported"] == ["rickhouse"]


@pytest.mark.parametrize("path", ["", "/", "/mcp"])
def test_audience_is_url_or_mcp_url(profile, oidc_provider, reader_token, path):
    token = oidc_provider.alter_token(reader_token, aud=["https://example.org", profile.url + path])
    assert request_status(profile, token).status == 200


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"exp": 1}, "expired"),
        ({"exp": None}, "no exp claim"),
        ({"nbf": 2**40}, "not valid yet"),
        ({"iss": "https://example.org"}, "issuer"),
        ({"iss": None}, "no iss claim"),
        ({"aud": "https://example.org"}, "audiences"),
        ({"aud": PAGE_CLIENT_ID}, "audiences"),
        ({"aud": None}, "no aud claim"),
        ({"sub": None}, "no sub claim"),
        ({"sub": ""}, "sub claim is empty"),
    ],
    ids=str,
)
def test_token_with_invalid_claim_is_rejected(
    profile, oidc_provider, reader_token, changes, expected_message
):
    response = request_status(profile, oidc_provider.alter_token(reader_token, **changes))
    assert response.status == 401
    assert expected_message in response.json()["message"]
    assert 'error="invalid_token"' in get_challenge(response)


def test_token_with_invalid_signature_is_rejected(profile, oidc_provider, reader_token):
    claims = jwt.decode(reader_token, options={"verify_signature": False})
    header = {"typ": "at+jwt", "kid": oidc_provider.key_id}
    for token in (
        sign_token(claims, rsa.generate_private_key(65537, 2048), "RS256", header),
        sign_token(claims, oidc_provider.signing_key, "RS256", header | {"kid": "unknown"}),
        sign_token(claims, "a shared secret of at least 32 bytes", "HS256", header),
        jwt.encode(claims, None, "none", header),
        *(replace_header(reader_token, header | {"alg": alg}) for alg in ("ES256", ["RS256"], None)),
        replace_header(reader_token, {"alg": "RS256", "kid": [1]}),
        "opaque",
        "a.b.é",
    ):
        response = request_status(profile, token)
        assert response.status == 401
        assert token not in response.data.decode()


def test_id_token_is_rejected_even_with_accepted_audience(profile, oauth_users, oidc_provider):
    claims = {"iss": oidc_provider.issuer, "aud": profile.url, "exp": time.time() + 3600, "nonce": "1"}
    account = oauth_users.create_account(("read",))
    token = sign_token(claims | account, oidc_provider.signing_key, "RS256", {"kid": oidc_provider.key_id})
    response = request_status(profile, token)
    assert response.status == 401
    assert "not an ID token" in response.json()["message"]


def test_token_without_required_scope_gets_scope_challenge(profile, oauth_users, oidc_provider):
    token = oidc_provider.fetch_access_token(oauth_users.create_account(("read",)), profile.url, "profile")
    response = request_status(profile, token)
    assert response.status == 403
    assert 'scope="rickhouse", error="insufficient_scope"' in get_challenge(response)


def test_removed_grant_is_denied_on_next_request(profile, oauth_users):
    account = oauth_users.create_account(("read",), sub="a b")
    token = oauth_users.fetch_token(account)
    assert request_status(profile, token).status == 200
    remove_grants(profile.metadata_store, f"groups={account['groups'][0]}")
    response = request_status(profile, token)
    assert response.status == 403
    assert response.json()["message"].endswith("rickhouse grant add 'sub=a b' --role read")


def test_each_role_applies_only_to_projects_of_its_grant(profile, oauth_users, project_client):
    read_only_project = project_client.get_id("other")
    project_client.import_entries(
        writable="Otters.", read_only={"content": "A.", "project": read_only_project}
    )
    writable_id, read_only_id = map(project_client.get_id, ("writable", "read_only"))
    token = oauth_users.create_token(("read",), ("write", project_client.name), sub="alice")
    with Rickhouse.connect(profile.url, token) as store:
        assert store.status().can_write
        assert store.get(read_only_id).content == "A."
        store.update(writable_id, content="Otters swim.")
        with assert_error("NOT_FOUND"):
            store.update(read_only_id, content="B.")
        with assert_error("FORBIDDEN"):
            store.update(writable_id, project=read_only_project)
        with assert_error("FORBIDDEN"):
            store.erase(writable_id)
        assert '"oauth:alice"' in json.dumps(store.call("history", entry_id=writable_id))
        store.connection.restrict_scope(Scope(projects=(read_only_project,)))
        assert not store.status().can_write
        with assert_error("FORBIDDEN"):
            store.update(writable_id, content="Otters dive.")


def test_move_cannot_raise_role_on_entry(profile, oauth_users, project_client):
    admin_project = project_client.get_id("other")
    project_client.import_entries(
        writable="Otters.", administered={"content": "A.", "project": admin_project}
    )
    writable_id, administered_id = map(project_client.get_id, ("writable", "administered"))
    token = oauth_users.create_token(("read",), ("write", project_client.name), ("admin", admin_project))
    with Rickhouse.connect(profile.url, token) as store:
        with assert_error("FORBIDDEN", message_contains="admin role on the new project"):
            store.update(writable_id, project=admin_project)
        line = {"id": writable_id, "content": "Otters.", "project": admin_project}
        assert "admin role on the new project" in json.dumps(store.call("import", entries=[line]))
        assert store.get(writable_id).project == project_client.name
        assert store.update(administered_id, project=project_client.name).project == project_client.name


def test_write_to_read_only_entry_names_writable_projects(profile, oauth_users, project_client):
    project_client.import_entries(read_only="Otters.")
    token = oauth_users.create_token(("read",), ("write", "web"))
    with Rickhouse.connect(profile.url, token) as store:
        for entry_id in map(project_client.get_id, ("read_only", "missing")):
            with assert_error("NOT_FOUND", message_contains="finds only the entries of: web."):
                store.update(entry_id, content="B.")
