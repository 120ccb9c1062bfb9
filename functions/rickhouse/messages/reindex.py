"""Request and reply models for `reindex`."""

from typing import Annotated

from pydantic import Field

from rickhouse.domain.fields import Name, NotBlank
from rickhouse.domain.message import Message
from rickhouse.messages.request import Request


class ReindexRequest(Request):
    model: Annotated[Name, NotBlank] | None = Field(
        default=None, description="Change to this embedding model."
    )
    generation: Name | None = Field(
        default=None, description="The previous step's generation, to continue that run."
    )


class ReindexReply(Message):
    generation: str
    model: str
    entries_done: int
    finished: bool
