"""The connection to a deployment, which executes operations over HTTP."""

import json
import math
import time
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import quote, urlencode

import urllib3

from rickhouse.domain.auth import SCOPE_HEADER, VIA_HEADER, Scope
from rickhouse.domain.errors import ERRORS_BY_STATUS, InvalidParamsError, RickhouseError, UnavailableError
from rickhouse.domain.message import Message
from rickhouse.messages.error import ErrorReply
from rickhouse.messages.operation_table import OPERATIONS, Operation
from rickhouse.messages.request import Request
from rickhouse.messages.status import StatusReply, describe_failed_events

_TIMEOUT = urllib3.Timeout(connect=10, read=120)
# `wait_until_idle` fails if the backlog makes no progress for this long.
_STALL_TIMEOUT_SECONDS = 120
_POLL_INTERVAL_SECONDS = 0.2
# `status` reads every queued task to count it, so a long backlog is polled less often.
_MAX_COUNTED_TASKS_PER_SECOND = 5000
_CONNECTION_POOL_SIZE = 20


class RemoteConnection:
    # Each batch occupies one Lambda instance. A new AWS account allows ten in total, including searches.
    max_concurrent_batches = 4

    def __init__(self, url: str, token: str | None, via: str = "python") -> None:
        self._url = url.strip().rstrip("/")
        if not self._url.startswith(("https://", "http://")):
            raise InvalidParamsError("RICKHOUSE_URL must start with https:// or http://.")
        token = (token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise InvalidParamsError(
                "RICKHOUSE_TOKEN must contain only printable ASCII. Copy the token again."
            )
        headers = {"Content-Type": "application/json", VIA_HEADER: quote(via)}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        # Retry only connection errors, where the request was never sent, so that no write is applied twice.
        retries = urllib3.Retry(connect=2, read=False, other=0, redirect=False, backoff_factor=0.2)
        self._http = urllib3.PoolManager(
            headers=headers, timeout=_TIMEOUT, retries=retries, maxsize=_CONNECTION_POOL_SIZE
        )

    def execute(self, operation: Operation, request: Request) -> Message:
        return operation.reply.model_validate_json(self._send_request(operation, request))

    def execute_json(self, operation: Operation, arguments: object) -> str:
        return self._send_request(operation, operation.request.parse(arguments))

    def restrict_scope(self, scope: Scope) -> None:
        self._http.headers = {**self._http.headers, SCOPE_HEADER: json.dumps(scope.model_dump())}

    def wait_until_idle(self, progress: Callable[[int], None] | None, *, judge: bool) -> None:
        """Poll `status` until no write events and, with `judge`, no judge tasks are pending."""
        deadline, min_pending_count, position = 0.0, math.inf, None
        while True:
            status = StatusReply.model_validate_json(self.execute_json(OPERATIONS["status"], {}))
            if not (pending_count := status.index.pending_events + judge * status.judge.waiting):
                if status.index.failed_events:
                    raise UnavailableError(describe_failed_events(status.index.failed_events))
                return
            if progress:
                progress(status.judge.waiting)
            if pending_count < min_pending_count or status.backlog_position != position:
                position = status.backlog_position
                deadline, min_pending_count = time.monotonic() + _STALL_TIMEOUT_SECONDS, pending_count
            elif time.monotonic() > deadline:
                raise UnavailableError(
                    f"The deployment's backlog has not shrunk for {_STALL_TIMEOUT_SECONDS} seconds. "
                    "Check `rickhouse status` and the deployment's logs, then retry."
                )
            time.sleep(max(_POLL_INTERVAL_SECONDS, status.judge.waiting / _MAX_COUNTED_TASKS_PER_SECOND))

    def close(self) -> None:
        self._http.clear()

    def _send_request(self, operation: Operation, request: Request) -> str:
        arguments, path, body = request.to_dict(), operation.path, None
        if "{entry_id}" in path:
            path = path.format(entry_id=quote(arguments.pop("entry_id"), safe=""))
        if operation.has_body:
            body = json.dumps(arguments, ensure_ascii=False).encode(errors="backslashreplace")
        elif arguments:
            query = {
                name: json.dumps(value) if isinstance(value, list | dict) else value
                for name, value in arguments.items()
            }
            path += f"?{urlencode(query, quote_via=quote)}"
        try:
            response = self._http.request(operation.method, self._url + path, body=body, redirect=False)
        except urllib3.exceptions.HTTPError as error:
            cause = type(getattr(error, "reason", error)).__name__
            raise UnavailableError(f"{self._url} did not respond ({cause}). Check RICKHOUSE_URL.") from None
        if response.status == 200 and "json" in response.headers.get("Content-Type", ""):
            return response.data.decode()
        raise self._parse_error(response.status, response.data)

    def _parse_error(self, status: int, body: bytes) -> RickhouseError:
        """Convert an HTTP error response to the matching `RickhouseError` subclass."""
        with suppress(ValueError):
            reply = ErrorReply.model_validate_json(body)
            error_type = ERRORS_BY_STATUS.get(status, UnavailableError)
            return (error_type if error_type.code == reply.code else UnavailableError)(
                reply.message, reply.details
            )
        return UnavailableError(
            f"{self._url} returned HTTP {status}, without a Rickhouse reply. Check RICKHOUSE_URL."
        )
