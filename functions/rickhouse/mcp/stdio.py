"""MCP over standard input and output."""

import asyncio
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

import anyio
import anyio.to_thread
from mcp.server.stdio import stdio_server

from rickhouse.mcp.executor import JsonExecutor
from rickhouse.mcp.server import create_server
from rickhouse.messages import surrogates

_POLL_INTERVAL_SECONDS = 0.02


async def _wait_for_replies() -> None:
    """Return when every request that was read has its reply. A tool call borrows a token of the limiter."""
    limiter = anyio.to_thread.current_default_thread_limiter()
    await anyio.wait_all_tasks_blocked()
    while limiter.borrowed_tokens:
        await anyio.sleep(_POLL_INTERVAL_SECONDS)
        await anyio.wait_all_tasks_blocked()


class _MessageReader(anyio.AsyncFile[str]):
    """Reads `file` on a dedicated thread, which costs less than a call on a worker thread for each line."""

    def __init__(self, file: TextIO) -> None:
        super().__init__(file)
        self._loop = asyncio.get_running_loop()
        self._lines: asyncio.Queue[bytes] = asyncio.Queue()
        threading.Thread(target=self._read_lines, name="rickhouse-stdin", daemon=True).start()

    async def readline(self) -> str:
        """Return the next line, with a marker for each escaped lone surrogate, or "" at the end."""
        line = await self._lines.get()
        if not line:
            # At the end of input the SDK cancels all requests, including writes that have not started.
            await _wait_for_replies()
        return surrogates.mark_surrogates(line).decode(errors="replace")

    def _read_lines(self) -> None:
        # Python aborts at exit if a daemon thread holds the lock of `sys.stdin.buffer`, so open another.
        try:
            with open(self.wrapped.fileno(), "rb", closefd=False) as file:
                for line in file:
                    self._enqueue_line(line)
        finally:
            self._enqueue_line(b"")

    def _enqueue_line(self, line: bytes) -> None:
        # After a signal, the event loop closes before stdin does.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(self._lines.put_nowait, line)


class _MessageWriter(anyio.AsyncFile[str]):
    """Writes to a line-buffered file on the event loop, without a worker thread.

    A write blocks only until the client reads. That cannot deadlock, because stdin is read in the meantime.
    """

    async def write(self, text: Any) -> int:
        return self.wrapped.write(text)

    async def flush(self) -> None:
        """No-op: every message ends with a newline, which flushes the file."""


@contextmanager
def _redirect_stdout() -> Iterator[TextIO]:
    """Yield a line-buffered duplicate of stdout. Meanwhile, all other output goes to stderr."""
    descriptor = sys.stdout.fileno()
    with os.fdopen(os.dup(descriptor), "w", buffering=1, encoding="utf-8", newline="\n") as output:
        os.dup2(sys.stderr.fileno(), descriptor)
        try:
            yield output
        finally:
            os.dup2(output.fileno(), descriptor)


def serve_stdio(execute_json: JsonExecutor) -> None:
    server = create_server(execute_json)

    async def run_server(output: TextIO) -> None:
        async with stdio_server(_MessageReader(sys.stdin), _MessageWriter(output)) as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    with _redirect_stdout() as output:
        anyio.run(run_server, output)
