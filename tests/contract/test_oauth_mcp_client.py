"""The MCP SDK's client signs in through a real provider, given nothing but the store's MCP URL."""

import json
import threading
from contextlib import contextmanager, nullcontext
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import anyio
import pytest

from tests.support.oauth import call_tool_after_sign_in, enable_oauth
from tests.support.servers import send_request


@contextmanager
def run_root_proxy(stage_url):
    """Serve `stage_url` at the root of a loopback origin, as a custom domain does for an API's stage."""

    class Handler(BaseHTTPRequestHandler):
        def forward_request(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            response = send_request(self.command, stage_url + self.path, None, dict(self.headers), body=body)
            self.send_response_only(response.status)
            for name, value in response.headers.items():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(response.data)

        do_GET = do_POST = forward_request  # noqa: N815

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize("path", ["/mcp", "/mcp/"])
def test_mcp_client_discovers_provider_signs_in_and_writes(profile, oidc_provider, project_client, path):
    with (
        run_root_proxy(profile.url) if urlsplit(profile.url).path else nullcontext(profile.url) as url,
        enable_oauth(oidc_provider, profile.metadata_store, url) as users,
    ):
        account = users.create_account(
            ("write", project_client.name), sub="42", email="a@example.com", email_verified=True
        )
        arguments = {"content": "Otters hold hands.", "entry_type": "inbox", "author": "a"}
        result = anyio.run(
            call_tool_after_sign_in, oidc_provider, account, url + path, "distillery_store", arguments
        )
    entry = profile.store.get(json.loads(result.content[0].text)["entry_id"])
    assert (entry.project, entry.created_by) == (project_client.name, "oauth:a@example.com:42")
