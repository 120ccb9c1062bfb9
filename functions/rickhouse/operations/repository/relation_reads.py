"""All reads of relations. A relation is visible only if both its endpoints are in the caller's scope."""

from collections.abc import Collection, Iterable, Iterator
from itertools import batched, chain, islice, takewhile

from more_itertools import ilen

from rickhouse.domain.index_queries import ListQuery
from rickhouse.domain.limits import MAX_CANDIDATE_COUNT
from rickhouse.domain.query_time import get_query_time
from rickhouse.domain.relation import Relation
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads
from rickhouse.operations.repository.visibility import LIVE

_SCOPE_CHECK_BATCH_SIZE = 100
_INDEX_CHECK_BATCH_SIZE = 5000


def get_relations_by_id(context: Context, relation_ids: Collection[str]) -> dict[str, Relation]:
    relations = context.backend.store.get_relations_by_id(relation_ids).values()
    return {relation.id: relation for relation in _filter_visible(context, relations)}


def get_relations_by_entry(context: Context, ids: Collection[str]) -> dict[str, list[Relation]]:
    """Return the incoming and outgoing relations of each entry in `ids`."""
    relations_by_entry = context.backend.store.get_relations_by_entry(ids)
    if not context.caller.scope.is_limited:
        return relations_by_entry
    visible_ids = {
        relation.id for relation in _filter_visible(context, chain.from_iterable(relations_by_entry.values()))
    }
    return {
        id_: [relation for relation in relations if relation.id in visible_ids]
        for id_, relations in relations_by_entry.items()
    }


def get_live_links(context: Context, ids: Collection[str]) -> list[Relation]:
    """Return the unexpired links of `ids` whose endpoints are both live, without duplicates.

    The index checks the endpoints' status and scope, so no entry is read.
    """
    now = get_query_time()
    relations = chain.from_iterable(context.backend.store.get_relations_by_entry(ids).values())
    links = {relation.id: relation for relation in relations if relation.is_valid_at(now)}.values()
    endpoint_ids = {id_ for link in links for id_ in (link.from_id, link.to_id)}
    live_ids = set()
    for batch in batched(endpoint_ids, _INDEX_CHECK_BATCH_SIZE, strict=False):
        [page] = entry_reads.list_ids(context, [ListQuery(LIVE.to_filter().with_ids(batch), len(batch))])
        live_ids |= set(page.ids)
    return [link for link in links if {link.from_id, link.to_id} <= live_ids]


def get_marker_relations(context: Context, ids: Collection[str]) -> list[Relation]:
    """Return the relations whose `marked_ids` include one of `ids`."""
    return list(_filter_visible(context, context.backend.store.get_marker_relations(ids)))


def iter_pending_relations(context: Context, *, include_suggestions: bool) -> Iterator[Relation]:
    return _filter_visible(context, _iter_queue(context, include_suggestions=include_suggestions))


def _iter_queue(context: Context, *, include_suggestions: bool) -> Iterator[Relation]:
    """Yield the pending relations of all projects. Link suggestions are last, so they need not be read."""
    relations = context.backend.store.iter_pending_relations()
    return takewhile(lambda relation: include_suggestions or not relation.is_pending_suggestion, relations)


def iter_decided_relations(context: Context) -> Iterator[Relation]:
    return _filter_visible(context, context.backend.store.iter_decided_relations())


def count_pending_relations(context: Context, *, include_suggestions: bool = False) -> int:
    """Count pending relations. For a scoped caller, only the first `MAX_CANDIDATE_COUNT` are examined."""
    if context.caller.scope.is_limited:
        queue = _iter_queue(context, include_suggestions=include_suggestions)
        return ilen(_filter_visible(context, islice(queue, MAX_CANDIDATE_COUNT)))
    store = context.backend.store
    count = store.count_pending_relations()
    if not include_suggestions:
        return count
    return min(count + store.count_pending_relations(suggestions=True), MAX_CANDIDATE_COUNT)


def _filter_visible(context: Context, relations: Iterable[Relation]) -> Iterator[Relation]:
    for batch in batched(relations, _SCOPE_CHECK_BATCH_SIZE, strict=False):
        endpoint_ids = (id_ for relation in batch for id_ in (relation.from_id, relation.to_id))
        readable_ids = entry_reads.filter_readable_ids(context, endpoint_ids)
        yield from (relation for relation in batch if {relation.from_id, relation.to_id} <= readable_ids)
