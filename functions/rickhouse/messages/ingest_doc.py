"""Request and reply models for `ingest_doc`."""

from typing import Annotated, Literal

from pydantic import Field

from rickhouse.domain import limits
from rickhouse.domain.fields import Author, CaseInsensitive, Name, NotBlank, limit_bytes
from rickhouse.domain.message import Message
from rickhouse.messages.entry_fields import LabelFields

Doctype = Literal["doc", "adr", "spec", "decision", "feedback"]


class DocumentRequest(LabelFields):
    text: Annotated[str, limit_bytes(limits.MAX_REQUEST_TEXT_BYTES), NotBlank] = Field(
        kw_only=False, description="The whole document."
    )
    author: Author = Field(description="The document's author.")
    doctype: Annotated[Doctype, CaseInsensitive] = Field(
        default="doc", description="Becomes the tag `doctype/…`."
    )
    title: Name | None = Field(default=None, description="The title of each chunk.")
    source: Name | None = Field(default=None, description="The document's origin, such as a path or URL.")
    external_id: Annotated[Name, NotBlank] | None = Field(
        default=None,
        description="A stable id; reusing it updates the document. Default: the text's SHA-256.",
    )


class DocumentReply(Message):
    entry_ids: list[str]
    count: int
    doctype: Doctype
    external_id: str
    chunked: bool
    persisted: bool
    dedup_action: Literal["stored", "skipped"]
    # The chunks that were also edited in the store. Their new text awaits review.
    conflicts: list[str] = Field(default_factory=list)
