"""Each file's dates, author and last commit. Reading never writes, fetches or runs a configured program."""

import os
import subprocess
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

_GIT = ("git", "--no-optional-locks", "-c", "core.fsmonitor=false")
# A hook inherits these, and they redirect git to another repository, index or configuration file.
_CLEARED_VARIABLES = (
    "GIT_DIR", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_OBJECT_DIRECTORY", "GIT_CONFIG",
)  # fmt: skip
# The empty protocol list stops the fetch in versions of git that predate GIT_NO_LAZY_FETCH.
_VARIABLES = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "LC_ALL": "C", "RICKHOUSE_EMPTY": ""}
_MIN_OBJECT_ID_LENGTH = 40


@dataclass(frozen=True)
class GitFileInfo:
    """A field is None if its commit is at or before the boundary of a shallow clone."""

    created: str | None = None
    author: str | None = None
    # Also None if the file differs from HEAD.
    changed: str | None = None
    # The commit time of `commit` in seconds, which a rebase renews.
    committed: int | None = None
    # The commit that gave the path its state in HEAD, as `git log -1 -- path` finds it.
    commit: str | None = None
    # The work tree differs from HEAD at this path: the file is edited, deleted or created again.
    is_modified: bool = False


@dataclass(frozen=True)
class GitHistory:
    """The defaults describe a directory that is not in a work tree."""

    # By NFC path relative to the directory. Includes deleted and renamed paths, but no untracked files.
    files: dict[str, GitFileInfo] = field(default_factory=dict)
    # The first commit, which every full clone shares. None in a shallow clone.
    repository: str | None = None
    head: str | None = None
    # The directory's path in the work tree: empty, or ending in "/".
    prefix: str = ""
    work_tree: str | None = None
    is_shallow: bool = False
    warnings: tuple[str, ...] = ()
    # The directory is in a work tree, but git is missing or failed.
    is_unreadable: bool = False
    ancestors: frozenset[str] = field(default=frozenset(), repr=False)
    commit_times: frozenset[int] = field(default=frozenset(), repr=False)

    def has_ancestor(self, commit: str) -> bool:
        """HEAD counts as its own ancestor."""
        return commit in self.ancestors

    def has_commit_time(self, timestamp: int) -> bool:
        return timestamp in self.commit_times


class _Commit(NamedTuple):
    id: str
    parents: tuple[str, ...]
    author_date: str
    commit_time: int
    author: str


class _Change(NamedTuple):
    status: str
    # The path in the parent commit, which differs after a rename.
    old_path: str


class GitError(Exception):
    """The message gives the cause and the fix."""


def read_git_history(directory: Path) -> GitHistory:
    """Read the history of `directory`. A git failure becomes a warning in the result."""
    try:
        return _read_history(directory)
    except GitError as error:
        if not (work_tree := find_work_tree(directory)):
            return GitHistory()
        warning = f"The git history could not be read, so dates and authors are unknown: {error}"
        return GitHistory(work_tree=str(work_tree), warnings=(warning,), is_unreadable=True)


def read_git_head(directory: Path) -> str | None:
    """Return the commit id of HEAD, or None if `directory` has no commit or git fails."""
    try:
        return _read_head(directory) if find_work_tree(directory) else None
    except GitError, OSError:
        return None


def _read_head(directory: Path) -> str | None:
    return run_git(directory, "rev-parse", "--quiet", "--verify", "HEAD", allow_empty=True).strip() or None


def _read_history(directory: Path) -> GitHistory:
    work_tree, prefix, shallow = (
        run_git(directory, "rev-parse", option).removesuffix("\n")
        for option in ("--show-toplevel", "--show-prefix", "--is-shallow-repository")
    )
    history = GitHistory(prefix=_normalize_text(prefix), work_tree=work_tree, is_shallow=shallow == "true")
    if not (head := _read_head(directory)):
        # Fails for a corrupt ref, and succeeds for a branch that has no commit yet.
        run_git(directory, "symbolic-ref", "HEAD")
        return history
    config_keys = run_git(directory, "config", "--list", "--name-only", "-z").split("\0")
    is_partial = any(key.endswith((".promisor", ".partialclone")) for key in config_keys)
    commits = _read_commits(directory, head)
    files, deleted = _read_files(
        directory, prefix, commits, is_shallow=history.is_shallow, is_partial=is_partial
    )
    modified = _read_modified_paths(directory, prefix, config_keys)
    modified |= {path for path in deleted if (directory / path).is_file()}
    first_parents = {commit.id: commit.parents[0] for commit in commits if commit.parents}
    root = head
    while root in first_parents:
        root = first_parents[root]
    return replace(
        history,
        # Deleted paths come first, so that an existing path with the same NFC form replaces them.
        files={
            unicodedata.normalize("NFC", path): (
                replace(files[path], changed=None, is_modified=True) if path in modified else files[path]
            )
            for path in sorted(files, key=lambda path: path not in deleted)
        },
        repository=None if history.is_shallow else root,
        head=head,
        ancestors=frozenset(commit.id for commit in commits),
        commit_times=frozenset(commit.commit_time for commit in commits),
    )


