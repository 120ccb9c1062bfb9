"""Failures in conflict detection, reindexing and write events are reported and lose no work."""

from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import pytest

from rickhouse import Rickhouse, UnavailableError
from rickhouse.connections import remote
from rickhouse.domain.event import MAX_EVENT_ATTEMPTS
from rickhouse.domain.judge_task import JudgeTask
from rickhouse.domain.timestamps import get_current_time
from rickhouse.operations.dedup import conflict_detector, duplicate_links, judge_runner
from rickhouse.operations.maintenance import events, reindex
from rickhouse.operations.repository import indexing
from tests.support.embedding_service import run_embedding_service
from tests.support.profiles import InProcessConnection, assert_error

NOTE = {"id": "a", "content": "The upload limit is 30 megabytes. The office opens at nine on weekdays."}


@pytest.fixture
def store(profile):
    with profile.open_temporary_store(judge_in_background=False) as store:
        yield store


@pytest.fixture
def context_and_service(tmp_path):
    """A context that does not process write events automatically, and its fake embedding service."""
    with (
        run_embedding_service() as service,
        Rickhouse.open(
            tmp_path, model="openai:small", openai_url=service.url, openai_key="k", judge_in_background=False
        ) as store,
    ):
        context = replace(store.connection.context, after_write=lambda: None)
        # No rule decides this pair, so the judge calls the embedder.
        texts = {"a": "Deploys are forbidden on Fridays.", "b": "Anyone may deploy on Fridays."}
        entries = [{"id": entry_id, "content": text} for entry_id, text in texts.items()]
        Rickhouse(InProcessConnection(context)).import_batch(entries=entries)
        context.sentence_vectors.clear()
        yield context, service


@pytest.mark.parametrize("response", [400, 401, 404, "garbage"])
def test_embedder_failure_keeps_judge_tasks_queued(context_and_service, monkeypatch, response):
    context, service = context_and_service
    monkeypatch.setattr(judge_runner, "run_rule_checks", lambda *_: None)
    assert events.process_pending_events(context)
    service.script = [response] * 100
    with pytest.raises(UnavailableError, match="embedding service"):
        judge_runner.process_tasks(context)
    assert context.backend.task_queue.count_tasks() == 2
    service.script = []
    assert judge_runner.process_tasks(context)


def test_embedder_failure_does_not_fail_write_events(context_and_service):
    context, service = context_and_service
    service.script = [401] * 100
    assert events.process_pending_events(context)
    assert context.backend.task_queue.count_tasks() == 2


@pytest.mark.parametrize("failure_count", [1, 100])
def test_failing_task_is_retried_once_without_blocking_queue(context_and_service, monkeypatch, failure_count):
    context, _ = context_and_service
    monkeypatch.setattr(judge_runner, "run_rule_checks", lambda *_: None)
    events.process_pending_events(context)
    attempts = []

    def detect_conflicts(_detector, entry, *_, **__):
        attempts.append(entry.id)
        assert entry.id != "a" or attempts.count("a") > failure_count

    monkeypatch.setattr(conflict_detector.ConflictDetector, "detect_conflicts", detect_conflicts)
    assert judge_runner.process_tasks(context)
    assert sorted(attempts) == ["a", "a", "b"]


def run_after_next_call(monkeypatch, module, name, action):
    """Patch `module.name` to run `action` once, after its next call returns."""
    original = getattr(module, name)

    def call(*arguments):
        monkeypatch.setattr(module, name, original)
        result = original(*arguments)
        action()
        return result

    monkeypatch.setattr(module, name, call)


def test_reindex_changes_model_after_failed_compare_and_swap(store, other_model, monkeypatch):
    store.import_batch(entries=[NOTE])
    store.settle(judge=False)
    metadata_store = store.connection.context.backend.metadata_store

    def update_index_state():
        index_state = metadata_store.get_index_state()
        assert metadata_store.swap_index_state(
            index_state, index_state.model_copy(update={"judge_problem": ("Missing.", get_current_time())})
        )

    run_after_next_call(monkeypatch, indexing, "create_index", update_index_state)
    store.reindex(other_model)
    assert store.status().embedding_provider == other_model


def test_reindex_fails_when_preempted_during_step(store, other_model, monkeypatch):
    store.import_batch(entries=[NOTE])
    model = store.status().embedding_provider
    run_after_next_call(monkeypatch, reindex, "_build_next_page", lambda: store.reindex_step(model=model))
    with assert_error(message_contains="another reindex has taken over"):
        store.reindex(other_model)


def connect_in_process(store, monkeypatch, before_poll=lambda: None):
    """Return a remote client that calls `store` directly, with a fake clock that adds 60 s per read."""
    clock = SimpleNamespace(monotonic=count(step=60).__next__, sleep=lambda _: before_poll())
    monkeypatch.setattr(remote, "time", clock)
    connection = remote.RemoteConnection("http://127.0.0.1:1", None)
    monkeypatch.setattr(connection, "execute_json", store.connection.execute_json)
    return Rickhouse(connection)


@pytest.mark.parametrize("judge", [True, False])
def test_settle_raises_until_failed_event_succeeds(tmp_path, monkeypatch, judge):
    with Rickhouse.open(tmp_path, judge="off") as store:
        with monkeypatch.context() as patch:
            patch.setattr(duplicate_links, "update_dedup_relations", lambda *_: 1 / 0)
            store.import_batch(entries=[NOTE])
            for _ in range(MAX_EVENT_ATTEMPTS):
                with pytest.raises(UnavailableError, match=r"(?i)write events"):
                    store.settle(judge=judge)
        for client in (store, connect_in_process(store, monkeypatch)):
            with pytest.raises(UnavailableError, match="rickhouse reindex"):
                client.settle(judge=judge)
        store.reindex()
        store.settle(judge=judge)


def test_remote_settle_times_out_only_if_truncated_backlog_stalls(tmp_path, monkeypatch):
    monkeypatch.setattr("rickhouse.embedded.store.task_queue.MAX_TASK_COUNT", 10_000)
    with Rickhouse.open(tmp_path, judge_in_background=False) as store:
        task_queue = store.connection.context.backend.task_queue
        task_queue.put([JudgeTask("a", write_timestamp, 1) for write_timestamp in range(20_000)])
        with pytest.raises(UnavailableError):
            connect_in_process(store, monkeypatch).settle()
        connect_in_process(
            store, monkeypatch, lambda: task_queue.remove(task_queue.peek_tasks(2000))
        ).settle()
        assert task_queue.count_tasks() == 0
