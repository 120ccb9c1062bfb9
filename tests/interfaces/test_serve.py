"""Tests of `rickhouse serve`: concurrency, origin checks, sign-in and OpenAPI conformance."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import anyio
import httpx2
import pytest

from benchmarks.processes import run_server
from rickhouse.handlers import sign_in
from rickhouse.handlers.local_server import LocalServer
from rickhouse.handlers.sign_in import SignInSession
from rickhouse.handlers.urls import is_loopback
from rickhouse.operations.maintenance.tokens import create_token
from tests.support.profiles import assert_error
from tests.support.servers import run_sign_in_server, send_request


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with run_server(tmp_path_factory.mktemp("served"), "--no-token") as server_url:
        yield server_url


def test_concurrent_requests_receive_matching_responses(url):
    def store_and_search(number):
        note = {"content": f"Note {number}.", "entry_type": "inbox", "author": "a", "project": str(number)}
        entry_id = send_request("POST", f"{url}/entries", json=note).json()["entry_id"]
        reply = send_request("POST", f"{url}/search", json={"query": "note", "project": str(number)}).json()
        return [result["entry"]["id"] for result in reply["results"]] == [entry_id]

    with ThreadPoolExecutor(16) as pool:
        assert all(pool.map(store_and_search, range(64)))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "example.org", "Origin": "http://example.org"}, 403),
        ({"Host": "127.0.0.1.example.org"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_loopback_server_rejects_foreign_host_and_origin(url, headers, status):
    assert send_request("GET", f"{url}/status", headers=headers).status == status


def test_non_loopback_server_requires_token(local):
    context = local.connection.context
    token = create_token(context.backend.metadata_store, "team", "admin")
    server = LocalServer(context, SignInSession(), on_loopback=is_loopback("0.0.0.0"))

    async def get_status_codes():
        async with httpx2.AsyncClient(
            transport=httpx2.ASGITransport(server), base_url="http://kb.test"
        ) as client:
            return [
                (await client.get("/status", headers=headers)).status_code
                for headers in ({}, {"Authorization": f"Bearer {token}"})
            ]

    assert anyio.run(get_status_codes) == [401, 200]


def test_sign_in_code_is_required_and_single_use(home, tmp_path):
    with run_sign_in_server(home, tmp_path) as (server_url, redirect_file):
        url, _, code = server_url.partition("/#/sign-in/")
        assert (server_url in redirect_file.read_text(), redirect_file.parent.stat().st_mode & 0o077) == (
            True,
            0,
        )
        assert [send_request("GET", f"{url}/status", token).status for token in (None, code)] == [401, 401]
        replies = [
            send_request("POST", f"{url}/sign-in", json={"code": candidate})
            for candidate in ("guess", code, code)
        ]
        assert [reply.status for reply in replies] == [401, 200, 401]
        assert send_request("GET", f"{url}/status", replies[1].json()["token"]).json()["can_write"]


def test_unused_sign_in_code_expires(monkeypatch):
    monkeypatch.setattr(sign_in, "CODE_LIFETIME_MINUTES", -1)
    session = SignInSession()
    with assert_error("UNAUTHORIZED"):
        session.redeem(session.code)


def test_unknown_route_and_oversized_body_return_error_envelope(url):
    assert send_request("GET", f"{url}/nowhere").json()["code"] == "NOT_FOUND"
    assert send_request("GET", f"{url}/search").headers["Allow"] == "POST"
    assert "at most" in send_request("POST", f"{url}/search", body=b" " * (4 * 2**20 + 1)).json()["message"]
    headers = {"Content-Type": "text/plain"}
    assert send_request("POST", f"{url}/search", body=b'{"query": "x"}', headers=headers).status == 200


@pytest.mark.slow
@pytest.mark.parametrize("examples", [15, pytest.param(300, marks=pytest.mark.soak)])
def test_schemathesis_finds_no_500_and_no_reply_outside_the_schema(home, tmp_path, examples):
    with run_server(home, "--no-token") as server_url:
        # Exclude `reindex`, which would request random model names from the Hugging Face Hub.
        command = [
            Path(sys.executable).with_name("schemathesis"), "run", f"{server_url}/openapi.json",
            "--url", server_url, "--checks", "not_a_server_error,status_code_conformance",
            "--checks", "content_type_conformance,response_schema_conformance",
            "--phases", "coverage,fuzzing" if examples > 15 else "fuzzing", "--exclude-path", "/reindex",
            "--max-examples", str(examples), "--seed", "1", "--suppress-health-check", "all", "--no-color",
        ]  # fmt: skip
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-6000:]
