"""A thread pool for model calls that falls back to the calling thread during interpreter shutdown."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor


class ThreadPool:
    def __init__(self, thread_count: int) -> None:
        self._executor = ThreadPoolExecutor(thread_count, "rickhouse-model")

    def map[T, R](self, function: Callable[[T], R], items: Sequence[T]) -> Iterable[R]:
        try:
            return self._executor.map(function, items)
        except RuntimeError:
            # At exit, Python shuts down executors before it closes open stores, which may still run a model.
            return map(function, items)
