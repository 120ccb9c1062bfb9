"""`as_of` answers from the store as it was: its text, fields, links and markers."""

import random
import time
from datetime import timedelta

import pytest

from rickhouse.domain.timestamps import get_current_time
from rickhouse.operations.snapshot import index as snapshot_index
from tests.contract.test_markers import FILLER, QUERY, store_texts
from tests.contract.test_review import RETENTION_30, RETENTION_90
from tests.support.profiles import assert_error, create_scoped_client

TOPICS = ("ferry", "invoice", "kernel", "orchard", "telescope", "violin", "glacier", "bakery")


def get_timestamp():
    return get_current_time().isoformat()


def search_contents(client, query, **arguments):
    results = client.search(query, output_mode="full", **arguments)["results"]
    return [result["entry"]["content"] for result in results]


def split_scores(value):
    """Return `value` without its scores, and the scores in order."""
    scores = [result.pop("score") for result in value.get("results", [])]
    return value, scores


def apply_random_write(client, generator, names):
    content = " ".join(generator.sample(TOPICS, 3)) + f" note {generator.getrandbits(32):x}"
    content = generator.choice([content, content, f"{FILLER}\n\n{content}"])
    tags = generator.sample(["red", "green", "blue/dark"], generator.randrange(3))
    action = generator.choice(["create", "content", "content", "fields", "status", "link"])
    if action == "create" or len(names) < 5:
        names.append(f"entry{len(names)}")
        client.import_entries(**{names[-1]: {"content": content, "tags": tags}})
    elif action == "link":
        client.add_relation(*generator.sample(names, 2))
    else:
        fields = {
            "content": {"content": content},
            "fields": {"tags": tags or ["red"], "project": generator.choice([client.name, "other"])},
            "status": {"status": generator.choice(["active", "archived", "pending_review"])},
        }
        client.update_entry(generator.choice(names), **fields[action])


@pytest.mark.parametrize("seed", [1, 2])
def test_random_history_matches_recorded_snapshots(isolated_project, seed):
    client, generator, names = isolated_project, random.Random(seed), []
    search = {"query": "the ferry and the violin", "ranking": "semantic", "limit": 4}
    requests = [
        ("list", {"output_mode": "full", "status": "any"}),
        ("list", {"output_mode": "review"}),
        *(("list", {"limit": 2, "offset": offset, "output_mode": "ids"}) for offset in (0, 1, 4, 7, 50)),
        ("list", {"project": client.name, "tags": ["red"]}),
        ("list", {"tag_prefix": "blue"}),
        ("list", {"group_by": "tags"}),
        ("list", {"group_by": "project"}),
        ("list", {"output": "stats", "status": "any"}),
        ("list", {"structural": ["orphans"]}),
        ("search", search | {"output_mode": "full"}),
        ("search", search | {"project": client.name, "include_archived": True}),
        ("search", search | {"output_mode": "ids", "expand_graph": True, "limit": 50}),
    ]
    snapshots = {}
    for _ in range(5):
        for _ in range(8):
            apply_random_write(client, generator, names)
        snapshots[get_timestamp()] = [client.call(name, **arguments) for name, arguments in requests]
    for as_of, replies in snapshots.items():
        for (name, arguments), recorded in zip(requests, replies, strict=True):
            actual, actual_scores = split_scores(client.call(name, **arguments, as_of=as_of))
            expected, expected_scores = split_scores(recorded)
            assert actual == expected, (name, arguments)
            assert actual_scores == pytest.approx(expected_scores, abs=0.01)


def test_hybrid_finds_term_that_only_old_version_has(isolated_project):
    client = isolated_project
    client.import_entries(
        runbook=f"{FILLER}\n\nRestart the gateway after ERR_4012.", other="Restart it after ERR_4013."
    )
    [expected] = client.search("ERR_4012", ranking="hybrid", limit=1)["results"]
    as_of = get_timestamp()
    client.update_entry("runbook", content=f"{FILLER}\n\nThe gateway restarts itself.")
    [result] = client.search("ERR_4012", ranking="hybrid", limit=1, as_of=as_of)["results"]
    assert result["score"] == pytest.approx(expected["score"], abs=0.05)
    assert result["matched_passage"] == expected["matched_passage"]
    best_result = client.search("ERR_4012", output_mode="passages", as_of=as_of)["results"][0]
    assert best_result["entry"]["version"] == 1
    assert any("ERR_4012" in passage["text"] for passage in best_result["passages"])


def test_conflict_is_marked_from_second_statement_until_decision(project_client):
    store = project_client.store
    [old_id] = store_texts(project_client, RETENTION_30)
    before_conflict = get_timestamp()
    new_id = project_client.store_entry(RETENTION_90)["entry_id"]
    before_decision = store.history(new_id).revisions[0].at.isoformat()
    [pair] = project_client.list_candidates().values()
    project_client.call(
        "relations", action="resolve_candidate", relation_id=pair["id"], decision="supersedes"
    )

    [result] = project_client.search(QUERY, as_of=before_conflict)["results"]
    assert result["entry"].keys().isdisjoint({"disputed_by", "superseded_by", "archived"})
    results = project_client.search(RETENTION_30, ranking="hybrid", as_of=before_decision)["results"]
    assert [result["entry"]["id"] for result in results] == [new_id, old_id]
    assert results[1]["entry"]["disputed_by"][0]["sentence"] == RETENTION_90
    old_entry = store.get(old_id, as_of=before_decision)
    assert (old_entry.disputed_by[0].entry_id, old_entry.superseded_by) == (new_id, [])
    assert store.get(old_id, as_of=get_timestamp()).superseded_by == [new_id]

    before_undo = get_timestamp()
    project_client.call("relations", action="undo", relation_id=pair["id"])
    assert store.get(old_id, as_of=before_undo).superseded_by == [new_id]


