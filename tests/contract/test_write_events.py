"""Write events and erasure under injected storage and index failures."""

from contextlib import suppress
from dataclasses import replace

import pytest

from rickhouse import Rickhouse, UnavailableError
from rickhouse.domain.event import MAX_EVENT_ATTEMPTS
from rickhouse.domain.records import RelationChange
from rickhouse.operations.dedup import judge_runner
from rickhouse.operations.maintenance import events
from tests.support.profiles import InProcessConnection, assert_error


def raise_unavailable(*_):
    raise UnavailableError("Injected failure.")


@pytest.fixture
def store(profile):
    with profile.open_temporary_store() as store:
        yield store


def import_duplicates(store, name):
    """Import two equal entries, process their events, and return the relation count of entry `name`."""
    store.import_batch(
        entries=[{"id": f"{name}{suffix}", "content": name, "project": name} for suffix in ("", "2")]
    )
    with suppress(UnavailableError):
        store.settle()
    return store.relations("get", entry_id=name).count


def test_event_with_permanently_failing_write_is_dead_lettered(store, monkeypatch):
    entry_store = store.connection.context.backend.store
    write = entry_store.write

    def should_fail(transaction):
        return isinstance(transaction[0], RelationChange) and transaction[0].relation.to_id == "bad"

    monkeypatch.setattr(
        entry_store,
        "write",
        lambda transactions: [
            not should_fail(transaction) and write([transaction])[0] for transaction in transactions
        ],
    )
    assert (import_duplicates(store, "bad"), import_duplicates(store, "good")) == (0, 1)
    for _ in range(MAX_EVENT_ATTEMPTS):
        with suppress(UnavailableError):
            store.settle()
    status = store.status()
    assert (status.status, status.index.pending_events) == ("degraded", 0)


def test_event_with_unavailable_error_is_dead_lettered_when_others_succeed(store, monkeypatch):
    index = store.connection.context.backend.index
    put = index.put

    def put_or_fail(generation, embedded):
        if any(record.entry.id == "bad" for record, _ in embedded):
            raise_unavailable()
        put(generation, embedded)

    monkeypatch.setattr(index, "put", put_or_fail)
    store.import_batch(entries=[{"id": "bad", "content": "Bad."}])
    relation_counts = [import_duplicates(store, f"good{number}") for number in range(MAX_EVENT_ATTEMPTS)]
    assert relation_counts == [1] * MAX_EVENT_ATTEMPTS
    index_status = store.status().index
    assert (index_status.pending_events, index_status.failed_events) == (0, 1)


def test_erase_retry_completes_after_post_commit_failure(store, monkeypatch):
    store.import_batch(entries=[{"id": "secret", "content": "The password is hunter2."}])
    store.settle()
    with monkeypatch.context() as patch:
        patch.setattr(store.connection.context.backend.index, "remove", raise_unavailable)
        for _ in range(2):
            with pytest.raises(UnavailableError):
                store.erase("secret")
    assert store.erase("secret").erased
    assert (store.search("password", output_mode="ids").count, store.status().index.pending_events) == (0, 0)
    with assert_error("NOT_FOUND"):
        store.erase("secret")


@pytest.mark.parametrize("consumer", ["judge", "unrelated_event"])
def test_change_read_before_its_event_runs_creates_candidate(profile, consumer):
    fact = "The upload limit is 30 megabytes for each file."
    with profile.open_temporary_store(judge_in_background=False) as store:
        store.import_batch(entries=[{"id": id_, "content": fact} for id_ in ("a", "b")])
        store.settle()
        # With `after_write` disabled, the worker thread is not notified and the test controls event order.
        context = replace(store.connection.context, after_write=lambda: None)
        writer = Rickhouse(InProcessConnection(context))
        writer.import_batch(entries=[{"id": "other", "content": "Jazz in June."}])
        earlier_events = context.backend.outbox.list_pending(1)
        writer.update("a", content=fact.replace("30", "60"))

        if consumer == "judge":
            judge_runner.process_tasks(context)
        else:
            events.run_events(context, earlier_events)

        store.settle()
        assert store.relations("list_candidates").total_count == 1
