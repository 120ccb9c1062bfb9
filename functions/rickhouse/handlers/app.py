"""Request handling for every HTTP route, on Lambda and under `serve`: authentication, errors and metrics."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import unquote

from chalice.app import Chalice, Request, Response

from rickhouse.domain import limits
from rickhouse.domain.auth import SCOPE_HEADER, VIA_HEADER, Scope
from rickhouse.domain.errors import ForbiddenError, InvalidParamsError, RickhouseError, translate_errors
from rickhouse.handlers.authentication import authenticate_caller
from rickhouse.operations.context import Context

View = Callable[[Context, Request], Response]
HEADERS = {
    "Content-Type": "application/json",
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}
_MAX_VIA_LENGTH = 60

_current_request: ContextVar[Request] = ContextVar("request")


@dataclass(frozen=True)
class Runtime:
    """The dependencies that differ between Lambda and the local server."""

    get_context: Callable[[], Context]
    # Called after each request with the route name, status code and latency in milliseconds.
    record_request: Callable[[str, int, float], None]
    # Whether an `Authorization` header value, which is "" if absent, identifies the store's owner.
    is_owner: Callable[[str], bool] = lambda _: False


class App(Chalice):
    def __init__(self, name: str, runtime: Runtime) -> None:
        super().__init__(name, configure_logs=False, env={})
        self.runtime = runtime

    # Chalice stores the request on the app, where concurrent requests would overwrite it.
    @property
    def current_request(self) -> Request:
        return _current_request.get()

    @current_request.setter
    def current_request(self, request: Request) -> None:
        _current_request.set(request)

    def add_route(
        self, name: str, methods: list[str], path: str, view: View, *, public: bool = False
    ) -> None:
        """Register `view` at `path`. Requests must authenticate unless `public` is true."""

        def handle_request(**_: str) -> Response:
            start_time = time.perf_counter()
            try:
                with translate_errors(name):
                    context = self.runtime.get_context()
                    if not public:
                        context = self._authenticate_request(context)
                    response = view(context, self.current_request)
            except RickhouseError as error:
                response = build_error_response(error)
            latency_ms = (time.perf_counter() - start_time) * 1000
            self.runtime.record_request(name, response.status_code, latency_ms)
            return response

        handle_request.__name__ = name
        # Parse any content type as JSON, so that `curl -d` works without a Content-Type option.
        self.route(path, methods=methods, content_types=[])(handle_request)

    def _authenticate_request(self, context: Context) -> Context:
        """Return `context` with the current request's caller, scope and interface name."""
        authorization = self.current_request.headers.get("authorization", "")
        if not self.runtime.is_owner(authorization):
            resource_path = "/mcp" if self.app_name == "mcp" else ""
            caller = authenticate_caller(context.backend.metadata_store, authorization, resource_path)
            context = replace(context, caller=caller)
        requested_scope = _parse_scope_header(self.current_request.headers.get(SCOPE_HEADER.lower()))
        via = unquote(self.current_request.headers.get(VIA_HEADER.lower(), ""))[:_MAX_VIA_LENGTH]
        return replace(
            context,
            caller=context.caller.restrict_to(requested_scope) if requested_scope else context.caller,
            transport="http",
            via=via or ("mcp" if self.app_name == "mcp" else "http"),
        )


def _parse_scope_header(header: str | None) -> Scope | None:
    try:
        return None if header is None else Scope.model_validate_json(header)
    except ValueError:
        raise InvalidParamsError(f'{SCOPE_HEADER} must be JSON such as {{"projects": ["web"]}}.') from None


def build_json_response(body: str, status: int = 200) -> Response:
    headers: dict[str, Any] = dict(HEADERS)
    return Response(body, headers, status)


def build_error_response(error: RickhouseError) -> Response:
    response = build_json_response(error.to_json(), error.status)
    if error.challenge:
        response.headers["WWW-Authenticate"] = error.challenge
    return response


def check_size(body_bytes: int) -> None:
    if body_bytes > limits.MAX_REQUEST_BYTES:
        raise InvalidParamsError(
            f"The request must be at most {limits.MAX_REQUEST_BYTES:,} bytes. Split it into smaller requests."
        )


def read_body(request: Request) -> bytes:
    body = request.raw_body
    check_size(len(body))
    return body if isinstance(body, bytes) else body.encode()


def reject_foreign_origin(origin: str | None, host: str | None) -> None:
    """Reject cross-origin browser requests, so that another site cannot access the store."""
    if origin is not None and origin.partition("://")[2] != host:
        raise ForbiddenError("Cross-origin requests are not allowed: Origin must match Host.")
