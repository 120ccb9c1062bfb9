"""Caches converted checkpoints in the user's cache directory."""

from pathlib import Path

import xxhash

from rickhouse.domain.errors import InvalidParamsError, RickhouseError, UnavailableError
from rickhouse.inference.conversion.checkpoint_format import CHECKPOINT_FILE, CONFIG_FILE

# Increment it when the generated graph changes, to invalidate cached conversions.
_GRAPH_VERSION = 1


def get_derived_directory(kind: str, source: Path, *inputs: object) -> Path:
    """Return the cache path for data derived from `source`, keyed by its path, size, mtime and `inputs`."""
    from platformdirs import user_cache_path

    stat = source.stat()
    key = xxhash.xxh3_128_hexdigest(
        repr((source.resolve(), stat.st_size, stat.st_mtime_ns, *inputs)).encode()
    )
    return user_cache_path("rickhouse", appauthor=False) / kind / key


def get_converted_path(directory: Path) -> Path:
    """Return the cache path for the conversion of the checkpoint in `directory`. It may not exist yet."""
    config = (directory / CONFIG_FILE).read_bytes()
    return (
        get_derived_directory("converted", directory / CHECKPOINT_FILE, _GRAPH_VERSION, config) / "model.onnx"
    )


def convert_once(name: str, directory: Path) -> None:
    """Convert the checkpoint in `directory` unless it is cached.

    A file lock makes concurrent processes wait for one conversion, and the output is written atomically.
    """
    from filelock import FileLock

    target = get_converted_path(directory)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_name("lock")):
            if not target.exists():
                temporary_path = target.with_name("draft")
                temporary_path.write_bytes(_convert_checkpoint(name, directory))
                temporary_path.replace(target)
    except OSError as error:
        raise UnavailableError(
            f"Model {name} could not be converted into {target.parent}: {error.strerror}."
        ) from error


def _convert_checkpoint(name: str, directory: Path) -> bytes:
    from rickhouse.inference.conversion.checkpoint import read_checkpoint
    from rickhouse.inference.conversion.encoder import to_onnx

    try:
        return to_onnx(read_checkpoint(name, directory))
    except RickhouseError, OSError:
        raise
    except Exception as error:
        raise InvalidParamsError(
            f"model {name} is damaged, or its {CHECKPOINT_FILE} does not match its {CONFIG_FILE}."
        ) from error
