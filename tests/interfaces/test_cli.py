"""The command line, run as a subprocess."""

import gzip
import json
import os
import stat
import subprocess

import pytest

from rickhouse import Rickhouse
from tests.support.servers import RICKHOUSE, build_environment, run_cli

pytestmark = pytest.mark.slow
OLD, NEW = "The upload limit is 30 megabytes.", "The upload limit is 60 megabytes."


def add_entry(home, text, *options):
    return json.loads(run_cli(home, "add", text, "--json", *options).stdout)["entry_id"]


def test_add_review_undo_and_search_workflow(home):
    assert run_cli(home, "search", "anything").stdout.startswith("The store is empty.")
    old_id = add_entry(home, OLD, "-t", "Limits", "-p", "files")
    assert "30 → 60" in run_cli(home, "add", "-", "-p", "files", stdin=NEW).stdout
    assert "merge:" in run_cli(home, "similar", "The upload limit is 90 megabytes.").stdout

    assert "30 → 60" in run_cli(home, "review", stdin="what\nx\n").stdout
    pair_id = run_cli(home, "review", "--decided").stdout.split("--undo ")[1].split()[0]
    run_cli(home, "review", "--undo", pair_id)
    assert "Decided on 1 pair" in run_cli(home, "review", stdin="s\n").stdout
    assert "Nothing to review" in run_cli(home, "review").stdout
    [result] = json.loads(run_cli(home, "search", "how", "big", "can", "a", "file", "be", "--json").stdout)[
        "results"
    ]
    assert (result["entry"]["title"], "similarity" in result) == (NEW, True)
    assert f"supersedes: {OLD}  ({old_id})" in run_cli(home, "get", result["entry"]["id"]).stdout
    assert OLD in run_cli(home, "list", "--status", "archived", "--tag", "limits").stdout


def test_link_hop_update_export_and_erase(home, tmp_path):
    first, second = add_entry(home, OLD, "-t", "start"), add_entry(home, "Jazz in June.")
    run_cli(home, "link", first, second, "--type", "blocks")
    assert "↳ blocks" in run_cli(home, "search", "uploads", "-t", "start", "--hops", "1").stdout
    run_cli(home, "update", second, "--status", "archived")
    run_cli(home, "export", path := tmp_path / "all.jsonl.gz")
    assert gzip.decompress(path.read_bytes()).decode() == run_cli(home, "export").stdout
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    run_cli(home, "link", first, second, "--type", "blocks", "--remove")
    run_cli(home, "erase", second)
    assert "Reindexed 1 entry" in run_cli(home, "reindex").stdout
    assert json.loads(run_cli(home, "status", "--json").stdout)["store"]["entry_count"] == 1


@pytest.mark.parametrize(
    ("arguments", "variables", "status", "message_contains"),
    [
        (["get", "missing"], {}, 1, "does not exist"),
        (["search", "x", "--type", "note"], {}, 1, "inbox"),
        (["search"], {}, 2, "QUERY"),
        (["export", "/no/such/directory/out.jsonl"], {}, 1, "does not exist"),
        (["list"], {"RICKHOUSE_DAILY_BUDGET": "lots"}, 1, "RICKHOUSE_DAILY_BUDGET"),
        (["serve", "--no-token", "--host", "kb.test"], {}, 1, "loopback"),
    ],
)
def test_error_output_is_one_line(home, local, arguments, variables, status, message_contains):
    result = run_cli(home, *arguments, status=status, **variables)
    [line] = result.stderr.splitlines()
    assert (line.startswith("error: "), message_contains in line, result.stdout) == (True, True, "")


def test_escape_codes_and_markup_are_printed_as_text(home):
    entry_id = add_entry(home, "[red]Alert[/red] \x1b]0;owned\x07 \x1b[2J :smile:")
    for command in (["get", entry_id], ["search", "alert"], ["list"]):
        output = run_cli(home, *command).stdout
        assert "\x1b" not in output
        assert "[red]Alert[/red]" in output


