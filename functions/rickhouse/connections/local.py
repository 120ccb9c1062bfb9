"""The connection to an embedded store. It wires the adapters, and processes write events on a thread."""

import atexit
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from rickhouse.connections.judge_worker import JudgeWorker
from rickhouse.connections.request_gate import RequestGate
from rickhouse.domain.auth import Caller, Scope
from rickhouse.domain.errors import RickhouseError, UnavailableError, translate_errors
from rickhouse.domain.index_state import FORMAT
from rickhouse.domain.message import Message
from rickhouse.embedded.backend import StoreDirectory
from rickhouse.inference.cross_encoder_cache import CrossEncoderCache
from rickhouse.inference.embedder_cache import EmbedderCache
from rickhouse.messages.operation_table import Operation
from rickhouse.messages.request import Request
from rickhouse.messages.status import describe_failed_events
from rickhouse.operations.context import Context
from rickhouse.operations.dispatch import execute, execute_json
from rickhouse.operations.repository import entry_reads
from rickhouse.settings import Settings, get_current_user

# Event processing is debounced so that it does not slow a burst of writes, but for a limited number of
# intervals.
_DEBOUNCE_SECONDS = 0.1
_MAX_DEBOUNCE_INTERVALS = 10
# After this long without a write, checkpoint the index and process events left by other processes.
_IDLE_TIMEOUT_SECONDS = 10.0
# Limits how often `wait_until_idle` counts the queue, which takes time in proportion to its length.
_PROGRESS_INTERVAL_SECONDS = 0.2


class LocalConnection:
    # A single batch already saturates every core.
    max_concurrent_batches = 1

    def __init__(self, settings: Settings, *, read_only: bool = False) -> None:
        self.directory = StoreDirectory(settings.store_directory, read_only=read_only)
        self._wake_event, self._closing = threading.Event(), threading.Event()
        self._has_written = False
        self._drain_lock = threading.Lock()
        caller = Caller(role="read" if read_only else "admin")
        self._gate = RequestGate()
        self._judge_worker = JudgeWorker(lambda: self.context, self.directory.path / "judge.lock", self._gate)
        self.context = Context(
            self.directory.backend,
            settings,
            EmbedderCache(settings),
            CrossEncoderCache(settings),
            caller,
            via=settings.via,
            user=get_current_user(),
            after_write=self._notify_write,
            track_request=self._gate.track_request,
        )
        self._upgrade_format()
        self._event_thread = threading.Thread(
            target=self._run_event_loop, name="rickhouse-events", daemon=True
        )
        if self.directory.backend.outbox.list_pending(1):
            self._wake_event.set()
        self._event_thread.start()
        if settings.judge_in_background and not read_only:
            self._judge_worker.start()
        atexit.register(self.close)

    def execute(self, operation: Operation, request: Request) -> Message:
        return execute(self.context, operation, request)

    def execute_json(self, operation: Operation, arguments: object) -> str:
        return execute_json(self.context, operation, arguments)

    def restrict_scope(self, scope: Scope) -> None:
        self.context = replace(self.context, caller=self.context.caller.restrict_to(scope))

    def wait_until_idle(self, progress: Callable[[int], None] | None, *, judge: bool) -> None:
        """Process all write events and, with `judge`, all judge tasks, on the calling thread."""
        next_report_time = time.monotonic()

        def should_continue() -> bool:
            nonlocal next_report_time
            if progress and time.monotonic() >= next_report_time:
                next_report_time = time.monotonic() + _PROGRESS_INTERVAL_SECONDS
                progress(self.directory.backend.task_queue.count_tasks())
            return True

        # `process_tasks` stops at a task whose write came after the outbox was drained, so repeat both steps.
        while True:
            drained = self._process_outbox(lambda: True)
            with translate_errors("Conflict detection"):
                if not judge or self._judge_worker.process_tasks(should_continue) or not drained:
                    break
        if failed_count := entry_reads.get_outbox_stats(self.context).failed:
            raise UnavailableError(describe_failed_events(failed_count))
        if not drained:
            raise UnavailableError(
                "Some write events could not be processed. See the log for the cause, then retry."
            )

    def warm_up(self) -> None:
        """Load the embedding model and the index, so that a server's first request is not delayed."""
        with suppress(RickhouseError), translate_errors("Warm-up"):
            generation = self.context.without_cache().generation
            self.context.embedders(generation.model)
            self.directory.index.load(generation)

    def close(self) -> None:
        """Stop the workers, process queued write events, and checkpoint the index.

        A connection that has written processes every event. Any other processes one batch, so that it exits
        quickly.
        """
        if self._closing.is_set():
            return
        atexit.unregister(self.close)
        self._judge_worker.close()
        self._closing.set()
        self._wake_event.set()
        self._event_thread.join()
        self._run_maintenance(lambda: self._has_written, checkpoint=True)
        self.directory.close()

    def _upgrade_format(self) -> None:
        index_state = self.directory.backend.metadata_store.get_index_state()
        if index_state and index_state.format < FORMAT:
            from rickhouse.operations.maintenance.upgrade import upgrade_store

            # After a failure the store remains usable, `status` reports the incomplete upgrade, and the next
            # open resumes it.
            with suppress(RickhouseError), translate_errors("Format upgrade"):
                upgrade_store(self.context)

    def _notify_write(self) -> None:
        self._has_written = True
        self._judge_worker.wake()
        self._wake_event.set()

    def _run_event_loop(self) -> None:
        while True:
            was_notified = self._wake_event.wait(_IDLE_TIMEOUT_SECONDS)
            for _ in range(_MAX_DEBOUNCE_INTERVALS):
                self._wake_event.clear()
                if self._closing.wait(_DEBOUNCE_SECONDS):
                    return
                if not self._wake_event.is_set():
                    break
            self._run_maintenance(lambda: not self._closing.is_set(), checkpoint=not was_notified)
            self._judge_worker.release_idle_memory()

    def _run_maintenance(self, should_continue: Callable[[], bool], *, checkpoint: bool) -> None:
        # After a failure the events remain queued, and `status` reports them.
        with suppress(RickhouseError), translate_errors("Maintenance"):
            self._process_outbox(should_continue)
            if checkpoint and (index_state := self.directory.backend.metadata_store.get_index_state()):
                self.directory.index.checkpoint(index_state.current)
                # Compaction takes time in proportion to the store, which a read-only command must not spend.
                if self._has_written:
                    self.directory.database.compact_if_needed()

    def _process_outbox(self, should_continue: Callable[[], bool]) -> bool:
        """Process pending write events. Return whether all of them were processed."""
        with self._drain_lock:
            if not self.directory.backend.outbox.list_pending(1):
                return True
            from rickhouse.operations.maintenance.events import process_pending_events

            # Events complete write requests, so they take priority over the judge as well.
            with self._gate.track_request():
                is_drained = process_pending_events(self.context, should_continue)
            # A task is not runnable until its entry's event has been processed.
            self._judge_worker.wake()
            return is_drained
