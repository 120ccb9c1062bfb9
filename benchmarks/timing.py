"""Measures the latency of a function over many inputs."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

_TIME_BUDGET_SECONDS = 3
_MIN_CALLS = 5


@dataclass(frozen=True)
class Timing:
    median: float
    p95: float

    def __str__(self) -> str:
        return f"{format_number(self.median)} ({format_number(self.p95)})"


def format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 20 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def measure_latency[T](
    function: Callable[[T], object], inputs: Iterable[T], before: Callable[[T], object] = lambda _: None
) -> Timing:
    """Return the median and p95 latency of `function` over `inputs`, in milliseconds.

    The first call is a warm-up, and `before` runs untimed before each call. Remaining inputs are
    skipped once `_MIN_CALLS` calls are measured and `_TIME_BUDGET_SECONDS` is exceeded.
    """
    durations: list[float] = []
    for value in inputs:
        before(value)
        start_time = time.perf_counter()
        function(value)
        durations.append(time.perf_counter() - start_time)
        if len(durations) > _MIN_CALLS and sum(durations[1:]) > _TIME_BUDGET_SECONDS:
            break
    return Timing(*(np.percentile(durations[1:], [50, 95]) * 1000).tolist())
