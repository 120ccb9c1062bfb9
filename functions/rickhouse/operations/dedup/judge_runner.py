"""Processing the queue of judge tasks. Writes never wait for it, and it can stop after any sentence batch."""

import logging
import time
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import timedelta

from rickhouse.domain.errors import BudgetExceededError, RickhouseError, UnavailableError, log_failure
from rickhouse.domain.event import WriteEvent
from rickhouse.domain.index_state import FORMAT
from rickhouse.domain.judge_task import JudgeTask
from rickhouse.domain.records import Record
from rickhouse.domain.timestamps import get_current_time, to_microseconds
from rickhouse.operations.context import Context
from rickhouse.operations.dedup import conflict_detector, nli
from rickhouse.operations.dedup.added_sentences import AddedSentenceReader
from rickhouse.operations.repository import entry_reads, scope

logger = logging.getLogger(__name__)
_TASK_BATCH_SIZE = 20
_SENTENCE_BATCH_SIZE = 32
# Longer than a Lambda invocation spends on tasks, so that only a crashed or stalled worker loses its lease.
_LEASE_DURATION = timedelta(seconds=60)
# The minimum duration of a throughput sample, and its weight in the moving average.
_MIN_MEASUREMENT_SECONDS = 5.0
_SAMPLE_WEIGHT = 0.3
# Limits for `run_rule_checks`, which runs in the write event handler.
_MAX_RULE_CHECK_TASKS = 10
_MAX_RULE_CHECK_SENTENCES = 6
_MAX_RULE_CHECK_AGE = timedelta(seconds=30)


def process_tasks(
    context: Context, should_continue: Callable[[], bool] = lambda: True, *, duty_cycle: float = 1.0
) -> bool:
    """Run the queued tasks, newest first, and then the deferred (`parked`) ones if the NLI model loads.

    Return True if no runnable task remains, apart from those that other workers have leased. Return False if
    `should_continue` stops the loop, or if every task in the next batch is waiting for its write event.
    `duty_cycle` is the fraction of time that the caller's schedule runs the judge, for the time estimate.
    """
    task_queue, throughput_meter = context.backend.task_queue, _ThroughputMeter(context, duty_cycle)
    reader = AddedSentenceReader()
    while should_continue():
        context = scope.make_unscoped_context(context)
        tasks = task_queue.peek_tasks(_TASK_BATCH_SIZE, skip_leased=True)
        model = nli.NliModel(context)
        if not tasks:
            tasks = task_queue.peek_tasks(_TASK_BATCH_SIZE, parked=True, skip_leased=True)
            if not tasks or model.is_missing():
                return True
        if not (ready_tasks := _load_ready_tasks(context, tasks)):
            break
        detector = conflict_detector.ConflictDetector(context, model)
        throughput_meter.add_tasks(_run_batch(detector, reader, ready_tasks, should_continue))
    return False


def _run_batch(
    detector: conflict_detector.ConflictDetector,
    reader: AddedSentenceReader,
    ready_tasks: Sequence[tuple[JudgeTask, Record | None]],
    should_continue: Callable[[], bool],
) -> int:
    """Run those of `ready_tasks` that can be leased, and return how many were completed."""
    task_queue = detector.context.backend.task_queue
    records = {task.entry_id: record for task, record in ready_tasks}
    remaining_tasks = deque(task_queue.lease_tasks([task for task, _ in ready_tasks], _LEASE_DURATION))
    completed_tasks: list[JudgeTask] = []
    try:
        while remaining_tasks and should_continue():
            task = remaining_tasks[0]
            if _run_task(detector, reader, task, records[task.entry_id], should_continue):
                completed_tasks.append(task)
            remaining_tasks.popleft()
    finally:
        task_queue.remove(completed_tasks)
        # Release the leases, so that the next worker does not wait for their expiry.
        task_queue.put([task for task in remaining_tasks if task.lease_id])
    return len(completed_tasks)


class _ThroughputMeter:
    """Saves the time per task in the index state, from which `status` estimates the backlog's duration."""

    def __init__(self, context: Context, duty_cycle: float) -> None:
        self._metadata_store, self._duty_cycle = context.backend.metadata_store, duty_cycle
        self._start_time, self._task_count = time.monotonic(), 0

    def add_tasks(self, task_count: int) -> None:
        self._task_count += task_count
        now = time.monotonic()
        if self._task_count and now - self._start_time >= _MIN_MEASUREMENT_SECONDS:
            self._save_sample((now - self._start_time) / self._duty_cycle / self._task_count)
            self._start_time, self._task_count = now, 0

    def _save_sample(self, seconds_per_task: float) -> None:
        state = self._metadata_store.get_index_state()
        # A reindex or an upgrade repeats its current step if the index state changes.
        if state and not state.reindexing and state.format == FORMAT:
            average = state.judge_seconds_per_task or seconds_per_task
            average += _SAMPLE_WEIGHT * (seconds_per_task - average)
            self._metadata_store.swap_index_state(
                state, state.model_copy(update={"judge_seconds_per_task": average})
            )


