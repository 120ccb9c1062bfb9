"""Runs judge tasks for an embedded store: on a background thread that yields to requests, or on demand."""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import batched
from pathlib import Path
from typing import Any

from rickhouse.connections.request_gate import RequestGate
from rickhouse.domain.errors import RickhouseError, translate_errors
from rickhouse.domain.index_queries import Hit, NearestQuery
from rickhouse.domain.index_state import Generation
from rickhouse.embedded.locks import create_file_lock
from rickhouse.inference.background import background_checkpoint
from rickhouse.operations.context import Context

logger = logging.getLogger(__name__)
# The delay before each run, so that a burst of writes starts one run, and a short script loads no model.
_START_DELAY_SECONDS = 1.0
_POLL_INTERVAL_SECONDS = 10.0
_UNLOAD_DELAY_SECONDS = 60.0
# A search that arrives during a background index call waits for its queries, which hold the index lock.
_MAX_QUERIES_PER_CALL = 8


class JudgeWorker:
    def __init__(self, get_context: Callable[[], Context], lock_file: Path, gate: RequestGate) -> None:
        self._get_context, self._gate = get_context, gate
        # An inter-process lock, because two processes would otherwise run the same tasks.
        self._lock_file = lock_file
        self._processing_lock = threading.Lock()
        # Held by `process_tasks`, to make a background run release `_processing_lock`.
        self._foreground_lock = threading.Lock()
        self._wake_event, self._closing = threading.Event(), threading.Event()
        # None during a run, and if there was none since memory was last released.
        self._last_run_time: float | None = None

    def start(self) -> None:
        self.wake()
        threading.Thread(target=self._run_loop, name="rickhouse-judge", daemon=True).start()

    def wake(self) -> None:
        """Start a background run. One that is in progress restarts, so that the newest tasks come first."""
        self._wake_event.set()

    def process_tasks(self, should_continue: Callable[[], bool]) -> bool:
        """Process queued tasks on the calling thread, while `should_continue` returns True."""
        # The judge infers one pair at a time, for which more threads cost a second copy of each model.
        single_threaded = background_checkpoint.set(lambda: None)
        with single_threaded, self._foreground_lock, self._processing_lock, create_file_lock(self._lock_file):
            return self._run_tasks(self._get_context(), should_continue)

    def release_idle_memory(self) -> None:
        """Free the NLI model and the sentence vectors if no task has run for `_UNLOAD_DELAY_SECONDS`."""
        last_run_time = self._last_run_time
        if last_run_time is not None and time.monotonic() - last_run_time >= _UNLOAD_DELAY_SECONDS:
            self._last_run_time = None
            context = self._get_context()
            context.sentence_vectors.clear()
            context.cross_encoders.unload(context.settings.judge)

    def close(self) -> None:
        """Stop the worker. Wait for the sentences that are being checked, but not for a model download."""
        self._closing.set()
        self.wake()
        with self._processing_lock:
            pass

    def _run_tasks(self, context: Context, should_continue: Callable[[], bool]) -> bool:
        from rickhouse.operations.dedup import judge_runner

        self._last_run_time = None
        try:
            return judge_runner.process_tasks(context, should_continue)
        finally:
            self._last_run_time = time.monotonic()

    def _is_preempted(self) -> bool:
        return self._closing.is_set() or self._foreground_lock.locked()

    def _yield_to_requests(self) -> None:
        self._gate.yield_to_requests(self._is_preempted)

    def _should_continue(self) -> bool:
        self._yield_to_requests()
        return not (self._is_preempted() or self._wake_event.is_set())

    def _run_loop(self) -> None:
        background_checkpoint.set(self._yield_to_requests)
        last_error = None
        while True:
            self._wake_event.wait(_POLL_INTERVAL_SECONDS)
            if self._closing.wait(_START_DELAY_SECONDS):
                return
            self._yield_to_requests()
            self._wake_event.clear()
            # After a failure the tasks remain queued, and `status` reports them.
            try:
                with translate_errors("Conflict detection"):
                    self._try_process_tasks()
                last_error = None
            except RickhouseError as error:
                if error.message != last_error:
                    logger.warning("Conflict detection failed and will be retried: %s", error.message)
                last_error = error.message

    def _try_process_tasks(self) -> None:
        """Fetch the NLI model and process queued tasks, unless another process holds the file lock."""
        context = self._get_context()
        backend, queue = context.backend, context.backend.task_queue
        with self._processing_lock:
            if self._closing.is_set() or not (queue.peek_tasks(1) or queue.peek_tasks(1, parked=True)):
                return
        from rickhouse.operations.dedup import nli

        store = _CheckpointProxy(backend.store, self._yield_to_requests)
        index = _IndexCheckpointProxy(backend.index, self._yield_to_requests)
        context = replace(context, backend=replace(backend, store=store, index=index))
        nli.fetch_nli_model(context)
        with self._processing_lock, suppress(TimeoutError):
            if not self._closing.is_set():
                with create_file_lock(self._lock_file).acquire(blocking=False):
                    self._run_tasks(context, self._should_continue)


class _CheckpointProxy:
    """Calls `checkpoint` before each method of `adapter`, at which point no storage lock is held."""

    def __init__(self, adapter: Any, checkpoint: Callable[[], None]) -> None:
        self._adapter, self._checkpoint = adapter, checkpoint

    def __getattr__(self, name: str) -> Any:
        self._checkpoint()
        return getattr(self._adapter, name)


class _IndexCheckpointProxy(_CheckpointProxy):
    def search_nearest(self, generation: Generation, queries: Sequence[NearestQuery]) -> list[list[Hit]]:
        results: list[list[Hit]] = []
        for batch in batched(queries, _MAX_QUERIES_PER_CALL, strict=False):
            self._checkpoint()
            results += self._adapter.search_nearest(generation, batch)
        return results
