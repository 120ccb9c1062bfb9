"""Tests of the DynamoDB adapters on moto, which need no local stack."""

import random
import threading
from dataclasses import fields, replace
from datetime import date, timedelta

import pytest
from moto import mock_aws
from moto.core.request import Request
from moto.dynamodb.responses import DynamoHandler
from werkzeug import Response
from werkzeug.serving import make_server

from localstack.stack import create_stack_backend, create_tables, list_table_items
from localstack.state import LOOPBACK, build_aws_environment
from rickhouse.aws.dynamodb.chunk_store import ChunkStore
from rickhouse.domain import limits
from rickhouse.domain.auth import Token
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.domain.event import MAX_EVENT_ATTEMPTS, OutboxStats
from rickhouse.domain.index_state import Generation, IndexState
from rickhouse.domain.note import MAX_FORMER_PATHS, NoteState
from rickhouse.domain.records import MAX_EARLIER_WRITERS, ConditionCheck, Record, RelationChange
from rickhouse.domain.relation import Relation
from rickhouse.domain.revision import Delta, SourceSnapshot, WriteInfo
from rickhouse.domain.timestamps import get_current_time
from tests.aws.builders import (
    MODEL,
    build_candidate,
    build_embedding,
    build_erasure,
    build_large_embedding,
    build_record,
    build_write,
    has_same_vectors,
)


@Request.application
def handle_dynamodb_request(request):
    status, headers, body = DynamoHandler.dispatch(request, request.url, request.headers)
    return Response(body, status, headers)


@pytest.fixture
def environment():
    # One request at a time, because moto's transactions are not thread-safe.
    server = make_server(LOOPBACK, 0, handle_dynamodb_request)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    variables = build_aws_environment(server.server_port, server.server_port)
    variables["RICKHOUSE_OPENSEARCH_ENDPOINT"] = f"{LOOPBACK}:{server.server_port}"
    with mock_aws():
        yield variables | create_tables(variables)
    server.shutdown()


@pytest.fixture
def backend(environment):
    return create_stack_backend(environment)


@pytest.fixture
def store(backend):
    return backend.store


def list_chunks(environment):
    return [item for item in list_table_items(environment) if "piece" in item]


def test_failed_condition_rolls_back_only_its_group(store, backend):
    existing = build_record("existing")
    store.write([[build_write(existing)]])
    link = Relation.from_endpoints("b", "existing", "link")

    applied = store.write(
        [
            [build_write(build_record("a"))],
            [
                build_write(build_record("b")),
                RelationChange(None, link),
                build_write(build_record("existing")),
            ],
            [],
        ]
    )

    assert applied == [True, False, True]
    assert store.get_records(["a", "b", "existing"]).keys() == {"a", "existing"}
    assert store.get_records(["existing"]) == {"existing": existing}
    assert store.get_relations_by_id([link.id]) == {}
    assert {event.entry_id for event in backend.outbox.list_pending(10)} == {"a", "existing"}


def test_change_with_stale_revision_is_rejected(store):
    first = build_record("a")
    second = replace(build_record("a", "edited", first), imported="line")
    assert store.write([[build_write(first)]]) == store.write([[build_write(second, first)]]) == [True]

    for stale_change in (
        build_write(build_record("a", "late", first), first),
        build_erasure(first),
        ConditionCheck(first),
    ):
        assert store.write([[stale_change]]) == [False]
    assert store.get_records(["a"]) == {"a": second}


def test_groups_can_check_same_entry_at_different_revisions(store):
    hub = build_record("hub")
    store.write([[build_write(hub)]])
    checks = [ConditionCheck(hub), ConditionCheck(hub), ConditionCheck(replace(hub, tick=1))]
    groups = [
        [check, RelationChange(None, Relation.from_endpoints("hub", str(n), "link"))]
        for n, check in enumerate(checks)
    ]

    assert store.write(groups) == [True, True, False]


