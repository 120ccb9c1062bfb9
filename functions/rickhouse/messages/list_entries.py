"""Request and reply models for `list`."""

from operator import not_
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from rickhouse.domain import limits
from rickhouse.domain.entry import MarkedEntry, Summary
from rickhouse.domain.fields import CaseInsensitive, EntryTypeName, Instant, Name, TimeBound, limit_bytes
from rickhouse.domain.message import Message
from rickhouse.messages.filters import FilterArguments, check_metadata_key

ListMode = Literal["summary", "full", "ids", "review"]
_GROUP_FIELDS = ("entry_type", "status", "author", "project", "source", "tags")


def _normalize_group_by(text: str) -> str:
    """Convert the field name to lowercase. A metadata key keeps its case."""
    field, separator, key = text.lstrip().partition(".")
    field = field.strip().lower()
    if field == "metadata":
        check_metadata_key(key)
    elif separator or field not in _GROUP_FIELDS:
        raise ValueError(f"must be {', '.join(_GROUP_FIELDS)} or metadata.KEY")
    return field + separator + key


class ListRequest(FilterArguments):
    feed_url: Annotated[str, limit_bytes(limits.MAX_QUERY_BYTES)] | None = Field(
        default=None,
        description="`metadata.source_url` is exactly this. A URL in `source` is equivalent.",
    )
    stale_days: int | None = Field(
        default=None, ge=1, le=100_000, description="Not changed for this many days."
    )
    structural: list[Annotated[Literal["orphans"], CaseInsensitive]] | None = Field(
        default=None, max_length=1, description='`["orphans"]` selects entries without links.'
    )
    limit: int = Field(
        default=20, ge=1, le=limits.MAX_PAGE_SIZE, description="The maximum number of entries or groups."
    )
    offset: int = Field(default=0, ge=0, le=2**31, description="The number of entries to skip.")
    output_mode: Annotated[ListMode, CaseInsensitive] = Field(
        default="summary", description="`review` lists the entries whose status is `pending_review`."
    )
    content_max_length: int | None = Field(
        default=None, ge=1, description="In `full` mode, truncate content to this length."
    )
    group_by: Annotated[Name, AfterValidator(_normalize_group_by)] | None = Field(
        default=None, description=f"Count by {', '.join(_GROUP_FIELDS)} or `metadata.KEY`."
    )
    output: Annotated[Literal["stats"], CaseInsensitive] | None = Field(
        default=None, description="Return totals instead."
    )
    as_of: TimeBound | None = Field(default=None, description="Read the store as it was at this time.")

    @property
    def group_key(self) -> str:
        """The metadata key in `group_by`, or "" if it has none."""
        return (self.group_by or "").partition(".")[2]

    @property
    def metadata_keys(self) -> list[str]:
        return [*super().metadata_keys, *filter(None, [self.group_key])]

    @model_validator(mode="before")
    @classmethod
    def _move_source_url_to_feed_url(cls, arguments: Any) -> Any:
        source = arguments.get("source") if isinstance(arguments, dict) else None
        if not isinstance(source, str) or not source.startswith(("http://", "https://")):
            return arguments
        if arguments.get("feed_url") not in (None, source):
            raise ValueError("source and feed_url are different URLs; specify only one")
        return {name: value for name, value in arguments.items() if name != "source"} | {"feed_url": source}

    @model_validator(mode="after")
    def _check_exclusive_arguments(self) -> Self:
        if sum(map(bool, (self.group_by, self.output, self.structural))) > 1:
            raise ValueError("Specify only one of group_by, output and structural")
        return self


class ListedEntry(MarkedEntry):
    # True if `content_max_length` truncated `content`.
    content_truncated: bool = Field(default=False, exclude_if=not_)


class EntryRef(Message):
    id: str
    entry_type: EntryTypeName
    created_at: Instant


class PendingEntry(EntryRef):
    content_preview: str
    author: str
    written_by: str | None = Field(default=None, exclude_if=not_)
    confidence: Any
    classification_reasoning: Any


class GroupCount(Message):
    value: str | None
    count: int
    # True if `value` is only the start of a long metadata value.
    value_truncated: bool = False


class ListReply(Message):
    entries: list[ListedEntry | Summary | PendingEntry | EntryRef] = Field(default_factory=list)
    count: int = 0
    total_count: int = 0
    limit: int = 0
    offset: int = 0
    output_mode: ListMode | None = None
    structural_filter: Literal["orphans"] | None = None
    groups: list[GroupCount] = Field(default_factory=list)
    total_groups: int = 0
    total_entries: int = 0
    entries_by_type: dict[str, int] = Field(default_factory=dict)
    entries_by_status: dict[str, int] = Field(default_factory=dict)
    storage_bytes: int = 0
    # True if too many entries changed after `as_of` to read them all. `message` then says so.
    as_of_truncated: bool = False
    message: str | None = None
