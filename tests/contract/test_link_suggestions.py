"""`suggest_links`: the suggestions for one entry, and those in the review queue."""

import pytest

from benchmarks.data import load_entries
from rickhouse.domain.errors import ConflictError, NotFoundError
from rickhouse.operations.links import store_scan
from tests.support.profiles import assert_error, create_scoped_client

NOTES = {
    "trip": "# Island trip\n\nBring a warm coat.\nRead the Tide Tables before you leave.",
    "tides": "# Tide Tables\n\nHigh water is fifty minutes later each day.",
    "jazz": "# Jazz night\n\nA quartet plays saxophone standards.",
}


def suggest_links(client, name, **arguments):
    """Return the suggestions for entry `name`, by target name."""
    reply = client.call(
        "relations", action="suggest_links", entry_id=client.get_id(name), project=client.name, **arguments
    )
    return dict(zip(client.get_names(reply["suggestions"]), reply["suggestions"], strict=True))


def queue_suggestions(client, **arguments):
    client.store.settle(judge=False)
    return client.call("relations", action="suggest_links", project=client.name, **arguments)


def resolve_pair(client, pair, decision):
    return client.call("relations", action="resolve_candidate", relation_id=pair["id"], decision=decision)


@pytest.fixture
def queued_pair(project_client):
    project_client.import_entries(**NOTES)
    queue_suggestions(project_client)
    [pair] = project_client.list_candidates().values()
    return pair


def test_mention_is_reported_with_its_line_and_nothing_is_written(project_client):
    project_client.import_entries(**NOTES)
    suggestions = suggest_links(project_client, "trip")
    assert next(iter(suggestions)) == "tides"
    suggestion = suggestions["tides"]
    assert (suggestion["to_id"], suggestion["title"]) == (project_client.get_id("tides"), "# Tide Tables")
    assert suggestion["reason"].startswith("Line 4 mentions “Tide Tables” without a link.")
    assert suggestion["evidence"]["mention"]["text"] == "Read the Tide Tables before you leave."
    assert suggest_links(project_client, "tides")["trip"]["reason"].startswith(
        "Line 4 of the target mentions"
    )
    assert not project_client.list_candidates()
    assert not project_client.get_links("trip")


def test_alias_mention_is_found_beyond_the_nearest_entries(project_client):
    project_client.import_entries(
        trip="Pack a warm coat for the trip, and ask Bosun Bell.",
        pager={
            "content": "Alerts rotate weekly.",
            "metadata": {"title": "Paging", "aliases": ["Bosun Bell"]},
        },
        **{f"coat{index}": f"Winter travellers need thick jackets ({index})." for index in range(25)},
    )
    assert (
        suggest_links(project_client, "trip", limit=20)["pager"]["evidence"]["mention"]["phrase"]
        == "Bosun Bell"
    )
    assert len(suggest_links(project_client, "coat0")) == 5


def test_similar_passages_and_shared_neighbours_are_evidence(project_client):
    project_client.import_entries(
        dogs="Dogs travel free on the outer decks.",
        cats="Cats and other animals travel in a carrier on the outer decks.",
        jazz=NOTES["jazz"],
        index="# Contents",
    )
    for name in ("dogs", "jazz"):
        project_client.add_relation("index", name)
    suggestions = suggest_links(project_client, "dogs")
    assert suggestions.keys() == {"cats", "jazz"}
    assert [passage["text"][:4] for passage in suggestions["cats"]["evidence"]["passages"]] == [
        "Dogs",
        "Cats",
    ]
    assert suggestions["jazz"]["reason"] == "Both are linked to “Contents”."
    project_client.update_entry("index", status="archived")
    assert suggest_links(project_client, "dogs").keys() == {"cats"}


def test_linked_archived_and_sibling_entries_are_excluded(project_client):
    names = ("first", "part2", "part3", "linked", "archived", "unlinked")
    project_client.import_entries(**{name: f"Ferry timetables, {name}." for name in names})
    for name in ("part2", "part3"):
        project_client.add_relation("first", name, "chunk")
    project_client.add_relation("linked", "part2")
    project_client.update_entry("archived", status="archived")
    assert suggest_links(project_client, "part2").keys() == {"unlinked"}
    with assert_error("NOT_FOUND", message_contains="is archived"):
        suggest_links(project_client, "archived")


