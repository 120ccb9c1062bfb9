"""Finding the stored collection of a directory. An uncertain match creates a new collection."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath

from rickhouse.api import Rickhouse
from rickhouse.domain.collection import Collection, ImportOptions, Location
from rickhouse.domain.note import NoteState
from rickhouse.importing.documents.archive import is_archive
from rickhouse.importing.notes.directory import NoteDirectory, build_exclusion_check
from rickhouse.importing.notes.directory_scan import NoteFile, find_notes
from rickhouse.importing.notes.reader import read_title_and_content
from rickhouse.importing.source import select_by_project, update_options
from rickhouse.messages.collections import StoredNote

_UNKNOWN_OPTIONS_WARNING = (
    "was imported by a release that stored no options. If that import had --project, --tag or --exclude, "
    "give them once more."
)


@dataclass(frozen=True)
class CollectionMatch:
    collection: Collection
    # The directory's path in the collection: empty, or ending in a slash.
    prefix: str = ""
    # Every note of the collection, including those outside `prefix`.
    notes: list[StoredNote] = field(default_factory=list)
    erased_digests: frozenset[str] = frozenset()
    warning: str | None = None

    @property
    def project(self) -> str | None:
        return self.collection.get_options(self.prefix).project

    def get_relative_path(self, note: StoredNote) -> str:
        return posixpath.relpath(f"/{note.state.path}", f"/{self.prefix}")

    def list_notes_in_directory(self) -> list[StoredNote]:
        return [note for note in self.notes if note.state.path.startswith(self.prefix)]


def match_collection(
    store: Rickhouse,
    directory: NoteDirectory,
    stored: Sequence[Collection],
    name: str | None,
    project: str | None,
) -> CollectionMatch:
    """Match by `name` if it is given, and otherwise by location, then by identical files."""
    collections = [collection for collection in stored if collection.location]
    named_collection = select_by_project(
        (collection for collection in collections if collection.name == name), project
    )
    if name:
        match = _load_match(store, named_collection, "") if named_collection else None
    else:
        match = _match_location(store, directory, collections, project)
    # A subdirectory with no notes yet may have been moved there from another collection.
    if not match or (match.prefix and not _has_notes(match)):
        enclosing = _find_enclosing_collection(directory, collections)
        project = project or (enclosing.project if enclosing else None)
        similar = list(_find_similar_collections(store, directory, collections))
        moved = (
            other for other, is_same in similar if is_same and not name and project in (None, other.project)
        )
        first_similar = similar[0][0] if similar else None
        match = next(moved, match) or _create_collection(directory, name, enclosing, first_similar)
    return _merge_subdirectories(store, directory, collections, match)


def _get_relative_prefix(outer: Location | None, inner: Location | None) -> str | None:
    """Return the path of `inner` within `outer`, or None if it is not within it."""
    if not (outer and inner):
        return None
    if outer.repository and inner.repository:
        is_within = outer.repository == inner.repository and inner.repository_path.startswith(
            outer.repository_path
        )
        return inner.repository_path.removeprefix(outer.repository_path) if is_within else None
    if outer.directory and inner.directory and PurePath(inner.directory).is_relative_to(outer.directory):
        return "".join(f"{part}/" for part in PurePath(inner.directory).relative_to(outer.directory).parts)
    return None


def _group_enclosing(
    directory: NoteDirectory, collections: Sequence[Collection]
) -> dict[str, list[Collection]]:
    """Return the collections that contain `directory`, by its prefix in them, the outermost first."""
    by_prefix = defaultdict(list)
    for collection in collections:
        if (prefix := _get_relative_prefix(collection.location, directory.location)) is not None:
            by_prefix[prefix].append(collection)
    return {prefix: by_prefix[prefix] for prefix in sorted(by_prefix, key=len, reverse=True)}


def _match_location(
    store: Rickhouse, directory: NoteDirectory, collections: Sequence[Collection], project: str | None
) -> CollectionMatch | None:
    """Return the outermost collection whose location contains `directory` and which imports it."""
    for prefix, candidates in _group_enclosing(directory, collections).items():
        # A subdirectory or a file may have another project than the rest of its collection.
        is_part = bool(prefix) or not directory.is_complete
        collection = select_by_project(candidates, project) or (
            is_part and select_by_project(candidates, None)
        )
        if collection:
            match = _load_match(store, collection, prefix)
            if not prefix or _includes_subdirectory(match, directory):
                return match
    return None


def _has_notes(match: CollectionMatch) -> bool:
    return any(note.state.path.startswith(match.prefix) for note in match.notes)


def _includes_subdirectory(match: CollectionMatch, directory: NoteDirectory) -> bool:
    """Whether the collection has notes under `match.prefix`, or its next import would read some."""
    if _has_notes(match) or directory.is_archive:
        return not directory.is_archive
    root = directory.root.parents[match.prefix.count("/") - 1]
    files = find_notes(root, build_exclusion_check(match.collection, ""), Counter(), includes_documents=True)
    return match.collection.is_complete and any(
        isinstance(file, NoteFile) and file.path.startswith(match.prefix) for file in files
    )


def _find_similar_collections(
    store: Rickhouse, directory: NoteDirectory, collections: Sequence[Collection]
) -> Iterator[tuple[CollectionMatch, bool]]:
    """Yield each collection that has most of the directory's files, and whether it is that directory."""
    repository = directory.location.repository
    candidates = [
        collection
        for collection in collections
        if collection.location and (not repository or collection.location.repository in (None, repository))
    ]
    scanned = directory.scan_files(lambda _: False, Counter()) if candidates and directory.is_complete else []
    files = {file.path: file for file in scanned if isinstance(file, NoteFile)}
    for collection in candidates if files else ():
        match = _load_match(store, collection, "")
        if _is_same_export(directory, files, match.notes):
            yield match, True
            continue
        prefixes = Counter(_find_identical_files(store, directory, files, match.notes))
        for prefix, identical_count in prefixes.most_common(1):
            is_excluded = build_exclusion_check(collection, prefix)
            file_count = sum(
                not is_excluded(path) and bool(directory.get_digest(files[path])) for path in files
            )
            note_count = sum(_is_live(note) and note.state.path.startswith(prefix) for note in match.notes)
            total_count = max(file_count, note_count)
            if 2 * identical_count > total_count:
                # A directory that still exists may have been a template, so only an exact copy is the same.
                is_same = identical_count == total_count or _is_removed(collection, prefix, directory)
                yield replace(match, prefix=prefix), is_same


