"""The public Python API: the `Rickhouse` client, and the `Connection` protocol that it delegates to."""

import json
from collections.abc import Callable, Iterator
from itertools import batched
from os import PathLike
from typing import Any, Concatenate, Protocol, Self, cast

from rickhouse.domain.auth import Scope
from rickhouse.domain.entry import Entry
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.domain.message import Message
from rickhouse.messages.collections import CollectionsReply, CollectionsRequest
from rickhouse.messages.edit import (
    CorrectReply,
    CorrectRequest,
    EntryRequest,
    EraseReply,
    GetReply,
    GetRequest,
    RevertRequest,
    UpdateRequest,
)
from rickhouse.messages.export_page import ExportReply, ExportRequest
from rickhouse.messages.find_similar import SimilarReply, SimilarRequest
from rickhouse.messages.history import HistoryReply, HistoryRequest
from rickhouse.messages.import_batch import ImportReply, ImportRequest
from rickhouse.messages.ingest_doc import DocumentReply, DocumentRequest
from rickhouse.messages.list_entries import ListReply, ListRequest
from rickhouse.messages.operation_table import OPERATIONS, Operation
from rickhouse.messages.redact import RedactReply, RedactRequest
from rickhouse.messages.reindex import ReindexReply, ReindexRequest
from rickhouse.messages.relations import RelationsReply, RelationsRequest
from rickhouse.messages.request import Request
from rickhouse.messages.rollback import MAX_CONDITIONS, RollbackReply, RollbackRequest
from rickhouse.messages.search import SearchReply, SearchRequest
from rickhouse.messages.status import StatusReply, StatusRequest
from rickhouse.messages.store import BatchReply, BatchRequest, StoreReply, StoreRequest
from rickhouse.settings import Settings


class Connection(Protocol):
    """Executes operations on an embedded store or a deployment. See `rickhouse.connections`."""

    # The number of import batches that a client should send concurrently.
    max_concurrent_batches: int

    def execute(self, operation: Operation, request: Request) -> Message: ...
    def execute_json(self, operation: Operation, arguments: object) -> str: ...
    def restrict_scope(self, scope: Scope) -> None: ...
    def wait_until_idle(self, progress: Callable[[int], None] | None, *, judge: bool) -> None: ...
    def close(self) -> None: ...


