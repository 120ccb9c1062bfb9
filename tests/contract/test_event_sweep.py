"""The sweep bounds its batches, and counts an event that kills its process as a failure."""

from contextlib import ExitStack, closing, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import pytest

from rickhouse import Rickhouse, UnavailableError
from rickhouse.domain.event import MAX_EVENT_ATTEMPTS, OutboxStats
from rickhouse.embedded.backend import StoreDirectory
from rickhouse.operations.maintenance import event_sweep, events
from tests.support.profiles import InProcessConnection, open_store

ENTRY_IDS = list("abcdef")
CONTENT_LENGTH = len("Entry a.")


class ProcessKilled(BaseException):
    """Simulates a Lambda timeout, which no `except Exception` clause handles."""


@pytest.fixture
def context(profile):
    """A context with one pending event for each of `ENTRY_IDS`, and no worker thread to process them."""
    environment = profile.create_environment()
    with ExitStack() as exit_stack:
        with open_store(environment, judge_in_background=False) as store:
            context = replace(store.connection.context, after_write=lambda: None, track_request=nullcontext)
        if home := environment.get("RICKHOUSE_HOME"):
            directory = exit_stack.enter_context(closing(StoreDirectory(Path(home))))
            context = replace(context, backend=directory.backend)
        entries = [{"id": entry_id, "content": f"Entry {entry_id}."} for entry_id in ENTRY_IDS]
        Rickhouse(InProcessConnection(context)).import_batch(entries=entries)
        yield context


def inject_error(monkeypatch, error, failing_ids):
    run_events = events.run_events

    def run_or_raise(context, batch):
        if any(event.entry_id in failing_ids for event in batch):
            raise error
        run_events(context, batch)

    monkeypatch.setattr(events, "run_events", run_or_raise)


def run_sweep(context):
    with suppress(ProcessKilled):
        event_sweep.sweep_events(context, lambda: True)


def get_failure_counts(context):
    queued_events = context.backend.outbox.get_queued_events(ENTRY_IDS)
    return {event.entry_id: event.failure_count for event in queued_events}


def test_batch_is_bounded_by_text_length_and_deadline(context, monkeypatch):
    monkeypatch.setattr(event_sweep, "CHARACTERS_PER_STEP", 2 * CONTENT_LENGTH)
    event_sweep.sweep_events(context, lambda: False)
    assert list(get_failure_counts(context).values()) == [0] * 4
    run_sweep(context)
    assert get_failure_counts(context) == {}


def test_event_that_causes_timeout_is_dead_lettered_without_starving_others(context, monkeypatch):
    inject_error(monkeypatch, ProcessKilled, {"c"})
    for _ in range(3):
        run_sweep(context)
    assert get_failure_counts(context) == {"c": 3}
    for _ in range(MAX_EVENT_ATTEMPTS - 3):
        run_sweep(context)
    assert context.backend.outbox.get_stats() == OutboxStats(0, 1, None)


def test_exception_counts_as_one_failure_per_attempt(context, monkeypatch):
    inject_error(monkeypatch, ValueError, {"c"})
    event_sweep.sweep_events(context, lambda: False)
    assert get_failure_counts(context) == {"c": 1}


def test_outage_counts_as_no_failure(context, monkeypatch):
    inject_error(monkeypatch, UnavailableError("Injected failure."), ENTRY_IDS)
    run_sweep(context)
    assert get_failure_counts(context) == dict.fromkeys(ENTRY_IDS, 0)


def test_unreadable_entry_does_not_fail_other_events(context, monkeypatch):
    get_entries = context.backend.store.get_entries

    def get_entries_or_raise(ids):
        if "c" in ids:
            raise ValueError
        return get_entries(ids)

    monkeypatch.setattr(context.backend.store, "get_entries", get_entries_or_raise)
    inject_error(monkeypatch, ValueError, {"c"})
    monkeypatch.setattr(events.judge_runner, "run_rule_checks", lambda *_: None)
    run_sweep(context)
    assert get_failure_counts(context).keys() == {"c"}
