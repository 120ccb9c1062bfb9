"""Migration of a store from an earlier format, in steps that resume after an interruption.

The adapters read every released format, so the store stays available during the migration. This module
recomputes only derived data whose rules have changed: facets, terms, automatic duplicate relations, the
vectors of some models and of entries with base64 data, the index of marker relations, the list of
collections, the digests of edited notes, and each entry's earlier writers.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from rickhouse.domain.index_state import FORMAT, IndexState
from rickhouse.domain.judge_task import JudgeTask
from rickhouse.domain.records import Record, RelationChange
from rickhouse.domain.relation import Relation
from rickhouse.domain.visible_text import find_base64_spans
from rickhouse.operations.context import Context
from rickhouse.operations.embed import embed_texts
from rickhouse.operations.entries import text_links
from rickhouse.operations.maintenance.reindex import scan_step_records
from rickhouse.operations.repository import (
    entry_reads,
    entry_versions,
    entry_writes,
    indexing,
    relation_reads,
    retry,
    scope,
)
from rickhouse.operations.repository.duplicates import is_duplicate
from rickhouse.operations.repository.visibility import LIVE
from rickhouse.operations.sync import collections, note_edits
from rickhouse.settings import DEFAULT_MODEL

# The minimum cosine between vectors of one text from the same model and settings on different processors.
_MIN_SAME_MODEL_COSINE = 0.99
_REOPENED_PAIR_SCORE = 0.9


def upgrade_store(context: Context, should_continue: Callable[[], bool] = lambda: True) -> None:
    """Run migration steps until the store has the current format or `should_continue` returns False."""
    metadata_store = context.backend.metadata_store
    while (state := metadata_store.get_index_state()) and state.format < FORMAT and should_continue():
        # If the compare-and-swap fails, another process has completed this step.
        metadata_store.swap_index_state(state, _run_upgrade_step(scope.make_unscoped_context(context), state))


def _run_upgrade_step(context: Context, state: IndexState) -> IndexState:
    """Migrate one page of records, and return the index state with the new cursor and format."""
    records, cursor = scan_step_records(context, state.upgrade_cursor)
    if state.format == 1:
        _upgrade_format_1(context, state, records)
        if cursor is None:
            context.backend.outbox.retry_failed()
    else:
        _upgrade_format_2(context, state, records)
    return state.model_copy(update={"upgrade_cursor": cursor, "format": state.format + (cursor is None)})


def _get_outgoing_relations(context: Context, records: Sequence[Record]) -> list[Relation]:
    relations_by_entry = relation_reads.get_relations_by_entry(
        context, [record.entry.id for record in records]
    )
    return [
        relation
        for id_, relations in relations_by_entry.items()
        for relation in relations
        if relation.from_id == id_
    ]


def _upgrade_format_1(context: Context, state: IndexState, records: Sequence[Record]) -> None:
    for generation in state.generations:
        if generation.model != DEFAULT_MODEL:
            _refresh_vectors(context, generation.model, records)
        indexing.index_records(context, generation, records, {})
    text_links.update_affected_links(context, records)
    outgoing = _get_outgoing_relations(context, records)
    _queue_inexact_duplicates(context, [relation for relation in outgoing if relation.is_copy_link])
    # Format 1 compared only whole entries. Tasks use the record's old tick, so they run after new writes.
    live_records = (record for record in records if LIVE.is_visible(record.entry))
    context.backend.task_queue.put(
        [JudgeTask(record.entry.id, record.tick, record.entry.version) for record in live_records]
    )


def _upgrade_format_2(context: Context, state: IndexState, records: Sequence[Record]) -> None:
    # Format 2 embedded base64 data as text.
    base64_records = [record for record in records if find_base64_spans(record.entry.content)]
    for generation in state.generations:
        if base64_records:
            indexing.recompute_embeddings(context, generation.model, base64_records)
        indexing.index_records(context, generation, records, {})
    collections.infer_collections(context, records)
    note_edits.add_source_digests(context, [record.entry.id for record in records if record.note])
    _add_earlier_writers(context, [record.entry.id for record in records if record.earlier_writers is None])
    # Rewriting these relations unchanged adds them to the store's index of marker relations.
    relations = _get_outgoing_relations(context, records)
    entry_writes.commit_transactions(
        context, [[RelationChange(relation, relation)] for relation in relations if relation.marked_ids]
    )


@retry.retry_on_contention
def _add_earlier_writers(context: Context, entry_ids: Sequence[str]) -> None:
    changes = []
    for record in entry_reads.get_records(context, entry_ids).values():
        writes = (version.written for version in entry_versions.iter_all_versions(context, record))
        hashes = replace(record, earlier_writers=frozenset()).with_earlier_writers(writes).earlier_writers
        changes.append(entry_writes.build_entry_change(context, record, record.entry, earlier_writers=hashes))
    entry_writes.commit_all(context, [[change] for change in changes])


def _queue_inexact_duplicates(context: Context, links: Sequence[Relation]) -> None:
    """Queue for review the format 1 duplicate links whose texts differ in case, spacing or punctuation."""
    endpoint_ids = {id_ for link in links for id_ in (link.from_id, link.to_id)}
    entries = {id_: record.entry for id_, record in entry_reads.get_records(context, endpoint_ids).items()}
    inexact_links = (
        link
        for link in links
        if {link.from_id, link.to_id} <= entries.keys()
        and not is_duplicate(entries[link.from_id], entries[link.to_id])
    )
    pending_fields = {"review_status": "pending", "suggestion_score": _REOPENED_PAIR_SCORE}
    entry_writes.commit_transactions(
        context, [[RelationChange(link, link.model_copy(update=pending_fields))] for link in inexact_links]
    )


def _refresh_vectors(context: Context, model: str, records: Sequence[Record]) -> None:
    """Recompute the vectors of `records` if one sample entry's stored vector is wrong.

    Format 1 could ignore a model's pooling mode, or overflow in int8 inference.
    """
    stored_embeddings = entry_reads.get_embeddings(context, [record.entry.id for record in records], model)
    if not (embedded_records := [record for record in records if record.entry.id in stored_embeddings]):
        return
    # Out-of-vocabulary text has the same vector under any pooling, so sample the entry with the highest ASCII
    # ratio, which every model can tokenize.
    sample = max(
        (record.entry for record in embedded_records),
        key=lambda entry: len(entry.content.encode("ascii", "ignore")) / len(entry.content),
    )
    [recomputed] = embed_texts(context, [sample.content], model=model)
    if recomputed.whole @ stored_embeddings[sample.id].whole < _MIN_SAME_MODEL_COSINE:
        indexing.recompute_embeddings(context, model, embedded_records)
