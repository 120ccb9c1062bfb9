"""An HTTP proxy for a local service that records requests and injects faults."""

import json
import threading
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import urllib3

from localstack.state import LOOPBACK, format_local_url
from tests.aws.contention import ContentionSimulator


@dataclass(frozen=True)
class RecordedCall:
    method: str
    path: str
    # The DynamoDB operation name, such as "Query". Empty for OpenSearch.
    operation: str
    body: bytes


# An HTTP status and a body: bytes for S3, otherwise JSON. None closes the connection without a response.
Response = tuple[int, dict | bytes] | None
Fault = Callable[[RecordedCall, Callable[[], tuple[int, dict]]], Response]


class Proxy(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, target_port: int):
        super().__init__((LOOPBACK, 0), _Handler)
        self.target = format_local_url(target_port)
        self.upstream = urllib3.PoolManager(maxsize=32, retries=False)
        self.calls: list[RecordedCall] = []
        self.faults: list[Fault] = []
        self.contention = ContentionSimulator()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def pop_calls(self) -> list[RecordedCall]:
        """Return the recorded calls, and clear the list."""
        calls, self.calls = self.calls, []
        return calls

    def pop_fault(self) -> Fault:
        """Return the next queued fault, or the contention simulator if none is queued."""
        try:
            return self.faults.pop(0)
        except IndexError:
            return self.contention


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle_request(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        operation = self.headers.get("X-Amz-Target", "").partition(".")[2]
        call = RecordedCall(self.command, unquote(urlsplit(self.path).path), operation, body)
        self.server.calls.append(call)

        def forward_request():
            url, headers = self.server.target + self.path, dict(self.headers)
            upstream = self.server.upstream.request(self.command, url, body=body or None, headers=headers)
            is_s3 = "/s3/aws4_request" in self.headers.get("Authorization", "")
            return upstream.status, upstream.data if is_s3 else upstream.json()

        response = self.server.pop_fault()(call, forward_request)
        if response is None:
            self.close_connection = True
            return
        payload = response[1] if isinstance(response[1], bytes) else json.dumps(response[1]).encode()
        self.send_response(response[0])
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_PUT = do_POST = do_DELETE = handle_request  # noqa: N815

    def log_message(self, *_):
        pass
