"""Notes that differ from their files are marked and counted, until the patch is applied and imported."""

import pytest

from rickhouse.importing.notes.directory_diff import diff_directory
from rickhouse.operations.maintenance.upgrade import upgrade_store
from tests.importing.helpers import get_entries_by_path, import_path, write_files
from tests.support.patches import apply_diff, assert_import_changes_nothing
from tests.support.profiles import assert_error, create_scoped_client, open_store
from tests.support.released_stores import FORMAT_1, FORMAT_2

TEXT = "# Cache\n\nSessions expire after 30 minutes."
EDITED_TEXT = TEXT.replace("30", "45")


@pytest.fixture
def store(isolated_project):
    return isolated_project.store


@pytest.fixture
def directory(tmp_path):
    return write_files(tmp_path / "notes", {"cache.md": TEXT})


def get_markers(store, entry_id):
    """Return the set of `source_differs` values in the replies that locate the entry's text."""
    entries = [store.call("get", entry_id=entry_id, lines="1-1")]
    for mode in ("passages", "summary", "full"):
        entries.append(store.call("search", query="sessions", output_mode=mode)["results"][0]["entry"])
    for mode in ("summary", "full"):
        entries.append(store.call("list", output_mode=mode)["entries"][0])
        reply = store.call("find_similar", content=TEXT, threshold=0, output_mode=mode)
        entries.append(reply["results"][0]["entry"])
    return {entry.get("source_differs", False) for entry in entries}


@pytest.mark.parametrize("operation", ["update", "correct"])
def test_marker_and_count_follow_the_file(store, directory, operation):
    import_path(store, directory)
    entry_id = get_entries_by_path(store)["cache.md"].id
    assert (get_markers(store, entry_id), store.status().differing_notes) == ({False}, 0)
    if operation == "update":
        store.update(entry_id, content=EDITED_TEXT)
    else:
        entry_id = store.correct(wrong_entry_id=entry_id, content=EDITED_TEXT).correction_entry_id
    assert import_path(store, directory).differing_notes == 1
    assert (get_markers(store, entry_id), store.status().differing_notes) == ({True}, 1)
    [conflict] = store.find_similar(TEXT, conflict_check=True).conflict_candidates
    assert conflict.evidence.stored.source_differs
    assert apply_diff(store, directory) == {}
    assert (directory / "cache.md").read_text() == EDITED_TEXT
    assert_import_changes_nothing(store, directory)
    assert (get_markers(store, entry_id), store.status().differing_notes) == ({False}, 0)


def test_other_fields_and_reverted_edits_do_not_count(store, directory):
    import_path(store, directory)
    entry_id = get_entries_by_path(store)["cache.md"].id
    store.update(entry_id, tags=["ops"], metadata={"source_digest": "0-x"})
    assert store.status().differing_notes == 0
    store.update(entry_id, content=EDITED_TEXT)
    store.revert(entry_id)
    assert store.status().differing_notes == 0


def test_count_and_patch_are_limited_to_the_scope(store, directory):
    import_path(store, write_files(directory, {"pay.md": "# Pay\n\nWeekly."}), project="web")
    entries = get_entries_by_path(store)
    store.update(entries["cache.md"].id, content=EDITED_TEXT)
    store.update(entries["pay.md"].id, content="# Pay\n\nSecret.", project="hr")
    web, other = (create_scoped_client(store, project, role="read") for project in ("web", "other"))
    assert [client.status().differing_notes for client in (store, web, other)] == [2, 1, 0]
    diff = diff_directory(web, directory)
    assert ([b"45" in patch for patch in diff.patches], diff.warnings) == ([True], [])
    with assert_error("NOT_FOUND"):
        diff_directory(other, directory)
    with assert_error("NOT_FOUND"):
        web.collections(action="preview_merge", entry_id=entries["pay.md"].id, content="Text.")


@pytest.mark.parametrize("file_project", ["web", None])
@pytest.mark.parametrize("operation", ["update", "correct"])
def test_patch_omits_text_of_another_project(store, directory, operation, file_project):
    import_path(store, directory, project=file_project)
    entry_id = get_entries_by_path(store)["cache.md"].id
    if operation == "update":
        store.update(entry_id, content=EDITED_TEXT, project="hr")
    else:
        store.correct(wrong_entry_id=entry_id, content=EDITED_TEXT, project="hr")
    assert "new readers" in apply_diff(store, directory)["cache.md"]
    assert (directory / "cache.md").read_text() == TEXT


def test_patch_omits_file_whose_front_matter_changes_project(store, directory):
    import_path(store, directory, project="hr")
    store.update(get_entries_by_path(store)["cache.md"].id, content=EDITED_TEXT)
    write_files(directory, {"cache.md": f"---\nproject: web\n---\n{TEXT}"})
    assert "new readers" in apply_diff(store, directory)["cache.md"]
    write_files(directory, {"cache.md": TEXT})
    assert apply_diff(store, directory) == {}
    assert (directory / "cache.md").read_text() == EDITED_TEXT


def test_review_candidate_has_marker(store, directory):
    import_path(store, directory)
    store.update(get_entries_by_path(store)["cache.md"].id, content=EDITED_TEXT)
    store.store("Sessions expire after 60 minutes.", entry_type="reference", author="me")
    store.settle()
    [pair] = store.relations("list_candidates", kind="conflict").candidates
    assert [side.evidence.source_differs for side in (pair.from_entry, pair.to_entry)] == [False, True]


def get_differing_paths(store):
    paths = {entry.metadata["path"] for entry in store.list(limit=500).entries if entry.source_differs}
    assert store.status().differing_notes == len(paths)
    return paths


def test_format_1_edits_are_counted(profile, tmp_path):
    environment = FORMAT_1.restore_store(profile.create_environment())
    with open_store(environment, judge_in_background=False) as store:
        upgrade_store(store.connection.context)
        assert get_differing_paths(store) == {"Lunch.md"}
        store.update("ledger-fa6c7b92", content="# Ledger\n\nBookings are rows in SQLite.")
        assert get_differing_paths(store) == {"Lunch.md", "Ledger.md"}
        directory = write_files(tmp_path / "notes", FORMAT_1.read_expected(environment)["notes"])
        assert import_path(store, directory, collection="team").differing_notes == 2
        assert apply_diff(store, directory) == {}
        assert_import_changes_nothing(store, directory)


def test_format_2_edits_are_counted(profile, tmp_path):
    environment = FORMAT_2.restore_store(profile.create_environment())
    with open_store(environment, judge_in_background=False) as store:
        upgrade_store(store.connection.context)
        # An edit, a pending proposal and a rejected one.
        assert get_differing_paths(store) == {"Lunch.md", "Parking.md", "Uniforms.md"}
        store.correct(wrong_entry_id="ledger-c6192ba1", content="# Ledger\n\nSee SQLite.", replace_all=True)
        assert get_differing_paths(store) == {"Lunch.md", "Parking.md", "Uniforms.md", "Ledger.md"}
        directory = FORMAT_2.restore_source(environment, "notes", tmp_path)
        assert "awaits review" in apply_diff(store, directory)["Parking.md"]
        options = FORMAT_2.read_expected(environment)["sources"]["notes"]["options"]
        assert import_path(store, directory, **options).entries.keys() == {"unchanged"}
        assert get_differing_paths(store) == {"Parking.md"}