def test_token_create_list_and_revoke(home):
    assert run_cli(home, "token", "create", "ci", "--role", "read").stdout.startswith("rh_")
    assert run_cli(home, "token", "list").stdout.startswith("ci  read  all projects")
    run_cli(home, "token", "create", "hr", "-p", "hr", "-p", "pay", "--no-project", "--expires", "2999-01-01")
    line = run_cli(home, "token", "list").stdout.splitlines()[1]
    assert line.startswith("hr  write  hr, pay, (no project)")
    assert line.endswith("expires 2999-01-01 23:59 UTC")
    for invalid_options in (["--expires", "soon"], ["--expires", "2001-01-01"], ["--project", ""]):
        run_cli(home, "token", "create", "bad", *invalid_options, status=1)
    run_cli(home, "token", "revoke", "ci")
    run_cli(home, "token", "revoke", "ci", status=1)


def test_demo_prints_examples_and_creates_no_store(home):
    output = run_cli(home, "demo").stdout
    assert all(
        expected in output
        for expected in ("Dogs travel free", "↳ citation", "Boarding scans are kept for 30 days.")
    )
    assert not home.exists()


def test_preview_keeps_first_sentence_that_starts_with_title(home):
    run_cli(home, "add", "Backups run nightly.", "--title", "Backups")
    assert "Backups run nightly." in run_cli(home, "list").stdout


def test_read_commands_create_no_store(home):
    for command in (["search", "x"], ["similar", "x"], ["list"], ["status"], ["review"], ["token", "list"]):
        run_cli(home, *command)
    for command in (["export"], ["get", "x"], ["update", "x", "y"], ["erase", "x"], ["reindex"]):
        assert f"no store at {home}" in run_cli(home, *command, status=1).stderr
    assert not home.exists()


def test_export_of_missing_or_empty_store_keeps_backup(home, tmp_path):
    (backup := tmp_path / "backup.jsonl").write_text(OLD)
    assert "no store" in run_cli(home, "export", backup, status=1).stderr
    run_cli(home, "token", "create", "first")
    assert run_cli(home, "export", backup, status=1).stderr.startswith("error: The store is empty,")
    assert backup.read_text() == OLD


def test_read_only_directory_supports_export_and_search(home):
    add_entry(home, OLD)
    expected, files = run_cli(home, "export").stdout, set(home.rglob("*"))
    for path in (*files, home):
        path.chmod(0o500)
    # Root bypasses file permissions unless it drops CAP_DAC_OVERRIDE.
    launcher = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-all"] if os.geteuid() == 0 else []

    def run_unprivileged(*arguments):
        command = [*launcher, RICKHOUSE, *arguments]
        return subprocess.run(command, env=build_environment(home), capture_output=True, text=True)

    assert (run_unprivileged("export").stdout, OLD in run_unprivileged("search", "uploads").stdout) == (
        expected,
        True,
    )
    assert run_unprivileged("add", NEW).returncode == 1
    assert set(home.rglob("*")) == files


def test_unencodable_characters_are_escaped(home):
    add_entry(home, "Crème brûlée 🍮")
    assert r"Cr\xe8me" in run_cli(home, "search", "dessert", PYTHONIOENCODING="ascii").stdout


def test_whitespace_difference_is_visible(home):
    add_entry(home, "a:\n  b: 1\n  c: 2")
    assert "1↵··c → 1↵c" in run_cli(home, "add", "a:\n  b: 1\nc: 2").stdout


def test_history_and_revert(home):
    entry_id = add_entry(home, OLD, "-p", "files")
    run_cli(home, "update", entry_id, NEW, "--clear", "project", "--expected-version", "1")
    assert "version 2" in run_cli(home, "update", entry_id, "x", "--expected-version", "1", status=1).stderr
    output = run_cli(home, "history", entry_id).stdout
    assert all(expected in output for expected in ("update via cli", "30 → 60", "project: files → (nothing)"))
    assert OLD in run_cli(home, "get", entry_id, "--version", "1").stdout
    assert "version 3" in run_cli(home, "revert", entry_id).stdout
    assert "revert to 1" in run_cli(home, "history", "--since", "2020-01-01", "-p", "files").stdout
    output = run_cli(home, "history", "--author", "bot").stdout
    assert output.startswith("No revisions match author='bot'.\n")
    assert "--writer" in output


