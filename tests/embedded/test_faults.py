"""Fault tests that run the embedded store in subprocesses: SIGKILL, concurrency, and resource limits."""

import itertools
import json
import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from rickhouse import Rickhouse
from rickhouse.embedded.store.migrations import MIGRATIONS
from rickhouse.operations.repository import entry_factory, entry_writes
from rickhouse.settings import DEFAULT_MODEL
from tests.support.profiles import open_store
from tests.support.released_stores import FORMAT_1

pytestmark = pytest.mark.slow


def start_worker(*arguments):
    command = [sys.executable, Path(__file__).with_name("worker.py"), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def read_output(process):
    """Wait for `process`, and return its complete lines of JSON output."""
    with process:
        return [json.loads(line) for line in process.stdout if line.endswith("\n")]


def assert_writes_persisted(home, writes):
    """Assert that each write is searchable and has its duplicate relations."""
    with Rickhouse.open(home) as store:
        store.settle(judge=False)
        for write in writes:
            results = store.search(write["content"], project=write["project"], output_mode="full").results
            assert (write["id"], write["content"]) in [(hit.entry.id, hit.entry.content) for hit in results]
            assert results[0].score > 0.999
            duplicates = store.relations("get", entry_id=write["id"], relation_type="duplicate")
            assert duplicates.count == len(results) - 1
        assert store.status().status == "ok"


@pytest.mark.parametrize(
    "kill_count", [8, pytest.param(200, marks=[pytest.mark.soak, pytest.mark.timeout(3600)])]
)
def test_every_acknowledged_write_survives_sigkill(home, other_model, kill_count):
    rng, writes = random.Random(kill_count), []
    for number in range(kill_count):
        job = ["store_entries", "import_entries", "reindex", "migrate"][number % 4]
        worker = start_worker(job, home, number, *([other_model, DEFAULT_MODEL] if job == "reindex" else []))
        worker.stdout.readline()
        time.sleep(rng.uniform(0, 0.5))
        assert worker.poll() is None
        worker.kill()
        acknowledged = read_output(worker)
        with closing(sqlite3.connect(home / "rickhouse.db")) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            database.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")
        assert_writes_persisted(home, acknowledged + writes[-5:])
        writes += acknowledged
    with Rickhouse.open(home) as store:
        store.reindex(other_model)
    assert writes
    assert_writes_persisted(home, writes)


@pytest.mark.parametrize("stride", [13, pytest.param(1, marks=pytest.mark.soak)])
def test_format_1_upgrade_survives_sigkill_at_any_statement(tmp_path, stride):
    for step in itertools.count(1, stride):
        environment = FORMAT_1.restore_store({"RICKHOUSE_HOME": str(tmp_path / str(step))})
        read_output(worker := start_worker("upgrade", environment["RICKHOUSE_HOME"], step))
        with open_store(environment) as store:
            FORMAT_1.assert_intact(store, environment)
            assert store.status().pending_candidates == 2
        if worker.returncode == 0:
            break
    assert step > 30


def test_eight_processes_share_one_store(home):
    with Rickhouse.open(home) as store:
        store.import_batch(entries=[{"id": "shared", "content": "Everyone edits this."}])
        workers = [start_worker("write_shared_store", home, number) for number in range(8)]
        writes = [write for worker in workers for write in read_output(worker) if write]
        assert [worker.returncode for worker in workers] == [0] * 8
        assert store.get("shared").version == store.list().total_count == 1 + len(writes) == 161
    assert_writes_persisted(home, writes)


def test_concurrent_store_creation_succeeds(home):
    script = f"import rickhouse; print(rickhouse.Rickhouse.open({str(home)!r}).status().store.entry_count)"
    processes = [
        subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True) for _ in range(6)
    ]
    assert [read_output(process) for process in processes] == [[0]] * 6


def test_full_disk_returns_503_and_preserves_writes(home):
    *writes, error = read_output(start_worker("fill_disk", home, "full"))
    assert error["status"] == 503
    assert "disk is full" in error["message"]
    assert writes
    assert_writes_persisted(home, writes)


def test_entry_with_10000_relations_stays_within_memory_limit(home):
    with Rickhouse.open(home) as store:
        context = store.connection.context
        entry_ids = ["hub", *(f"n{number}" for number in range(10_000))]
        shared_fields = {"entry_type": "inbox", "source": "import", "author": "a"}
        entries = [
            entry_factory.create_entry(
                context,
                {"id": entry_id, "content": entry_id, "project": entry_id, "tags": [entry_id]}
                | shared_fields,
            )
            for entry_id in entry_ids
        ]
        changes = entry_writes.attach_embeddings(
            context, [entry_writes.build_entry_change(context, None, entry) for entry in entries]
        )
        context.backend.store.write([[change] for change in changes])
        context.backend.outbox.acknowledge_events([change.event for change in changes])
        for offset in range(1, 10_001, 500):
            store.import_batch(
                relations=[
                    {"from_id": "hub", "to_id": entry_id} for entry_id in entry_ids[offset : offset + 500]
                ]
            )
        assert len(next(line for line in store.export() if line["id"] == "hub")["links"]) == 10_000
    expanded = {"count": 200, "truncated": True}
    assert read_output(start_worker("query_hub_with_memory_limit", home, "")) == [
        expanded,
        expanded,
        {"count": 0},
        {"count": 10_000},
    ]
