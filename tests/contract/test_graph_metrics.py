"""`relations(action="metrics")`."""

import pytest

from rickhouse.operations.graph import broken_links, link_graph, metrics, selection
from tests.support.profiles import assert_error, create_scoped_client

METRICS = ("bridges", "communities", "constraint", "link_prediction", "orphans", "broken_links")


def get_metric(client, metric, **arguments):
    return client.call("relations", action="metrics", metric=metric, **({"project": client.name} | arguments))


def get_result_names(client, metric, **arguments):
    return client.get_names(get_metric(client, metric, **arguments)["results"])


def import_graph(client, *edges, isolated=""):
    """Import one entry for each letter, each newer than the previous letter's, and link the pairs `edges`."""
    names = sorted({*"".join(edges), *isolated})
    client.import_entries(
        **{
            name: {"content": f"# Note {name}", "created_at": f"2024-01-{day:02}"}
            for day, name in enumerate(names, 1)
        }
    )
    for source, target in edges:
        client.add_relation(source, target)


def test_metrics_of_two_triangles_with_a_bridge(project_client):
    import_graph(project_client, "ab", "bc", "ca", "cd", "de", "ef", "fd", isolated="z")
    get_id = project_client.get_id
    reply = get_metric(project_client, "bridges", limit=2)
    assert reply.pop("computed_at")
    assert reply == {
        "action": "metrics", "metric": "bridges", "scope": "global", "node_count": 6, "edge_count": 7,
        "total_entries": 7, "graph_node_count": 6, "orphan_rate": 0.142857, "count": 2, "total_count": 6,
        "cache_hit": False,
        "results": [{"id": get_id(name), "title": f"# Note {name}", "score": 0.6} for name in "cd"],
    }  # fmt: skip
    communities = get_metric(project_client, "communities")["results"]
    assert [community["members"] for community in communities] == [
        list(map(get_id, names)) for names in ("cab", "def")
    ]
    assert get_result_names(project_client, "constraint") == list("cdabef")
    assert get_result_names(project_client, "constraint", offset=1, limit=2) == list("da")
    assert get_result_names(project_client, "orphans") == ["z"]
    predictions = get_metric(project_client, "link_prediction", entry_id=get_id("d"))["results"]
    assert [(link["source"], link["target"], link["score"]) for link in predictions] == [
        (get_id("d"), get_id(name), 0.910239) for name in "ab"
    ]
    ego_reply = get_metric(project_client, "bridges", scope="ego", entry_id=get_id("a"))
    assert (ego_reply["node_count"], ego_reply["edge_count"]) == (4, 4)


@pytest.mark.parametrize("metric", METRICS)
def test_empty_selection_has_no_results(project_client, metric):
    reply = get_metric(project_client, metric)
    assert (reply["results"], reply["total_entries"], "truncated" in reply) == ([], 0, False)


def test_default_limit_is_10_and_50_for_orphans(project_client):
    import_graph(project_client, *(f"a{name}" for name in "bcdefg"), isolated="hijklmnopqr")
    predictions = get_metric(project_client, "link_prediction")
    assert (predictions["count"], predictions["total_count"]) == (10, 15)
    assert get_metric(project_client, "orphans")["count"] == 11


def test_only_current_links_between_live_entries_count(project_client):
    import_graph(project_client, "ab", "cc", isolated="defg")
    assert get_result_names(project_client, "orphans") == list("cdefg")
    project_client.update_entry("b", status="archived")
    project_client.add_relation("d", "e", invalid_at="2020-01-01")
    candidate = {"from_id": project_client.get_id("f"), "to_id": project_client.get_id("g")}
    project_client.call("import", relations=[candidate | {"metadata": {"review_status": "pending"}}])
    project_client.import_entries(x="The same text.", y="The same text.")
    project_client.store.settle(judge=False)
    assert project_client.get_links("x")
    assert get_result_names(project_client, "orphans") == list("acdefgxy")


def test_link_to_an_entry_outside_the_filters_prevents_an_orphan(project_client):
    import_graph(project_client, "ac", isolated="bd")
    project_client.update_entry("d", tags=["kept"])
    reply = get_metric(project_client, "orphans", date_from="2024-01-03")
    assert (project_client.get_names(reply["results"]), reply["edge_count"]) == (["d"], 0)
    assert get_result_names(project_client, "orphans", tags=["kept"]) == ["d"]
    assert get_result_names(project_client, "orphans", date_to="2024-01-02") == ["b"]


