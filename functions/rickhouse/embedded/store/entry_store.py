"""The SQLite implementation of the `Store` port: entries, revisions, vectors and relations."""

import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from sqlite3 import Connection
from typing import Any

from rickhouse.domain.entry import Entry
from rickhouse.domain.errors import InvalidParamsError, UnavailableError
from rickhouse.domain.limits import MAX_CANDIDATE_COUNT
from rickhouse.domain.records import Change, EntryChange, Record, RelationChange, Transaction
from rickhouse.domain.relation import REPLACING_TYPES, Relation
from rickhouse.domain.removal import Removal
from rickhouse.domain.revision import Revision
from rickhouse.domain.timestamps import to_microseconds
from rickhouse.domain.vectors import Embedding
from rickhouse.embedded.store.append_only import AppendOnlyTable
from rickhouse.embedded.store.database import JSON_ARRAY_VALUES, Database, to_json_array
from rickhouse.embedded.store.task_queue import TASKS, write_tasks

_MAX_SCAN_CHARACTERS = 400_000
# Any number with this many digits fits a SQLite integer.
_MAX_CURSOR_DIGITS = 18
_REVISION_PAGE_SIZE = 20
_RELATION_PAGE_SIZE = 200
_REMOVAL_PAGE_SIZE = 200
RECORD_COLUMNS = "document, revision, written, imported, upstream, peer, note, earlier_writers"
_ENTRIES = AppendOnlyTable("entries", f"key, id, {RECORD_COLUMNS}")
_VECTORS = AppendOnlyTable("vectors", "key, model, id, data")
_REVISIONS = AppendOnlyTable("revisions", "id, version, document")
_RELATIONS = AppendOnlyTable("relations", "id, from_id, to_id, queue_score, document, decided")


def parse_record(document: str, *other_columns: Any) -> Record:
    """Build a record from the values of `RECORD_COLUMNS`."""
    return Record.from_stored(Entry.model_validate_json(document), *other_columns)


class SqliteStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def write(self, transactions: Sequence[Transaction]) -> list[bool]:
        if not transactions:
            return []
        applied = []
        with self._database.write_transaction() as connection:
            for transaction in transactions:
                applied.append(all(_is_condition_met(connection, change) for change in transaction))
                for change in transaction if applied[-1] else ():
                    if isinstance(change, EntryChange):
                        _write_entry(connection, change)
                        _write_removal(connection, change.removal)
                    elif isinstance(change, RelationChange):
                        _write_relation(connection, change)
                        _write_removal(connection, change.removal)
        return applied

    def get_records(self, ids: Collection[str]) -> dict[str, Record]:
        rows = self._database.fetch_all(
            f"SELECT id, {RECORD_COLUMNS} FROM entries WHERE id IN {JSON_ARRAY_VALUES}", to_json_array(ids)
        )
        return {row[0]: parse_record(*row[1:]) for row in rows}

    def get_entries(self, ids: Collection[str]) -> dict[str, Entry]:
        rows = self._database.fetch_all(
            f"SELECT id, document FROM entries WHERE id IN {JSON_ARRAY_VALUES}", to_json_array(ids)
        )
        return {entry_id: Entry.model_validate_json(document) for entry_id, document in rows}

    def scan(self, cursor: str | None, limit: int) -> tuple[list[Record], str | None]:
        if cursor is not None and not (cursor.isdecimal() and len(cursor) <= _MAX_CURSOR_DIGITS):
            raise InvalidParamsError("cursor must be one that the previous page returned.")
        records: list[Record] = []
        character_count = 0
        with self._database.acquire_connection() as connection:
            query = f"SELECT key, {RECORD_COLUMNS} FROM entries WHERE key >= ? ORDER BY key"
            for key, *row in connection.execute(query, [int(cursor or 0)]):
                if len(records) == limit or character_count > _MAX_SCAN_CHARACTERS:
                    return records, str(key)
                records.append(parse_record(*row))
                character_count += len(row[0])
        return records, None

    def iter_revisions(self, entry_id: str, below: int) -> Iterator[Revision]:
        query = (
            "SELECT version, document FROM revisions WHERE id = ? AND version < ? ORDER BY version DESC "
            f"LIMIT {_REVISION_PAGE_SIZE}"
        )
        while rows := self._database.fetch_all(query, entry_id, below):
            yield from (Revision.model_validate_json(document) for _, document in rows)
            below = rows[-1][0]

    def iter_removals(self, entry_id: str | None) -> Iterator[Removal]:
        condition, parameters = ("AND entry_id = ?", [entry_id]) if entry_id else ("", [])
        query = (
            f"SELECT at, entry_id, document FROM removals WHERE (at, entry_id) < (?, ?) {condition} "
            f"ORDER BY at DESC, entry_id DESC LIMIT {_REMOVAL_PAGE_SIZE}"
        )
        cursor = math.inf, ""
        while rows := self._database.fetch_all(query, *cursor, *parameters):
            yield from (Removal.model_validate_json(document) for _, _, document in rows)
            cursor = rows[-1][:2]

    def get_embeddings(self, ids: Collection[str], model: str) -> dict[str, Embedding]:
        query = (
            "SELECT e.id, data FROM entries e JOIN vectors USING (key) "
            f"WHERE e.id IN {JSON_ARRAY_VALUES} AND model = ?"
        )
        rows = self._database.fetch_all(query, to_json_array(ids), model)
        return {entry_id: Embedding.from_bytes(data) for entry_id, data in rows}

    def add_embeddings(self, model: str, embeddings: Sequence[tuple[Record, Embedding]]) -> None:
        with self._database.write_transaction() as connection:
            for record, embedding in embeddings:
                query = f"SELECT key, {RECORD_COLUMNS} FROM entries WHERE id = ?"
                for key, *row in connection.execute(query, [record.entry.id]).fetchall():
                    if parse_record(*row).entry.content == record.entry.content:
                        _write_vectors(connection, key, record.entry.id, model, embedding)
                        _log_change(connection, key)

    def drop_embeddings(self, ids: Collection[str], keep_model: str) -> None:
        condition = f"key IN (SELECT key FROM entries WHERE id IN {JSON_ARRAY_VALUES}) AND model != ?"
        with self._database.write_transaction() as connection:
            _VECTORS.clear_rows(connection, condition, to_json_array(ids), keep_model)

    def get_relations_by_id(self, relation_ids: Collection[str]) -> dict[str, Relation]:
        relations = self._select_relations(f"id IN {JSON_ARRAY_VALUES}", to_json_array(relation_ids))
        return {relation.id: relation for relation in relations}

    def get_relations_by_entry(self, ids: Collection[str]) -> dict[str, list[Relation]]:
        relations_by_entry: dict[str, list[Relation]] = {entry_id: [] for entry_id in ids}
        condition = f"from_id IN {JSON_ARRAY_VALUES} OR to_id IN {JSON_ARRAY_VALUES}"
        ids_json = to_json_array(ids)
        for relation in self._select_relations(condition, ids_json, ids_json):
            for entry_id in {relation.from_id, relation.to_id} & relations_by_entry.keys():
                relations_by_entry[entry_id].append(relation)
        return relations_by_entry

    def get_marker_relations(self, ids: Collection[str]) -> list[Relation]:
        # The condition only excludes most other relations before they are parsed.
        condition = (
            f"to_id IN {JSON_ARRAY_VALUES} AND (queue_score IS NOT NULL OR decided IS NOT NULL "
            f"OR document ->> 'relation_type' IN {JSON_ARRAY_VALUES}) "
            f"OR from_id IN {JSON_ARRAY_VALUES} AND document ->> 'relation_type' = 'duplicate'"
        )
        id_array = to_json_array(ids)
        relations = self._select_relations(condition, id_array, to_json_array(REPLACING_TYPES), id_array)
        return [relation for relation in relations if not relation.marked_ids.isdisjoint(ids)]

    def iter_pending_relations(self) -> Iterator[Relation]:
        condition = (
            "queue_score <= ?1 AND (queue_score < ?1 OR id > ?2) "
            f"ORDER BY queue_score DESC, id LIMIT {_RELATION_PAGE_SIZE}"
        )
        after = math.inf, ""
        while page := self._select_relations(condition, *after):
            yield from page
            after = page[-1].queue_score, page[-1].id

    def iter_decided_relations(self) -> Iterator[Relation]:
        before = math.inf
        condition = f"decided < ? ORDER BY decided DESC LIMIT {_RELATION_PAGE_SIZE}"
        while page := self._select_relations(condition, before):
            yield from page
            assert page[-1].ruling
            before = to_microseconds(page[-1].ruling.at)

    def count_pending_relations(self, *, suggestions: bool = False) -> int:
        condition = "queue_score < 0" if suggestions else "queue_score >= 0"
        query = f"SELECT count(*) FROM (SELECT 1 FROM relations WHERE {condition} LIMIT ?)"
        return int(self._database.fetch_all(query, MAX_CANDIDATE_COUNT)[0][0])

    def purge_erased_data(self) -> None:
        # The erased rows are zeroed, but the WAL and the file still have older versions of their pages.
        if not self._database.truncate_wal():
            raise UnavailableError(
                "The text is erased, but an open reader keeps a copy in the write-ahead log. "
                "The purge will be retried shortly."
            )

    def compact_storage(self) -> None:
        self._database.compact_file()

    def get_size_bytes(self) -> int | None:
        size = 0
        for path in self._database.path.parent.glob(f"{self._database.path.name}*"):
            with suppress(FileNotFoundError):
                size += path.stat().st_size
        return size

    def _select_relations(self, condition: str, *parameters: object) -> list[Relation]:
        rows = self._database.fetch_all(f"SELECT document FROM relations WHERE {condition}", *parameters)
        return [Relation.model_validate_json(document) for (document,) in rows]


