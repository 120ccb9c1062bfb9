"""`status`: report the store's health, size and background backlog."""

import math
import time

from rickhouse.domain.errors import UnavailableError
from rickhouse.domain.event import OutboxStats
from rickhouse.domain.index_queries import Filter
from rickhouse.domain.index_state import FORMAT
from rickhouse.domain.limits import MAX_CANDIDATE_COUNT, MAX_TASK_COUNT
from rickhouse.domain.timestamps import get_current_time, to_microseconds
from rickhouse.messages.operation_table import TOOLS
from rickhouse.messages.status import (
    FeedPoll,
    IndexHealth,
    JudgeHealth,
    StatusReply,
    StatusRequest,
    StoreSize,
    describe_failed_events,
)
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads, relation_reads
from rickhouse.operations.sync import note_edits
from rickhouse.version import VERSION

_MAX_HEALTHY_LAG_SECONDS = 300
# The lowest cap on a backlog count, which applies to scoped callers. At this size a count may no longer show
# progress, so the reply adds `backlog_position`.
_LARGE_BACKLOG_SIZE = 1000


def get_status(context: Context, _: StatusRequest) -> StatusReply:
    outbox_stats, reindex_progress = entry_reads.get_outbox_stats(context), context.index_state.reindexing
    oldest_tick = outbox_stats.oldest_pending_tick
    lag_seconds = max(to_microseconds(get_current_time()) - oldest_tick, 0) / 1e6 if oldest_tick else 0.0
    degraded_reasons, entry_count, differing_count = [], None, None
    try:
        entry_count = entry_reads.count_facets(context, Filter(), []).entry_count
        differing_count = note_edits.count_differing_notes(context)
    except UnavailableError as error:
        degraded_reasons.append(error.message)
    if outbox_stats.failed:
        degraded_reasons.append(describe_failed_events(outbox_stats.failed))
    if context.index_state.format < FORMAT:
        degraded_reasons.append(f"The store is being upgraded to format {FORMAT} in the background.")
    if lag_seconds > _MAX_HEALTHY_LAG_SECONDS:
        degraded_reasons.append(f"Write events are {lag_seconds:.0f} seconds behind.")
    reply = StatusReply(
        status="degraded" if degraded_reasons else "ok",
        version=VERSION,
        build_sha="unknown",
        transport=context.transport,
        tool_count=len(TOOLS),
        store=StoreSize(entry_count=entry_count, db_size_bytes=entry_reads.get_size_bytes(context)),
        index=IndexHealth(
            pending_events=outbox_stats.pending,
            failed_events=outbox_stats.failed,
            lag_seconds=round(lag_seconds, 3),
            reindexing_to=reindex_progress.target.model if reindex_progress else None,
        ),
        judge=_get_judge_health(context),
        pending_candidates=relation_reads.count_pending_relations(context),
        differing_notes=differing_count,
        embedding_provider=context.generation.model,
        last_feed_poll=FeedPoll(source_count=0, last_poll_at=None),
        store_ready=True,
        uptime_seconds=int(time.monotonic() - context.started),
        caller=context.caller.name,
        can_write=context.caller.assume_role("write").has_role("write"),
        role=context.caller.role,
        projects=context.caller.scope.projects,
    )
    if degraded_reasons:
        reply.degraded_reasons = degraded_reasons
    if truncated_counts := _list_truncated_counts(context, reply, outbox_stats):
        reply.truncated_counts = truncated_counts
    if max(outbox_stats.pending + outbox_stats.failed, reply.judge.waiting) >= _LARGE_BACKLOG_SIZE:
        reply.backlog_position = _get_backlog_position(context)
    return reply


def _get_judge_health(context: Context) -> JudgeHealth:
    model = None if context.settings.is_judge_off else context.settings.judge
    problem = context.index_state.judge_problem if model else None
    waiting_count = entry_reads.count_judge_tasks(context)
    parked_count = entry_reads.count_judge_tasks(context, parked=True)
    runnable_count = waiting_count + (parked_count if model and not problem else 0)
    # The throughput depends on the entries of all projects.
    seconds_per_task = None if context.caller.scope.is_limited else context.index_state.judge_seconds_per_task
    return JudgeHealth(
        model=model,
        waiting=waiting_count,
        parked=parked_count,
        estimated_seconds=math.ceil(runnable_count * seconds_per_task) if seconds_per_task else None,
        problem=problem and problem[0],
    )


def _list_truncated_counts(context: Context, reply: StatusReply, outbox_stats: OutboxStats) -> list[str]:
    # A scoped caller's counts cover only the head of each queue. They are always listed, because listing them
    # only for a long queue would reveal the activity of other projects.
    is_scoped = context.caller.scope.is_limited
    is_truncated_by_path = {
        "index.pending_events": outbox_stats.is_truncated,
        "index.failed_events": outbox_stats.is_truncated,
        "judge.waiting": is_scoped or reply.judge.waiting >= MAX_TASK_COUNT,
        "judge.parked": is_scoped or reply.judge.parked >= MAX_TASK_COUNT,
        "pending_candidates": is_scoped or reply.pending_candidates >= MAX_CANDIDATE_COUNT,
    }
    return [path for path, is_truncated in is_truncated_by_path.items() if is_truncated]


def _get_backlog_position(context: Context) -> str:
    """Return a string that identifies the next event and judge task, omitting those that are out of scope."""
    positions = [(event.entry_id, f"{event.tick}") for event in context.backend.outbox.list_pending(1)]
    positions += [
        (task.entry_id, f"{task.tick}+{task.done}") for task in context.backend.task_queue.peek_tasks(1)
    ]
    readable_ids = entry_reads.filter_readable_ids(context, (entry_id for entry_id, _ in positions))
    return " ".join(position for entry_id, position in positions if entry_id in readable_ids)
