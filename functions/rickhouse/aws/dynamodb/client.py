"""A DynamoDB client with consistent reads, pagination, batching and a single retry policy."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError, HTTPClientError
from botocore.exceptions import ConnectionError as ConnectError
from tenacity import (
    Retrying,
    retry_if_exception_type,
    stop_after_attempt,
    stop_after_delay,
    wait_random_exponential,
)

from rickhouse.domain.errors import UnavailableError

# An item or a key in DynamoDB's wire format, such as {"pk": {"S": "layout"}}.
Item = dict[str, Any]

_MAX_PARALLEL_CALLS = 16
_KEYS_PER_BATCH = 100
_MAX_ATTEMPTS = 10
_RETRY_TIMEOUT_SECONDS = 8
_INITIAL_BACKOFF_SECONDS = 0.025
_MAX_BACKOFF_SECONDS = 1
_TRANSIENT_ERROR_CODES = frozenset({
    "ProvisionedThroughputExceededException", "RequestLimitExceeded", "ThrottlingException",
    "TransactionConflictException", "TransactionInProgressException",
})  # fmt: skip


def build_item_key(partition: str, sort_key: str | None = None) -> Item:
    return {"pk": {"S": partition}} | ({} if sort_key is None else {"sk": {"S": sort_key}})


def to_number_attribute(value: int) -> Item:
    return {"N": str(value)}


class TransientError(UnavailableError):
    """A retryable failure: throttling, a transaction conflict, a server error or a network error."""

    def __init__(self) -> None:
        super().__init__("The database is busy or unreachable. Retry shortly.")


def call_with_retry[R](function: Callable[[], R], error_type: type[TransientError] = TransientError) -> R:
    """Call `function`, retrying on `error_type` with exponential backoff and jitter."""
    return Retrying(
        retry=retry_if_exception_type(error_type),
        wait=wait_random_exponential(_INITIAL_BACKOFF_SECONDS, _MAX_BACKOFF_SECONDS),
        stop=stop_after_attempt(_MAX_ATTEMPTS) | stop_after_delay(_RETRY_TIMEOUT_SECONDS),
        reraise=True,
    )(function)


def map_in_parallel[T, R](function: Callable[[T], R], inputs: Sequence[T]) -> list[R]:
    """Apply `function` to `inputs` in a thread pool, and return the results in input order."""
    if len(inputs) < 2:
        return list(map(function, inputs))
    with ThreadPoolExecutor(_MAX_PARALLEL_CALLS) as pool:
        return list(pool.map(function, inputs))


class DynamoClient:
    def __init__(self, session: boto3.Session) -> None:
        config = Config(
            connect_timeout=2,
            read_timeout=10,
            max_pool_connections=2 * _MAX_PARALLEL_CALLS,
            # botocore's retries can exceed the API Gateway timeout, and do not cover transaction conflicts or
            # unprocessed keys.
            retries={"total_max_attempts": 1},
            # Validation errors would quote entry text, and validation doubles the cost of a large write.
            parameter_validation=False,
        )
        self._client = session.client("dynamodb", config=config)

    def call(self, operation: str, **arguments: Any) -> dict[str, Any]:
        """Call the boto3 method `operation`, retrying on `TransientError`."""
        return call_with_retry(lambda: self.call_once(operation, **arguments))

    def call_once(self, operation: str, **arguments: Any) -> dict[str, Any]:
        """Call the boto3 method `operation` once. Raise `TransientError` if the failure is retryable."""
        try:
            return dict(getattr(self._client, operation)(**arguments))
        except ConnectError, HTTPClientError:
            raise TransientError from None
        except ClientError as error:
            is_server_error = error.response["ResponseMetadata"]["HTTPStatusCode"] >= 500
            if is_server_error or get_error_code(error) in _TRANSIENT_ERROR_CODES:
                raise TransientError from None
            raise

    def call_conditional(self, operation: str, **arguments: Any) -> dict[str, Any] | None:
        """Perform a conditional write. Return its response, or None if its condition failed."""
        try:
            return self.call(operation, **arguments)
        except ClientError as error:
            if get_error_code(error) != "ConditionalCheckFailedException":
                raise
            return None

    def get(self, table: str, key: Item) -> Item | None:
        return self.call("get_item", TableName=table, Key=key, ConsistentRead=True).get("Item")

    def get_many(self, table: str, keys: Sequence[Item], attributes: Iterable[str]) -> list[Item]:
        """Return the existing items for `keys`, in arbitrary order. `keys` must not contain duplicates."""
        options = {"ConsistentRead": True, **build_projection(attributes)}

        def fetch_items(requested_keys: list[Item]) -> tuple[list[Item], list[Item]]:
            """Return the items read and the unprocessed keys. Raise `TransientError` if no key was read."""
            response = self.call_once(
                "batch_get_item", RequestItems={table: {"Keys": requested_keys, **options}}
            )
            unprocessed_keys = response.get("UnprocessedKeys", {}).get(table, {}).get("Keys", [])
            if len(unprocessed_keys) == len(requested_keys):
                raise TransientError
            return response["Responses"].get(table, []), unprocessed_keys

        def get_batch(remaining_keys: list[Item]) -> list[Item]:
            # A response stops at 1 MB per partition, so a partial one does not count as a failed attempt.
            items: list[Item] = []
            while remaining_keys:
                fetched_items, remaining_keys = call_with_retry(partial(fetch_items, remaining_keys))
                items += fetched_items
            return items

        batches = map_in_parallel(get_batch, list(map(list, batched(keys, _KEYS_PER_BATCH, strict=False))))
        return [item for batch in batches for item in batch]

    def query(self, table: str, partition: str, prefix: str = "", **options: Any) -> Iterator[Item]:
        """Yield the items of `partition` whose sort key starts with `prefix`, fetching pages lazily."""
        for page in self.query_pages(table, partition, prefix, **options):
            yield from page["Items"]

    def count(self, table: str, partition: str, limit: int) -> int:
        """Count up to `limit` items of `partition`. Each 1 MB of items takes one request."""
        item_count = 0
        for page in self.query_pages(table, partition, Select="COUNT", Limit=limit):
            item_count += page["Count"]
            if item_count >= limit:
                return limit
        return item_count

    def query_pages(
        self, table: str, partition: str, prefix: str = "", **options: Any
    ) -> Iterator[dict[str, Any]]:
        """Yield the Query responses for `partition` lazily. There is always at least one."""
        options["KeyConditionExpression"] = "pk = :pk" + (" AND begins_with(sk, :prefix)" if prefix else "")
        options["ExpressionAttributeValues"] = {":pk": {"S": partition}} | (
            {":prefix": {"S": prefix}} if prefix else {}
        )
        while True:
            page = self.call("query", TableName=table, ConsistentRead=True, **options)
            yield page
            if "LastEvaluatedKey" not in page:
                return
            options["ExclusiveStartKey"] = page["LastEvaluatedKey"]


def build_projection(attributes: Iterable[str]) -> dict[str, Any]:
    """Return the request parameters that restrict a read to `attributes`."""
    names = {f"#{name}": name for name in attributes}
    return {"ProjectionExpression": ", ".join(names), "ExpressionAttributeNames": names}


def get_error_code(error: ClientError) -> str:
    return error.response.get("Error", {}).get("Code", "")
