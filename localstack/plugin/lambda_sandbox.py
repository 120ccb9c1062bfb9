"""A Lambda execution environment: an awslambdaric process, and the Runtime API server that it polls."""

import json
import os
import subprocess
import tempfile
import threading
import time
import weakref
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from queue import Empty, Queue
from typing import Any, NamedTuple

_POLL_INTERVAL_SECONDS = 0.01


class InvocationOutput(NamedTuple):
    payload: bytes
    is_error: bool


class _Invocation(NamedTuple):
    payload: bytes
    headers: dict[str, str]


class Sandbox:
    def __init__(self, python: str, code_directory: str, handler: str, variables: dict[str, str]) -> None:
        self._api = _RuntimeApi()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by the finalizer below)
        weakref.finalize(self, self._log.close)
        self._log_offset = 0
        runtime_variables = {
            "AWS_LAMBDA_RUNTIME_API": f"127.0.0.1:{self._api.server_port}",
            "AWS_EC2_METADATA_DISABLED": "true",
            "LAMBDA_TASK_ROOT": code_directory,
            "PYTHONUNBUFFERED": "1",
        }
        self._process = subprocess.Popen(
            [python, "-m", "awslambdaric", handler],
            cwd=code_directory,
            env=variables | runtime_variables,
            stdout=self._log,
            stderr=subprocess.STDOUT,
        )

    def is_running(self) -> bool:
        return self._process.poll() is None

    def wait_for_start(self) -> InvocationOutput | None:
        """Wait for the runtime to initialize. Return the error if the handler failed to load, else None."""
        while not self._api.initialised.wait(_POLL_INTERVAL_SECONDS):
            if not self.is_running():
                return self._wait_for_output(deadline=0)
        return None

    def invoke(self, payload: bytes, request_id: str, function_arn: str, timeout: float) -> InvocationOutput:
        deadline = time.time() + timeout
        headers = {
            "Content-Type": "application/json",
            "Lambda-Runtime-Aws-Request-Id": request_id,
            "Lambda-Runtime-Invoked-Function-Arn": function_arn,
            "Lambda-Runtime-Deadline-Ms": str(int(deadline * 1000)),
        }
        self._api.invocations.put(_Invocation(payload, headers))
        return self._wait_for_output(deadline)

    def _wait_for_output(self, deadline: float) -> InvocationOutput:
        while True:
            with suppress(Empty):
                return self._api.outputs.get(timeout=_POLL_INTERVAL_SECONDS)
            if not self.is_running():
                return _make_error_output("Runtime.ExitError", "Runtime exited")
            if time.time() > deadline:
                self.stop()
                return _make_error_output("Sandbox.Timedout", "Task timed out")

    def read_new_logs(self) -> str:
        """Return the runtime's stdout and stderr since the previous call."""
        descriptor = self._log.fileno()
        data = os.pread(descriptor, os.fstat(descriptor).st_size - self._log_offset, self._log_offset)
        self._log_offset += len(data)
        return data.decode(errors="replace")

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._api.close()


def _make_error_output(error_type: str, message: str) -> InvocationOutput:
    return InvocationOutput(
        json.dumps({"errorType": error_type, "errorMessage": message}).encode(), is_error=True
    )


class _RuntimeApi(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.invocations: Queue[_Invocation | None] = Queue()
        self.outputs: Queue[InvocationOutput] = Queue()
        self.initialised = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self) -> None:
        self.invocations.put(None)
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: _RuntimeApi
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # `Sandbox.stop` kills the runtime process, which resets the connection.
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        """Handle the runtime's next-invocation request, blocking until an invocation is queued."""
        self.server.initialised.set()
        if invocation := self.server.invocations.get():
            self._send_reply(200, invocation.payload, invocation.headers)
        else:
            self.close_connection = True

    def do_POST(self) -> None:
        """Receive an invocation response, an invocation error or an initialization error."""
        payload = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.outputs.put(InvocationOutput(payload, is_error=self.path.endswith("/error")))
        self._send_reply(202, b"", {})

    def _send_reply(self, status: int, body: bytes, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: Any, **__: Any) -> None:
        """Disable request logging, which would add two lines per invocation to LocalStack's log."""
