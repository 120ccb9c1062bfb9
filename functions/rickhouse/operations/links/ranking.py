"""Ranks the entries that one entry could link to, with one index request and no embedding.

Candidates are the nearest entries by stored vector, those whose link key equals a phrase of the text, and
those that share neighbours with the entry. No signal uses store-wide statistics such as IDF, so entries
outside the caller's scope do not affect a score.
"""

import heapq
import math
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from more_itertools import unique_everseen

from rickhouse.domain.entry import Entry
from rickhouse.domain.index_queries import SCORE_DECIMALS, Filter, NearestQuery
from rickhouse.domain.relation import Relation
from rickhouse.facets import format_link_facet
from rickhouse.operations.context import Context
from rickhouse.operations.links import mentions, neighbours
from rickhouse.operations.repository import entry_reads
from rickhouse.text.mentions import parse_prose
from rickhouse.text.references import build_name_key

# Below this cosine, similarity alone is no reason for a link.
MIN_SIMILARITY = 0.4
_NEAREST_COUNT, _MENTIONED_COUNT, _GRAPH_COUNT = 20, 50, 10
# OpenSearch accepts 65,536 terms in a filter.
_MAX_PHRASES = 50_000
# The score is the logistic function of a weighted sum. The weights, here and in `mentions.py`, are a rounded
# fit to seed 0 of benchmarks/links.py.
_SIMILARITY_WEIGHT, _NEIGHBOUR_WEIGHT, _TITLE_COVERAGE_WEIGHT, _REVERSE_MENTION_WEIGHT = 3.0, 0.6, 3.8, 1.2
_BIAS = -3.5


class RankedTarget(NamedTuple):
    entry: Entry
    score: float


class Ranking(NamedTuple):
    # By descending score, and then by id.
    targets: list[RankedTarget]
    # True if the entry has more phrases or neighbours than are looked up.
    is_truncated: bool


def rank_targets(
    context: Context,
    source: Entry,
    relations: Sequence[Relation],
    target_filter: Filter,
    limit: int,
    graph_context: Context | None = None,
) -> Ranking:
    """Return the best `limit` targets that match `target_filter`. `relations` are those of `source`.

    Shared neighbours are read through `graph_context`, which may have a narrower scope than `context`.
    """
    embedding = entry_reads.get_embeddings(context, [source.id]).get(source.id)
    if embedding is None:
        # The entry was erased after it was read.
        return Ranking([], is_truncated=False)
    excluded_ids = {source.id, *neighbours.find_sibling_ids(context, source.id, relations)}
    excluded_ids |= {relation.get_other_id(source.id) for relation in relations if _is_settled(relation)}
    target_filter = target_filter.without_ids(excluded_ids)

    neighbour_ids = neighbours.get_neighbour_ids(source.id, relations)
    graph_scores = neighbours.compute_adamic_adar(graph_context or context, neighbour_ids)
    graph_ids = heapq.nsmallest(
        max(limit, _GRAPH_COUNT),
        graph_scores.keys() - excluded_ids,
        key=lambda id_: (-graph_scores[id_], id_),
    )
    prose = parse_prose(source.content)
    phrases = list(islice(unique_everseen(prose.iter_phrases()), _MAX_PHRASES + 1))
    facets = [format_link_facet("answers", build_name_key(phrase)) for phrase in phrases[:_MAX_PHRASES]]

    selections = [(target_filter, max(limit, _NEAREST_COUNT))]
    if facets:
        selections.append((target_filter.with_any_facet(*facets), max(limit, _MENTIONED_COUNT)))
    if graph_ids:
        selections.append((target_filter.with_ids(graph_ids), len(graph_ids)))
    queries = [
        NearestQuery(embedding.whole, "whole", *selection, include_entries=True) for selection in selections
    ]
    hits = {hit.id: hit for hits in entry_reads.search_nearest(context, queries) for hit in hits}
    candidates = entry_reads.load_hit_entries(context, list(hits.values()))

    mention_by_id = mentions.find_mentions(source, (entry for _, entry in candidates))
    targets = []
    for hit, entry in candidates:
        mention, reverse_mention = mention_by_id.get(hit.id), mentions.find_reverse_mention(source, entry)
        if mention or reverse_mention or hit.id in graph_scores or hit.similarity >= MIN_SIMILARITY:
            logit = (
                _BIAS
                + _SIMILARITY_WEIGHT * hit.similarity
                + _NEIGHBOUR_WEIGHT * math.log1p(graph_scores.get(hit.id, 0))
                + _TITLE_COVERAGE_WEIGHT * max(map(prose.compute_coverage, {entry.title, *entry.names}))
                + _REVERSE_MENTION_WEIGHT * bool(reverse_mention)
                + (mention.weight if mention else 0)
            )
            targets.append(RankedTarget(entry, round(1 / (1 + math.exp(-logit)), SCORE_DECIMALS)))
    return Ranking(
        heapq.nsmallest(limit, targets, key=lambda target: (-target.score, target.entry.id)),
        len(phrases) > _MAX_PHRASES or len(neighbour_ids) > neighbours.MAX_EXPANDED_NEIGHBOURS,
    )


def _is_settled(relation: Relation) -> bool:
    """Whether `relation` is a link or a rejected link. A dismissed conflict or duplicate is neither."""
    return relation.is_link or (relation.kind == "link" and relation.decision == "reject")
