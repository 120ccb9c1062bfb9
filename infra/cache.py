"""A cache of installed tools, shared by all checkouts on a host."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from infra.conda import install_packages

CHECKOUT = Path(__file__).resolve().parent.parent
REQUIREMENTS = CHECKOUT / "requirements"
LAMBDA_PYTHON_VERSION = (CHECKOUT / ".python-version").read_text().strip()
# LocalStack 4.14.0 declares support for Python 3.13 only.
LOCALSTACK_PYTHON_VERSION = "3.13"


def get_cache_directory() -> Path:
    if configured_path := os.environ.get("STACK_CACHE"):
        return Path(configured_path).resolve()
    # Under root, OpenSearch runs as user `nobody`, who cannot access root's home directory.
    return Path("/var/cache/rickhouse-stack") if os.geteuid() == 0 else user_cache_path("rickhouse-stack")


def compute_fingerprint(inputs: Iterable[str | Path]) -> str:
    """Return a short hash of `inputs`. A `Path` contributes its file content, not its name."""
    digest = hashlib.sha256()
    for part in inputs:
        digest.update(part.read_bytes() if isinstance(part, Path) else part.encode())
        digest.update(b"\0")
    return digest.hexdigest()[:12]


def build_cached(name: str, inputs: Iterable[str | Path], build: Callable[[Path], object]) -> Path:
    """Return the cache directory for `name` and `inputs`, calling `build` to populate it on a cache miss."""
    directory = get_cache_directory() / f"{name}-{compute_fingerprint(inputs)}"
    completion_marker = directory / ".complete"
    directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{directory}.lock"):
        if not completion_marker.exists():
            print(f"Installing {name} in {directory}", flush=True)
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
            build(directory)
            completion_marker.touch()
    return directory


def install_from_conda_forge(specs: list[str], prefix: Path) -> None:
    install_packages(specs, prefix, get_cache_directory() / "downloads")


def install_python(version: str) -> Path:
    """Return the path of a cached conda-forge interpreter of `version`."""
    specs = [f"python={version}"]
    return (
        build_cached("python", specs, lambda prefix: install_from_conda_forge(specs, prefix)) / "bin/python"
    )


def run_uv(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)
