"""Processing of write events: the asynchronous part of every entry write, on both backends.

`repository/entry_writes.py` commits each entry change together with a `WriteEvent` in the outbox. On AWS a
DynamoDB stream delivers the events to `handle_events`. `process_pending_events` reads them from the outbox
on the embedded backend, and `event_sweep.py` reads the overdue ones on AWS. For each batch, `run_events`:

1. Reads the current records. If one is missing, the entry was erased: its relations and index data are
   deleted.
2. Indexes the other records, in case the indexing after the commit failed.
3. Rebuilds the relations that derive from references in the content (`entries/text_links.py`).
4. Deletes outdated review pairs and rebuilds the links between duplicates (`dedup/duplicate_links.py`).
5. For a small batch, runs the rule-based conflict checks. The NLI model runs later, from the judge's task
   queue (`dedup/judge_runner.py`).
6. Acknowledges the events, which removes them from the outbox.

If a batch fails, `handle_events` bisects it to isolate the failing events.
"""

import logging
from collections.abc import Callable, Sequence
from itertools import chain

from rickhouse.domain.errors import (
    BudgetExceededError,
    RickhouseError,
    UnavailableError,
    WriteContentionError,
    log_failure,
)
from rickhouse.domain.event import WriteEvent
from rickhouse.domain.records import RelationChange
from rickhouse.operations.context import Context
from rickhouse.operations.dedup import duplicate_links, judge_runner, queue_cleanup
from rickhouse.operations.entries import text_links
from rickhouse.operations.repository import entry_reads, entry_writes, indexing, relation_reads, retry, scope

logger = logging.getLogger(__name__)
EVENT_BATCH_SIZE = 250
# A batch up to this size is assumed to come from interactive writes rather than an import.
_MAX_INTERACTIVE_EVENTS = 10


def run_events(context: Context, events: Sequence[WriteEvent]) -> None:
    """Run all steps for `events`, or raise.

    An event holds only an entry id and a write timestamp, and the state is read from the store. Processing is
    therefore idempotent and independent of event order.
    """
    context = scope.make_unscoped_context(context)
    latest_events = {event.entry_id: event for event in sorted(events, key=lambda event: event.tick)}
    records = entry_reads.get_records(context, latest_events)
    if erasures := [event for entry_id, event in latest_events.items() if entry_id not in records]:
        _handle_erasures(context, erasures)
    written_records = list(records.values())
    for generation in context.index_state.generations:
        indexing.index_records(context, generation, written_records, {})
    text_links.update_affected_links(context, written_records)
    duplicate_links.update_dedup_relations(context, written_records)
    if len(latest_events) <= _MAX_INTERACTIVE_EVENTS:
        judge_runner.run_rule_checks(context, events)
    context.backend.outbox.acknowledge_events(list(latest_events.values()))


def _handle_erasures(context: Context, erasures: Sequence[WriteEvent]) -> None:
    """Delete the relations and index data of erased entries, and relink their remaining duplicates."""
    ids_to_relink: set[str] = set()

    @retry.retry_briefly_on_contention
    def delete_relations() -> None:
        by_entry = relation_reads.get_relations_by_entry(context, [event.entry_id for event in erasures])
        relations = {relation.id: relation for relation in chain.from_iterable(by_entry.values())}.values()
        ids_to_relink.update(relation.from_id for relation in relations if relation.is_automatic)
        pending_pairs = [relation for relation in relations if relation.is_pending]
        endpoint_ids = {id_ for pair in pending_pairs for id_ in (pair.from_id, pair.to_id)}
        queue_cleanup.requeue_sentences(
            context, pending_pairs, entry_reads.get_records(context, endpoint_ids)
        )
        entry_writes.commit_all(context, [[RelationChange(relation, None)] for relation in relations])

    delete_relations()
    indexing.purge_erased_entries(context, erasures)
    duplicate_links.rebuild_duplicate_links(context, ids_to_relink)


def handle_events(
    context: Context, events: Sequence[WriteEvent], *, others_succeeded: bool = False
) -> list[WriteEvent]:
    """Run `events` and return those that must be retried. A failing event does not block the others.

    A failure is recorded against its event, unless the budget is exhausted or the cause may be an outage. An
    outage is ruled out once any other event has succeeded, which `others_succeeded` indicates.
    """
    if (error := _try_run_events(context, events)) is None:
        return []
    if isinstance(error, BudgetExceededError):
        return _report_deferred_events(events, error)
    if (
        isinstance(error, UnavailableError)
        and not isinstance(error, WriteContentionError)
        and not others_succeeded
    ):
        if len(events) == 1 or all(_try_run_events(context, [event]) for event in (events[0], events[-1])):
            return _report_deferred_events(events, error)
        others_succeeded = True
    if len(events) > 1:
        halves = events[: len(events) // 2], events[len(events) // 2 :]
        return [
            event
            for half in halves
            for event in handle_events(context, half, others_succeeded=others_succeeded)
        ]
    log_failure(logger, "A write event", error)
    context.backend.outbox.add_failures(events, 1)
    return list(events)


def _try_run_events(context: Context, events: Sequence[WriteEvent]) -> Exception | None:
    """Run `events`, and return the exception if one was raised."""
    try:
        run_events(context, events)
    except Exception as error:
        return error
    return None


def _report_deferred_events(events: Sequence[WriteEvent], error: RickhouseError) -> list[WriteEvent]:
    logger.warning("%d write events are deferred: %s", len(events), error.message)
    return list(events)


def process_pending_events(context: Context, should_continue: Callable[[], bool] = lambda: True) -> bool:
    """Run queued events, and return whether the outbox is empty.

    Stops early if a whole batch fails or `should_continue` returns False.
    """
    while events := context.backend.outbox.list_pending(EVENT_BATCH_SIZE):
        if len(handle_events(context, events)) == len(events) or not should_continue():
            return False
    return True
