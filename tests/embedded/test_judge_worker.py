"""The background judge yields to requests, takes new tasks first, and frees its model when idle."""

import threading
import weakref
from contextlib import nullcontext
from dataclasses import replace
from queue import SimpleQueue

import numpy as np
import pytest

from rickhouse import Rickhouse
from rickhouse.connections import judge_worker
from rickhouse.connections.request_gate import RequestGate
from rickhouse.inference.background import background_checkpoint
from rickhouse.operations.dedup import conflict_detector, judge_runner
from rickhouse.operations.repository import entry_reads
from tests.support.profiles import InProcessConnection

# Bounds a wait that only a defect would make block.
TIMEOUT_SECONDS = 120
PAIRS = [("The door is open.", "The door is closed.")] * 6


@pytest.fixture
def store(home):
    with Rickhouse.open(home, judge_in_background=False) as store:
        yield store


def test_every_request_except_status_is_tracked(store):
    tracked_requests = []
    context = replace(store.connection.context, track_request=lambda: nullcontext(tracked_requests.append(1)))
    client = Rickhouse(InProcessConnection(context))
    client.status()
    assert not tracked_requests
    client.import_batch(entries=[{"content": "Jazz in June."}])
    client.search("jazz")
    assert len(tracked_requests) == 2


def test_background_inference_has_checkpoint_per_item_and_same_result(store):
    context, checkpoint_threads = store.connection.context, []
    with background_checkpoint.set(lambda: checkpoint_threads.append(threading.current_thread())):
        encoder = context.cross_encoders(context.settings.judge)
        logits = encoder.compute_logits(PAIRS)
    assert checkpoint_threads == [threading.current_thread()] * len(PAIRS)
    assert np.array_equal(logits, encoder.compute_logits(PAIRS))


def test_background_run_yields_within_task_and_takes_new_task_first(home, monkeypatch):
    monkeypatch.setattr(judge_runner, "run_rule_checks", lambda *_, **__: None)
    checkpoints, judged_tasks = [], SimpleQueue()
    monkeypatch.setattr(RequestGate, "yield_to_requests", lambda *_: checkpoints.append(1))
    with Rickhouse.open(home, judge="off", judge_in_background=False) as store:

        def add_entries(*ids):
            store.import_batch(entries=[{"id": id_, "content": f"This is entry {id_}."} for id_ in ids])
            store.settle(judge=False)

        def detect_conflicts(detector, entry, *_, **__):
            checkpoints.clear()
            entry_reads.get_records(detector.context, [entry.id])
            detector.context.embedders(detector.context.generation.model).embed(["a", "b"], "document")
            judged_tasks.put((entry.id, len(checkpoints)))
            if entry.id == "second":
                add_entries("new")

        monkeypatch.setattr(conflict_detector.ConflictDetector, "detect_conflicts", detect_conflicts)
        add_entries("first")
        add_entries("second")
        store.connection._judge_worker.start()
        results = [judged_tasks.get(timeout=TIMEOUT_SECONDS) for _ in range(3)]
    assert results == [("second", 3), ("new", 3), ("first", 3)]


def test_idle_worker_frees_model_and_reloads_it_on_demand(store, monkeypatch):
    context, worker = store.connection.context, store.connection._judge_worker
    encoder_reference = weakref.ref(context.cross_encoders(context.settings.judge))
    context.sentence_vectors["model", "sentence"] = np.ones(4)
    store.settle()
    monkeypatch.setattr(judge_worker, "_UNLOAD_DELAY_SECONDS", float("inf"))
    worker.release_idle_memory()
    assert encoder_reference()
    monkeypatch.setattr(judge_worker, "_UNLOAD_DELAY_SECONDS", 0)
    worker.release_idle_memory()
    assert encoder_reference() is None
    with pytest.raises(KeyError):
        context.sentence_vectors["model", "sentence"]
    assert len(context.cross_encoders(context.settings.judge).compute_logits(PAIRS)) == len(PAIRS)
