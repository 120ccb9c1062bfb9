"""Authentication and authorization over HTTP and MCP, against a running server that requires tokens."""

import json
import uuid
from datetime import timedelta

import anyio
import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from rickhouse import Rickhouse
from rickhouse.domain.auth import Scope
from rickhouse.domain.timestamps import get_current_time
from rickhouse.messages.operation_table import OPERATIONS, TOOLS
from rickhouse.operations.maintenance.tokens import create_token, revoke_token
from tests.support.servers import run_cli, send_request

# For each operation: (read-only arguments, writing arguments). No entry has the id "x".
ARGUMENTS_BY_OPERATION = {
    "search": ([{"query": "x"}], []),
    "find_similar": ([{"content": "x"}], [{"source_entry_id": "x", "accept_action": "link"}]),
    "store": ([], [{"content": "x", "entry_type": "inbox", "author": "a"}]),
    "store_batch": ([], [{"entries": []}]),
    "get": ([{"entry_id": "x"}], []),
    "update": ([], [{"entry_id": "x", "author": "a"}]),
    "correct": ([], [{"wrong_entry_id": "x", "content": "x"}]),
    "history": ([{}, {"writer": "x"}], []),
    "revert": ([], [{"entry_id": "x"}]),
    "list": ([{}], []),
    "relations": (
        [
            {"action": "get", "entry_id": "x"},
            {"action": "traverse", "entry_id": "x"},
            {"action": "list_candidates"},
            {"action": "metrics", "metric": "orphans", "project": "x"},
            {"action": "suggest_links", "entry_id": "x"},
        ],
        [
            {"action": " ADD ", "from_id": "x", "to_id": "x", "relation_type": "link"},
            {"action": "remove", "relation_id": "x"},
            {"action": "suggest_links"},
            {"action": "reconcile"},
            {"action": "resolve_candidate", "relation_id": "x", "decision": "reject"},
        ],
    ),
    "ingest_doc": ([], [{"text": "x", "author": "a"}]),
    "status": ([{}], []),
    "erase": ([], [{"entry_id": "x"}]),
    "redact": ([], [{"text": "no entry has this"}]),
    "rollback": ([], [{"writer": "x", "since": "24h"}]),
    "collections": ([{"action": "list"}], [{"action": "save", "collection": {"name": "x"}}]),
    "import": ([], [{}]),
    "export": ([{}], []),
    "reindex": ([], [{}]),
    "render": ([{"markdown": "x"}], []),
    "compare": ([{"before": "x", "after": "y"}], []),
}


@pytest.fixture(scope="module", params=["api_token", "oauth"])
def tokens(request, profile, oauth_users):
    """Bearer tokens by kind (`reader`, `invalid`, `writer`), and the writer's name under `writer_name`."""
    if request.param == "api_token":
        return create_api_tokens(profile)
    reader = oauth_users.create_token(("read",))
    return {
        "reader": reader,
        "invalid": oauth_users.oidc_provider.alter_token(reader, exp=1),
        "writer": oauth_users.create_token(("write",), sub="7", email="a@example.com", email_verified=True),
        "writer_name": "oauth:a@example.com:7",
    }


def create_api_tokens(profile):
    names = {kind: f"{kind}-{uuid.uuid4().hex[:8]}" for kind in ("reader", "invalid", "writer")}
    secrets = {
        kind: create_token(profile.metadata_store, name, "read" if kind == "reader" else "write")
        for kind, name in names.items()
    }
    assert send_request("GET", f"{profile.url}/status", secrets["invalid"]).status == 200
    revoke_token(profile.metadata_store, names["invalid"])
    return secrets | {"writer_name": names["writer"]}


def call_over_http(profile, name, arguments, token):
    """Call operation `name` on its HTTP route. Return the HTTP status and the error code, if any."""
    operation = OPERATIONS[name]
    url = profile.url + operation.path.format(entry_id="x")
    response = send_request(
        operation.method, url, token, **({"json": arguments} if operation.has_body else {})
    )
    return response.status, response.json().get("code")


def call_over_mcp(profile, name, arguments, token):
    """Call operation `name` as an MCP tool. Return the HTTP status and the error code, if any."""
    message = {
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": {"name": f"distillery_{name}", "arguments": arguments},
    }
    response = send_request(
        "POST", f"{profile.url}/mcp", token, {"Accept": "application/json, text/event-stream"}, json=message
    )
    body = response.json()
    if response.status != 200:
        return response.status, body.get("code")
    assert "result" in body, f"Tool {name} returned a JSON-RPC error: {body}"
    code = json.loads(body["result"]["content"][0]["text"]).get("code")
    assert body["result"].get("isError", False) == (code is not None), body
    return response.status, code


@pytest.mark.parametrize("name", OPERATIONS)
def test_every_operation_requires_valid_token_and_role(profile, tokens, name):
    reads, writes = ARGUMENTS_BY_OPERATION[name]
    transports = (call_over_http, call_over_mcp) if OPERATIONS[name].is_tool else (call_over_http,)
    for send in transports:
        # MCP reports an operation's error inside a 200 response.
        not_found_status, forbidden_status = (404, 403) if send is call_over_http else (200, 200)
        for token in (None, tokens["invalid"]):
            assert send(profile, name, (reads + writes)[0], token) == (401, "UNAUTHORIZED")
        for arguments in reads:
            # Only these fail on a missing entry. Its relations are an empty list.
            requires_entry = name == "get" or arguments.get("action") in ("traverse", "suggest_links")
            expected = (not_found_status, "NOT_FOUND") if requires_entry else (200, None)
            assert send(profile, name, arguments, tokens["reader"]) == expected, arguments
        for arguments in writes:
            expected = (forbidden_status, "FORBIDDEN")
            assert send(profile, name, arguments, tokens["reader"]) == expected, arguments


