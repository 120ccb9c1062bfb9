"""The interface between a reader and `Loader`, and the stored import options of a source."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_random

from rickhouse.api import Rickhouse
from rickhouse.domain.collection import Collection, ImportOptions
from rickhouse.domain.errors import ConflictError
from rickhouse.domain.note import NoteState
from rickhouse.importing.source_types import Diagnostic, SourceRecord

_MIN_DATETIME = datetime.min.replace(tzinfo=UTC)


def retry_on_conflict[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """Another import may save the collection between this import's read and its write."""
    return retry(
        retry=retry_if_exception_type(ConflictError),
        wait=wait_random(0, 0.2),
        stop=stop_after_attempt(5),
        reraise=True,
    )(function)


@dataclass(frozen=True)
class LoadOptions:
    """The options of one import, as given on the command line."""

    project: str | None = None
    tags: Sequence[str] = ()
    column_map: dict[str, list[str]] = field(default_factory=dict)
    reset_options: bool = False
    dry_run: bool = False
    # Import notes that were erased, or last imported from a commit that this clone lacks.
    force: bool = False
    prune: bool = False
    # Called with a description when `prune` would archive most of the notes.
    confirm_prune: Callable[[str], bool] = lambda _: False


@dataclass(frozen=True)
class SourceSummary:
    """Results that are available only after all records of a source have been loaded."""

    unchanged_count: int = 0
    # Files and directories that were not imported, by reason.
    skipped_counts: Counter[str] = field(default_factory=Counter)
    missing_paths: list[str] = field(default_factory=list)
    note_states: dict[str, NoteState] = field(default_factory=dict)
    archived_ids: set[str] = field(default_factory=set)


class Source:
    """A file or a stream of records. `NoteDirectorySource` overrides the methods for notes."""

    # True if an old `updated_at` does not mean that a line is outdated.
    is_current = False
    # True if a line's `links` replace those from an earlier import.
    lists_all_links = False
    # For notes, set by `bind_collection`.
    collection_id: str | None = None

    def __init__(
        self,
        items: Iterable[SourceRecord | Diagnostic],
        progress: Callable[[], float | None] = lambda: None,
        name: str | None = None,
    ) -> None:
        """`progress` returns the fraction read so far. `name` is a full path, or a `--collection`."""
        self.items, self.progress, self.name = items, progress, name
        self.options = ImportOptions()

    @retry_on_conflict
    def bind_collection(self, store: Rickhouse, load_options: LoadOptions) -> None:
        """Combine `load_options` with the stored options of this source, and save the result."""
        self.options = ImportOptions(
            project=load_options.project or None,
            tags=list(load_options.tags),
            column_map=load_options.column_map,
        )
        if not self.name:
            return
        stored = store.collections(action="list").collections
        candidates = [
            collection for collection in stored if collection.name == self.name and not collection.location
        ]
        previous = select_by_project(candidates, self.options.project)
        if previous or self.options != ImportOptions():
            collection = previous or Collection(name=self.name)
            collection = update_options(collection, "", self.options, reset=load_options.reset_options)
            collection = save_collection(store, collection, stored, dry_run=load_options.dry_run)
            self.options = collection.options[""]

    def summarize(self, failed_locations: set[str]) -> SourceSummary:
        """Return the final results. `failed_locations` are those of the records that were not loaded."""
        return SourceSummary()


def select_by_project(candidates: Iterable[Collection], project: str | None) -> Collection | None:
    """Return the most recently saved candidate, preferring those in `project`.

    If `project` is given, a collection in another project never matches.
    """
    matches = (
        collection for collection in candidates if not project or collection.project in (None, project)
    )
    return max(
        matches,
        key=lambda collection: (bool(project and collection.project), collection.saved_at or _MIN_DATETIME),
        default=None,
    )


def update_options(collection: Collection, path: str, options: ImportOptions, *, reset: bool) -> Collection:
    """Overlay `options` on those stored for `path`.

    Exclusions accumulate unless `reset` is set, so that adding one never includes a file.
    """
    stored = collection.options.get(path, ImportOptions())
    stored = ImportOptions(project=stored.project) if reset else stored
    updated = ImportOptions(
        project=options.project or stored.project,
        tags=options.tags or stored.tags,
        exclude=[
            *(pattern for pattern in stored.exclude if pattern not in options.exclude),
            *options.exclude,
        ],
        day_first=stored.day_first if options.day_first is None else options.day_first,
        column_map=stored.column_map | options.column_map,
    )
    if path not in collection.options and path and updated == ImportOptions():
        return collection
    return collection.model_copy(update={"options": collection.options | {path: updated}})


def save_collection(
    store: Rickhouse, collection: Collection, stored: Sequence[Collection], *, dry_run: bool
) -> Collection:
    """Save `collection` if it changed, or if it is not the most recently saved one with its name."""
    latest = select_by_project((other for other in stored if other.name == collection.name), None)
    if collection == latest and collection.saved_at:
        return collection
    return store.collections(action="save", collection=collection, dry_run=dry_run).collections[0]
