"""The part of the link graph around one entry."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from rickhouse.domain.relation import Relation
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads, relation_reads
from rickhouse.operations.repository.visibility import LIVE

# Each neighbour costs one query on AWS.
MAX_EXPANDED_NEIGHBOURS = 50


def get_neighbour_ids(entry_id: str, relations: Iterable[Relation]) -> set[str]:
    """Return the entries that are linked to `entry_id`, other than the parts of its document."""
    links = (relation for relation in relations if relation.is_link and relation.relation_type != "chunk")
    return {link.get_other_id(entry_id) for link in links} - {entry_id}


def find_sibling_ids(context: Context, entry_id: str, relations: Sequence[Relation]) -> set[str]:
    """Return the other parts of the document of `entry_id`. Its first part has a `chunk` link to each."""
    first_ids = {
        link.from_id for link in relations if link.relation_type == "chunk" and link.to_id == entry_id
    }
    return {
        link.to_id
        for links in relation_reads.get_relations_by_entry(context, first_ids).values()
        for link in links
        if link.relation_type == "chunk"
    }


def compute_adamic_adar(context: Context, neighbour_ids: set[str]) -> dict[str, float]:
    """Return the Adamic-Adar index of each entry that is linked to a live one of `neighbour_ids`."""
    neighbours = entry_reads.get_entries(context, sorted(neighbour_ids)[:MAX_EXPANDED_NEIGHBOURS])
    live_ids = sorted(id_ for id_, entry in neighbours.items() if LIVE.is_visible(entry))
    relations_by_entry = relation_reads.get_relations_by_entry(context, live_ids)
    scores = defaultdict[str, float](float)
    for neighbour_id in live_ids:
        linked_ids = get_neighbour_ids(neighbour_id, relations_by_entry[neighbour_id])
        for linked_id in linked_ids if len(linked_ids) > 1 else ():
            scores[linked_id] += 1 / math.log(len(linked_ids))
    return dict(scores)
