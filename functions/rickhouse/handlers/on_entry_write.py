"""Processes write events from the entries table's stream, and any remaining ones in a scheduled sweep."""

import time
from dataclasses import replace
from datetime import timedelta
from functools import cache
from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from rickhouse.aws.maintenance import create_maintenance
from rickhouse.domain.errors import BudgetExceededError, UnavailableError
from rickhouse.handlers.lambda_runtime import get_deployed_context, logger, metrics
from rickhouse.operations.context import Context
from rickhouse.operations.dedup.judge_runner import process_tasks
from rickhouse.operations.maintenance.event_sweep import sweep_events
from rickhouse.operations.maintenance.events import handle_events
from rickhouse.operations.maintenance.upgrade import upgrade_store

# Shorter than the schedule's interval, so that sweeps do not overlap.
_SWEEP_TIMEOUT_SECONDS = 40
# Without further writes, only the sweep of each minute processes the judge's backlog.
_JUDGE_DUTY_CYCLE = _SWEEP_TIMEOUT_SECONDS / 60
# Limits how long conflict detection delays later events of the same shard. The sweep processes the remaining
# tasks.
_JUDGE_TIMEOUT_SECONDS = 15

_get_maintenance = cache(create_maintenance)


@metrics.log_metrics
def handler(event: dict[str, Any], _: LambdaContext) -> dict[str, Any]:
    """Handle a DynamoDB stream batch or a scheduled sweep event."""
    context = get_deployed_context().without_cache()
    if "Records" in event:
        failed_numbers = _process_stream_records(context, event["Records"])
        return {"batchItemFailures": [{"itemIdentifier": number} for number in failed_numbers]}
    _run_sweep(context, timedelta(seconds=event["older_than_seconds"]))
    return {}


def _process_stream_records(context: Context, records: list[dict[str, Any]]) -> list[str]:
    """Process the events for stream `records`. Return the sequence numbers of the records to retry.

    A record contains only an entry id. The event itself is in the outbox, so a redelivery is idempotent.
    """
    entry_ids = {
        record["dynamodb"]["SequenceNumber"]: record["dynamodb"]["Keys"]["pk"]["S"] for record in records
    }
    events = context.backend.outbox.get_pending_events(entry_ids.values())
    failed_ids = {event.entry_id for event in handle_events(context, events)} if events else set()
    metrics.add_metric("WriteEventsRun", "Count", len(events) - len(failed_ids))
    metrics.add_metric("WriteEventsFailed", "Count", len(failed_ids))
    if len(failed_ids) < len(events):
        _run_judge_tasks(context, time.monotonic() + _JUDGE_TIMEOUT_SECONDS)
    return [sequence_number for sequence_number, entry_id in entry_ids.items() if entry_id in failed_ids]


def _run_judge_tasks(context: Context, deadline: float) -> None:
    try:
        process_tasks(context, lambda: time.monotonic() < deadline, duty_cycle=_JUDGE_DUTY_CYCLE)
    except (UnavailableError, BudgetExceededError) as error:
        logger.warning("Conflict detection is deferred to the next sweep: %s", error.message)


def _run_sweep(context: Context, min_age: timedelta) -> None:
    """Process events older than `min_age`, purge erased data, resume an upgrade, and run judge tasks."""
    maintenance = _get_maintenance()
    deadline = time.monotonic() + _SWEEP_TIMEOUT_SECONDS
    # Runs in every sweep, because the previous release's functions can still write during a deployment.
    maintenance.migrate_queues(lambda: time.monotonic() < deadline)
    overdue_backend = maintenance.restrict_to_overdue_events(context.backend, min_age)
    sweep_events(replace(context, backend=overdue_backend), lambda: time.monotonic() < deadline)
    stats = context.backend.outbox.get_stats()
    metrics.add_metric("WriteEventsPending", "Count", stats.pending)
    metrics.add_metric("WriteEventsSetAside", "Count", stats.failed)

    # `context.index_state` would create a missing index state, which only `index_setup` should do.
    index_state = context.backend.metadata_store.get_index_state()
    try:
        # Writing an erased id again replaces its unprocessed erase event, so purge here as well.
        context.backend.store.purge_erased_data()
        if index_state:
            maintenance.expunge_recent_erasures(index_state.generations)
        upgrade_store(context, lambda: time.monotonic() < deadline)
    except (UnavailableError, BudgetExceededError) as error:
        logger.warning("The remaining maintenance is deferred to the next sweep: %s", error.message)
    if index_state:
        _run_judge_tasks(context, deadline)
