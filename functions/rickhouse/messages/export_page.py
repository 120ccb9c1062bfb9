"""Request and reply models for `export`."""

from typing import Annotated, Any

from pydantic import Field

from rickhouse.domain import limits
from rickhouse.domain.fields import limit_bytes
from rickhouse.domain.message import Message
from rickhouse.messages.request import Request


class ExportRequest(Request):
    cursor: Annotated[str, limit_bytes(limits.MAX_CURSOR_BYTES)] | None = Field(
        default=None, description="The previous page's cursor."
    )


class ExportReply(Message):
    lines: list[dict[str, Any]]
    cursor: str | None
