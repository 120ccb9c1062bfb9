"""The store's files: permissions, erasure, migrations and format checks."""

import shutil
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from rickhouse import Rickhouse
from rickhouse.embedded.store import migrations
from rickhouse.operations.dedup import duplicate_links
from tests.support.profiles import assert_error
from tests.support.released_stores import FORMAT_1


def test_store_files_are_owner_only(home):
    home.mkdir(0o755)
    with Rickhouse.open(home) as store:
        store.import_batch(
            entries=[{"content": f"Note {number}.", "project": str(number)} for number in range(300)]
        )
    with Rickhouse.open(home) as store:
        store.status()
        paths = [home, *home.iterdir()]
        assert {path.name: stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths} == {
            path.name: 0 for path in paths
        }


def test_erase_removes_text_and_vector_from_all_files(home):
    secret = {
        "id": "s",
        "content": "The password is hunter2zz. " * 300,
        "tags": ["hunter2zz"],
        "metadata": {"k": "hunter2zz"},
    }
    with Rickhouse.open(home) as store:
        store.import_batch(entries=[secret, {"content": secret["content"].replace("2zz", "3")}])
        store.import_batch(
            entries=[{"content": f"Note {number}.", "project": str(number)} for number in range(300)]
        )
        store.update("s", author="someone", content=f"{secret['content']}And hunter2zz.")
        store.update("s", content=secret["content"])
    with Rickhouse.open(home) as store, Rickhouse.open(home) as other_store:
        assert other_store.search("hunter2zz", ranking="hybrid").results[0].entry.id == "s"
        context = store.connection.context
        vector = context.backend.store.get_embeddings(["s"], context.generation.model)["s"].to_bytes()[-200:]

        def find_leaking_suffixes():
            """Return the suffixes of the files that contain the secret text or its vector."""
            files = [path for path in home.rglob("*") if path.is_file() and "-shm" not in path.name]
            return {
                path.suffix
                for path in files
                for needle in (b"hunter2zz", vector)
                if needle in path.read_bytes()
            }

        assert find_leaking_suffixes() >= {".db", ".arrays"}
        store.erase("s")
        assert find_leaking_suffixes() == set()
        assert "s" not in [
            result.entry.id for result in other_store.search("hunter2zz", ranking="hybrid").results
        ]


def test_migration_is_atomic_and_newer_format_is_rejected(home):
    environment = FORMAT_1.restore_store({"RICKHOUSE_HOME": str(home)})
    migrations.MIGRATIONS.append(("DROP TABLE entries", "not sql"))
    try:
        with pytest.raises(sqlite3.OperationalError):
            Rickhouse.open(home)
        migrations.MIGRATIONS[-1] = ("ALTER TABLE entries ADD COLUMN colour",)
        with Rickhouse.open(home) as store:
            FORMAT_1.assert_intact(store, environment)
    finally:
        migrations.MIGRATIONS.pop()
    with assert_error(message_contains="Upgrade"):
        Rickhouse.open(home)


def test_upgrade_recomputes_format_1_vectors_with_wrong_pooling(home, other_model, tmp_path):
    model = shutil.copytree(other_model, tmp_path / "model")
    (model / "1_Pooling/config.json").write_text("{}")
    with Rickhouse.open(home, model=str(model)) as store:
        store.import_batch(entries=[{"id": "a", "content": "🎉🎉"}, {"id": "b", "content": "Jazz in June."}])
        metadata_store = store.connection.context.backend.metadata_store
        metadata_store.swap_index_state(
            metadata_store.get_index_state(),
            metadata_store.get_index_state().model_copy(update={"format": 1}),
        )
    (model / "1_Pooling/config.json").write_text('{"pooling_mode": "cls"}')
    with Rickhouse.open(home) as store:
        assert store.search("Jazz in June.").results[0].score > 0.999


def test_trigger_rejects_content_update_from_format_1_server(home, local):
    local.import_batch(entries=[{"id": "a", "content": "One."}])
    with closing(sqlite3.connect(home / "rickhouse.db")) as database, pytest.raises(sqlite3.IntegrityError):
        database.execute("UPDATE entries SET document = replace(document, 'One', 'Two')")


def test_foreign_or_corrupt_database_is_rejected_unmodified(home):
    home.mkdir()
    path = home / "rickhouse.db"
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE unrelated (x)")
    foreign_bytes = path.read_bytes()
    with assert_error(message_contains="not a Rickhouse store"):
        Rickhouse.open(home)
    assert path.read_bytes() == foreign_bytes

    corrupt_bytes = b"garbage" * 999
    path.write_bytes(corrupt_bytes)
    with assert_error("INTERNAL", message_contains="damaged"):
        Rickhouse.open(home)
    assert path.read_bytes() == corrupt_bytes


def test_failing_event_is_dead_lettered_reported_and_retried(local, monkeypatch):
    original = duplicate_links.update_dedup_relations

    def fail_for_bad_entry(context, records):
        assert "bad" not in [record.entry.id for record in records]
        original(context, records)

    with monkeypatch.context() as patch:
        patch.setattr(duplicate_links, "update_dedup_relations", fail_for_bad_entry)
        local.import_batch(
            entries=[
                {"id": entry_id, "content": text}
                for entry_id, text in {"a": "A.", "bad": "B.", "c": "A."}.items()
            ]
        )
        for _ in range(5):
            with assert_error("INTERNAL", message_contains="write events"):
                local.settle()
    assert local.relations("get", entry_id="c").count == 1
    assert (local.status().status, local.status().index.failed_events) == ("degraded", 1)
    local.reindex()
    local.settle()
    assert local.status().status == "ok"


def test_concurrent_erasures_succeed(home):
    ids = [f"secret-{number}" for number in range(24)]
    with (
        Rickhouse.open(home) as first_store,
        Rickhouse.open(home) as second_store,
        ThreadPoolExecutor(4) as pool,
    ):
        first_store.import_batch(entries=[{"id": entry_id, "content": entry_id} for entry_id in ids])
        replies = pool.map(
            lambda store, entry_id: store.erase(entry_id), [first_store, second_store] * 12, ids
        )
        assert [reply.entry_id for reply in replies] == ids
