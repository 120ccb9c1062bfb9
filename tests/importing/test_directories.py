"""Importing directories that are moved, tracked by git, or watched."""

import json
import os
import shutil
import subprocess

import pytest
from tenacity import Retrying, stop_after_delay, wait_fixed

from benchmarks.processes import McpServer
from tests.importing.helpers import get_entries_by_path, get_note_links, import_path, write_files
from tests.support.servers import RICKHOUSE, build_environment, run_cli

ROTA = "# Rota\n\nThe on-call week starts on Monday.\n\nWhoever hands over writes down the open incidents."
NOTES = {
    "ops/rota.md": ROTA,
    "ops/storms.md": "The duty captain cancels sailings.",
    "start.md": "Read [the rota](ops/rota.md) first.",
}


def run_git(directory, *arguments, day="2020-01-01", author="first"):
    variables = {
        f"GIT_{role}_{suffix}": value
        for role in ("AUTHOR", "COMMITTER")
        for suffix, value in (("DATE", f"{day}T12:00:00Z"), ("NAME", author), ("EMAIL", "a@example.com"))
    }
    subprocess.run(
        ["git", *map(str, arguments)],
        cwd=directory,
        env=os.environ | variables,
        check=True,
        capture_output=True,
    )


def commit_files(directory, files, **commit_options):
    write_files(directory, files)
    for arguments in (["init"], ["add", "-A"], ["commit", "-m", "Change"]):
        run_git(directory, *arguments, **commit_options)
    return directory


def get_ids(store):
    return {entry.id for entry in store.list(output_mode="ids", status="any").entries}


def test_renamed_note_keeps_id_edits_and_links(local, notes_directory):
    import_path(local, write_files(notes_directory, NOTES))
    id_ = get_entries_by_path(local)["ops/rota.md"].id
    local.update(id_, tags=["checked"])
    (notes_directory / "ops/rota.md").unlink()
    import_path(
        local, write_files(notes_directory, {"on-call.md": ROTA.replace("Monday", "Friday")}), prune=True
    )
    moved = get_entries_by_path(local)["on-call.md"]
    assert (moved.id, moved.tags, "Friday" in moved.content, len(get_ids(local))) == (
        id_,
        ["checked"],
        True,
        3,
    )
    assert get_note_links(local) == {("start.md", "link", "on-call.md")}
    import_path(local, write_files(notes_directory, {"ops/rota.md": "Jazz in June."}))
    assert get_entries_by_path(local)["on-call.md"] == moved
    assert get_note_links(local) == {("start.md", "link", "ops/rota.md")}


@pytest.mark.parametrize("scenario", ["moved", "copied", "subdirectory", "moved subdirectory", "file"])
def test_same_notes_at_another_path_are_not_duplicated(local, notes_directory, tmp_path, scenario):
    import_path(local, write_files(notes_directory, NOTES))
    before, directory = get_ids(local), notes_directory
    if scenario.startswith(("moved", "copied")):
        directory = (shutil.copytree if scenario == "copied" else shutil.move)(
            notes_directory, tmp_path / "elsewhere"
        )
    subpath = {"subdirectory": "ops", "file": "ops/rota.md"}.get(scenario.split()[-1], "")
    report = import_path(local, directory / subpath, prune=scenario != "file")
    assert (get_ids(local), set(report.entries), report.archived) == (before, {"unchanged"}, 0)


def test_parent_import_reuses_entries_of_imported_subdirectory(local, notes_directory):
    import_path(local, write_files(notes_directory, NOTES) / "ops")
    before = get_ids(local)
    import_path(local, notes_directory)
    assert (get_entries_by_path(local).keys(), len(get_ids(local) - before)) == (NOTES.keys(), 1)


def test_directories_from_same_template_are_separate_collections(local, notes_directory, tmp_path):
    import_path(local, write_files(notes_directory, NOTES))
    import_path(local, write_files(tmp_path / "other", NOTES | {"start.md": "Jazz in June."}), prune=True)
    assert local.list().total_count == 6


def test_git_dates_and_authors_follow_rename(local, notes_directory):
    commit_files(
        notes_directory, NOTES | {"annotated.md": "---\nauthor: named\ndate: 2019-05-05\n---\nText."}
    )
    commit_files(notes_directory, {"ops/rota.md": f"{ROTA} Always."}, day="2021-01-01", author="second")
    run_git(notes_directory, "mv", "ops/rota.md", "rota.md")
    import_path(local, commit_files(notes_directory, {}, day="2022-01-01", author="third"))
    rota, annotated = (get_entries_by_path(local)[path] for path in ("rota.md", "annotated.md"))
    assert (rota.author, rota.created_at.year, rota.updated_at.year) == ("first", 2020, 2021)
    assert (annotated.author, annotated.created_at.year) == ("named", 2019)


