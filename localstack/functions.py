"""Runs the bundle's handlers in the Lambda runtime, with events supplied directly by the caller."""

import json
import secrets
from pathlib import Path
from typing import Any
from urllib.parse import quote

from infra import template
from localstack.plugin.lambda_sandbox import Sandbox
from localstack.stack import create_stack_backend
from localstack.toolchain import install_toolchain
from rickhouse.inference.cross_encoder_cache import CrossEncoderCache
from rickhouse.inference.embedder_cache import EmbedderCache
from rickhouse.messages.operation_table import OPERATIONS
from rickhouse.operations.context import Context
from rickhouse.operations.maintenance.reindex import prepare_index
from rickhouse.operations.maintenance.tokens import create_token
from rickhouse.settings import Settings

Json = dict[str, Any]

_TIMEOUT_SECONDS = 120


class BundledFunctions:
    def __init__(self, code: Path, environment: dict[str, str]) -> None:
        self.code, self.environment = code, dict(environment)
        self.backend = create_stack_backend(environment)
        self._python = str(install_toolchain().lambda_runtime / "bin/python")
        self._sandboxes: dict[str, Sandbox] = {}
        self._token = create_token(self.backend.metadata_store, f"direct-{secrets.token_hex(4)}", "admin")

    def prepare_index(self) -> None:
        """Create the index in this process, as IndexSetupFunction does, to avoid a cold start."""
        settings = Settings(models_folder=self.code / "models")
        prepare_index(Context(self.backend, settings, EmbedderCache(settings), CrossEncoderCache(settings)))

    def close(self) -> None:
        """Stop all sandboxes. The next invocation of each function is a cold start."""
        while self._sandboxes:
            self._sandboxes.popitem()[1].stop()

    def read_logs(self) -> str:
        """Return the output of all sandboxes since the previous call."""
        return "".join(sandbox.read_new_logs() for sandbox in self._sandboxes.values())

    def invoke(self, function: str, event: Json) -> Any:
        if function not in self._sandboxes:
            handler = template.get_functions()[function]["Handler"]
            self._sandboxes[function] = Sandbox(self._python, str(self.code), handler, self.environment)
        payload = json.dumps(event).encode()
        result = self._sandboxes[function].invoke(payload, "request", function, _TIMEOUT_SECONDS)
        if result.is_error:
            raise RuntimeError(f"{function} failed: {result.payload.decode()}")
        return json.loads(result.payload)

    def request(
        self, method: str, path: str, body: Json | None, query: Json | None = None
    ) -> tuple[int, Json]:
        """Send an API Gateway proxy event to the route's function. Return the HTTP status and the body."""
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        query_parameters = {name: [str(value)] for name, value in (query or {}).items()}
        event = {
            "path": path,
            "requestContext": {"httpMethod": method},
            "headers": headers | {"Accept": "application/json, text/event-stream"},
            "multiValueQueryStringParameters": query_parameters or None,
            "stageVariables": None,
            "body": None if body is None else json.dumps(body),
        }
        response = self.invoke(template.find_function(path), event)
        return response["statusCode"], json.loads(response["body"])

    def try_call(self, name: str, /, **arguments: Any) -> tuple[int, Json]:
        """Call the operation `name`. Return the HTTP status and the body."""
        operation = OPERATIONS[name]
        path = operation.path
        if "{entry_id}" in path:
            path = path.format(entry_id=quote(arguments.pop("entry_id"), safe=""))
        body, query = (arguments, None) if operation.has_body else (None, arguments)
        return self.request(operation.method, path, body, query)

    def call(self, name: str, /, **arguments: Any) -> Json:
        """Call the operation `name` and return the body. Raise RuntimeError unless the status is 200."""
        status, response = self.try_call(name, **arguments)
        if status != 200:
            raise RuntimeError(f"{name} returned HTTP {status}: {response}\n{self.read_logs()}")
        return response