def test_queueing_is_idempotent_and_creates_no_link(project_client):
    project_client.import_entries(**NOTES)
    reply = queue_suggestions(project_client)
    expected = {"enabled": True, "edges_created": 0, "candidates_queued": 1, "nodes_scanned": 3}
    assert reply.items() >= (expected | {"truncated": False}).items()
    assert queue_suggestions(project_client)["candidates_queued"] == 0
    [pair] = project_client.list_candidates().values()
    assert (pair["kind"], pair["evidence"]["mention"]["phrase"]) == ("link", "Tide Tables")
    assert 0.5 <= pair["suggestion_score"] <= 1
    assert not project_client.get_links("trip")
    assert "disputed_by" not in project_client.call("get", entry_id=pair["to_id"])


@pytest.mark.parametrize(("decision", "link_count"), [("accept", 1), ("reject", 0)])
def test_decided_pair_is_not_suggested_until_undone(project_client, queued_pair, decision, link_count):
    resolve_pair(project_client, queued_pair, decision)
    assert len(project_client.get_links("trip")) == link_count
    assert queue_suggestions(project_client)["candidates_queued"] == 0
    assert "tides" not in suggest_links(project_client, "trip")
    assert "trip" not in suggest_links(project_client, "tides")
    [decided] = project_client.call("relations", action="list_decisions", project=project_client.name)[
        "candidates"
    ]
    assert (decided["decision"], decided["reason"]) == (decision, queued_pair["reason"])
    project_client.call("relations", action="undo", relation_id=queued_pair["id"])
    assert not project_client.get_links("trip")
    assert list(project_client.list_candidates().values()) == [queued_pair]


@pytest.mark.parametrize(
    "make_stale",
    [
        lambda client: client.update_entry("tides", status="archived"),
        lambda client: client.update_entry("tides", project=f"{client.name}-other"),
        lambda client: client.call("erase", entry_id=client.get_id("tides")),
        lambda client: client.add_relation("tides", "trip", "citation"),
        lambda client: client.add_relation("trip", "tides"),
        lambda client: client.add_relation("tides", "trip"),
        lambda client: client.update_entry("trip", content=f"Read [[{client.get_id('tides')}]]."),
    ],
    ids=["archived", "moved", "erased", "cited", "related", "related in reverse", "linked in text"],
)
def test_stale_suggestion_is_deleted(project_client, queued_pair, make_stale):
    make_stale(project_client)
    assert not project_client.list_candidates()
    assert queue_suggestions(project_client)["candidates_queued"] == 0


def test_suggestion_cannot_be_accepted_once_an_entry_is_in_another_project(project_client, queued_pair):
    project_client.store.update(project_client.get_id("tides"), project=f"{project_client.name}-other")
    with pytest.raises((ConflictError, NotFoundError)):
        resolve_pair(project_client, queued_pair, "accept")


def test_suggestions_follow_conflicts_and_neither_block_nor_count_as_them(isolated_project):
    client = isolated_project
    client.import_entries(
        trip="Ask Bosun Bell. The upload limit is 10 files a day.",
        pager={"content": "Alerts rotate weekly.", "metadata": {"aliases": ["Bosun Bell"]}},
        jazz=NOTES["jazz"],
        menu="# Menu\n\nSoup is served on Jazz Night.",
    )
    assert queue_suggestions(client)["candidates_queued"] == 2
    assert client.store.status().pending_candidates == 0
    client.update_entry("pager", content="Alerts rotate weekly. The upload limit is 20 files a day.")
    unscored_duplicate = {"relation_type": "duplicate", "review_status": "pending"}
    client.call(
        "import",
        relations=[{"from_id": client.get_id("menu"), "to_id": client.get_id("trip")} | unscored_duplicate],
    )
    client.store.settle()
    for store in (client.store, create_scoped_client(client.store, client.name)):
        queue = store.relations("list_candidates")
        assert [pair.kind for pair in queue.candidates] == ["conflict", "duplicate", "link", "link"]
        assert queue.candidates[2].suggestion_score >= queue.candidates[3].suggestion_score
        assert store.relations("list_candidates", limit=1).total_count == 4
        assert store.relations("list_candidates", kind="conflict").total_count == 1
        assert store.status().pending_candidates == 2