def test_chunks_of_a_document_are_one_node(project_client):
    import_graph(project_client, isolated="abcd")
    for chunk in "ac":
        project_client.add_relation("b", chunk, "chunk")
    assert get_result_names(project_client, "orphans") == ["b", "d"]
    project_client.add_relation("c", "d")
    assert get_result_names(project_client, "bridges") == ["b", "d"]


def test_broken_links_have_their_target_and_line(project_client):
    content = (
        "# Index\n`[[Pager]]` and Pager are not links.\n%% A\ncomment %%\n\n"
        "See [[Rota]], [[Index#Top]], ![[plan.png]], [a file](plan.pdf), [a directory](../docs/),\n"
        "[[1]](https://example.com), [[Pager|the pager]] and\n[setup](set%20up.md#start)."
    )
    metadata = {"path": "docs/index.md", "owner": "[[Nobody]]"}
    project_client.import_entries(index={"content": content, "metadata": metadata}, rota="# Rota")
    project_client.update_entry("rota", status="archived")
    links = get_metric(project_client, "broken_links")["results"]
    assert project_client.get_names(links) == ["index", "index"]
    assert [(link["target"], link["line"]) for link in links] == [("Pager", 7), ("set up.md", 8)]


def test_invalid_arguments_name_the_field(project_client):
    with assert_error(message_contains="metric"):
        project_client.call("relations", action="metrics")
    with assert_error(message_contains="entry_id"):
        get_metric(project_client, "bridges", scope="ego")
    with assert_error("NOT_FOUND"):
        get_metric(project_client, "bridges", scope="ego", entry_id=project_client.get_id("missing"))


def test_unreadable_entries_do_not_change_any_reply(isolated_project):
    client = isolated_project
    import_graph(client, "ab", "bc", isolated="d")
    client.update_entry("d", content="See [[Salaries]].")
    scoped_store = create_scoped_client(client.store, client.name, "", role="read")

    def get_replies():
        return [
            scoped_store.call("relations", action="metrics", metric=metric, **arguments) | {"computed_at": 0}
            for metric in METRICS
            for arguments in ({}, {"scope": "ego", "entry_id": client.get_id("a")})
        ]

    expected = get_replies()
    client.import_entries(secret={"content": "# Salaries\n[[Missing]]", "project": "hr"})
    for name in "acd":
        client.add_relation(name, "secret")
    client.store.settle(judge=False)
    assert get_replies() == expected
    with assert_error("NOT_FOUND"):
        scoped_store.relations("metrics", metric="orphans", scope="ego", entry_id=client.get_id("secret"))


def test_each_bound_is_reported_and_creates_no_orphan(isolated_project, monkeypatch):
    client = isolated_project
    import_graph(client, "ab", "ac", "ad", "ae", isolated="f")
    client.import_entries(g="# Note g")
    client.add_relation("a", "g", "chunk")
    cases = [
        (selection, "MAX_ENTRIES", 3, "orphans", "newest 3 of 7 entries"),
        (link_graph, "MAX_BETWEENNESS_VISITS", 20, "bridges", "a sample of 2 entries"),
        (link_graph, "MAX_PREDICTION_PATHS", 5, "link_prediction", "most linked"),
        (metrics, "MAX_LISTED_MEMBERS", 2, "communities", "At most 2 members"),
        (broken_links, "MAX_CHARACTERS", 0, "broken_links", "newest 0 of 7 entries"),
        (selection, "MAX_LINKS", 0, "constraint", "newest 0 of 7 entries"),
    ]
    for module, name, value, metric, expected_message in cases:
        with monkeypatch.context() as patch:
            patch.setattr(module, name, value)
            reply = get_metric(client, metric)
        assert reply["truncated"], name
        assert expected_message in reply["message"]

    monkeypatch.setattr(selection, "MAX_ENTRIES", 3)
    assert get_result_names(client, "orphans") == ["f"]
    reply = get_metric(client, "orphans", scope="ego", entry_id=client.get_id("a"))
    assert (reply["results"], reply["truncated"], reply["node_count"]) == ([], True, 3)
