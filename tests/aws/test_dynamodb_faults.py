"""Tests of the DynamoDB adapters under throttling, conflicts, partial responses and lost responses."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

from localstack.stack import list_table_items
from rickhouse.aws.dynamodb import client
from rickhouse.domain.errors import UnavailableError
from rickhouse.domain.records import ConditionCheck, RelationChange
from rickhouse.domain.relation import Relation
from tests.aws.builders import (
    MODEL,
    build_erasure,
    build_large_embedding,
    build_record,
    build_write,
    has_same_vectors,
)
from tests.aws.contention import build_cancellation_response

pytestmark = pytest.mark.stack


def send_throttling_error(*_):
    return 400, {"__type": "ProvisionedThroughputExceededException"}


def send_server_error(*_):
    return 500, {"__type": "InternalServerError"}


def send_transaction_conflict(call, _):
    return build_cancellation_response("TransactionConflict" for _ in json.loads(call.body)["TransactItems"])


def drop_response(_, forward):
    forward()


def send_unmodified(_, forward):
    return forward()


def process_single_key(call, forward):
    status, response = forward()
    [(table, request)] = json.loads(call.body)["RequestItems"].items()
    processed_item = response["Responses"][table][0]
    unprocessed = request | {"Keys": [key for key in request["Keys"] if key["pk"] != processed_item["pk"]]}
    return status, {"Responses": {table: [processed_item]}, "UnprocessedKeys": {table: unprocessed}}


def process_no_key(call, _):
    return 200, {"Responses": {}, "UnprocessedKeys": json.loads(call.body)["RequestItems"]}


@pytest.fixture
def store(proxied_stack):
    return proxied_stack.create_backend().store


@pytest.mark.parametrize(
    "fault", [send_throttling_error, send_server_error, send_transaction_conflict, drop_response]
)
def test_write_retries_transient_fault(proxied_stack, store, fault):
    record = build_record("a")
    proxied_stack.dynamodb.faults += [fault, fault]

    assert store.write([[build_write(record)]]) == [True]
    assert len(proxied_stack.dynamodb.calls) == 3
    assert store.get_records(["a"]) == {"a": record}


@pytest.mark.parametrize("fault", [send_throttling_error, send_transaction_conflict])
def test_persistent_fault_raises_unavailable_error(proxied_stack, store, fault, monkeypatch):
    monkeypatch.setattr(client, "_MAX_ATTEMPTS", 3)
    proxied_stack.dynamodb.faults += [fault] * 3

    with pytest.raises(UnavailableError):
        store.write([[build_write(build_record("a"))]])
    assert store.get_records(["a"]) == {}


def test_unprocessed_keys_are_retried(proxied_stack, store):
    store.write([[build_write(build_record(name))] for name in "abcd"])
    proxied_stack.dynamodb.faults += [process_single_key, send_throttling_error, process_single_key]

    assert store.get_records(list("abcd")).keys() == set("abcd")


def test_partial_responses_do_not_count_as_attempts(proxied_stack, store):
    ids = [str(number) for number in range(2 * client._MAX_ATTEMPTS)]
    store.write([[build_write(build_record(entry_id))] for entry_id in ids])
    proxied_stack.dynamodb.faults += [process_single_key] * (len(ids) - 1)

    assert store.get_records(ids).keys() == set(ids)


def test_responses_without_progress_count_as_attempts(proxied_stack, store, monkeypatch):
    monkeypatch.setattr(client, "_MAX_ATTEMPTS", 3)
    proxied_stack.dynamodb.faults += [process_no_key] * 3

    with pytest.raises(UnavailableError):
        store.get_records(["a"])


def test_purge_completes_interrupted_erasure(proxied_stack, store, monkeypatch):
    monkeypatch.setattr(client, "_MAX_ATTEMPTS", 2)
    record, vectors = build_record("a"), build_large_embedding()
    store.write([[build_write(record, vectors=vectors)]])
    assert has_same_vectors(store.get_embeddings(["a"], MODEL)["a"], vectors)
    proxied_stack.dynamodb.faults += [send_unmodified, send_throttling_error, send_throttling_error]

    assert store.write([[build_erasure(record)]]) == [True]
    assert any("piece" in item for item in list_table_items(proxied_stack.environment))
    store.purge_erased_data()
    [item] = list_table_items(proxied_stack.environment)
    assert item["pk"]["S"].startswith("outbox#")


def test_high_degree_entry_relations_are_batched_and_paginated(proxied_stack, store):
    hub = build_record("hub")
    store.write([[build_write(hub)]])
    links = [
        Relation.from_endpoints("hub", str(n), "link", metadata={"note": "x" * 5000}) for n in range(300)
    ]
    proxied_stack.dynamodb.pop_calls()

    assert all(store.write([[ConditionCheck(hub), RelationChange(None, link)] for link in links]))
    assert (len(proxied_stack.dynamodb.pop_calls()), proxied_stack.dynamodb.contention.cancelled_count) == (
        10,
        0,
    )
    assert {link.id for link in store.get_relations_by_entry(["hub"])["hub"]} == {link.id for link in links}
    assert len(proxied_stack.dynamodb.pop_calls()) > 1


def test_concurrent_writers_on_same_entry_all_succeed(proxied_stack, store):
    hub = build_record("hub")
    store.write([[build_write(hub)]])

    def write_links(writer):
        links = [Relation.from_endpoints("hub", f"{writer}-{n}", "link") for n in range(60)]
        return all(store.write([[ConditionCheck(hub), RelationChange(None, link)] for link in links]))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(write_links, range(4)))
    assert proxied_stack.dynamodb.contention.cancelled_count
    assert len(store.get_relations_by_entry(["hub"])["hub"]) == 240


def test_concurrent_consumers_do_not_exceed_budget(proxied_stack):
    metadata_store = proxied_stack.create_backend().metadata_store

    with ThreadPoolExecutor(20) as pool:
        granted = list(
            pool.map(lambda _: metadata_store.consume_budget(date(2026, 1, 1), 1, cap=10), range(20))
        )

    assert sum(granted) == 10
