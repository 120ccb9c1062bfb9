"""Removal items in the state table, sorted by time: one partition for the store, and one per entry."""

from collections.abc import Iterator

from rickhouse.aws.dynamodb.client import DynamoClient, build_item_key
from rickhouse.aws.dynamodb.transactions import TransactItem
from rickhouse.domain.removal import Removal
from rickhouse.domain.timestamps import to_microseconds

_PAGE_SIZE = 200


def build_put_actions(table: str, removal: Removal) -> list[TransactItem]:
    sort_key = f"{to_microseconds(removal.written.at):020}#{removal.entry_id}"
    body = removal.model_dump_json()
    keys = (build_item_key(_format_partition_key(id_), sort_key) for id_ in (None, removal.entry_id))
    return [TransactItem("Put", table, key, {"body": {"S": body}}, size=len(body)) for key in keys]


def iter_removals(dynamo: DynamoClient, table: str, entry_id: str | None) -> Iterator[Removal]:
    for item in dynamo.query(
        table, _format_partition_key(entry_id), ScanIndexForward=False, Limit=_PAGE_SIZE
    ):
        yield Removal.model_validate_json(item["body"]["S"])


def _format_partition_key(entry_id: str | None) -> str:
    return f"removals#{entry_id or ''}"
