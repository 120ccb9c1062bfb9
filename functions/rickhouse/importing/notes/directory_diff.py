"""The store's edits to a directory's notes, as a patch. Nothing is written to the store or the files."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rapidfuzz.distance import Postfix

from rickhouse.api import Rickhouse
from rickhouse.domain.collection import ImportOptions
from rickhouse.domain.content_digest import normalize_newlines
from rickhouse.domain.errors import InvalidParamsError, NotFoundError
from rickhouse.domain.note import strip_note_keys
from rickhouse.importing.dates import DateParser
from rickhouse.importing.notes.collection_matching import (
    CollectionMatch,
    is_inside_collection,
    match_collection,
)
from rickhouse.importing.notes.directory import NoteDirectory
from rickhouse.importing.notes.directory_scan import NoteFile
from rickhouse.importing.notes.directory_source import NoteDirectorySource
from rickhouse.importing.notes.git_history import GitFileInfo
from rickhouse.importing.notes.layout import Layout, select_layout, trim_body
from rickhouse.importing.notes.reader import list_part_digests, read_note, read_note_text
from rickhouse.importing.source_types import Diagnostic, SourceRecord
from rickhouse.messages.collections import StoredNote
from rickhouse.text.git_patch import format_file_patch, restore_line_endings
from rickhouse.text.patch import Edit, apply_edits
from rickhouse.text.redaction import is_redacted_copy

_BYTE_ORDER_MARK = "\ufeff"
_MERGE_WARNINGS = {
    "conflict": "conflicts with an edit in the store, and is not in the patch. "
    "Import it, then run `rickhouse review`.",
    "pending_review": "has a conflict that awaits review, and is not in the patch. Run `rickhouse review`.",
    "no_merge_base": "has no merge base, and is not in the patch. Import it first.",
    "project_conflict": "is in another project than its entry, so a patch would show text to new readers, "
    "and is not in the patch. Move the entry and its source to the same project, and import again.",
}
_MOVED_WARNING = (
    "was last imported from another path, and is not in the patch, because an import might not match the "
    "patched file to its entry. Import it first."
)
_REDACTED_WARNING = (
    "has a value that is redacted in the entry's metadata, tags or author. It is not in the patch, because "
    "an import of the changed file would store the value again. Edit the front matter by hand first."
)
_ARCHIVED_WARNING = "is archived in the store, wholly or in part. The patch deletes no archived text."
_CONVERTED_WARNING = "was edited in the store, but is a converted document, and is not in the patch."
_NO_FILE_WARNING = "was edited in the store, but its file is deleted, empty or excluded."
_OBSOLETE_PART_WARNING = "has edits in entry {}, a part that its file no longer has. Move them by hand."
_UNWRITABLE_WARNING = (
    "has edits that an import would not read back from the file, such as front matter or a drawing's text, "
    "and is not in the patch. Edit the file by hand."
)


@dataclass(frozen=True)
class DirectoryDiff:
    # The directory that the paths in `patches` are relative to.
    root: Path
    # Whether `root` is the root of a git work tree.
    is_work_tree: bool
    patches: list[bytes] = field(default_factory=list)
    # The absolute path of each file in `patches`.
    patched_paths: list[Path] = field(default_factory=list)
    # The changes in the store that `patches` lack.
    warnings: list[Diagnostic] = field(default_factory=list)

    def add_patch(self, path: Path, original: str, edited: str) -> None:
        patch_path = os.fsencode(path.relative_to(self.root).as_posix())
        self.patches.append(format_file_patch(patch_path, original.encode(), edited.encode()))
        self.patched_paths.append(path)

    def add_warning(self, path: str, message: str) -> None:
        self.warnings.append(Diagnostic(path, message, is_warning=True))

    def count_unreachable_files(self, working_directory: Path) -> int:
        """Count the patched files that `git apply` skips or cannot find when run in `working_directory`."""
        resolves_paths = working_directory == self.root or (
            self.is_work_tree and working_directory.is_relative_to(self.root)
        )
        return sum(
            not (resolves_paths and path.is_relative_to(working_directory)) for path in self.patched_paths
        )


class _UnpatchableError(Exception):
    """The message is the warning for the note."""


def diff_directory(
    store: Rickhouse, path: Path, collection: str | None = None, project: str | None = None
) -> DirectoryDiff:
    """Return a patch for each edited note under `path`. Raises `NotFoundError` if it was not imported."""
    source = NoteDirectorySource(path, collection, None, ())
    if source.directory.is_archive:
        raise InvalidParamsError(f"DIRECTORY: {path} is a zip archive. Extract it, and import the directory.")
    match = _require_match(store, source.directory, collection, project)
    diff = DirectoryDiff(_get_patch_root(source.directory), bool(source.directory.git.work_tree))
    # Such a directory matches its collection only by the text of its files, which a patch would change.
    is_directory_moved = bool(
        match.collection.location
        and not (collection or match.prefix or is_inside_collection(source.directory, match))
    )
    parts_by_path, files = source.pair_files(store, match), source.files
    for note_path, parts in sorted(parts_by_path.items()):
        # A note outside `path` is paired only to detect renames.
        if note_path.startswith("../"):
            continue
        file = files.get(note_path)
        is_edited = any(map(_is_edited, parts))
        if file and file.is_converted:
            if is_edited:
                diff.add_warning(note_path, _CONVERTED_WARNING)
        elif file and (is_edited or any(map(_is_archived, parts)) or parts[0].has_redaction_marker):
            full_path = match.prefix + note_path
            is_moved = is_directory_moved or parts[0].state.path != full_path
            _diff_note(store, diff, file, parts, match.collection.get_options(full_path), is_moved=is_moved)
        elif is_edited:
            diff.add_warning(note_path, _NO_FILE_WARNING)
    return diff


def _require_match(
    store: Rickhouse, directory: NoteDirectory, name: str | None, project: str | None
) -> CollectionMatch:
    collections = store.collections(action="list").collections
    match = match_collection(store, directory, collections, name, project)
    project_clause = f" in project {project}" if project else ""
    if name and not (match.collection.id and match.notes):
        raise NotFoundError(
            f"--collection: no notes were imported into a collection named {name}{project_clause}. "
            "Give the name that the import used, or omit --collection to match by directory."
        )
    if not match.notes:
        advice = "check --project" if project else "give its name as --collection"
        raise NotFoundError(
            f"DIRECTORY: no notes were imported from {directory.path}{project_clause}. "
            f"Import it, or {advice}."
        )
    return match


def _get_patch_root(directory: NoteDirectory) -> Path:
    """Return the root of the work tree. Outside git, prefer the current directory, where a pipe applies."""
    if directory.git.work_tree:
        return Path(directory.git.work_tree)
    return Path.cwd() if directory.root.is_relative_to(Path.cwd()) else directory.root


def _is_archived(part: StoredNote) -> bool:
    return part.archived and not (part.corrected or part.state.source_missing)


def _is_edited(part: StoredNote) -> bool:
    return part.differs_from_source and (part.corrected or not part.archived)


def _diff_note(
    store: Rickhouse,
    diff: DirectoryDiff,
    file: NoteFile,
    parts: Sequence[StoredNote],
    options: ImportOptions,
    *,
    is_moved: bool,
) -> None:
    """Add the note's patch and warnings to `diff`."""
    original = file.read(verbatim=True)
    if isinstance(original, Diagnostic):
        diff.add_warning(file.path, original.message)
        return
    if not (text := _decode_text(original)).strip():
        diff.add_warning(file.path, _NO_FILE_WARNING)
        return
    layout = select_layout(read_note_text(file.path, text).content_variants, list_part_digests(parts))
    part_count = len(layout.spans)
    for part in filter(_is_edited, parts[part_count:]):
        diff.add_warning(file.path, _OBSOLETE_PART_WARNING.format(part.id))
    if any(map(_is_archived, parts[:part_count])):
        diff.add_warning(file.path, _ARCHIVED_WARNING)
    project = _read_fields(file.path, text, parts[0], options).get("project", options.project)
    try:
        content = _merge_parts(store, layout, parts, project)
        edited = (
            original if content == layout.content else _replace_content(file.path, original, layout, content)
        )
        if _has_redacted_value(store, file.path, _decode_text(edited), parts[0], options):
            raise _UnpatchableError(_REDACTED_WARNING)
        if edited != original:
            if is_moved:
                raise _UnpatchableError(_MOVED_WARNING)
            diff.add_patch(file.absolute_path, original, edited)
    except _UnpatchableError as error:
        diff.add_warning(file.path, str(error))