def _read_commits(directory: Path, head: str) -> tuple[_Commit, ...]:
    """Return the ancestors of `head`, each before its parents."""
    output = run_git(
        directory, "rev-list", "--topo-order", "--encoding=UTF-8", "--format=%H%x00%P%x00%aI%x00%ct%x00%aN",
        head, "--",
    )  # fmt: skip
    rows = (line.split("\0") for line in output.split("\n") if "\0" in line)
    return tuple(
        _Commit(id_, tuple(parents.split()), date, int(time or 0), _normalize_text(author))
        for id_, parents, date, time, author in rows
    )


def _read_diffs(
    directory: Path, prefix: str, commits: Sequence[_Commit], *, is_partial: bool
) -> list[dict[str, _Change]]:
    """One diff for each parent of each commit, in order. A root commit is compared with the empty tree."""
    pairs = (f"{commit.id} {parent}".strip() for commit in commits for parent in commit.parents or ("",))
    # Inexact rename detection reads blobs, which a partial clone would have to fetch.
    output = run_git(
        directory, "diff-tree", "--stdin", "--always", "--root", "-r", "-z", "--name-status",
        "-M100%" if is_partial else "-M", "--", ".", stdin="".join(f"{pair}\n" for pair in pairs),
    )  # fmt: skip
    diffs: list[dict[str, _Change]] = []
    tokens = iter(output.split("\0")[:-1])
    for status in tokens:
        if len(status) >= _MIN_OBJECT_ID_LENGTH:
            diffs.append({})
            continue
        path = old_path = next(tokens).removeprefix(prefix)
        if status.startswith("R"):
            path = next(tokens).removeprefix(prefix)
            diffs[-1][old_path] = _Change("D", old_path)
        diffs[-1][path] = _Change(status, old_path)
    return diffs


def _iter_path_changes(
    commits: Sequence[_Commit], diffs: Sequence[dict[str, _Change]]
) -> Iterator[tuple[str, _Commit, str]]:
    """Yield (path in HEAD, commit, status) for each change that HEAD inherits, newest first.

    At a merge, a path follows the first parent that has the same content, as in git's history simplification.
    """
    # For each commit yet to visit: a path in that commit -> the paths in HEAD that descend from it.
    pending: dict[str, dict[str, list[str]]] = defaultdict(dict)
    pending[commits[0].id] = {path: [path] for diff in diffs for path in diff}
    remaining_diffs = iter(diffs)
    for commit in commits:
        edges = [(parent, next(remaining_diffs)) for parent in commit.parents or ("",)]
        first_parent, first_diff = edges[0]
        traced = pending.pop(commit.id, {})
        changed = {path: traced.pop(path) for path in first_diff if path in traced}
        # Moving the larger mapping keeps the walk linear in the number of changes.
        smaller, pending[first_parent] = sorted((traced, pending[first_parent]), key=len)
        moves = [(first_parent, path, head_paths) for path, head_paths in smaller.items()]
        for path, head_paths in changed.items():
            if unchanged_parent := next((parent for parent, diff in edges if path not in diff), None):
                moves.append((unchanged_parent, path, head_paths))
                continue
            parent, diff = min(edges, key=lambda edge: edge[1][path].status == "A")
            yield from ((head_path, commit, diff[path].status) for head_path in head_paths)
            if diff[path].status != "A":
                moves.append((parent, diff[path].old_path, head_paths))
        for parent, path, head_paths in moves:
            pending[parent].setdefault(path, []).extend(head_paths)


