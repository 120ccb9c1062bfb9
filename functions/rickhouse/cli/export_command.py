"""`export`: write the store as JSON Lines."""

import gzip
import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Annotated, cast

import typer

from rickhouse.cli import connection
from rickhouse.cli.output import create_progress_bar
from rickhouse.domain.errors import InvalidParamsError

_PROGRESS_INTERVAL = 1000


def export_entries(
    path: Annotated[str, typer.Argument(help="The file to write; .gz compresses it.")] = "-",
) -> None:
    from rickhouse.importing.sources import has_other_format_suffix

    if has_other_format_suffix(path):
        raise InvalidParamsError(f"{path}: an export is JSON Lines. End its name with .jsonl or .jsonl.gz.")
    with (
        _open_output(path) as file,
        connection.open_existing_store(read_only=True) as store,
        create_progress_bar() as bar,
    ):
        task = bar.add_task("Exporting", total=None, visible=not file.isatty())
        for line_count, line in enumerate(store.export(), 1):
            file.write(json.dumps(line, ensure_ascii=False).encode() + b"\n")
            if line_count % _PROGRESS_INTERVAL == 0:
                bar.update(task, description=f"Exporting: {line_count:,} entries")


@contextmanager
def _open_output(name: str) -> Iterator[IO[bytes]]:
    """Write to a temporary file and rename it, so that a failure leaves an earlier export intact."""
    if name == "-":
        yield sys.stdout.buffer
        return
    path = Path(name).resolve()
    if path.exists() and not path.is_file():
        with path.open("wb") as device:
            yield device
        return
    if not path.parent.is_dir():
        raise InvalidParamsError(f"{name}: directory {path.parent} does not exist.")
    with tempfile.TemporaryDirectory(dir=path.parent) as directory:
        temporary_path = Path(directory) / path.name
        temporary_path.touch(0o600)
        with (
            gzip.open(temporary_path, "wb", 6) if name.endswith(".gz") else temporary_path.open("wb") as file
        ):
            yield cast(IO[bytes], file)
            is_empty = not file.tell()
        if is_empty and path.exists() and path.stat().st_size > temporary_path.stat().st_size:
            raise InvalidParamsError(
                f"The store is empty, so {name} was not overwritten. Check RICKHOUSE_HOME."
            )
        temporary_path.replace(path)
