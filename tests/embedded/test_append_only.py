"""The append-only tables: no trace of cleared rows, bounded garbage, and indexed reads."""

import random
import re
import sqlite3
from contextlib import closing
from itertools import batched

import pytest

from rickhouse import Rickhouse
from rickhouse.embedded.store import append_only, migrations
from rickhouse.embedded.store.append_only import AppendOnlyTable
from rickhouse.embedded.store.database import FILE_NAME, Database
from tests.support.raw_storage import find_traces

REVISIONS = AppendOnlyTable("revisions", "id, version, document")
MARKER_PATTERN = re.compile(rb"<\d{5}>")


def generate_writes(seed):
    """Yield (id, document) pairs, with None for a deletion. A document repeats a marker of its own.

    The sizes range from a small cell to two pages, so that updating in place splits and merges many pages.
    """
    rng = random.Random(seed)
    for number in range(4000):
        document = f"<{number:05}>" * rng.choice([5, 30, 100, 300, 900])
        yield str(rng.randrange(600)), None if rng.random() < 0.3 else document


def find_stale_markers(directory, connection):
    """Return the markers that are in the store's files, but in no row."""
    rows = connection.execute("SELECT CAST(document AS BLOB) FROM revisions WHERE id IS NOT NULL")
    current_markers = {document[:7] for (document,) in rows}
    content = b"".join(path.read_bytes() for path in directory.glob("*") if "-shm" not in path.name)
    stored_markers = set(MARKER_PATTERN.findall(content))
    assert stored_markers >= current_markers
    return stored_markers - current_markers


@pytest.mark.parametrize("seed", range(6))
def test_no_cleared_row_survives_random_writes(tmp_path, seed):
    with closing(Database(tmp_path)) as database:
        for writes in batched(generate_writes(seed), 1000, strict=True):
            with database.write_transaction() as connection:
                for entry_id, document in writes:
                    REVISIONS.clear_rows(connection, "id = ?", entry_id)
                    if document:
                        REVISIONS.append_row(connection, [entry_id, 1, document])
            assert database.truncate_wal()
            with database.acquire_connection() as connection:
                assert find_stale_markers(tmp_path, connection) == set()
            # Rows that VACUUM has moved are cleared in the next batch.
            if seed % 2:
                database.compact_file()
        assert database.fetch_all("PRAGMA integrity_check") == [("ok",)]


def test_migration_removes_stale_copies_of_format_2_store(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "MIGRATIONS", migrations.MIGRATIONS[:2])
        with closing(Database(tmp_path)) as database:
            with database.write_transaction() as connection:
                for entry_id, document in generate_writes(seed=5):
                    if document:
                        statement = (
                            "INSERT INTO revisions VALUES (?1, 1, ?2) ON CONFLICT DO UPDATE SET document = ?2"
                        )
                        connection.execute(statement, [entry_id, document])
                    else:
                        connection.execute("DELETE FROM revisions WHERE id = ?", [entry_id])
            database.truncate_wal()
            with database.acquire_connection() as connection:
                # This shows that `secure_delete` alone leaves traces under this workload.
                assert find_stale_markers(tmp_path, connection)

    with closing(Database(tmp_path)) as database, database.acquire_connection() as connection:
        database.truncate_wal()
        assert find_stale_markers(tmp_path, connection) == set()


def test_erase_leaves_no_trace_after_random_operations(home):
    rng, ids = random.Random(0), [f"entry-{number}" for number in range(20)]

    def build_secret(entry_id):
        return f"zq{entry_id.removeprefix('entry-')}xq"

    def build_metadata(entry_id):
        return {"text": f"{build_secret(entry_id)} " * rng.choice([1, 20, 100, 400])}

    with Rickhouse.open(home, judge="off", judge_in_background=False) as store:
        store.import_batch(entries=[{"id": id_, "content": build_secret(id_), "project": id_} for id_ in ids])
        for entry_id in rng.choices(ids, k=80):
            store.update(entry_id, metadata=build_metadata(entry_id))
        for entry_id in rng.sample(ids, 8):
            environment, secret = {"RICKHOUSE_HOME": home}, build_secret(entry_id)
            assert find_traces(environment, store, secret)
            store.erase(entry_id)
            assert not find_traces(environment, store, secret)


@pytest.mark.parametrize("table", ["entries", "vectors", "revisions", "relations", "agenda"])
def test_triggers_reject_writes_that_could_move_rows(tmp_path, table):
    Database(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / FILE_NAME)) as connection:
        _, first_column, *_ = (row[1] for row in connection.execute(f"PRAGMA table_info({table})"))
        connection.execute(f"INSERT INTO {table} ({first_column}) VALUES (1)")
        for statement in (f"DELETE FROM {table}", f"UPDATE {table} SET {first_column} = 2"):
            with pytest.raises(sqlite3.IntegrityError, match="append-only"):
                connection.execute(statement)


def test_maintenance_compacts_file_once_half_of_it_is_garbage(home, monkeypatch):
    monkeypatch.setattr(append_only, "_MIN_COMPACTION_BYTES", 0)
    ids = ["first", "second"]
    with Rickhouse.open(home, judge="off", judge_in_background=False) as store:
        store.import_batch(
            entries=[{"id": id_, "content": id_, "metadata": {"k": "x" * 2500}} for id_ in ids]
        )
        for number in range(120):
            store.update(ids[number % 2], session_id=f"session-{number}")
    with closing(sqlite3.connect(home / FILE_NAME)) as connection:
        assert not append_only.should_compact(connection)
    assert (home / FILE_NAME).stat().st_size < 120 * 2500


def test_erase_of_recent_entry_reads_no_whole_table_and_rewrites_no_file(home, monkeypatch):
    with Rickhouse.open(home) as store:
        store.import_batch(
            entries=[
                {"content": "Ticket is open.", "metadata": {"k": "x" * 12_000}, "project": name}
                for name in "abc"
            ]
        )
    snapshot_inodes = {path: path.stat().st_ino for path in home.glob("index/*")}
    assert snapshot_inodes
    statements, connect = [], sqlite3.connect

    def connect_with_trace(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_trace_callback(statements.append)
        return connection

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", connect_with_trace)
        with Rickhouse.open(home, judge="off", judge_in_background=False) as store:
            store.import_batch(entries=[{"id": "secret", "content": "The password is hunter2zz."}])
            store.update("secret", content="The password is hunter3zz.")
            store.erase("secret")

    assert {path: path.stat().st_ino for path in home.glob("index/*")} == snapshot_inodes
    assert "VACUUM" not in statements
    with closing(connect(home / FILE_NAME)) as connection:
        for query in {statement for statement in statements if statement.lstrip().startswith("SELECT")}:
            plan = str(connection.execute(f"EXPLAIN QUERY PLAN {query}").fetchall())
            assert not re.search(r"SCAN (entries|e|vectors|revisions|relations|agenda|changes)\b", plan), (
                query
            )
