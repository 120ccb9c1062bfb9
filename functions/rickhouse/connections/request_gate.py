"""Pauses background work while the process serves requests, without starving it."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Requests tend to arrive in bursts, so background work resumes only this long after the last one. It is
# shorter than the judge's delay after a write, so it does not postpone that write's task.
QUIET_PERIOD_SECONDS = 0.5
# Under continuous requests, background work gets one time slice after each pause of the maximum length.
MAX_PAUSE_SECONDS = 1.0
TIME_SLICE_SECONDS = 0.2
POLL_INTERVAL_SECONDS = 0.05


class RequestGate:
    """Any thread may call `track_request`. One background thread calls `yield_to_requests`."""

    def __init__(
        self, clock: Callable[[], float] = time.monotonic, sleep: Callable[[float], object] = time.sleep
    ) -> None:
        self._clock, self._sleep = clock, sleep
        self._lock = threading.Lock()
        self._active_count = 0
        self._resume_time = self._slice_end_time = -math.inf

    @contextmanager
    def track_request(self) -> Iterator[None]:
        with self._lock:
            self._active_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._resume_time = self._clock() + QUIET_PERIOD_SECONDS
                self._active_count -= 1

    def yield_to_requests(self, is_cancelled: Callable[[], bool]) -> None:
        """Block while requests are active or recent, for at most `MAX_PAUSE_SECONDS` or until cancelled."""
        start_time = self._clock()
        if start_time < self._slice_end_time:
            return
        while (self._active_count or self._clock() < self._resume_time) and not is_cancelled():
            if self._clock() - start_time >= MAX_PAUSE_SECONDS:
                self._slice_end_time = self._clock() + TIME_SLICE_SECONDS
                return
            self._sleep(POLL_INTERVAL_SECONDS)
