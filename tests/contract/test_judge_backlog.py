"""The judge's task queue, and the counts and time estimate that `status` reports for it."""

from dataclasses import replace
from datetime import timedelta
from itertools import count
from types import SimpleNamespace

import pytest

from rickhouse.domain.judge_task import JudgeTask
from rickhouse.operations.dedup import conflict_detector, judge_runner
from rickhouse.operations.maintenance import status
from tests.support.profiles import create_scoped_client


@pytest.fixture
def store(profile):
    with profile.open_temporary_store(judge="off", judge_in_background=False) as store:
        yield store


@pytest.fixture
def task_queue(store):
    return store.connection.context.backend.task_queue


def build_tasks(task_count):
    return [JudgeTask(f"missing-{tick}", tick, 1) for tick in range(task_count, 0, -1)]


def test_leased_task_is_counted_until_removed(task_queue):
    task_queue.put(tasks := build_tasks(2))
    first, second = task_queue.lease_tasks(tasks, timedelta(hours=1))
    assert (task_queue.count_tasks(), task_queue.peek_tasks(9)) == (2, tasks)
    task_queue.remove([first])
    task_queue.put([replace(second, done=32)])
    assert task_queue.peek_tasks(9, skip_leased=True) == [replace(tasks[1], done=32)]


def test_stopped_worker_releases_remaining_tasks(store, task_queue):
    task_queue.put(tasks := build_tasks(3))
    continue_flags = iter([True] * 2)
    assert not judge_runner.process_tasks(store.connection.context, lambda: next(continue_flags, False))
    assert task_queue.peek_tasks(9, skip_leased=True) == tasks[1:]


def test_resumed_task_is_deferred_from_first_sentence(store, task_queue, monkeypatch):
    content = " ".join(f"Berth {number} is by the wall." for number in range(40))
    store.import_batch(entries=[{"id": "long", "content": content}])
    store.settle(judge=False)
    [task] = task_queue.peek_tasks(9)
    task_queue.put([replace(task, done=32), replace(task, parked=True)])
    monkeypatch.setattr(
        conflict_detector.ConflictDetector,
        "detect_conflicts",
        lambda detector, *_, **__: setattr(detector, "needs_model", True),
    )
    assert judge_runner.process_tasks(store.connection.context)
    assert task_queue.peek_tasks(9, parked=True) == [replace(task, parked=True)]
    assert (store.status().judge.waiting, store.status().judge.parked) == (0, 1)


def test_status_estimates_duration_from_measured_throughput(store, task_queue, monkeypatch):
    task_queue.put(build_tasks(10))
    assert store.status().judge.estimated_seconds is None
    monkeypatch.setattr(judge_runner, "time", SimpleNamespace(monotonic=count(step=20).__next__))
    assert judge_runner.process_tasks(store.connection.context, duty_cycle=0.5)
    assert store.status().judge.estimated_seconds == 0
    task_queue.put(build_tasks(3))
    assert store.status().judge.estimated_seconds == 3 * (20 / 0.5 / 10)


def test_status_lists_count_that_reaches_its_limit(store, task_queue, monkeypatch):
    monkeypatch.setattr(status, "MAX_TASK_COUNT", 3)
    task_queue.put(build_tasks(2))
    assert "truncated_counts" not in store.status().to_dict()
    task_queue.put(build_tasks(3))
    assert store.status().truncated_counts == ["judge.waiting"]


def test_scoped_status_is_independent_of_other_projects(store, task_queue, monkeypatch):
    client = create_scoped_client(store, "web")
    expected = client.status().model_dump(exclude={"uptime_seconds"})
    assert "judge.waiting" in expected["truncated_counts"]
    monkeypatch.setattr(judge_runner, "_MIN_MEASUREMENT_SECONDS", 0)
    monkeypatch.setattr(status, "MAX_TASK_COUNT", 3)
    task_queue.put(build_tasks(3))
    judge_runner.process_tasks(store.connection.context)
    task_queue.put(build_tasks(3))
    assert client.status().model_dump(exclude={"uptime_seconds"}) == expected
