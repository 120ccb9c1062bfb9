"""`python -m infra.bundle` builds the deployment zip that all Lambda functions share."""

import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

from infra.cache import (
    CHECKOUT,
    LAMBDA_PYTHON_VERSION,
    REQUIREMENTS,
    build_cached,
    compute_fingerprint,
    install_python,
    run_uv,
)
from rickhouse.inference.model_files import fetch_model
from rickhouse.settings import DEFAULT_MODEL

BUNDLE = CHECKOUT / "build/bundle.zip"
LAMBDA_LIMIT_BYTES = 250 * 1024 * 1024

_PACKAGE = CHECKOUT / "functions/rickhouse"
_REQUIREMENTS_PATH = REQUIREMENTS / "functions.txt"
# Amazon Linux 2023 has glibc 2.34.
_PLATFORM = "x86_64-manylinux_2_34"
_LOCAL_ONLY_PACKAGES = ("cli", "embedded")
_AWS_SERVICES = ("bedrock-runtime", "dynamodb", "s3", "secretsmanager", "sts")
_UNUSED_PATH_PATTERNS = (
    "bin",
    "numpy/**/tests",
    "onnxruntime/capi/libonnxruntime.so*",
    "onnxruntime/transformers",
)


def build_bundle() -> str:
    """Rebuild `BUNDLE` if its inputs have changed, and return its version (a hash of the inputs)."""
    base = build_cached(
        "bundle", [_REQUIREMENTS_PATH, Path(__file__), DEFAULT_MODEL, LAMBDA_PYTHON_VERSION], _build_base
    )
    sources = _list_source_files()
    version = compute_fingerprint(
        [base.name, *(str(path.relative_to(_PACKAGE)) for path in sources), *sources]
    )
    if _read_bundle_version() == version:
        return version

    BUNDLE.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=BUNDLE.parent) as temporary_directory:
        staging_directory, temporary_zip = (
            Path(temporary_directory, "tree"),
            Path(temporary_directory, "bundle.zip"),
        )
        for path in sources:
            _copy_file(path, staging_directory / path.relative_to(_PACKAGE.parent))
        shutil.copy(base / "base.zip", temporary_zip)
        _compile_and_archive(temporary_zip, staging_directory, comment=version)
        if (size := get_unzipped_size(temporary_zip)) > LAMBDA_LIMIT_BYTES:
            raise SystemExit(f"The bundle unzips to {size:,} bytes. Lambda allows {LAMBDA_LIMIT_BYTES:,}.")
        temporary_zip.replace(BUNDLE)
    return version


def get_unzipped_size(archive: Path) -> int:
    with zipfile.ZipFile(archive) as bundle:
        return sum(member.file_size for member in bundle.infolist())


def _list_source_files() -> list[Path]:
    return sorted(
        path
        for path in _PACKAGE.rglob("*")
        if path.is_file()
        and "__pycache__" not in path.parts
        and path.relative_to(_PACKAGE).parts[0] not in _LOCAL_ONLY_PACKAGES
    )


def _read_bundle_version() -> str | None:
    if not BUNDLE.exists():
        return None
    with zipfile.ZipFile(BUNDLE) as bundle:
        return bundle.comment.decode()


def _build_base(output_directory: Path) -> None:
    """Build base.zip from the dependencies and the default model, which are slow to zip and rarely change."""
    staging_directory = output_directory / "tree"
    python = install_python(LAMBDA_PYTHON_VERSION)
    platform_options = ["--python-platform", _PLATFORM, "--only-binary", ":all:"]
    run_uv(
        "pip",
        "install",
        "--python",
        python,
        "--target",
        staging_directory,
        *platform_options,
        "--no-deps",
        "-r",
        _REQUIREMENTS_PATH,
    )
    _prune_unused_files(staging_directory)
    files = fetch_model(DEFAULT_MODEL)
    for path in files.paths:
        _copy_file(path, staging_directory / "models" / DEFAULT_MODEL / files.get_relative_path(path))
    _compile_and_archive(output_directory / "base.zip", staging_directory)
    shutil.rmtree(staging_directory)


def _prune_unused_files(staging_directory: Path) -> None:
    services = (staging_directory / "botocore/data").iterdir()
    other_services = [path for path in services if path.is_dir() and path.name not in _AWS_SERVICES]
    for path in [
        *other_services,
        *(path for pattern in _UNUSED_PATH_PATTERNS for path in staging_directory.glob(pattern)),
    ]:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _copy_file(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, destination)


def _compile_and_archive(archive: Path, staging_directory: Path, comment: str = "") -> None:
    """Compile `staging_directory` to bytecode, append its files to `archive`, and set the zip `comment`."""
    # Lambda's code directory is read-only and does not preserve mtimes, so ship unchecked-hash bytecode.
    options = ["-q", "-j0", "--invalidation-mode=unchecked-hash", "-s", str(staging_directory)]
    subprocess.run(
        [install_python(LAMBDA_PYTHON_VERSION), "-m", "compileall", *options, staging_directory], check=True
    )
    with zipfile.ZipFile(archive, "a") as bundle:
        bundle.comment = comment.encode()
        for path in sorted(filter(Path.is_file, staging_directory.rglob("*"))):
            member = zipfile.ZipInfo(path.relative_to(staging_directory).as_posix())
            # Mode 0644, so that Lambda's user can read the file regardless of the build's umask.
            member.external_attr = 0o100644 << 16
            bundle.writestr(member, path.read_bytes(), zipfile.ZIP_DEFLATED, compresslevel=3)


if __name__ == "__main__":
    build_bundle()
    print(f"{BUNDLE} unzips to {get_unzipped_size(BUNDLE) >> 20} of {LAMBDA_LIMIT_BYTES >> 20} MiB.")
