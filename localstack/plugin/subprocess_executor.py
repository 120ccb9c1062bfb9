"""Runs each Lambda execution environment as a subprocess instead of a container."""

import os
import tempfile
from typing import Any

from lambda_sandbox import Sandbox
from localstack.services.lambda_.invocation.executor_endpoint import StatusErrorException
from localstack.services.lambda_.invocation.lambda_models import InvocationResult
from localstack.services.lambda_.invocation.plugins import RuntimeExecutorPlugin
from localstack.services.lambda_.invocation.runtime_executor import RuntimeExecutor

# On AWS each invocation has its own processors. Here all functions, services and clients share a few.
_TIMEOUT_FACTOR = 4


class SubprocessExecutor(RuntimeExecutor):  # type: ignore[misc]
    _sandbox: Sandbox | None = None

    def start(self, env_vars: dict[str, Any]) -> None:
        self._variables = {name: str(value) for name, value in env_vars.items()}
        # Bypass LocalStack for DynamoDB, which would parse and serialize every call two more times.
        self._variables["AWS_ENDPOINT_URL_DYNAMODB"] = os.environ["DYNAMODB_BACKEND_URL"]
        # Use LocalStack's temporary directory, so that downloaded models are deleted with the stack.
        self._variables["TMPDIR"] = tempfile.gettempdir()
        self._ensure_sandbox()

    def _ensure_sandbox(self) -> Sandbox:
        """Return the running sandbox. As on Lambda, a crash or a timeout causes a cold start."""
        if self._sandbox and self._sandbox.is_running():
            return self._sandbox
        self.stop()
        config = self.function_version.config
        code_directory = str(config.code.get_unzipped_code_location())
        self._sandbox = Sandbox(os.environ["LAMBDA_PYTHON"], code_directory, config.handler, self._variables)
        if failure := self._sandbox.wait_for_start():
            raise StatusErrorException(
                f"Handler {config.handler} failed to initialize", payload=failure.payload
            )
        return self._sandbox

    def invoke(self, payload: dict[str, str]) -> Any:
        sandbox, request_id = self._ensure_sandbox(), payload["invoke-id"]
        timeout = _TIMEOUT_FACTOR * self.function_version.config.timeout
        output = sandbox.invoke(
            payload["payload"].encode(), request_id, payload["invoked-function-arn"], timeout
        )
        logs = f"START RequestId: {request_id}\n{sandbox.read_new_logs()}"
        return InvocationResult(request_id, output.payload, output.is_error, logs)

    def stop(self) -> None:
        if self._sandbox:
            self._sandbox.stop()

    def get_logs(self) -> str:
        return self._sandbox.read_new_logs() if self._sandbox else ""

    def get_address(self) -> str:
        return "127.0.0.1"

    def get_endpoint_from_executor(self) -> str:
        return "127.0.0.1"

    def get_runtime_endpoint(self) -> str:
        return ""

    @classmethod
    def prepare_version(cls, function_version: Any) -> None:
        function_version.config.code.prepare_for_execution()

    @classmethod
    def cleanup_version(cls, function_version: Any) -> None:
        """Do nothing: LocalStack deletes the unzipped code, and this executor creates no other files."""


class SubprocessPlugin(RuntimeExecutorPlugin):  # type: ignore[misc]
    name = "subprocess"

    def load(self, *_: Any, **__: Any) -> type[SubprocessExecutor]:
        return SubprocessExecutor
