"""Importing Distillery's JSON export and its DuckDB database."""

import json
import subprocess
import sys

import duckdb
import pytest

from rickhouse.domain.errors import InvalidParamsError
from tests.importing.helpers import get_outgoing_links, import_path, read_source, write_files
from tests.support.servers import run_cli

EXPORTED = {
    "id": "new",
    "content": "Invoices go out on the first working day.",
    "entry_type": "reference",
    "source": "claude-code",
    "status": "active",
    "tags": ["finance/invoices"],
    "metadata": {"related_entries": ["old", "unknown"]},
    "version": 3,
    "project": "billing",
    "author": "finance",
    "created_at": "2026-01-05T08:00:00.123456+00:00",
    "updated_at": "2026-02-05T08:00:00+00:00",
    "created_by": "finance-bot",
    "last_modified_by": "",
    "expires_at": None,
    "session_id": "s1",
}
SCHEMA_AND_ROWS = """
CREATE TABLE entries (
    id VARCHAR PRIMARY KEY, content VARCHAR, author VARCHAR, tags VARCHAR[], status VARCHAR, metadata JSON,
    verification VARCHAR, created_at TIMESTAMP, embedding FLOAT[2]
);
INSERT INTO entries VALUES
    ('a', 'Invoices go out monthly.', 'finance', ['x/y'], 'active', '{"related_entries": ["c"]}',
     'verified', '2026-01-05 08:00:00', [1, 0]),
    ('b', 'The gate code changed.', 'office', [], 'archived', NULL, NULL, '2026-01-06 08:00:00', [0, 1]),
    ('c', 'Soup on Fridays.', 'office', [], 'active', '{}', NULL, '2026-01-07 08:00:00', [0, 1]);
CREATE TABLE entry_relations (
    id VARCHAR, from_id VARCHAR, to_id VARCHAR, relation_type VARCHAR, created_at TIMESTAMPTZ,
    weight DOUBLE, valid_at TIMESTAMPTZ, invalid_at TIMESTAMPTZ, metadata JSON
);
INSERT INTO entry_relations VALUES
    ('r1', 'a', 'b', 'corrects', '2026-01-08 10:00:00+02', 0.5, NULL, '2030-01-01 00:00:00+00', '{"why": 1}'),
    ('r2', 'c', 'a', 'related', '2026-01-09 10:00:00+00', NULL, NULL, NULL,
     '{"review_status": "pending", "suggestion_score": 0.7}');
"""


def execute_sql(path, sql):
    with duckdb.connect(path) as connection:
        connection.execute(sql)
    return path


@pytest.fixture
def database(tmp_path):
    return execute_sql(tmp_path / "distillery.db", SCHEMA_AND_ROWS)


def test_export_preserves_fields_and_warns_of_missing_relations(local, tmp_path):
    old = EXPORTED | {"id": "old", "content": "Soup on Fridays.", "status": "archived", "metadata": {}}
    export = {"version": 1, "meta": {"schema_version": "16"}, "entries": [EXPORTED, old], "feed_sources": []}
    path, diagnostics = (
        write_files(tmp_path, {"export.json": json.dumps(export, indent=2)}) / "export.json",
        [],
    )
    assert import_path(local, path, on_diagnostic=diagnostics.append).entries == {"created": 2}
    for expected in (EXPORTED, old):
        stored = local.get(expected["id"], include_archived=True).to_dict()
        assert stored == expected | {"verification": "unverified", "accessed_at": None}
    assert get_outgoing_links(local, "new") == {("link", "old")}
    [warning] = diagnostics
    assert warning.is_warning
    assert "contains no relations" in warning.message
    assert import_path(local, path).entries == {"unchanged": 2}


def test_database_import_includes_relations_and_does_not_modify_file(local, database):
    before = database.read_bytes()
    database.chmod(0o444)
    report = import_path(local, database)
    assert (report.entries, report.relations) == ({"created": 3}, {"created": 2})
    assert (local.get("a").verification, local.get("a").tags) == ("verified", ["x/y"])
    assert local.get("b", include_archived=True).status == "archived"
    # `entry_relations` is authoritative, so `related_entries` adds no link.
    [relation] = local.relations("get", entry_id="a").relations
    assert relation.to_dict() | {"id": ""} == {
        "id": "",
        "from_id": "a",
        "to_id": "b",
        "relation_type": "corrects",
        "created_at": "2026-01-08T08:00:00Z",
        "weight": 0.5,
        "valid_at": None,
        "invalid_at": "2030-01-01T00:00:00Z",
        "metadata": {"why": 1},
        "origin": "caller",
    } | dict.fromkeys(("review_status", "decision", "suggestion_score"))
    local.settle()
    [candidate] = local.relations("list_candidates").candidates
    assert (candidate.from_id, candidate.to_id, candidate.suggestion_score) == ("c", "a", 0.7)
    assert import_path(local, database).entries == {"unchanged": 3}
    assert database.read_bytes() == before
    assert [path.name for path in database.parent.glob("distillery*")] == ["distillery.db"]


def test_database_timestamps_use_local_time_zone(local, home, database):
    run_cli(home, "import", database, TZ="America/Los_Angeles")
    assert local.get("a").to_dict()["created_at"] == "2026-01-05T16:00:00+00:00"


def test_database_without_relations_table_uses_related_entries(local, database):
    import_path(local, execute_sql(database, "DROP TABLE entry_relations"))
    assert get_outgoing_links(local, "a") == {("link", "c")}


def test_non_distillery_database_is_rejected(tmp_path):
    with pytest.raises(InvalidParamsError, match="is not a Distillery database"):
        read_source(execute_sql(tmp_path / "other.db", "CREATE TABLE things (id INT)"))


def test_locked_database_error_suggests_stopping_distillery(database):
    lock_script = (
        "import duckdb, sys; connection = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    )
    command = [sys.executable, "-c", lock_script, database]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as lock_process:
        lock_process.stdout.readline()
        with pytest.raises(InvalidParamsError, match="Stop Distillery"):
            read_source(database)
