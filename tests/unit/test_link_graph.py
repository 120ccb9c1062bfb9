"""The graph algorithms, compared with networkx's reference implementations."""

import networkx as nx
import pytest

from rickhouse.operations.graph.link_graph import LinkGraph
from rickhouse.operations.graph.selection import Selection, sort_pair


@pytest.fixture(params=range(3))
def link_graph(request):
    graph = nx.relabel_nodes(nx.powerlaw_cluster_graph(30, 3, 0.5, seed=request.param), str)
    return LinkGraph.from_selection(Selection(30, list(graph), {sort_pair(*edge) for edge in graph.edges}))


def test_constraint_matches_networkx(link_graph):
    assert link_graph.compute_constraint() == pytest.approx(nx.constraint(link_graph.graph))


def test_link_prediction_matches_networkx(link_graph):
    scores = nx.adamic_adar_index(link_graph.graph)
    expected = {sort_pair(source, target): score for source, target, score in scores if score}
    assert link_graph.predict_links(None) == (pytest.approx(expected), 0)
