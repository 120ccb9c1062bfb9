"""The entry fields that write requests share."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from rickhouse.domain import limits
from rickhouse.domain.fields import (
    Content,
    EntryType,
    Metadata,
    Name,
    Source,
    Status,
    Tags,
    TimeText,
    Verification,
)
from rickhouse.messages.request import Request


def _drop_blank_tags(tags: object) -> object:
    if not isinstance(tags, list):
        return tags
    return [tag for tag in tags if not isinstance(tag, str) or tag.strip()]


def _check_total_content_size(items: list[Any]) -> list[Any]:
    texts = (item.get("content") for item in items if isinstance(item, dict))
    size = sum(len(text.encode(errors="replace")) for text in texts if isinstance(text, str))
    if size > limits.MAX_REQUEST_TEXT_BYTES:
        raise ValueError(
            f"must have at most {limits.MAX_REQUEST_TEXT_BYTES:,} bytes of content; send fewer items"
        )
    return items


LooseTags = Annotated[Tags, BeforeValidator(_drop_blank_tags)]
# Items are validated individually later, so that an invalid item does not fail the whole batch.
BatchItems = Annotated[
    list[Any], Field(max_length=limits.MAX_REQUEST_ENTRIES), AfterValidator(_check_total_content_size)
]


class LabelFields(Request):
    project: Name | None = Field(default=None, description="The entry's project.")
    tags: Tags | None = Field(
        default=None, description="Lower-case labels; `/` nests them, as in `tech/redis`."
    )
    metadata: Metadata | None = Field(
        default=None,
        description="Any JSON object. `title`, `published_at` and `related_entries` are interpreted.",
    )


class OptionalFields(LabelFields):
    session_id: Name | None = Field(default=None, description="The id of the originating session.")
    verification: Verification | None = Field(default=None, description="The verification level.")
    expires_at: TimeText | None = Field(
        default=None, description="Searches exclude the entry from this time."
    )


class EntryInput(OptionalFields):
    content: Content
    entry_type: EntryType = "inbox"
    source: Source = "claude-code"
    status: Status = "active"
    tags: LooseTags | None = None
