"""Request and reply models for `status`."""

from typing import Literal

from pydantic import Field

from rickhouse.domain.auth import Role
from rickhouse.domain.message import Message
from rickhouse.messages.request import Request


class StatusRequest(Request):
    pass


class StoreSize(Message):
    entry_count: int | None
    db_size_bytes: int | None


class FeedPoll(Message):
    source_count: int
    last_poll_at: None


class IndexHealth(Message):
    pending_events: int
    failed_events: int
    lag_seconds: float
    reindexing_to: str | None


class JudgeHealth(Message):
    # The NLI model, or None if it is disabled.
    model: str | None
    # The numbers of queued tasks, and of tasks deferred after the rule checks because the model was
    # unavailable.
    waiting: int
    parked: int
    # The time to process the runnable tasks. None until throughput is measured, and for a scoped caller.
    estimated_seconds: int | None = None
    problem: str | None


def describe_failed_events(count: int) -> str:
    return f"{count} write events failed. Run `rickhouse reindex` to retry them."


class StatusReply(Message):
    status: Literal["ok", "degraded"]
    degraded_reasons: list[str] = Field(default_factory=list)
    version: str
    build_sha: str
    transport: Literal["stdio", "http", "unknown"]
    tool_count: int
    store: StoreSize
    index: IndexHealth
    judge: JudgeHealth
    # The paths of the counts that are lower bounds, such as "judge.waiting". Omitted if all are exact.
    truncated_counts: list[str] = Field(default_factory=list)
    # Present if the backlog's counts may be truncated. It changes whenever the backlog advances.
    backlog_position: str | None = None
    pending_candidates: int
    # The notes whose text differs from their files, which `rickhouse diff` prints. None without the index.
    differing_notes: int | None = None
    embedding_provider: str
    last_feed_poll: FeedPoll
    store_ready: bool
    uptime_seconds: int
    caller: str
    can_write: bool
    role: Role
    # The caller's scope, or None if it is unrestricted. "" represents entries with no project.
    projects: tuple[str, ...] | None
