"""Request and reply models for `store` and `store_batch`."""

from typing import Annotated, Any, Literal

from pydantic import Field

from rickhouse.domain import limits
from rickhouse.domain.difference import Difference
from rickhouse.domain.fields import Author, CaseInsensitive, Content, EntryType, Name, Score, Source
from rickhouse.domain.message import Message
from rickhouse.messages.entry_fields import BatchItems, EntryInput, OptionalFields
from rickhouse.messages.find_similar import Conflict
from rickhouse.messages.request import Request


class StoreRequest(OptionalFields):
    content: Content = Field(kw_only=False, description="The text to store.")
    entry_type: EntryType = Field(description="The entry's type.")
    author: Author = Field(description="The entry's author.")
    source: Source = Field(default="claude-code", description="The entry's origin.")
    dedup_threshold: Score | None = Field(
        default=None,
        description="The minimum cosine for a duplicate warning. Default: the merge threshold.",
    )
    dedup_limit: int = Field(
        default=3, ge=0, le=limits.MAX_RESULTS, description="The maximum number of duplicate warnings."
    )
    include_conflict_prompt: bool = Field(
        default=False, description="Add an LLM prompt to each possible conflict."
    )
    output_mode: Annotated[Literal["full", "summary", "ids", "review"], CaseInsensitive] = Field(
        default="full", description="`summary` always writes, and omits the comparisons."
    )


class NearDuplicate(Message):
    similar_entry_id: str
    score: float
    content_preview: str
    differences: list[Difference]


class StoreReply(Message):
    entry_id: str
    persisted: bool
    dedup_action: Literal["stored", "skipped"]
    existing_entry_id: str | None = None
    similarity: float | None = None
    differences: list[Difference] = Field(default_factory=list)
    warnings: list[NearDuplicate] = Field(default_factory=list)
    warning_message: str | None = None
    conflicts: list[Conflict] = Field(default_factory=list)
    conflict_message: str | None = None
    # The `find_similar` arguments that record verdicts on `conflicts`, once each `is_conflict` is set.
    verdict_arguments: dict[str, Any] | None = None


class BatchItem(EntryInput):
    author: Author


class BatchRequest(Request):
    entries: BatchItems = Field(
        kw_only=False,
        description="Objects with `content` and `author`, and optionally `entry_type`, `source`, `status`, "
        "`project`, `tags`, `metadata`, `session_id`, `verification` and `expires_at`.",
    )
    project: Name | None = Field(default=None, description="The default for items without a project.")


class ItemError(Message):
    code: str
    message: str


class BatchOutcome(Message):
    entry_id: str | None
    persisted: bool
    dedup_action: Literal["stored"] | None = None
    error: ItemError | None = None


class BatchReply(Message):
    entry_ids: list[str | None]
    results: list[BatchOutcome]
    count: int