def test_search_prints_file_and_line(home, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    (notes / "limits.md").write_text(f"---\ntags: [a, b]\n---\n\n{OLD}\n")
    run_cli(home, "import", notes)
    assert "limits.md:5 " in run_cli(home, "search", "uploads", "--tag", "a,b").stdout


@pytest.mark.parametrize(
    ("arguments", "unused"),
    [
        (["--help"], {"pydantic", "numpy", "sqlite3"}),
        (["list"], {"faiss", "onnxruntime", "tokenizers"}),
        (["search", "cache"], {"asyncio", "httpx2", "markdown_it", "mcp", "rapidfuzz", "yaml"}),
    ],
)
def test_command_imports_no_unused_library(home, local, arguments, unused):
    local.store("The cache evicts keys.", entry_type="inbox", author="ada")
    local.close()

    report = run_cli(home, *arguments, PYTHONPROFILEIMPORTTIME="1").stderr

    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "typer" in imported
    assert not imported & unused


def test_usage_error_is_json_with_json_option(home):
    result = run_cli(home, "search", "x", "--limit", "many", "--json", status=2)
    assert json.loads(result.stdout)["code"] == "INVALID_PARAMS"


def test_review_prints_reasoning_as_plain_text(tmp_path):
    with Rickhouse.open(tmp_path, judge="off") as store:
        store.import_batch(
            entries=[{"id": f"s{n}", "content": f"Scans are kept for {n} days."} for n in (30, 90)]
        )
        responses = [{"entry_id": "s30", "is_conflict": True, "reasoning": "[bold]Two\nperiods.\x1b[2J"}]
        store.find_similar(source_entry_id="s90", conflict_check=True, llm_responses=responses)
    output = run_cli(tmp_path, "review", "--no-wait", stdin="x\n", RICKHOUSE_JUDGE="off").stdout
    expected = "Confirmed by a caller: [bold]Two periods.\N{REPLACEMENT CHARACTER}[2J"
    assert expected in output
    assert expected in run_cli(tmp_path, "review", "--decided").stdout


def test_dates_are_read_and_shown_in_local_timezone(home):
    with Rickhouse.open(home) as store:
        store.import_batch(
            entries=[
                {"content": "Evening release.", "created_at": "2026-07-09T21:30:00-07:00"},
                {"content": "Daily note.", "created_at": "2026-07-09"},
                {"content": "Next daily note.", "created_at": "2026-07-10"},
            ]
        )
    # The second zone has no IANA name, so the CLI sends its offset.
    for timezone in ("America/Los_Angeles", "XYZ7"):
        output = run_cli(home, "list", "--from", "2026-07-09", "--to", "2026-07-09", TZ=timezone).stdout
        assert (output.count("2026-07-09"), "2 of 2 entries" in output) == (2, True)
    assert "0 of 0 entries" in run_cli(home, "list", "--as-of", "2020-01-01").stdout


def test_reads_show_disputes_and_weak_matches(home):
    old_id, new_id = add_entry(home, OLD), add_entry(home, NEW, "--author", "ravi")
    with Rickhouse.open(home) as store:
        store.settle()
    for command in (["search", "upload limit"], ["similar", OLD], ["list"], ["get", old_id]):
        output = run_cli(home, *command).stdout
        assert f"disputed by: {NEW}\n        {new_id} · ravi · 20" in output
    assert "may have no answer" not in run_cli(home, "search", "upload limit").stdout
    assert "may have no answer" in run_cli(home, "search", "who painted the Sistine Chapel").stdout
