"""Graph expansion in `search` (`expand_graph` and `expand_hops`)."""

import pytest

SEED = "The ledger database is backed up every night."


@pytest.fixture
def chain(project_client):
    """seed -> one <- two -> three. Only `seed` matches the tag filter of `search_graph`."""
    project_client.import_entries(
        seed={"content": SEED, "tags": ["start"]},
        one="Otters hold hands.",
        two="Jazz in June.",
        three="Red kites.",
    )
    project_client.add_relation("seed", "one", "depends_on")
    project_client.add_relation("two", "one", "citation")
    project_client.add_relation("two", "three")
    return project_client


def search_graph(project_client, **arguments):
    return project_client.search(SEED, tags=["start"], expand_graph=True, output_mode="ids", **arguments)


def test_each_hop_halves_score_and_reports_parent(chain):
    reply = search_graph(chain, expand_hops=2)
    seed, first_hop, second_hop = reply["results"]
    assert seed == {"score": seed["score"], "id": chain.get_id("seed"), "provenance": "search"}
    assert first_hop == {
        "score": pytest.approx(seed["score"] / 2, abs=1e-6),
        "id": chain.get_id("one"),
        "provenance": "graph",
        "depth": 1,
        "parent_id": chain.get_id("seed"),
        "relation_type": "depends_on",
        "direction": "outgoing",
    }
    assert (second_hop["score"], second_hop["depth"]) == (pytest.approx(seed["score"] / 4, abs=1e-6), 2)
    assert (second_hop["parent_id"], second_hop["relation_type"]) == (chain.get_id("one"), "citation")
    assert reply["graph_expansion"] == {"seed_count": 1, "expanded_count": 2}
    assert chain.get_names(search_graph(chain)["results"]) == ["seed", "one"]


@pytest.mark.parametrize("ranking", ["semantic", "hybrid"])
def test_expansion_does_not_traverse_archived_entry(chain, ranking):
    chain.update_entry("one", status="archived")
    assert chain.get_names(search_graph(chain, expand_hops=2, ranking=ranking)["results"]) == ["seed"]
    assert search_graph(chain, expand_hops=2, ranking=ranking, include_archived=True)["count"] == 3


def test_expansion_skips_expired_and_pending_relations(chain):
    chain.add_relation("seed", "two", invalid_at="2020-01-01")
    pending = {"from_id": chain.get_id("seed"), "to_id": chain.get_id("three"), "review_status": "pending"}
    chain.call("import", relations=[pending])
    assert chain.get_names(search_graph(chain)["results"]) == ["seed", "one"]


def test_neighbour_displaces_lower_scoring_seed(chain):
    reply = chain.search(SEED, limit=2, expand_graph=True, min_score=0.3)
    assert chain.get_names(reply["results"]) == ["seed", "one"]


def test_hybrid_ranks_relevant_neighbour_above_irrelevant(chain):
    chain.import_entries(zrestore="Restoring the database from a backup takes an hour.")
    chain.add_relation("seed", "zrestore")
    seed, relevant, irrelevant = search_graph(chain, ranking="hybrid")["results"]
    assert chain.get_names([relevant, irrelevant]) == ["zrestore", "one"]
    assert seed["score"] > relevant["score"] > irrelevant["score"] >= seed["score"] / 2 - 1e-6
    assert relevant["similarity"] > irrelevant["similarity"]


@pytest.mark.slow
def test_truncated_expansion_keeps_best_neighbours(isolated_project):
    neighbour_names = [f"n{number:03}" for number in range(450)]
    # Each neighbour has a separate project, so that duplicate detection does not compare them.
    isolated_project.import_entries(hub={"content": SEED, "tags": ["start"]})
    isolated_project.import_entries(
        **{
            name: {"content": f"Item {name}.", "project": isolated_project.get_id(name)}
            for name in neighbour_names
        }
    )
    isolated_project.update_entry("n449", content="Nightly backups of the ledger go to cold storage.")
    isolated_project.call(
        "import",
        relations=[
            {"from_id": isolated_project.get_id("hub"), "to_id": isolated_project.get_id(name)}
            for name in neighbour_names
        ],
    )
    semantic, hybrid = (
        search_graph(isolated_project, limit=3),
        search_graph(isolated_project, limit=3, ranking="hybrid"),
    )
    assert isolated_project.get_names(semantic["results"]) == ["hub", "n000", "n001"]
    assert isolated_project.get_names(hybrid["results"])[:2] == ["hub", "n449"]
    assert semantic["graph_expansion"]["truncated"] is hybrid["graph_expansion"]["truncated"] is True
