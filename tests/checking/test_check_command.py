"""The command's formats, exit statuses and side effects."""

import json
import shlex
from pathlib import Path

import pytest
import yaml

from rickhouse.domain.errors import InvalidParamsError
from tests.support.servers import run_cli

PAGES = {
    "docs/a,b 1.md": "# Uploads\n\nThe upload quota is 10% of the \x1b[2J disk.\n",
    "docs/c.md": "# Storage\n\nThe upload quota is 25% of the \x1b[2J disk.\n\n[a](missing.md)\n",
}


@pytest.fixture
def run_command(repository, home):
    def run(*arguments, status, **variables):
        cache_option = "--cache-dir", repository.cache_directory
        return run_cli(home, "check", *arguments, *cache_option, status=status, **variables)

    return run


def read_file_states(directory):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in directory.rglob("*")}


def test_formats_and_side_effects(repository, run_command, home, monkeypatch):
    repository.commit_files({})
    repository.write_files(PAGES)
    monkeypatch.chdir("docs")
    states = read_file_states(repository.directory)

    def read_output(output_format):
        return run_command("--base", "main", "--format", output_format, status=1).stdout

    text = read_output("text")
    assert text.startswith("a,b 1.md:3: conflict: Conflicts with c.md:3.\n")
    assert text.endswith("2 findings in 2 files.\n")

    keys = "kind", "path", "line", "other_path", "other_line"
    assert [[finding[key] for key in keys] for finding in json.loads(read_output("json"))["findings"]] == [
        ["conflict", "a,b 1.md", 3, "c.md", 3],
        ["broken_link", "c.md", 5, "missing.md", None],
    ]

    annotation, _ = read_output("github").splitlines()
    assert annotation.startswith("::error file=docs/a%2Cb 1.md,line=3,title=Conflicting statements::")
    assert "docs/c.md:3.%0Ahere:  The upload quota is 10%25 of" in annotation
    assert "\x1b" not in text + annotation

    [run] = json.loads(read_output("sarif"))["runs"]
    result = run["results"][0]
    locations = [item["physicalLocation"] for item in result["locations"] + result["relatedLocations"]]
    assert [(item["artifactLocation"]["uri"], item["region"]["startLine"]) for item in locations] == [
        ("docs/a%2Cb%201.md", 3),
        ("docs/c.md", 3),
    ]
    assert result["ruleId"] in [rule["id"] for rule in run["tool"]["driver"]["rules"]]

    assert read_file_states(repository.directory) == states
    assert not home.exists()


def test_hook_command_passes_in_the_environment_of_a_hook(repository, run_command):
    [hook] = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
    repository.commit_files(PAGES)
    arguments = shlex.split(hook["entry"])[2:]
    result = run_command(*arguments, "docs", status=0, GIT_DIR=".git", GIT_INDEX_FILE=".git/index")
    assert result.stdout == "0 findings in 2 files.\n"


@pytest.mark.parametrize(
    ("arguments", "variables", "expected"),
    [
        (["missing"], {}, "path: missing does not exist"),
        (["--base", "missing"], {}, "base: 'missing' is not a commit"),
        ([], {"RICKHOUSE_JUDGE": "docs"}, "model docs"),
        ([], {"RICKHOUSE_MODEL": "docs"}, "docs"),
    ],
)
def test_error_exits_with_2(repository, run_command, arguments, variables, expected):
    repository.commit_files(PAGES)
    result = run_command(*arguments, "--format", "json", status=2, **variables)
    assert expected in result.stderr
    assert json.loads(result.stdout)["error"]


@pytest.mark.parametrize(
    ("files", "options", "expected"),
    [
        ({"a.md": b"\xff"}, {}, r"a\.md .*--exclude"),
        ({"a.md": "\n<!-- rickhouse-ignore conflcit -->"}, {}, r"a\.md:2: 'conflcit' is not a kind"),
        ({}, {"kinds": ["typo"]}, "kinds: 'typo'"),
        ({}, {"base": "--all"}, "is not a commit"),
    ],
)
def test_invalid_input_is_named(repository, files, options, expected):
    repository.commit_files(files)
    with pytest.raises(InvalidParamsError, match=expected):
        repository.run_check(**options)
    assert repository.list_findings(exclude=["a.*"]) == []


def test_base_without_a_common_ancestor_is_an_error(repository):
    repository.commit_files({"a.md": ""})
    repository.run_git("switch", "--orphan", "other")
    repository.commit_files({"b.md": ""})
    with pytest.raises(InvalidParamsError, match="--unshallow"):
        repository.run_check(base="main")
