"""Opening a snapshot, and running `search` or `list` on it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import cast

from rickhouse.domain.message import Message
from rickhouse.domain.query_time import use_query_time
from rickhouse.messages.list_entries import ListReply
from rickhouse.messages.search import SearchReply
from rickhouse.operations.context import Context
from rickhouse.operations.snapshot.index import MAX_CHANGED_ENTRIES, SnapshotIndex
from rickhouse.operations.snapshot.store import SnapshotStore
from rickhouse.ports.storage import Index, Store

_TRUNCATION_MESSAGE = (
    f"More than {MAX_CHANGED_ENTRIES} entries were edited or imported after as_of, and only the "
    f"{MAX_CHANGED_ENTRIES} likeliest matches among them were read, so results and counts may be incomplete. "
    "Add a filter, or pass a later as_of."
)


@dataclass(frozen=True)
class Snapshot:
    context: Context
    index: SnapshotIndex


@contextmanager
def open_snapshot(context: Context, as_of: datetime) -> Iterator[Snapshot]:
    store = SnapshotStore(context, as_of)
    index = SnapshotIndex(context, store, as_of)
    # The views implement only the ports' read methods, so a write cannot reach the store.
    backend = replace(context.backend, store=cast(Store, store), index=cast(Index, index))
    with use_query_time(as_of):
        yield Snapshot(context.with_backend(backend), index)


def run_as_of(context: Context, as_of: datetime, run_operation: Callable[[Context], Message]) -> Message:
    """Call `run_operation` on the snapshot at `as_of`, and report any truncation in its reply."""
    with open_snapshot(context, as_of) as snapshot:
        reply = run_operation(snapshot.context)
    assert isinstance(reply, SearchReply | ListReply)
    if snapshot.index.is_truncated:
        reply.as_of_truncated = True
        reply.message = " ".join(filter(None, [reply.message, _TRUNCATION_MESSAGE]))
    return reply
