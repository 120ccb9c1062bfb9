"""`relations`: adding, reading, removing and traversing relations, and dispatch of the review actions."""

from collections.abc import Callable, Iterable

from rickhouse.domain.errors import NotFoundError
from rickhouse.domain.records import RelationChange
from rickhouse.domain.relation import Relation
from rickhouse.messages.relations import (
    Action,
    Edge,
    Node,
    RelationAttributes,
    RelationsReply,
    RelationsRequest,
)
from rickhouse.operations.context import Context
from rickhouse.operations.graph import metrics, reconcile
from rickhouse.operations.links import suggestions
from rickhouse.operations.reply_builder import load_reply_entries
from rickhouse.operations.repository import entry_reads, entry_writes, relation_reads, retry
from rickhouse.operations.repository.relation_writes import upsert_relations
from rickhouse.operations.review import candidates, decision_history, decisions

MAX_TRAVERSED_NODES = 2000


def handle_relations(context: Context, request: RelationsRequest) -> RelationsReply:
    return _ACTION_HANDLERS[request.action](context, request)


def _add_relation(context: Context, request: RelationsRequest) -> RelationsReply:
    assert request.from_id and request.to_id and request.relation_type  # noqa: PT018
    relation = Relation.from_endpoints(
        request.from_id, request.to_id, request.relation_type, **request.get_attributes()
    )
    if upsert_relations(context, [relation]) == ["failed"]:
        entry_reads.require_record(context, request.from_id, include_archived=True, field="from_id")
        raise NotFoundError(f"to_id: entry {request.to_id} does not exist.", {"to_id": request.to_id})
    echoed_fields = {"from_id", "to_id", "relation_type", *RelationAttributes.model_fields}
    return RelationsReply(relation_id=relation.id, **request.model_dump(include=echoed_fields))


def _filter_links(request: RelationsRequest, entry_id: str, relations: Iterable[Relation]) -> list[Relation]:
    """Return the links of `entry_id` that match the request's type and direction, oldest first."""
    links = (
        relation
        for relation in relations
        if relation.is_link
        and request.relation_type in (None, relation.relation_type)
        and (request.direction != "outgoing" or relation.from_id == entry_id)
        and (request.direction != "incoming" or relation.to_id == entry_id)
    )
    return sorted(links, key=lambda relation: (relation.created_at, relation.id))


def _get_relations(context: Context, request: RelationsRequest) -> RelationsReply:
    assert request.entry_id
    relations = relation_reads.get_relations_by_entry(context, [request.entry_id])[request.entry_id]
    links = _filter_links(request, request.entry_id, relations)
    echoed_fields = request.model_dump(include={"entry_id", "direction", "relation_type"})
    return RelationsReply(**echoed_fields, relations=links, count=len(links))


@retry.retry_on_contention
def _remove_relation(context: Context, request: RelationsRequest) -> RelationsReply:
    assert request.relation_id
    before = relation_reads.get_relations_by_id(context, [request.relation_id]).get(request.relation_id)
    if before is None or not (before.is_link or before.is_pending):
        return RelationsReply(relation_id=request.relation_id, removed=False)
    # Dedup or an import would recreate a deleted relation, so those are stored as rejected instead.
    from_record = entry_reads.get_records(context, [before.from_id]).get(before.from_id)
    needs_tombstone = before.origin != "caller" or (
        from_record and (from_record.upstream or from_record.imported or from_record.entry.source == "import")
    )
    without_attributes = before.model_copy(update=dict.fromkeys(RelationAttributes.model_fields))
    after = without_attributes.with_decision("reject", links=False) if needs_tombstone else None
    entry_writes.commit_all(context, [[RelationChange(before, after)]])
    return RelationsReply(relation_id=request.relation_id, removed=True)


def _traverse_relations(context: Context, request: RelationsRequest) -> RelationsReply:
    """Search breadth-first from `request.entry_id`, up to `request.hops` deep."""
    assert request.entry_id
    root_id = entry_reads.require_record(context, request.entry_id, include_archived=False).entry.id
    depths, edges, truncated = {root_id: 0}, {}, False
    for depth in range(1, request.hops + 1):
        frontier = [node_id for node_id, node_depth in depths.items() if node_depth == depth - 1]
        relations_by_entry = relation_reads.get_relations_by_entry(context, frontier)
        for node_id in frontier:
            for relation in _filter_links(request, node_id, relations_by_entry[node_id]):
                if relation.get_other_id(node_id) in depths or len(depths) < MAX_TRAVERSED_NODES:
                    depths.setdefault(relation.get_other_id(node_id), depth)
                    edges[relation.id] = Edge.model_validate(relation, from_attributes=True)
                else:
                    truncated = True
    nodes = load_reply_entries(
        context,
        depths,
        lambda entry: Node(id=entry.id, depth=depths[entry.id], title=entry.title, **entry.lifecycle_flags),
    )
    reply = RelationsReply(
        **request.model_dump(include={"action", "hops", "direction", "relation_type"}),
        root=root_id,
        nodes=[nodes[node_id] for node_id in depths if node_id in nodes],
        edges=list(edges.values()),
        node_count=len(nodes),
        edge_count=len(edges),
    )
    if truncated:
        reply.truncated = True
    return reply


_ACTION_HANDLERS: dict[Action, Callable[[Context, RelationsRequest], RelationsReply]] = {
    "add": _add_relation,
    "get": _get_relations,
    "remove": _remove_relation,
    "traverse": _traverse_relations,
    "list_candidates": candidates.list_candidates,
    "resolve_candidate": decisions.resolve_candidate,
    "list_decisions": candidates.list_decisions,
    "undo": decision_history.undo_decision,
    "suggest_links": suggestions.suggest_links,
    "metrics": metrics.compute_metric,
    "reconcile": reconcile.reconcile_links,
}
