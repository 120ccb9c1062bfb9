"""Retry decorators for optimistic concurrency: rerun a function whose conditional write failed."""

from collections.abc import Iterable

from tenacity import (
    retry,
    retry_if_exception_type,
    stop_after_attempt,
    stop_after_delay,
    wait_random_exponential,
)

from rickhouse.domain.errors import WriteContentionError

_RETRY_TIMEOUT_SECONDS = 20
_MAX_BRIEF_ATTEMPTS = 8
_IS_CONTENTION = retry_if_exception_type(WriteContentionError)
_BACKOFF = wait_random_exponential(multiplier=0.002, max=0.5)

retry_on_contention = retry(
    retry=_IS_CONTENTION, wait=_BACKOFF, stop=stop_after_delay(_RETRY_TIMEOUT_SECONDS), reraise=True
)
# For write events, which block the events queued after them and are redelivered after a failure.
retry_briefly_on_contention = retry(
    retry=_IS_CONTENTION, wait=_BACKOFF, stop=stop_after_attempt(_MAX_BRIEF_ATTEMPTS), reraise=True
)


def raise_if_not_applied(applied: Iterable[bool]) -> None:
    if not all(applied):
        raise WriteContentionError
