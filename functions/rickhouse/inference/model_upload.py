"""Uploads a model to a deployment's S3 bucket, after downloading and converting it if necessary."""

import math

from rich.console import Console
from rich.progress import Progress

from rickhouse.domain.errors import InvalidParamsError
from rickhouse.inference import hub, s3_models
from rickhouse.inference.model_files import ModelFiles, fetch_model
from rickhouse.settings import Settings

_BYTES_PER_MB = 1 << 20
# `OnnxRunner` opens two sessions, each with a copy of the weights, and loading needs temporary buffers.
_MEMORY_PER_WEIGHTS_BYTE = 2.5
_MEMORY_PER_TOKENIZER_BYTE = 15
# The runtime, a request, and the default models that the same function may load.
_RESERVED_MEMORY_MB = 600
_MAX_LAMBDA_MEMORY_MB = 10_240


def push_model(name: str, bucket_name: str, function_memory_mb: int, settings: Settings) -> int:
    """Upload model `name` to `bucket_name`, and return its size in bytes.

    Raise `InvalidParamsError` if a function with `function_memory_mb` of memory could not load it.
    """
    if not hub.is_hub_name(name):
        raise InvalidParamsError(
            f"model {name} must be named owner/name. Put a custom model in RICKHOUSE_MODELS_FOLDER."
        )
    # `models_bucket` is cleared so that the model comes from its source, not from an earlier upload.
    files = fetch_model(name, settings.model_copy(update={"models_bucket": None}))
    _check_memory(name, files, function_memory_mb)
    size_bytes, console = sum(path.stat().st_size for path in files.paths), Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(name, total=size_bytes)
        archive_paths = {files.get_relative_path(path): path for path in files.paths}
        s3_models.upload_model(
            bucket_name, name, archive_paths, lambda byte_count: progress.advance(task, byte_count)
        )
    return size_bytes


def estimate_memory_mb(files: ModelFiles) -> int:
    """Return the estimated peak memory of a function that loads `files`."""
    tokenizer_bytes = files.tokenizer.stat().st_size
    weights_bytes = sum(path.stat().st_size for path in files.paths) - tokenizer_bytes
    model_bytes = weights_bytes * _MEMORY_PER_WEIGHTS_BYTE + tokenizer_bytes * _MEMORY_PER_TOKENIZER_BYTE
    return _RESERVED_MEMORY_MB + math.ceil(model_bytes / _BYTES_PER_MB)


def _check_memory(name: str, files: ModelFiles, function_memory_mb: int) -> None:
    required_mb = estimate_memory_mb(files)
    if required_mb <= function_memory_mb:
        return
    if required_mb > _MAX_LAMBDA_MEMORY_MB:
        advice = f"Lambda allows at most {_MAX_LAMBDA_MEMORY_MB:,} MB, so use a smaller or a hosted model."
    else:
        advice = f"Deploy with ReaderMemoryMB and WriterMemoryMB of at least {required_mb}."
    raise InvalidParamsError(
        f"model {name} needs about {required_mb:,} MB of memory, "
        f"and the deployment's smallest function has {function_memory_mb:,} MB. {advice}"
    )
