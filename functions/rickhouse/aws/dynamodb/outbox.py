"""The `Outbox` port on DynamoDB: one item per entry whose latest write event is unprocessed."""

from collections.abc import Collection, Iterator, Sequence
from datetime import timedelta
from itertools import islice

from rickhouse.aws.dynamodb.client import DynamoClient, Item, to_number_attribute
from rickhouse.aws.dynamodb.partitions import ShardedPartition
from rickhouse.aws.dynamodb.transactions import TransactItem, apply_groups, build_condition
from rickhouse.domain.event import MAX_EVENT_ATTEMPTS, OutboxStats, WriteEvent
from rickhouse.domain.limits import MAX_EVENT_COUNT
from rickhouse.domain.timestamps import get_current_time, to_microseconds

OUTBOX_PARTITION = ShardedPartition("outbox")


def build_event_key(entry_id: str) -> Item:
    return OUTBOX_PARTITION.build_key(entry_id, entry_id)


def build_enqueue_action(table: str, event: WriteEvent) -> TransactItem:
    attributes = {"revision": to_number_attribute(event.tick), "failures": to_number_attribute(0)}
    return TransactItem("Put", table, build_event_key(event.entry_id), attributes)


class DynamoOutbox:
    def __init__(self, dynamo: DynamoClient, table: str, minimum_age: timedelta | None = None) -> None:
        self._dynamo, self._table, self._minimum_age = dynamo, table, minimum_age

    def with_min_age(self, age: timedelta) -> DynamoOutbox:
        """Return a view of this outbox whose `list_pending` omits events newer than `age`."""
        return DynamoOutbox(self._dynamo, self._table, age)

    def list_pending(self, limit: int) -> list[WriteEvent]:
        events = map(_parse_event, filter(_is_pending, self._iter_items()))
        if self._minimum_age:
            max_timestamp = to_microseconds(get_current_time() - self._minimum_age)
            return list(islice((event for event in events if event.tick <= max_timestamp), limit))
        return list(islice(events, limit))

    def get_pending_events(self, ids: Collection[str]) -> list[WriteEvent]:
        events = map(_parse_event, filter(_is_pending, self._get_items(ids)))
        return sorted(events, key=lambda event: event.tick)

    def get_queued_events(self, ids: Collection[str]) -> list[WriteEvent]:
        return list(map(_parse_event, self._get_items(ids)))

    def acknowledge_events(self, events: Sequence[WriteEvent]) -> None:
        apply_groups(self._dynamo, [[self._build_delete_action(event)] for event in events])

    def add_failures(self, events: Sequence[WriteEvent], count: int) -> None:
        self._update_failure_counts(events, "ADD failures :failures", count)

    def retry_failed(self) -> None:
        failed = [_parse_event(item) for item in self._iter_items() if not _is_pending(item)]
        self._update_failure_counts(failed, "SET failures = :failures", 0)

    def get_stats(self) -> OutboxStats:
        items = list(islice(self._iter_items(), MAX_EVENT_COUNT))
        timestamps = [_parse_event(item).tick for item in items if _is_pending(item)]
        return OutboxStats(
            pending=len(timestamps),
            failed=len(items) - len(timestamps),
            oldest_pending_tick=min(timestamps, default=None),
            is_truncated=len(items) == MAX_EVENT_COUNT,
        )

    def _iter_items(self) -> Iterator[Item]:
        return OUTBOX_PARTITION.iter_items(self._dynamo, self._table, MAX_EVENT_COUNT)

    def _get_items(self, ids: Collection[str]) -> list[Item]:
        keys = [build_event_key(entry_id) for entry_id in set(ids)]
        return self._dynamo.get_many(self._table, keys, ("sk", "revision", "failures"))

    def _build_delete_action(self, event: WriteEvent) -> TransactItem:
        """Build the Delete for `event`, conditional on no later event having replaced it."""
        condition = build_condition("revision <= :revision", revision=to_number_attribute(event.tick))
        return TransactItem("Delete", self._table, build_event_key(event.entry_id), expressions=condition)

    def _update_failure_counts(self, events: Sequence[WriteEvent], expression: str, failures: int) -> None:
        """Apply the update `expression`, with `failures` bound to `:failures`, to the queued `events`."""

        def build_update_action(event: WriteEvent) -> TransactItem:
            condition = build_condition(
                "revision = :revision",
                revision=to_number_attribute(event.tick),
                failures=to_number_attribute(failures),
            )
            expressions = condition | {"UpdateExpression": expression}
            return TransactItem(
                "Update", self._table, build_event_key(event.entry_id), expressions=expressions
            )

        apply_groups(self._dynamo, [[build_update_action(event)] for event in events])


def _parse_event(item: Item) -> WriteEvent:
    return WriteEvent(item["sk"]["S"], int(item["revision"]["N"]), int(item["failures"]["N"]))


def _is_pending(item: Item) -> bool:
    return int(item["failures"]["N"]) < MAX_EVENT_ATTEMPTS
