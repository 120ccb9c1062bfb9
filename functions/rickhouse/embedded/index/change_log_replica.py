"""Keeps one index component synchronized with the store's change log.

A snapshot of the component is saved periodically, so a new process reads one file and replays only the later
changes. If the snapshot is missing, corrupt or from a diverged log, the component is rebuilt from the store.
"""

import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from itertools import accumulate, batched
from pathlib import Path
from sqlite3 import Connection
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from rickhouse.embedded.index.array_file import Arrays, read_arrays, read_label, write_arrays
from rickhouse.embedded.store.database import to_json_array

logger = logging.getLogger(__name__)

# Values of the `entries.key` column.
Keys = NDArray[np.intp]
Mask = NDArray[np.bool_]

# Increment it when a component's arrays, the facets or the terms change. Older snapshots are then rebuilt.
INDEX_FORMAT = 9
_ROW_BATCH_SIZE = 1000
_BASE_UNSAVED_CHARACTERS, _FILE_BYTES_PER_UNSAVED_CHARACTER = 32_000, 100
_SELECT_CHANGE_SIZES = (
    "SELECT coalesce(length(document), 0) FROM changes LEFT JOIN entries USING (key) WHERE sequence > ?"
)
# Selects the deleted keys that existed at sequence number ?1.
_SELECT_DELETED_KEYS = """
    SELECT key FROM changes AS later WHERE sequence > ?1
    AND NOT EXISTS (SELECT 1 FROM entries WHERE key = later.key)
    AND EXISTS (SELECT 1 FROM changes WHERE key = later.key AND sequence <= ?1)"""
# The index format, and the sequence number and nonce of the last change that a component has applied.
LogPosition = tuple[int, int, int]


class IndexComponent(Protocol):
    def update(self, changed_keys: Keys, pages: Iterable[list[Any]]) -> None:
        """Remove `changed_keys`, then add the rows in `pages`: those of the keys that still exist."""

    def to_arrays(self) -> Arrays:
        """Return the arrays for a snapshot. They must contain no data of removed rows."""


def grow_array(array: NDArray[Any], keys: Keys) -> NDArray[Any]:
    """Return `array`, padded with zeros if necessary so that every key in `keys` is a valid index."""
    missing = int(keys.max(initial=0)) + 1 - len(array)
    return np.concatenate([array, np.zeros(missing, array.dtype)]) if missing > 0 else array


class ChangeLogReplica[C: IndexComponent]:
    """An in-memory component and its snapshot file at `path`.

    `create_component` receives a snapshot's arrays, or an empty mapping. `query` selects the component's
    rows, and is bound to a JSON array of keys followed by `parameters`.
    """

    def __init__(
        self,
        path: Path,
        create_component: Callable[[Mapping[str, NDArray[Any]]], C],
        query: str,
        *parameters: object,
    ) -> None:
        self.path = path
        self._create_component = create_component
        self._query, self._parameters = query, parameters
        self._component: C | None = None
        self._sequence = 0

    def sync(self, connection: Connection) -> C:
        """Return the component, after loading it if necessary and applying the new changes."""
        # `_component` is None during the update, so an exception cannot leave a partial update in use.
        component, self._component = self._component or self._load_snapshot(connection), None
        cursor = connection.execute("SELECT sequence, key FROM changes WHERE sequence > ?", [self._sequence])
        if len(changes := np.array(cursor.fetchall(), np.intp)):
            keys = np.unique(changes[:, 1])
            pages = (
                connection.execute(self._query, [to_json_array(batch), *self._parameters]).fetchall()
                for batch in batched(keys.tolist(), _ROW_BATCH_SIZE, strict=False)
            )
            component.update(keys, pages)
            self._sequence = int(changes[-1, 0])
        self._component = component
        return component

    def should_save(self, connection: Connection) -> bool:
        """Return whether the entries changed since the snapshot exceed a size threshold.

        Every new process replays those changes. The threshold grows with the file size, as saving time does.
        """
        sequence, max_characters = 0, _BASE_UNSAVED_CHARACTERS
        with suppress(Exception):
            sequence = _validate_position(connection, read_label(self.path))
            max_characters += self.path.stat().st_size // _FILE_BYTES_PER_UNSAVED_CHARACTER
        with closing(connection.execute(_SELECT_CHANGE_SIZES, [sequence])) as sizes:
            return any(total > max_characters for total in accumulate(size for (size,) in sizes))

    def may_contain_deleted_entries(self, connection: Connection) -> bool:
        """Return whether the component's files may have data of an entry that no longer exists."""
        if (paths := self.list_files()) != [self.path]:
            return bool(paths)
        try:
            sequence = _validate_position(connection, read_label(self.path))
        # A corrupt file can raise many exception types, and its content is unknown.
        except Exception:
            return True
        return bool(connection.execute(f"{_SELECT_DELETED_KEYS} LIMIT 1", [sequence]).fetchall())

    def create_snapshot(self, connection: Connection) -> tuple[Arrays, LogPosition]:
        arrays = self.sync(connection).to_arrays()
        return arrays, (INDEX_FORMAT, self._sequence, _read_nonce(connection, self._sequence))

    def list_files(self) -> list[Path]:
        """Return the snapshot files, including partial writes and those in earlier releases' formats."""
        return list(self.path.parent.glob(f"{self.path.stem}.*"))

    def save_snapshot(self, arrays: Arrays, position: LogPosition) -> None:
        """Replace the snapshot atomically, and delete the component's other files."""
        temporary_path = self.path.with_suffix(".unfinished")
        try:
            write_arrays(temporary_path, arrays, position)
            temporary_path.replace(self.path)
        finally:
            for stale_path in set(self.list_files()) - {self.path}:
                stale_path.unlink(missing_ok=True)

    def _load_snapshot(self, connection: Connection) -> C:
        """Return the saved component, or an empty one if there is no valid snapshot."""
        try:
            position, arrays = read_arrays(self.path)
            self._sequence = _validate_position(connection, position)
            return self._create_component(arrays)
        except FileNotFoundError:
            pass
        # A corrupt file can raise many exception types, and a rebuild fixes all of them.
        except Exception:
            logger.warning("Rebuilding index snapshot %s, which is corrupt or outdated.", self.path.name)
            self.path.unlink(missing_ok=True)
        self._sequence = 0
        return self._create_component({})


def _validate_position(connection: Connection, position: LogPosition) -> int:
    """Return the sequence number of `position`. Raises `ValueError` if its format or nonce does not match."""
    index_format, sequence, nonce = position
    if (index_format, nonce) != (INDEX_FORMAT, _read_nonce(connection, sequence)):
        raise ValueError(f"Snapshot position {position} has another index format or a diverged change log.")
    return sequence


def _read_nonce(connection: Connection, sequence: int) -> int:
    row = connection.execute("SELECT stamp FROM changes WHERE sequence = ?", [sequence]).fetchone()
    return int(row[0]) if row else 0