def _has_redacted_value(
    store: Rickhouse, path: str, text: str, note: StoredNote, options: ImportOptions
) -> bool:
    """Whether an import of `text` would restore a value that is redacted in the note's fields."""
    if not note.has_redaction_marker:
        return False
    stored, fields = store.get(note.id, include_archived=True), _read_fields(path, text, note, options)
    return is_redacted_copy(
        [strip_note_keys(stored.metadata), stored.tags, stored.author],
        [strip_note_keys(fields["metadata"]), fields["tags"], fields.get("author")],
    )


def _read_fields(path: str, text: str, note: StoredNote, options: ImportOptions) -> dict[str, Any]:
    """Return the entry fields that an import reads from `text`."""
    items = read_note(path, text, note.id, note.state, GitFileInfo(), DateParser(options.day_first))
    return next(item.fields for item in items if isinstance(item, SourceRecord))


def _decode_text(original: str) -> str:
    """Return the text that an import reads from a file whose verbatim text is `original`."""
    return normalize_newlines(original.removeprefix(_BYTE_ORDER_MARK))


def _merge_parts(store: Rickhouse, layout: Layout, parts: Sequence[StoredNote], project: str | None) -> str:
    """Return the file's content with the edits of `parts`, each merged separately as in an import."""
    edits: list[Edit] = []
    for (start, end), part in zip(layout.spans, parts, strict=False):
        if _is_edited(part):
            file_text = layout.content[start:end]
            merge = store.collections(
                action="preview_merge", entry_id=part.id, content=file_text, project=project
            ).merge
            assert merge
            if merge.content is None:
                raise _UnpatchableError(_MERGE_WARNINGS[merge.outcome])
            edits.append((start, end, trim_body(normalize_newlines(merge.content))))
    return apply_edits(layout.content, edits)


