"""Protocols for a store's auxiliary state: the outbox, the judge task queue and store metadata."""

from collections.abc import Collection as SizedIterable
from collections.abc import Sequence
from datetime import date, timedelta
from typing import Protocol

from rickhouse.domain.auth import Token
from rickhouse.domain.collection import Collection
from rickhouse.domain.event import OutboxStats, WriteEvent
from rickhouse.domain.index_queries import SortKey
from rickhouse.domain.index_state import IndexState
from rickhouse.domain.judge_task import JudgeTask
from rickhouse.domain.oauth import OAuthSettings


class Outbox(Protocol):
    """The queue of unprocessed write events. It holds only the latest event of each entry."""

    def list_pending(self, limit: int) -> list[WriteEvent]:
        """Return up to `limit` events that have failed fewer than `MAX_EVENT_ATTEMPTS` times."""

    def get_pending_events(self, ids: SizedIterable[str]) -> list[WriteEvent]:
        """Return the events of the entries `ids`, oldest first, excluding dead-lettered events."""

    def get_queued_events(self, ids: SizedIterable[str]) -> list[WriteEvent]:
        """Return the events of the entries `ids`, including dead-lettered events."""

    def acknowledge_events(self, events: Sequence[WriteEvent]) -> None:
        """Remove `events`, but keep any later event of the same entry."""

    def add_failures(self, events: Sequence[WriteEvent], count: int) -> None:
        """Add `count`, which may be negative, to the failure count of each of `events` that is queued."""

    def retry_failed(self) -> None:
        """Reset the failure count of dead-lettered events, so that they are pending again."""

    def get_stats(self) -> OutboxStats:
        """Count pending and dead-lettered events. Counting may stop at `MAX_EVENT_COUNT`."""


class TaskQueue(Protocol):
    """The queue of conflict detection tasks. `parked=True` selects the deferred tasks."""

    def peek_tasks(self, limit: int, *, parked: bool = False, skip_leased: bool = False) -> list[JudgeTask]:
        """Return up to `limit` tasks by descending `tick`, without removing them."""

    def lease_tasks(self, tasks: Sequence[JudgeTask], duration: timedelta) -> list[JudgeTask]:
        """Reserve `tasks` for `duration`, and return those that are still queued and had no unexpired lease.

        A backend that allows only one worker at a time may return `tasks` without a `lease_id`.
        """

    def put(self, tasks: Sequence[JudgeTask]) -> None:
        """Add or replace `tasks`, releasing their leases. Skip any whose `lease_id` is no longer current."""

    def remove(self, tasks: Sequence[JudgeTask]) -> None:
        """Delete `tasks`. Skip any whose `lease_id` is no longer current."""

    def count_tasks(self, *, parked: bool = False) -> int:
        """Count the tasks, including leased ones, up to `MAX_TASK_COUNT`."""


class MetadataStore(Protocol):
    """Store-wide metadata: index state, embedding budget, collections, scan cursors, tokens and OAuth."""

    def get_index_state(self) -> IndexState | None: ...

    def swap_index_state(self, before: IndexState | None, after: IndexState) -> bool:
        """Compare and swap. Return False if the stored index state differs from `before`."""

    def consume_budget(self, day: date, amount: int, cap: int) -> bool:
        """Atomically add `amount` to the usage for `day`. Return False instead if it would exceed `cap`."""

    def get_collection(self, collection_id: str) -> Collection | None: ...

    def list_collections(self) -> list[Collection]: ...

    def swap_collection(self, before: Collection | None, after: Collection) -> bool:
        """Compare and swap. Return False if the stored collection differs from `before`."""

    def get_cursor(self, scan_id: str) -> SortKey | None: ...

    def put_cursor(self, scan_id: str, cursor: SortKey | None) -> None:
        """Save the position at which the scan `scan_id` resumes. None restarts it."""

    def get_token(self, digest: str) -> Token | None: ...

    def list_tokens(self) -> list[Token]: ...

    def add_token(self, token: Token) -> None: ...

    def remove_token(self, digest: str) -> None: ...

    def get_oauth_settings(self) -> OAuthSettings | None: ...

    def swap_oauth_settings(self, before: OAuthSettings | None, after: OAuthSettings) -> bool:
        """Compare and swap. Return False if the stored settings differ from `before`."""
