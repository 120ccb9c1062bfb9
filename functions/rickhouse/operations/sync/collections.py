"""`collections`: the stored options and notes of imported directories and files."""

from collections.abc import Callable, Iterable
from functools import partial

from more_itertools import unique_everseen

from rickhouse.domain.collection import Collection, ImportOptions, Location
from rickhouse.domain.content_digest import compute_content_digest
from rickhouse.domain.errors import ConflictError, ForbiddenError, NotFoundError, UnavailableError
from rickhouse.domain.hashing import hash_values
from rickhouse.domain.index_queries import Filter, ListQuery
from rickhouse.domain.index_state import FORMAT
from rickhouse.domain.note import NoteState
from rickhouse.domain.records import Record
from rickhouse.domain.timestamps import get_current_time, to_microseconds
from rickhouse.facets import format_metadata_facet
from rickhouse.messages.collections import CollectionsReply, CollectionsRequest, StoredNote
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads, retry, scope
from rickhouse.operations.repository.corrections import find_latest_correction
from rickhouse.operations.sync import note_edits, three_way_merge
from rickhouse.text.redaction import has_marker

_NOTES_PER_PAGE = 200
_MAX_ERASED_DIGESTS = 10_000


def handle_collections(context: Context, request: CollectionsRequest) -> CollectionsReply:
    if context.index_state.format < FORMAT:
        # Until the upgrade has listed the existing collections, an import would duplicate their notes.
        raise UnavailableError(f"The store is being upgraded to format {FORMAT}. Retry in a few minutes.")
    if request.action == "list_notes":
        return _list_notes(context, request)
    if request.action == "count_differing":
        collection = get_collection(context, str(request.collection_id))
        count = note_edits.count_differing_notes(context, collection.name) if collection else 0
        return CollectionsReply(differing_count=count)
    if request.action == "preview_merge":
        merge = note_edits.preview_merge(
            context, str(request.entry_id), str(request.content), request.project
        )
        return CollectionsReply(merge=merge)
    if request.action == "save":
        assert request.collection
        collections = [_save_collection(context, request.collection, dry_run=request.dry_run)]
    else:
        stored = context.backend.metadata_store.list_collections()
        collections = [collection for collection in stored if _is_visible(context, collection)]
    return CollectionsReply(collections=[_without_erased_digests(collection) for collection in collections])


def get_collection(context: Context, collection_id: str) -> Collection | None:
    collection = context.backend.metadata_store.get_collection(collection_id)
    return collection if collection and _is_visible(context, collection) else None


def _is_visible(context: Context, collection: Collection) -> bool:
    """Whether the caller has access to all of the collection's projects, whose files its options name."""
    projects = [
        collection.project,
        *filter(None, (options.project for options in collection.options.values())),
    ]
    return all(map(context.caller.scope.includes_project, projects))


def _without_erased_digests(collection: Collection) -> Collection:
    return collection.model_copy(update={"erased_digests": ()})


def _list_notes(context: Context, request: CollectionsRequest) -> CollectionsReply:
    """Return one page of notes. The first page also has the collection, with its erased digests."""
    if (collection := get_collection(context, str(request.collection_id))) is None:
        raise NotFoundError(f"collection_id: collection {request.collection_id} does not exist.")
    entry_filter = Filter().with_any_facet(format_metadata_facet("collection", collection.name))
    [page] = entry_reads.list_ids(context, [ListQuery(entry_filter, _NOTES_PER_PAGE, after=request.cursor)])
    records = entry_reads.get_records(context, page.ids).values()
    sort_keys = [(to_microseconds(record.entry.created_at), record.entry.id) for record in records]
    return CollectionsReply(
        collections=[] if request.cursor else [collection],
        notes=[
            _build_stored_note(context, record, record.note)
            for record in records
            if record.note and record.note.collection_id == collection.id
        ],
        cursor=max(sort_keys, default=None) if len(page.ids) == _NOTES_PER_PAGE else None,
    )


def _build_stored_note(context: Context, record: Record, state: NoteState) -> StoredNote:
    # Skipping deleted files avoids a read for each pruned note.
    latest = record if state.source_missing else find_latest_correction(context, record)
    return StoredNote(
        id=record.entry.id,
        title=record.entry.title,
        archived=record.entry.status == "archived",
        state=state,
        content_digest=compute_content_digest(latest.entry.content),
        corrected=latest is not record and latest.entry.status != "archived",
        has_redaction_marker=has_marker([record.entry.metadata, record.entry.tags, record.entry.author]),
    )


def _save_collection(context: Context, collection: Collection, *, dry_run: bool) -> Collection:
    """Save by compare-and-swap. Raises `ConflictError` if `collection.saved_at` is stale."""
    metadata_store = context.backend.metadata_store
    if not collection.id:
        collection = _with_id_and_project(context, collection)
    stored = metadata_store.get_collection(collection.id)
    _require_permission(context, stored, collection)
    erased_digests = stored.erased_digests if stored else ()
    saved = collection.model_copy(update={"saved_at": get_current_time(), "erased_digests": erased_digests})
    is_stale = stored is not None and stored.saved_at != collection.saved_at
    if is_stale or not (dry_run or metadata_store.swap_collection(stored, saved)):
        raise ConflictError(f"Another import has just changed collection {collection.name}. Import again.")
    return saved


