"""The `MetadataStore` port on DynamoDB. Each item type has its own partition, for use in IAM conditions."""

import json
from datetime import date

from pydantic import BaseModel

from rickhouse.aws.dynamodb.client import DynamoClient, Item, build_item_key, to_number_attribute
from rickhouse.aws.dynamodb.transactions import ITEM_NOT_EXISTS, TransactItem, apply_groups, build_condition
from rickhouse.domain.auth import Token
from rickhouse.domain.collection import Collection
from rickhouse.domain.hashing import hash_values
from rickhouse.domain.index_queries import SortKey, parse_cursor
from rickhouse.domain.index_state import IndexState
from rickhouse.domain.oauth import OAUTH_SETTINGS_KEY, OAuthSettings

_INDEX_STATE_KEY = build_item_key("layout", "layout")
_TOKEN_PARTITION = "token"
_OAUTH_KEY = build_item_key(_TOKEN_PARTITION, OAUTH_SETTINGS_KEY)
_BUDGET_PARTITION = "budget"
_COLLECTION_PARTITION = "collection"
_CURSOR_PARTITION = "cursor"


class DynamoMetadataStore:
    def __init__(self, dynamo: DynamoClient, table: str) -> None:
        self._dynamo, self._table = dynamo, table

    def get_index_state(self) -> IndexState | None:
        return _parse_index_state(self._dynamo.get(self._table, _INDEX_STATE_KEY))

    def swap_index_state(self, before: IndexState | None, after: IndexState) -> bool:
        return self._swap_document(_INDEX_STATE_KEY, before, after)

    def get_collection(self, collection_id: str) -> Collection | None:
        item = self._dynamo.get(self._table, _get_collection_key(collection_id))
        return Collection.model_validate_json(item["body"]["S"]) if item else None

    def list_collections(self) -> list[Collection]:
        items = self._dynamo.query(self._table, _COLLECTION_PARTITION)
        return [Collection.model_validate_json(item["body"]["S"]) for item in items]

    def swap_collection(self, before: Collection | None, after: Collection) -> bool:
        return self._swap_document(_get_collection_key(after.id), before, after)

    def _swap_document(self, key: Item, before: BaseModel | None, after: BaseModel) -> bool:
        """Compare and swap: store `after` at `key` if the stored document equals `before`."""
        # Compare parsed models, because an earlier format serializes the same document with fewer fields.
        stored = self._dynamo.get(self._table, key)
        if (stored and type(after).model_validate_json(stored["body"]["S"])) != before:
            return False
        condition = build_condition("body = :before", before=stored["body"]) if stored else ITEM_NOT_EXISTS
        # Use a transaction, because only its request token makes a retry after a lost response idempotent.
        [swapped] = apply_groups(
            self._dynamo,
            [[TransactItem("Put", self._table, key, {"body": _to_json_attribute(after)}, condition)]],
        )
        return swapped

    def consume_budget(self, day: date, amount: int, cap: int) -> bool:
        """Add `amount` to the count for `day`. Return False if the count would exceed `cap`.

        This is not a transaction, because concurrent transactions would conflict. A retry after a lost
        response can overcount, but never undercount.
        """
        if amount > cap:
            return False
        response = self._dynamo.call_conditional(
            "update_item",
            TableName=self._table,
            Key=build_item_key(_BUDGET_PARTITION, day.isoformat()),
            UpdateExpression="ADD spent :amount",
            **build_condition(
                "attribute_not_exists(spent) OR spent <= :max_spent",
                max_spent=to_number_attribute(cap - amount),
                amount=to_number_attribute(amount),
            ),
        )
        return response is not None

    def get_cursor(self, scan_id: str) -> SortKey | None:
        item = self._dynamo.get(self._table, build_item_key(_CURSOR_PARTITION, scan_id))
        return parse_cursor(item["body"]["S"]) if item else None

    def put_cursor(self, scan_id: str, cursor: SortKey | None) -> None:
        item = build_item_key(_CURSOR_PARTITION, scan_id) | {"body": {"S": json.dumps(cursor)}}
        self._dynamo.call("put_item", TableName=self._table, Item=item)

    def get_token(self, digest: str) -> Token | None:
        item = self._dynamo.get(self._table, build_item_key(_TOKEN_PARTITION, digest))
        return _parse_token(item) if item else None

    def list_tokens(self) -> list[Token]:
        items = self._dynamo.query(self._table, _TOKEN_PARTITION)
        tokens = [_parse_token(item) for item in items if item["sk"] != _OAUTH_KEY["sk"]]
        return sorted(tokens, key=lambda token: token.created_at)

    def add_token(self, token: Token) -> None:
        item = build_item_key(_TOKEN_PARTITION, token.digest) | {"body": _to_json_attribute(token)}
        self._dynamo.call("put_item", TableName=self._table, Item=item)

    def remove_token(self, digest: str) -> None:
        self._dynamo.call("delete_item", TableName=self._table, Key=build_item_key(_TOKEN_PARTITION, digest))

    def get_oauth_settings(self) -> OAuthSettings | None:
        item = self._dynamo.get(self._table, _OAUTH_KEY)
        return OAuthSettings.model_validate_json(item["body"]["S"]) if item else None

    def swap_oauth_settings(self, before: OAuthSettings | None, after: OAuthSettings) -> bool:
        return self._swap_document(_OAUTH_KEY, before, after)


def _get_collection_key(collection_id: str) -> Item:
    return build_item_key(_COLLECTION_PARTITION, hash_values(collection_id))


def _to_json_attribute(document: BaseModel) -> Item:
    return {"S": document.model_dump_json()}


def _parse_index_state(item: Item | None) -> IndexState | None:
    return IndexState.model_validate_json(item["body"]["S"]) if item else None


def _parse_token(item: Item) -> Token:
    return Token.model_validate_json(item["body"]["S"])