@lru_cache(maxsize=4)
def _read_files(
    directory: Path, prefix: str, commits: tuple[_Commit, ...], *, is_shallow: bool, is_partial: bool
) -> tuple[dict[str, GitFileInfo], set[str]]:
    """Return every path of HEAD's history, and those of them that HEAD no longer has."""
    diffs = _read_diffs(directory, prefix, commits, is_partial=is_partial)
    files: dict[str, GitFileInfo] = {}
    statuses = {}
    for path, commit, status in reversed(list(_iter_path_changes(commits, diffs))):
        statuses[path] = status
        if is_shallow and not commit.parents:
            files[path] = GitFileInfo()
            continue
        info = GitFileInfo(commit.author_date, commit.author) if status == "A" else files[path]
        changed = info.changed if status == "R100" and info.changed else commit.author_date
        files[path] = replace(info, changed=changed, committed=commit.commit_time, commit=commit.id)
    return files, {path for path, status in statuses.items() if status == "D"}


def _read_modified_paths(directory: Path, prefix: str, config_keys: Sequence[str]) -> set[str]:
    """Filters are disabled, so a filtered file counts as modified once its timestamp has changed."""
    no_filters = [f"--config-env={key}=RICKHOUSE_EMPTY" for key in config_keys if key.startswith("filter.")]
    # Unlike `git diff`, `git status` does not refresh the index under --no-optional-locks.
    output = run_git(
        directory, *no_filters, "status", "--porcelain=v2", "-z", "--no-renames", "--untracked-files=no",
        "--ignore-submodules=all", "--", ".",
    )  # fmt: skip
    modified = set()
    for line in output.split("\0"):
        if line.startswith(("1 ", "u ")):
            # The path follows 8 fields in an ordinary record ("1"), and 10 in an unmerged one ("u").
            _, status, *details, path = line.split(" ", 8 if line[0] == "1" else 10)
            path = path.removeprefix(prefix)
            work_tree_mode, head_object_id = details[3:5]
            # An edit that is staged and then reverted in the work tree leaves the file as HEAD has it.
            is_reverted = (
                status == "MM"
                and work_tree_mode.startswith("100")
                and run_git(directory, *no_filters, "hash-object", "--", path).strip() == head_object_id
            )
            if not is_reverted:
                modified.add(path)
    return modified


def find_work_tree(directory: Path) -> Path | None:
    """Search for `.git` as git does, without running git."""
    directory = directory.resolve()
    ceilings = os.environ.get("GIT_CEILING_DIRECTORIES", "").split(os.pathsep)
    for candidate in (directory, *takewhile(lambda parent: str(parent) not in ceilings, directory.parents)):
        git = candidate / ".git"
        if git.is_file() or (git / "objects").exists() or (git.is_dir() and not os.access(git, os.X_OK)):
            return candidate
        if candidate.is_mount():
            break
    return None


def _normalize_text(text: str) -> str:
    return unicodedata.normalize("NFC", os.fsencode(text).decode(errors="replace"))


def run_git(
    directory: Path,
    *arguments: str,
    stdin: str = "",
    allow_empty: bool = False,
    index_file: str | None = None,
) -> str:
    """Return stdout. `allow_empty` accepts exit status 1, which means that a query has no result."""
    environment = {name: value for name, value in os.environ.items() if name not in _CLEARED_VARIABLES}
    if index_file:
        environment["GIT_INDEX_FILE"] = index_file
    try:
        process = subprocess.run(
            [*_GIT, *arguments],
            cwd=directory,
            env=environment | _VARIABLES,
            input=stdin.encode(),
            capture_output=True,
            check=False,
        )
    except OSError as error:
        raise GitError(f"git did not start ({error.strerror}). Install git, and put it on PATH.") from None
    if process.returncode == 0 or (allow_empty and process.returncode == 1):
        return os.fsdecode(process.stdout)
    stderr = process.stderr.decode(errors="replace").strip()
    if "safe.directory" in stderr:
        raise GitError(
            "another user owns the repository. If you trust it, run "
            f"`git config --global --add safe.directory {_normalize_text(str(find_work_tree(directory)))}`."
        )
    cause = stderr.rpartition("\n")[2] or f"exit status {process.returncode}"
    raise GitError(
        f"git failed ({cause}). Check the repository with `git fsck`. "
        "A partial clone needs its trees: clone with --filter=blob:none, not --filter=tree:0."
    )