def _is_same_export(
    directory: NoteDirectory, files: dict[str, NoteFile], notes: Sequence[StoredNote]
) -> bool:
    """Whether `files` are a later export of the wiki in `notes`: most of its pages, with any text."""
    states = [note.state for note in notes if _is_live(note) and not _is_attachment(note.state)]
    if not (states and all(state.page_id for state in states)):
        return False
    # Confluence's ids are unique only within a site, so the file names must match too.
    pages = {(directory.get_page_id(file), PurePath(path).name) for path, file in files.items()}
    shared_count = sum((state.page_id, PurePath(state.path).name) in pages for state in states)
    is_export = all(file.is_converted or directory.get_page_id(file) for file in files.values())
    return is_export and 2 * shared_count > len(states)


def _is_attachment(state: NoteState) -> bool:
    return state.converted and not state.page_id


def _find_identical_files(
    store: Rickhouse, directory: NoteDirectory, files: dict[str, NoteFile], notes: Sequence[StoredNote]
) -> Iterator[str]:
    """For each file that equals a note whose path ends with the file's, yield the rest of that path."""
    for note in filter(_is_live, notes):
        segments = note.state.path.split("/")
        for index in range(len(segments)):
            if (file := files.get("/".join(segments[index:]))) and _has_same_text(
                store, directory, note, file
            ):
                yield note.state.path.removesuffix(file.path)


def _has_same_text(store: Rickhouse, directory: NoteDirectory, note: StoredNote, file: NoteFile) -> bool:
    if note.state.digest:
        return note.state.text_digest == directory.get_digest(file)
    # Format 1 stored no digest.
    text = file.read()
    return isinstance(text, str) and read_title_and_content(file.path, text)[1] == store.get(note.id).content


def _is_live(note: StoredNote) -> bool:
    return not (note.archived or note.state.source_missing or note.state.part_of)


def _is_removed(collection: Collection, prefix: str, directory: NoteDirectory) -> bool:
    """Whether the collection's directory is known not to exist. That of another machine may."""
    location = collection.location or Location()
    is_local = location.host in (None, directory.location.host)
    return is_local and not (location.directory and Path(location.directory, prefix).exists())


def _find_enclosing_collection(
    directory: NoteDirectory, collections: Sequence[Collection]
) -> CollectionMatch | None:
    """Return the innermost collection that contains `directory`, without its notes."""
    for prefix, candidates in reversed(_group_enclosing(directory, collections).items()):
        if collection := select_by_project(candidates, None):
            return CollectionMatch(collection, prefix)
    return None


