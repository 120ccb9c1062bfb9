"""Downloads models from the Hugging Face Hub, and locates them in its local cache."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from rickhouse.domain.errors import UnavailableError

SNAPSHOTS_DIRECTORY = "snapshots"
_METADATA_TIMEOUT_SECONDS = 5
# The HTTP client raises OverflowError for a connect timeout above about 24 days.
_MAX_TIMEOUT_SECONDS = 24 * 60 * 60


def is_hub_name(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name))


def get_cached_directory(name: str) -> Path | None:
    """Return the cached snapshot directory of model `name`, or None.

    This reads the documented cache layout, because the client's lookup imports its entire HTTP stack.
    """
    from huggingface_hub.constants import HF_HUB_CACHE

    repository = Path(HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
    with suppress(FileNotFoundError):
        return repository / SNAPSHOTS_DIRECTORY / (repository / "refs/main").read_text()
    return None


def download_file(name: str, filename: str, revision: str | None = None) -> Path:
    from huggingface_hub import constants, hf_hub_download

    # HF_HUB_ETAG_TIMEOUT overrides the `etag_timeout` argument, so the setting itself is limited.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    return Path(hf_hub_download(name, filename, revision=revision))


def download_model(
    name: str, select_files: Callable[[Sequence[str], Callable[[str], Path]], list[str]]
) -> Path | None:
    """Download the selected files of model `name`, and return their directory, or None if there are none.

    `select_files` receives the repository's listing and a function that downloads one file. The hub client
    shows progress on a terminal.
    """
    from huggingface_hub import list_repo_files

    try:
        filenames = select_files(list_repo_files(name), partial(download_file, name))
        local_paths = [str(download_file(name, filename)) for filename in filenames]
    except Exception as error:
        raise UnavailableError(
            f"Model {name} could not be downloaded from huggingface.co ({type(error).__name__}). "
            "Check the model name and the network connection, or pass a directory instead of the name."
        ) from error
    return Path(local_paths[-1].removesuffix(str(Path(filenames[-1])))) if filenames else None


def add_to_snapshot(name: str, snapshot: Path, filename: str) -> None:
    """Download `filename` at the revision of `snapshot`.

    `refs/main` does not move, so the cached model stays usable if the download fails.
    """
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    try:
        # One request without retries, which fails quickly offline.
        url = hf_hub_url(name, filename, revision=snapshot.name)
        get_hf_file_metadata(url, timeout=_METADATA_TIMEOUT_SECONDS)
        download_file(name, filename, revision=snapshot.name)
    except Exception as error:
        raise UnavailableError(
            f"{name}/{filename} could not be downloaded from huggingface.co ({type(error).__name__})."
        ) from error
