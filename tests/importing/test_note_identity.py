"""Which entry a file updates, after renames, deletions, branch switches and imports from other clones."""

import json

import pytest

from rickhouse.domain import limits
from tests.importing.helpers import get_entries_by_path, import_path, write_files
from tests.importing.test_directories import NOTES, commit_files, run_git
from tests.support.servers import run_cli

RUNBOOK = "# {}\n\nLog in to the bastion host and check the dashboard first.\nThen restart the {} service."


def get_content(store, path):
    return get_entries_by_path(store)[path].content


def test_single_file_does_not_reuse_entry_of_existing_file(local, notes_directory):
    import_path(local, write_files(notes_directory, {"billing.md": RUNBOOK.format("Restart", "billing")}))
    write_files(notes_directory, {"search.md": RUNBOOK.format("Restart", "billing")})
    assert import_path(local, notes_directory / "search.md").entries == {"created": 1}
    assert get_entries_by_path(local).keys() == {"billing.md", "search.md"}


@pytest.mark.parametrize(
    ("title", "other_files"),
    [("Restart {}", {}), ("Restart", {"mail.md": RUNBOOK.format("Restart", "mail")})],
)
def test_templated_note_does_not_replace_deleted_note(local, notes_directory, title, other_files):
    import_path(
        local,
        write_files(
            notes_directory, other_files | {"billing.md": RUNBOOK.format(title.format("billing"), "billing")}
        ),
    )
    (notes_directory / "billing.md").unlink()
    report = import_path(
        local, write_files(notes_directory, {"search.md": RUNBOOK.format(title.format("search"), "search")})
    )
    assert (report.entries["created"], report.missing) == (1, ["billing.md"])
    assert "billing service" in get_content(local, "billing.md")


def test_swapped_files_keep_their_entries(local, notes_directory):
    import_path(local, write_files(notes_directory, {"a.md": "# One\n\nFirst.", "b.md": "# Two\n\nSecond."}))
    first_id = get_entries_by_path(local)["a.md"].id
    import_path(local, write_files(notes_directory, {"b.md": "# One\n\nFirst.", "a.md": "# Two\n\nSecond."}))
    assert get_entries_by_path(local)["b.md"].id == first_id


@pytest.mark.parametrize(
    "change", [{"metadata": {"reviewed": True, "path": "x.md"}}, {"clear": ["metadata"]}]
)
def test_update_cannot_detach_note_from_file(local, notes_directory, change):
    import_path(local, write_files(notes_directory, NOTES))
    entry = local.update(get_entries_by_path(local)["start.md"].id, **change)
    assert (entry.metadata["path"], entry.metadata["collection"]) == ("start.md", str(notes_directory))
    (notes_directory / "start.md").rename(notes_directory / "begin.md")
    import_path(local, notes_directory, prune=True)
    assert (get_entries_by_path(local)["begin.md"].id, local.list().total_count) == (entry.id, 3)


def test_deleted_file_is_reported_and_marked_until_restored(local, notes_directory):
    def is_marked():
        result = local.search("Read the rota first.", output_mode="passages").results[0].entry
        assert result.path == "start.md"
        return result.source_missing

    import_path(local, write_files(notes_directory, NOTES))
    updated_at = get_entries_by_path(local)["start.md"].updated_at
    (notes_directory / "start.md").unlink()
    assert [import_path(local, notes_directory).missing for _ in range(2)] == [["start.md"]] * 2
    assert (is_marked(), get_entries_by_path(local)["start.md"].updated_at) == (True, updated_at)
    assert (import_path(local, write_files(notes_directory, NOTES)).missing, is_marked()) == ([], False)


def test_pruning_most_notes_needs_confirmation(local, home, notes_directory, tmp_path):
    import_path(local, write_files(notes_directory, NOTES))
    (notes_directory / "ops").rename(tmp_path / "unmounted")
    result = run_cli(home, "import", notes_directory, "--prune", status=1)
    assert ("2 of 3 notes" in result.stderr, local.list().total_count) == (True, 3)
    assert (
        json.loads(run_cli(home, "import", notes_directory, "--prune", "--yes", "--json").stdout)["archived"]
        == 2
    )


def test_same_work_tree_can_import_older_commit(local, notes_directory):
    commit_files(notes_directory, {"a.md": "Scans last 30 days."})
    run_git(notes_directory, "checkout", "-b", "idea")
    import_path(local, commit_files(notes_directory, {"a.md": "Scans are never kept."}, day="2021-01-01"))
    run_git(notes_directory, "checkout", "-")
    import_path(local, notes_directory)
    assert "30 days" in get_content(local, "a.md")


