"""Revision items in the state table: one partition per entry, sorted by version."""

import zlib
from collections.abc import Iterator

from rickhouse.aws.dynamodb.client import (
    DynamoClient,
    Item,
    build_item_key,
    build_projection,
    map_in_parallel,
    to_number_attribute,
)
from rickhouse.aws.dynamodb.entry_items import compress_document
from rickhouse.aws.dynamodb.transactions import TransactItem, build_condition
from rickhouse.domain.event import WriteEvent
from rickhouse.domain.revision import Revision

_PAGE_SIZE = 50


def build_put_action(table: str, event: WriteEvent, revision: Revision) -> TransactItem:
    body = compress_document(revision)
    key = _build_revision_key(event.entry_id, revision.version)
    return TransactItem(
        "Put", table, key, {"body": body, "tick": to_number_attribute(event.tick)}, size=len(body["B"])
    )


def iter_revisions(dynamo: DynamoClient, table: str, entry_id: str, below: int) -> Iterator[Revision]:
    """Yield the entry's revisions with a version less than `below`, newest first."""
    # The start key need not exist, and the current version has no item.
    start_key = _build_revision_key(entry_id, below)
    partition = _format_partition_key(entry_id)
    for item in dynamo.query(
        table, partition, ScanIndexForward=False, Limit=_PAGE_SIZE, ExclusiveStartKey=start_key
    ):
        yield Revision.model_validate_json(zlib.decompress(item["body"]["B"]))


def erase_revisions(dynamo: DynamoClient, table: str, erasure: WriteEvent) -> None:
    """Delete the revisions written before `erasure`. Later ones belong to a new entry with the same id."""

    def delete_revision(item: Item) -> None:
        condition = build_condition("tick < :erased", erased=to_number_attribute(erasure.tick))
        dynamo.call_conditional("delete_item", TableName=table, Key=item, **condition)

    keys = dynamo.query(table, _format_partition_key(erasure.entry_id), **build_projection(("pk", "sk")))
    map_in_parallel(delete_revision, list(keys))


def _build_revision_key(entry_id: str, version: int) -> Item:
    return build_item_key(_format_partition_key(entry_id), f"{version:016}")


def _format_partition_key(entry_id: str) -> str:
    return f"history#{entry_id}"
