"""The `list`, `relations` and `status` operations."""

import pytest

from tests.support.profiles import assert_error


@pytest.fixture
def notes(project_client):
    project_client.import_entries(
        a={
            "content": "Otters hold hands.",
            "created_at": "2020-01-01",
            "tags": ["zoo/river", "cute"],
            "author": "x",
        },
        b={
            "content": "Jazz in June.",
            "created_at": "2021-01-01",
            "entry_type": "idea",
            "verification": "verified",
        },
        c={
            "content": "Red kites.",
            "created_at": "2021-01-01",
            "tags": ["zoo/air"],
            "metadata": {"source_url": "https://example.org/f"},
        },
        d={"content": "Spring tides.", "status": "pending_review", "metadata": {"confidence": 0.4}},
        e={"content": "Old news.", "status": "archived"},
    )
    return project_client


def list_entries(project_client, **arguments):
    return project_client.call("list", project=project_client.name, **arguments)


def test_list_paginates_newest_first(notes):
    page = list_entries(notes, limit=2, offset=1, output_mode="ids")
    assert notes.get_names(list_entries(notes)["entries"]) == ["d", "b", "c", "a"]
    assert (notes.get_names(page["entries"]), page["count"], page["total_count"]) == (["b", "c"], 2, 4)
    assert set(page["entries"][0]) == {"id", "entry_type", "created_at"}
    assert list_entries(notes, offset=99)["entries"] == []


def test_list_applies_filters_and_output_modes(notes):
    def list_names(**arguments):
        return notes.get_names(list_entries(notes, **arguments)["entries"])

    assert list_names(verification="verified") == list_names(entry_type=["idea", "person"]) == ["b"]
    assert list_names(source="https://example.org/f") == list_names(tags=["zoo/air"]) == ["c"]
    assert list_names(stale_days=30) == ["b", "c", "a"]
    assert [entry["confidence"] for entry in list_entries(notes, output_mode="review")["entries"]] == [0.4]
    reply = list_entries(notes, author="x", output_mode="full", content_max_length=6)
    assert reply["entries"][0]["content"] == "Otters…"
    notes.add_relation("a", "b")
    assert list_names(structural=["orphans"]) == ["d", "c"]


def test_list_returns_groups_and_totals(notes):
    assert list_entries(notes, group_by="entry_type", limit=1) == {
        "groups": [{"value": "inbox", "count": 3}],
        "total_groups": 2,
        "message": "Showing 1 of 2 groups. The next are at offset 1.",
        "total_entries": 4,
    }
    groups = list_entries(notes, group_by="tags", tag_prefix="zoo")["groups"]
    assert [group["value"] for group in groups] == ["zoo/air", "zoo/river"]
    assert list_entries(notes, output="stats", status="any") == {
        "entries_by_type": {"idea": 1, "inbox": 4},
        "entries_by_status": {"active": 3, "archived": 1, "pending_review": 1},
        "total_entries": 5,
        "storage_bytes": 63,
    }
    with assert_error():
        list_entries(notes, group_by="tags", output="stats")


def test_repeated_add_keeps_relation_id_and_merges_attributes(notes):
    first = notes.add_relation("a", "b", "BLOCKS", weight=0.5, metadata={"why": "x"})
    assert (
        notes.add_relation("a", "b", "blocks", valid_at="2026-03-05")["relation_id"] == first["relation_id"]
    )
    [relation] = notes.call("relations", action="get", entry_id=notes.get_id("b"), direction="incoming")[
        "relations"
    ]
    assert (relation["weight"], relation["metadata"], relation["valid_at"], relation["invalid_at"]) == (
        0.5,
        {"why": "x"},
        "2026-03-05T00:00:00Z",
        None,
    )
    assert (
        notes.call("relations", action="get", entry_id=notes.get_id("b"), direction="outgoing")["count"] == 0
    )
    with assert_error(message_contains="invalid_at"):
        notes.add_relation("a", "b", "blocks", invalid_at="2026-03-04")
    removals = [
        notes.call("relations", action="remove", relation_id=relation["id"])["removed"] for _ in range(2)
    ]
    assert (removals, notes.get_links("a")) == ([True, False], set())


def test_relation_endpoints_must_exist_but_may_be_archived_or_equal(notes):
    notes.add_relation("a", "e")
    notes.add_relation("a", "a")
    assert notes.get_links("a") == {("a", "e", "related"), ("a", "a", "related")}
    with assert_error("NOT_FOUND", message_contains="to_id"):
        notes.add_relation("a", "missing")
    with assert_error(message_contains="to_id"):
        notes.call("relations", action="add", from_id="a", relation_type="link")


def test_traverse_returns_nodes_by_depth(notes):
    for source, target in ("ab", "cb", "cd"):
        notes.add_relation(source, target)
    reply = notes.call("relations", action="traverse", entry_id=notes.get_id("a"))
    assert notes.get_names(reply["nodes"]) == ["a", "b", "c"]
    assert [node["depth"] for node in reply["nodes"]] == [0, 1, 2]
    assert reply["edge_count"] == 2
    reply = notes.call("relations", action="traverse", entry_id=notes.get_id("a"), direction="outgoing")
    assert reply["node_count"] == 2


def test_status_reports_healthy_store(notes):
    notes.store.settle()
    status = notes.call("status")
    assert (status["status"], status["tool_count"], status["store_ready"]) == ("ok", 12, True)
    assert status["store"]["entry_count"] >= 5
    assert status["index"] == {
        "pending_events": 0,
        "failed_events": 0,
        "lag_seconds": 0,
        "reindexing_to": None,
    }


def test_pending_candidate_count_is_capped(profile):
    with profile.open_temporary_store() as store:
        store.import_batch(entries=[{"id": f"n{number}", "content": f"{number}"} for number in range(33)])
        pending = {"metadata": {"review_status": "pending"}}
        for source in range(33):
            pairs = [{"from_id": f"n{source}", "to_id": f"n{target}"} | pending for target in range(33)]
            store.import_batch(relations=pairs)
        reply = store.relations("list_candidates", limit=3)
        assert (reply.count, reply.total_count, store.status().pending_candidates) == (3, 1000, 1000)
