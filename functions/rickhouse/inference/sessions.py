"""Opens ONNX Runtime sessions, optionally from a cached copy of the optimized graph."""

import mmap
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from xxhash import xxh3_64

from rickhouse.inference.conversion.cache import get_derived_directory

_GRAPH_FILE, _WEIGHTS_FILE = "model.onnx", "weights"
_LOG_LEVEL_FATAL = 4


def open_session(weights: Path, threads: int, *, cache_graph: bool, can_overflow: bool) -> Any:
    """Return an inference session for the model file `weights`.

    `cache_graph` caches the optimized graph on disk, because optimization takes most of the load time.
    `can_overflow` enables the int8 overflow workaround in `_create_overflow_safe_session`.
    """
    if cache_graph:
        # The cache is optional, and its directory may be unwritable or created first by another process.
        with suppress(Exception):
            return _create_overflow_safe_session(_ensure_optimized_graph(weights), threads, can_overflow)
    return _create_overflow_safe_session(weights, threads, can_overflow)


def _create_overflow_safe_session(path: Path, threads: int, can_overflow: bool) -> Any:
    """On x86 without VNNI, products of int8 weights overflow unless the runtime rewrites the weights.

    The rewrite is requested on every load, because a cached graph can be moved to another machine.
    """
    if can_overflow:
        options = _build_options(threads)
        options.add_session_config_entry("session.x64quantprecision", "1")
        # The runtime raises `Fail` for weights that are shared between layers.
        with suppress(Fail):
            return _create_session(path, options)
    return _create_session(path, _build_options(threads))


def _ensure_optimized_graph(weights: Path) -> Path:
    """Return the path of the cached optimized graph, creating it if it is missing or corrupt."""
    directory = get_derived_directory("optimised", weights, onnxruntime.__version__)
    if not _has_valid_checksum(directory):
        shutil.rmtree(directory, ignore_errors=True)
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory.parent) as temporary_directory:
            (staging_directory := Path(temporary_directory, "staging")).mkdir()
            options = _build_options(threads=1)
            options.optimized_model_filepath = str(staging_directory / _GRAPH_FILE)
            _create_session(weights, options)
            (staging_directory / _compute_checksum(staging_directory)).touch()
            staging_directory.rename(directory)
    return directory / _GRAPH_FILE


def _has_valid_checksum(directory: Path) -> bool:
    """Verify the checksum, which is stored as the name of an empty file.

    Corrupt weights would load without error and produce wrong vectors.
    """
    with suppress(OSError, ValueError):
        return (directory / _compute_checksum(directory)).exists()
    return False


def _compute_checksum(directory: Path) -> str:
    checksum = xxh3_64()
    for name in (_GRAPH_FILE, _WEIGHTS_FILE):
        with (
            (directory / name).open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
        ):
            checksum.update(data)
    return checksum.hexdigest()


def _build_options(threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, _LOG_LEVEL_FATAL
    # The next level only benefits image models, and makes the graph specific to one processor type.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    # Stops idle threads from spinning between runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # With the weights in a separate file, loading a cached graph memory-maps them instead of parsing them.
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", _WEIGHTS_FILE)
    return options


def _create_session(path: Path, options: Any) -> Any:
    return onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
