"""A directory of notes as an import source, compared with the notes that its collection already has."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count, takewhile
from pathlib import Path

from more_itertools import ilen

from rickhouse.api import Rickhouse
from rickhouse.domain import limits
from rickhouse.domain.collection import Collection, ImportOptions
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.domain.fields import get_utf8_size
from rickhouse.domain.note import MAX_FORMER_PATHS, NoteState, derive_note_id
from rickhouse.importing.dates import DateParser
from rickhouse.importing.documents.converter import Converter
from rickhouse.importing.notes import clone_rules
from rickhouse.importing.notes.collection_matching import (
    CollectionMatch,
    match_collection,
)
from rickhouse.importing.notes.directory import NoteDirectory, build_exclusion_check, hash_text
from rickhouse.importing.notes.directory_scan import NoteFile, to_note_file
from rickhouse.importing.notes.document_file import convert_file
from rickhouse.importing.notes.git_history import GitFileInfo
from rickhouse.importing.notes.note_pairing import is_under, pair_notes
from rickhouse.importing.notes.reader import iter_part_ids, read_note
from rickhouse.importing.source import (
    LoadOptions,
    Source,
    SourceSummary,
    retry_on_conflict,
    save_collection,
    update_options,
)
from rickhouse.importing.source_types import Diagnostic, SourceRecord
from rickhouse.messages.collections import StoredNote
from rickhouse.text.references import DOCUMENT_SUFFIXES, NOTE_SUFFIXES

_MAX_UTF8_BYTES_PER_CHARACTER = 4
_NO_FILES_MESSAGE = f"contains no notes or documents ({', '.join([*NOTE_SUFFIXES, *DOCUMENT_SUFFIXES])})."
_OTHER_CLONE_WARNING = (
    "was last imported from another clone, with a change that this one lacks, and was skipped. "
    "Pull that change, or pass --force."
)


class NoteDirectorySource(Source):
    """Yields records only for the notes that changed since the last import."""

    is_current = True

    def __init__(self, path: Path, name: str | None, day_first: bool | None, excluded: Sequence[str]) -> None:
        self._directory, self._explicit_name = NoteDirectory(path), name
        name = name or str(self._directory.root)
        if not name.isprintable() or get_utf8_size(name) > limits.MAX_NAME_BYTES:
            raise InvalidParamsError(
                f"The collection name must be printable and at most {limits.MAX_NAME_BYTES:,} bytes. "
                "Set it with --collection."
            )
        super().__init__(self._read_files(), lambda: self._read_count / max(len(self._scanned), 1), name)
        self.lists_all_links = self._directory.is_complete
        self._read_options = ImportOptions(exclude=list(excluded), day_first=day_first)
        self._load_options = LoadOptions()
        self._match = CollectionMatch(Collection(id=name, name=name, options={"": self._read_options}))

        self._scanned: list[NoteFile | Diagnostic] = []
        self._skipped_counts, self._read_count, self._unchanged_count = Counter[str](), 0, 0
        # By path relative to the directory, with renames applied.
        self._notes: dict[str, StoredNote] = {}
        self._parts: dict[str, list[StoredNote]] = {}
        self._warnings: list[Diagnostic] = []
        self._converter, self._has_notes = Converter(), False
        # The entries that were sent, the notes that need no change, and the paths that were unreadable.
        self._sent_ids, self._retained_ids, self._unread_paths = set[str](), set[str](), set[str]()

    @retry_on_conflict
    def bind_collection(self, store: Rickhouse, load_options: LoadOptions) -> None:
        """Find and save the directory's collection, then pair its files with the stored notes."""
        directory, stored = self._directory, store.collections(action="list").collections
        project, self._load_options = load_options.project or None, load_options
        match = match_collection(store, directory, stored, self._explicit_name, project)
        file_path = "" if directory.is_complete else to_note_file(directory.root, directory.path).path
        options = self._read_options.model_copy(update={"project": project, "tags": list(load_options.tags)})
        collection = update_options(
            match.collection, match.prefix + file_path, options, reset=load_options.reset_options
        )
        if not match.prefix and (directory.is_complete or not collection.location):
            # A shallow or unreadable clone has no repository id, so the stored one is retained.
            previous = collection.location if not directory.location.repository else None
            repository = previous.model_dump(include={"repository", "repository_path"}) if previous else {}
            location = directory.location.model_copy(update=repository)
            collection = collection.model_copy(
                update={"location": location, "is_complete": directory.is_complete}
            )
        collection = save_collection(store, collection, stored, dry_run=load_options.dry_run)
        self.name, self.collection_id = collection.name, collection.id
        if match.warning:
            self._warnings.append(Diagnostic(str(directory.root), match.warning, is_warning=True))
        self.pair_files(store, replace(match, collection=collection))

    def pair_files(self, store: Rickhouse, match: CollectionMatch) -> dict[str, list[StoredNote]]:
        """Return the stored parts of each note of `match`, by its relative path. Writes nothing."""
        self._match = match
        self._scan_files()
        self._notes, warnings = pair_notes(store, self._directory, match, self._scanned, self._can_overwrite)
        self._warnings += warnings
        notes_by_id = {note.id: note for note in match.notes}
        self._parts = {
            path: [notes_by_id[id_] for id_ in takewhile(notes_by_id.__contains__, iter_part_ids(note.id))]
            for path, note in self._notes.items()
        }
        return self._parts

    @property
    def directory(self) -> NoteDirectory:
        return self._directory

    @property
    def files(self) -> dict[str, NoteFile]:
        return {file.path: file for file in self._scanned if isinstance(file, NoteFile)}

    def _scan_files(self) -> None:
        self._skipped_counts.clear()
        is_excluded = build_exclusion_check(self._match.collection, self._match.prefix)
        stored_paths = set(map(self._match.get_relative_path, self._match.list_notes_in_directory()))
        self._scanned = self._directory.scan_files(is_excluded, self._skipped_counts, stored_paths)
        self._has_notes = any(not file.is_converted for file in self.files.values())

    def _can_overwrite(self, path: str, note: StoredNote) -> bool:
        return self._load_options.force or clone_rules.can_overwrite(self._directory, path, note.state)

    def _read_files(self) -> Iterator[SourceRecord | Diagnostic]:
        if not self._scanned:
            self._scan_files()
        root = str(self._directory.root)
        if not self._scanned:
            yield Diagnostic(root, _NO_FILES_MESSAGE, is_warning=True)
        yield from (Diagnostic(root, message, is_warning=True) for message in self._directory.git.warnings)
        yield from self._warnings
        used_ids = {note.id for note in self._match.notes}
        unconverted_paths, missing_extra_message = [], ""
        with self._converter:
            for file in self._scanned:
                try:
                    yield from (
                        self._read_file(file, used_ids)
                        if isinstance(file, NoteFile)
                        else self._skip_file(file)
                    )
                except InvalidParamsError as error:
                    assert isinstance(file, NoteFile)
                    unconverted_paths.append(file.path)
                    missing_extra_message = str(error)
                self._read_count += 1
        if unconverted_paths:
            self._unread_paths.update(unconverted_paths)
            others = f" and {len(unconverted_paths) - 1:,} more" if unconverted_paths[1:] else ""
            # A vault with attachments does not need the extra.
            message = f"could not be converted. {missing_extra_message}"
            yield Diagnostic(unconverted_paths[0] + others, message, is_warning=self._has_notes)

    def _skip_file(self, diagnostic: Diagnostic) -> Iterator[Diagnostic]:
        """Report a file that cannot be read, which leaves its entry unchanged."""
        self._unread_paths.add(diagnostic.location)
        yield diagnostic

    def _skip_document(self, diagnostic: Diagnostic) -> Iterator[Diagnostic]:
        """Beside notes, an unreadable document that has no entry is an attachment, and only a warning."""
        is_attachment = self._has_notes and diagnostic.location not in self._notes
        message = f"{diagnostic.message} To omit it, pass --exclude."
        return self._skip_file(
            Diagnostic(diagnostic.location, message, diagnostic.is_warning or is_attachment)
        )

    def _read_file(self, file: NoteFile, used_ids: set[str]) -> Iterator[SourceRecord | Diagnostic]:
        result = self._directory.identify_document(file) if file.is_converted else file.read()
        if isinstance(result, Diagnostic):
            yield from self._skip_document(result) if file.is_converted else self._skip_file(result)
        elif isinstance(result, tuple):
            yield from self._read_note(file, None, result[0], used_ids)
        elif result.strip():
            yield from self._read_note(file, result, hash_text(result), used_ids)

    def _read_note(
        self, file: NoteFile, text: str | None, text_digest: str, used_ids: set[str]
    ) -> Iterator[SourceRecord | Diagnostic]:
        """Yield the note's records, unless it was erased, is unchanged, or is newer in another clone.

        `text` is None for a document, which is converted only after those checks.
        """
        path = file.path
        collection, stored = self._match.collection, self._notes.get(path)
        full_path = self._match.prefix + path
        has_same_text = bool(stored and stored.state.text_digest == text_digest)
        if text_digest in self._match.erased_digests and not (has_same_text or self._load_options.force):
            self._retained_ids.update([stored.id] if stored else [])
            self._skipped_counts["erased"] += 1
            return
        if stored and not self._can_overwrite(path, stored):
            self._retained_ids.add(stored.id)
            if has_same_text and stored.state.path == full_path and not stored.state.source_missing:
                self._unchanged_count += 1
            else:
                yield Diagnostic(path, _OTHER_CLONE_WARNING, is_warning=True)
            return

        options = collection.get_options(full_path)
        git_info = self._directory.git.files.get(path, GitFileInfo())
        attributes = (collection.id, full_path, options.project, options.tags, options.day_first)
        digest = text_digest + hash_text(repr((*attributes, *vars(git_info).values())))
        stored_parts = self._parts.get(path, ())
        if stored and _is_unchanged(stored_parts, digest, text):
            self._retained_ids.add(stored.id)
            self._unchanged_count += 1
            return
        content = convert_file(file, self._converter) if text is None else text
        if isinstance(content, Diagnostic):
            yield from self._skip_document(content)
            return

        candidate_ids = (derive_note_id(collection.id, full_path, attempt) for attempt in count())
        entry_id = stored.id if stored else next(id_ for id_ in candidate_ids if id_ not in used_ids)
        state = self._build_state(file, entry_id, digest, stored)
        state = state.model_copy(update={"attributes_digest": hash_text(repr(attributes))})
        date_parser = DateParser(options.day_first)
        for item in read_note(path, content, entry_id, state, git_info, date_parser, stored_parts):
            if isinstance(item, SourceRecord):
                self._sent_ids.add(item.fields["id"])
            yield replace(item, options=options) if isinstance(item, SourceRecord) else item

    def _build_state(
        self, file: NoteFile, entry_id: str, digest: str, stored: StoredNote | None
    ) -> NoteState:
        """Return the `NoteState` to store for `file`, retaining the former paths of a renamed note."""
        path = file.path
        collection, full_path = self._match.collection, self._match.prefix + path
        previous = stored.state if stored else NoteState(collection_id="", collection="", path=full_path)
        former_paths = [
            former_path
            for former_path in dict.fromkeys([*previous.former_paths, previous.path])
            if former_path != full_path
        ]
        fields = {
            "collection_id": collection.id,
            "collection": collection.name,
            "path": full_path,
            "digest": digest,
            "first_id": entry_id if entry_id != derive_note_id(collection.id, full_path) else None,
            "former_paths": tuple(former_paths[-MAX_FORMER_PATHS:]),
            "first_line": None,
            "source_missing": False,
            "converted": file.is_converted,
            "page_id": self._directory.get_page_id(file),
        }
        prefix = self._match.prefix
        relative_paths = [
            former_path.removeprefix(prefix) for former_path in former_paths if former_path.startswith(prefix)
        ]
        git_fields = clone_rules.get_git_fields(self._directory, path, relative_paths)
        return previous.model_copy(update=fields | git_fields)

    def summarize(self, failed_locations: set[str]) -> SourceSummary:
        """Archive the obsolete parts of shortened notes, and mark or prune the notes that have no file."""
        summary = SourceSummary(self._unchanged_count, self._skipped_counts)
        # A file that was sent despite a warning, such as a duplicate zip member, was read.
        unread_ids = {
            note.id
            for path, note in self._notes.items()
            if is_under(path, failed_locations)
            or (note.id not in self._sent_ids and is_under(path, self._unread_paths))
        }
        prune = self._load_options.prune
        pruned_count, present_ids = 0, self._sent_ids | self._retained_ids
        for note in self._match.list_notes_in_directory():
            path, first_id = self._match.get_relative_path(note), note.state.part_of or note.id
            if note.id in self._sent_ids or first_id in self._retained_ids or first_id in unread_ids:
                continue
            if first_id in self._sent_ids:
                summary.archived_ids.update([] if note.archived else [note.id])
            elif self._is_deletable(path, note):
                collection = self._match.collection
                fields = {
                    "source_missing": True,
                    "collection_id": collection.id,
                    "collection": collection.name,
                }
                state = note.state.model_copy(update=fields)
                if not (note.archived or note.state.source_missing):
                    git_fields = clone_rules.get_git_fields(self._directory, path)
                    summary.note_states[note.id] = state.model_copy(update=git_fields)
                if prune and not note.archived:
                    summary.archived_ids.add(note.id)
                    pruned_count += not note.state.part_of
                elif not (note.archived or note.state.part_of):
                    summary.missing_paths.append(path)
        if pruned_count > len(present_ids):
            self._confirm_prune(pruned_count, pruned_count + len(present_ids))
        summary.missing_paths.sort()
        return summary

    def _is_deletable(self, path: str, note: StoredNote) -> bool:
        """Whether this import may mark `note` as missing.

        A note of a separately imported subdirectory is not missing if this import only skipped its file.
        """
        is_in_collection = note.state.collection_id == self._match.collection.id
        is_absent = is_in_collection or not os.path.lexists(self._directory.root / path)
        return self._directory.is_complete and is_absent and self._can_overwrite(path, note)

    def _confirm_prune(self, pruned_count: int, note_count: int) -> None:
        description = f"{pruned_count:,} of {note_count:,} notes have no file in {self._directory.root}."
        if not self._load_options.confirm_prune(description):
            raise InvalidParamsError(
                f"{description} Since a directory may be unmounted, nothing was archived. "
                "Pass --yes to confirm."
            )


def _is_unchanged(parts: Sequence[StoredNote], digest: str, text: str | None) -> bool:
    """Whether the file with `digest` is completely stored in `parts`. `text` is None for a document."""
    first = parts[0]
    if text is None:
        current_parts = (
            part for part in parts if part.state.digest == digest and not part.state.source_missing
        )
        return ilen(current_parts) >= first.state.part_count and first.state.digest == digest
    # A note that may have several parts is sent again, since an earlier import may have stored only some.
    may_have_parts = _MAX_UTF8_BYTES_PER_CHARACTER * len(text) >= limits.MAX_CONTENT_BYTES
    # The file may equal an edited note in another layout.
    return first.state.digest == digest and not (
        first.archived or first.state.source_missing or may_have_parts or first.differs_from_source
    )
