"""Stores vectors and records that are too large for the entry item as chunks in the state table.

A transaction cannot hold several MB, so the chunks are written first, under a sort key prefix that is
unreferenced until the entry write commits. The prefix starts with the write timestamp, which distinguishes
obsolete chunks from current ones.
"""

import uuid
from collections.abc import Callable, Iterable

from rickhouse.aws.dynamodb.client import (
    DynamoClient,
    Item,
    build_item_key,
    build_projection,
    map_in_parallel,
    to_number_attribute,
)
from rickhouse.domain.event import WriteEvent

# The part of a sort key that follows the write timestamp, and tells what the chunk holds.
RECORD_LABEL = "record"
_VECTORS_LABEL = "vectors"
# An item with a maximum-size entry has room for this many bytes for each of several models.
_MAX_INLINE_BYTES = 12 * 1024
_CHUNK_BYTES = 380 * 1024


class ChunkStore:
    def __init__(self, dynamo: DynamoClient, table: str) -> None:
        self._dynamo, self._table = dynamo, table

    def put_vectors(self, entry_id: str, write_timestamp: int, data: bytes) -> Item:
        """Return the attribute value for `data`: the bytes if small, else the prefix of new chunks."""
        if len(data) <= _MAX_INLINE_BYTES:
            return {"B": data}
        return self.put_chunks(entry_id, write_timestamp, _VECTORS_LABEL, data)

    def put_chunks(self, entry_id: str, write_timestamp: int, label: str, data: bytes) -> Item:
        """Write `data` as chunks, and return the attribute value that holds their prefix."""
        prefix = f"{write_timestamp}#{label}#{uuid.uuid4().hex}#"

        def put_chunk(offset: int) -> None:
            chunk = {
                "piece": {"B": data[offset : offset + _CHUNK_BYTES]},
                "total_bytes": to_number_attribute(len(data)),
            }
            key = build_item_key(_format_partition_key(entry_id), f"{prefix}{offset:010}")
            self._dynamo.call("put_item", TableName=self._table, Item=key | chunk)

        map_in_parallel(put_chunk, range(0, len(data), _CHUNK_BYTES))
        return {"S": prefix}

    def fetch(self, entry_id: str, prefix: str) -> bytes | None:
        """Join the chunks under `prefix`. Return None if a concurrent update has deleted any of them."""
        chunks = list(self._dynamo.query(self._table, _format_partition_key(entry_id), prefix))
        data = b"".join(chunk["piece"]["B"] for chunk in chunks)
        return data if chunks and len(data) == int(chunks[0]["total_bytes"]["N"]) else None

    def discard(self, entry_id: str, attributes: Iterable[Item]) -> None:
        """Delete the chunks that `attributes`, as returned by `put_vectors` or `put_chunks`, refer to."""
        if prefixes := tuple(attribute["S"] for attribute in attributes if "S" in attribute):
            self._delete_chunks(entry_id, lambda sort_key: sort_key.startswith(prefixes))

    def discard_before(self, event: WriteEvent, label: str = "") -> None:
        """Delete the entry's chunks that are older than `event.tick`, and have `label` if it is given."""

        def is_obsolete(sort_key: str) -> bool:
            write_timestamp, _, remainder = sort_key.partition("#")
            return int(write_timestamp) < event.tick and remainder.startswith(label)

        self._delete_chunks(event.entry_id, is_obsolete)

    def _delete_chunks(self, entry_id: str, should_delete: Callable[[str], bool]) -> None:
        for key in self._dynamo.query(
            self._table, _format_partition_key(entry_id), **build_projection(("pk", "sk"))
        ):
            if should_delete(key["sk"]["S"]):
                self._dynamo.call("delete_item", TableName=self._table, Key=key)


def _format_partition_key(entry_id: str) -> str:
    return f"vectors#{entry_id}"
