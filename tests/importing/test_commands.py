"""The `import` and `export` commands."""

import gzip
import json

import pytest

from rickhouse.cli.export_command import export_entries
from rickhouse.cli.import_command import import_entries
from rickhouse.domain.errors import InvalidParamsError
from tests.importing.helpers import import_path, write_files
from tests.support.servers import run_cli


def test_invalid_stdin_line_exits_1_and_valid_lines_load(local, home):
    lines = '{"id": "a", "content": "Soup."}\n{oops\n\n{"tags": []}\n{"id": "b", "content": "Redis."}\n'
    result = run_cli(home, "import", "-", stdin=lines, status=1)
    first, second = result.stderr.splitlines()
    assert first.startswith("error: line 2: is not valid JSON")
    assert second == "error: line 4: content is required."
    assert result.stdout == "Entries: 2 failed, 2 created.\n"
    assert {entry.id for entry in local.list().entries} == {"a", "b"}


def test_warning_exits_0(local, home, notes_directory):
    import_path(local, write_files(notes_directory, {"gone.md": "Soup."}))
    (notes_directory / "gone.md").unlink()
    result = run_cli(
        home,
        "import",
        write_files(notes_directory, {"a.md": "---\ntitle: A\na: [\n---\nText."}),
        "--prune",
        "--json",
    )
    assert result.stderr.startswith("warning: a.md: unparsable front matter")
    assert json.loads(result.stdout) == {
        "entries": {"created": 1},
        "left_out": {},
        "relations": {},
        "dangling_links": 0,
        "archived": 1,
        "missing": [],
        "differing_notes": 0,
        "unsearchable_columns": [],
        "suggested_options": None,
    }


def test_export_to_stdout_or_gzip_round_trips(local, home, notes_directory, tmp_path):
    import_path(local, write_files(notes_directory, {"a.md": "Café, see [[b]].", "b.md": "Redis."}))
    local.settle()
    gzip_path = tmp_path / "backup.jsonl.gz"
    run_cli(home, "export", gzip_path)
    stdout = run_cli(home, "export").stdout
    assert gzip.decompress(gzip_path.read_bytes()).decode() == stdout
    assert [json.loads(line) for line in stdout.splitlines()] == list(local.export())
    assert (
        run_cli(tmp_path / "copy", "import", gzip_path).stdout == "Entries: 2 created.\nLinks: 1 created.\n"
    )


@pytest.mark.parametrize(
    ("name", "expected_message"),
    [("a.csv", "is JSON Lines"), ("a.txt", "is JSON Lines"), ("missing/a.jsonl", "does not exist")],
)
def test_export_rejects_invalid_output_path(tmp_path, name, expected_message):
    with pytest.raises(InvalidParamsError, match=expected_message):
        export_entries(str(tmp_path / name))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["a.md", "a.jsonl"])
def test_prune_requires_directory(tmp_path, name):
    with pytest.raises(InvalidParamsError, match="require a directory"):
        import_entries(str(write_files(tmp_path, {name: '{"content": "a"}'}) / name), prune=True)


def test_duplicate_line_counts_as_created_once(home):
    result = run_cli(home, "import", "-", stdin='{"content": "The office closes at six."}\n' * 3)
    assert result.stdout == "Entries: 1 created, 2 unchanged.\n"


def test_collection_filter_accepts_any_directory_path_or_name(local, home, notes_directory, monkeypatch):
    import_path(local, write_files(notes_directory, {"a.md": "Soup."}))
    local.import_batch(entries=[{"content": "Stew.", "collection": "named"}])
    monkeypatch.chdir(notes_directory.parent)
    (notes_directory.parent / "named").mkdir()
    for collection in (notes_directory.name, f"./{notes_directory.name}/", str(notes_directory), "named"):
        assert (
            json.loads(run_cli(home, "list", "--collection", collection, "--json").stdout)["total_count"] == 1
        )


def test_import_of_nothing_exits_1(home):
    result = run_cli(home, "import", "-", stdin="[]", status=1)
    assert result.stderr == "error: standard input: nothing was imported.\n"