def test_user_without_grant_is_forbidden_from_every_operation(profile, oauth_users):
    token = oauth_users.create_token()
    for name, (reads, writes) in ARGUMENTS_BY_OPERATION.items():
        assert call_over_http(profile, name, (reads + writes)[0], token) == (403, "FORBIDDEN"), name
    assert call_over_mcp(profile, "status", {}, token) == (403, "FORBIDDEN")


def test_erase_redact_rollback_and_reindex_require_admin_role(profile, tokens):
    for name in ("erase", "redact", "rollback", "reindex"):
        assert call_over_http(profile, name, ARGUMENTS_BY_OPERATION[name][1][0], tokens["writer"]) == (
            403,
            "FORBIDDEN",
        )
    assert call_over_http(profile, "erase", {}, profile.token) == (404, "NOT_FOUND")


def test_expired_token_is_rejected(profile):
    name = uuid.uuid4().hex
    secret = create_token(profile.metadata_store, name, expires_at=get_current_time() + timedelta(days=1))
    assert call_over_http(profile, "status", {}, secret) == (200, None)
    [token] = (token for token in profile.metadata_store.list_tokens() if token.name == name)
    profile.metadata_store.remove_token(token.digest)
    profile.metadata_store.add_token(token.model_copy(update={"expires_at": get_current_time()}))
    assert call_over_http(profile, "status", {}, secret) == (401, "UNAUTHORIZED")


@pytest.mark.parametrize("credential", ["api_token", "oauth"])
def test_token_scope_applies_to_http_and_mcp_and_header_only_restricts_it(
    profile, project_client, oauth_users, credential
):
    other_project = project_client.get_id("other")
    project_client.import_entries(
        in_scope="Otters.", out_of_scope={"content": "Otters too.", "project": other_project}
    )
    if credential == "oauth":
        token = oauth_users.create_token(("write", project_client.name))
    else:
        scope = Scope(projects=(project_client.name,))
        token = create_token(profile.metadata_store, project_client.name, scope=scope)
    assert (
        call_over_mcp(profile, "get", {"entry_id": project_client.get_id("out_of_scope")}, token)[1]
        == "NOT_FOUND"
    )
    for secret, requested_projects, expected in (
        (token, (project_client.name, other_project), ["in_scope"]),
        (profile.token, (other_project,), ["out_of_scope"]),
    ):
        with Rickhouse.connect(profile.url, secret) as scoped_client:
            scoped_client.connection.restrict_scope(Scope(projects=requested_projects))
            assert (
                project_client.get_names(scoped_client.call("search", query="otters")["results"]) == expected
            )


def test_only_static_page_is_public(profile):
    assert send_request("GET", f"{profile.url}/openapi.json").status == 401
    assert "/search" in send_request("GET", f"{profile.url}/openapi.json", profile.token).json()["paths"]
    assert "default-src 'none'" in send_request("GET", f"{profile.url}/").headers["Content-Security-Policy"]


def test_token_identifies_writer_and_is_stored_hashed(profile, tokens):
    with Rickhouse.connect(profile.url, tokens["writer"]) as store:
        entry = store.get(store.store(uuid.uuid4().hex, entry_type="inbox", author="a").entry_id)
    assert entry.created_by == entry.last_modified_by == tokens["writer_name"]
    assert tokens["writer"] not in repr(profile.metadata_store.list_tokens())


@pytest.mark.parametrize(
    "body", [b"{", b"[]", b"{}", b'{"query": 5}', b'{"query": "\\ud800"}', b"[" * 9999], ids=range(6)
)
def test_invalid_body_returns_error_envelope(profile, body):
    response = send_request(
        "POST", f"{profile.url}/search", profile.token, {"Content-Type": "application/json"}, body=body
    )
    error = response.json()
    assert (response.status, error["error"], error["code"]) == (400, True, "INVALID_PARAMS")


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
def test_mcp_supports_legacy_and_current_protocol(profile, project_client, mode):
    project_client.import_entries(a="Otters hold hands.")

    async def call_tools():
        async with (
            httpx2.AsyncClient(
                headers={"Authorization": f"Bearer {profile.token}"}, timeout=60
            ) as http_client,
            Client(
                streamable_http_client(f"{profile.url}/mcp", http_client=http_client), mode=mode
            ) as client,
        ):
            search_result = await client.call_tool(
                "distillery_search", {"query": "otters", "project": project_client.name}
            )
            return await client.list_tools(), search_result, await client.call_tool("distillery_search", {})

    tool_list, search_result, error_result = anyio.run(call_tools)
    assert [tool.name for tool in tool_list.tools] == list(TOOLS)
    assert json.loads(search_result.content[0].text) == project_client.search("otters")
    assert (error_result.is_error, json.loads(error_result.content[0].text)["code"]) == (
        True,
        "INVALID_PARAMS",
    )
    assert send_request("GET", f"{profile.url}/mcp", profile.token).status == 405
    headers = {"Origin": "https://example.org"}
    assert send_request("POST", f"{profile.url}/mcp", profile.token, headers, json={}).status == 403


@pytest.mark.slow
def test_cli_connects_to_remote_deployment(profile, project_client, home):
    variables = {"RICKHOUSE_URL": profile.url, "RICKHOUSE_TOKEN": profile.token}
    line = {"id": project_client.get_id("a"), "content": "Otters.", "project": project_client.name}
    run_cli(home, "import", "-", stdin=json.dumps(line), **variables)
    output = run_cli(home, "search", "otters", "-p", project_client.name, "--json", **variables).stdout
    assert json.loads(output) == project_client.search("otters", ranking="hybrid")
    assert project_client.get_id("a") in run_cli(home, "export", **variables).stdout
    assert not home.exists()
