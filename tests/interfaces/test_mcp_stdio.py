"""Tests of `rickhouse mcp` over stdio."""

import json
import signal
import subprocess
import sys

import anyio
import pytest
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError

from benchmarks.processes import McpServer
from rickhouse.messages.operation_table import TOOLS
from tests.support.servers import RICKHOUSE, build_environment

MAX_TOOL_LIST_LENGTH = 16_000
# Each tool call blocks until a second one is running.
BLOCKING_SERVER = """
import os, threading
from rickhouse.mcp.stdio import serve_stdio

barrier = threading.Barrier(2, timeout=60)

def execute_json(operation, arguments):
    os.write(1, b"Stray output.\\n")
    barrier.wait()
    return "{}"

serve_stdio(execute_json)
"""


@pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])
def test_sdk_client_stores_and_searches(home, mode):
    server = StdioServerParameters(
        command=RICKHOUSE, args=["mcp"], env=build_environment(home, RICKHOUSE_RANKING="hybrid")
    )

    async def run_session():
        async with Client(server, mode=mode) as client:

            async def call_tool(name, **arguments):
                result = await client.call_tool(f"distillery_{name}", arguments)
                [block] = result.content
                return result.is_error, json.loads(block.text)

            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert tools["distillery_search"].input_schema["required"] == ["query"]
            assert tools["distillery_search"].annotations.read_only_hint
            assert not tools["distillery_find_similar"].annotations.read_only_hint

            _, stored = await call_tool("store", content="Otters hold hands.", entry_type="idea", author="a")
            _, search_reply = await call_tool("search", query="otters")
            assert search_reply["results"][0]["entry"]["id"] == stored["entry_id"]
            assert "similarity" in search_reply["results"][0]
            assert (await call_tool("status"))[1]["transport"] == "stdio"

            [message] = (await client.get_prompt("briefing")).messages
            assert '"text":"Otters hold hands."' in message.content.text

            is_error, error = await call_tool("search", query="x", limit="many")
            assert (is_error, error["error"], error["code"]) == (True, True, "INVALID_PARAMS")
            with pytest.raises(MCPError):
                await call_tool("erase", entry_id=stored["entry_id"])

    anyio.run(run_session)


def test_project_options_restrict_server_scope(home, local):
    local.import_batch(
        entries=[
            {"id": str(project), "content": "Otters.", "project": project} for project in ("web", "hr", None)
        ]
    )
    with McpServer([RICKHOUSE, "mcp", "--project", "web", "--no-project"], build_environment(home)) as server:
        results = server.call("search", query="otters", output_mode="ids")["results"]
        assert [result["id"] for result in results] == ["None", "web"]
        stored = server.call("store", content="Jazz.", entry_type="idea", author="a")
    assert local.get(stored["entry_id"]).project == "web"


def test_tool_list_fits_size_limit_and_types_every_argument(home):
    with McpServer([RICKHOUSE, "mcp"], build_environment(home)) as server:
        tool_list = server.request("tools/list", {})
        with pytest.raises(RuntimeError, match="emoji"):
            server.call("search", query="Done \ud83d")

    def iter_nodes(node):
        yield node
        for child in [*node.get("properties", {}).values(), *filter(None, [node.get("items")])]:
            yield from iter_nodes(child)

    assert len(json.dumps(tool_list, separators=",:")) < MAX_TOOL_LIST_LENGTH
    for tool in tool_list["tools"]:
        assert tool["inputSchema"]["properties"].keys() == TOOLS[tool["name"]].request.model_fields.keys()
        assert all("type" in node for node in iter_nodes(tool["inputSchema"]))


def test_blocked_tool_allows_other_requests_and_stray_output_goes_to_stderr(home, capfd):
    with McpServer([sys.executable, "-c", BLOCKING_SERVER], build_environment(home)) as server:
        call = {"name": "distillery_search", "arguments": {}}
        server._send_message({"id": "blocked", "method": "tools/call", "params": call})
        assert server.request("ping", {}) == {}
        assert server.call("status") == {}
        assert "result" in json.loads(server.stdout.readline())
    assert "Stray output." in capfd.readouterr().err


def test_stdin_can_be_a_file(home, tmp_path):
    client = {"name": "test", "version": "1"}
    parameters = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    messages = [
        {"id": 1, "method": "initialize", "params": parameters},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/list"},
    ]
    input_path = tmp_path / "requests.jsonl"
    input_path.write_text("\n".join(json.dumps({"jsonrpc": "2.0"} | message) for message in messages))
    with input_path.open() as input_file:
        output = subprocess.check_output([RICKHOUSE, "mcp"], stdin=input_file, env=build_environment(home))
    assert len(json.loads(output.splitlines()[-1])["result"]["tools"]) == len(TOOLS)


def test_client_can_send_many_requests_before_it_reads(home):
    """The requests and the replies each exceed a pipe's buffer."""
    request_ids = [f"{index:0>4000}" for index in range(100)]
    with McpServer([RICKHOUSE, "mcp"], build_environment(home)) as server:
        for request_id in request_ids:
            server._send_message({"id": request_id, "method": "ping"})
        assert sorted(json.loads(server.stdout.readline())["id"] for _ in request_ids) == request_ids


def test_every_write_before_end_of_input_is_stored_and_answered(home, local):
    """The calls exceed the 40 worker threads, so some have not started when stdin closes."""
    request_ids = list(range(100, 160))
    with McpServer([RICKHOUSE, "mcp"], build_environment(home)) as server:
        for request_id in request_ids:
            arguments = {"content": f"Note {request_id}.", "entry_type": "idea", "author": "a"}
            call = {"name": "distillery_store", "arguments": arguments}
            server._send_message({"id": request_id, "method": "tools/call", "params": call})
        server.stdin.close()
        replies = [json.loads(line) for line in server.stdout]
    assert sorted(reply["id"] for reply in replies if "result" in reply) == request_ids
    for reply in replies:
        stored = json.loads(reply["result"]["content"][0]["text"])
        assert local.get(stored["entry_id"]).content == f"Note {reply['id']}."


def test_sigterm_stops_server_while_stdin_is_open(home):
    with McpServer([RICKHOUSE, "mcp"], build_environment(home)) as server:
        server.terminate()
        assert server.wait(timeout=60) == 128 + signal.SIGTERM
