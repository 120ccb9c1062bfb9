"""The write operations: `store`, `store_batch`, `update`, `correct`, `ingest_doc` and `erase`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.profiles import assert_error

FACT = "Sessions have a 30 minute TTL."


def test_stored_entry_is_immediately_searchable(project_client):
    reply = project_client.store_entry(
        FACT, entry_type="Idea", tags=["A"], session_id="s", expires_at="2099-01-01 10:00+02:00"
    )
    entry = project_client.search(FACT, output_mode="full")["results"][0]["entry"]
    assert (reply["persisted"], reply["dedup_action"], reply["entry_id"]) == (True, "stored", entry["id"])
    assert entry == project_client.call("get", entry_id=entry["id"])
    assert (entry["entry_type"], entry["source"]) == ("idea", "claude-code")
    assert (entry["tags"], entry["version"]) == (["a"], 1)
    assert entry["expires_at"] == "2099-01-01T08:00:00+00:00"


def test_store_skips_only_exact_duplicate(project_client):
    text = f"Sessions of {project_client.name} have a 30 minute TTL."
    first_id = project_client.store_entry(text)["entry_id"]
    duplicate_reply = project_client.store_entry(text)
    assert (duplicate_reply["persisted"], duplicate_reply["dedup_action"], duplicate_reply["entry_id"]) == (
        False,
        "skipped",
        first_id,
    )
    changed_reply = project_client.store_entry(text.replace("a 30", "a 90"))
    assert (changed_reply["persisted"], changed_reply["existing_entry_id"]) == (True, first_id)
    assert (
        changed_reply["differences"]
        == changed_reply["warnings"][0]["differences"]
        == [{"before": "30", "after": "90"}]
    )
    assert project_client.store_entry(text, author="someone else")["persisted"]
    assert project_client.store_entry(text, tags=["new"])["persisted"]
    assert set(project_client.store_entry(text, output_mode="summary")) == {
        "entry_id",
        "persisted",
        "dedup_action",
    }


def test_archived_or_edited_entry_does_not_block_storing_same_content(project_client):
    ids = []
    for change in [{"status": "archived"}] * 5 + [{"content": "Something else."}]:
        ids.append(project_client.store_entry(FACT)["entry_id"])
        project_client.call("update", entry_id=ids[-1], **change)
    assert len(set(ids)) == 6
    assert project_client.store_entry("Something else.")["entry_id"] == ids[-1]


def test_concurrent_duplicate_stores_create_one_entry(project_client):
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: project_client.store_entry(FACT), range(8)))
    assert sum(reply["persisted"] for reply in replies) == len({reply["entry_id"] for reply in replies}) == 1


def test_concurrent_updates_of_different_fields_all_apply(project_client):
    project_client.import_entries(a=FACT)
    changes = [
        {"author": "b"},
        {"tags": ["t"]},
        {"session_id": "s"},
        {"content": "New."},
        {"metadata": {"k": 1}},
    ]
    with ThreadPoolExecutor(5) as pool:
        list(pool.map(lambda change: project_client.update_entry("a", **change), changes))
    entry = project_client.search("New.", output_mode="full")["results"][0]["entry"]
    assert entry["version"] == 6
    assert all(change.items() <= entry.items() for change in changes)


def test_update_re_embeds_restores_and_clears(project_client):
    project_client.import_entries(
        a={"content": FACT, "status": "archived", "expires_at": "2099-01-01", "author": "x"}
    )
    with assert_error("NOT_FOUND"):
        project_client.call("get", entry_id=project_client.get_id("a"))
    entry = project_client.update_entry(
        "a", content="Otters hold hands.", status="active", clear=["expires_at"], author=None
    )
    assert (entry["expires_at"], entry["author"], entry["version"]) == (None, "x", 2)
    assert project_client.search_names("otters", min_score=0.5) == ["a"]


@pytest.mark.parametrize(
    "change", [{}, {"tags": ["ok", "/"]}, {"content": ""}, {"tags": ["kind/x"]}, {"status": "gone"}]
)
def test_rejected_update_changes_nothing(project_client, change):
    entry = project_client.call("get", entry_id=project_client.store_entry(FACT)["entry_id"])
    with assert_error():
        project_client.call("update", entry_id=entry["id"], **change)
    assert project_client.call("get", entry_id=entry["id"]) == entry


def test_batch_items_fail_independently_and_keep_their_fields(project_client):
    valid_item = {
        "content": FACT,
        "author": "a",
        "tags": "One",
        "session_id": "s",
        "verification": "verified",
        "entry_type": "person",
    }
    reply = project_client.call(
        "store_batch",
        project=project_client.name,
        entries=[{"content": 5, "author": "a"}, valid_item, {"content": "x", "author": ""}, "x"],
    )
    assert [result["persisted"] for result in reply["results"]] == [False, True, False, False]
    assert (reply["count"], reply["entry_ids"][0]) == (1, None)
    assert reply["results"][0]["error"]["code"] == "INVALID_PARAMS"
    entry = project_client.call("get", entry_id=reply["entry_ids"][1])
    assert (entry["project"], entry["tags"]) == (project_client.name, ["one"])
    assert (entry["session_id"], entry["verification"]) == ("s", "verified")
    assert project_client.call("store_batch", entries=[]) == {"entry_ids": [], "results": [], "count": 0}


def test_correction_inherits_fields_and_archives_original(project_client):
    project_client.import_entries(
        wrong={
            "content": FACT,
            "tags": ["t"],
            "metadata": {"k": 1},
            "session_id": "s",
            "expires_at": "2099-01-01",
        }
    )
    reply = project_client.call(
        "correct", wrong_entry_id=project_client.get_id("wrong"), content="Sessions have a 90 minute TTL."
    )
    [correction] = (result["entry"] for result in project_client.search(FACT, output_mode="full")["results"])
    assert reply == {
        "correction_entry_id": correction["id"],
        "archived_entry_id": project_client.get_id("wrong"),
    }
    assert (correction["source"], correction["tags"]) == ("manual", ["t"])
    assert (correction["metadata"], correction["session_id"]) == ({"k": 1}, "s")
    assert correction["expires_at"].startswith("2099")
    assert project_client.get_links("wrong") == {(correction["id"], "wrong", "corrects")}
    with assert_error(message_contains="archived"):
        project_client.call("correct", wrong_entry_id=project_client.get_id("wrong"), content="Again.")


def test_related_entries_metadata_creates_relation_once(project_client):
    project_client.import_entries(a="Otters hold hands.", b="Jazz in June.")
    metadata = {"related_entries": [project_client.get_id("b"), project_client.get_id("a"), "unknown", 5]}
    project_client.update_entry("a", metadata=metadata)
    assert project_client.get_links("a") == {("a", "b", "link")}
    relation_id = project_client.add_relation("a", "b", "link")["relation_id"]
    project_client.call("relations", action="remove", relation_id=relation_id)
    project_client.update_entry("a", metadata=metadata | {"more": 1})
    assert project_client.get_links("a") == set()


def test_document_is_chunked_and_reingest_reuses_ids(project_client):
    paragraphs = [
        f"Part {number}. " + f"{word} are the subject here. " * 100
        for number, word in enumerate(["Otters", "Kites", "Tides"])
    ]

    def import_document(parts):
        return project_client.call(
            "ingest_doc",
            text="\n\n".join(parts),
            author="a",
            project=project_client.name,
            external_id="guide",
            doctype="ADR",
        )

    first_reply = import_document(paragraphs)
    chunks = [project_client.call("get", entry_id=id_) for id_ in first_reply["entry_ids"]]
    assert [chunk["content"] for chunk in chunks] == [text.strip() for text in paragraphs]
    assert chunks[1]["metadata"] == {
        "doctype": "adr",
        "external_id": "guide",
        "chunk_index": 1,
        "chunk_total": 3,
    }
    assert chunks[1]["tags"] == ["doctype/adr"]
    reply = project_client.call(
        "relations", action="get", entry_id=first_reply["entry_ids"][0], relation_type="chunk"
    )
    assert reply["count"] == 2
    assert import_document(paragraphs) == first_reply | {"persisted": False, "dedup_action": "skipped"}
    assert import_document(["Only this is left."])["entry_ids"] == first_reply["entry_ids"][:1]
    results = project_client.search("otters")["results"]
    assert [result["entry"]["content_preview"] for result in results] == ["Only this is left."]
    assert import_document(paragraphs)["entry_ids"] == first_reply["entry_ids"]
    assert project_client.search("otters")["count"] == 3


@pytest.mark.parametrize("name", ["a/b c", "50%2F#?&+", "ข้อมูล🎉", "batches"])
def test_special_character_ids_support_get_update_and_erase(project_client, name):
    project_client.import_entries(**{name: FACT})
    assert (
        project_client.update_entry(name, author="b")["id"]
        == project_client.call("get", entry_id=project_client.get_id(name))["id"]
        == project_client.get_id(name)
    )
    assert project_client.call("erase", entry_id=project_client.get_id(name))["erased"]


def test_erase_removes_entry_and_its_relations(project_client):
    project_client.import_entries(
        secret="The password is hunter2.", other="The password is hunter3.", linked="Jazz in June."
    )
    project_client.add_relation("linked", "secret")
    assert project_client.list_candidates()
    project_client.call("erase", entry_id=project_client.get_id("secret"))
    assert project_client.search_names("password", status="any", ranking="hybrid") == ["other", "linked"]
    assert (project_client.get_links("linked"), project_client.list_candidates()) == (set(), {})
    with assert_error("NOT_FOUND"):
        project_client.call("get", entry_id=project_client.get_id("secret"), include_archived=True)
    project_client.import_entries(secret="A fresh start.")
    assert project_client.search_names("A fresh start.")[0] == "secret"
