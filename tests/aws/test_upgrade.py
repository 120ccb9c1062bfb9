"""Tests of the Lambda functions on tables written by released versions."""

import pytest

from localstack.stack import list_table_items
from tests.aws.builders import build_erasure
from tests.support.released_stores import FORMAT_1, FORMAT_2, put_unsharded_event

pytestmark = pytest.mark.stack


def test_sweep_upgrades_format_1_tables(functions, proxied_stack):
    FORMAT_1.restore_store(proxied_stack.environment)
    functions.prepare_index()
    assert functions.call("status")["status"] == "degraded"
    functions.run_sweep()
    status = functions.call("status")
    assert (status["status"], status["pending_candidates"]) == ("ok", 2)
    assert functions.call("history", limit=200)["count"] == status["store"]["entry_count"]


@pytest.mark.parametrize("release", [FORMAT_1, FORMAT_2], ids=["format_1", "format_2"])
def test_sweep_processes_event_queued_by_released_version(functions, proxied_stack, release):
    release.restore_store(proxied_stack.environment)
    functions.prepare_index()
    entry_count = functions.call("status")["store"]["entry_count"]
    # An erasure that the release committed, but did not apply to the index.
    [record], _ = functions.backend.store.scan(None, 1)
    erasure = build_erasure(record)
    functions.backend.store.write([[erasure]])
    functions.backend.outbox.acknowledge_events([erasure.event])
    put_unsharded_event(proxied_stack.environment, erasure.event)

    functions.run_sweep()

    assert functions.call("status")["store"]["entry_count"] == entry_count - 1
    # The sweep also upgrades other entries, whose events are left to the stream.
    assert record.entry.id not in {event.entry_id for event in functions.backend.outbox.list_pending(100)}


def test_functions_serve_format_2_tables_and_process_judge_tasks(functions, proxied_stack):
    expected = FORMAT_2.read_expected(FORMAT_2.restore_store(proxied_stack.environment))
    functions.prepare_index()
    functions.run_sweep()
    status = functions.call("status")
    assert (status["status"], status["store"]["entry_count"]) == ("ok", len(expected["lines"]))
    assert status["judge"]["waiting"] == 0
    assert "agenda#waiting" not in {item["pk"]["S"] for item in list_table_items(proxied_stack.environment)}
    for name in ("candidates", "decisions"):
        pairs = functions.call("relations", action=f"list_{name}")["candidates"]
        assert {pair["id"] for pair in pairs} >= {pair["id"] for pair in expected[name]}