def test_expiry_is_evaluated_at_as_of(project_client):
    project_client.import_entries(notice="The office is closed.")
    # `as_of` must be after the update and before the expiry, however long the update takes.
    for lifetime_seconds in (1, 4, 16, 64):
        expires_at = get_current_time() + timedelta(seconds=lifetime_seconds)
        project_client.update_entry("notice", expires_at=expires_at.isoformat())
        as_of = get_timestamp()
        if get_current_time() < expires_at:
            break
    time.sleep(max((expires_at - get_current_time()).total_seconds(), 0))
    assert project_client.search_names() == []
    [result] = project_client.search("office", as_of=as_of)["results"]
    assert "expired" not in result["entry"]
    assert project_client.search_names(as_of=expires_at.isoformat()) == []


def test_imported_entry_exists_from_import_time(project_client):
    dates = dict.fromkeys(("created_at", "updated_at"), "2020-01-01T00:00:00Z")
    project_client.import_entries(old={"content": "The office is closed."} | dates)
    assert project_client.search_names(as_of="2021-01-01") == []
    with assert_error("NOT_FOUND", message_contains="as_of"):
        project_client.store.get(project_client.get_id("old"), as_of="2021-01-01")
    assert project_client.search_names(as_of=get_timestamp()) == ["old"]


def test_erased_and_redacted_text_is_not_returned(isolated_project):
    client = isolated_project
    client.import_entries(erased="The door code is 4711.", redacted="The password is hunter2-secret.")
    as_of = get_timestamp()
    client.update_entry("redacted", content="The password is in the vault.")
    assert len(search_contents(client, "password", ranking="hybrid", as_of=as_of)) == 2
    client.call("erase", entry_id=client.get_id("erased"))
    client.call("redact", text="hunter2-secret")
    [content] = search_contents(client, "hunter2-secret", ranking="hybrid", as_of=as_of)
    assert content.startswith("The password is")
    assert "hunter2" not in content


def test_scoped_caller_needs_access_to_old_and_current_version(isolated_project):
    client = isolated_project
    client.import_entries(kept="Kept.", moved_out="Moved out.", moved_in={"content": "In.", "project": "hr"})
    client.add_relation("moved_out", "kept", "supersedes")
    client.add_relation("moved_in", "kept", "supersedes")
    as_of = get_timestamp()
    client.update_entry("kept", content="Edited.")
    client.update_entry("moved_out", project="hr")
    client.update_entry("moved_in", project=client.name)
    scoped_store = create_scoped_client(client.store, client.name)
    [result] = scoped_store.search("anything", ranking="hybrid", expand_graph=True, as_of=as_of).results
    assert (result.entry.content_preview, result.entry.superseded_by) == ("Kept.", [])
    assert scoped_store.list(output="stats", as_of=as_of).total_entries == 1


def test_truncation_keeps_likeliest_matches_and_is_reported(isolated_project, monkeypatch):
    monkeypatch.setattr(snapshot_index, "MAX_CHANGED_ENTRIES", 3)
    client = isolated_project
    client.import_entries(**{topic: {"content": f"About the {topic}.", "tags": [topic]} for topic in TOPICS})
    client.add_relation("invoice", "ferry", "supersedes")
    as_of = get_timestamp()
    client.import_entries(**{f"new_{topic}": f"New {topic}." for topic in TOPICS})
    assert "as_of_truncated" not in client.search("ferry", as_of=as_of)
    for topic in TOPICS:
        client.update_entry(topic, status="archived")
    reply = client.search("ferry", ranking="hybrid", limit=2, as_of=as_of)
    assert client.get_names(reply["results"]) == ["invoice", "ferry"]
    assert reply["as_of_truncated"]
    assert "later as_of" in reply["message"]
    reply = client.call("list", tags=["ferry"], as_of=as_of)
    assert (client.get_names(reply["entries"]), reply["as_of_truncated"]) == (["ferry"], True)


def test_as_of_is_validated_and_accepts_extreme_dates(project_client):
    with assert_error(message_contains="as_of"):
        project_client.search("anything", as_of="not a time")
    assert project_client.call("list", as_of="0001-01-02", stale_days=30)["total_count"] == 0
    project_client.import_entries(new="The office is closed.")
    assert project_client.search_names(as_of="7d") == project_client.search_names(as_of="yesterday") == []
    assert project_client.search_names(as_of="today", timezone="Asia/Tokyo") == ["new"]


def test_only_changed_passages_are_embedded_and_only_once(isolated_project, monkeypatch):
    client, context = isolated_project, isolated_project.store.connection.context
    client.import_entries(note=f"{FILLER}\n\n{RETENTION_30}", retagged="The office is closed.")
    as_of = get_timestamp()
    client.update_entry("note", content=f"{FILLER}\n\n{RETENTION_90}")
    client.update_entry("retagged", tags=["red"])
    client.store.settle()
    context.sentence_vectors.clear()
    embedder, passages = context.embedders(context.generation.model), []
    embed = embedder.embed

    def record_passages(texts, role):
        passages.extend(texts if role == "document" else [])
        return embed(texts, role)

    monkeypatch.setattr(embedder, "embed", record_passages)
    for _ in range(2):
        assert client.search_names(QUERY, as_of=as_of) == ["note", "retagged"]
    [passage] = passages
    assert RETENTION_30 in passage
    assert len(passage) < len(FILLER)
