"""Concurrent workers lease judge tasks on DynamoDB, and an expired lease loses no work."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest

from rickhouse.domain.judge_task import JudgeTask
from rickhouse.operations.dedup import judge_runner
from tests.support.profiles import open_store

pytestmark = pytest.mark.stack

TASK = JudgeTask("a", 1, 1)
UNEXPIRED, EXPIRED = timedelta(hours=1), timedelta(seconds=-1)


@pytest.fixture
def task_queue(proxied_stack):
    return proxied_stack.create_backend().task_queue


def test_racing_workers_lease_each_task_once(task_queue):
    task_queue.put(tasks := [JudgeTask("a", tick, 1) for tick in range(20)])
    with ThreadPoolExecutor(4) as pool:
        batches = list(pool.map(lambda _: task_queue.lease_tasks(tasks, UNEXPIRED), range(4)))
    assert sorted(task.tick for batch in batches for task in batch) == list(range(20))
    assert task_queue.peek_tasks(5, skip_leased=True) == []


def test_worker_skips_leased_tasks_and_retries_expired_ones(proxied_stack):
    context = open_store(proxied_stack.environment, judge="off").connection.context
    task_queue = context.backend.task_queue
    task_queue.put(tasks := [JudgeTask("a", tick, 1) for tick in range(50, 0, -1)])
    task_queue.lease_tasks(tasks[:30], UNEXPIRED)
    task_queue.lease_tasks(tasks[30:40], EXPIRED)
    assert judge_runner.process_tasks(context)
    assert task_queue.peek_tasks(50) == tasks[:30]


def test_previous_lease_owner_cannot_change_task(task_queue):
    task_queue.put([TASK])
    [stale_task] = task_queue.lease_tasks([TASK], EXPIRED)
    [current_task] = task_queue.lease_tasks([TASK], UNEXPIRED)
    task_queue.put([replace(stale_task, done=32)])
    task_queue.remove([stale_task])
    assert (task_queue.peek_tasks(9), task_queue.peek_tasks(9, skip_leased=True)) == ([TASK], [])
    task_queue.remove([current_task])
    task_queue.put([replace(stale_task, done=32)])
    assert (task_queue.lease_tasks([TASK], UNEXPIRED), task_queue.count_tasks()) == ([], 0)


def test_expired_lease_saves_progress_until_taken_over(task_queue):
    task_queue.put([TASK])
    [leased_task] = task_queue.lease_tasks([TASK], EXPIRED)
    task_queue.put([replace(leased_task, done=32)])
    assert [task.done for task in task_queue.lease_tasks([TASK], UNEXPIRED)] == [32]


def test_lease_owner_does_not_remove_requeued_task(task_queue):
    task_queue.put([replace(TASK, done=32)])
    leased_tasks = task_queue.lease_tasks([TASK], UNEXPIRED)
    task_queue.put([TASK])
    task_queue.remove(leased_tasks)
    assert task_queue.peek_tasks(9, skip_leased=True) == [TASK]


def test_count_includes_every_page(task_queue):
    tasks = [JudgeTask("a", tick, 1, sentence="x" * 100_000) for tick in range(12)]
    task_queue.put(tasks)
    assert task_queue.count_tasks() == len(tasks)
