"""Sets up the virtual environment and input files of the peers, the systems that are compared."""

import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np

from benchmarks.data import TECH, Datasets, iter_embedding_pages
from infra.cache import CHECKOUT, REQUIREMENTS, build_cached, run_uv

_REQUIREMENTS_FILE = REQUIREMENTS / "peers.txt"


def build_peer_command(script: str, *arguments: object) -> list[str]:
    def install_peers(directory: Path) -> None:
        run_uv("venv", "--python", sys.executable, directory)
        run_uv(
            "pip", "install", "--python", directory, "--compile-bytecode", "--requirement", _REQUIREMENTS_FILE
        )

    python = (
        build_cached("bench-peers", [_REQUIREMENTS_FILE, sysconfig.get_python_version()], install_peers)
        / "bin/python"
    )
    return [str(python), "-m", f"benchmarks.peers.{script}", *map(str, arguments)]


def build_peer_environment(directory: Path) -> dict[str, str]:
    """Return a peer's environment variables, with HOME set to `directory` to isolate its files."""
    telemetry_settings = {
        "ANONYMIZED_TELEMETRY": "False",
        "ORT_DISABLE_TELEMETRY": "1",
        "FASTMCP_CHECK_FOR_UPDATES": "off",
    }
    return (
        os.environ | telemetry_settings | {"HOME": str(directory), "PYTHONPATH": str(CHECKOUT), "TZ": "UTC"}
    )


def load_peer(script: str, datasets: Datasets, size: int) -> Path:
    """Return the cached directory into which `script` has loaded `size` corpus entries."""

    def write_directory(directory: Path) -> None:
        command = build_peer_command(script, "load", directory, build_corpus_files(datasets, size))
        subprocess.run(command, env=build_peer_environment(directory), check=True)

    return build_cached(
        f"bench-{script}-{size}",
        [_REQUIREMENTS_FILE, str(build_corpus_files(datasets, size))],
        write_directory,
    )


def build_corpus_files(datasets: Datasets, size: int) -> Path:
    """Return a directory with entries.jsonl, and vectors.npy with one whole-entry vector per line."""
    home = datasets.build_store(TECH, size)

    def write_directory(directory: Path) -> None:
        links = {line["id"]: line.get("links", []) for line in datasets.read_records(TECH, "corpus", size)}
        vectors = []
        with (directory / "entries.jsonl").open("w") as file:
            for record, embedding in (pair for page in iter_embedding_pages(home) for pair in page):
                targets = [id_ for id_ in links[record.entry.id] if id_ in links]
                print(json.dumps(record.entry.to_dict() | {"links": targets}), file=file)
                vectors.append(embedding.whole)
        np.save(directory / "vectors.npy", np.stack(vectors))

    return build_cached(f"bench-corpus-{size}", [str(home)], write_directory)
