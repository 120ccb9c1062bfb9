"""The JSON model of an error reply."""

from typing import Any, Literal

from pydantic import BaseModel


class ErrorReply(BaseModel, defer_build=True):
    error: Literal[True]
    code: str
    message: str
    details: dict[str, Any] | None = None
