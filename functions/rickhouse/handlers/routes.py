"""Creates the Chalice apps, with one HTTP route per operation."""

import json
from functools import partial
from typing import Any
from urllib.parse import unquote

from chalice.app import Request, Response
from pydantic_core import from_json

from rickhouse.domain.errors import InvalidParamsError
from rickhouse.domain.fields import LONE_SURROGATE_MESSAGE
from rickhouse.handlers.app import App, Runtime, build_json_response, read_body, reject_foreign_origin
from rickhouse.handlers.oauth import metadata
from rickhouse.handlers.sign_in import SignInSession
from rickhouse.messages import surrogates
from rickhouse.messages.operation_table import OPERATIONS, LambdaFunctionName, Operation
from rickhouse.messages.schema import build_openapi
from rickhouse.operations.context import Context
from rickhouse.operations.dispatch import execute_json
from rickhouse.web.page import build_page


def create_operations_app(function: LambdaFunctionName, runtime: Runtime) -> App:
    """Create the app for the operations that the Lambda function `function` serves."""
    app = App(function, runtime)
    for operation in OPERATIONS.values():
        if operation.function == function:
            app.add_route(
                operation.name, [operation.method], operation.path, partial(_handle_operation, operation)
            )
    if function == "entries":
        app.add_route(
            "openapi", ["GET"], "/openapi.json", lambda *_: build_json_response(json.dumps(build_openapi()))
        )
        # The page is public because it contains no data. It prompts for the token that its API requests use.
        app.add_route("page", ["GET"], "/", _get_page, public=True)
        for name, resource_path in (("resource_metadata", ""), ("mcp_resource_metadata", "/mcp")):
            view = partial(_get_resource_metadata, resource_path)
            app.add_route(name, ["GET"], metadata.METADATA_PATH + resource_path, view, public=True)
    return app


def _get_page(context: Context, _: Request) -> Response:
    page = build_page(metadata.read_provider(context))
    return Response(page.html, dict(page.headers))


def _get_resource_metadata(resource_path: str, context: Context, _: Request) -> Response:
    document = metadata.build_resource_metadata(metadata.read_provider(context), resource_path)
    return build_json_response(json.dumps(document))


def create_mcp_app(runtime: Runtime) -> App:
    app = App("mcp", runtime)
    app.add_route("mcp", ["POST", "GET", "DELETE"], "/mcp", _handle_mcp_request)
    return app


def create_sign_in_app(session: SignInSession, runtime: Runtime) -> App:
    def sign_in(_: Context, request: Request) -> Response:
        code = str(_parse_body(request).get("code"))
        return build_json_response(json.dumps({"token": session.redeem(code)}))

    app = App("sign_in", runtime)
    app.add_route("sign_in", ["POST"], "/sign-in", sign_in, public=True)
    return app


def _handle_operation(operation: Operation, context: Context, request: Request) -> Response:
    arguments = _parse_body(request) if operation.has_body else _parse_query(request)
    # API Gateway leaves a path's parameters percent-encoded.
    path_arguments = {name: unquote(value) for name, value in (request.uri_params or {}).items()}
    return build_json_response(execute_json(context, operation, arguments | path_arguments))


def _parse_body(request: Request) -> dict[str, Any]:
    try:
        arguments = from_json(read_body(request) or b"{}")
    except ValueError as error:
        if surrogates.has_surrogates(read_body(request)):
            raise InvalidParamsError(f"The body {LONE_SURROGATE_MESSAGE}.") from None
        raise InvalidParamsError(f"The body must be JSON in UTF-8: {error}.") from None
    if not isinstance(arguments, dict):
        raise InvalidParamsError("The body must be a JSON object of arguments.")
    return arguments


def _parse_query(request: Request) -> dict[str, Any]:
    """Parse the query string. A list is passed as a repeated parameter or as JSON, and an object as JSON."""
    query = request.query_params
    if not query:
        return {}
    return {name: values if len(values := query.getlist(name)) > 1 else values[0] for name in query}


def _handle_mcp_request(context: Context, request: Request) -> Response:
    # The SDK takes most of a second to import, and no other route needs it.
    from rickhouse.mcp.http import handle_http_request

    reject_foreign_origin(request.headers.get("origin"), request.headers.get("host"))
    status, headers, body = handle_http_request(
        partial(execute_json, context),
        request.method,
        request.headers,
        surrogates.mark_surrogates(read_body(request)),
    )
    return Response(body, dict(headers), status)
