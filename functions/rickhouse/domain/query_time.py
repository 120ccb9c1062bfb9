"""The time at which reads evaluate expiry and link validity: the present, or a request's `as_of`."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime

from rickhouse.domain.timestamps import get_current_time

# A context variable, because `Entry` derives its lifecycle flags without access to the request.
_as_of: ContextVar[datetime | None] = ContextVar("as_of", default=None)


def get_query_time() -> datetime:
    return _as_of.get() or get_current_time()


@contextmanager
def use_query_time(as_of: datetime) -> Iterator[None]:
    with _as_of.set(as_of):
        yield
