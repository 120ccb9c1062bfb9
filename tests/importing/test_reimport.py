"""Importing a source again after changes to it or to the store."""

import json
import os
import subprocess
import sys

import pytest

from rickhouse import Rickhouse
from rickhouse.domain import limits
from rickhouse.domain.errors import BudgetExceededError, InvalidParamsError
from rickhouse.importing import loader
from tests.importing.helpers import get_note_links, get_outgoing_links, import_path, write_files

NOTES = {
    "Cache.md": "Sessions live in Redis. See [[Ledger]].",
    "Ledger.md": "Bookings are rows in Postgres.",
    "Lunch.md": "The canteen serves soup on Fridays.",
}


def get_notes(store, **filters):
    entries = store.list(output_mode="full", **filters).entries
    return {entry.metadata["path"]: entry for entry in entries if "part_of" not in entry.metadata}


def test_reimport_embeds_only_changed_text(home, notes_directory):
    # Three notes and one edit use up the budget.
    with Rickhouse.open(home, daily_budget=4) as store:
        first = import_path(store, write_files(notes_directory, NOTES))
        assert (first.entries, len(get_note_links(store))) == ({"created": 3}, 1)
        second = import_path(store, write_files(notes_directory, NOTES))
        assert second.entries == {"unchanged": 3}
        write_files(
            notes_directory,
            {"Lunch.md": "Pasta.", "Ledger.md": "---\ntags: [db]\n---\n" + NOTES["Ledger.md"]},
        )
        assert import_path(store, notes_directory).entries == {"unchanged": 1, "updated": 2}
        notes = get_notes(store)
        assert (notes["Lunch.md"].content, notes["Ledger.md"].tags) == ("# Lunch\n\nPasta.", ["db"])
        assert [notes[path].version for path in NOTES] == [1, 2, 2]
        assert store.list().total_count == 3
        with pytest.raises(BudgetExceededError):
            store.search("anything")


def test_package_version_change_rewrites_no_note(local, home, notes_directory):
    import_path(local, write_files(notes_directory, NOTES), collection="team")
    script = (
        "import rickhouse.version; rickhouse.version.VERSION = '99.0.0';"
        "from rickhouse.cli.main import main; main()"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, "import", notes_directory, "--collection", "team"],
        env=os.environ | {"RICKHOUSE_HOME": str(home)},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "Entries: 3 unchanged." in result.stdout
    assert [note.version for note in get_notes(local).values()] == [1, 1, 1]


def test_reimport_replaces_note_links_and_preserves_manual_links(local, notes_directory):
    import_path(local, write_files(notes_directory, NOTES))
    cache, ledger, lunch = (get_notes(local)[path].id for path in NOTES)
    assert get_outgoing_links(local, cache) == {("link", ledger)}
    local.relations("add", from_id=cache, to_id=ledger, relation_type="depends_on")
    import_path(local, write_files(notes_directory, {"Cache.md": "See [[Lunch]]."}))
    assert get_outgoing_links(local, cache) == {("link", lunch), ("depends_on", ledger)}


def test_store_edit_survives_note_deletion_and_change(local, notes_directory):
    import_path(local, write_files(notes_directory, NOTES))
    lunch = get_notes(local)["Lunch.md"]
    edited = local.update(lunch.id, content=f"{lunch.content}\nBring a spoon.").content
    assert import_path(local, notes_directory).entries == {"unchanged": 3}
    (notes_directory / "Lunch.md").unlink()
    import_path(local, notes_directory, prune=True)
    import_path(
        local, write_files(notes_directory, {"Lunch.md": f"---\ntags: [food]\n---\n{NOTES['Lunch.md']}"})
    )
    assert (local.get(lunch.id).content, local.get(lunch.id).tags) == (edited, ["food"])


def test_removed_link_is_restored_only_when_note_adds_it_again(local, notes_directory):
    import_path(local, write_files(notes_directory, NOTES))
    cache = get_notes(local)["Cache.md"].id
    local.relations("remove", relation_id=local.relations("get", entry_id=cache).relations[0].id)
    for text, link_count in ((NOTES["Cache.md"], 0), ("No link.", 0), (NOTES["Cache.md"], 1)):
        import_path(local, write_files(notes_directory, {"Cache.md": text}))
        assert len(get_outgoing_links(local, cache)) == link_count


