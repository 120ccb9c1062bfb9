"""Importing a directory again whenever a note or document in it or its git HEAD changes.

It polls, because file system notifications are lost without an error: after the directory is recreated,
beside an unreadable subdirectory, past the inotify limit, and on network mounts.
"""

import logging
import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rickhouse.domain.errors import RickhouseError, log_failure
from rickhouse.importing.notes.directory_scan import is_importable
from rickhouse.importing.notes.git_history import read_git_head

logger = logging.getLogger(__name__)
_POLL_SECONDS = 0.5
_DEBOUNCE_SECONDS = 0.2
_RETRY_SECONDS = 30.0
_JOIN_TIMEOUT_SECONDS = 5.0
# A large directory is polled less often, so that scanning takes about 2% of one core.
_IDLE_RATIO = 50
_MAX_POLL_SECONDS = 10.0


def watch_directory(directory: Path, load: Callable[[], object], stop: threading.Event | None = None) -> None:
    """Call `load` now and after every change to `directory`, until `stop` is set.

    Each snapshot precedes its import, so a save during an import triggers the next one.
    """
    stop = stop or threading.Event()
    imported_snapshot, retry_time = None, math.inf
    while True:
        start_time = time.monotonic()
        snapshot = _scan_files(directory), read_git_head(directory)
        interval = min(max((time.monotonic() - start_time) * _IDLE_RATIO, _POLL_SECONDS), _MAX_POLL_SECONDS)
        if snapshot != imported_snapshot or start_time >= retry_time:
            if stop.wait(_DEBOUNCE_SECONDS):
                return
            imported_snapshot = snapshot
            retry_time = math.inf if _try_load(directory, load) else time.monotonic() + _RETRY_SECONDS
        if stop.wait(interval):
            return


def _try_load(directory: Path, load: Callable[[], object]) -> bool:
    """Call `load`, log any error, and return whether it succeeded."""
    try:
        load()
    except (RickhouseError, OSError) as error:
        logger.warning("The import of %s failed, and will be retried: %s", directory, error)
    except Exception as error:
        log_failure(logger, f"The import of {directory}, which will be retried,", error)
    else:
        return True
    return False


def _scan_files(directory: Path) -> dict[str, object]:
    """Map each file that can affect an import to its stat fields, and each unreadable directory to errno."""
    snapshot: dict[str, object] = {}
    pending = [str(directory)]
    while pending:
        path = pending.pop()
        try:
            with os.scandir(path) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        if not entry.name.startswith(".") and entry.name != "node_modules":
                            pending.append(entry.path)
                    elif is_importable(entry.name) or entry.name == ".gitignore":
                        stat = entry.stat(follow_symlinks=False)
                        snapshot[entry.path] = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        except OSError as error:
            snapshot[path] = error.errno
    return snapshot


@contextmanager
def watch_in_background(directory: Path, load: Callable[[], object]) -> Iterator[None]:
    """Run `watch_directory` in a daemon thread until the context exits."""
    stop = threading.Event()
    # An interrupted import resumes on the next run, so the exit does not wait for a long import.
    thread = threading.Thread(target=watch_directory, args=(directory, load, stop), daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(_JOIN_TIMEOUT_SECONDS)
