"""Revisions, `history`, `revert` and optimistic concurrency with `expected_version`."""

import json
from concurrent.futures import ThreadPoolExecutor

from rickhouse import ConflictError
from rickhouse.inference.onnx import OnnxEmbedder
from tests.support.profiles import ProjectClient, assert_error, create_scoped_client

NOTE = "\n\n".join(
    f"Step {n} of the runbook checks disk {n}. " + "It then waits for the light. " * 8 for n in range(30)
)


def list_revisions(project_client, name, **arguments):
    return project_client.store.history(project_client.get_id(name), **arguments).revisions


def test_history_lists_every_version_with_differences(project_client):
    project_client.import_entries(a={"content": "Wait 30 seconds.", "metadata": {"n": 1}})
    entry_id = project_client.get_id("a")
    first = project_client.store.get(entry_id)
    second = project_client.store.update(entry_id, content="Wait 60 seconds.")
    project_client.update_entry("a", tags=["slow"], metadata={"n": True}, status="archived")
    newest, middle, _ = revisions = list_revisions(project_client, "a")
    assert [(revision.version, revision.action) for revision in revisions] == [
        (3, "update"),
        (2, "update"),
        (1, "import"),
    ]
    assert (middle.via, bool(middle.by)) == ("python", True)
    assert middle.to_dict()["differences"] == [{"before": "30", "after": "60"}]
    assert {name: change.after for name, change in newest.fields.items()} == {
        "tags": "slow",
        "status": "archived",
        "metadata.n": "true",
    }
    assert project_client.store.get(entry_id, version=1).to_json() == first.to_json()
    assert project_client.store.get(entry_id, as_of=middle.at.isoformat()) == second
    page = list_revisions(project_client, "a", since=middle.at.isoformat(), offset=1)
    assert [revision.version for revision in page] == [2]
    for arguments in ({"version": 4}, {"as_of": "2001-01-01"}):
        with assert_error("NOT_FOUND", message_contains="no version"):
            project_client.store.get(entry_id, **arguments)
    assert project_client.search_names("Wait 30 seconds.", status="any", min_score=0.999) == []


def test_store_history_lists_changes_since_timestamp(project_client):
    project_client.import_entries(a="Otters.", b="Jazz.", c="Tides.")
    since = project_client.update_entry("b", status="archived")["updated_at"]
    project_client.update_entry("a", content="Seals.")
    project_client.import_entries(old={"content": "Dated long ago.", "created_at": "2001-01-01"})
    reply = project_client.call("history", project=project_client.name, since=since)
    assert (project_client.get_names(reply["revisions"]), reply["has_more"]) == (["old", "a", "b"], False)
    assert project_client.call("history", project=project_client.name, since=since, limit=2)["has_more"]
    reply = project_client.call("history", project=project_client.name, status="archived")
    assert project_client.get_names(reply["revisions"]) == ["b", "b"]


def test_revert_creates_new_version(project_client):
    project_client.import_entries(a="Otters hold hands.")
    with assert_error(message_contains="no earlier version"):
        project_client.store.revert(project_client.get_id("a"))
    project_client.update_entry("a", content="Jazz in June.", tags=["music"])
    restored = project_client.store.revert(project_client.get_id("a"))
    assert (restored.version, restored.content, restored.tags) == (3, "Otters hold hands.", [])
    assert project_client.search_names("otters", min_score=0.5) == ["a"]
    assert list_revisions(project_client, "a")[0].action == "revert to 1"
    restored = project_client.store.revert(project_client.get_id("a"), 2, expected_version=3)
    assert restored.content == "Jazz in June."


def test_stale_write_raises_conflict_with_last_writer(project_client):
    project_client.import_entries(a="One.")
    project_client.update_entry("a", content="Two.", expected_version=1)
    stale_arguments = {"content": "Other.", "expected_version": 1}
    for name, arguments in (
        ("update", {"entry_id": project_client.get_id("a")}),
        ("correct", {"wrong_entry_id": project_client.get_id("a")}),
    ):
        with assert_error("CONFLICT", message_contains="version 2") as raised:
            project_client.call(name, **arguments, **stale_arguments)
        assert raised.value.status == 409
        assert raised.value.details["written_by"] == list_revisions(project_client, "a")[0].by
    assert project_client.store.get(project_client.get_id("a")).content == "Two."


def test_concurrent_appends_with_expected_version_lose_no_update(isolated_project):
    isolated_project.import_entries(log="Log")

    def append_line(number):
        while True:
            entry = isolated_project.store.get(isolated_project.get_id("log"))
            try:
                return isolated_project.update_entry(
                    "log", content=f"{entry.content}\n{number}", expected_version=entry.version
                )
            except ConflictError:
                continue

    with ThreadPoolExecutor(20) as pool:
        list(pool.map(append_line, range(20)))
    content = isolated_project.store.get(isolated_project.get_id("log")).content
    assert sorted(map(int, content.split()[1:])) == list(range(20))


def test_update_ignores_null_and_empties_cleared_fields(project_client):
    project_client.import_entries(
        a={"content": "One.", "expires_at": "2099-01-01", "tags": ["t"], "session_id": "s"}
    )
    assert project_client.update_entry("a", content="Two.", expires_at=None, project=None)["expires_at"]
    with assert_error(message_contains="tags is both"):
        project_client.update_entry("a", tags=["x"], clear=["tags"])
    entry = project_client.update_entry("a", clear=["project", "tags", "expires_at", "session_id"])
    assert [entry[name] for name in ("project", "tags", "expires_at", "session_id")] == [None, [], None, None]
    project_client.call("erase", entry_id=project_client.get_id("a"))


def test_edit_stores_and_embeds_only_changed_text(profile, monkeypatch):
    with profile.open_temporary_store() as store:
        store.import_batch(entries=[{"id": "a", "content": NOTE}])
        embedded_passages, embed = [], OnnxEmbedder.embed
        monkeypatch.setattr(
            OnnxEmbedder,
            "embed",
            lambda self, texts, role: embedded_passages.extend(texts) or embed(self, texts, role),
        )
        edited = NOTE.replace("checks disk 17", "feeds the otters")
        store.update("a", content=edited)
        assert ["otters" in passage for passage in embedded_passages] == [True]
        assert "otters" in store.search("otters").results[0].matched_passage
        store.import_batch(entries=[{"id": "b", "content": edited}])
        assert store.find_similar(source_entry_id="a").results[0].score > 0.9999
        [line] = (line for line in store.export() if line["id"] == "a")
        assert len(json.dumps(line["rickhouse"]["revisions"])) < 600


def test_erase_removes_history(project_client):
    project_client.import_entries(a="The password is hunter2.")
    project_client.update_entry("a", content="Gone.")
    project_client.call("erase", entry_id=project_client.get_id("a"))
    project_client.import_entries(a={"content": "Gone.", "version": 2})
    assert [revision.version for revision in list_revisions(project_client, "a")] == [2]


def test_version_from_out_of_scope_project_is_hidden(profile):
    with profile.open_temporary_store() as store:
        project_client = ProjectClient(store)
        project_client.import_entries(a={"content": "Pay is 91,000.", "project": "hr"})
        project_client.update_entry("a", content="Pay is private.", project="web")
        scoped_client = create_scoped_client(store, "web")
        with assert_error("NOT_FOUND"):
            scoped_client.revert(project_client.get_id("a"), 1)
        replies = [
            scoped_client.call("history"),
            scoped_client.call("history", entry_id=project_client.get_id("a")),
            *scoped_client.export(),
        ]
        assert "91,000" not in json.dumps(replies)
        assert '"hr"' not in json.dumps(replies)
