"""The HTTP server for `serve`. It emulates API Gateway by converting requests to Lambda proxy events."""

import logging
import re
import socket
from functools import partial
from typing import Any, get_args
from urllib.parse import urlsplit

import uvicorn
from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from rickhouse.domain.errors import ForbiddenError, InvalidParamsError, RickhouseError
from rickhouse.handlers.app import Runtime, build_error_response, check_size, reject_foreign_origin
from rickhouse.handlers.oauth.metadata import read_provider
from rickhouse.handlers.router import Router
from rickhouse.handlers.routes import create_mcp_app, create_operations_app, create_sign_in_app
from rickhouse.handlers.sign_in import SignInSession
from rickhouse.handlers.urls import is_loopback
from rickhouse.messages.operation_table import LambdaFunctionName
from rickhouse.operations.context import Context

logger = logging.getLogger(__name__)


class LocalServer:
    """An ASGI application that routes requests to the same Chalice apps that run on Lambda."""

    def __init__(
        self,
        context: Context,
        session: SignInSession | None,
        *,
        on_loopback: bool,
        public_url: str | None = None,
    ) -> None:
        """If `session` is None, sign-in is disabled and a request without a token has owner access.

        `public_url`, from `parse_base_url`, is the address of a reverse proxy in front of this server.
        """
        self._on_loopback = on_loopback
        self._public_url = urlsplit(public_url) if public_url else None
        is_owner = session.accepts_token if session else partial(_is_anonymous_owner, context)
        runtime = Runtime(lambda: context, _log_request, is_owner)
        apps = [
            *(create_operations_app(function, runtime) for function in get_args(LambdaFunctionName)),
            create_mcp_app(runtime),
        ]
        apps += [create_sign_in_app(session, runtime)] if session else []
        self._router = Router(apps)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            reply = await self._handle_request(request)
        except RickhouseError as error:
            reply = build_error_response(error).to_dict()
        except ClientDisconnect:
            return
        await Response(reply["body"], reply["statusCode"], reply["headers"])(scope, receive, send)

    async def _handle_request(self, request: Request) -> dict[str, Any]:
        host = self._resolve_host(request)
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            check_size(len(body))
        query = request.query_params
        event = {
            "path": request.scope["raw_path"].decode(errors="replace"),
            "requestContext": {"httpMethod": request.method},
            "headers": dict(request.headers) | {"host": host},
            "multiValueQueryStringParameters": {name: query.getlist(name) for name in query} or None,
            "stageVariables": None,
            "body": bytes(body),
        }
        return await run_in_threadpool(self._router, event, None)

    def _resolve_host(self, request: Request) -> str:
        """Return the host that the client addressed. On loopback, reject any other site's request."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        public_url, host_name = self._public_url, re.sub(r":\d+$", "", host).lower()
        is_public_host = public_url and host_name.strip("[]") == public_url.hostname
        # Prevent DNS rebinding: another site's host name that resolves to loopback passes the origin check.
        if self._on_loopback and not (is_loopback(host_name) or is_public_host):
            raise ForbiddenError(
                "The Host header must be localhost, a loopback address or the host of `serve --public-url`."
            )
        # A proxy may replace the Host header, or drop its port.
        if public_url and origin == f"{public_url.scheme}://{public_url.netloc}":
            return public_url.netloc
        if self._on_loopback:
            reject_foreign_origin(origin, host)
        return host


def _is_anonymous_owner(context: Context, authorization: str) -> bool:
    """Accept a request without a token, unless OAuth was configured after the server started."""
    return not authorization and read_provider(context) is None


def _log_request(operation: str, status: int, milliseconds: float) -> None:
    logger.debug("%s returned %d in %.1f ms", operation, status, milliseconds)


def open_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        raise InvalidParamsError(
            f"Cannot listen on {host} port {port} ({error.strerror}). Try --port."
        ) from None
    # Accepted sockets inherit TCP_NODELAY. Without it, Nagle's algorithm delays each response body by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run_server(server: LocalServer, listener: socket.socket) -> None:
    config = uvicorn.Config(server, lifespan="off", ws="none", log_level="warning", access_log=False)
    uvicorn.Server(config).run([listener])
