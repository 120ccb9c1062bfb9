"""The process that `Converter` starts. It replies to each JSON line on standard input with another."""

import faulthandler
import json
import os
import sys
from pathlib import Path

from rickhouse.importing.documents.document import ConversionError
from rickhouse.importing.documents.extraction import extract_document


def serve_requests(timeout_seconds: float, max_memory_bytes: int) -> None:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (max_memory_bytes, max_memory_bytes))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="ascii") as replies:
        # Output of the library must not mix with the replies.
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        for path, includes_rows in map(json.loads, sys.stdin):
            # This timer also ends a process that is in native code, or whose parent has exited.
            faulthandler.dump_traceback_later(timeout_seconds, exit=True)
            try:
                reply = vars(extract_document(Path(path), includes_rows=includes_rows))
            except ConversionError as error:
                reply = {"error": str(error)}
            faulthandler.cancel_dump_traceback_later()
            replies.write(json.dumps(reply) + "\n")
            replies.flush()


if __name__ == "__main__":
    serve_requests(float(sys.argv[1]), int(sys.argv[2]))
