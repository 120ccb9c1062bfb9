"""One exception class per public error. Messages state the cause and the fix, and expose no internals."""

import json
import logging
import secrets
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any, ClassVar


class RickhouseError(Exception):
    code: ClassVar[str] = "INTERNAL"
    status: ClassVar[int] = 500
    # The `WWW-Authenticate` header of the HTTP response.
    challenge: str | None = None

    def __init__(self, message: str, details: dict[str, Any] | None = None) -> None:
        # `message` may quote input that contains lone surrogates, which cannot be encoded as UTF-8.
        self.message = message.encode(errors="replace").decode()
        self.details = details
        super().__init__(self.message)

    def to_json(self) -> str:
        reply = {"error": True, "code": self.code, "message": self.message}
        if self.details:
            reply["details"] = self.details
        return json.dumps(reply, ensure_ascii=False, separators=(",", ":"))


class InvalidParamsError(RickhouseError):
    code, status = "INVALID_PARAMS", 400


class UnauthorizedError(RickhouseError):
    code, status = "UNAUTHORIZED", 401
    challenge: str | None = "Bearer"


class ForbiddenError(RickhouseError):
    code, status = "FORBIDDEN", 403


class InsufficientScopeError(ForbiddenError):
    """An access token lacks a required OAuth scope. The client may authorize again to obtain it."""


class NotFoundError(RickhouseError):
    code, status = "NOT_FOUND", 404


class ConflictError(RickhouseError):
    code, status = "CONFLICT", 409


class BudgetExceededError(RickhouseError):
    code, status = "BUDGET_EXCEEDED", 429


class UnavailableError(RickhouseError):
    """A dependency is down, out of space or overloaded. A retry may succeed."""

    status = 503


class WriteContentionError(UnavailableError):
    """A conditional write failed repeatedly because of concurrent writes. This is not an outage."""

    def __init__(self) -> None:
        super().__init__("Concurrent writes keep modifying the same entries. Retry shortly.")


class IndexReplacedError(UnavailableError):
    """A reindex dropped the generation that a request was using. The dispatcher retries the request."""

    def __init__(self) -> None:
        super().__init__("The index is missing or was just replaced. Retry, or run `rickhouse reindex`.")


ERRORS_BY_STATUS = {error.status: error for error in RickhouseError.__subclasses__()} | {500: RickhouseError}


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Convert a failed import of an optional dependency into an error that names `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InvalidParamsError(
            f"{error.name} is not installed. "
            f"Install Rickhouse with its `{extra}` extra: pip install '.[{extra}]'"
        ) from None


def log_failure(logger: logging.Logger, operation_name: str, error: BaseException) -> str:
    """Log the type and stack frames of `error`, and return a random error id.

    The exception message is omitted because it may quote entry content.
    """
    error_id = secrets.token_hex(4)
    frames = traceback.extract_tb(error.__traceback__)
    call_stack = " > ".join(f"{PurePath(frame.filename).name}:{frame.lineno}" for frame in frames)
    logger.error(
        "%s failed with %s (error %s) at %s", operation_name, type(error).__name__, error_id, call_stack
    )
    return error_id


@contextmanager
def translate_errors(operation_name: str) -> Iterator[None]:
    """Log any exception other than `RickhouseError`, and raise an `INTERNAL` error instead."""
    try:
        yield
    except RickhouseError:
        raise
    except Exception as error:
        error_id = log_failure(logging.getLogger(__name__), operation_name, error)
        message = f"The request failed with an internal error, logged as error {error_id}."
        raise RickhouseError(message, {"error_id": error_id}) from error