def test_commit_older_than_last_import_is_applied(local, notes_directory):
    import_path(local, write_files(commit_files(notes_directory, NOTES), {"start.md": "A draft."}))
    import_path(local, commit_files(notes_directory, {"start.md": "Start here."}, day="2020-02-02"))
    assert get_entries_by_path(local)["start.md"].content == "Start here."
    assert local.history(get_entries_by_path(local)["start.md"].id).revisions[0].fields == {}


def test_stale_clone_reverts_nothing(local, notes_directory, tmp_path):
    run_git(tmp_path, "clone", commit_files(notes_directory, NOTES), "clone")
    import_path(
        local,
        commit_files(
            notes_directory, {"ops/storms.md": "We sail in any weather.", "new.md": "Jazz."}, day="2021-01-01"
        ),
    )
    before, diagnostics = get_entries_by_path(local), []
    import_path(local, tmp_path / "clone", prune=True, on_diagnostic=diagnostics.append)
    assert (get_entries_by_path(local), [diagnostic.location for diagnostic in diagnostics]) == (
        before,
        ["ops/storms.md"],
    )


def test_skipped_files_are_counted_and_dry_run_writes_nothing(local, home, notes_directory):
    files = {
        ".gitignore": "secret*\n",
        "ops/.gitignore": "!secret-rota.md",
        "ops/secret-rota.md": "Open.",
        "ops/secrets.txt": "hunter2",
        "a.png": "",
    }
    write_files(notes_directory, NOTES | files)
    options = ["import", notes_directory, "--exclude", "start.md", "--tag", "a,b", "--json"]
    dry_run_report = json.loads(run_cli(home, *options, "--dry-run").stdout)
    assert (dry_run_report["entries"], dry_run_report["left_out"]) == (
        {"created": 3},
        {"in .gitignore": 1, "excluded": 1, "not notes": 1},
    )
    assert not get_ids(local)
    assert json.loads(run_cli(home, *options).stdout) == dry_run_report
    assert local.list(tags=["a", "b"]).total_count == 3


def test_watched_directory_is_reimported_on_change(home, notes_directory):
    with McpServer(
        [RICKHOUSE, "mcp", "--watch", write_files(notes_directory, NOTES)], build_environment(home)
    ) as server:
        for text in (NOTES["ops/storms.md"], "We sail in any weather."):
            write_files(notes_directory, {"ops/storms.md": text})
            for attempt in Retrying(stop=stop_after_delay(60), wait=wait_fixed(0.1), reraise=True):
                with attempt:
                    assert text in json.dumps(server.call("search", query=text))


@pytest.mark.parametrize("in_git", [False, True])
def test_similar_sibling_directories_are_separate_collections(local, notes_directory, in_git):
    template = {f"{name}.md": f"All about {name}." for name in "abcdefghi"}
    files = {
        f"{client}/{path}": text
        for client in ("one", "two")
        for path, text in (template | {"client.md": client}).items()
    }
    (commit_files if in_git else write_files)(notes_directory, files)
    assert [
        import_path(local, notes_directory / client, prune=True).entries for client in ("one", "two")
    ] == [{"created": 10}] * 2


def test_copy_creates_entry_while_old_path_exists(local, notes_directory):
    import_path(local, write_files(notes_directory, NOTES))
    before = get_entries_by_path(local)["ops/rota.md"].id
    import_path(local, write_files(notes_directory, {"old.md": ROTA, "ops/rota.md": "Jazz in June."}))
    assert (get_entries_by_path(local)["ops/rota.md"].id, len(get_ids(local))) == (before, 4)


def test_note_overwritten_by_rename_is_pruned(local, notes_directory):
    import_path(local, write_files(notes_directory, NOTES))
    (notes_directory / "ops/rota.md").rename(notes_directory / "start.md")
    assert (import_path(local, notes_directory, prune=True).archived, local.list().total_count) == (1, 2)


def test_uncommitted_changes_survive_import_from_another_clone(local, notes_directory, tmp_path):
    run_git(tmp_path, "clone", commit_files(notes_directory, NOTES), "clone")
    import_path(local, write_files(notes_directory, {"draft.md": "Jazz.", "start.md": "Begin here."}))
    before = get_entries_by_path(local)
    import_path(local, tmp_path / "clone", prune=True)
    assert get_entries_by_path(local) == before


def test_subdirectory_import_applies_parent_gitignore(local, notes_directory):
    write_files(notes_directory, NOTES | {".gitignore": "storms.md"})
    assert import_path(local, notes_directory / "ops").entries == {"created": 1}
