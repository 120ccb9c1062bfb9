"""The `ingest_doc` operation: storing a document as linked chunks, or updating its stored chunks."""

import hashlib
from collections.abc import Collection, Iterable
from itertools import chain, count, islice
from typing import Any

from more_itertools import unique_everseen

from rickhouse.domain import limits
from rickhouse.domain.entry import Entry
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.domain.hashing import derive_id, hash_values
from rickhouse.domain.index_queries import Filter, ListQuery
from rickhouse.domain.records import Record
from rickhouse.domain.relation import Relation
from rickhouse.facets import format_metadata_facet, format_project_facet
from rickhouse.messages.ingest_doc import DocumentReply, DocumentRequest
from rickhouse.messages.store import BatchItem
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_factory, entry_reads, relation_writes, scope
from rickhouse.operations.repository.corrections import find_latest_correction
from rickhouse.operations.sync import three_way_merge, upsert
from rickhouse.operations.sync.incoming_entry import IncomingEntry
from rickhouse.text import passages
from rickhouse.text.rechunk import rechunk_text

CHUNK_CHARACTERS = 4000
# `chunk_index` may have any JSON type, so it is sorted as a zero-padded string of this width.
_INDEX_DIGITS = 9


def import_document(context: Context, request: DocumentRequest) -> DocumentReply:
    external_id = request.external_id or hashlib.sha256(request.text.encode()).hexdigest()
    project = scope.resolve_project(context, request.project)
    scope.require_project_access(context, project)
    source = f"document {hash_values(project, external_id)}"
    texts_by_id, obsolete_ids = _map_chunks_to_ids(context, project, external_id, source, request.text)
    ids, chunks = list(texts_by_id), _build_chunk_fields(request, external_id, list(texts_by_id.values()))
    # `author` is only a default, so that sending the document again does not change it.
    incoming_entries = [
        IncomingEntry(
            id_,
            source,
            {name: fields[name] for name in fields if name != "author"},
            fields | {"project": project},
        )
        for id_, fields in zip(ids, chunks, strict=True)
    ]
    outcomes = upsert.upsert_entries(
        context,
        incoming_entries + [IncomingEntry(id_, source, {"status": "archived"}) for id_ in obsolete_ids],
    )
    if failed := next((outcome for outcome in outcomes if outcome.outcome == "failed"), None):
        raise InvalidParamsError(f"Part of the document was not stored: {failed.message}")
    relation_writes.upsert_relations(
        context,
        [Relation.from_endpoints(ids[0], chunk_id, "chunk") for chunk_id in ids[1:]],
        relation_writes.merge_imported_relation,
    )
    persisted = any(outcome.outcome != "unchanged" for outcome in outcomes)
    stored = entry_reads.get_records(context, ids)
    reply = DocumentReply(
        entry_ids=[find_latest_correction(context, stored[id_]).entry.id for id_ in ids if id_ in stored],
        count=len(ids),
        doctype=request.doctype,
        external_id=external_id,
        chunked=len(ids) > 1,
        persisted=persisted,
        dedup_action="stored" if persisted else "skipped",
    )
    if conflicts := [str(outcome.id) for outcome in outcomes if outcome.outcome == "conflict"]:
        reply.conflicts = conflicts
    return reply


def _build_chunk_fields(request: DocumentRequest, external_id: str, texts: list[str]) -> list[dict[str, Any]]:
    document_fields = request.model_dump(include={"doctype", "source", "title"}, exclude_none=True)
    metadata = (request.metadata or {}) | document_fields | {"external_id": external_id}
    shared_fields = {
        "author": request.author,
        "tags": [f"doctype/{request.doctype}", *(request.tags or ())],
        "entry_type": "reference",
        "source": "import",
    }
    positions = [{"chunk_index": index, "chunk_total": len(texts)} for index in range(len(texts))]
    items = (
        BatchItem.parse(
            shared_fields | {"content": text, "metadata": metadata | (position if len(texts) > 1 else {})}
        )
        for text, position in zip(texts, positions, strict=True)
    )
    return [entry_factory.extract_entry_fields(item) for item in items]


def _map_chunks_to_ids(
    context: Context, project: str | None, external_id: str, source: str, text: str
) -> tuple[dict[str, str], list[str]]:
    """Split `text`, and return the chunk texts by entry id, and the ids of obsolete stored chunks."""
    # Pairs of (index of the matching chunk in `active_chunks`, or None; text).
    chunks: list[tuple[int | None, str]] = [
        (None, chunk_text) for chunk_text in passages.split_chunks(text, CHUNK_CHARACTERS)
    ]
    document_filter = (
        Filter()
        .with_any_facet(format_metadata_facet("external_id", external_id))
        .with_any_facet(format_project_facet(project))
    )
    [page] = entry_reads.list_ids(context, [ListQuery(document_filter, limits.MAX_PAGE_SIZE)])
    # Derived ids make concurrent requests for one document write the same entries.
    derived_ids = (derive_id("chunk", project, external_id, index) for index in count())
    candidate_ids = list(islice(derived_ids, len(page.ids) + len(chunks)))
    stored_chunks = _find_stored_chunks(
        context, entry_reads.get_records(context, {*page.ids, *candidate_ids}).values(), source, candidate_ids
    )
    active_chunks = [(record, base) for record, base in stored_chunks if base.status != "archived"]
    edited_ids = {
        record.entry.id
        for record, base in stored_chunks
        if any(getattr(record.entry, name) != getattr(base, name) for name in entry_factory.EDITABLE_FIELDS)
    }
    if edited_ids and active_chunks:
        # Align the new chunks with the stored ones, so that each edit is merged with the text it applies to.
        chunks = rechunk_text([base.content for _, base in active_chunks], text, CHUNK_CHARACTERS)
    matched_ids = {active_chunks[index][0].entry.id for index, _ in chunks if index is not None}
    stored_ids = [record.entry.id for record, _ in stored_chunks]
    unavailable_ids = edited_ids | matched_ids | entry_reads.find_out_of_scope_ids(context, candidate_ids)
    free_ids = (
        id_
        for id_ in unique_everseen(chain(stored_ids, candidate_ids, derived_ids))
        if id_ not in unavailable_ids
    )
    texts_by_id = {
        next(free_ids) if index is None else active_chunks[index][0].entry.id: chunk_text
        for index, chunk_text in chunks
    }
    return texts_by_id, [id_ for id_ in stored_ids if id_ not in texts_by_id]


def _find_stored_chunks(
    context: Context, records: Iterable[Record], source: str, derived_ids: Collection[str]
) -> list[tuple[Record, Entry]]:
    """Return (record, merge base) for each of `records` that is a chunk of `source`, in document order."""
    chunks, seen_indexes = [], set()
    for record in sorted(records, key=lambda record: record.entry.creation_sort_key):
        chunk_index = str(record.entry.metadata.get("chunk_index", 0))
        is_from_source = record.entry.id in derived_ids or (
            record.upstream and record.upstream.name == source
        )
        # Chunks from Distillery have other ids. A correction also has chunk metadata, but is created later.
        if is_from_source or ("doctype" in record.entry.metadata and chunk_index not in seen_indexes):
            seen_indexes.add(chunk_index)
            base = three_way_merge.find_merge_base(
                context, IncomingEntry(record.entry.id, source, {}), record
            )
            chunks.append((record, base or record.entry))
    return sorted(chunks, key=lambda pair: str(pair[1].metadata.get("chunk_index", 0)).zfill(_INDEX_DIGITS))
