"""The `TaskQueue` port on DynamoDB: one item per task, sorted by `JudgeTask.tick`.

A leased item also has the attributes `lease_id` and `lease_expiry`, a timestamp in microseconds.
"""

import json
import uuid
from collections.abc import Sequence
from dataclasses import asdict
from datetime import timedelta
from itertools import islice
from typing import Any

from rickhouse.aws.dynamodb.client import (
    DynamoClient,
    Item,
    map_in_parallel,
    to_number_attribute,
)
from rickhouse.aws.dynamodb.partitions import ShardedPartition
from rickhouse.aws.dynamodb.transactions import TransactItem, apply_groups, build_condition
from rickhouse.domain.judge_task import JudgeTask
from rickhouse.domain.limits import MAX_TASK_COUNT
from rickhouse.domain.timestamps import get_current_time, to_microseconds

WAITING_PARTITION = ShardedPartition("agenda#waiting")
PARKED_PARTITION = ShardedPartition("agenda#parked")
# `attribute_exists` keeps the update from recreating a removed task. Matching `lease_id` makes a retry after
# a lost response succeed.
_CAN_LEASE = (
    "attribute_exists(pk) "
    "AND (attribute_not_exists(lease_expiry) OR lease_expiry <= :now OR lease_id = :lease_id)"
)


def build_task_action(table: str, task: JudgeTask) -> TransactItem:
    body = json.dumps({name: value for name, value in asdict(task).items() if name != "lease_id"})
    return TransactItem("Put", table, _build_task_key(task), {"body": {"S": body}}, _build_lease_check(task))


class DynamoTaskQueue:
    def __init__(self, dynamo: DynamoClient, table: str) -> None:
        self._dynamo, self._table = dynamo, table

    def peek_tasks(self, limit: int, *, parked: bool = False, skip_leased: bool = False) -> list[JudgeTask]:
        items = _get_partition(parked).iter_items_descending(self._dynamo, self._table, limit)
        if skip_leased:
            now = to_microseconds(get_current_time())
            items = (item for item in items if int(item.get("lease_expiry", {"N": 0})["N"]) <= now)
        return list(map(parse_task, islice(items, limit)))

    def lease_tasks(self, tasks: Sequence[JudgeTask], duration: timedelta) -> list[JudgeTask]:
        lease_id, now = uuid.uuid4().hex, get_current_time()
        condition = build_condition(
            _CAN_LEASE,
            lease_id={"S": lease_id},
            now=to_number_attribute(to_microseconds(now)),
            expiry=to_number_attribute(to_microseconds(now + duration)),
        )

        def lease_task(task: JudgeTask) -> JudgeTask | None:
            response = self._dynamo.call_conditional(
                "update_item",
                TableName=self._table,
                Key=_build_task_key(task),
                UpdateExpression="SET lease_id = :lease_id, lease_expiry = :expiry",
                # Another worker may have saved progress since `task` was read.
                ReturnValues="ALL_NEW",
                **condition,
            )
            return parse_task(response["Attributes"], lease_id) if response else None

        return list(filter(None, map_in_parallel(lease_task, tasks)))

    def put(self, tasks: Sequence[JudgeTask]) -> None:
        apply_groups(self._dynamo, [[build_task_action(self._table, task)] for task in tasks])

    def remove(self, tasks: Sequence[JudgeTask]) -> None:
        apply_groups(self._dynamo, [[self._build_delete_action(task)] for task in tasks])

    def count_tasks(self, *, parked: bool = False) -> int:
        return _get_partition(parked).count_items(self._dynamo, self._table, MAX_TASK_COUNT)

    def _build_delete_action(self, task: JudgeTask) -> TransactItem:
        return TransactItem(
            "Delete", self._table, _build_task_key(task), expressions=_build_lease_check(task)
        )


def _get_partition(parked: bool) -> ShardedPartition:
    return PARKED_PARTITION if parked else WAITING_PARTITION


def _build_task_key(task: JudgeTask) -> Item:
    return _get_partition(task.parked).build_key(task.entry_id, f"{task.tick:020}#{task.entry_id}")


def _build_lease_check(task: JudgeTask) -> dict[str, Any]:
    return build_condition("lease_id = :lease_id", lease_id={"S": task.lease_id}) if task.lease_id else {}


def parse_task(item: Item, lease_id: str | None = None) -> JudgeTask:
    return JudgeTask(**json.loads(item["body"]["S"]), lease_id=lease_id)
