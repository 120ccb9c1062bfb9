"""MCP over stateless Streamable HTTP: each request has one message and gets one JSON reply."""

from collections.abc import Mapping

import anyio
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Message

from rickhouse.mcp.executor import JsonExecutor
from rickhouse.mcp.server import create_server


def handle_http_request(
    execute_json: JsonExecutor, method: str, headers: Mapping[str, str], body: bytes
) -> tuple[int, dict[str, str], str]:
    """Run one request through the SDK's ASGI handler. Return the status code, headers and body."""
    raw_headers = [(name.lower().encode(), value.encode(errors="replace")) for name, value in headers.items()]
    scope = {"type": "http", "method": method, "path": "/mcp", "query_string": b"", "headers": raw_headers}
    incoming_messages: list[Message] = [{"type": "http.request", "body": body}]
    sent_messages: list[Message] = []

    async def receive() -> Message:
        if not incoming_messages:
            await anyio.sleep_forever()
        return incoming_messages.pop()

    async def send(message: Message) -> None:
        sent_messages.append(message)

    async def serve_request() -> None:
        # Create a manager per request: it can run only once, and no task may outlive a Lambda invocation.
        manager = StreamableHTTPSessionManager(
            create_server(execute_json), json_response=True, stateless=True
        )
        async with manager.run():
            await manager.handle_request(scope, receive, send)

    anyio.run(serve_request)
    response_start, *body_parts = sent_messages
    reply_headers = {
        name.decode(): value.decode()
        for name, value in response_start["headers"]
        if name != b"content-length"
    }
    return (
        response_start["status"],
        reply_headers,
        b"".join(part.get("body", b"") for part in body_parts).decode(),
    )
