"""The outbox and the task queue spread their writes over shards, and read them as one queue. Runs on moto."""

import json
from collections import Counter
from dataclasses import replace
from datetime import timedelta

import pytest

from localstack.stack import create_dynamodb_client, list_table_items
from rickhouse.aws.dynamodb import queue_migration
from rickhouse.aws.dynamodb.client import DynamoClient, build_item_key
from rickhouse.aws.dynamodb.partitions import SHARD_COUNT
from rickhouse.domain.event import MAX_EVENT_ATTEMPTS, OutboxStats, WriteEvent
from rickhouse.domain.judge_task import JudgeTask
from tests.aws.builders import build_record, build_write
from tests.aws.test_dynamodb import backend, environment  # noqa: F401
from tests.support.released_stores import migrate_queues, put_unsharded_event

# ruff: noqa: F811


@pytest.fixture
def calls(monkeypatch):
    """The operation name and arguments of each DynamoDB request."""
    recorded_calls, call_once = [], DynamoClient.call_once

    def record_call(self, operation, **arguments):
        recorded_calls.append((operation, arguments))
        return call_once(self, operation, **arguments)

    monkeypatch.setattr(DynamoClient, "call_once", record_call)
    return recorded_calls


def build_write_with_task(entry_id):
    record = build_record(entry_id)
    return replace(build_write(record), task=JudgeTask(entry_id, record.tick, 1))


def count_write_units(calls):
    """Count write units by partition key. Items are under 1 KB, so a transactional write takes two units."""
    write_units = Counter()
    for operation, arguments in calls:
        if operation == "update_item":
            write_units[arguments["Key"]["pk"]["S"]] += 1
        for action in arguments.get("TransactItems", []):
            [request] = action.values()
            write_units[(request.get("Key") or request["Item"])["pk"]["S"]] += 2
    return write_units


def test_no_partition_key_receives_large_share_of_import_write_units(backend, calls):
    changes = [build_write_with_task(f"note-{number}") for number in range(99)]
    backend.store.write([[change] for change in changes])
    # 33 entries with their events and tasks fit in one transaction.
    assert len(calls) == 3
    backend.outbox.acknowledge_events([change.event for change in changes])
    task_queue = backend.task_queue
    task_queue.remove(task_queue.lease_tasks([change.task for change in changes], timedelta(hours=1)))

    write_units = count_write_units(calls)
    # With one key per queue, the task queue's share is 45%.
    assert max(write_units.values()) / write_units.total() < 0.1
    assert (backend.outbox.get_stats().pending, task_queue.count_tasks()) == (0, 0)


def test_reads_send_one_query_per_shard_and_merge_newest_first(backend, calls):
    tasks = [JudgeTask(f"note-{tick}", tick, 1) for tick in range(60, 0, -1)]
    backend.task_queue.put(tasks)
    backend.task_queue.lease_tasks(tasks[:5], timedelta(hours=1))
    calls.clear()

    assert backend.task_queue.peek_tasks(20, skip_leased=True) == tasks[5:25]
    assert backend.task_queue.count_tasks() == 60
    assert backend.outbox.get_stats() == OutboxStats(0, 0, None)
    assert len(calls) == 3 * SHARD_COUNT


def test_reads_paginate_shard_with_more_than_its_share(backend, monkeypatch):
    tasks = [JudgeTask("a" if tick % 9 else "b", tick, 1) for tick in range(95, 0, -1)]
    backend.task_queue.put(tasks)
    assert backend.task_queue.peek_tasks(90) == tasks[:90]
    for limit, expected_count in ((100, 95), (80, 80)):
        monkeypatch.setattr("rickhouse.aws.dynamodb.task_queue.MAX_TASK_COUNT", limit)
        assert backend.task_queue.count_tasks() == expected_count


def test_migration_resumes_and_keeps_failures_progress_and_latest_events(backend, environment, monkeypatch):
    monkeypatch.setattr(queue_migration, "_BATCH_SIZE", 2)
    later, earlier = build_write(build_record("later")), build_write(build_record("earlier"))
    backend.store.write([[later], [earlier]])
    replacement = WriteEvent("earlier", earlier.event.tick + 1)
    for event in (WriteEvent("pending", 1), WriteEvent("later", 2), replacement):
        put_unsharded_event(environment, event)
    put_unsharded_event(environment, WriteEvent("dead-lettered", 3, MAX_EVENT_ATTEMPTS))
    for partition_key, parked in (("agenda#waiting", False), ("agenda#parked", True)):
        body = json.dumps({"entry_id": "a", "tick": 7, "version": 1, "done": 32, "parked": parked})
        item = build_item_key(partition_key, f"{7:020}#a") | {"body": {"S": body}}
        create_dynamodb_client(environment).put_item(
            TableName=environment["RICKHOUSE_STATE_TABLE"], Item=item
        )

    migrate_queues(environment, lambda: False)
    assert backend.task_queue.count_tasks() == 0
    migrate_queues(environment)

    assert set(backend.outbox.list_pending(9)) == {WriteEvent("pending", 1), later.event, replacement}
    assert backend.outbox.get_stats().failed == 1
    for parked in (False, True):
        assert backend.task_queue.peek_tasks(9, parked=parked) == [
            JudgeTask("a", 7, 1, done=32, parked=parked)
        ]
    partition_keys = {item["pk"]["S"] for item in list_table_items(environment)}
    assert partition_keys.isdisjoint({"outbox", "agenda#waiting", "agenda#parked"})