def test_repeated_requests_resume_the_scan(isolated_project, monkeypatch):
    client = isolated_project
    client.import_entries(
        a="# Menu\n\nSoup is served on Jazz Night. See the Tide Tables.", b=NOTES["jazz"], c=NOTES["tides"]
    )
    monkeypatch.setattr(store_scan, "MAX_SCANNED_ENTRIES", 2)
    replies = [queue_suggestions(client, limit=1) for _ in range(3)]
    assert [reply["candidates_queued"] for reply in replies] == [1, 1, 0]
    assert [reply["truncated"] for reply in replies] == [True, True, False]
    assert sum(reply["nodes_scanned"] for reply in replies) == 3
    monkeypatch.setattr(store_scan, "_TIMEOUT_SECONDS", -1)
    assert [queue_suggestions(client)["truncated"] for _ in range(3)] == [True, True, False]


def test_only_pairs_within_a_project_or_with_a_team_wide_entry_are_queued(profile):
    with profile.open_temporary_store(judge="off") as store:
        store.import_batch(
            entries=[
                {"id": "trip", "content": f"{NOTES['trip']}\nThen go to Jazz Night.", "project": "web"},
                {"id": "tides", "content": NOTES["tides"], "project": "ops"},
                {"id": "jazz", "content": NOTES["jazz"]},
            ]
        )
        assert store.relations("suggest_links", project="ops").candidates_queued == 0
        assert create_scoped_client(store, "web").relations("suggest_links").candidates_queued == 0
        store.relations("suggest_links")
        assert [(pair.from_id, pair.to_id) for pair in store.relations("list_candidates").candidates] == [
            ("trip", "jazz")
        ]


def test_hidden_neighbour_affects_neither_the_score_nor_the_evidence(isolated_project):
    client = isolated_project
    client.import_entries(**NOTES, secret={"content": "# Payroll", "project": "hr"})
    expected = suggest_links(client, "trip")["tides"]
    for name in ("trip", "tides"):
        client.add_relation("secret", name)
    assert suggest_links(client, "trip")["tides"]["score"] > expected["score"]
    scoped_store = create_scoped_client(client.store, client.name)
    reply = scoped_store.call("relations", action="suggest_links", entry_id=client.get_id("trip"))
    assert reply["suggestions"][0] == expected
    queue_suggestions(client)
    [pair] = scoped_store.relations("list_candidates").candidates
    unlinked_scores = {
        item.score
        for name in NOTES
        for item in scoped_store.relations("suggest_links", entry_id=client.get_id(name)).suggestions
    }
    assert pair.suggestion_score in unlinked_scores
    assert "Payroll" not in pair.to_json()


def test_suggestions_and_rejections_survive_export_and_import(profile, isolated_project):
    client = isolated_project
    client.import_entries(**NOTES, menu="# Menu\n\nSoup is served on Jazz Night.")
    queue_suggestions(client)
    rejected, pending = client.list_candidates().values()
    resolve_pair(client, rejected, "reject")
    lines = list(client.store.export())
    assert "Tide Tables" not in str([line["links"] for line in lines])
    with profile.open_temporary_store(judge="off") as store:
        load_entries(store, lines)
        assert store.relations("suggest_links").candidates_queued == 0
        [pair] = store.relations("list_candidates").candidates
        assert (pair.id, pair.reason) == (pending["id"], pending["reason"])
        store.import_batch(relations=[{"from_id": pair.from_id, "to_id": pair.to_id}])
        assert store.relations("get", entry_id=pair.from_id).count == 1
