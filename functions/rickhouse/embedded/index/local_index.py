"""The embedded `Index`. It reads the store's change log, so it sees the writes of every process."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from rickhouse.domain.errors import IndexReplacedError, UnavailableError
from rickhouse.domain.event import WriteEvent
from rickhouse.domain.index_queries import FacetCounts, Filter, Hit, ListQuery, NearestQuery, Page
from rickhouse.domain.index_state import Generation
from rickhouse.domain.records import Record
from rickhouse.domain.vectors import Embedding
from rickhouse.embedded.index.change_log_replica import ChangeLogReplica
from rickhouse.embedded.index.components import IndexComponents
from rickhouse.embedded.index.index_reader import IndexReader
from rickhouse.embedded.locks import create_file_lock
from rickhouse.embedded.store.database import Database
from rickhouse.embedded.store.metadata_store import read_index_state

logger = logging.getLogger(__name__)
# The index lock is released after this many queries, so that a long batch does not block other threads.
_QUERY_BATCH_SIZE = 50


class LocalIndex:
    """Answers queries from in-memory components, and saves snapshots of them in `directory`."""

    def __init__(self, database: Database, directory: Path) -> None:
        self._database, self._directory = database, directory
        self._components: dict[Generation, IndexComponents] = {}
        self._components_lock = threading.Lock()
        self._lock_file = directory.with_suffix(".lock")

    def search_nearest(self, generation: Generation, queries: Sequence[NearestQuery]) -> list[list[Hit]]:
        results: list[list[Hit]] = []
        for batch in batched(queries, _QUERY_BATCH_SIZE, strict=False):
            with self._open_components(generation) as (connection, components):
                results += IndexReader(connection, components).search_nearest(batch)
        return results

    def list_ids(self, generation: Generation, queries: Sequence[ListQuery]) -> list[Page]:
        with self._open_components(generation) as (connection, components):
            return list(map(IndexReader(connection, components).list_ids, queries))

    def count_facets(self, generation: Generation, entry_filter: Filter, names: Sequence[str]) -> FacetCounts:
        with self._open_components(generation) as (connection, components):
            return IndexReader(connection, components).count_facets(entry_filter, names)

    def put(self, generation: Generation, embeddings: Sequence[tuple[Record, Embedding]]) -> None:
        """No-op: the next query reads these records from the change log."""

    def create(self, generation: Generation, dimensions: int) -> None:
        """No-op: the first query builds the index."""

    def remove(self, generation: Generation, erasures: Sequence[WriteEvent]) -> None:
        """Rewrite the snapshots that contain an erased entry. Those saved before it was stored do not."""
        for replica in self._list_replicas(generation):
            with create_file_lock(self._lock_file):
                with self._database.read_transaction() as connection:
                    is_affected = replica.may_contain_deleted_entries(connection)
                if is_affected:
                    self._purge_snapshot(generation, replica)

    def purge(self, generation: Generation) -> None:
        for replica in self._list_replicas(generation):
            with create_file_lock(self._lock_file):
                if replica.list_files():
                    self._purge_snapshot(generation, replica)

    def drop_other_generations(self, generations: Sequence[Generation]) -> None:
        retained_ids = tuple(generation.id for generation in generations)
        with create_file_lock(self._lock_file):
            for path in self._directory.glob("*"):
                if not path.name.startswith(retained_ids):
                    path.unlink()

    def close(self) -> None:
        """Release the arrays and memory-mapped files without waiting for the garbage collector."""
        with self._components_lock:
            self._components = {}

    def load(self, generation: Generation) -> None:
        """Load every component in advance of the first query."""
        with self._open_components(generation) as (connection, components):
            for replica in components.replicas:
                replica.sync(connection)

    def checkpoint(self, generation: Generation) -> None:
        """Save a snapshot of each component whose unsaved changes would slow the start of a new process."""
        for replica in self._list_replicas(generation):
            with self._database.read_transaction() as connection:
                should_save = replica.should_save(connection)
            if should_save:
                with create_file_lock(self._lock_file):
                    self._save_snapshot(generation, replica)

    def _list_replicas(self, generation: Generation) -> list[ChangeLogReplica[Any]]:
        with self._open_components(generation) as (_, components):
            return components.replicas

    def _purge_snapshot(self, generation: Generation, replica: ChangeLogReplica[Any]) -> None:
        """Rewrite the snapshot of `replica`, or delete its files if that fails."""
        if not self._save_snapshot(generation, replica):
            _delete_files(replica.list_files())

    def _save_snapshot(self, generation: Generation, replica: ChangeLogReplica[Any]) -> bool:
        """Return whether the snapshot was saved. Hold the file lock, or it may replace a newer one."""
        with self._open_components(generation) as (connection, _):
            snapshot = replica.create_snapshot(connection)
        try:
            self._directory.mkdir(0o700, exist_ok=True)
            replica.save_snapshot(*snapshot)
        except OSError as error:
            logger.warning(
                "Cannot save the index snapshot, so the next start will be slower: %s", error.strerror
            )
            return False
        return True

    @contextmanager
    def _open_components(self, generation: Generation) -> Iterator[tuple[Connection, IndexComponents]]:
        # The lock is acquired before the transaction begins, so the transaction's state is never older than
        # the state that the components have already applied.
        with self._components_lock, self._database.read_transaction() as connection:
            index_state = read_index_state(connection)
            active_generations = index_state.generations if index_state else []
            if generation not in active_generations:
                raise IndexReplacedError
            if generation not in self._components:
                self._components = {
                    key: value for key, value in self._components.items() if key in active_generations
                }
                self._components[generation] = IndexComponents(self._directory, generation)
            yield connection, self._components[generation]


def _delete_files(paths: Sequence[Path]) -> None:
    try:
        for path in paths:
            path.unlink(missing_ok=True)
    except OSError as error:
        raise UnavailableError(
            f"The text is erased, but data derived from it remains in the index directory: {error.strerror}. "
            "Check that directory's permissions, then retry."
        ) from None
