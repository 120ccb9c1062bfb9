"""The `rollback` command, run as a subprocess."""

import os
import pty
import subprocess

import pytest

from tests.support.profiles import create_scoped_client
from tests.support.servers import RICKHOUSE, build_environment, run_cli

pytestmark = pytest.mark.slow
ARGUMENTS = ("rollback", "--writer", "bot", "--since", "1h")


def run_on_terminal(home, answer):
    """Run `rollback` with a pseudo-terminal as standard input, and return its exit status."""
    controller, terminal = pty.openpty()
    try:
        os.write(controller, f"{answer}\n".encode())
        environment = build_environment(home)
        return subprocess.run([RICKHOUSE, *ARGUMENTS], stdin=terminal, env=environment).returncode
    finally:
        os.close(controller)
        os.close(terminal)


def test_rollback_shows_plan_and_requires_confirmation(home, local):
    local.import_batch(entries=[{"id": "a", "content": "Wait 30 seconds.", "project": "web"}])
    assert "bot has written nothing" in run_cli(home, *ARGUMENTS, status=1).stderr
    create_scoped_client(local, "web").update("a", content="Wait 60 seconds.")

    assert "-Wait 60 seconds.\n      +Wait 30 seconds." in run_cli(home, *ARGUMENTS, "--dry-run").stdout
    assert "Add --yes" in run_cli(home, *ARGUMENTS, stdin="y\n", status=1).stderr
    assert (run_on_terminal(home, "n"), local.get("a").version) == (130, 2)
    assert (run_on_terminal(home, "y"), local.get("a").content) == (0, "Wait 30 seconds.")

    run_cli(home, "revert", "a", "--undo-version", 3)
    assert local.get("a").content == "Wait 60 seconds."


def test_note_matches_its_file_after_rollback(home, local, tmp_path):
    (notes_directory := tmp_path / "notes").mkdir()
    (note_path := notes_directory / "limits.md").write_text("# Limits\n\nWait 30 seconds.\n\nRetry twice.\n")
    run_cli(home, "import", notes_directory, "--project", "web")
    [entry_id] = [entry["id"] for entry in local.call("list")["entries"]]
    bot = create_scoped_client(local, "web")
    bot.update(entry_id, content=bot.get(entry_id).content.replace("30", "60"), metadata={"spam": True})
    note_path.write_text(note_path.read_text().replace("twice", "once"))
    run_cli(home, "import", notes_directory)

    run_cli(home, *ARGUMENTS, "--yes")
    entry = local.get(entry_id)
    assert (entry.content.strip(), entry.source_differs) == (note_path.read_text().strip(), False)
    assert (entry.metadata["path"], "spam" in entry.metadata) == ("limits.md", False)
    run_cli(home, "import", notes_directory)
    assert local.get(entry_id).version == entry.version


def test_rollback_exits_with_status_3_if_change_is_skipped(home, local):
    create_scoped_client(local, "web").import_batch(entries=[{"id": "a; b", "content": "Otters."}])
    local.update("a; b", content="Seals.")
    output = run_cli(home, *ARGUMENTS, "--yes", status=3).stdout
    assert "rickhouse history -- 'a; b'" in output
    assert "Applied 0 changes; 1 not undone." in output
