"""Finding and reading the note files in a directory, without following symbolic links."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from rickhouse.importing import streams
from rickhouse.importing.documents import notion
from rickhouse.importing.documents.archive import is_archive
from rickhouse.importing.documents.document import MAX_TEXT_BYTES
from rickhouse.importing.notes.gitignore import IgnoreRules
from rickhouse.importing.records import slack_export
from rickhouse.importing.source_types import Diagnostic
from rickhouse.text.references import is_document, is_html, is_note

_BACKUP_DIRECTORY = re.compile(r"[/\\](logseq[/\\](bak|version-files)|__MACOSX|__history)$")
NON_UTF8_NAME = "has a name that is not UTF-8. Rename it."
# In a directory with one of these files, HTML is a template or a copy of the notes.
_SITE_CONFIGURATION = re.compile(
    r"(mkdocs|_config|_quarto)\.ya?ml|hugo\.(toml|ya?ml|json)|(config|book)\.toml|conf\.py|docusaurus\.config\.\w+"
)
_OFFICE_LOCK_PREFIX = "~$"


@dataclass(frozen=True)
class NoteFile:
    # Relative to the root directory, in NFC and with forward slashes on every platform.
    path: str
    absolute_path: Path

    @property
    def is_converted(self) -> bool:
        return not is_note(self.path)

    def read(self, *, verbatim: bool = False) -> str | Diagnostic:
        """Return the file's text. With `verbatim`, it keeps its byte-order mark and line endings."""
        try:
            if streams.has_invalid_utf8(self.path):
                return Diagnostic(self.path, NON_UTF8_NAME)
            if self.absolute_path.stat().st_size > MAX_TEXT_BYTES:
                return Diagnostic(self.path, f"is larger than {MAX_TEXT_BYTES:,} bytes. Split it.")
            if verbatim:
                return self.absolute_path.read_text(encoding="utf-8", newline="")
            return self.absolute_path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            return Diagnostic(self.path, streams.NOT_UTF8)
        except OSError as error:
            return _describe_read_error(self.path, error)


def is_note_source(path: Path) -> bool:
    """Whether `path` is a note, a document or a zip archive, which `NoteDirectorySource` reads."""
    return (is_note(path.name) or is_document(path.name) or is_archive(path)) and path.is_file()


def is_importable(name: str) -> bool:
    """Whether a file called `name` is read when its directory is imported."""
    return is_note(name) or is_document(name) or notion.is_database(name)


def to_note_file(root: Path, absolute_path: Path) -> NoteFile:
    relative_path = str(absolute_path).removeprefix(str(root)).lstrip(os.sep).replace(os.sep, "/")
    return NoteFile(unicodedata.normalize("NFC", relative_path), absolute_path)


def find_notes(
    root: Path,
    is_excluded: Callable[[str], bool],
    skipped_counts: Counter[str],
    *,
    uses_gitignore: bool = True,
    includes_documents: bool = False,
    stored_paths: Collection[str] = (),
) -> Iterator[NoteFile | Diagnostic]:
    """Yield the notes under `root`, and add skipped paths to `skipped_counts` by reason.

    A skipped directory counts as one path. A file in `stored_paths` is never skipped as a site generator's.
    """
    pending = [(root, IgnoreRules.from_ancestors(root) if uses_gitignore else IgnoreRules(), False)]
    while pending:
        directory, ignore_rules, is_site = pending.pop()
        try:
            if uses_gitignore:
                ignore_rules = ignore_rules.with_directory(directory)
            with os.scandir(directory) as listing:
                children = sorted(listing, key=lambda child: child.name)
            file_names = {child.name for child in children if child.is_file(follow_symlinks=False)}
            is_site = is_site or any(map(_SITE_CONFIGURATION.fullmatch, file_names))
            for child in children:
                file, is_directory = to_note_file(root, Path(child.path)), child.is_dir(follow_symlinks=False)
                if reason := _get_skip_reason(file, "/" * is_directory, is_excluded, ignore_rules):
                    skipped_counts[reason] += child.name not in (".git", ".gitignore")
                elif child.is_symlink():
                    yield from _warn_of_symlink(root, file)
                elif is_directory:
                    pending.append((file.absolute_path, ignore_rules, is_site))
                elif child.name in file_names and is_note(child.name):
                    yield file
                elif child.name in file_names and includes_documents:
                    is_site_file = is_site and file.path not in stored_paths
                    yield from _select_document(file, file_names, skipped_counts, is_site=is_site_file)
                else:
                    skipped_counts["not notes"] += 1
        except OSError as error:
            yield _describe_read_error(to_note_file(root, directory).path, error)


def _select_document(
    file: NoteFile, sibling_names: Collection[str], skipped_counts: Counter[str], *, is_site: bool
) -> Iterator[NoteFile]:
    """Yield `file` if it is a document to import, and otherwise add it to `skipped_counts`."""
    name = file.absolute_path.name
    if not is_importable(name):
        skipped_counts["zip archives" if is_archive(file.absolute_path) else "not notes"] += 1
    elif name.startswith(_OFFICE_LOCK_PREFIX):
        skipped_counts["lock files"] += 1
    elif is_site and is_html(name):
        skipped_counts["HTML of a site generator"] += 1
    elif not notion.is_database(name):
        yield file
    # Links lead to the file of a database's view, but its `_all` file has every row.
    elif (full_name := name.removesuffix(".csv") + "_all.csv") in sibling_names:
        yield replace(file, absolute_path=file.absolute_path.with_name(full_name))
    elif name.removesuffix("_all.csv") + ".csv" not in sibling_names:
        yield file


def _get_skip_reason(
    file: NoteFile, trailing_slash: str, is_excluded: Callable[[str], bool], ignore_rules: IgnoreRules
) -> str | None:
    if _is_hidden(name := file.absolute_path.name):
        return f"hidden ({name if name.isprintable() else ascii(name)}/)" if trailing_slash else "hidden"
    if trailing_slash and _BACKUP_DIRECTORY.search(str(file.absolute_path)):
        return "backups"
    if is_excluded(file.path + trailing_slash):
        return "excluded"
    # Its files may be attachments of private conversations.
    if trailing_slash and slack_export.has_manifests(lambda name: (file.absolute_path / name).is_file()):
        return "Slack exports (import each separately)"
    return "in .gitignore" if ignore_rules.is_ignored(f"{file.absolute_path}{trailing_slash}") else None


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "node_modules"


def _warn_of_symlink(root: Path, link: NoteFile) -> Iterator[Diagnostic]:
    """Warn if `link` may refer to notes that the scan does not reach.

    Links are never followed: a target inside `root` is read at its real path, and others must not be read.
    """
    target = Path(os.path.realpath(link.absolute_path))
    # Unlike the `Path` methods, these functions never raise.
    exists, is_file = os.path.exists(target), os.path.isfile(target)  # noqa: PTH110, PTH113
    is_inside = target.is_relative_to(root) and not any(map(_is_hidden, target.relative_to(root).parts))
    if not (exists and is_inside) and (is_importable(link.path) or not is_file):
        target_description = "a path outside the imported notes" if exists else "a nonexistent path"
        yield Diagnostic(
            link.path, f"is a symbolic link to {target_description}, and was not read.", is_warning=True
        )


def _describe_read_error(path: str, error: OSError) -> Diagnostic:
    return Diagnostic(path, f"could not be read: {error.strerror}.")
