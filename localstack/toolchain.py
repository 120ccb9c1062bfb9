"""Installs the local stack's services. Requires no Docker, root access, system Java or conda."""

import hashlib
import os
import shutil
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from infra.cache import (
    LAMBDA_PYTHON_VERSION,
    LOCALSTACK_PYTHON_VERSION,
    REQUIREMENTS,
    build_cached,
    install_from_conda_forge,
    install_python,
    run_uv,
)

OPENSEARCH_VERSION = "3.5.0"
_OPENSEARCH_SPECS = [f"opensearch=={OPENSEARCH_VERSION}", "openjdk=25", "maven"]
_KNN_SHA256 = "99fdf3ac9ef95974e276298b83a58532bf21ba13bd5fd96a4b59465b7e613309"
_PLUGIN_DIRECTORY = Path(__file__).resolve().parent / "plugin"


@dataclass(frozen=True)
class Toolchain:
    """Installation prefixes. LocalStack and ministack need different botocore versions."""

    opensearch: Path
    localstack: Path
    ministack: Path
    lambda_runtime: Path


def install_toolchain() -> Toolchain:
    with ThreadPoolExecutor() as pool:
        opensearch = pool.submit(
            build_cached, "opensearch", [*_OPENSEARCH_SPECS, _KNN_SHA256], _install_opensearch
        )
        localstack = pool.submit(
            _build_virtualenv, "localstack", LOCALSTACK_PYTHON_VERSION, _PLUGIN_DIRECTORY
        )
        ministack = pool.submit(_build_virtualenv, "ministack", LAMBDA_PYTHON_VERSION)
        runtime = pool.submit(_build_virtualenv, "lambda-runtime", LAMBDA_PYTHON_VERSION)
    return Toolchain(opensearch.result(), localstack.result(), ministack.result(), runtime.result())


def _build_virtualenv(name: str, python_version: str, *projects: Path) -> Path:
    """Return a cached virtual environment with requirements/`name`.txt and `projects` installed."""
    requirements_path, python = REQUIREMENTS / f"{name}.txt", install_python(python_version)
    sources = sorted(path for project in projects for path in project.iterdir() if path.is_file())

    def install_requirements(directory: Path) -> None:
        run_uv("venv", "--python", python, directory)
        run_uv(
            "pip",
            "install",
            "--python",
            directory,
            "--no-deps",
            "--requirement",
            requirements_path,
            *projects,
        )

    return build_cached(name, [str(python), requirements_path, *sources], install_requirements)


def _install_opensearch(prefix: Path) -> None:
    install_from_conda_forge(_OPENSEARCH_SPECS, prefix)
    archive = _fetch_knn_plugin(prefix)
    if hashlib.sha256(archive.read_bytes()).hexdigest() != _KNN_SHA256:
        raise RuntimeError(f"{archive} does not have the expected SHA-256.")
    with zipfile.ZipFile(archive) as plugin:
        plugin.extractall(prefix / "libexec/opensearch/plugins/opensearch-knn")
    archive.unlink()


def _fetch_knn_plugin(prefix: Path) -> Path:
    """Download the k-NN plugin as a Maven artifact, because conda-forge's OpenSearch has no plugins."""
    # Prefer the system's Maven, which is configured with the local mirrors and certificates.
    maven, environment = shutil.which("mvn"), dict(os.environ)
    if maven is None:
        maven = str(prefix / "bin/mvn")
        environment["JAVA_HOME"] = str(prefix / "lib/jvm")
    artifact = f"org.opensearch.plugin:opensearch-knn:{OPENSEARCH_VERSION}.0:zip"
    copy_arguments = ["dependency:copy", f"-Dartifact={artifact}", f"-DoutputDirectory={prefix}"]
    subprocess.run(
        [maven, "--batch-mode", "--quiet", *copy_arguments], cwd=prefix, env=environment, check=True
    )
    return prefix / f"opensearch-knn-{OPENSEARCH_VERSION}.0.zip"
