"""Relation items. A relation is stored by id, by each endpoint, and in the pending or decided partition.

All items are in the base table, because a global secondary index does not support consistent reads.
"""

import struct

from rickhouse.aws.dynamodb.client import Item, build_item_key
from rickhouse.aws.dynamodb.transactions import ITEM_NOT_EXISTS, TransactItem, build_condition
from rickhouse.domain.hashing import hash_values
from rickhouse.domain.index_queries import MAX_TIMESTAMP
from rickhouse.domain.records import RelationChange
from rickhouse.domain.relation import Relation
from rickhouse.domain.timestamps import to_microseconds

PENDING_PARTITION = "pending"
# Pending link suggestions, which are counted separately and follow `PENDING_PARTITION` in the queue.
SUGGESTED_PARTITION = "suggested"
DECIDED_PARTITION = "decided"
# Format 1 items have no `state_digest`. Every update adds it, so an item without it is unchanged.
_UNCHANGED_CONDITION = (
    "state_digest = :expected OR (attribute_exists(pk) AND attribute_not_exists(state_digest))"
)


def build_id_key(relation_id: str) -> Item:
    return build_item_key(f"relation#{relation_id}", "relation")


def build_marker_key(entry_id: str) -> Item:
    """Return the key of the marker item that exists if the entry has ever been in a relation's `marked_ids`.

    A search reads the relations of only those results that have a marker.
    """
    return build_item_key(f"replaced#{entry_id}", "replaced")


def format_endpoint_partition(entry_id: str) -> str:
    return f"entry#{entry_id}"


def parse_relation(item: Item) -> Relation:
    return Relation.model_validate_json(item["body"]["S"])


def parse_review_item_id(item: Item) -> str:
    """Return the relation id in the sort key of a pending or decided item."""
    return str(item["sk"]["S"]).partition("#")[2]


def build_change_actions(table: str, change: RelationChange) -> list[TransactItem]:
    """Build the actions that update all items of the relation, conditional on `change.before`."""
    relation = change.relation
    body = {"body": {"S": relation.model_dump_json()}}
    size = len(body["body"]["S"].encode())
    condition = (
        build_condition(_UNCHANGED_CONDITION, expected=_compute_state_digest(change.before))
        if change.before
        else ITEM_NOT_EXISTS
    )
    endpoint_keys = [
        build_item_key(format_endpoint_partition(entry_id), relation.id)
        for entry_id in {relation.from_id, relation.to_id}
    ]
    if change.after:
        attributes = body | {"state_digest": _compute_state_digest(relation)}
        actions = [TransactItem("Put", table, build_id_key(relation.id), attributes, condition, size)]
        actions += [TransactItem("Put", table, key, body, size=size) for key in endpoint_keys]
        actions += [
            TransactItem("Put", table, build_marker_key(entry_id), {"entry": {"S": entry_id}})
            for entry_id in relation.marked_ids
        ]
    else:
        actions = [TransactItem("Delete", table, build_id_key(relation.id), expressions=condition, size=size)]
        actions += [TransactItem("Delete", table, key, size=size) for key in endpoint_keys]

    old_review_key, new_review_key = _build_review_key(change.before), _build_review_key(change.after)
    if old_review_key and old_review_key != new_review_key:
        actions.append(TransactItem("Delete", table, old_review_key))
    if new_review_key and old_review_key != new_review_key:
        actions.append(TransactItem("Put", table, new_review_key))
    return actions


def _compute_state_digest(relation: Relation) -> Item:
    # Exclude None fields, so that adding an optional field in a later release preserves the digest.
    return {"S": hash_values(relation.model_dump(mode="json", exclude_none=True))}


def _build_review_key(relation: Relation | None) -> Item | None:
    """Return the key in the decided partition (newest first) or a pending one (highest score first).

    Return None if `relation` is in neither.
    """
    if relation and relation.ruling:
        return build_item_key(
            DECIDED_PARTITION, f"{MAX_TIMESTAMP - to_microseconds(relation.ruling.at):020}#{relation.id}"
        )
    if relation is None or not relation.is_pending:
        return None
    # The big-endian bytes of a non-negative double sort in numeric order, so their complement sorts in
    # descending order.
    rank = bytes(0xFF - byte for byte in struct.pack(">d", abs(relation.suggestion_score or 0))).hex()
    partition = SUGGESTED_PARTITION if relation.is_pending_suggestion else PENDING_PARTITION
    return build_item_key(partition, f"{rank}#{relation.id}")