def _is_condition_met(connection: Connection, change: Change) -> bool:
    """Return whether the stored row is still the version that `change` was computed from."""
    if isinstance(change, RelationChange):
        row = connection.execute(
            "SELECT document FROM relations WHERE id = ?", [change.relation.id]
        ).fetchone()
        return bool((row and Relation.model_validate_json(row[0])) == change.before)
    if isinstance(change, EntryChange):
        entry_id, expected = change.event.entry_id, change.before
    else:
        entry_id, expected = change.record.entry.id, change.record
    row = connection.execute("SELECT revision FROM entries WHERE id = ?", [entry_id]).fetchone()
    return bool(row == (expected and (expected.tick,)))


def _write_entry(connection: Connection, change: EntryChange) -> None:
    """Write or delete the entry, with its vectors, revisions, judge task, log row and outbox event."""
    entry_id, after = change.event.entry_id, change.after
    key = _get_entry_key(connection, entry_id)
    _ENTRIES.clear_rows(connection, "id = ?", entry_id)
    if after is None:
        _REVISIONS.clear_rows(connection, "id = ?", entry_id)
        TASKS.clear_rows(connection, "entry_id = ?", entry_id)
    else:
        _ENTRIES.append_row(connection, [key, entry_id, *_serialize_record(after)])
    if change.before and (after is None or change.embeddings):
        _VECTORS.clear_rows(connection, "key = ?", key)
    for model, embedding in change.embeddings.items():
        _write_vectors(connection, key, entry_id, model, embedding)
    for revision in change.revisions:
        _REVISIONS.clear_rows(connection, "id = ? AND version = ?", entry_id, revision.version)
        _REVISIONS.append_row(connection, [entry_id, revision.version, revision.model_dump_json()])
    write_tasks(connection, [change.task] if change.task else [])
    _log_change(connection, key)
    connection.execute(
        "REPLACE INTO outbox (entry_id, revision) VALUES (?, ?)", [entry_id, change.event.tick]
    )


def _get_entry_key(connection: Connection, entry_id: str) -> int:
    """Return the key of `entry_id`, or for a new entry one that no entry has ever had."""
    query = "SELECT coalesce((SELECT key FROM entries WHERE id = ?), (SELECT max(key) + 1 FROM changes), 1)"
    return int(connection.execute(query, [entry_id]).fetchone()[0])


def _serialize_record(record: Record) -> list[object]:
    """Return the values of `RECORD_COLUMNS`."""
    sources = [source and source.model_dump_json() for source in (record.upstream, record.peer, record.note)]
    row = [record.entry.to_json(), record.tick, record.written.model_dump_json(), record.imported]
    return [*row, *sources, record.serialize_earlier_writers()]


def _write_removal(connection: Connection, removal: Removal | None) -> None:
    if removal:
        row = [to_microseconds(removal.written.at), removal.entry_id, removal.model_dump_json()]
        connection.execute("REPLACE INTO removals VALUES (?, ?, ?)", row)


def _write_vectors(connection: Connection, key: int, entry_id: str, model: str, embedding: Embedding) -> None:
    _VECTORS.clear_rows(connection, "key = ? AND model = ?", key, model)
    _VECTORS.append_row(connection, [key, model, entry_id, embedding.to_bytes()])


def _log_change(connection: Connection, key: int) -> None:
    """Append `key` to the change log, which the index of every process reads.

    `stamp` is a random nonce that distinguishes diverged logs, such as after a backup is restored.
    """
    connection.execute("INSERT INTO changes (key, stamp) VALUES (?, random())", [key])


def _write_relation(connection: Connection, change: RelationChange) -> None:
    _RELATIONS.clear_rows(connection, "id = ?", change.relation.id)
    if (after := change.after) is None:
        return
    queue_score = after.queue_score if after.is_pending else None
    row = [after.id, after.from_id, after.to_id, queue_score, after.to_json()]
    decided = after.ruling and to_microseconds(after.ruling.at)
    _RELATIONS.append_row(connection, [*row, decided])
