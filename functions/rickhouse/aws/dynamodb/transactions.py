"""Packs atomic groups of writes into as few DynamoDB transactions as its limits allow."""

import uuid
from collections import defaultdict
from collections.abc import KeysView, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from botocore.exceptions import ClientError

from rickhouse.aws.dynamodb.client import (
    DynamoClient,
    Item,
    TransientError,
    call_with_retry,
    get_error_code,
    map_in_parallel,
)

_MAX_TRANSACTION_ACTIONS = 100
# Well below DynamoDB's 4 MB limit, because `TransactItem.size` is an estimate.
_MAX_TRANSACTION_BYTES = 1_500_000
_CONDITION_FAILED = "ConditionalCheckFailed"
_RETRYABLE_CANCELLATION_CODES = (
    "None",
    "TransactionConflict",
    "ThrottlingError",
    "ProvisionedThroughputExceeded",
)


class _CancelledError(TransientError):
    """DynamoDB cancelled the transaction and wrote nothing, so a retry may use a new request token."""


@dataclass(frozen=True)
class TransactItem:
    """One action of a TransactWriteItems request."""

    kind: Literal["Put", "Update", "Delete", "ConditionCheck"]
    table: str
    key: Item
    # The non-key attributes of a Put.
    attributes: Item = field(default_factory=dict)
    expressions: dict[str, Any] = field(default_factory=dict)
    # Estimated size in bytes.
    size: int = 0

    @property
    def target(self) -> tuple[str, ...]:
        """The table name and key values that identify the item."""
        return self.table, *(value["S"] for value in self.key.values())

    def to_request(self) -> dict[str, Any]:
        item_or_key = {"Item": self.key | self.attributes} if self.kind == "Put" else {"Key": self.key}
        return {self.kind: {"TableName": self.table, **item_or_key, **self.expressions}}


def build_condition(expression: str, **values: Item) -> dict[str, Any]:
    """Return the request parameters for condition `expression`, binding each of `values` to `:name`."""
    placeholders = {f":{name}": value for name, value in values.items()}
    return {"ConditionExpression": expression} | (
        {"ExpressionAttributeValues": placeholders} if placeholders else {}
    )


ITEM_NOT_EXISTS = build_condition("attribute_not_exists(pk)")


def apply_groups(dynamo: DynamoClient, groups: Sequence[Sequence[TransactItem]]) -> list[bool]:
    """Atomically apply each group whose conditions hold. Return whether each group was applied."""
    applied_indexes: set[int] = set()
    for stage in _schedule_stages(_pack_groups(groups)):
        applied_indexes.update(*map_in_parallel(lambda transaction: transaction.commit(dynamo), stage))
    return [index in applied_indexes or not group for index, group in enumerate(groups)]


class _Transaction:
    """Groups sent in one request. If a group's condition fails, the other groups are resent without it."""

    def __init__(self) -> None:
        self._groups: dict[int, Sequence[TransactItem]] = {}
        self._actions: dict[tuple[str, ...], TransactItem] = {}

    @property
    def targets(self) -> KeysView[tuple[str, ...]]:
        return self._actions.keys()

    def can_add(self, group: Sequence[TransactItem]) -> bool:
        # A transaction may target an item only once, but groups can share an identical ConditionCheck.
        new_actions = [
            action
            for action in group
            if action.kind != "ConditionCheck" or self._actions.get(action.target) != action
        ]
        return (
            not any(action.target in self._actions for action in new_actions)
            and len(self._actions) + len(new_actions) <= _MAX_TRANSACTION_ACTIONS
            and sum(action.size for action in (*self._actions.values(), *new_actions))
            <= _MAX_TRANSACTION_BYTES
        )

    def add(self, index: int, group: Sequence[TransactItem]) -> None:
        self._groups[index] = group
        self._actions |= {action.target: action for action in group}

    def commit(self, dynamo: DynamoClient) -> list[int]:
        """Send the transaction, and return the indexes of the groups that were applied."""
        groups = self._groups
        while groups:
            actions = {action.target: action for group in groups.values() for action in group}
            failed_targets = call_with_retry(
                partial(_send_transaction, dynamo, list(actions.values())), _CancelledError
            )
            if not failed_targets:
                break
            groups = {
                index: group
                for index, group in groups.items()
                if failed_targets.isdisjoint(action.target for action in group)
            }
        return list(groups)


def _pack_groups(groups: Sequence[Sequence[TransactItem]]) -> list[_Transaction]:
    transactions: list[_Transaction] = []
    for index, group in enumerate(groups):
        if not group:
            continue
        if not transactions or not transactions[-1].can_add(group):
            transactions.append(_Transaction())
        transactions[-1].add(index, group)
    return transactions


def _schedule_stages(transactions: Sequence[_Transaction]) -> list[list[_Transaction]]:
    """Split `transactions` into sequential stages, so that no two in a stage target the same item.

    DynamoDB cancels concurrent transactions on the same item, even if they only check a condition on it.
    """
    stages: defaultdict[int, list[_Transaction]] = defaultdict(list)
    next_free_stage: dict[tuple[str, ...], int] = {}
    for transaction in transactions:
        stage = max(next_free_stage.get(target, 0) for target in transaction.targets)
        stages[stage].append(transaction)
        next_free_stage |= dict.fromkeys(transaction.targets, stage + 1)
    return list(stages.values())


def _send_transaction(dynamo: DynamoClient, actions: list[TransactItem]) -> set[tuple[str, ...]]:
    """Send one transaction. Return the targets whose conditions failed, or an empty set if it committed."""
    try:
        # ClientRequestToken makes a retry after a lost response succeed instead of failing its conditions.
        requests = [action.to_request() for action in actions]
        dynamo.call("transact_write_items", TransactItems=requests, ClientRequestToken=str(uuid.uuid4()))
    except ClientError as error:
        if get_error_code(error) != "TransactionCanceledException":
            raise
        reasons = [reason["Code"] for reason in error.response["CancellationReasons"]]
        if not set(reasons) <= {_CONDITION_FAILED, *_RETRYABLE_CANCELLATION_CODES}:
            raise
        if _CONDITION_FAILED not in reasons:
            raise _CancelledError from None
        return {
            action.target
            for action, reason in zip(actions, reasons, strict=True)
            if reason == _CONDITION_FAILED
        }
    return set()