def _create_collection(
    directory: NoteDirectory,
    name: str | None,
    enclosing: CollectionMatch | None,
    similar: CollectionMatch | None,
) -> CollectionMatch:
    """A new collection takes the projects and exclusions of one that encloses or resembles its directory."""
    inherited, warning = list[tuple[str, ImportOptions]](), None
    if similar:
        inherited += _get_restrictions(similar, with_projects=not (enclosing and enclosing.project)).items()
        inherited.append(("", ImportOptions(exclude=_list_excluded_paths(directory, similar))))
        warning = (
            f"has mostly the same notes as collection {similar.collection.name}, but is imported separately, "
            "with that one's exclusions and default project. To join them, give that name as --collection."
        )
    if enclosing:
        inherited += _get_restrictions(enclosing, with_projects=True).items()
    collection = Collection(name=name or str(directory.root))
    for path, options in inherited:
        collection = update_options(collection, path, options, reset=False)
    return CollectionMatch(collection, warning=warning)


def _get_restrictions(match: CollectionMatch, *, with_projects: bool) -> dict[str, ImportOptions]:
    """Return the projects and exclusions under `match.prefix`, by path relative to it."""
    options = {"": ImportOptions()} | {
        path.removeprefix(match.prefix): value
        for path, value in match.collection.options.items()
        if path.startswith(match.prefix)
    }
    return {
        path: ImportOptions(
            project=(value.project if path else match.project) if with_projects else None,
            exclude=value.exclude,
        )
        for path, value in options.items()
    }


def _list_excluded_paths(directory: NoteDirectory, match: CollectionMatch) -> list[str]:
    """Return a literal pattern per path that `match` excludes, whose patterns may be relative to a parent."""
    is_excluded, patterns = build_exclusion_check(match.collection, match.prefix), []

    def record_exclusion(path: str) -> bool:
        if is_match := is_excluded(path):
            patterns.append("/" + re.sub(r"[][*?\\ ]", r"\\\g<0>", path))
        return is_match

    if match.prefix:
        directory.scan_files(record_exclusion, Counter())
    return patterns


def is_inside_collection(directory: NoteDirectory, match: CollectionMatch) -> bool:
    """Whether `directory` is still at `match.prefix` in the collection, unlike a moved subdirectory."""
    return _get_relative_prefix(match.collection.location, directory.location) == match.prefix


def _merge_subdirectories(
    store: Rickhouse, directory: NoteDirectory, collections: Sequence[Collection], match: CollectionMatch
) -> CollectionMatch:
    """Add the options of separately imported subdirectories to `match`.

    Their notes are added too, unless they were imported under an explicit `--collection` name.
    """
    options, notes, erased_digests = dict(match.collection.options), list(match.notes), match.erased_digests
    for inner in collections if directory.is_complete else ():
        relative_prefix = _get_relative_prefix(directory.location, inner.location)
        if not relative_prefix or inner.id == match.collection.id:
            continue
        # The scan of a directory does not read the archives in it.
        if inner.location and is_archive(Path(inner.location.directory or "")):
            continue
        prefix, inner_match = match.prefix + relative_prefix, _load_match(store, inner, "")
        options = {prefix + path: value for path, value in inner.options.items()} | options
        erased_digests |= inner_match.erased_digests
        is_excluded = build_exclusion_check(match.collection, prefix)
        known_paths = {note.state.path for note in notes}
        notes += [
            note.model_copy(
                update={"state": note.state.model_copy(update={"path": prefix + note.state.path})}
            )
            for note in inner_match.notes
            if PurePath(inner.name).is_absolute()
            and prefix + note.state.path not in known_paths
            and not is_excluded(note.state.path)
        ]
    collection = match.collection.model_copy(update={"options": options})
    return replace(match, collection=collection, notes=notes, erased_digests=erased_digests)


def _load_match(store: Rickhouse, collection: Collection, prefix: str) -> CollectionMatch:
    page = store.collections(action="list_notes", collection_id=collection.id)
    notes, erased_digests = page.notes, frozenset(page.collections[0].erased_digests)
    while page.cursor:
        page = store.collections(action="list_notes", collection_id=collection.id, cursor=page.cursor)
        notes += page.notes
    warning = None if collection.saved_at else _UNKNOWN_OPTIONS_WARNING
    return CollectionMatch(collection, prefix, notes, erased_digests, warning)
