"""Listing the files of a work tree as git does."""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from rickhouse.domain.errors import InvalidParamsError
from rickhouse.importing.notes.git_history import GitError, find_work_tree, run_git


class FileList:
    """The tracked files of `work_tree` and, unless `tracked`, the untracked files that are not ignored."""

    def __init__(self, work_tree: Path, *, tracked: bool) -> None:
        try:
            files = list(_iter_files(work_tree, tracked=tracked))
        except GitError as error:
            raise InvalidParamsError(f"path: the files of {work_tree} could not be listed: {error}") from None
        directories = {parent for path in {file.parent for file in files} for parent in (path, *path.parents)}
        self._paths = {unicodedata.normalize("NFC", str(path)) for path in (*files, *directories)}

    def is_listed(self, path: Path) -> bool:
        """Whether the absolute `path` is a listed file, or a directory that contains one."""
        return unicodedata.normalize("NFC", str(path)) in self._paths

    def has_path(self, path: str) -> bool:
        """Whether the absolute `path` exists and is listed. Its parent may be a symbolic link."""
        file = Path(path)
        return os.path.exists(path) and self.is_listed(file.parent.resolve() / file.name)  # noqa: PTH110


def _iter_files(work_tree: Path, *, tracked: bool) -> Iterator[Path]:
    options = () if tracked else ("--others", "--exclude-standard")
    # `git commit PATH` gives its hooks a temporary index, which applies only to that repository.
    index_file = os.environ.get("GIT_INDEX_FILE") if work_tree == find_work_tree(Path.cwd()) else None
    output = run_git(work_tree, "ls-files", "-z", "--cached", *options, index_file=index_file)
    for name in output.split("\0")[:-1]:
        yield (path := work_tree / name)
        # git lists a submodule or a nested repository as one path.
        if os.path.isdir(path) and find_work_tree(path) == path:  # noqa: PTH112
            yield from _iter_files(path, tracked=tracked)
