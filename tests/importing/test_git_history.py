"""Reading file dates, authors and commits from git."""

import os
import random
import shutil
import subprocess
from itertools import count

import pytest

from rickhouse.importing.notes.git_history import GitFileInfo, GitHistory, read_git_history

TEXT = "".join(f"Line {number} of a note.\n" for number in range(20))


class Repository:
    def __init__(self, path):
        self.path, self._days = path, count(1)

    def run_git(self, *arguments, check=True, **variables):
        identity = ("-c", "user.name=Zoë", "-c", "user.email=zoe@example.com")
        process = subprocess.run(
            ["git", *identity, *arguments],
            cwd=self.path,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            check=check,
        )
        return process.stdout.strip()

    def commit(self, files):
        """A value of None deletes the file. The nth commit is dated n days after the epoch."""
        for name, text in files.items():
            path = self.path / name
            path.parent.mkdir(exist_ok=True)
            path.unlink(missing_ok=True) if text is None else path.write_text(text)
        date = f"@{next(self._days) * 86400} +0000"
        self.run_git("add", "-A")
        self.run_git("commit", "--allow-empty", "-m", "Edit", GIT_AUTHOR_DATE=date, GIT_COMMITTER_DATE=date)
        return self.run_git("rev-parse", "HEAD")

    def create_clone(self, *options):
        self.run_git("config", "uploadpack.allowFilter", "true")
        self.run_git("clone", *options, self.path.as_uri(), "../clone")
        return Repository(self.path.with_name("clone"))

    def get_git_mtimes(self):
        return {path: path.stat().st_mtime_ns for path in (self.path / ".git").rglob("*")}


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    created = Repository(tmp_path / "origin")
    created.path.mkdir()
    created.run_git("init", "-b", "main")
    return created


def test_directory_outside_git_has_default_history(tmp_path, monkeypatch):
    assert read_git_history(tmp_path) == GitHistory()
    monkeypatch.setenv("PATH", "")
    assert read_git_history(tmp_path) == GitHistory()


def test_repository_without_commits_has_no_head(repository):
    assert read_git_history(repository.path) == GitHistory(work_tree=str(repository.path))


def test_linear_history_follows_renames_and_lists_deleted_paths(repository):
    first = repository.commit({"notes/a.md": TEXT, "notes/b.md": "b", "outside.md": "o"})
    repository.commit({"notes/a.md": TEXT + "More.\n"})
    rename = repository.commit({"notes/a.md": None, "notes/cafe\u0301.md": TEXT + "More.\n"})
    deletion = repository.commit({"notes/b.md": None})
    (repository.path / "notes/untracked.md").write_text("u")
    history = read_git_history(repository.path / "notes")
    assert {path: info.commit for path, info in history.files.items()} == {
        "a.md": rename,
        "café.md": rename,
        "b.md": deletion,
    }
    info = history.files["café.md"]
    assert (info.created[:10], info.changed[:10], info.committed) == ("1970-01-02", "1970-01-03", 3 * 86400)
    assert (history.repository, history.head, history.prefix) == (first, deletion, "notes/")
    assert [history.has_ancestor(commit) for commit in (first, deletion, "0" * 40)] == [True, True, False]
    assert [history.has_commit_time(time) for time in (86400, 86401)] == [True, False]


def test_is_modified_compares_work_tree_with_head(repository):
    names = ("edited", "deleted", "staged", "reverted", "touched", "created again")
    repository.commit({f"notes/{name}": name for name in names})
    repository.commit({"notes/created again": None})
    notes = repository.path / "notes"
    for name in ("staged", "reverted"):
        (notes / name).write_text("new")
    repository.run_git("add", "-A")
    for name, text in {"edited": "new", "reverted": "reverted", "created again": "new"}.items():
        (notes / name).write_text(text)
    (notes / "deleted").unlink()
    os.utime(notes / "touched", (1, 1))
    files = read_git_history(notes).files
    assert {name for name in names if not files[name].is_modified} == {"reverted", "touched"}
    assert all((info.changed is None) == info.is_modified for info in files.values())


def test_merge_commit_counts_only_for_files_it_changes(repository):
    first = repository.commit({"conflict": "0", "discarded": "1", "merged": "2"})
    repository.run_git("switch", "-c", "side")
    side = repository.commit({"conflict": "side", "discarded": "side", "merged": "side"})
    repository.run_git("switch", "main")
    repository.commit({"conflict": "main"})
    repository.run_git("merge", "side", check=False)
    merge = repository.commit({"conflict": "resolved", "discarded": "1"})
    files = read_git_history(repository.path).files
    expected = {"conflict": merge, "discarded": first, "merged": side}
    assert {path: info.commit for path, info in files.items()} == expected
    assert {info.created[:10] for info in files.values()} == {"1970-01-02"}