ALPHABETS = {
    "incompressible": [chr(code) for code in range(0x20, 0x7F)],
    "escaped": [chr(code) for code in range(0x20)],
    "four_byte": [chr(code) for code in range(0x10000, 0x20000)],
}


def build_largest_record(alphabet=ALPHABETS["incompressible"], before=None):
    """Build a record whose every text field has its maximum size, in random characters of `alphabet`."""
    generator = random.Random(0)

    def generate_text(byte_count):
        return "".join(generator.choices(alphabet, k=byte_count // len(alphabet[0].encode())))

    def generate_fields(byte_count, *names):
        return {name: generate_text(byte_count) for name in names}

    def build_entry_fields():
        return {
            "tags": [generate_text(limits.MAX_TAG_BYTES) for _ in range(limits.MAX_TAGS)],
            "metadata": {"text": generator.randbytes(limits.MAX_METADATA_BYTES // 2 - 6).hex()},
            **generate_fields(
                limits.MAX_NAME_BYTES, "author", "project", "session_id", "created_by", "last_modified_by"
            ),
        }

    def build_snapshot():
        edits = [(0, limits.MAX_CONTENT_BYTES, generate_text(limits.MAX_CONTENT_BYTES))]
        delta = Delta(fields=build_entry_fields(), edits=edits, checksum=generate_text(limits.MAX_NAME_BYTES))
        names = generate_fields(limits.MAX_NAME_BYTES, "name", "default_project")
        return SourceSnapshot(version=1, delta=delta, **names)

    entry_id = "i" * limits.MAX_ID_BYTES
    record = build_record(entry_id, generate_text(limits.MAX_CONTENT_BYTES), before, **build_entry_fields())
    note = NoteState(
        first_id=entry_id,
        part_of=entry_id,
        former_paths=[generate_text(4096) for _ in range(MAX_FORMER_PATHS)],
        **generate_fields(4096, "path", "repository_path", "work_tree", "draft_in"),
        **generate_fields(
            limits.MAX_NAME_BYTES, "collection_id", "collection", "digest", "attributes_digest"
        ),
        **generate_fields(limits.MAX_NAME_BYTES, "page_id", "repository", "commit", "host"),
    )
    writer_fields = generate_fields(limits.MAX_NAME_BYTES, "by", "via", "action", "carried_by")
    return Record(
        record.entry,
        record.tick,
        WriteInfo(at=record.written.at, carried_at=record.written.at, **writer_fields),
        imported=generate_text(limits.MAX_NAME_BYTES),
        upstream=build_snapshot(),
        peer=build_snapshot(),
        note=note,
        earlier_writers=frozenset(f"{number:08x}" for number in range(MAX_EARLIER_WRITERS)),
    )


@pytest.mark.parametrize("alphabet_name", ALPHABETS)
def test_largest_entry_and_vectors_fit_item_size_limit(store, alphabet_name):
    largest_record = build_largest_record(ALPHABETS[alphabet_name])
    assert all(getattr(largest_record, field.name) for field in fields(Record))
    entry_id, vectors = largest_record.entry.id, build_large_embedding()

    assert store.write([[build_write(largest_record, vectors=vectors)]]) == [True]
    store.add_embeddings("other", [(largest_record, build_embedding(passages=14, dimensions=384))])

    assert store.get_records([entry_id]) == {entry_id: largest_record}
    assert store.scan(None, 9) == ([largest_record], None)
    assert has_same_vectors(store.get_embeddings([entry_id], MODEL)[entry_id], vectors)
    assert store.get_embeddings([entry_id], "other").keys() == {entry_id}
    store.drop_embeddings([entry_id], keep_model=MODEL)
    assert store.get_embeddings([entry_id], "other") == {}


def test_update_deletes_only_replaced_record_chunks(store, environment):
    first, vectors = build_largest_record(), build_embedding(passages=20, dimensions=1024)
    entry_id, second = first.entry.id, build_largest_record(before=first)
    small = build_record(entry_id, first.entry.content, second)
    store.write([[build_write(first, vectors=vectors)]])
    chunk_count = len(list_chunks(environment))

    assert store.write([[build_write(second, first)]]) == [True]
    assert store.write([[build_write(build_largest_record(before=second), first)]]) == [False]
    assert (store.get_records([entry_id]), len(list_chunks(environment))) == (
        {entry_id: second},
        chunk_count,
    )

    store.write([[build_write(small, second)]])
    assert (store.get_records([entry_id]), len(list_chunks(environment))) == ({entry_id: small}, 1)
    assert has_same_vectors(store.get_embeddings([entry_id], MODEL)[entry_id], vectors)


@pytest.mark.parametrize("is_erased", [False, True])
def test_read_of_oversized_record_survives_concurrent_write(store, environment, monkeypatch, is_erased):
    first = build_largest_record()
    second = build_largest_record(before=first)
    store.write([[build_write(first)]])
    fetch = ChunkStore.fetch

    def write_then_fetch(*arguments):
        monkeypatch.setattr(ChunkStore, "fetch", fetch)
        store.write([[build_erasure(first) if is_erased else build_write(second, first)]])
        return fetch(*arguments)

    monkeypatch.setattr(ChunkStore, "fetch", write_then_fetch)
    assert list(store.get_records([first.entry.id]).values()) == ([] if is_erased else [second])
    assert (list_chunks(environment) == []) == is_erased


def test_embeddings_persist_until_content_changes(store):
    first = build_record("a")
    retagged = build_record("a", before=first, tags=["new"])
    edited = build_record("a", "other text", retagged)
    store.write([[build_write(first, vectors=build_embedding(1))]])
    store.write([[build_write(retagged, first)]])
    store.add_embeddings("other", [(first, build_embedding(2))])
    assert has_same_vectors(store.get_embeddings(["a"], MODEL)["a"], build_embedding(1))
    assert has_same_vectors(store.get_embeddings(["a"], "other")["a"], build_embedding(2))

    store.write([[build_write(edited, retagged, build_embedding(3))]])
    store.add_embeddings(
        "other", [(first, build_embedding(2)), (build_record("never stored"), build_embedding(2))]
    )

    assert has_same_vectors(store.get_embeddings(["a"], MODEL)["a"], build_embedding(3))
    assert store.get_embeddings(["a", "never stored"], "other") == {}


@pytest.mark.parametrize("final_action", ["edit", "drop", "erase"])
def test_unreferenced_vector_chunks_are_deleted(store, environment, final_action):
    first, vectors = build_record("a"), build_embedding(passages=200, dimensions=1024)
    store.write([[build_write(first, vectors=vectors)]])
    assert store.write([[build_write(build_record("a"), vectors=vectors)]]) == [False]
    store.add_embeddings("other", [(build_record("a", "not the stored text"), vectors)])
    assert len(list_chunks(environment)) == 2

    if final_action == "drop":
        store.drop_embeddings(["a"], keep_model="other")
    else:
        edit = build_write(build_record("a", "short", first), first, build_embedding())
        store.write([[edit if final_action == "edit" else build_erasure(first)]])

    assert list_chunks(environment) == []


def test_scan_paginates_all_records_and_rejects_invalid_cursor(store):
    ids = {f"é/{n}" for n in range(7)}
    store.write([[build_write(build_record(entry_id))] for entry_id in ids])

    records, cursor = store.scan(None, 3)
    while cursor:
        page, cursor = store.scan(cursor, 3)
        records += page

    assert sorted(record.entry.id for record in records) == sorted(ids)
    for invalid_cursor in ("", "YQ==.00000000", "é"):
        with pytest.raises(InvalidParamsError):
            store.scan(invalid_cursor, 3)


def test_relation_is_readable_by_id_and_by_both_endpoints(store, environment):
    link, self_relation = (
        Relation.from_endpoints("a", "b", "link"),
        Relation.from_endpoints("a", "a", "related"),
    )
    weighted = link.model_copy(update={"weight": 0.1})
    store.write([[RelationChange(None, link)], [RelationChange(None, self_relation)]])

    assert (
        store.write([[RelationChange(None, link)]])
        == store.write([[RelationChange(weighted, None)]])
        == [False]
    )
    assert store.write([[RelationChange(link, weighted)]]) == [True]
    assert store.get_relations_by_id([link.id, "unknown"]) == {link.id: weighted}
    relations_by_entry = store.get_relations_by_entry(["a", "b", "c"])
    assert (len(relations_by_entry["a"]), relations_by_entry["b"], relations_by_entry["c"]) == (
        2,
        [weighted],
        [],
    )

    store.write([[RelationChange(weighted, None), RelationChange(self_relation, None)]])
    assert list_table_items(environment) == []


def test_pending_relations_are_sorted_by_score_and_removed_when_resolved(store):
    low, middle, high = (build_candidate("a", str(score), score) for score in (0, 0.5, 0.5000001))
    store.write([[RelationChange(None, relation)] for relation in (middle, low, high)])
    assert (list(store.iter_pending_relations()), store.count_pending_relations()) == ([high, middle, low], 3)

    rescored = build_candidate("a", "0", 1)
    store.write(
        [[RelationChange(low, rescored)], [RelationChange(high, high.with_decision("accept", links=True))]]
    )
    assert (list(store.iter_pending_relations()), store.count_pending_relations()) == ([rescored, middle], 2)


def test_acknowledging_event_preserves_later_event(store, backend):
    first = build_write(build_record("a"))
    second = build_write(build_record("a", before=first.after), first.after)
    store.write([[first]])
    store.write([[second]])

    backend.outbox.acknowledge_events([first.event])
    assert backend.outbox.list_pending(10) == backend.outbox.get_pending_events(["a", "b"]) == [second.event]
    assert backend.outbox.with_min_age(timedelta(hours=1)).list_pending(10) == []
    backend.outbox.acknowledge_events([second.event])
    backend.outbox.add_failures([second.event], 1)
    assert backend.outbox.get_stats() == OutboxStats(0, 0, None)


def test_repeatedly_failing_event_is_dead_lettered_until_retried(store, backend):
    change = build_write(build_record("a"))
    store.write([[change]])
    for _ in range(MAX_EVENT_ATTEMPTS):
        assert backend.outbox.get_stats() == OutboxStats(1, 0, change.event.tick)
        backend.outbox.add_failures([change.event], 1)

    assert (backend.outbox.list_pending(10), backend.outbox.get_stats()) == ([], OutboxStats(0, 1, None))
    backend.outbox.retry_failed()
    assert backend.outbox.list_pending(10) == [change.event]


def test_swap_index_state_requires_current_value(backend):
    first, second = (IndexState(current=Generation(id=name, model=MODEL)) for name in "ab")
    swaps = [(None, first), (None, second), (second, first), (first, second)]

    assert [backend.metadata_store.swap_index_state(*swap) for swap in swaps] == [True, False, False, True]
    assert backend.metadata_store.get_index_state() == second


def test_budget_is_counted_per_day(backend):
    requests = [(1, 11), (1, 6), (1, 5), (1, 4), (1, 1), (2, 10)]

    granted = [
        backend.metadata_store.consume_budget(date(2026, 1, day), amount, cap=10) for day, amount in requests
    ]

    assert granted == [False, True, False, True, False, True]


def test_tokens_are_added_and_removed(backend):
    token = Token(digest="d", name="ci", role="read", created_at=get_current_time())
    backend.metadata_store.add_token(token)
    assert (backend.metadata_store.get_token("d"), backend.metadata_store.list_tokens()) == (token, [token])

    backend.metadata_store.remove_token("d")
    assert (backend.metadata_store.get_token("d"), backend.metadata_store.list_tokens()) == (None, [])
