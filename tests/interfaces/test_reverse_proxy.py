"""`serve --public-url` behind Caddy, with the configuration in docs/teams.md."""

import re
import socket
import subprocess
from contextlib import contextmanager, suppress

import pytest
import urllib3

from benchmarks.processes import run_server
from docs.generate import DOCS
from infra.cache import build_cached, install_from_conda_forge
from rickhouse.handlers.urls import parse_base_url
from tests.support.profiles import assert_error
from tests.support.servers import run_cli, send_request, wait_until

HOST = "kb.example.com"
CADDY_OPTIONS = """{
    admin off
    default_bind 127.0.0.1
    https_port %d
    auto_https disable_redirects
    local_certs
    skip_install_trust
}
"""
TOOL_CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "distillery_status"}}


@contextmanager
def run_caddy(directory, server_url):
    """Yield a connection pool to Caddy on loopback, which verifies its certificate for `HOST`."""
    prefix = build_cached("caddy", ["caddy"], lambda prefix: install_from_conda_forge(["caddy"], prefix))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    [site] = re.findall(r"(?s)```caddyfile\n(.*?)```", (DOCS / "teams.md").read_text())
    (directory / "Caddyfile").write_text(CADDY_OPTIONS % port + site.replace("127.0.0.1:8765", server_url))
    root_certificate = directory / ".local/share/caddy/pki/authorities/local/root.crt"
    with (
        subprocess.Popen([prefix / "bin/caddy", "run"], cwd=directory, env={"HOME": directory}) as caddy,
        urllib3.HTTPSConnectionPool(
            "127.0.0.1", port, server_hostname=HOST, ca_certs=root_certificate, retries=False
        ) as pool,
    ):

        def is_ready():
            with suppress(urllib3.exceptions.HTTPError):
                return pool.request("GET", "/", headers={"Host": HOST})

        try:
            wait_until(is_ready, 120)
            yield pool
        finally:
            caddy.terminate()


@pytest.mark.slow
def test_documented_proxy_serves_api_and_mcp(home, tmp_path):
    [token] = re.findall(r"rh_\S+", run_cli(home, "token", "create", "colleague").stdout)
    headers = {
        "Authorization": f"Bearer {token}",
        "Accept": "application/json, text/event-stream",
        "Host": HOST,
        "Origin": f"https://{HOST}",
    }
    with run_server(home, "--public-url", f"https://{HOST}") as url, run_caddy(tmp_path, url) as proxy:
        assert proxy.request("GET", "/status", headers=headers).status == 200
        assert not proxy.request("POST", "/mcp", headers=headers, json=TOOL_CALL).json()["result"]["isError"]
        assert proxy.request("GET", "/status", headers=headers | {"Authorization": ""}).status == 401
        for origin in ("https://example.org", f"https://{HOST}:8443"):
            assert proxy.request("GET", "/status", headers=headers | {"Origin": origin}).status == 403
        # Other proxies send the server's own address as the Host header.
        for host, expected_status in (("127.0.0.1", 200), ("example.org", 403)):
            response = send_request("POST", f"{url}/mcp", headers=headers | {"Host": host}, json=TOOL_CALL)
            assert response.status == expected_status


@pytest.mark.slow
def test_documented_proxy_serves_oauth_user_at_configured_url(home, tmp_path, oidc_provider):
    run_cli(home, "oauth", "configure", "--issuer", oidc_provider.issuer, "--url", f"https://{HOST}")
    run_cli(home, "grant", "add", "groups=staff", "--role", "read")
    headers = {"Accept": "application/json, text/event-stream", "Host": HOST}
    with run_server(home) as url, run_caddy(tmp_path, url) as proxy:
        challenge = proxy.request("POST", "/mcp", headers=headers, json=TOOL_CALL).headers["WWW-Authenticate"]
        [metadata_path] = re.findall(f'resource_metadata="https://{HOST}(.*?)"', challenge)
        resource = proxy.request("GET", metadata_path, headers=headers).json()["resource"]
        token = oidc_provider.fetch_access_token({"sub": "colleague", "groups": ["staff"]}, resource)
        headers["Authorization"] = f"Bearer {token}"
        assert not proxy.request("POST", "/mcp", headers=headers, json=TOOL_CALL).json()["result"]["isError"]


def test_public_url_is_normalized_or_rejected():
    assert parse_base_url("HTTPS://KB.example.com:443/", "--public-url") == "https://kb.example.com"
    for text in ("kb.example.com", "ftp://kb.example.com", "https://me@kb.example.com", "https://kb/?a=1"):
        with assert_error("INVALID_PARAMS"):
            parse_base_url(text, "--public-url")


def test_public_url_requires_tokens(home):
    result = run_cli(home, "serve", "--no-token", "--public-url", f"https://{HOST}", status=1)
    assert "no --public-url" in result.stderr
