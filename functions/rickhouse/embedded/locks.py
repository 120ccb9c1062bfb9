"""File locks for the processes that share a store directory."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from filelock import BaseFileLock


def create_file_lock(path: Path) -> BaseFileLock:
    """Return a lock that excludes every other lock on `path`, including those in this process."""
    # Imported lazily: filelock imports asyncio, and read-only commands take no lock.
    from filelock import FileLock

    return FileLock(path, mode=0o600)
