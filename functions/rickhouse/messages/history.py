"""Request and reply models for `history`."""

from operator import not_
from typing import Self

from pydantic import Field, model_validator

from rickhouse.domain import limits
from rickhouse.domain.diff import Diff, DiffExtent
from rickhouse.domain.difference import Difference
from rickhouse.domain.fields import Id, Instant, Name, TimeBound
from rickhouse.domain.message import Message
from rickhouse.domain.revision import Version
from rickhouse.messages.filters import FilterArguments


class HistoryRequest(FilterArguments):
    entry_id: Id | None = Field(
        default=None,
        kw_only=False,
        description="The entry's id. Default: all entries that match the filters, including archived ones.",
    )
    since: TimeBound | None = Field(
        default=None, description="Only changes at or after this time, such as `7d`."
    )
    writer: Name | None = Field(default=None, description="Only changes by this token or user.")
    limit: int = Field(
        default=20,
        ge=1,
        le=limits.MAX_RESULTS,
        description="The maximum number of revisions or, without `entry_id` and `writer`, of entries.",
    )
    offset: int = Field(default=0, ge=0, le=2**31, description="The number of revisions or entries to skip.")
    version: Version | None = Field(default=None, description="With `entry_id`: only this version.")
    base_version: Version | None = Field(default=None, description="Compare `version` with this.")
    diff: DiffExtent | None = Field(default=None, description="Add `diffs`. `full` needs `version`.")

    @model_validator(mode="after")
    def _check_dependent_arguments(self) -> Self:
        if self.version and not self.entry_id:
            raise ValueError("version requires entry_id")
        if self.base_version and not self.version:
            raise ValueError("base_version requires entry_id and version")
        if self.diff == "full" and not self.version:
            raise ValueError('diff "full" requires entry_id and version. Pass both, or diff "excerpt"')
        return self


class RevisionSummary(Message):
    """A version and its differences from the previous one. The first version has no differences."""

    entry_id: str
    title: str
    version: int
    at: Instant
    by: str
    via: str
    action: str
    carried_by: str | None = None
    carried_at: Instant | None = None
    differences: list[Difference]
    fields: dict[str, Difference]
    # True if `differences` or `fields` is shortened. `diff` returns the rest.
    truncated: bool = Field(default=False, exclude_if=not_)
    # With `diff`: the version that this one is compared with, if there is one.
    previous_version: int | None = None
    # With `diff`: the diff of `content` if it changed, and of each value that `fields` shortens.
    diffs: dict[str, Diff] = Field(default_factory=dict)


class RemovalSummary(Message):
    """An erasure or a redaction. `entry_id` is a hash unless the id is a UUID."""

    entry_id: str
    project: str | None
    at: Instant
    by: str
    via: str
    action: str


class HistoryReply(Message):
    revisions: list[RevisionSummary]
    count: int
    # True if either `revisions` or `removals` continues at the next offset.
    has_more: bool
    removals: list[RemovalSummary] = Field(default_factory=list, exclude_if=not_)
    # The entries that have more matching revisions than are listed. `entry_id` lists them all.
    truncated_entry_ids: list[str] = Field(default_factory=list, exclude_if=not_)
    message: str | None = Field(default=None, exclude_if=not_)
