"""Which changes make the watcher import again, and how it handles errors."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from rickhouse.importing import watcher
from tests.support.servers import wait_until


@pytest.fixture(autouse=True)
def short_intervals(monkeypatch):
    for name, seconds in {"_POLL_SECONDS": 0.02, "_DEBOUNCE_SECONDS": 0.02, "_RETRY_SECONDS": 0.1}.items():
        monkeypatch.setattr(watcher, name, seconds)
    monkeypatch.setattr(watcher, "_IDLE_RATIO", 0)


@contextmanager
def record_loads(note, directory=None):
    """Watch `directory`, and yield a list of the text of `note` at each import."""
    note.parent.mkdir(parents=True, exist_ok=True)
    note.write_text("initial")
    texts = []
    with watcher.watch_in_background(directory or note.parent, lambda: texts.append(note.read_text())):
        wait_until(lambda: texts)
        yield texts


def assert_saves_are_imported(note, texts):
    for text in ("first", "other"):
        note.write_text(text)
        wait_until(lambda text=text: texts[-1] == text)


def test_recreated_directory_is_still_watched(notes_directory):
    with record_loads(notes_directory / "a.md") as texts:
        shutil.rmtree(notes_directory)
        time.sleep(0.6)
        notes_directory.mkdir()
        assert_saves_are_imported(notes_directory / "a.md", texts)


def test_non_utf8_file_name_does_not_stop_watcher(notes_directory):
    with record_loads(notes_directory / "a.md") as texts:
        (notes_directory / os.fsdecode(b"caf\xe9.md")).write_text("Latin-1")
        assert_saves_are_imported(notes_directory / "a.md", texts)


def test_unreadable_subdirectory_does_not_hide_siblings(notes_directory, monkeypatch):
    scandir, unreadable = os.scandir, {notes_directory / "a", notes_directory / "z"}

    # Permission bits do not apply to root, which runs the tests in a container.
    def scan_unless_unreadable(path):
        if Path(path) in unreadable:
            raise PermissionError
        return scandir(path)

    for directory in unreadable:
        directory.mkdir(parents=True)
        (directory / "note.md").write_text("text")
    with monkeypatch.context() as patch, record_loads(notes_directory / "m/a.md", notes_directory) as texts:
        patch.setattr(os, "scandir", scan_unless_unreadable)
        assert_saves_are_imported(notes_directory / "m/a.md", texts)
        time.sleep(0.3)
        load_count = len(texts)
        unreadable.clear()
        wait_until(lambda: len(texts) > load_count)


@pytest.mark.parametrize("path", ["node_modules/notes/a.md", ".git/notes/a.md", "notes/__pycache__/a.md"])
def test_watcher_ignores_only_paths_that_import_skips(tmp_path, path):
    with record_loads(tmp_path / path, tmp_path / path.partition("notes")[0] / "notes") as texts:
        assert_saves_are_imported(tmp_path / path, texts)


def test_hidden_directories_and_other_files_trigger_no_import(notes_directory):
    with record_loads(notes_directory / "a.md") as texts:
        for name in (".obsidian/a.md", "node_modules/a.md", "logs/server.log"):
            (notes_directory / name).parent.mkdir()
            (notes_directory / name).write_text("text")
        time.sleep(0.6)
        assert texts == ["initial"]


def test_commit_or_branch_switch_triggers_import(notes_directory):
    def run_git(*arguments):
        identity = ("-c", "user.name=A", "-c", "user.email=a@example.com")
        subprocess.run(["git", *identity, *arguments], cwd=notes_directory, check=True, capture_output=True)

    notes_directory.mkdir()
    run_git("init")
    commit = ("commit", "--allow-empty", "-m", "Edit")
    with record_loads(notes_directory / "notes/a.md") as texts:
        for command in (commit, commit, ("switch", "-c", "earlier", "HEAD~")):
            texts.clear()
            run_git(*command)
            wait_until(lambda: texts)


def test_exception_is_logged_without_message_and_retried(tmp_path, caplog):
    calls = []

    def load():
        calls.append(None)
        if len(calls) == 1:
            raise KeyError("entry text")

    with watcher.watch_in_background(tmp_path, load):
        wait_until(lambda: len(calls) == 2)
    assert "KeyError" in caplog.text
    assert "entry text" not in caplog.text
