"""Processing of overdue write events in a process that is killed at a timeout, such as a Lambda function.

A killed process cannot record a failure, so each batch is counted as failed before it runs. Events that have
failed then run last and one at a time, which isolates the one that caused the timeout.
"""

import logging
from collections.abc import Callable, Sequence

from more_itertools import constrained_batches

from rickhouse.domain.errors import log_failure
from rickhouse.domain.event import WriteEvent
from rickhouse.operations.context import Context
from rickhouse.operations.maintenance.events import EVENT_BATCH_SIZE, handle_events
from rickhouse.operations.maintenance.reindex import CHARACTERS_PER_STEP
from rickhouse.operations.repository import entry_reads, scope

logger = logging.getLogger(__name__)


def sweep_events(context: Context, should_continue: Callable[[], bool]) -> None:
    """Run pending events until none remains, all listed ones fail or `should_continue` returns False."""
    while events := context.backend.outbox.list_pending(EVENT_BATCH_SIZE):
        total_success_count = success_count = 0
        for batch in _split_into_batches(context, events):
            # A single event has no other in its batch to rule out an outage, so the previous batch does that.
            others_succeeded = len(batch) == 1 and success_count > 0
            success_count = _run_batch(context, batch, others_succeeded=others_succeeded)
            total_success_count += success_count
            if not should_continue():
                return
        if not total_success_count:
            return


def _split_into_batches(context: Context, events: Sequence[WriteEvent]) -> list[Sequence[WriteEvent]]:
    """Batch new events by text length, then add a batch for each failed event, by ascending failure count."""
    new_events = [event for event in events if not event.failure_count]
    failed_events = [event for event in events if event.failure_count]
    failed_events.sort(key=lambda event: event.failure_count)
    text_lengths = _get_text_lengths(context, [event.entry_id for event in new_events])
    batches = constrained_batches(
        new_events,
        CHARACTERS_PER_STEP,
        get_len=lambda event: text_lengths.get(event.entry_id, 0),
        strict=False,
    )
    return [*batches, *([event] for event in failed_events)]


def _get_text_lengths(context: Context, ids: Sequence[str]) -> dict[str, int]:
    """Return the content length by entry id, omitting erased entries."""
    try:
        entries = entry_reads.get_entries(scope.make_unscoped_context(context), ids)
    except Exception as error:
        # Assume the maximum length, so that an unreadable entry fails only its own event.
        log_failure(logger, "Reading the entries of write events", error)
        return dict.fromkeys(ids, CHARACTERS_PER_STEP)
    return {entry_id: len(entry.content) for entry_id, entry in entries.items()}


def _run_batch(context: Context, events: Sequence[WriteEvent], *, others_succeeded: bool) -> int:
    """Run `events` with a provisional failure recorded for each, and return how many succeeded."""
    outbox = context.backend.outbox
    outbox.add_failures(events, 1)
    unfinished_events = handle_events(context, events, others_succeeded=others_succeeded)
    # `handle_events` has recorded the actual failures and removed the successful events.
    outbox.add_failures(unfinished_events, -1)
    return len(events) - len(unfinished_events)