def _create_method[**Arguments, Reply: Message](
    request: Callable[Arguments, Request], reply: type[Reply], *positional: str
) -> Callable[Concatenate[Rickhouse, Arguments], Reply]:
    """Create the client method for the operation with these request and reply models.

    Its parameters are the fields of `request`, so that type checkers and editors know them. `positional`
    names the fields that can be passed by position.
    """
    [operation] = (
        operation
        for operation in OPERATIONS.values()
        if (operation.request, operation.reply) == (request, reply)
    )

    def call_operation(self: Rickhouse, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Reply:
        if len(args) > len(positional) or kwargs.keys() & positional[: len(args)]:
            names = ", ".join(positional) or "none"
            raise TypeError(f"{operation.name}() accepts only these positional arguments: {names}")
        arguments = dict(zip(positional, args, strict=False)) | kwargs
        return cast(Reply, self.connection.execute(operation, operation.request.parse(arguments)))

    call_operation.__name__, call_operation.__doc__ = operation.name, operation.description
    return call_operation


class Rickhouse:
    """A thread-safe client for an embedded or deployed knowledge store.

    Failures raise a subclass of `RickhouseError`, with the same `code` and `message` as the MCP tools return.
    """

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    @classmethod
    def open(
        cls, path: str | PathLike[str] | None = None, *, read_only: bool = False, **settings: Any
    ) -> Self:
        """Open or create the store in the directory `path`.

        Keyword arguments override the `RICKHOUSE_*` settings. With `read_only`, no store is created, the
        directory does not need to be writable, and writes are rejected.
        """
        from rickhouse.connections.local import LocalConnection

        overrides = {"home": path} if path else {}
        return cls(LocalConnection(Settings.load(**settings, **overrides), read_only=read_only))

    @classmethod
    def connect(cls, url: str, token: str | None = None) -> Self:
        """Connect to the deployment at `url`, with `token` as the bearer token."""
        from rickhouse.connections.remote import RemoteConnection

        return cls(RemoteConnection(url, token, Settings.load().via))

    @classmethod
    def from_environment(cls, *, read_only: bool = False) -> Self:
        """Connect to `RICKHOUSE_URL` if it is set; otherwise open the embedded store."""
        settings = Settings.load()
        if settings.url:
            return cls.connect(settings.url, settings.token.get_secret_value() if settings.token else None)
        return cls.open(read_only=read_only)

    def call(self, name: str, /, **arguments: Any) -> dict[str, Any]:
        """Execute the operation `name`, and return the same JSON object as MCP and HTTP do."""
        if name not in OPERATIONS:
            raise InvalidParamsError(f"{name} is not an operation. Allowed: {', '.join(OPERATIONS)}.")
        return dict(json.loads(self.connection.execute_json(OPERATIONS[name], arguments)))

    def export(self) -> Iterator[dict[str, Any]]:
        """Yield every entry with its links and history, in the line format that `import` accepts."""
        page = self.export_page()
        while page.cursor:
            next_page = self.export_page(cursor=page.cursor)
            if page.lines and next_page.lines and page.lines[-1]["id"] == next_page.lines[0]["id"]:
                # An entry spans both pages. Keep the first page's version, because its revisions are reverse
                # deltas from that version.
                line, continuation = page.lines.pop(), next_page.lines[0]
                line["links"] += continuation["links"]
                line["rickhouse"]["revisions"] += continuation["rickhouse"]["revisions"]
                next_page.lines[0] = line
            yield from page.lines
            page = next_page
        yield from page.lines

    def reindex(self, model: str | None = None, progress: Callable[[int], None] | None = None) -> int:
        """Rebuild the index, or resume an interrupted rebuild. Return the number of entries."""
        step, entry_count = self.reindex_step(model=model), 0
        while True:
            entry_count = max(entry_count, step.entries_done)
            if progress:
                progress(entry_count)
            if step.finished:
                return entry_count
            step = self.reindex_step(generation=step.generation)

    def redact(self, text: str, *, dry_run: bool = False) -> RedactReply:
        """Replace `text` in every entry and revision. After an interruption, call it again."""
        total = self.redact_step(text=text, dry_run=dry_run)
        while total.cursor:
            total = total.combine_with(self.redact_step(text=text, dry_run=dry_run, cursor=total.cursor))
        return total

    def rollback(
        self, writer: str, since: str, *, timezone: str | None = None, dry_run: bool = False
    ) -> RollbackReply:
        """Undo the changes that `writer` made at or after `since`. With `dry_run`, return only the plan."""
        plan = RollbackReply.combine_steps(self._run_rollback(writer=writer, since=since, timezone=timezone))
        return plan if dry_run else self.apply_rollback(plan)

    def apply_rollback(self, plan: RollbackReply) -> RollbackReply:
        """Apply the changes of `plan`. One whose entries or decision have changed since is skipped."""
        steps = [plan.model_copy(update={"changes": []})]
        for changes in batched(plan.changes, MAX_CONDITIONS, strict=False):
            conditions = [change.condition for change in changes]
            steps += self._run_rollback(
                writer=plan.writer, since=plan.since.isoformat(), conditions=conditions
            )
        return RollbackReply.combine_steps(steps)

    def _run_rollback(self, **arguments: Any) -> Iterator[RollbackReply]:
        step = self.rollback_step(**arguments)
        yield step
        # A relative `since`, such as 2h, must not move between steps.
        arguments["since"] = step.since.isoformat()
        while step.cursor:
            step = self.rollback_step(**arguments, cursor=step.cursor)
            yield step

    def settle(self, progress: Callable[[int], None] | None = None, *, judge: bool = True) -> None:
        """Block until duplicate detection has processed every write so far.

        With `judge`, also wait for conflict detection. `progress` receives the number of queued judge tasks.
        """
        self.connection.wait_until_idle(progress, judge=judge)

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    search = _create_method(SearchRequest, SearchReply, "query")
    find_similar = _create_method(SimilarRequest, SimilarReply, "content")
    store = _create_method(StoreRequest, StoreReply, "content")
    store_batch = _create_method(BatchRequest, BatchReply, "entries")
    get = _create_method(GetRequest, GetReply, "entry_id")
    update = _create_method(UpdateRequest, Entry, "entry_id")
    correct = _create_method(CorrectRequest, CorrectReply, "wrong_entry_id", "content")
    history = _create_method(HistoryRequest, HistoryReply, "entry_id")
    revert = _create_method(RevertRequest, Entry, "entry_id", "version")
    ingest_doc = _create_method(DocumentRequest, DocumentReply, "text")
    erase = _create_method(EntryRequest, EraseReply, "entry_id")
    redact_step = _create_method(RedactRequest, RedactReply)
    rollback_step = _create_method(RollbackRequest, RollbackReply)
    relations = _create_method(RelationsRequest, RelationsReply, "action")
    status = _create_method(StatusRequest, StatusReply)
    import_batch = _create_method(ImportRequest, ImportReply)
    collections = _create_method(CollectionsRequest, CollectionsReply, "action")
    export_page = _create_method(ExportRequest, ExportReply)
    reindex_step = _create_method(ReindexRequest, ReindexReply)
    list = _create_method(ListRequest, ListReply)
