"""A common interface to the embedded and AWS profiles, and client helpers for tests."""

import multiprocessing
import time
import uuid
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property

import pytest

from benchmarks.processes import run_server
from rickhouse import Rickhouse, RickhouseError
from rickhouse.connections.remote import RemoteConnection
from rickhouse.domain.auth import Caller, Scope
from rickhouse.domain.limits import MAX_TASK_COUNT
from rickhouse.inference.cross_encoder_cache import CrossEncoderCache
from rickhouse.inference.embedder_cache import EmbedderCache
from rickhouse.operations import dispatch
from rickhouse.operations.context import Context
from rickhouse.operations.dedup import judge_runner
from rickhouse.operations.maintenance import events
from rickhouse.operations.maintenance.tokens import create_token
from rickhouse.settings import Settings
from tests.support.servers import TIMEOUT_SECONDS

_QUEUE_POLL_INTERVAL_SECONDS = 0.25


class Profile(ExitStack):
    """Base class. Subclasses provide `store`, its `_backend`, `url`, `token` and `create_environment`."""

    @property
    def metadata_store(self):
        return self._backend.metadata_store

    def discard_judge_tasks(self):
        """Empty the shared store's judge queue, which the next test's `settle` would otherwise wait for."""
        task_queue = self._backend.task_queue
        task_queue.remove(task_queue.peek_tasks(MAX_TASK_COUNT))

    def open_temporary_store(self, **settings):
        """Open a new empty store, for tests that depend on store-wide state."""
        return open_store(self.create_environment(), **settings)

    @contextmanager
    def open_isolated_project(self):
        """Yield a project in a new store, so bulk writes leave no backlog in the shared store."""
        with self.open_temporary_store(judge_in_background=False) as store:
            yield ProjectClient(store)


class EmbeddedProfile(Profile):
    def __init__(self, create_directory):
        super().__init__()
        self._create_directory, self._home = create_directory, create_directory()
        self.store = self.enter_context(Rickhouse.open(self._home))
        self._backend = self.store.connection.directory.backend
        self.token = create_token(self.metadata_store, "tests", "admin")

    @cached_property
    def url(self):
        return self.enter_context(run_server(self._home))

    def create_environment(self):
        return {"RICKHOUSE_HOME": str(self._create_directory())}


class AwsProfile(Profile):
    def __init__(self):
        from localstack.stack import ensure_stack

        super().__init__()
        self._stack = ensure_stack()
        self.url, self.token = self._stack.url, self._stack.token
        self._backend = self._stack.create_backend()
        connection = QueuePollingConnection(self.url, self.token, self._backend)
        self.store = self.enter_context(Rickhouse(connection))

    def create_environment(self):
        return self._stack.create_temporary_environment(shards=3)


class QueuePollingConnection(RemoteConnection):
    """Polls the queues in `backend` before it polls `status`, which costs the emulators far more CPU time."""

    def __init__(self, url, token, backend):
        super().__init__(url, token)
        self._backend = backend

    def wait_until_idle(self, progress, *, judge):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while self._has_backlog(judge) and time.monotonic() < deadline:
            time.sleep(_QUEUE_POLL_INTERVAL_SECONDS)
        super().wait_until_idle(progress, judge=judge)

    def _has_backlog(self, judge):
        return (judge and self._backend.task_queue.peek_tasks(1)) or self._backend.outbox.get_stats().pending


def open_store(environment, **settings):
    """Open the store that `environment` identifies: a directory, or DynamoDB tables and an index."""
    if "RICKHOUSE_HOME" in environment:
        return Rickhouse.open(environment["RICKHOUSE_HOME"], **settings)
    from localstack.stack import create_stack_backend
    from rickhouse.operations.maintenance.reindex import prepare_index

    loaded_settings = Settings.load(**settings)
    context = Context(
        create_stack_backend(environment),
        loaded_settings,
        EmbedderCache(loaded_settings),
        CrossEncoderCache(loaded_settings),
    )
    prepare_index(context.without_cache())
    return Rickhouse(InProcessConnection(context))


class SubprocessClient(ProcessPoolExecutor):
    """Calls operations on a store that a child process keeps open."""

    _store = None

    def __init__(self, environment):
        super().__init__(1, multiprocessing.get_context("spawn"), self._open, [environment])

    def call(self, name, /, **arguments):
        return self.submit(self._call, name, arguments).result()

    @staticmethod
    def _open(environment):
        SubprocessClient._store = open_store(environment)

    @staticmethod
    def _call(name, arguments):
        return SubprocessClient._store.call(name, **arguments)


