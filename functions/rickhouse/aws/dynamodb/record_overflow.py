"""Stores a record that is too large for its entry item as chunks, to which the item refers.

Content, metadata, the note state and two source snapshots can together exceed DynamoDB's 400 KB item limit.
"""

import zlib
from functools import cache

from pydantic import TypeAdapter

from rickhouse.aws.dynamodb.chunk_store import RECORD_LABEL, ChunkStore
from rickhouse.aws.dynamodb.client import Item
from rickhouse.aws.dynamodb.entry_items import parse_record, serialize_record
from rickhouse.domain.records import Record

# Leaves 80 KB of the item for its key, attribute names and the inline vectors of several models.
_MAX_INLINE_BYTES = 320 * 1024
# These stay in the item, because conditions refer to them.
_CONDITION_ATTRIBUTES = ("revision", "content_digest")
_NULL = {"NULL": True}


def put_record(chunk_store: ChunkStore, record: Record) -> Item:
    """Return the item attributes for `record`. If it is too large, write it as chunks first."""
    attributes = serialize_record(record)
    if _get_byte_count(attributes) <= _MAX_INLINE_BYTES:
        return attributes | {"overflow": _NULL}
    data = zlib.compress(_get_record_adapter().dump_json(record))
    prefix = chunk_store.put_chunks(record.entry.id, record.tick, RECORD_LABEL, data)
    inline_attributes = {name: attributes[name] for name in _CONDITION_ATTRIBUTES}
    return dict.fromkeys(attributes, _NULL) | inline_attributes | {"overflow": prefix}


def load_record(chunk_store: ChunkStore, item: Item) -> Record | None:
    """Return the record of entry `item`, or None if a concurrent write has deleted its chunks."""
    prefix = item.get("overflow", _NULL).get("S")
    if prefix is None:
        return parse_record(item)
    data = chunk_store.fetch(item["pk"]["S"], prefix)
    return _get_record_adapter().validate_json(zlib.decompress(data)) if data else None


def is_oversized(record: Record) -> bool:
    """Return whether `put_record` stores `record` as chunks."""
    return _get_byte_count(serialize_record(record)) > _MAX_INLINE_BYTES


def _get_byte_count(attributes: Item) -> int:
    return sum(len(value.get("S", "").encode()) + len(value.get("B", b"")) for value in attributes.values())


@cache
def _get_record_adapter() -> TypeAdapter[Record]:
    return TypeAdapter(Record)
