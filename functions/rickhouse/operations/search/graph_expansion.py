"""Graph expansion: extend a search's direct results (the seeds) with the entries linked to them."""

from collections import defaultdict
from itertools import batched

from rickhouse.domain import limits
from rickhouse.domain.index_queries import Hit
from rickhouse.domain.query_time import get_query_time
from rickhouse.messages.search import GraphExpansion, SearchRequest
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads, relation_reads
from rickhouse.operations.repository.visibility import Visibility
from rickhouse.operations.search.ranking import Hop, ScoredHit, Scorer

# Each hop keeps only its best neighbors. Even if they include every seed, a full page of others remains.
MAX_NEIGHBORS_PER_HOP = 2 * limits.MAX_RESULTS
# Each hop expands its best 2 * `limit` parents, but at least this many.
_MIN_PARENT_LIMIT = 100

# Maps a neighbor's id to the hop from its best parent.
HopsById = dict[str, Hop]


def expand_graph(
    context: Context, request: SearchRequest, scorer: Scorer, seeds: list[ScoredHit]
) -> tuple[list[ScoredHit], GraphExpansion]:
    """Return the seeds and the entries within `request.expand_hops` links, best first, and a summary."""
    nodes_by_id = {seed.hit.id: seed for seed in seeds}
    frontier = seed_scores = {seed.hit.id: seed.score for seed in seeds}
    max_parents = max(2 * request.limit, _MIN_PARENT_LIMIT)
    load_neighbors = _search_neighbors if scorer.hybrid else _load_neighbors_by_parent_score
    truncated = False
    for depth in range(1, request.expand_hops + 1):
        hops = _find_best_hops(context, dict(list(frontier.items())[:max_parents]), depth)
        hits, are_hits_truncated = load_neighbors(context, request, scorer, hops)
        truncated |= are_hits_truncated or len(frontier) > max_parents
        neighbors = sorted(
            (scorer.score_neighbor(hit, hops[hit.id]) for hit in hits), key=lambda node: node.sort_key
        )
        for node in neighbors:
            existing_node = nodes_by_id.setdefault(node.hit.id, node)
            if node.score > existing_node.score and existing_node.hop:
                nodes_by_id[node.hit.id] = node
            elif node.score > existing_node.score and scorer.hybrid:
                # A seed also takes the higher score. Otherwise matching directly would lower its rank.
                gain = node.score - existing_node.score
                existing_node.passages = [(score + gain, span) for score, span in existing_node.passages]
                existing_node.score, existing_node.boosted_by = node.score, node.hop
        # A seed is expanded again only if this path scored it higher than its seed score.
        frontier = {
            node.hit.id: node.score for node in neighbors if node.score > seed_scores.get(node.hit.id, -1)
        }
    summary = GraphExpansion(seed_count=len(seeds), expanded_count=len(nodes_by_id) - len(seeds))
    if truncated:
        summary.truncated = True
    return sorted(nodes_by_id.values(), key=lambda node: node.sort_key), summary


def _find_best_hops(context: Context, parents: dict[str, float], depth: int) -> HopsById:
    """Return the hop to each neighbor from its best parent. `parents` maps ids to scores, best first."""
    relations, now = relation_reads.get_relations_by_entry(context, parents), get_query_time()
    hops: HopsById = {}
    for parent_id, score in parents.items():
        for relation in sorted(relations[parent_id], key=lambda relation: (relation.created_at, relation.id)):
            neighbor_id = relation.get_other_id(parent_id)
            if neighbor_id not in hops and neighbor_id != parent_id and relation.is_valid_at(now):
                hops[neighbor_id] = Hop(depth, parent_id, score, relation)
    return hops


def _load_neighbors_by_parent_score(
    context: Context, request: SearchRequest, _: Scorer, hops: HopsById
) -> tuple[list[Hit], bool]:
    """Return the visible neighbors, and whether they were truncated, for vector ranking.

    A neighbor's score depends only on its parent's, so they are read best first until enough are visible.
    """
    visibility = Visibility.from_request(request)
    hits: list[Hit] = []
    sorted_ids = sorted(hops, key=lambda neighbor_id: (-hops[neighbor_id].parent_score, neighbor_id))
    for batch in batched(sorted_ids, MAX_NEIGHBORS_PER_HOP, strict=False):
        if len(hits) >= MAX_NEIGHBORS_PER_HOP:
            return hits, True
        entries = entry_reads.get_entries(context, batch).values()
        hits += [Hit(entry.id, 0.0, entry=entry) for entry in entries if visibility.is_visible(entry)]
    return hits, False


def _search_neighbors(
    context: Context, request: SearchRequest, scorer: Scorer, hops: HopsById
) -> tuple[list[Hit], bool]:
    """Return the neighbors as scored by the index, and whether they were truncated, for hybrid ranking.

    If there are more than `MAX_NEIGHBORS_PER_HOP`, the index selects the best neighbors of each parent.
    """
    groups: dict[str, list[str]] = defaultdict(list)
    exceeds_limit = len(hops) > MAX_NEIGHBORS_PER_HOP
    for neighbor_id, hop in hops.items():
        groups[hop.parent_id if exceeds_limit else ""].append(neighbor_id)
    group_limit = 2 * request.limit if exceeds_limit else len(hops)
    visibility_filter = Visibility.from_request(request).to_filter()
    queries = [
        scorer.build_query(visibility_filter.with_ids(group), min(len(group), group_limit))
        for group in groups.values()
    ]
    hits_by_query = entry_reads.search_nearest(context, queries)
    truncated = any(len(group) > query.limit for group, query in zip(groups.values(), queries, strict=True))
    return [hit for hits in hits_by_query for hit in hits], truncated
