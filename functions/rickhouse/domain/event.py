"""Write events, which the outbox queues to trigger indexing and duplicate detection."""

from dataclasses import dataclass, field

# After this many failed attempts, an event is dead-lettered until the next `reindex`.
MAX_EVENT_ATTEMPTS = 5


@dataclass(frozen=True)
class WriteEvent:
    """Records that an entry was written or erased. `tick` is the write timestamp in microseconds."""

    entry_id: str
    tick: int
    # The number of failed attempts when the event was read from the outbox.
    failure_count: int = field(default=0, compare=False)


@dataclass(frozen=True)
class OutboxStats:
    pending: int
    failed: int
    oldest_pending_tick: int | None
    # True if counting stopped at a limit, so that `pending` and `failed` are lower bounds.
    is_truncated: bool = False
