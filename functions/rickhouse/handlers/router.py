"""Routes a proxy event by its path, because API Gateway matches most requests to one `{proxy+}` resource."""

import re
from collections.abc import Iterable
from typing import Any

from chalice.app import Response

from rickhouse.domain.errors import InvalidParamsError, NotFoundError
from rickhouse.handlers.app import App, build_error_response


class Router:
    """A Lambda handler that passes each API Gateway proxy event to the app that has its route."""

    def __init__(self, apps: Iterable[App]) -> None:
        self._routes = [(_compile_path_pattern(path), path, app) for app in apps for path in app.routes]

    def __call__(self, event: dict[str, Any], lambda_context: object) -> dict[str, Any]:
        # `path` is percent-encoded, and does not include the stage, so it can be empty.
        route = self.find_route(event["path"] or "/")
        if route is None:
            return build_error_response(NotFoundError("No such route. See /openapi.json.")).to_dict()
        app, path_template, path_parameters = route
        if event["requestContext"]["httpMethod"] not in app.routes[path_template]:
            return _build_method_not_allowed_response(list(app.routes[path_template])).to_dict()
        request_context = event["requestContext"] | {"resourcePath": path_template}
        routed_event = event | {"requestContext": request_context, "pathParameters": path_parameters}
        return app(routed_event, lambda_context)

    def find_route(self, raw_path: str) -> tuple[App, str, dict[str, str]] | None:
        """Return the app, path template and path parameters of the route that matches `raw_path`."""
        # Users type the MCP URL. Elsewhere a trailing slash is an empty id, which must not match a list.
        if raw_path == "/mcp/":
            raw_path = "/mcp"
        for pattern, path_template, app in self._routes:
            if match := pattern.fullmatch(raw_path):
                return app, path_template, match.groupdict()
        return None

    @property
    def path_templates(self) -> set[str]:
        return {path_template for _, path_template, _ in self._routes}


def _compile_path_pattern(path_template: str) -> re.Pattern[str]:
    """Compile a path template such as `/entries/{entry_id}` to a regex with named groups."""
    return re.compile(re.sub(r"\\{(\w+)\\}", r"(?P<\1>[^/]+)", re.escape(path_template)))


def _build_method_not_allowed_response(allowed_methods: list[str]) -> Response:
    response = build_error_response(
        InvalidParamsError(f"This route accepts only {' or '.join(allowed_methods)}.")
    )
    response.status_code, response.headers["Allow"] = 405, ", ".join(allowed_methods)
    return response
