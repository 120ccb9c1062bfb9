"""Tests of the number of DynamoDB and OpenSearch requests per operation."""

import json
from collections import Counter
from itertools import product

import pytest

from rickhouse.aws.dynamodb.partitions import SHARD_COUNT
from rickhouse.domain.judge_task import JudgeTask
from rickhouse.domain.records import RelationChange
from rickhouse.operations.repository import relation_reads
from tests.aws.builders import build_candidate
from tests.support.profiles import create_scoped_client, open_store

pytestmark = pytest.mark.stack

FAN_OUT = 6


def test_search_sends_one_index_request_and_one_batch_read_per_hop(functions, proxied_stack):
    functions.prepare_index()
    children = [f"child{n}" for n in range(FAN_OUT)]
    links = [("root", child) for child in children]
    links += [(child, f"{child}-{n}") for child in children for n in range(FAN_OUT)]
    entries = [{"id": "root", "content": "Redis evicts keys."}]
    entries += [{"id": name, "content": f"Lunch menu {name}."} for _, name in links]
    functions.call(
        "import",
        entries=entries,
        relations=[{"from_id": from_id, "to_id": to_id} for from_id, to_id in links],
    )

    def count_search_requests(**arguments):
        proxied_stack.dynamodb.pop_calls()
        proxied_stack.opensearch.pop_calls()
        reply = functions.call("search", query="Redis eviction", **arguments)
        calls = proxied_stack.dynamodb.pop_calls() + proxied_stack.opensearch.pop_calls()
        return reply, Counter(call.operation or "OpenSearch" for call in calls)

    base_counts = {"OpenSearch": 1, "GetItem": len(["token", "layout"])}
    assert count_search_requests(output_mode="ids")[1] == base_counts

    # One batch read for the results' markers, and one to verify `written_by`.
    for ranking, output_mode in product(("semantic", "hybrid"), ("summary", "full")):
        reply, request_counts = count_search_requests(ranking=ranking, output_mode=output_mode)
        assert (reply["count"], request_counts) == (10, base_counts | {"BatchGetItem": 2})

    # Long entries would add one read for their passage vectors.
    assert count_search_requests(output_mode="passages")[1] == base_counts | {"BatchGetItem": 2}

    for hops, parent_count in ((1, 1), (2, 1 + FAN_OUT)):
        reply, request_counts = count_search_requests(
            limit=1, expand_graph=True, expand_hops=hops, output_mode="full"
        )
        assert reply["graph_expansion"]["expanded_count"] == parent_count * FAN_OUT
        # Each hop queries every parent's relations in parallel, then reads all neighbours in one batch.
        assert request_counts == base_counts | {"Query": parent_count, "BatchGetItem": hops + 2}


def test_status_request_count_is_independent_of_review_queue_length(functions, proxied_stack, monkeypatch):
    monkeypatch.setattr(relation_reads, "MAX_CANDIDATE_COUNT", 100)
    store, request_counts = open_store(proxied_stack.environment), []
    for offset in (0, 300):
        pairs = [build_candidate(f"hidden{n}", f"other{n}", 0.9) for n in range(offset, offset + 300)]
        functions.backend.store.write([[RelationChange(None, pair)] for pair in pairs])
        proxied_stack.dynamodb.pop_calls()
        counts = (
            store.status().pending_candidates,
            create_scoped_client(store, "web").status().pending_candidates,
        )
        request_counts.append(len(proxied_stack.dynamodb.pop_calls()))
        assert counts == (offset + 300, 0)
    assert request_counts[0] == request_counts[1]


def test_sweep_reads_one_page_of_parked_tasks_when_judge_is_missing(functions, proxied_stack):
    functions.environment["RICKHOUSE_JUDGE"] = "off"
    functions.prepare_index()
    functions.backend.task_queue.put([JudgeTask(str(tick), tick, 1, parked=True) for tick in range(1000)])
    proxied_stack.dynamodb.pop_calls()

    functions.run_sweep()

    requests = [
        json.loads(call.body) for call in proxied_stack.dynamodb.calls if b"agenda#parked#" in call.body
    ]
    assert len(requests) == SHARD_COUNT
    assert all(request["Limit"] < 100 and "Select" not in request for request in requests)