def test_prune_archives_only_deleted_notes_of_imported_directory(local, notes_directory, tmp_path):
    import_path(local, write_files(notes_directory, NOTES))
    import_path(local, write_files(tmp_path / "other", {"Other.md": "Parking is free."}))
    (notes_directory / "Lunch.md").unlink()
    write_files(notes_directory, {"Ledger.md": b"\xff is unreadable, not gone"})
    assert import_path(local, notes_directory).archived == 0
    assert import_path(local, notes_directory, prune=True).archived == 1
    assert list(get_notes(local, status="archived")) == ["Lunch.md"]
    import_path(local, write_files(notes_directory, NOTES))
    assert set(get_notes(local)) == {*NOTES, "Other.md"}


def test_prune_rejects_empty_directory(local, notes_directory):
    import_path(local, write_files(notes_directory, {"a.md": "Text."}))
    (notes_directory / "a.md").unlink()
    with pytest.raises(InvalidParamsError, match="nothing was archived"):
        import_path(local, notes_directory, prune=True)
    assert list(get_notes(local)) == ["a.md"]


def test_named_collection_matches_moved_directory(local, notes_directory, tmp_path):
    import_path(local, write_files(notes_directory, NOTES), collection="team")
    assert import_path(local, notes_directory.rename(tmp_path / "moved"), collection="team").entries == {
        "unchanged": 3
    }


def test_single_note_import_matches_directory_entry(local, notes_directory):
    import_path(local, write_files(notes_directory, NOTES))
    report = import_path(local, notes_directory / "Cache.md")
    assert (report.entries, len(get_note_links(local)), report.archived) == ({"unchanged": 1}, 1, 0)


def test_long_note_parts_are_linked_and_archived_when_obsolete(local, notes_directory, monkeypatch):
    # Embedding a note of the real size takes many seconds.
    monkeypatch.setattr(limits, "MAX_CONTENT_BYTES", 60)
    text = "# Long\n\nSessions live in Redis for half an hour.\n\nThe canteen serves soup on Fridays."
    assert import_path(local, write_files(notes_directory, {"Long.md": text})).entries == {"created": 2}
    first, last_part = get_notes(local)["Long.md"], local.search("soup").results[0].entry
    assert last_part.content_preview == "The canteen serves soup on Fridays."
    assert get_outgoing_links(local, first.id) == {("chunk", last_part.id)}
    assert import_path(local, write_files(notes_directory, {"Long.md": "Short now."})).archived == 1
    assert [entry.id for entry in local.list().entries] == [first.id]
    assert get_outgoing_links(local, first.id) == set()


def test_interrupted_import_resumes(home, tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "_BATCH_ITEMS", 2)
    lines = [{"id": "first", "content": "Start.", "links": ["last", "nowhere"]}]
    lines += [{"content": text} for text in NOTES.values()] + [{"id": "last", "content": "The end."}]
    path = write_files(tmp_path, {"a.jsonl": "\n".join(map(json.dumps, lines))}) / "a.jsonl"

    def raise_interrupt(_):
        raise KeyboardInterrupt

    with Rickhouse.open(home, daily_budget=5) as store, pytest.raises(KeyboardInterrupt):
        import_path(store, path, on_progress=raise_interrupt)
    with Rickhouse.open(home, daily_budget=5) as store:
        report = import_path(store, path)
        assert (report.entries, report.dangling_links) == ({"unchanged": 2, "created": 3}, 1)
        assert (store.list().total_count, get_outgoing_links(store, "first")) == (5, {("related", "last")})


def test_older_line_does_not_revert_edit(local, tmp_path):
    def import_line(content, updated_at):
        line = json.dumps({"id": "a", "content": content, "updated_at": updated_at})
        import_path(local, write_files(tmp_path, {"a.jsonl": line}) / "a.jsonl")
        return local.get("a").content

    assert import_line("One.", "2020-01-01") == "One."
    assert import_line("Two.", "2021-01-01") == "Two."
    local.update("a", content="Edited.")
    assert import_line("Three.", "2022-01-01") == "Edited."
