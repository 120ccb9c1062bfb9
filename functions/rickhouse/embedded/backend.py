"""Opens a store directory and assembles the embedded `Backend`."""

import os
import shutil
import tempfile
from pathlib import Path

from rickhouse.domain.errors import InvalidParamsError, UnavailableError
from rickhouse.embedded.index.array_file import SUFFIX
from rickhouse.embedded.index.local_index import LocalIndex
from rickhouse.embedded.store.database import FILE_NAME, Database
from rickhouse.embedded.store.entry_store import SqliteStore
from rickhouse.embedded.store.metadata_store import SqliteMetadataStore
from rickhouse.embedded.store.outbox import SqliteOutbox
from rickhouse.embedded.store.task_queue import SqliteTaskQueue
from rickhouse.ports.storage import Backend


def has_store(directory: Path) -> bool:
    # Unlike `Path.is_file`, `os.path.isfile` never raises.
    return os.path.isfile(directory / FILE_NAME)  # noqa: PTH113


class StoreDirectory:
    """An open store directory, with its database, index and backend.

    SQLite and the index write files even for reads. With `read_only`, a temporary copy is therefore opened
    if `home` is not writable or contains no store.
    """

    def __init__(self, home: Path, *, read_only: bool = False) -> None:
        self.path, self._temporary_directory = home, None
        try:
            if read_only and not (has_store(home) and _is_writable(home)):
                self._temporary_directory = tempfile.TemporaryDirectory(prefix="rickhouse-")
                self.path = Path(self._temporary_directory.name)
                _copy_store(home, self.path)
            self._create_with_private_mode()
        except OSError as error:
            raise InvalidParamsError(f"Cannot open a store in {home}: {error.strerror}.") from None
        self.database = Database(self.path)
        self.index = LocalIndex(self.database, self.path / "index")
        self.backend = Backend(
            SqliteStore(self.database),
            SqliteOutbox(self.database),
            SqliteMetadataStore(self.database),
            self.index,
            SqliteTaskQueue(self.database),
        )

    def close(self) -> None:
        self.index.close()
        self.database.close()
        if self._temporary_directory:
            self._temporary_directory.cleanup()

    def _create_with_private_mode(self) -> None:
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        # A non-empty directory keeps its mode, as it may contain unrelated files. The store's files are
        # owner-only in either case.
        if not any(self.path.iterdir()):
            self.path.chmod(0o700)
        if not (self.path / FILE_NAME).exists():
            (self.path / FILE_NAME).touch(0o600)


def _is_writable(directory: Path) -> bool:
    return all(os.access(path, os.W_OK) for path in (directory, directory / FILE_NAME))


def _copy_store(source: Path, destination: Path) -> None:
    """Copy the database and index files. Raises `UnavailableError` if the database changes meanwhile."""

    def get_file_stats() -> dict[Path, tuple[int, int]]:
        files = filter(Path.exists, (source / FILE_NAME, source / f"{FILE_NAME}-wal"))
        return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in files}

    (destination / "index").mkdir()
    initial_stats = get_file_stats()
    for path in (*source.glob(f"index/*{SUFFIX}"), *initial_stats):
        shutil.copyfile(path, destination / path.relative_to(source))
    if get_file_stats() != initial_stats:
        raise UnavailableError(f"{source} is not writable, and changed while it was being copied. Retry.")
