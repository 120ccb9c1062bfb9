"""Moves the events and judge tasks that formats 1 and 2 queued under unsharded keys to their shards.

An item is copied before it is deleted, so an interruption can repeat its processing but cannot lose it.
"""

from collections.abc import Callable, Sequence
from itertools import batched

from rickhouse.aws.dynamodb.client import DynamoClient, Item, build_item_key
from rickhouse.aws.dynamodb.outbox import OUTBOX_PARTITION, build_event_key
from rickhouse.aws.dynamodb.task_queue import (
    PARKED_PARTITION,
    WAITING_PARTITION,
    build_task_action,
    parse_task,
)
from rickhouse.aws.dynamodb.transactions import TransactItem, apply_groups, build_condition

_BATCH_SIZE = 400


def migrate_queues(dynamo: DynamoClient, table: str, should_continue: Callable[[], bool]) -> None:
    """Move items until none remains or `should_continue` returns False."""
    # Events move first, because a task must not run while its entry has a pending event.
    for partition, move_items in (
        (OUTBOX_PARTITION, _move_events),
        (WAITING_PARTITION, _move_tasks),
        (PARKED_PARTITION, _move_tasks),
    ):
        items = dynamo.query(table, partition.name, Limit=_BATCH_SIZE)
        for batch in batched(items, _BATCH_SIZE, strict=False):
            move_items(dynamo, table, batch)
            if not should_continue():
                return


def _move_events(dynamo: DynamoClient, table: str, items: Sequence[Item]) -> None:
    apply_groups(dynamo, [[_build_event_copy_action(table, item)] for item in items])
    apply_groups(dynamo, [[_build_delete_action(table, item, "revision")] for item in items])


def _move_tasks(dynamo: DynamoClient, table: str, items: Sequence[Item]) -> None:
    apply_groups(dynamo, [[build_task_action(table, parse_task(item))] for item in items])
    apply_groups(dynamo, [[_build_delete_action(table, item, "body")] for item in items])


def _build_event_copy_action(table: str, item: Item) -> TransactItem:
    """Build the Update that copies `item` to its shard, unless the shard has a later event of the entry."""
    condition = build_condition(
        "attribute_not_exists(pk) OR revision < :revision",
        revision=item["revision"],
        failures=item["failures"],
    )
    expressions = condition | {"UpdateExpression": "SET revision = :revision, failures = :failures"}
    return TransactItem("Update", table, build_event_key(item["sk"]["S"]), expressions=expressions)


def _build_delete_action(table: str, item: Item, attribute: str) -> TransactItem:
    """Build the Delete for `item`, conditional on `attribute` being unchanged.

    During a deployment, a function of the previous release can still replace the item.
    """
    condition = build_condition(f"{attribute} = :copied", copied=item[attribute])
    key = build_item_key(item["pk"]["S"], item["sk"]["S"])
    return TransactItem("Delete", table, key, expressions=condition)