def test_stale_clone_with_newer_commit_reverts_nothing(local, notes_directory, tmp_path):
    run_git(tmp_path, "clone", commit_files(notes_directory, NOTES), "clone")
    import_path(local, notes_directory)
    run_git(notes_directory, "mv", "ops/rota.md", "rota.md")
    run_git(notes_directory, "rm", "start.md")
    import_path(
        local,
        commit_files(notes_directory, {"ops/storms.md": "We always sail.", "new.md": "Jazz."}),
        prune=True,
    )
    before, clone = (
        get_entries_by_path(local),
        commit_files(tmp_path / "clone", {"lunch.md": "Soup."}, day="2030-01-01"),
    )
    import_path(local, clone, prune=True)
    assert get_entries_by_path(local) == before | {"lunch.md": get_entries_by_path(local)["lunch.md"]}
    import_path(local, clone, force=True)
    assert "duty captain" in get_content(local, "ops/storms.md")


def test_up_to_date_clone_updates_note(local, notes_directory, tmp_path):
    import_path(local, commit_files(notes_directory, NOTES))
    run_git(tmp_path, "clone", notes_directory, "clone")
    import_path(local, commit_files(tmp_path / "clone", {"start.md": "Start here."}, day="2019-01-01"))
    import_path(local, notes_directory)
    assert get_content(local, "start.md") == "Start here."


def test_uncommitted_rename_is_not_reverted_by_another_clone(local, notes_directory, tmp_path):
    run_git(tmp_path, "clone", commit_files(notes_directory, NOTES), "clone")
    import_path(local, notes_directory)
    (notes_directory / "start.md").rename(notes_directory / "begin.md")
    import_path(local, notes_directory)
    before = get_entries_by_path(local)
    import_path(local, tmp_path / "clone")
    assert get_entries_by_path(local) == before


@pytest.mark.parametrize("name", ["a.md", "b.md"])
def test_restored_file_matches_note_with_same_text(local, notes_directory, name):
    texts = {"a.md": "# One\n\nFirst.", "b.md": "# Two\n\nSecond."}
    import_path(local, write_files(notes_directory, texts | {"c.md": "Jazz."}))
    expected_id = get_entries_by_path(local)[name].id
    (notes_directory / "a.md").replace(notes_directory / "b.md")
    import_path(local, notes_directory)
    (notes_directory / "b.md").unlink()
    import_path(local, notes_directory)
    import_path(local, write_files(notes_directory, {"b.md": texts[name]}))
    assert "source_missing" not in local.get(expected_id).metadata


def test_erased_note_is_skipped_until_file_changes(local, notes_directory):
    import_path(local, write_files(notes_directory, NOTES))
    local.erase(get_entries_by_path(local)["start.md"].id)
    (notes_directory / "start.md").rename(notes_directory / "begin.md")
    assert (import_path(local, notes_directory).left_out, "begin.md" in get_entries_by_path(local)) == (
        {"erased": 1},
        False,
    )
    assert (
        import_path(local, write_files(notes_directory, {"begin.md": "Begin here."})).entries["created"] == 1
    )


def test_subdirectory_import_detects_note_moved_into_it(local, notes_directory):
    import_path(local, write_files(notes_directory, NOTES))
    entry_id = get_entries_by_path(local)["start.md"].id
    (notes_directory / "start.md").rename(notes_directory / "ops/start.md")
    import_path(local, notes_directory / "ops")
    assert (get_entries_by_path(local)["ops/start.md"].id, local.list().total_count) == (entry_id, 3)


def test_edited_part_of_shortened_note_is_not_archived(local, notes_directory, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CONTENT_BYTES", 60)
    import_path(
        local,
        write_files(
            notes_directory,
            {"a.md": "# Long\n\nSessions live in Redis for half an hour.\n\nWe serve soup on Fridays."},
        ),
    )
    part = local.update(local.search("soup").results[0].entry.id, content="We serve pasta on Fridays.")
    report = import_path(local, write_files(notes_directory, {"a.md": "# Long\n\nWe serve soup on Fridays."}))
    assert (report.entries["conflict"], local.get(part.id).status) == (1, "active")


def test_moved_subdirectory_does_not_reuse_sibling_note(local, notes_directory, tmp_path):
    runbook = RUNBOOK.format("Restart", "billing")
    import_path(
        local, write_files(notes_directory, {"a/x.md": "First.", "a/y.md": "Second.", "b/run.md": runbook})
    )
    moved = write_files((notes_directory / "a").rename(tmp_path / "moved"), {"run.md": f"{runbook} Twice."})
    assert import_path(local, moved).entries == {"unchanged": 2, "created": 1}
    assert get_content(local, "b/run.md") == runbook


def test_decision_can_be_undone_after_later_import(local, notes_directory):
    import_path(local, commit_files(notes_directory, {"a.md": "# A\n\nPort is 1."}))
    entry_id = local.update(get_entries_by_path(local)["a.md"].id, content="# A\n\nPort is 2.").id
    import_path(local, commit_files(notes_directory, {"a.md": "# A\n\nPort is 3."}))
    [pair] = local.relations("list_candidates", entry_id=entry_id).candidates
    local.relations("resolve_candidate", relation_id=pair.id, decision="accept")
    import_path(local, write_files(notes_directory, {"a.md": "# A\n\nPort is 3.\n\nAsk first."}))
    local.relations("undo", relation_id=pair.id)
    assert local.get(entry_id).content == "# A\n\nPort is 2.\n\nAsk first."