def _with_id_and_project(context: Context, collection: Collection) -> Collection:
    project = scope.resolve_project(context, collection.project)
    root_options = collection.options.get("", ImportOptions()).model_copy(update={"project": project})
    # With a project in the id, a limited caller does not learn whether another project uses the name.
    is_name_free = not project and not context.backend.metadata_store.get_collection(collection.name)
    repository = collection.location and collection.location.repository
    collection_id = collection.name if is_name_free else hash_values(collection.name, project, repository)
    return collection.model_copy(
        update={"id": collection_id, "options": collection.options | {"": root_options}}
    )


def _require_permission(context: Context, stored: Collection | None, collection: Collection) -> None:
    """Require access to every project of the collection, and the admin role to remove an exclusion.

    Another user's import applies these options to files that this caller may not be able to read.
    """
    if not all(_is_visible(context, version) for version in (stored, collection) if version):
        raise ForbiddenError(
            f"Collection {collection.name} uses a project that this caller may not write.",
            {"field": "project"},
        )
    old_options = stored.options if stored else {}
    for path in old_options.keys() | collection.options.keys():
        old, new = old_options.get(path, ImportOptions()), collection.options.get(path, ImportOptions())
        has_new_negation = any(pattern.startswith("!") for pattern in {*new.exclude} - {*old.exclude})
        includes_more = stored and (has_new_negation or not {*old.exclude} <= {*new.exclude})
        if includes_more and not context.caller.has_role("admin"):
            raise ForbiddenError(f"Removing an exclusion from {collection.name} needs the admin role.")


@retry.retry_on_contention
def _update_collection(
    context: Context, collection_id: str, update: Callable[[Collection | None], Collection | None]
) -> None:
    stored = context.backend.metadata_store.get_collection(collection_id)
    if (updated := update(stored)) and updated != stored:
        retry.raise_if_not_applied([context.backend.metadata_store.swap_collection(stored, updated)])


def record_erasure(context: Context, record: Record) -> None:
    """Keep imports from restoring an erased note for as long as its file is unchanged."""
    if not (note := record.note) or not note.text_digest:
        return

    collection = _infer_collection(note, record.entry.project).model_copy(
        update={"erased_digests": (note.text_digest,)}
    )
    _update_collection(context, collection.id, partial(_add_erased_digests, other=collection))


def _add_erased_digests(stored: Collection | None, other: Collection) -> Collection:
    """Return `stored` with the erased digests of `other`, or `other` if nothing is stored."""
    collection = stored or other
    digests = tuple(dict.fromkeys([*collection.erased_digests, *other.erased_digests]))
    return collection.model_copy(update={"erased_digests": digests[-_MAX_ERASED_DIGESTS:]})


def add_exported_collections(context: Context, collections: Iterable[Collection]) -> None:
    """Create the collections of an export. An existing one gains only the erased digests."""
    for collection in unique_everseen(
        collections, lambda collection: (collection.id, collection.erased_digests)
    ):
        stored = context.backend.metadata_store.get_collection(collection.id)
        if _is_visible(context, stored or collection):
            _update_collection(context, collection.id, partial(_add_erased_digests, other=collection))


def infer_collections(context: Context, records: Iterable[Record]) -> None:
    """Create the collections of notes from format 1 or 2, which stored none.

    A collection gets a project only if all its notes were imported into that one.
    """
    inferred = {}
    for record in records:
        if note := record.note:
            source = record.upstream and three_way_merge.load_snapshot(context, record, record.upstream)
            project = (source or record.entry).project
            inferred[note.collection_id, project, note.repository] = _infer_collection(note, project)
    for collection in inferred.values():
        _update_collection(context, collection.id, partial(_merge_inferred_collection, inferred=collection))


def _infer_collection(note: NoteState, project: str | None) -> Collection:
    # Format 2 named a collection by its directory, plus the repository if two had shared that directory.
    directory = note.collection.removesuffix(f" {note.repository[:8]}" if note.repository else "")
    location = Location(
        directory=directory if directory.startswith("/") else None,
        repository=note.repository,
        repository_path=(note.repository_path or "").removesuffix(note.path),
    )
    options = {"": ImportOptions(project=project)}
    return Collection(id=note.collection_id, name=note.collection, location=location, options=options)


def _merge_inferred_collection(stored: Collection | None, inferred: Collection) -> Collection:
    if stored is None or stored.saved_at:
        return stored or inferred
    has_repository = stored.location and stored.location.repository
    return stored.model_copy(
        update={
            "options": stored.options if stored.project == inferred.project else {},
            "location": stored.location if has_repository else inferred.location,
        }
    )
