"""Reading the files of a merge base from git, without a checkout."""

import io
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from rickhouse.domain.errors import InvalidParamsError
from rickhouse.importing.notes.directory_scan import to_note_file
from rickhouse.importing.notes.git_history import GitError, read_git_head, run_git

_REGULAR_FILE_MODE_PREFIX = "100"
_SUBMODULE_MODE = "160000"


@dataclass(frozen=True)
class BaseTree:
    # The checked directory's absolute path in the commit, which differs if it was renamed since.
    root: Path
    # The text of each note, by its path relative to the checked directory.
    texts: dict[str, str] = field(default_factory=dict)
    # The absolute path that each file and directory of the commit would have in the work tree.
    paths: frozenset[str] = frozenset()
    # The absolute paths of the submodules, whose files are not in the commit.
    submodules: tuple[Path, ...] = ()

    def is_in_submodule(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self.submodules))

    def has_path(self, path: str) -> bool:
        return path in self.paths or (self.is_in_submodule(Path(path)) and os.path.lexists(path))


def read_base_tree(
    root: Path,
    work_tree: Path,
    revision: str,
    note_paths: Collection[str],
    is_included: Callable[[str], bool],
) -> BaseTree:
    """Read the merge base of `revision` and HEAD.

    `note_paths` are the notes in the work tree, and `is_included` selects those to read. Both use paths
    relative to `root`.
    """
    try:
        commit = _find_merge_base(root, revision)
        return _read_tree(root, work_tree, commit, note_paths, is_included) if commit else BaseTree(root)
    except GitError as error:
        raise InvalidParamsError(f"base: {revision} could not be read: {error}") from None


def _find_merge_base(root: Path, revision: str) -> str | None:
    """Return the commit id, or None for the null object id and for HEAD before the first commit."""
    # A push event gives the null object id, in SHA-1 or SHA-256, as the previous commit of a new branch.
    if revision in ("0" * 40, "0" * 64):
        return None
    commit = run_git(
        root,
        "rev-parse",
        "--quiet",
        "--verify",
        "--end-of-options",
        f"{revision}^{{commit}}",
        allow_empty=True,
    ).strip()
    if not commit and revision == "HEAD" and not read_git_head(root):
        # Fails for a corrupt ref, and succeeds for a branch that has no commit yet.
        run_git(root, "symbolic-ref", "HEAD")
        return None
    if not commit.isalnum():
        raise InvalidParamsError(
            f"base: {revision!r} is not a commit in this repository. Check the name, or fetch it."
        )
    if not (merge_base := run_git(root, "merge-base", commit, "HEAD", allow_empty=True).strip()):
        raise InvalidParamsError(
            f"base: {revision!r} and HEAD have no common ancestor. "
            "In a shallow clone, run `git fetch --unshallow`."
        )
    return merge_base


def _read_tree(
    root: Path, work_tree: Path, commit: str, note_paths: Collection[str], is_included: Callable[[str], bool]
) -> BaseTree:
    paths, submodules, object_ids_by_file = {str(work_tree)}, [], {}
    for line in run_git(work_tree, "ls-tree", "-r", "-t", "-z", commit).split("\0")[:-1]:
        attributes, _, name = line.partition("\t")
        mode, _, object_id = attributes.split()
        paths.add(path := os.path.normpath(f"{work_tree}/{name}"))
        if mode == _SUBMODULE_MODE:
            submodules.append(Path(path))
        elif mode.startswith(_REGULAR_FILE_MODE_PREFIX):
            object_ids_by_file[path] = object_id
    base_root = root if str(root) in paths else _find_previous_root(root, object_ids_by_file, note_paths)
    prefix = os.path.join(base_root, "")  # noqa: PTH118
    object_ids = {
        note_path: object_id
        for path, object_id in object_ids_by_file.items()
        if path.startswith(prefix) and is_included(note_path := to_note_file(base_root, Path(path)).path)
    }
    texts = dict(zip(object_ids, _read_blobs(root, list(object_ids.values())), strict=True))
    return BaseTree(base_root, texts, frozenset(paths), tuple(submodules))


def _find_previous_root(root: Path, base_files: Iterable[str], note_paths: Collection[str]) -> Path:
    """Return the directory from which the most `note_paths` were removed, or `root` if there is none."""
    match_counts = Counter(
        parent
        for file in map(Path, base_files)
        if not os.path.lexists(file)
        for parent in file.parents
        if to_note_file(parent, file).path in note_paths
    )
    return max(match_counts, key=match_counts.__getitem__, default=root)


def _read_blobs(root: Path, object_ids: Sequence[str]) -> Iterator[str]:
    """Yield the text of each blob, with the newline translation that reading a file applies."""
    request = "".join(f"{object_id}\n" for object_id in object_ids)
    output = io.BytesIO(os.fsencode(run_git(root, "cat-file", "--batch", stdin=request)))
    for object_id in object_ids:
        size = output.readline().split()[-1]
        if not size.isdigit():
            raise GitError(f"blob {object_id} is missing. Use a clone that was made without --filter.")
        # A newline follows each blob.
        data = output.read(int(size) + 1)[:-1]
        yield io.StringIO(data.decode("utf-8-sig", errors="replace"), newline=None).read()
