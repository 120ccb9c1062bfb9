"""Entry items: one per entry, with its vectors inline or a reference to their chunks."""

import json
import zlib

from rickhouse.aws.dynamodb.client import Item, build_item_key, to_number_attribute
from rickhouse.aws.dynamodb.transactions import ITEM_NOT_EXISTS, TransactItem, build_condition
from rickhouse.domain.entry import Entry
from rickhouse.domain.hashing import hash_values
from rickhouse.domain.records import EntryChange, Record
from rickhouse.domain.revision import Revision, SourceSnapshot

RECORD_ATTRIBUTES = (
    "pk",
    "revision",
    "content",
    "details",
    "imported",
    "written",
    "upstream",
    "peer",
    "note",
    "earlier_writers",
    "overflow",
)
VECTOR_ATTRIBUTES = ("pk", "vectors")


def get_model_key(model: str) -> str:
    """Return the key of `model` in the `vectors` map: a hash, because the name may be too long for a key."""
    return hash_values(model)


def parse_record(item: Item) -> Record:
    entry = Entry.model_validate(json.loads(item["details"]["S"]) | {"content": item["content"]["S"]})
    snapshots = [item.get(name, {}).get("B") for name in ("upstream", "peer")]
    upstream, peer = (snapshot and zlib.decompress(snapshot).decode() for snapshot in snapshots)
    written, imported = item.get("written", {}).get("S"), item["imported"].get("S")
    note, writers = (item.get(name, {}).get("S") for name in ("note", "earlier_writers"))
    return Record.from_stored(
        entry, int(item["revision"]["N"]), written, imported, upstream, peer, note, writers
    )


def compress_document(document: Revision | SourceSnapshot) -> Item:
    """Serialize `document` as compressed JSON, because JSON escaping could exceed the item size limit."""
    return {"B": zlib.compress(document.model_dump_json().encode())}


def serialize_record(record: Record) -> Item:
    writers = record.serialize_earlier_writers()
    return {
        "revision": to_number_attribute(record.tick),
        # Stored outside `details`, where JSON escaping could exceed the item size limit.
        "content": {"S": record.entry.content},
        "content_digest": {"S": hash_values(record.entry.content)},
        "details": {"S": record.entry.model_dump_json(exclude={"content"})},
        "imported": {"NULL": True} if record.imported is None else {"S": record.imported},
        "written": {"S": record.written.model_dump_json()},
        "upstream": {"NULL": True} if record.upstream is None else compress_document(record.upstream),
        "peer": {"NULL": True} if record.peer is None else compress_document(record.peer),
        "note": {"NULL": True} if record.note is None else {"S": record.note.model_dump_json()},
        "earlier_writers": {"NULL": True} if writers is None else {"S": writers},
    }


def _estimate_item_size(record: Record, vectors: Item | None = None) -> int:
    inline_vector_bytes = sum(
        len(vector_attribute.get("B", b"")) for vector_attribute in (vectors or {}).values()
    )
    snapshot_bytes = sum(
        len(compress_document(snapshot)["B"])
        for snapshot in (record.upstream, record.peer)
        if snapshot and snapshot.delta
    )
    documents = (model.model_dump_json().encode() for model in (record.entry, record.note) if model)
    writer_bytes = len(record.serialize_earlier_writers() or "")
    return sum(map(len, documents)) + inline_vector_bytes + snapshot_bytes + writer_bytes


def _build_unchanged_condition(record: Record) -> Item:
    """Build the condition that the stored item's `revision` attribute still equals `record.tick`."""
    return build_condition("revision = :expected", expected=to_number_attribute(record.tick))


def build_check_action(table: str, record: Record) -> TransactItem:
    key = build_item_key(record.entry.id)
    return TransactItem(
        "ConditionCheck",
        table,
        key,
        expressions=_build_unchanged_condition(record),
        size=_estimate_item_size(record),
    )


def build_change_action(table: str, change: EntryChange, attributes: Item, vectors: Item) -> TransactItem:
    """Build the Put, Update or Delete for `change`, conditional on the item matching `change.before`.

    `attributes` is the serialized `change.after`, and `vectors` is its `vectors` map.
    """
    key = build_item_key(change.event.entry_id)
    condition = _build_unchanged_condition(change.before) if change.before else ITEM_NOT_EXISTS
    if change.after is None:
        return TransactItem(
            "Delete",
            table,
            key,
            expressions=condition,
            size=_estimate_item_size(change.before) if change.before else 0,
        )
    size = _estimate_item_size(change.after, vectors)
    if vectors or change.before is None:
        return TransactItem("Put", table, key, attributes | {"vectors": {"M": vectors}}, condition, size)
    # An Update, unlike a Put, preserves the stored `vectors` attribute.
    expressions = condition | {
        "UpdateExpression": "SET " + ", ".join(f"#{name} = :{name}" for name in attributes),
        "ExpressionAttributeNames": {f"#{name}": name for name in attributes},
        "ExpressionAttributeValues": condition["ExpressionAttributeValues"]
        | {f":{name}": value for name, value in attributes.items()},
    }
    return TransactItem("Update", table, key, expressions=expressions, size=size)


def build_add_vectors_action(table: str, record: Record, model: str, vector_attribute: Item) -> TransactItem:
    """Build the Update that stores vectors for `model`, conditional on the content being unchanged."""
    expressions = {
        "UpdateExpression": "SET vectors.#model = :stored",
        "ExpressionAttributeNames": {"#model": get_model_key(model)},
        **build_condition(
            "content_digest = :digest",
            digest={"S": hash_values(record.entry.content)},
            stored=vector_attribute,
        ),
    }
    size = _estimate_item_size(record, {model: vector_attribute})
    return TransactItem("Update", table, build_item_key(record.entry.id), expressions=expressions, size=size)


def build_remove_vectors_action(table: str, record: Record, model_keys: list[str]) -> TransactItem:
    names = {f"#model{index}": key for index, key in enumerate(model_keys)}
    expressions = {
        "UpdateExpression": "REMOVE " + ", ".join(f"vectors.{name}" for name in names),
        "ExpressionAttributeNames": names,
        **build_condition("attribute_exists(pk)"),
    }
    return TransactItem(
        "Update",
        table,
        build_item_key(record.entry.id),
        expressions=expressions,
        size=_estimate_item_size(record),
    )
