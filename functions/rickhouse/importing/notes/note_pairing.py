"""Pairing each scanned file with its stored note: at the same path, or at the one it was renamed from."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from rickhouse.api import Rickhouse
from rickhouse.domain.entry import TITLE_LENGTH
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.importing.documents.converter import Converter
from rickhouse.importing.documents.document import Document
from rickhouse.importing.notes.collection_matching import CollectionMatch, is_inside_collection
from rickhouse.importing.notes.directory import NoteDirectory
from rickhouse.importing.notes.directory_scan import NoteFile
from rickhouse.importing.notes.document_file import convert_file
from rickhouse.importing.notes.reader import read_title_and_content
from rickhouse.importing.notes.rename_detection import (
    find_edited_renames,
    find_exact_renames,
    find_page_renames,
)
from rickhouse.importing.source_types import Diagnostic
from rickhouse.messages.collections import StoredNote


def pair_notes(
    store: Rickhouse,
    directory: NoteDirectory,
    match: CollectionMatch,
    scanned: Sequence[NoteFile | Diagnostic],
    can_overwrite: Callable[[str, StoredNote], bool],
) -> tuple[dict[str, StoredNote], list[Diagnostic]]:
    """Return the first part of each note by its relative path, with renames applied, and the warnings."""
    files = {file.path: file for file in scanned if isinstance(file, NoteFile)}
    digests = {path: digest for path, file in files.items() if (digest := directory.get_digest(file))}
    # Of the notes that share a path after a rename, prefer one that is not missing, then the file's text.
    ordered = sorted(
        match.notes if is_inside_collection(directory, match) else match.list_notes_in_directory(),
        key=lambda note: (
            not note.state.source_missing,
            note.state.text_digest == digests.get(match.get_relative_path(note)),
        ),
    )
    notes = {match.get_relative_path(note): note for note in ordered if not note.state.part_of}
    unreadable_paths = {item.location for item in scanned if isinstance(item, Diagnostic)}
    deleted_paths = {
        path
        for path in notes.keys() - files.keys()
        if not (os.path.lexists(directory.root / path) or is_under(path, unreadable_paths))
    }
    stored_digests = {path: note.state.text_digest for path, note in notes.items()}
    renames = find_exact_renames(stored_digests, digests, deleted_paths)
    renames |= find_page_renames(
        {path: notes[path].state.page_id for path in deleted_paths - {*renames.values()}},
        {path: directory.get_page_id(files[path]) for path in files.keys() - {*notes, *renames}},
    )

    warnings = []
    deleted_notes = {
        path: notes[path]
        for path in deleted_paths - {*renames.values()}
        if not notes[path].state.source_missing
    }
    if deleted_notes and directory.is_complete:
        file_notes = {files[path]: notes.get(renames.get(path, path)) for path in digests}
        for path, old_path in _find_similar_files(store, deleted_notes, file_notes).items():
            renames[path] = old_path
            message = f"was matched to {old_path} as a rename with edits. Its history has the earlier text."
            warnings.append(Diagnostic(path, message, is_warning=True))

    for path, old_path in renames.items():
        warnings += _warn_of_project_change(match, path, notes[old_path])
    renamed_paths = set(renames.values())
    paired = {path: note for path, note in notes.items() if path not in renamed_paths}
    paired |= {path: notes[old_path] for path, old_path in renames.items()}
    # A clone that predates a rename still has the file at its former path.
    for note in notes.values():
        for path in (path.removeprefix(match.prefix) for path in note.state.former_paths):
            if path in digests and path not in paired and not can_overwrite(path, note):
                paired[path] = note
    return paired, warnings


def _find_similar_files(
    store: Rickhouse,
    deleted_notes: Mapping[str, StoredNote],
    file_notes: Mapping[NoteFile, StoredNote | None],
) -> dict[str, str]:
    """Map the path of each file that has no note to that of the deleted note which it resembles."""

    def read_stored(note: StoredNote) -> tuple[str, str]:
        return note.title, store.get(note.id, include_archived=True).content

    # Documents are compared only if one was deleted, and only the new ones are converted for that.
    if not any(note.state.converted for note in deleted_notes.values()):
        file_notes = {file: note for file, note in file_notes.items() if not file.is_converted}
    if not (new_paths := {file.path for file, note in file_notes.items() if not note}):
        return {}
    with Converter() as converter:
        contents = {
            file.path: read_stored(note)
            if note and file.is_converted
            else _read_for_comparison(file, converter)
            for file, note in file_notes.items()
        }
    return find_edited_renames(
        {path: read_stored(note) for path, note in deleted_notes.items()}, contents, new_paths
    )


def _read_for_comparison(file: NoteFile, converter: Converter) -> tuple[str, str]:
    text: str | Document | Diagnostic = ""
    with suppress(InvalidParamsError):
        text = convert_file(file, converter) if file.is_converted else file.read()
    title, content = read_title_and_content(file.path, "" if isinstance(text, Diagnostic) else text)
    return title[:TITLE_LENGTH], content


def _warn_of_project_change(match: CollectionMatch, path: str, note: StoredNote) -> Iterator[Diagnostic]:
    old_project, new_project = (
        match.collection.get_options(full_path).project
        for full_path in (note.state.path, match.prefix + path)
    )
    if old_project and new_project not in (None, old_project):
        message = (
            f"was moved from project {old_project} to a path of project {new_project}, and its entry "
            f"{note.id} keeps its project. Update that, or import the path with --project {old_project}."
        )
        yield Diagnostic(path, message, is_warning=True)


def is_under(path: str, directories: set[str]) -> bool:
    """Whether `path` is one of `directories`, or inside one. The empty path is the root."""
    return bool(directories) and not directories.isdisjoint(
        [path, "", *map(str, PurePosixPath(path).parents)]
    )
