"""Tests of the write event function with replayed, reordered and failing stream records."""

import pytest

from localstack.stack import list_table_items
from rickhouse.domain.event import MAX_EVENT_ATTEMPTS, OutboxStats
from rickhouse.settings import DEFAULT_MODEL
from tests.aws.builders import build_embedding, build_record, build_write

pytestmark = pytest.mark.stack

SECRET = "The vault passphrase is xylophonequartz."


@pytest.fixture(autouse=True)
def _prepare_index(functions):
    functions.prepare_index()


def search_contents(functions):
    results = functions.call("search", query="anything", output_mode="full")["results"]
    return [result["entry"]["content"] for result in results]


def send_unavailable_error(*_):
    return 503, {}


def test_replayed_and_reordered_records_are_idempotent(functions, proxied_stack):
    retained_id, erased_id = functions.store_entry("First wording."), functions.store_entry(SECRET * 600)
    duplicate_id = functions.store_entry(SECRET * 600 + " ")
    assert functions.send_stream_records(duplicate_id, erased_id) == []
    assert functions.call("relations", action="get", entry_id=erased_id)["count"] == 1
    functions.call("update", entry_id=retained_id, content="Second wording.")
    functions.call("update", entry_id=erased_id, content="Removed.")
    for entry_id in (erased_id, duplicate_id):
        functions.call("erase", entry_id=entry_id)

    for batch in ([erased_id, retained_id, erased_id], [retained_id, duplicate_id, retained_id], [erased_id]):
        assert functions.send_stream_records(*batch) == []

    assert search_contents(functions) == ["Second wording."]
    assert functions.backend.outbox.get_stats() == OutboxStats(0, 0, None)
    items = list(map(str, list_table_items(proxied_stack.environment)))
    assert any(retained_id in item for item in items)
    assert not any("xylophonequartz" in item for item in items)
    items_with_erased_id = [item for item in items if erased_id in item or duplicate_id in item]
    assert items_with_erased_id
    assert all("removals#" in item for item in items_with_erased_id)


def test_poison_record_is_dead_lettered_without_blocking_batch_or_logging_content(functions):
    poison = build_write(build_record("poison", SECRET))
    poison.embeddings[DEFAULT_MODEL] = build_embedding(dimensions=8)
    functions.backend.store.write(
        [
            [poison],
            [build_write(build_record("before", "One."))],
            [build_write(build_record("after", "Two."))],
        ]
    )

    for _ in range(MAX_EVENT_ATTEMPTS):
        assert functions.send_stream_records("before", "poison", "after") == ["poison"]

    assert functions.send_stream_records("poison") == []
    assert sorted(search_contents(functions)) == ["One.", "Two."]
    assert functions.call("status")["index"]["failed_events"] == 1
    logs = functions.read_logs()
    assert "OpenSearchRequestError" in logs
    assert "xylophonequartz" not in logs


def test_outage_does_not_count_as_event_failure_and_sweep_skips_recent_events(functions, proxied_stack):
    proxied_stack.opensearch.faults += [send_unavailable_error] * 1000
    entry_id = functions.store_entry("Written during an outage.")
    for _ in range(MAX_EVENT_ATTEMPTS):
        assert functions.send_stream_records(entry_id) == [entry_id]
    functions.run_sweep()
    proxied_stack.opensearch.faults.clear()

    functions.run_sweep(older_than_seconds=120)
    assert search_contents(functions) == []
    functions.run_sweep()
    assert search_contents(functions) == ["Written during an outage."]
