"""Deleting candidate pairs from the review queue, and queueing their sentences for the judge again."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from rickhouse.domain.judge_task import JudgeTask
from rickhouse.domain.records import ConditionCheck, Record, RelationChange
from rickhouse.domain.relation import Relation
from rickhouse.domain.timestamps import get_current_time, to_microseconds
from rickhouse.operations.context import Context
from rickhouse.operations.dedup.review_queue import is_valid_candidate
from rickhouse.operations.repository import entry_reads, entry_writes, relation_reads
from rickhouse.operations.repository.visibility import LIVE
from rickhouse.text.sentences import find_sentence


def delete_stale_candidates(context: Context, pending: Sequence[Relation]) -> None:
    records = entry_reads.get_records(
        context, {entry_id for relation in pending for entry_id in (relation.from_id, relation.to_id)}
    )
    stale_candidates = [relation for relation in pending if not is_valid_candidate(relation, records)]
    requeue_sentences(context, stale_candidates, records)
    # A failed condition means that the candidate was decided or requeued concurrently, so it is not retried.
    entry_writes.commit_transactions(
        context,
        [
            [
                RelationChange(relation, None),
                *(
                    ConditionCheck(records[entry_id])
                    for entry_id in {relation.from_id, relation.to_id} & records.keys()
                ),
            ]
            for relation in stale_candidates
        ],
    )


def delete_candidates(
    context: Context, ids: Collection[str], should_delete: Callable[[Relation], bool]
) -> None:
    """Delete the unconfirmed candidates of the entries `ids` for which `should_delete` is true."""
    relations_by_id = {
        relation.id: relation
        for relations in relation_reads.get_relations_by_entry(context, ids).values()
        for relation in relations
    }
    candidates = [
        relation
        for relation in relations_by_id.values()
        if relation.is_automatic
        and relation.is_pending
        and not relation.is_confirmed
        and should_delete(relation)
    ]
    entry_writes.commit_transactions(context, [[RelationChange(relation, None)] for relation in candidates])


def requeue_sentences(
    context: Context, removed_relations: Iterable[Relation], records: Mapping[str, Record]
) -> None:
    """Queue a judge task for each sentence of `removed_relations`, which may have masked other conflicts."""
    version_by_sentence = {
        (entry_id, key): records[entry_id].entry.version
        for relation in removed_relations
        for entry_id in (relation.from_id, relation.to_id)
        if entry_id in records
        and (key := relation.get_sentence_key(entry_id))
        and LIVE.is_visible(records[entry_id].entry)
        and find_sentence(records[entry_id].entry.content, key)
    }
    context.backend.task_queue.put(
        [
            JudgeTask(entry_id, to_microseconds(get_current_time()), version, sentence=key)
            for (entry_id, key), version in version_by_sentence.items()
        ]
    )
