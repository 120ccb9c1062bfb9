"""Automatic compaction reclaims garbage, but delays no read-only command and waits for no other writer."""

import sqlite3
from contextlib import closing

import pytest

from rickhouse import Rickhouse
from rickhouse.embedded.store import append_only
from rickhouse.embedded.store.append_only import AppendOnlyTable, should_compact
from rickhouse.embedded.store.database import FILE_NAME, Database


@pytest.fixture
def other_connection(home):
    """A second connection to a store that needs compaction."""
    with Rickhouse.open(home, judge="off", judge_in_background=False) as store:
        store.import_batch(entries=[{"id": "note", "content": "Otters swim."}])
    with closing(sqlite3.connect(home / FILE_NAME, isolation_level=None)) as connection:
        connection.execute("UPDATE garbage SET byte_count = 1000000000")
        yield connection


def test_connection_compacts_only_if_it_has_written(home, other_connection):
    with Rickhouse.open(home, judge="off", judge_in_background=False) as store:
        store.get("note")
    assert should_compact(other_connection)

    with Rickhouse.open(home, judge="off", judge_in_background=False) as store:
        store.update("note", tags=["animals"])
    assert not should_compact(other_connection)


def test_compaction_is_deferred_while_another_connection_writes(home, other_connection):
    with closing(Database(home)) as database:
        busy_timeout = database.fetch_all("PRAGMA busy_timeout")
        other_connection.execute("BEGIN IMMEDIATE")
        database.compact_if_needed()
        other_connection.rollback()
        assert should_compact(other_connection)
        assert database.fetch_all("PRAGMA busy_timeout") == busy_timeout

        database.compact_if_needed()
        assert not should_compact(other_connection)


@pytest.mark.parametrize("document", ["a" * 3000, "水" * 1000], ids=["ascii", "multibyte"])
def test_file_of_cleared_rows_is_compacted(tmp_path, monkeypatch, document):
    monkeypatch.setattr(append_only, "_MIN_COMPACTION_BYTES", 0)
    revisions = AppendOnlyTable("revisions", "id, version, document")
    with closing(Database(tmp_path)) as database:
        with database.write_transaction() as connection:
            for version in range(500):
                revisions.append_row(connection, ["note", version, document])
            revisions.clear_rows(connection, "id = ?", "note")
        database.compact_if_needed()
    assert (tmp_path / FILE_NAME).stat().st_size < 500 * 3000 // 4
