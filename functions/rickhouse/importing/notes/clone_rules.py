"""Rules for which clone of a repository may change a stored note."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rickhouse.domain.note import NoteState
from rickhouse.importing.notes.directory import NoteDirectory
from rickhouse.importing.notes.git_history import GitFileInfo


def can_overwrite(directory: NoteDirectory, path: str, note: NoteState) -> bool:
    """Whether `directory` may change `note`.

    The work tree that last imported `note` always may. Another clone needs the note's commit as an ancestor.
    """
    git = directory.git
    if not (note.committed or note.draft_in) or _is_same_work_tree(directory, note):
        return True
    if not git.head:
        return not git.is_unreadable
    if note.repository and git.repository not in (None, note.repository):
        # Only `--collection` matches another repository, and then no commit is comparable.
        return True
    if note.commit:
        has_commit = git.has_ancestor(note.commit)
    else:
        has_commit = note.committed is None or git.has_commit_time(note.committed)
    return has_commit and (not note.draft_in or _can_replace_draft(directory, path, note))


def _is_same_work_tree(directory: NoteDirectory, note: NoteState) -> bool:
    if note.work_tree is None:
        # Format 2 stored no work tree, but named a collection by its first directory.
        return directory.root.is_relative_to(note.collection)
    git = directory.git
    # A CI job checks out the same path on many hosts, with too little history to show ancestry.
    is_same_host = note.host == directory.location.host or git.is_shallow or git.is_unreadable
    return is_same_host and note.work_tree == git.work_tree


def _can_replace_draft(directory: NoteDirectory, path: str, note: NoteState) -> bool:
    """Whether uncommitted state from another clone may be replaced, which needs a newer commit of `path`."""
    info = directory.git.files.get(path, GitFileInfo())
    if info.commit and (info.commit != note.commit if note.commit else info.committed != note.committed):
        return True
    # If that work tree no longer exists, it may have been moved here with its uncommitted changes.
    is_local = note.host in (None, directory.location.host)
    was_removed = is_local and not Path(note.work_tree or str(note.draft_in)).exists()
    return was_removed and is_draft(directory, path)


def is_draft(directory: NoteDirectory, path: str) -> bool:
    """Whether the file, or its absence, is not committed."""
    info = directory.git.files.get(path)
    return info.is_modified if info else (directory.root / path).exists()


def get_git_fields(directory: NoteDirectory, path: str, former_paths: Sequence[str] = ()) -> dict[str, Any]:
    """Return the fields of `NoteState` that record this checkout of `path`.

    An uncommitted rename has no commit of its own, so it takes that of the last committed former path.
    """
    git = directory.git
    if not git.head:
        return {}
    paths = [path, *reversed(former_paths)] if is_draft(directory, path) else [path]
    info = next((git.files[candidate] for candidate in paths if candidate in git.files), GitFileInfo())
    fields = {
        "commit": info.commit,
        "committed": info.committed,
        "host": directory.location.host,
        "work_tree": git.work_tree,
        "draft_in": str((directory.root / path).parent) if is_draft(directory, path) else None,
    }
    # A shallow clone lacks the first commit, which identifies the repository.
    return fields | (
        {"repository": git.repository, "repository_path": git.prefix + path} if git.repository else {}
    )
