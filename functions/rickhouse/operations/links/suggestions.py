"""The `suggest_links` action: lists the suggestions for one entry, or queues those of the store."""

from more_itertools import always_iterable

from rickhouse.domain.index_queries import Filter
from rickhouse.facets import format_project_facet
from rickhouse.messages.link_suggestions import LinkSuggestion
from rickhouse.messages.relations import RelationsReply, RelationsRequest
from rickhouse.operations.context import Context
from rickhouse.operations.links import evidence, ranking, store_scan
from rickhouse.operations.reply_builder import add_markers
from rickhouse.operations.repository import entry_reads, relation_reads
from rickhouse.operations.repository.visibility import LIVE

_DEFAULT_LIMIT = 5


def suggest_links(context: Context, request: RelationsRequest) -> RelationsReply:
    limit = request.limit if "limit" in request.model_fields_set else None
    entry_filter = LIVE.to_filter()
    if request.project is not None:
        entry_filter = entry_filter.with_any_facet(
            *map(format_project_facet, always_iterable(request.project))
        )
    if request.entry_id is None:
        return store_scan.queue_suggestions(context, entry_filter, limit)
    return _list_suggestions(context, request.entry_id, entry_filter, limit or _DEFAULT_LIMIT)


def _list_suggestions(context: Context, entry_id: str, target_filter: Filter, limit: int) -> RelationsReply:
    source = entry_reads.require_record(context, entry_id, include_archived=False).entry
    relations = relation_reads.get_relations_by_entry(context, [entry_id])[entry_id]
    targets, is_truncated = ranking.rank_targets(context, source, relations, target_filter, limit)
    explanations = evidence.build_explanations(context, [(source, target.entry) for target in targets])
    suggestions = [
        LinkSuggestion(
            id=entry.id,
            to_id=entry.id,
            title=entry.title,
            score=score,
            **explanation._asdict(),
            **entry.lifecycle_flags,
        )
        for (entry, score), explanation in zip(targets, explanations, strict=True)
    ]
    add_markers(context, suggestions, None)
    reply = RelationsReply(
        action="suggest_links", entry_id=entry_id, suggestions=suggestions, count=len(suggestions)
    )
    if is_truncated:
        reply.truncated = True
    return reply
