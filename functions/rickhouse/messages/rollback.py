"""Request and reply models for `rollback`."""

from collections.abc import Iterable
from typing import Annotated, Self

from more_itertools import unique_everseen
from pydantic import AwareDatetime, Field, model_validator

from rickhouse.domain import limits
from rickhouse.domain.fields import Author, Id, Instant, TimeBound, Timezone, limit_bytes
from rickhouse.domain.message import Message
from rickhouse.domain.revision import Version
from rickhouse.messages.request import Request

MAX_CONDITIONS = 200


class RollbackCondition(Request):
    """Identifies a planned change, and the state that it was planned from."""

    versions: dict[Id, Version] = Field(
        default_factory=dict, description="The current version of each entry to change, by id."
    )
    relation_id: Id | None = Field(default=None, description="The review pair to reopen.")
    decided_at: AwareDatetime | None = Field(default=None, description="The time of the pair's decision.")

    @model_validator(mode="after")
    def _check_target(self) -> Self:
        if not bool(self.relation_id) == bool(self.decided_at) != bool(self.versions):
            raise ValueError("must have either versions, or relation_id and decided_at")
        return self


class RollbackRequest(Request):
    # Otherwise an empty `conditions` would request a plan.
    drops_empty_values = False

    writer: Author = Field(description="The token or login name, as `history` shows it.")
    since: TimeBound = Field(description="Undo the changes at or after this time, such as `24h`.")
    timezone: Timezone = None
    conditions: list[RollbackCondition] | None = Field(
        default=None,
        max_length=MAX_CONDITIONS,
        description="The `condition` of each planned change to apply, in order. Default: only plan.",
    )
    cursor: Annotated[str, limit_bytes(limits.MAX_CURSOR_BYTES)] | None = Field(
        default=None, description="The previous step's cursor, to continue that run."
    )


class EntryDiff(Message):
    entry_id: str
    title: str
    # The old and new values of the changed fields, followed by the hunks of the content's unified diff.
    diff: str
    diff_truncated: bool


class RollbackChange(Message):
    """One atomic change: to an entry, to a corrected entry and its corrections, or to a review pair."""

    condition: RollbackCondition
    entries: list[EntryDiff]
    # The changes to relations, as sentences.
    relations: list[str]


class SkippedChange(Message):
    """A change of the writer that is not undone."""

    # The id of the entry or review pair.
    id: str
    reason: str
    # The command that shows it.
    command: str


class RollbackReply(Message):
    writer: str
    since: Instant
    # The planned changes or, if the request had `conditions`, the applied ones.
    changes: list[RollbackChange]
    skipped: list[SkippedChange]
    not_examined: str
    # None after the last step.
    cursor: str | None

    @classmethod
    def combine_steps(cls, steps: Iterable[Self]) -> Self:
        """Return the totals of `steps`, which list a correction once for each of its entries."""
        replies = list(steps)
        changes = (change for reply in replies for change in reply.changes)
        skipped = (change for reply in replies for change in reply.skipped)
        totals = {
            "changes": list(unique_everseen(changes, key=lambda change: change.condition.to_json())),
            "skipped": list(unique_everseen(skipped, key=SkippedChange.to_json)),
        }
        return replies[-1].model_copy(update=totals)
