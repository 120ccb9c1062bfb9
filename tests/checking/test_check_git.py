"""Which files and which merge base git supplies."""

import pytest

from rickhouse.domain.errors import InvalidParamsError

BROKEN_LINK = "[a](missing.md)\n"


def list_paths(repository, path=".", **options):
    return [finding.path for finding in repository.run_check(path, kinds=["broken_link"], **options).findings]


def test_git_decides_which_files_are_ignored(repository):
    names = "build/tracked.md", "build/ignored.md", "output/a.md", "nested/a.md"
    repository.write_files(dict.fromkeys(names, BROKEN_LINK) | {".gitignore": "build/\noutput/\n"})
    repository.run_git("add", "--force", "build/tracked.md")
    repository.run_git("init", "nested")
    assert list_paths(repository) == ["build/tracked.md", "nested/a.md"]
    assert list_paths(repository, "output") == ["output/a.md"]


def test_tracked_treats_untracked_files_as_absent(repository):
    repository.commit_files({"a.md": "", "images/old.png": b""})
    repository.write_files(
        {"a.md": "[a](new.md) ![b](new.png) [c](images)", "new.md": BROKEN_LINK, "new.png": b""}
    )
    assert list_paths(repository, base="HEAD") == ["new.md"]
    assert list_paths(repository, base="HEAD", tracked=True) == ["a.md", "a.md"]


def test_tracked_reads_the_index_of_the_hook(repository, monkeypatch):
    repository.commit_files({"docs/a.md": ""})
    repository.run_git("read-tree", "--index-output=.git/temporary-index", "HEAD")
    repository.write_files({"docs/a.md": "[a](new.md)", "docs/new.md": ""})
    repository.run_git("add", "--all")
    assert list_paths(repository, "docs", tracked=True) == []
    monkeypatch.setenv("GIT_INDEX_FILE", ".git/temporary-index")
    assert list_paths(repository, "docs", tracked=True) == ["docs/a.md"]


def test_renamed_root_reports_only_the_links_that_the_move_broke(repository):
    repository.commit_files({"docs/a.md": BROKEN_LINK, "docs/b.md": "[a](../site/c.md)", "site/c.md": ""})
    repository.run_git("mv", "docs", "site/manual")
    assert list_paths(repository, "site/manual", base="HEAD") == ["site/manual/b.md"]


def test_null_object_id_makes_every_file_new(repository):
    repository.commit_files({"a.md": BROKEN_LINK})
    assert list_paths(repository, base="0" * 40) == ["a.md"]


def test_suppression_error_has_the_relative_path_and_the_reason_syntax(repository):
    repository.write_files({"docs/a.md": "\n<!-- rickhouse-ignore because it is generated -->"})
    with pytest.raises(InvalidParamsError, match=r"^docs/a\.md:2: .*reason needs a colon"):
        list_paths(repository, "docs")
