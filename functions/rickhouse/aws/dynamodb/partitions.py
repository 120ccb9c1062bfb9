"""Write sharding for the queues: one logical partition stored under several partition keys.

DynamoDB limits a partition key to 1,000 write units per second, and queueing and removing an item in
transactions takes four. A single key would therefore limit a deployment to 250 entries per second.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

from rickhouse.aws.dynamodb.client import DynamoClient, Item, build_item_key, map_in_parallel
from rickhouse.domain.hashing import hash_values

# Part of the storage format: changing it changes the keys of queued items.
SHARD_COUNT = 8
# Added to a shard's expected share of a read, so that uneven hashing or filtering rarely needs a second page.
_PAGE_SIZE_MARGIN = 50


@dataclass(frozen=True)
class ShardedPartition:
    """The partition keys `name#0` to `name#7`. Reads query all of them in parallel."""

    name: str

    def build_key(self, entry_id: str, sort_key: str) -> Item:
        shard_index = int(hash_values(entry_id), 16) % SHARD_COUNT
        return build_item_key(self._format_partition_key(shard_index), sort_key)

    def iter_items(self, dynamo: DynamoClient, table: str, expected_count: int) -> Iterator[Item]:
        """Yield all items in no particular order, fetching about `expected_count` per round trip."""
        for page in self._iter_pages(dynamo, table, Limit=_get_page_size(expected_count)):
            yield from page["Items"]

    def iter_items_descending(self, dynamo: DynamoClient, table: str, expected_count: int) -> Iterator[Item]:
        """Yield all items by descending sort key. The first `expected_count` usually take one round trip."""

        def prefetch_items(pages: Iterator[dict[str, Any]]) -> Iterator[Item]:
            first_page = next(pages)
            return (item for page in chain([first_page], pages) for item in page["Items"])

        shards = self._query_shards(
            dynamo, table, ScanIndexForward=False, Limit=_get_page_size(expected_count)
        )
        sorted_shards = map_in_parallel(prefetch_items, shards)
        return iter(heapq.merge(*sorted_shards, key=lambda item: item["sk"]["S"], reverse=True))

    def count_items(self, dynamo: DynamoClient, table: str, limit: int) -> int:
        """Count up to `limit` items. Each 1 MB of the largest shard takes one round trip."""
        item_count = 0
        for page in self._iter_pages(dynamo, table, Select="COUNT", Limit=_get_page_size(limit)):
            item_count += page["Count"]
            if item_count >= limit:
                return limit
        return item_count

    def _iter_pages(self, dynamo: DynamoClient, table: str, **options: Any) -> Iterator[dict[str, Any]]:
        """Yield the first page of every shard, then the second page of every shard, and so on."""
        shards = self._query_shards(dynamo, table, **options)
        while pages := list(filter(None, map_in_parallel(lambda shard: next(shard, None), shards))):
            yield from pages

    def _query_shards(
        self, dynamo: DynamoClient, table: str, **options: Any
    ) -> list[Iterator[dict[str, Any]]]:
        """Return a lazy iterator of pages for each shard."""
        partition_keys = map(self._format_partition_key, range(SHARD_COUNT))
        return [dynamo.query_pages(table, partition_key, **options) for partition_key in partition_keys]

    def _format_partition_key(self, shard_index: int) -> str:
        return f"{self.name}#{shard_index}"


def _get_page_size(expected_count: int) -> int:
    return expected_count // SHARD_COUNT + _PAGE_SIZE_MARGIN