@pytest.mark.parametrize("seed", range(3))
def test_commits_match_git_log_on_random_merges(repository, seed):
    generator, names = random.Random(seed), [f"notes/{letter}" for letter in "abcdef"]
    commits = [repository.commit({"notes/kept": "kept"})]
    for _ in range(25):
        repository.run_git("switch", "--detach", generator.choice(commits[-3:]))
        strategy = generator.choice(["ours", "ort"])
        repository.run_git("merge", "--no-commit", "-s", strategy, generator.choice(commits), check=False)
        edits = {name: generator.choice([None, "x", "y", TEXT]) for name in generator.sample(names, 2)}
        commits.append(repository.commit(edits))
    files = read_git_history(repository.path / "notes").files
    for name in names:
        expected = repository.run_git("log", "-1", "--format=%H", "--", name) or None
        assert files.get(name.removeprefix("notes/"), GitFileInfo()).commit == expected


def test_shallow_clone_has_no_file_info_at_boundary_until_unshallowed(repository):
    first = repository.commit({"old": "0", "new": "1"})
    repository.commit({"boundary": "2"})
    last = repository.commit({"new": "3"})
    clone = repository.create_clone("--depth=2")
    history = read_git_history(clone.path)
    assert (history.is_shallow, history.repository) == (True, None)
    assert history.files["old"] == history.files["boundary"] == GitFileInfo()
    assert (history.files["new"].commit, history.files["new"].created) == (last, None)
    clone.run_git("fetch", "--unshallow")
    assert read_git_history(clone.path).files["old"].commit == first


def test_reading_does_not_write_or_run_configured_programs(repository, tmp_path):
    repository.commit({"a.md": TEXT, "b.md": "b", ".gitattributes": "a.md filter=x=y diff=x\nb.md filter=z"})
    command = f"touch {tmp_path / 'ran'}; cat"
    for key in ("filter.x=y.clean", "filter.z.process", "diff.x.textconv", "diff.external", "core.fsmonitor"):
        repository.run_git("config", key, command)
    repository.run_git("config", "filter.z.required", "true")
    for name in ("a.md", "b.md"):
        os.utime(repository.path / name, (1, 1))
    before = repository.get_git_mtimes()
    history = read_git_history(repository.path)
    assert not history.files["a.md"].is_modified
    assert repository.get_git_mtimes() == before
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("has_remote", [True, False])
def test_partial_clone_is_read_without_fetching(repository, has_remote):
    repository.commit({"a": TEXT, "exact": "exact"})
    repository.commit({"a": None, "b": TEXT + "More.\n", "exact": None, "moved": "exact"})
    clone = repository.create_clone("--filter=blob:none")
    if not has_remote:
        shutil.rmtree(repository.path)
    before = clone.get_git_mtimes()
    files = read_git_history(clone.path).files
    assert (files["moved"].created[:10], files["b"].created[:10]) == ("1970-01-02", "1970-01-03")
    assert clone.get_git_mtimes() == before


def test_treeless_clone_warns_and_does_not_fetch(repository):
    repository.commit({"a": "0"})
    repository.commit({"a": "1"})
    clone = repository.create_clone("--filter=tree:0")
    before = clone.get_git_mtimes()
    history = read_git_history(clone.path)
    assert history.is_unreadable
    assert "--filter=blob:none" in history.warnings[0]
    assert clone.get_git_mtimes() == before


@pytest.mark.parametrize(
    ("variable", "value", "expected"),
    [("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1", "safe.directory"), ("PATH", "", "Install git")],
)
def test_untrusted_owner_or_missing_git_warns(repository, monkeypatch, variable, value, expected):
    repository.commit({"notes/a": "0"})
    monkeypatch.setenv(variable, value)
    history = read_git_history(repository.path / "notes")
    assert (history.is_unreadable, history.files) == (True, {})
    assert expected in history.warnings[0]


@pytest.mark.parametrize("name", ["HEAD", "index", "refs/heads/main"])
def test_corrupt_repository_warns(repository, name):
    repository.commit({"a": "0"})
    (repository.path / ".git" / name).write_text("corrupt")
    assert read_git_history(repository.path).is_unreadable


def test_log_settings_do_not_change_result(repository):
    repository.commit({"a": "0"})
    repository.run_git("config", "log.showRoot", "false")
    repository.run_git("config", "i18n.logOutputEncoding", "ISO-8859-1")
    assert read_git_history(repository.path).files["a"].author == "Zoë"


def test_hook_variables_in_linked_work_tree_are_ignored(repository, tmp_path, monkeypatch):
    commit = repository.commit({"notes/a": "0"})
    repository.run_git("worktree", "add", "../linked")
    monkeypatch.setenv("GIT_DIR", str(repository.path / ".git/worktrees/linked"))
    monkeypatch.setenv("GIT_INDEX_FILE", "index")
    monkeypatch.setenv("GIT_WORK_TREE", ".")
    history = read_git_history(tmp_path / "linked/notes")
    assert (history.prefix, history.files["a"].commit) == ("notes/", commit)
    assert not history.files["a"].is_modified
