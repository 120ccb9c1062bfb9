"""The SQLite database: connection pool, transactions and error translation."""

import json
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from rickhouse.domain.errors import RickhouseError, UnavailableError
from rickhouse.embedded.locks import create_file_lock
from rickhouse.embedded.store.append_only import should_compact
from rickhouse.embedded.store.migrations import MIGRATIONS, migrate, read_format_version

FILE_NAME = "rickhouse.db"
# A subquery that binds a list of any length as one parameter. Pass the list through `to_json_array`.
JSON_ARRAY_VALUES = "(SELECT value FROM json_each(?))"

_BUSY_TIMEOUT_SECONDS = 60
_CHECKPOINT_POLL_SECONDS = 0.02
# The low byte of an extended SQLite result code is the primary code.
_PRIMARY_CODE_MASK = 0xFF
_RESET_GARBAGE = "UPDATE garbage SET byte_count = 0"
_PRAGMAS = (
    # An acknowledged write survives a power failure as well as a process crash.
    "PRAGMA synchronous = FULL",
    "PRAGMA secure_delete = ON",
    "PRAGMA cache_size = -16000",
    "PRAGMA journal_size_limit = 16000000",
)


def to_json_array(values: Iterable[object]) -> str:
    return json.dumps(list(values), ensure_ascii=False)


def _try_vacuum(connection: sqlite3.Connection) -> bool:
    """Run VACUUM without waiting for the write lock. Returns False if another connection holds it."""
    connection.execute("PRAGMA busy_timeout = 0")
    try:
        connection.execute("VACUUM")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode & _PRIMARY_CODE_MASK != sqlite3.SQLITE_BUSY:
            raise
        return False
    finally:
        connection.execute(f"PRAGMA busy_timeout = {_BUSY_TIMEOUT_SECONDS * 1000}")
    return True


class Database:
    """A thread-safe connection pool for the database in `directory`, which is migrated on open."""

    def __init__(self, directory: Path) -> None:
        self.path = directory / FILE_NAME
        self._idle_connections: list[sqlite3.Connection] = []
        # Writer threads block on this lock instead of polling SQLite's lock.
        self._write_lock = threading.Lock()
        self._is_closed = False
        try:
            self._migrate_schema(directory)
        except BaseException:
            self.close()
            raise

    def _migrate_schema(self, directory: Path) -> None:
        with self.acquire_connection() as connection:
            if read_format_version(connection) == len(MIGRATIONS):
                return
        # Changing the journal mode ignores the busy timeout, so a file lock serializes the processes.
        with create_file_lock(directory / "migrate.lock"), self.acquire_connection() as connection:
            connection.execute("PRAGMA journal_mode = WAL")
            with self.write_transaction() as transaction:
                migrate(transaction)

    @contextmanager
    def acquire_connection(self) -> Iterator[sqlite3.Connection]:
        """Yield a pooled connection. On exit, uncommitted changes are rolled back."""
        try:
            connection = self._get_connection()
            try:
                yield connection
            finally:
                connection.rollback()
                self._idle_connections.append(connection)
                # A background thread can return its connection after `close`.
                if self._is_closed:
                    self.close()
        except sqlite3.DatabaseError as error:
            raise self._translate_error(error) from error

    @contextmanager
    def read_transaction(self) -> Iterator[sqlite3.Connection]:
        """Yield a connection whose statements all read one snapshot of the database."""
        with self.acquire_connection() as connection:
            connection.execute("BEGIN")
            yield connection

    @contextmanager
    def write_transaction(self) -> Iterator[sqlite3.Connection]:
        with self._write_lock, self.acquire_connection() as connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection
            connection.commit()

    def fetch_all(self, query: str, *parameters: object) -> list[Any]:
        with self.acquire_connection() as connection:
            return connection.execute(query, parameters).fetchall()

    def execute_write(self, statement: str, *parameters: object) -> bool:
        """Run `statement` in its own transaction, and return whether it changed any row."""
        with self.write_transaction() as connection:
            return connection.execute(statement, parameters).rowcount > 0

    def compact_file(self) -> None:
        """Rebuild the file, which blocks writers for a time that grows with its size."""
        with self._write_lock, self.acquire_connection() as connection:
            connection.execute("VACUUM")
            connection.execute(_RESET_GARBAGE)

    def compact_if_needed(self) -> None:
        """Compact a file that is mostly garbage, unless another process holds the write lock."""
        with self._write_lock, self.acquire_connection() as connection:
            if should_compact(connection) and _try_vacuum(connection):
                connection.execute(_RESET_GARBAGE)

    def truncate_wal(self) -> bool:
        """Checkpoint and truncate the WAL. Returns False if a reader blocks that until the timeout."""
        deadline = time.monotonic() + _BUSY_TIMEOUT_SECONDS
        with self._write_lock, self.acquire_connection() as connection:
            # `wal_checkpoint` ignores the busy timeout while another process runs a checkpoint.
            while connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                if time.monotonic() > deadline:
                    return False
                time.sleep(_CHECKPOINT_POLL_SECONDS)
        return True

    def close(self) -> None:
        self._is_closed = True
        # Another thread may be closing the idle connections concurrently.
        with suppress(IndexError):
            while True:
                self._idle_connections.pop().close()

    def _get_connection(self) -> sqlite3.Connection:
        try:
            return self._idle_connections.pop()
        except IndexError:
            connection = sqlite3.connect(
                self.path, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
            )
        try:
            for pragma in _PRAGMAS:
                connection.execute(pragma)
        except BaseException:
            connection.close()
            raise
        return connection

    def _translate_error(self, error: sqlite3.DatabaseError) -> Exception:
        match getattr(error, "sqlite_errorcode", 0) & _PRIMARY_CODE_MASK:
            case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                return UnavailableError("The store's disk is full or failing. Free some space, then retry.")
            case sqlite3.SQLITE_BUSY | sqlite3.SQLITE_LOCKED:
                return UnavailableError(
                    f"Timed out after {_BUSY_TIMEOUT_SECONDS} seconds waiting for the store's lock. Retry."
                )
            case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                return RickhouseError(
                    f"The store's {FILE_NAME} is damaged. Restore it from a backup or an export."
                )
            case sqlite3.SQLITE_READONLY | sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_PERM:
                return RickhouseError(
                    f"The store's {FILE_NAME} cannot be written. Check its directory's permissions."
                )
        return error
