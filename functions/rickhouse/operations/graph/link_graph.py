"""The undirected graph of a `Selection`, and the algorithms on it. Importing this module loads networkx."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Self

import networkx as nx

from rickhouse.operations.graph.selection import Pair, Selection, sort_pair

_SEED = 0
# Betweenness visits every node and edge once per source node. Above this total, sources are sampled.
MAX_BETWEENNESS_VISITS = 3_000_000
# The maximum number of two-link paths that link prediction follows.
MAX_PREDICTION_PATHS = 500_000


@dataclass(frozen=True)
class LinkGraph:
    """The chunks of a document are one node, whose id is that of the first chunk."""

    # Has no isolated nodes. Nodes and edges are in sorted order, so that seeded algorithms are deterministic.
    graph: nx.Graph[str]
    node_ids_by_entry: dict[str, str]
    orphan_ids: list[str]

    @classmethod
    def from_selection(cls, selection: Selection) -> Self:
        node_ids = _map_entries_to_nodes(selection)
        edges, linked_ids = set(), set()
        for pair in selection.links | selection.chunk_links:
            first_id, second_id = map(node_ids.get, pair)
            # A link to an entry that was not examined is not an edge, but its other endpoint is no orphan.
            if first_id != second_id:
                linked_ids |= {first_id, second_id}
                if first_id and second_id:
                    edges.add(sort_pair(first_id, second_id))
        graph: nx.Graph[str] = nx.Graph()
        graph.add_edges_from(sorted(edges))
        return cls(graph, node_ids, sorted(set(node_ids.values()) - linked_ids))

    def get_degree(self, node_id: str) -> int:
        return len(self.graph[node_id])

    def compute_betweenness(self) -> tuple[dict[str, float], int]:
        """Return each node's normalized betweenness, and the number of source nodes that were used."""
        visit_count = max(len(self.graph) + self.graph.number_of_edges(), 1)
        source_count = min(MAX_BETWEENNESS_VISITS // visit_count, len(self.graph))
        return nx.betweenness_centrality(self.graph, k=source_count, seed=_SEED), source_count

    def compute_constraint(self) -> dict[str, float]:
        """Return each node's value of Burt's constraint.

        Without SciPy, `nx.constraint` is cubic in a node's degree. This needs one set intersection per edge.
        """
        neighbors = {node_id: set(adjacent) for node_id, adjacent in self.graph.adjacency()}
        shares = {node_id: 1 / len(adjacent) for node_id, adjacent in neighbors.items()}
        sums: dict[str, float] = defaultdict(float)
        for first_id, second_id in self.graph.edges:
            indirect_share = math.fsum(map(shares.__getitem__, neighbors[first_id] & neighbors[second_id]))
            for node_id in (first_id, second_id):
                sums[node_id] += (1 + indirect_share) ** 2
        return {node_id: total * shares[node_id] ** 2 for node_id, total in sums.items()}

    def find_communities(self) -> list[list[str]]:
        """Return the Louvain communities, largest first, each ordered by descending degree."""
        node_ids = list(self.graph)
        # Louvain iterates over sets, whose order differs between processes for strings but not for integers.
        indexed_graph = nx.relabel_nodes(self.graph, {id_: index for index, id_ in enumerate(node_ids)})
        partition = nx.community.louvain_communities(indexed_graph, seed=_SEED)
        communities = (
            sorted((node_ids[index] for index in indexes), key=lambda id_: (-self.get_degree(id_), id_))
            for indexes in partition
        )
        return sorted(communities, key=lambda members: (-len(members), min(members)))

    def predict_links(self, source_id: str | None) -> tuple[dict[Pair, float], int]:
        """Return the Adamic-Adar index of unlinked pairs, and the number of hubs that were skipped.

        `nx.adamic_adar_index` scores every pair. This visits only those with a common neighbor, and skips
        the highest-degree neighbors, which cost the most and contribute the least.
        """
        if source_id is None:
            intermediate_ids = list(self.graph)
        else:
            intermediate_ids = list(self.graph[source_id]) if source_id in self.graph else []
        intermediate_ids.sort(key=lambda id_: (self.get_degree(id_), id_))
        scores: dict[Pair, float] = defaultdict(float)
        path_count = 0
        for index, node_id in enumerate(intermediate_ids):
            degree = self.get_degree(node_id)
            path_count += degree - 1 if source_id else math.comb(degree, 2)
            if path_count > MAX_PREDICTION_PATHS:
                return scores, len(intermediate_ids) - index
            for pair in self._iter_neighbor_pairs(node_id, source_id):
                if not self.graph.has_edge(*pair):
                    scores[pair] += 1 / math.log(degree)
        return scores, 0

    def _iter_neighbor_pairs(self, node_id: str, source_id: str | None) -> Iterator[Pair]:
        if source_id is None:
            return combinations(sorted(self.graph[node_id]), 2)
        return ((source_id, id_) for id_ in self.graph[node_id] if id_ != source_id)


def _map_entries_to_nodes(selection: Selection) -> dict[str, str]:
    """Map each examined entry to the first examined chunk of its document, which is usually itself."""
    documents: nx.Graph[str] = nx.Graph()
    documents.add_nodes_from(selection.ids)
    documents.add_edges_from([pair for pair in selection.chunk_links if all(map(documents.has_node, pair))])
    later_ids = {later_id for _, later_id in selection.chunk_links}
    node_ids: dict[str, str] = {}
    for chunk_ids in nx.connected_components(documents):
        node_ids |= dict.fromkeys(chunk_ids, min(chunk_ids, key=lambda id_: (id_ in later_ids, id_)))
    return node_ids
