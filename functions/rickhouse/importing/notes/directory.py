"""A directory of note files on this machine, a single note in one, or a zip archive."""

import shutil
import socket
import tempfile
import weakref
from collections import Counter
from collections.abc import Callable, Set
from functools import cached_property
from pathlib import Path

import xxhash
from pathspec import GitIgnoreSpec

from rickhouse.domain.collection import Collection, Location
from rickhouse.importing.documents import notion
from rickhouse.importing.documents.archive import extract_archive, is_archive
from rickhouse.importing.notes.directory_scan import NoteFile, find_notes, is_importable, to_note_file
from rickhouse.importing.notes.document_file import identify_document
from rickhouse.importing.notes.git_history import GitHistory, read_git_history
from rickhouse.importing.source_types import Diagnostic


class NoteDirectory:
    """The path being imported, with its cached git history and file digests."""

    def __init__(self, path: Path) -> None:
        self.path = path.resolve()
        # An archive is treated as a directory at its own path.
        self.is_archive = is_archive(self.path)
        # False if `path` is a single note, which is read as one file of its parent directory.
        self.is_complete = self.is_archive or self.path.is_dir()
        self.root = self.path if self.is_complete else self.path.parent
        self._digests: dict[str, str | None] = {}
        self._documents: dict[str, tuple[str, str | None] | Diagnostic] = {}

    @cached_property
    def git(self) -> GitHistory:
        return GitHistory() if self.is_archive else read_git_history(self.root)

    @cached_property
    def _extraction(self) -> tuple[Path, list[Diagnostic]]:
        """The temporary directory with the archive's files, and the members that were refused."""
        output_directory = Path(tempfile.mkdtemp(prefix="rickhouse-"))
        weakref.finalize(self, shutil.rmtree, output_directory, ignore_errors=True)
        return output_directory, extract_archive(self.path, output_directory, is_importable)

    @cached_property
    def location(self) -> Location:
        return Location(
            host=socket.gethostname(),
            directory=str(self.root),
            repository=self.git.repository,
            repository_path=self.git.prefix,
        )

    def scan_files(
        self,
        is_excluded: Callable[[str], bool],
        skipped_counts: Counter[str],
        stored_paths: Set[str] = frozenset(),
    ) -> list[NoteFile | Diagnostic]:
        if self.is_archive:
            root, diagnostics = self._extraction
            return [
                *(diagnostic for diagnostic in diagnostics if not is_excluded(diagnostic.location)),
                *find_notes(
                    root,
                    is_excluded,
                    skipped_counts,
                    uses_gitignore=False,
                    includes_documents=True,
                    stored_paths=stored_paths,
                ),
            ]
        if self.is_complete:
            return list(
                find_notes(
                    self.root, is_excluded, skipped_counts, includes_documents=True, stored_paths=stored_paths
                )
            )
        if is_excluded((file := to_note_file(self.root, self.path)).path):
            skipped_counts["excluded"] += 1
            return []
        return [file]

    def get_digest(self, file: NoteFile) -> str | None:
        """Return the digest of a note's text or a document's bytes, or None if it is blank or unreadable."""
        if file.is_converted:
            identity = self.identify_document(file)
            return None if isinstance(identity, Diagnostic) else identity[0]
        if file.path not in self._digests:
            text = file.read()
            self._digests[file.path] = hash_text(text) if isinstance(text, str) and text.strip() else None
        return self._digests[file.path]

    def identify_document(self, file: NoteFile) -> tuple[str, str | None] | Diagnostic:
        if file.path not in self._documents:
            self._documents[file.path] = identify_document(file)
        return self._documents[file.path]

    def get_page_id(self, file: NoteFile) -> str | None:
        """Return the id that Notion or Confluence gave to the page in `file`."""
        if (page_id := notion.get_page_id(file.path)) or not file.is_converted:
            return page_id
        identity = self.identify_document(file)
        return None if isinstance(identity, Diagnostic) else identity[1]


def hash_text(text: str) -> str:
    return xxhash.xxh3_64_hexdigest(text.encode())


def build_exclusion_check(collection: Collection, prefix: str) -> Callable[[str], bool]:
    """Return a predicate for paths relative to `prefix`, from the exclusions of every enclosing directory."""
    patterns = {
        path: GitIgnoreSpec.from_lines(options.exclude)
        for path, options in collection.options.items()
        if options.exclude
    }

    def is_excluded(relative_path: str) -> bool:
        full_path = prefix + relative_path
        return any(
            spec.match_file(full_path.removeprefix(path))
            for path, spec in patterns.items()
            if full_path.startswith(path) and full_path != path
        )

    return is_excluded