def run_rule_checks(context: Context, events: Collection[WriteEvent]) -> None:
    """Run small, recent tasks without the NLI model, and remove those that do not need it.

    Tasks older than `events` are skipped, because an earlier call has checked them.
    """
    task_queue = context.backend.task_queue
    min_tick = max(
        min(event.tick for event in events), to_microseconds(get_current_time() - _MAX_RULE_CHECK_AGE)
    )
    # No lease is needed: `process_tasks` skips an entry until its event is acknowledged.
    newest_tasks = task_queue.peek_tasks(_MAX_RULE_CHECK_TASKS, skip_leased=True)
    tasks = [task for task in newest_tasks if task.tick >= min_tick]
    completed_tasks: list[JudgeTask] = []
    reader = AddedSentenceReader()
    for task, record in _load_ready_tasks(context, tasks, running_events=events):
        detector = conflict_detector.ConflictDetector(context, None)
        if (
            record
            and len(sentences := reader.read_sentences(context, task, record)) > _MAX_RULE_CHECK_SENTENCES
        ):
            continue
        try:
            if record:
                detector.detect_conflicts(
                    record.entry, sentences, sentence_count=len(sentences), check_duplicates=not task.sentence
                )
        except RickhouseError:
            # The write events succeeded. `process_tasks` retries the remaining tasks and reports the error.
            break
        if not detector.needs_model:
            completed_tasks.append(task)
    task_queue.remove(completed_tasks)


def _load_ready_tasks(
    context: Context, tasks: Sequence[JudgeTask], running_events: Collection[WriteEvent] = ()
) -> list[tuple[JudgeTask, Record | None]]:
    """Return each task with its record, omitting entries with a pending event outside `running_events`.

    Until that event is processed, a stale link or index could hide the entry's conflicts permanently.
    """
    # Records are read before the outbox, so that the outbox read covers every write that they reflect.
    records = entry_reads.get_records(context, {task.entry_id for task in tasks})
    pending_events = context.backend.outbox.get_pending_events(records)
    blocked_ids = {event.entry_id for event in pending_events if event not in running_events}
    return [(task, records.get(task.entry_id)) for task in tasks if task.entry_id not in blocked_ids]


def _run_task(
    detector: conflict_detector.ConflictDetector,
    reader: AddedSentenceReader,
    task: JudgeTask,
    record: Record | None,
    should_continue: Callable[[], bool],
    *,
    is_retry: bool = False,
) -> bool:
    """Run `task` from its saved offset, and return whether to remove it from the queue."""
    task_queue = detector.context.backend.task_queue
    detector.needs_model = False
    if record is None:
        return True
    try:
        sentences = reader.read_sentences(detector.context, task, record)
        for offset in range(task.done, max(len(sentences), 1), _SENTENCE_BATCH_SIZE):
            if offset > task.done and not should_continue():
                task_queue.put([replace(task, done=offset)])
                break
            is_last = offset + _SENTENCE_BATCH_SIZE >= len(sentences)
            detector.detect_conflicts(
                record.entry,
                sentences[offset : offset + _SENTENCE_BATCH_SIZE],
                sentence_count=len(sentences),
                check_duplicates=is_last and not task.sentence,
            )
        else:
            return True
    except UnavailableError, BudgetExceededError:
        raise
    except Exception as error:
        _check_embedder(detector.context)
        if not is_retry:
            return _run_task(detector, reader, task, record, should_continue, is_retry=True)
        # The task failed twice with a working embedder. Drop it, or it would block every older task.
        log_failure(logger, "Judging an entry", error)
        return True
    finally:
        if detector.needs_model and not task.parked:
            # This replaces any copy that an earlier run deferred, so it must start at the first sentence.
            task_queue.put([replace(task, parked=True, done=0, lease_id=None)])
    return False


def _check_embedder(context: Context) -> None:
    """Raise UnavailableError, which keeps all tasks queued, if the embedder fails (as with a revoked key)."""
    try:
        context.get_dimensions(context.generation.model)
    except RickhouseError as error:
        raise UnavailableError(error.message) from error
