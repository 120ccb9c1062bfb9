"""The `export` operation, which returns one page of entries with their links and revisions."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import pairwise
from typing import Any

from pydantic_core import to_json

from rickhouse.domain import limits
from rickhouse.domain.collection import Collection
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.domain.records import Record
from rickhouse.domain.relation import Relation
from rickhouse.domain.revision import Revision
from rickhouse.messages.export_page import ExportReply, ExportRequest
from rickhouse.messages.import_batch import ExportMetadata
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads, entry_versions, relation_reads
from rickhouse.operations.sync import collections, three_way_merge

# Leaves room within `MAX_REPLY_BYTES` for worst-case JSON escaping.
_EXPORT_PAGE_BYTES = limits.MAX_REPLY_BYTES // 5
# Subtracting versions from this makes their keys sort newest first.
_VERSION_BOUND = 2**53


def export_page(context: Context, request: ExportRequest) -> ExportReply:
    """Return the page at `request.cursor`.

    A page can end within an entry's links or revisions, and the next page then repeats that entry. The cursor
    encodes the store's scan cursor, that entry's id, and the key of its last exported link or revision.
    """
    scan_cursor, resume_entry_id, resume_key = _decode_cursor(request.cursor)
    records, next_scan_cursor = entry_reads.scan_records(context, scan_cursor or None, limits.MAX_PAGE_SIZE)
    ids = [record.entry.id for record in records]
    records = records[ids.index(resume_entry_id) if resume_entry_id in ids else 0 :]
    relations = relation_reads.get_relations_by_entry(context, [record.entry.id for record in records])
    lines: list[dict[str, Any]] = []
    exported_collection_ids: set[str] = set()
    page_bytes, get_collection = 0, cache(partial(collections.get_collection, context))
    for record in records:
        collection = get_collection(record.note.collection_id) if record.note else None
        if collection and collection.id in exported_collection_ids:
            # The list can be long, so only the first note of a collection on each page has it.
            collection = collection.model_copy(update={"erased_digests": ()})
        exported_collection_ids.update([collection.id] if collection else [])
        entry, export_metadata = record.entry, _build_export_metadata(context, record, collection)
        lines.append(entry.to_dict() | {"links": [], "rickhouse": export_metadata | {"revisions": []}})
        page_bytes += len(to_json(export_metadata))
        if page_bytes > _EXPORT_PAGE_BYTES and len(lines) > 1:
            return ExportReply(lines=lines[:-1], cursor=_encode_cursor(scan_cursor, entry.id, ""))
        for key, item in _iter_links_and_revisions(context, record, relations[entry.id]):
            if entry.id != resume_entry_id or key > resume_key:
                is_link = isinstance(item, Relation)
                items = lines[-1]["links"] if is_link else lines[-1]["rickhouse"]["revisions"]
                items.append(item.model_dump(mode="json", exclude_none=not is_link))
                page_bytes += len(item.model_dump_json().encode())
                if page_bytes > _EXPORT_PAGE_BYTES:
                    return ExportReply(lines=lines, cursor=_encode_cursor(scan_cursor, entry.id, key))
    return ExportReply(lines=lines, cursor=next_scan_cursor and _encode_cursor(next_scan_cursor, "", ""))


def _build_export_metadata(context: Context, record: Record, collection: Collection | None) -> dict[str, Any]:
    """Return the value of the line's `rickhouse` key, without its revisions."""
    export_metadata = ExportMetadata(
        written=record.written,
        imported=record.imported,
        upstream=record.upstream,
        merged=three_way_merge.get_last_merge_time(record),
        note=record.note,
        collection=collection,
    )
    excluded: dict[str, Any] = {"lineage": True}
    # A snapshot may date from a time when the entry was in another project.
    if context.caller.scope.is_limited and not _is_history_in_scope(context, record):
        excluded |= {"imported": True, "upstream": True}
    excluded |= {name: True for name in ("note", "collection") if getattr(export_metadata, name) is None}
    return export_metadata.model_dump(mode="json", exclude=excluded)


def _is_history_in_scope(context: Context, record: Record) -> bool:
    return all(
        context.caller.scope.includes_project(version.entry.project)
        for version in entry_versions.iter_all_versions(context, record)
    )


def _iter_links_and_revisions(
    context: Context, record: Record, relations: list[Relation]
) -> Iterator[tuple[str, Relation | Revision]]:
    """Yield (key, item) for the entry's outgoing relations and its revisions, in key order."""
    for relation in sorted(relations, key=lambda relation: relation.id):
        if relation.from_id == record.entry.id:
            yield f"link {relation.id}", relation
    for newer, older in pairwise(entry_versions.iter_visible_versions(context, record)):
        yield (
            f"revision {_VERSION_BOUND - older.entry.version:016}",
            entry_versions.build_revision(older, newer.entry),
        )


def _encode_cursor(*parts: str) -> str:
    return ".".join(part.encode().hex() for part in parts)


def _decode_cursor(cursor: str | None) -> tuple[str, str, str]:
    try:
        scan_cursor, entry_id, item_key = (
            bytes.fromhex(part).decode() for part in (cursor or "..").split(".")
        )
    except ValueError:
        raise InvalidParamsError("cursor must be one that the previous page returned.") from None
    return scan_cursor, entry_id, item_key
