"""Conversion of entries to their reply form, and enforcement of `limits.MAX_REPLY_BYTES`."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import batched
from typing import Any

from rickhouse.domain import limits
from rickhouse.domain.entry import Entry, LifecycleFlags, MarkedEntry, Summary
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.domain.message import Message
from rickhouse.operations.context import Context
from rickhouse.operations.markers import MarkerReader
from rickhouse.operations.repository import entry_reads, writers

_READ_BATCH_SIZE = 200
# The maximum factor by which two rounds of string escaping can enlarge JSON text.
_MAX_ESCAPE_FACTOR = 4


def load_reply_entries[ReplyEntry: Message](
    context: Context,
    ids: Iterable[str],
    convert: Callable[[Entry], ReplyEntry],
    projects: Sequence[str | None] | None = None,
) -> dict[str, ReplyEntry]:
    """Return `convert(entry)` by id, raising as soon as the total size exceeds the reply limit.

    Entries are read in batches to bound memory use. An id counts toward the size once per occurrence.
    """
    id_counts = Counter(ids)
    reply_entries: dict[str, ReplyEntry] = {}
    total_size = 0
    for batch in batched(list(id_counts), _READ_BATCH_SIZE, strict=False):
        for entry_id, entry in entry_reads.get_entries(context, batch).items():
            reply_entries[entry_id] = convert(entry)
            total_size += len(reply_entries[entry_id].to_json()) * id_counts[entry_id]
        if total_size > limits.MAX_REPLY_BYTES:
            raise _make_size_error()
    add_markers(context, reply_entries.values(), projects)
    return reply_entries


def add_markers(
    context: Context, entries: Iterable[Message | None], projects: Sequence[str | None] | None
) -> None:
    """Set the marker fields of each item of `entries` that has them."""
    targets = [entry for entry in entries if isinstance(entry, LifecycleFlags | MarkedEntry)]
    markers = MarkerReader(context, projects)
    markers.load(target.id for target in targets)
    for target in targets:
        markers.set_markers(target, target.id)
    writers.clear_unverified_writers(context, ((target.id, target) for target in targets))


def to_output_mode(entry: Entry, output_mode: str) -> MarkedEntry | Summary:
    return MarkedEntry.from_entry(entry) if output_mode == "full" else entry.to_summary()


def build_result_fields(entry_id: str, entry: MarkedEntry | Summary | None) -> dict[str, Any]:
    return {"entry": entry} if entry else {"id": entry_id}


def encode_reply(reply: Message) -> str:
    """Serialize `reply` to JSON, or raise `InvalidParamsError` if it exceeds the size limit once escaped."""
    text = reply.to_json()
    # Lambda escapes the reply as a JSON string, and MCP escapes it a second time.
    may_exceed_limit = len(text.encode()) * _MAX_ESCAPE_FACTOR > limits.MAX_REPLY_BYTES
    if may_exceed_limit and len(json.dumps(json.dumps(text, ensure_ascii=False))) > limits.MAX_REPLY_BYTES:
        raise _make_size_error()
    return text


def _make_size_error() -> InvalidParamsError:
    return InvalidParamsError(
        f"The reply would exceed {limits.MAX_REPLY_BYTES:,} bytes. "
        "Lower `limit`, or use a smaller `output_mode`."
    )