def _replace_content(path: str, original: str, layout: Layout, content: str) -> str:
    """Return the file's verbatim text `original`, edited so that an import reads `content` from it."""
    text = _decode_text(original)
    old_body, end = read_note_text(path, text).body, len(text.rstrip())
    # The body is a suffix of the file, except for the unparsable front matter that it starts with.
    old_suffix = old_body[len(old_body) - Postfix.similarity(old_body, text[:end]) :].lstrip("\n")
    header, trailer = text[: end - len(old_suffix)] + "\n" * (not old_suffix), text[end:]
    if content.rpartition("\n")[2] != old_suffix.rpartition("\n")[2]:
        # The trailing spaces belong to the previous last line.
        trailer = trailer.lstrip(" \t")
    added_prefix = layout.content.removesuffix(old_suffix) if old_suffix else layout.content + "\n\n"
    byte_order_mark = _BYTE_ORDER_MARK * original.startswith(_BYTE_ORDER_MARK)
    for body in ((content + "\n\n").removeprefix(added_prefix).rstrip(), content):
        edited = byte_order_mark + restore_line_endings(
            original.removeprefix(byte_order_mark), header + body + trailer
        )
        edited_text = _decode_text(edited)
        # An import skips a blank file.
        if edited_text.strip() and content in read_note_text(path, edited_text).content_variants:
            return edited
    raise _UnpatchableError(_UNWRITABLE_WARNING)
