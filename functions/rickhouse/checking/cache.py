"""The cache of one checked directory. Its contents are addressed by hash, so they are never stale."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import xxhash
from pydantic import TypeAdapter

from rickhouse.domain.errors import UnavailableError
from rickhouse.embedded.locks import create_file_lock
from rickhouse.version import VERSION

# Increment it when parsing, embedding or detection changes without a new `VERSION`.
_CACHE_FORMAT = 2
_CHECKSUM_FILE = "checksum"
_READ_BYTES = 2**20


@contextmanager
def open_cache(directory: Path, model: str) -> Iterator[None]:
    """Lock `directory`, and empty it unless a run with this version and `model` left it as it is.

    A checksum also detects the damage that SQLite would not, such as a changed vector.
    """
    try:
        with _lock_and_validate(directory, model):
            yield
    except OSError as error:
        raise UnavailableError(
            f"The cache in {directory.parent} cannot be used: {error.strerror}. "
            "Choose another with --cache-dir."
        ) from None


@contextmanager
def _lock_and_validate(directory: Path, model: str) -> Iterator[None]:
    directory.parent.mkdir(0o700, parents=True, exist_ok=True)
    with create_file_lock(directory.with_suffix(".lock")):
        if not _has_valid_checksum(directory, model):
            with suppress(FileNotFoundError):
                shutil.rmtree(directory)
            directory.mkdir(0o700)
        try:
            yield
        finally:
            # Every write is atomic, so an interrupted run leaves a valid cache from which the next resumes.
            (directory / _CHECKSUM_FILE).write_bytes(_compute_checksum(directory, model))


def read_cached[T](path: Path, adapter: TypeAdapter[T]) -> T | None:
    return adapter.validate_json(path.read_bytes()) if path.exists() else None


def write_cached[T](path: Path, adapter: TypeAdapter[T], value: T) -> None:
    temporary_path = path.with_suffix(".unfinished")
    temporary_path.write_bytes(adapter.dump_json(value))
    temporary_path.replace(path)


def _has_valid_checksum(directory: Path, model: str) -> bool:
    with suppress(OSError):
        return (directory / _CHECKSUM_FILE).read_bytes() == _compute_checksum(directory, model)
    return False


def _compute_checksum(directory: Path, model: str) -> bytes:
    checksum = xxhash.xxh3_128(repr((VERSION, _CACHE_FORMAT, model)).encode())
    for path in sorted(directory.rglob("*")):
        if path.is_file() and path.name != _CHECKSUM_FILE:
            checksum.update(path.relative_to(directory).as_posix().encode())
            with path.open("rb") as file:
                while chunk := file.read(_READ_BYTES):
                    checksum.update(chunk)
    return checksum.hexdigest().encode()
