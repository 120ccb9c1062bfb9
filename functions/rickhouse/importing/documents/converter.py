"""Converting documents in a worker process, so that a crash or an exceeded limit fails only one file."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from rickhouse.domain.errors import require_extra
from rickhouse.importing.documents.document import ConversionError, Document

TIMEOUT_SECONDS = 60.0
MAX_MEMORY_BYTES = 2 * 2**30
_LIBRARY_NAME = "xberg"


class Converter:
    """Starts its worker on first use, and again after a crash or `close`."""

    def __init__(self) -> None:
        self._worker: subprocess.Popen[str] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def convert(self, path: Path, *, includes_rows: bool = False) -> Document:
        """Raises `ConversionError` for a bad file, and `InvalidParamsError` if the extra is not installed."""
        worker = self._worker = self._worker or _start_worker()
        assert worker.stdin
        assert worker.stdout
        start_time = time.monotonic()
        with suppress(BrokenPipeError):
            worker.stdin.write(json.dumps([str(path), includes_rows]) + "\n")
            worker.stdin.flush()
        if not (line := worker.stdout.readline()).endswith("\n"):
            self.close()
            if time.monotonic() - start_time >= TIMEOUT_SECONDS:
                raise ConversionError(f"took more than {TIMEOUT_SECONDS:g} seconds to convert. Split it.")
            raise ConversionError(
                f"needs more than {MAX_MEMORY_BYTES // 2**20:,} MiB of memory to convert, or crashed the "
                "converter. Split it, or save it again."
            )
        reply = json.loads(line)
        if "error" in reply:
            raise ConversionError(reply["error"])
        return Document(**reply)

    def close(self) -> None:
        if worker := self._worker:
            self._worker = None
            with suppress(BrokenPipeError), worker:
                worker.kill()


def _start_worker() -> subprocess.Popen[str]:
    # Only the worker imports the library, which is large.
    with require_extra("documents"):
        if not find_spec(_LIBRARY_NAME):
            raise ModuleNotFoundError(name=_LIBRARY_NAME)
    limits = str(TIMEOUT_SECONDS), str(MAX_MEMORY_BYTES)
    return subprocess.Popen(
        # -P keeps the current directory, which may be the imported one, out of `sys.path`.
        [sys.executable, "-P", "-m", "rickhouse.importing.documents.worker", *limits],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        encoding="ascii",
    )
