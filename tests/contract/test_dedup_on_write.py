"""Duplicate relations and review candidates that are created after a write."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.profiles import assert_error

FACT = "The upload limit is 30 megabytes for each file."
COPY = f"{FACT} \r\n"
CHANGED = "The upload limit is 60 megabytes for each file."


def import_dated_entries(project_client, **entries):
    """Import `entries` with `created_at` dates one day apart, in argument order."""
    project_client.import_entries(
        **{
            name: {"content": text, "created_at": f"2026-01-{day:02}"}
            for day, (name, text) in enumerate(entries.items(), 1)
        }
    )


def get_settled_links(project_client, name):
    project_client.store.settle()
    return project_client.get_links(name)


def resolve_only_candidate(project_client, decision):
    [candidate] = project_client.list_candidates().values()
    return project_client.call(
        "relations", action="resolve_candidate", relation_id=candidate["id"], decision=decision
    )


def test_copy_is_linked_only_to_its_original(project_client):
    project_client.import_entries(
        old=FACT,
        unrelated="Jazz in June.",
        other_project={"content": FACT, "project": project_client.get_id("other")},
    )
    project_client.import_entries(new=COPY)
    assert get_settled_links(project_client, "old") == {("new", "old", "duplicate")}
    assert project_client.get_links("other_project") == project_client.get_links("unrelated") == set()
    assert project_client.list_candidates() == {}
    assert project_client.call("get", entry_id=project_client.get_id("new"))["version"] == 1


def test_duplicate_is_detected_when_older_entry_is_imported_last(project_client):
    project_client.import_entries(copy=COPY, changed=CHANGED)
    project_client.store.settle()
    project_client.import_entries(old={"content": FACT, "created_at": "2001-01-01"})
    assert get_settled_links(project_client, "old") == {("copy", "old", "duplicate")}
    assert len(project_client.list_candidates()) == 1


def test_changed_fact_creates_review_candidate(project_client):
    import_dated_entries(project_client, old=FACT, new=CHANGED)
    candidate = project_client.list_candidates()["new", "old"]
    assert (candidate["suggested_action"], candidate["differences"]) == (
        "supersedes",
        [{"before": "30", "after": "60"}],
    )
    assert 0.8 < candidate["suggestion_score"] < 1
    assert project_client.get_links("old") == set()


def test_edit_removes_outdated_dedup_relation(project_client):
    project_client.import_entries(old=FACT, new=COPY)
    assert get_settled_links(project_client, "old")
    project_client.update_entry("old", content=CHANGED)
    assert list(project_client.list_candidates()) == [("new", "old")]
    assert project_client.get_links("old") == set()
    project_client.update_entry("new", content="Jazz in June.")
    assert project_client.list_candidates() == {}
    project_client.update_entry("new", content=CHANGED)
    assert get_settled_links(project_client, "old") == {("new", "old", "duplicate")}


def test_copies_are_relinked_when_original_is_edited_or_erased(project_client):
    project_client.import_entries(a=FACT, b=FACT, c=FACT, d=FACT)
    project_client.store.settle()
    project_client.update_entry("a", content="Jazz in June.")
    assert get_settled_links(project_client, "b") == {("c", "b", "duplicate"), ("d", "b", "duplicate")}
    project_client.call("erase", entry_id=project_client.get_id("b"))
    assert get_settled_links(project_client, "c") == {("d", "c", "duplicate")}


@pytest.mark.parametrize("decision", ["duplicate", "accept", "supersedes", "related", "reject"])
def test_decision_persists_after_later_writes(project_client, decision):
    import_dated_entries(project_client, old=FACT, new=CHANGED)
    reply = resolve_only_candidate(project_client, decision)
    old_entry = project_client.call("get", entry_id=project_client.get_id("old"), include_archived=True)
    assert old_entry["status"] == ("archived" if decision in ("accept", "supersedes") else "active")
    project_client.update_entry("old", tags=["checked"])
    project_client.update_entry("new", content=f"{CHANGED} Jazz is played in June.")
    expected = set() if decision == "reject" else {("new", "old", reply["decision"])}
    assert (project_client.list_candidates(), project_client.get_links("old")) == ({}, expected)
    arguments = {"action": "resolve_candidate", "relation_id": reply["relation_id"]}
    repeated_reply = project_client.call("relations", **arguments, decision=decision)
    assert repeated_reply.items() >= (reply | {"already_decided": True}).items()
    with assert_error():
        project_client.call(
            "relations", **arguments, decision="related" if decision == "reject" else "reject"
        )


def test_removed_duplicate_relation_is_not_recreated(project_client):
    project_client.import_entries(old=FACT, new=COPY)
    project_client.store.settle()
    reply = project_client.call("relations", action="get", entry_id=project_client.get_id("new"))
    [relation] = reply["relations"]
    project_client.call("relations", action="remove", relation_id=relation["id"])
    project_client.update_entry("new", tags=["touched"])
    assert get_settled_links(project_client, "new") == set()


def test_manual_relation_resolves_candidate(project_client):
    import_dated_entries(project_client, old=FACT, new=CHANGED)
    assert project_client.list_candidates()
    project_client.add_relation("new", "old", "supersedes")
    assert project_client.list_candidates() == {}


def test_concurrent_duplicates_are_detected(project_client):
    names = list("abcdef")
    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(lambda name: project_client.import_entries(**{name: FACT}), names))
    project_client.store.settle()
    sources = [source for name in names for source, _, _ in project_client.get_links(name) if source == name]
    assert len(sources) == len(set(sources)) == len(names) - 1


@pytest.mark.slow
def test_duplicate_relation_count_is_linear_in_copy_count(project_client):
    project_client.import_entries(**{f"n{number}": FACT for number in range(300)})
    assert len(get_settled_links(project_client, "n0")) == 299
    assert project_client.get_links("n150") == {("n150", "n0", "duplicate")}
    assert project_client.list_candidates() == {}


def test_out_of_vocabulary_texts_are_duplicates_only_when_equal(project_client):
    project_client.import_entries(a="วันนี้อากาศดีมาก", b="ฐานข้อมูลล่มเมื่อคืน", c="วันนี้อากาศดีมาก", d="🎉", e="🔥")
    assert project_client.list_candidates() == {}
    assert project_client.get_links("a") == {("c", "a", "duplicate")}


def test_case_change_creates_candidate_without_relation(project_client):
    project_client.import_entries(
        old="Delete a branch with git branch -d", new="Delete a branch with git branch -D"
    )
    assert project_client.list_candidates()["new", "old"]["differences"] == [{"before": "-d", "after": "-D"}]
    assert project_client.get_links("old") == set()


@pytest.mark.parametrize("relation_type", ["related", "duplicate"])
@pytest.mark.parametrize("new_content", [CHANGED, "Jazz in June."])
def test_caller_metadata_does_not_set_relation_state(project_client, relation_type, new_content):
    metadata = {"origin": "dedup", "review_status": "pending", "suggestion_score": 1}
    project_client.import_entries(old=FACT, new=new_content)
    project_client.add_relation("new", "old", relation_type, metadata=metadata)
    project_client.update_entry("new", content=f"{new_content} Really.")
    assert get_settled_links(project_client, "old") == {("new", "old", relation_type)}
    reply = project_client.store.relations("get", entry_id=project_client.get_id("old"))
    assert reply.relations[0].metadata == metadata
    with assert_error(message_contains="origin is not an argument"):
        project_client.add_relation("new", "old", origin="dedup")
    line = {"from_id": project_client.get_id("old"), "to_id": project_client.get_id("new"), "origin": "dedup"}
    assert "origin dedup" in project_client.store.import_batch(relations=[line]).relations[0].message
