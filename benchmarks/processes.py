"""Runs the CLI, the HTTP server and MCP servers as subprocesses."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any

from benchmarks.data import Json
from rickhouse.messages.operation_table import TOOL_PREFIX

RICKHOUSE = str(Path(sys.executable).with_name("rickhouse"))


def build_store_environment(home: Path) -> dict[str, str]:
    """Return the environment variables for a subprocess that uses `home` with default settings."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("RICKHOUSE_")}
    return inherited | {"RICKHOUSE_HOME": str(home), "COLUMNS": "200"}


def run_command(home: Path, *arguments: str, program: str | Path = RICKHOUSE) -> None:
    subprocess.run(
        [program, *arguments], env=build_store_environment(home), stdout=subprocess.DEVNULL, check=True
    )


@contextmanager
def run_server(home: Path, *arguments: str) -> Iterator[str]:
    """Run `rickhouse serve` on a free port, and yield the first URL that it prints."""
    command = [RICKHOUSE, "serve", "--port", "0", "--no-browser", *arguments]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env=build_store_environment(home)
    ) as server:
        assert server.stdout
        try:
            yield re.findall(r"http://\S+", server.stdout.readline())[0]
        finally:
            server.terminate()


class McpServer(subprocess.Popen[bytes]):
    """An MCP server subprocess, called with raw JSON-RPC to exclude client library overhead."""

    def __init__(self, command: Sequence[str | Path], environment: dict[str, str]) -> None:
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        self._ids = count()
        client = {"name": "benchmark", "version": "1"}
        self.request(
            "initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        )
        self._send_message({"method": "notifications/initialized"})

    def call(self, name: str, /, **arguments: Any) -> Json:
        result = self.request("tools/call", {"name": TOOL_PREFIX + name, "arguments": arguments})
        reply: Json = json.loads(result["content"][0]["text"])
        if reply.get("error"):
            raise RuntimeError(f"{name} failed: {reply}")
        return reply

    def _send_message(self, message: Json) -> None:
        assert self.stdin
        self.stdin.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
        self.stdin.flush()

    def request(self, method: str, parameters: Json) -> Any:
        assert self.stdout
        self._send_message({"id": next(self._ids), "method": method, "params": parameters})
        return next(reply for reply in map(json.loads, self.stdout) if "id" in reply)["result"]
