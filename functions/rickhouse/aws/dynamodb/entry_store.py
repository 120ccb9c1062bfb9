"""The `Store` port on DynamoDB."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import batched

from rickhouse.aws.dynamodb import entry_items, record_overflow, relation_items, removal_items, revision_items
from rickhouse.aws.dynamodb.chunk_store import RECORD_LABEL, ChunkStore
from rickhouse.aws.dynamodb.client import (
    DynamoClient,
    Item,
    TransientError,
    build_item_key,
    build_projection,
    call_with_retry,
    map_in_parallel,
)
from rickhouse.aws.dynamodb.entry_items import (
    RECORD_ATTRIBUTES,
    VECTOR_ATTRIBUTES,
    get_model_key,
)
from rickhouse.aws.dynamodb.outbox import build_enqueue_action
from rickhouse.aws.dynamodb.relation_items import parse_relation
from rickhouse.aws.dynamodb.task_queue import build_task_action
from rickhouse.aws.dynamodb.transactions import TransactItem, apply_groups
from rickhouse.aws.settings import AwsSettings
from rickhouse.domain.entry import Entry
from rickhouse.domain.errors import InvalidParamsError, UnavailableError
from rickhouse.domain.event import WriteEvent
from rickhouse.domain.hashing import hash_values
from rickhouse.domain.limits import MAX_CANDIDATE_COUNT
from rickhouse.domain.records import Change, EntryChange, Record, RelationChange, Transaction, get_next_tick
from rickhouse.domain.relation import Relation
from rickhouse.domain.removal import Removal
from rickhouse.domain.revision import Revision
from rickhouse.domain.vectors import Embedding

# One marker per erased entry whose revisions and vector chunks have not been purged yet.
_ERASED_PARTITION = "erased"
_REVIEW_PAGE_SIZE = 100
_CURSOR_CHECKSUM_LENGTH = 8


class DynamoStore:
    def __init__(self, dynamo: DynamoClient, settings: AwsSettings) -> None:
        self._dynamo = dynamo
        self._entries_table, self._relations_table = settings.entries_table, settings.relations_table
        self._state_table = settings.state_table
        self._chunk_store = ChunkStore(dynamo, settings.state_table)

    def write(self, transactions: Sequence[Transaction]) -> list[bool]:
        entry_changes = [
            (index, change)
            for index, transaction in enumerate(transactions)
            for change in transaction
            if isinstance(change, EntryChange)
        ]
        vectors = {change.event.entry_id: self._put_vectors(change) for _, change in entry_changes}
        attributes = {change.event.entry_id: self._put_record(change) for _, change in entry_changes}
        actions = [
            [action for change in transaction for action in self._build_actions(change, attributes, vectors)]
            for transaction in transactions
        ]
        applied = apply_groups(self._dynamo, actions)

        def delete_unused_chunks(indexed_change: tuple[int, EntryChange]) -> None:
            index, change = indexed_change
            entry_id = change.event.entry_id
            if not applied[index]:
                references = [*vectors[entry_id].values(), attributes[entry_id].get("overflow", {})]
                self._chunk_store.discard(entry_id, references)
            elif change.before and (change.embeddings or change.after is None):
                self._chunk_store.discard_before(change.event)
            elif change.before and record_overflow.is_oversized(change.before):
                self._chunk_store.discard_before(change.event, RECORD_LABEL)

        # A cleanup failure does not affect the result. The next update or `purge_erased_data` deletes the
        # remaining chunks.
        with suppress(UnavailableError):
            map_in_parallel(delete_unused_chunks, entry_changes)
        return applied

    def _put_record(self, change: EntryChange) -> Item:
        """Write any record chunks of `change`, and return the entry item's attributes."""
        return record_overflow.put_record(self._chunk_store, change.after) if change.after else {}

    def _put_vectors(self, change: EntryChange) -> Item:
        """Write any vector chunks of `change`, and return the entry item's `vectors` map."""
        event = change.event
        return {
            get_model_key(model): self._chunk_store.put_vectors(
                event.entry_id, event.tick, embedding.to_bytes()
            )
            for model, embedding in change.embeddings.items()
        }

    def _build_actions(
        self, change: Change, attributes: dict[str, Item], vectors: dict[str, Item]
    ) -> list[TransactItem]:
        if isinstance(change, RelationChange):
            return [
                *relation_items.build_change_actions(self._relations_table, change),
                *self._build_removal_actions(change.removal),
            ]
        if not isinstance(change, EntryChange):
            return [entry_items.build_check_action(self._entries_table, change.record)]
        entry_id = change.event.entry_id
        return [
            entry_items.build_change_action(
                self._entries_table, change, attributes[entry_id], vectors[entry_id]
            ),
            build_enqueue_action(self._state_table, change.event),
            *([build_task_action(self._state_table, change.task)] if change.task else []),
            *(
                revision_items.build_put_action(self._state_table, change.event, revision)
                for revision in change.revisions
            ),
            *([] if change.after else self._build_erasure_actions(change.event)),
            *self._build_removal_actions(change.removal),
        ]

    def _build_removal_actions(self, removal: Removal | None) -> list[TransactItem]:
        return removal_items.build_put_actions(self._state_table, removal) if removal else []

    def _build_erasure_actions(self, event: WriteEvent) -> list[TransactItem]:
        erased_marker_key = build_item_key(_ERASED_PARTITION, f"{event.tick}#{event.entry_id}")
        marker_key = relation_items.build_marker_key(event.entry_id)
        return [
            # Committed with the erasure, so that `purge_erased_data` finds the remaining items after a crash.
            TransactItem("Put", self._state_table, erased_marker_key),
            TransactItem("Delete", self._relations_table, marker_key),
        ]

    def _get_entry_items(self, ids: Collection[str], attributes: Collection[str]) -> list[Item]:
        return self._dynamo.get_many(
            self._entries_table, [build_item_key(entry_id) for entry_id in set(ids)], attributes
        )

    def get_records(self, ids: Collection[str]) -> dict[str, Record]:
        records = self._load_records(self._get_entry_items(ids, RECORD_ATTRIBUTES))
        return {record.entry.id: record for record in records}

    def _load_records(self, items: Sequence[Item]) -> list[Record]:
        """Return the records of `items`, omitting any whose chunks a concurrent erasure has deleted."""
        records = []
        for item in items:
            record = record_overflow.load_record(self._chunk_store, item)
            if record := record or call_with_retry(partial(self._reload_record, item["pk"]["S"])):
                records.append(record)
        return records

    def _reload_record(self, entry_id: str) -> Record | None:
        """Read an entry whose chunks a concurrent write replaced. Raise `TransientError` if that recurs."""
        if not (items := self._get_entry_items([entry_id], RECORD_ATTRIBUTES)):
            return None
        if record := record_overflow.load_record(self._chunk_store, items[0]):
            return record
        raise TransientError

    def get_entries(self, ids: Collection[str]) -> dict[str, Entry]:
        return {entry_id: record.entry for entry_id, record in self.get_records(ids).items()}

    def scan(self, cursor: str | None, limit: int) -> tuple[list[Record], str | None]:
        start_parameters = (
            {} if cursor is None else {"ExclusiveStartKey": build_item_key(_decode_cursor(cursor))}
        )
        page = self._dynamo.call(
            "scan",
            TableName=self._entries_table,
            ConsistentRead=True,
            Limit=limit,
            **start_parameters,
            **build_projection(RECORD_ATTRIBUTES),
        )
        last_key = page.get("LastEvaluatedKey")
        next_cursor = _encode_cursor(last_key["pk"]["S"]) if last_key else None
        return self._load_records(page["Items"]), next_cursor

    def iter_revisions(self, entry_id: str, below: int) -> Iterator[Revision]:
        return revision_items.iter_revisions(self._dynamo, self._state_table, entry_id, below)

    def iter_removals(self, entry_id: str | None) -> Iterator[Removal]:
        return removal_items.iter_removals(self._dynamo, self._state_table, entry_id)

    def get_embeddings(self, ids: Collection[str], model: str) -> dict[str, Embedding]:
        vectors_by_id = self._read_vectors(ids, model)
        # A concurrent update can delete chunks after their prefix was read. Read those entries once more.
        if stale_ids := [entry_id for entry_id, data in vectors_by_id.items() if data is None]:
            vectors_by_id |= self._read_vectors(stale_ids, model)
        return {entry_id: Embedding.from_bytes(data) for entry_id, data in vectors_by_id.items() if data}

    def _read_vectors(self, ids: Collection[str], model: str) -> dict[str, bytes | None]:
        """Return the serialized vectors for `model` by entry id. None means that the chunks were deleted."""
        key = get_model_key(model)
        attributes = {
            item["pk"]["S"]: value
            for item in self._get_entry_items(ids, VECTOR_ATTRIBUTES)
            if (value := item["vectors"]["M"].get(key))
        }
        chunked_ids = [entry_id for entry_id, value in attributes.items() if "S" in value]
        fetched = map_in_parallel(
            lambda entry_id: self._chunk_store.fetch(entry_id, attributes[entry_id]["S"]), chunked_ids
        )
        inline = {entry_id: value.get("B") for entry_id, value in attributes.items()}
        return inline | dict(zip(chunked_ids, fetched, strict=True))

    def add_embeddings(self, model: str, embeddings: Sequence[tuple[Record, Embedding]]) -> None:
        vector_attributes = [
            (
                record,
                self._chunk_store.put_vectors(record.entry.id, get_next_tick(record), embedding.to_bytes()),
            )
            for record, embedding in embeddings
        ]
        groups = [
            [entry_items.build_add_vectors_action(self._entries_table, record, model, attribute)]
            for record, attribute in vector_attributes
        ]
        applied = apply_groups(self._dynamo, groups)
        for (record, attribute), is_applied in zip(vector_attributes, applied, strict=True):
            if not is_applied:
                self._chunk_store.discard(record.entry.id, [attribute])

    def drop_embeddings(self, ids: Collection[str], keep_model: str) -> None:
        groups, dropped, retained_key = [], {}, get_model_key(keep_model)
        for item in self._get_entry_items(ids, (*RECORD_ATTRIBUTES, "vectors")):
            other_vectors = {key: value for key, value in item["vectors"]["M"].items() if key != retained_key}
            if other_vectors and (records := self._load_records([item])):
                model_keys = list(other_vectors)
                action = entry_items.build_remove_vectors_action(self._entries_table, records[0], model_keys)
                groups.append([action])
                dropped[item["pk"]["S"]] = other_vectors.values()
        apply_groups(self._dynamo, groups)
        for entry_id, vector_attributes in dropped.items():
            self._chunk_store.discard(entry_id, vector_attributes)

    def get_relations_by_id(self, relation_ids: Collection[str]) -> dict[str, Relation]:
        keys = list(map(relation_items.build_id_key, set(relation_ids)))
        relations = map(parse_relation, self._dynamo.get_many(self._relations_table, keys, ["body"]))
        return {relation.id: relation for relation in relations}

    def get_relations_by_entry(self, ids: Collection[str]) -> dict[str, list[Relation]]:
        def query_relations(entry_id: str) -> list[Relation]:
            partition = relation_items.format_endpoint_partition(entry_id)
            return list(map(parse_relation, self._dynamo.query(self._relations_table, partition)))

        distinct_ids = list(dict.fromkeys(ids))
        return dict(zip(distinct_ids, map_in_parallel(query_relations, distinct_ids), strict=True))

    def get_marker_relations(self, ids: Collection[str]) -> list[Relation]:
        markers = self._dynamo.get_many(
            self._relations_table, list(map(relation_items.build_marker_key, set(ids))), ["entry"]
        )
        relations_by_entry = self.get_relations_by_entry([marker["entry"]["S"] for marker in markers])
        relations_by_id = {
            relation.id: relation
            for entry_id, relations in relations_by_entry.items()
            for relation in relations
            if entry_id in relation.marked_ids
        }
        return list(relations_by_id.values())

    def iter_pending_relations(self) -> Iterator[Relation]:
        # A candidate may be resolved between reading the partition and reading the relation.
        return (
            relation
            for partition in (relation_items.PENDING_PARTITION, relation_items.SUGGESTED_PARTITION)
            for relation in self._iter_review_partition(partition)
            if relation.is_pending
        )

    def iter_decided_relations(self) -> Iterator[Relation]:
        relations = self._iter_review_partition(relation_items.DECIDED_PARTITION)
        return (relation for relation in relations if relation.ruling)

    def count_pending_relations(self, *, suggestions: bool = False) -> int:
        partition = relation_items.SUGGESTED_PARTITION if suggestions else relation_items.PENDING_PARTITION
        return self._dynamo.count(self._relations_table, partition, MAX_CANDIDATE_COUNT)

    def _iter_review_partition(self, partition: str) -> Iterator[Relation]:
        """Yield the relations that the pending or decided `partition` refers to, in sort key order."""
        items = self._dynamo.query(self._relations_table, partition, Limit=_REVIEW_PAGE_SIZE)
        for ids in batched(map(relation_items.parse_review_item_id, items), _REVIEW_PAGE_SIZE, strict=False):
            relations = self.get_relations_by_id(ids)
            yield from (relations[relation_id] for relation_id in ids if relation_id in relations)

    def purge_erased_data(self) -> None:
        for marker in self._dynamo.query(self._state_table, _ERASED_PARTITION):
            timestamp, _, entry_id = marker["sk"]["S"].partition("#")
            self._chunk_store.discard_before(erasure := WriteEvent(entry_id, int(timestamp)))
            revision_items.erase_revisions(self._dynamo, self._state_table, erasure)
            self._dynamo.call("delete_item", TableName=self._state_table, Key=marker)

    def compact_storage(self) -> None:
        """No-op: DynamoDB manages its own storage."""

    def get_size_bytes(self) -> None:
        """Return None, because the table size that DynamoDB reports is up to six hours old."""


def _encode_cursor(entry_id: str) -> str:
    """Return the cursor that resumes a scan after `entry_id`: the id in base64, and a checksum."""
    checksum = hash_values("cursor", entry_id)[:_CURSOR_CHECKSUM_LENGTH]
    return f"{urlsafe_b64encode(entry_id.encode()).decode()}.{checksum}"


def _decode_cursor(cursor: str) -> str:
    with suppress(ValueError):
        entry_id = urlsafe_b64decode(cursor.partition(".")[0]).decode()
        if entry_id and _encode_cursor(entry_id) == cursor:
            return entry_id
    raise InvalidParamsError("cursor must be one that the previous page returned.", {"field": "cursor"})
