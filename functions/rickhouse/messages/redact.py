"""Request and reply models for `redact`."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from rickhouse.domain import limits
from rickhouse.domain.fields import limit_bytes
from rickhouse.domain.message import Message
from rickhouse.messages.request import Request

MIN_CHARACTERS = 4
UnchangeableField = Literal["id", "project", "source"]


class RedactRequest(Request):
    text: str = Field(
        repr=False,
        description=f"The exact string to remove: at least {MIN_CHARACTERS} non-whitespace characters.",
    )
    dry_run: bool = Field(default=False, description="Report the occurrences and change nothing.")
    cursor: Annotated[str, limit_bytes(limits.MAX_CURSOR_BYTES)] | None = Field(
        default=None, description="The previous step's cursor, to continue that run."
    )

    @model_validator(mode="before")
    @classmethod
    def _validate_text(cls, arguments: Any) -> Any:
        """Validate `text` at model level, because a field validator's error would quote the value."""
        if not isinstance(arguments, Mapping):
            return arguments
        text = arguments.get("text")
        if not isinstance(text, str) or len("".join(text.split())) < MIN_CHARACTERS:
            raise ValueError(f"text must be a string of at least {MIN_CHARACTERS} non-whitespace characters")
        encoded = text.encode(errors="replace")
        if len(encoded) > limits.MAX_CONTENT_BYTES or encoded.decode() != text:
            raise ValueError(f"text must be valid UTF-8 of at most {limits.MAX_CONTENT_BYTES:,} bytes")
        return arguments


class Occurrence(BaseModel, frozen=True, defer_build=True):
    """An occurrence in a field that identifies the entry or decides who can read it."""

    entry_id: str
    field: UnchangeableField


class RedactReply(Message):
    marker: str
    # The entries that contain the string in any version, source snapshot or outgoing relation.
    entry_ids: list[str]
    # The versions that contain it, including current ones.
    revision_count: int
    relation_count: int
    # The files and documents that contained it when they were last imported.
    sources: list[str]
    unchangeable: list[Occurrence]
    # None after the last step.
    cursor: str | None

    def combine_with(self, next_step: Self) -> Self:
        """Return the totals of this step and `next_step`, which may list the same entry."""
        return type(self)(
            marker=next_step.marker,
            entry_ids=list(dict.fromkeys(self.entry_ids + next_step.entry_ids)),
            revision_count=self.revision_count + next_step.revision_count,
            relation_count=self.relation_count + next_step.relation_count,
            sources=list(dict.fromkeys(self.sources + next_step.sources)),
            unchangeable=list(dict.fromkeys(self.unchangeable + next_step.unchangeable)),
            cursor=next_step.cursor,
        )
