"""The read methods of the `Store` port, at an earlier time."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from itertools import batched, chain

from rickhouse.domain.entry import Entry
from rickhouse.domain.errors import NotFoundError
from rickhouse.domain.records import Record
from rickhouse.domain.relation import Relation
from rickhouse.domain.revision import Revision
from rickhouse.domain.vectors import Embedding, Vectors
from rickhouse.operations.context import Context
from rickhouse.operations.embed import embed_sentences, embed_texts, split_text
from rickhouse.operations.repository import entry_reads, entry_versions

_READ_BATCH_SIZE = 200


class SnapshotStore:
    """Valid for one request. An entry exists if the caller may read both its old and its current version."""

    def __init__(self, context: Context, as_of: datetime) -> None:
        self._context, self._store, self._as_of = context, context.backend.store, as_of
        # The entries written after `as_of`, by id. None if the entry is not in the snapshot.
        self._rebuilt_records: dict[str, Record | None] = {}
        self._embeddings: dict[tuple[str, str], Embedding] = {}

    def iter_records(self, ids: Iterable[str]) -> Iterator[Record]:
        for batch in batched(ids, _READ_BATCH_SIZE, strict=False):
            yield from filter(None, [self._rebuilt_records.get(id_) for id_ in batch])
            if unread_ids := [id_ for id_ in batch if id_ not in self._rebuilt_records]:
                current_records = entry_reads.get_records(self._context, unread_ids).values()
                yield from filter(None, map(self._rebuild_record, current_records))

    def _rebuild_record(self, current: Record) -> Record | None:
        if current.written.at <= self._as_of:
            return current
        try:
            entry, written = entry_versions.find_version(self._context, current, as_of=self._as_of)
            record = replace(current, entry=entry, written=written)
        except NotFoundError:
            record = None
        self._rebuilt_records[current.entry.id] = record
        return record

    def get_records(self, ids: Collection[str]) -> dict[str, Record]:
        return {record.entry.id: record for record in self.iter_records(ids)}

    def get_entries(self, ids: Collection[str]) -> dict[str, Entry]:
        return {record.entry.id: record.entry for record in self.iter_records(ids)}

    def iter_revisions(self, entry_id: str, below: int) -> Iterator[Revision]:
        return self._store.iter_revisions(entry_id, below)

    def get_embeddings(self, ids: Collection[str], model: str) -> dict[str, Embedding]:
        if unread_ids := {id_ for id_ in ids if (id_, model) not in self._embeddings}:
            embeddings = self._build_embeddings(unread_ids, model)
            self._embeddings |= {(id_, model): embedding for id_, embedding in embeddings.items()}
        return {id_: self._embeddings[id_, model] for id_ in ids if (id_, model) in self._embeddings}

    def _build_embeddings(self, ids: Collection[str], model: str) -> dict[str, Embedding]:
        """Return embeddings of the old content. Only passages that have no stored vector are embedded."""
        records = self._store.get_records(ids)
        stored = self._store.get_embeddings(ids, model)
        # After a concurrent write, the stored vectors may belong to other content than `records`.
        current_texts = {
            id_: record.entry.content
            for id_, record in self._store.get_records(stored).items()
            if id_ in records and records[id_].tick == record.tick
        }
        old_texts = {id_: entry.content for id_, entry in self.get_entries(ids).items()}
        changed_texts = {id_: text for id_, text in old_texts.items() if text != current_texts.get(id_)}
        vectors: dict[str, Vectors] = {
            current_texts[id_][start:end]: vector
            for id_ in changed_texts.keys() & current_texts
            for (start, end), vector in zip(stored[id_].spans, stored[id_].passages, strict=True)
        }
        embedder = self._context.embedders(model)
        passages = (passage for text in changed_texts.values() for passage in split_text(embedder, text)[1])
        # `embed_sentences` caches across requests, so a repeated search embeds nothing.
        vectors |= embed_sentences(self._context, [passage for passage in passages if passage not in vectors])
        embeddings = embed_texts(self._context, list(changed_texts.values()), model=model, cache=vectors)
        # Serializing applies the stored precision, so that scores equal those of a stored entry.
        return {id_: stored[id_] for id_ in old_texts.keys() - changed_texts} | {
            id_: Embedding.from_bytes(embedding.to_bytes())
            for id_, embedding in zip(changed_texts, embeddings, strict=True)
        }

    def get_relations_by_id(self, relation_ids: Collection[str]) -> dict[str, Relation]:
        return self._rebuild_relations(self._store.get_relations_by_id(relation_ids).values())

    def get_relations_by_entry(self, ids: Collection[str]) -> dict[str, list[Relation]]:
        relations_by_entry = self._store.get_relations_by_entry(ids)
        rebuilt = self._rebuild_relations(chain.from_iterable(relations_by_entry.values()))
        return {
            id_: [rebuilt[relation.id] for relation in relations if relation.id in rebuilt]
            for id_, relations in relations_by_entry.items()
        }

    def get_marker_relations(self, ids: Collection[str]) -> list[Relation]:
        return list(self._rebuild_relations(self._store.get_marker_relations(ids)).values())

    def _rebuild_relations(self, current_relations: Iterable[Relation]) -> dict[str, Relation]:
        """Return the relations that existed at `as_of`, by id. An imported one can predate its endpoints."""
        relations = [old for current in current_relations if (old := _rebuild_relation(current, self._as_of))]
        endpoint_ids = {id_ for relation in relations for id_ in (relation.from_id, relation.to_id)}
        existing_ids = {record.entry.id for record in self.iter_records(endpoint_ids)}
        return {
            relation.id: relation
            for relation in relations
            if {relation.from_id, relation.to_id} <= existing_ids
        }


def _rebuild_relation(relation: Relation, as_of: datetime) -> Relation | None:
    """Return `relation` in its review state at `as_of`, or None if it did not exist."""
    is_created_later = relation.created_at > as_of
    # Detection lags behind writes, so a conflict counts from when both of its sentences existed.
    if is_created_later and not relation.finding:
        return None
    is_reviewed_later = (relation.last_reviewed_at or as_of) > as_of
    if relation.is_tombstone and is_reviewed_later:
        return relation.model_copy(update={"review_status": None, "reviewed_at": None})
    if is_created_later or (relation.ruling and is_reviewed_later):
        return relation.model_copy(update={"review_status": "pending", "decision": None, "ruling": None})
    return relation
