"""Stores models in a deployment's S3 bucket. Each model is one tar file, so that its upload is atomic."""

import shutil
import tarfile
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import boto3
from boto3.exceptions import Boto3Error
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from rickhouse.domain.errors import UnavailableError

# S3 reports a missing object as AccessDenied to a role that may not list the bucket.
_NOT_FOUND_CODES = ("NoSuchKey", "AccessDenied")
_STREAM_BUFFER_BYTES = 1 << 16
# botocore's default timeouts and retries would exceed API Gateway's timeout.
_CONNECT_TIMEOUT_SECONDS, _READ_TIMEOUT_SECONDS, _MAX_ATTEMPTS = 2, 8, 2


def upload_model(
    bucket: str, name: str, files: Mapping[str, Path], on_progress: Callable[[int], object]
) -> None:
    """Upload `files`, keyed by archive path. `on_progress` receives the byte count of each sent chunk."""
    with tempfile.TemporaryFile() as archive_file:
        # The files in the hub cache are symlinks.
        with tarfile.open(fileobj=archive_file, mode="w", dereference=True) as archive:
            for archive_path, path in files.items():
                archive.add(path, archive_path)
        archive_file.seek(0)
        try:
            boto3.Session().client("s3").upload_fileobj(
                archive_file, bucket, _get_object_key(name), Callback=on_progress
            )
        except (Boto3Error, BotoCoreError, ClientError) as error:
            raise UnavailableError(
                f"Model {name} could not be uploaded. Check that you may write to bucket {bucket}. {error}"
            ) from None


def download_model(bucket: str, name: str, directory: Path) -> None:
    """Download model `name` and extract it to `directory` atomically."""
    # Imported here because Windows has no `fcntl`, and can still upload.
    import fcntl

    directory.parent.mkdir(parents=True, exist_ok=True)
    # Lambda keeps /tmp after a timeout. With a fixed name, a retry deletes the killed download's files.
    staging_directory = directory.with_name(f".{directory.name}.partial")
    with directory.with_name(f".{directory.name}.lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        # Another process may have completed the download while this one waited for the lock.
        if directory.is_dir():
            return
        shutil.rmtree(staging_directory, ignore_errors=True)
        _extract_archive(bucket, name, staging_directory)
        staging_directory.rename(directory)


def _extract_archive(bucket: str, name: str, directory: Path) -> None:
    advice = f"Run `rickhouse model push {name} --stack STACK`."
    try:
        body = _create_download_client().get_object(Bucket=bucket, Key=_get_object_key(name))["Body"]
        # Extracted as a stream, so that the archive itself uses no disk space.
        with body, tarfile.open(fileobj=body, mode="r|", bufsize=_STREAM_BUFFER_BYTES) as archive:
            archive.extractall(directory, filter="data")
    except tarfile.TarError as error:
        raise UnavailableError(f"Model {name} is damaged in the deployment's bucket. {advice}") from error
    except (BotoCoreError, ClientError) as error:
        if isinstance(error, ClientError) and error.response["Error"]["Code"] in _NOT_FOUND_CODES:
            raise UnavailableError(f"Model {name} is not in the deployment's bucket. {advice}") from None
        raise UnavailableError(f"Model {name} could not be read from S3. Retry shortly.") from error


def _create_download_client() -> Any:
    config = Config(
        connect_timeout=_CONNECT_TIMEOUT_SECONDS,
        read_timeout=_READ_TIMEOUT_SECONDS,
        retries={"mode": "standard", "total_max_attempts": _MAX_ATTEMPTS},
    )
    return boto3.Session().client("s3", config=config)


def _get_object_key(name: str) -> str:
    return f"{name}.tar"