class InProcessConnection:
    """Executes operations on `context` in the calling thread, with no background workers."""

    max_concurrent_batches = 4

    def __init__(self, context):
        self.context = context

    def execute(self, operation, request):
        return dispatch.execute(self.context, operation, request)

    def execute_json(self, operation, arguments):
        return dispatch.execute_json(self.context, operation, arguments)

    def wait_until_idle(self, progress, *, judge):
        events.process_pending_events(self.context)
        if judge:
            judge_runner.process_tasks(self.context)

    def close(self):
        pass


class ProjectClient:
    """A client for one uniquely named project. Entry ids have the form `<project>/<name>`."""

    def __init__(self, store):
        self.store, self.call = store, store.call
        self.name = uuid.uuid4().hex[:12]

    def get_id(self, name):
        return f"{self.name}/{name}"

    def get_names(self, results):
        """Return the name (the id without its project prefix) of each item in `results`."""
        ids = (item.get("id") or item.get("entry_id") or item["entry"]["id"] for item in results)
        return [id_.removeprefix(f"{self.name}/") for id_ in ids]

    def import_entries(self, **entries):
        """Create one entry per keyword argument, from a content string or a dictionary of fields."""
        lines = [
            {"id": self.get_id(name), "project": self.name}
            | ({"content": entry} if isinstance(entry, str) else entry)
            for name, entry in entries.items()
        ]
        results = self.call("import", entries=lines)["entries"]
        assert {result["outcome"] for result in results} == {"created"}, results

    def add_relation(self, source, target, relation_type="related", **attributes):
        endpoints = {"from_id": self.get_id(source), "to_id": self.get_id(target)}
        return self.call("relations", action="add", **endpoints, relation_type=relation_type, **attributes)

    def store_entry(self, content, **fields):
        defaults = {"entry_type": "inbox", "author": "tests", "project": self.name}
        return self.call("store", content=content, **(defaults | fields))

    def update_entry(self, name, **fields):
        return self.call("update", entry_id=self.get_id(name), **fields)

    def search(self, query, **arguments):
        return self.call("search", query=query, **({"project": self.name} | arguments))

    def search_names(self, query="anything", **arguments):
        return self.get_names(self.search(query, **arguments)["results"])

    def find_similar(self, content=None, anchor=None, **arguments):
        source_entry_id = anchor and self.get_id(anchor)
        return self.call(
            "find_similar", content=content, source_entry_id=source_entry_id, project=self.name, **arguments
        )

    def get_links(self, name):
        """Return the entry's relations as a set of (source name, target name, relation type)."""
        relations = self.call("relations", action="get", entry_id=self.get_id(name))["relations"]
        return {(*self._get_endpoint_names(relation), relation["relation_type"]) for relation in relations}

    def list_candidates(self):
        """Wait for background work, then return review candidates by (source name, target name)."""
        self.store.settle()
        candidates = self.call("relations", action="list_candidates", project=self.name, limit=500)[
            "candidates"
        ]
        return {self._get_endpoint_names(candidate): candidate for candidate in candidates}

    def _get_endpoint_names(self, relation):
        return tuple(self.get_names([{"id": relation["from_id"]}, {"id": relation["to_id"]}]))


@contextmanager
def assert_error(code="INVALID_PARAMS", *, message_contains=""):
    """Assert that the block raises a `RickhouseError` with `code` and `message_contains` in its message."""
    with pytest.raises(RickhouseError) as raised:
        yield raised
    assert raised.value.code == code, raised.value.message
    assert message_contains in raised.value.message


def create_scoped_client(store, *projects, role="admin", default=None):
    """Return a client of `store` restricted to `projects`, with `default` as its default project."""
    caller = Caller("bot", role, Scope(projects=projects, default_project=default))
    return Rickhouse(InProcessConnection(replace(store.connection.context, caller=caller)))


def create_named_client(store, name, projects=None):
    """Return an admin client of `store` whose writes are recorded under `name`."""
    caller = Caller(name, "admin", Scope(projects=projects))
    return Rickhouse(InProcessConnection(replace(store.connection.context, caller=caller)))
