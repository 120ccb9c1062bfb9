"""Benchmarks CLI commands, from process start to exit, against release 0.1.0."""

import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.data import SIZES, TECH, Datasets
from benchmarks.processes import RICKHOUSE, run_command
from benchmarks.report import publish_table
from benchmarks.timing import format_number, measure_latency
from infra.cache import CHECKOUT, build_cached, run_uv
from rickhouse.embedded.store.database import FILE_NAME
from rickhouse.embedded.store.migrations import MIGRATIONS

_BASELINE_COMMIT = "759e798"
_COPY_TO_FORMAT_1_SQL = """
    INSERT INTO entries SELECT key, id, revision, imported, document FROM source.entries
        WHERE key IS NOT NULL ORDER BY key;
    INSERT INTO vectors SELECT key, model, id, data FROM source.vectors WHERE key IS NOT NULL;
    INSERT INTO relations SELECT id, from_id, to_id, queue_score, document FROM source.relations
        WHERE id IS NOT NULL;
    INSERT INTO changes SELECT * FROM source.changes;
    INSERT INTO layout SELECT * FROM source.layout;
    PRAGMA main.user_version = 1; PRAGMA main.journal_mode = WAL"""
_IMPORT_LIBRARIES_SCRIPT = (
    "import faiss, numpy, onnxruntime, pydantic.main, rich.console, tokenizers, typer, os; os._exit(0)"
)
_RUN_COUNT = 12


def _install_release(directory: Path) -> None:
    subprocess.run(["git", "clone", "--quiet", CHECKOUT, source := directory / "source"], check=True)
    subprocess.run(["git", "-C", source, "checkout", "--quiet", _BASELINE_COMMIT], check=True)
    run_uv("venv", "--python", sys.executable, directory / "venv")
    pins = source / "requirements/dev.txt"
    run_uv(
        "pip", "install", "--python", directory / "venv", "--compile-bytecode", "--constraint", pins, source
    )


def _convert_to_format_1(home: Path) -> None:
    """Give the baseline release the same entries and vectors without a second import."""
    source = (home / FILE_NAME).rename(home / "source.db")
    with closing(sqlite3.connect(home / FILE_NAME)) as database:
        database.executescript(";".join(MIGRATIONS[0]))
        database.execute("ATTACH ? AS source", [str(source)])
        database.executescript(_COPY_TO_FORMAT_1_SQL)
    source.unlink()


def run_benchmark(datasets: Datasets) -> None:
    baseline_program = (
        build_cached("bench-release", [_BASELINE_COMMIT], _install_release) / "venv/bin/rickhouse"
    )
    queries = [line["query"] for line in datasets.read_records(TECH, "queries", _RUN_COUNT)]
    calls = {name: [[name]] * _RUN_COUNT for name in ("--help", "list", "status")}
    calls |= {name: [[name, query] for query in queries] for name in ("search", "add")}
    with datasets.copy_store(SIZES[-1]) as home, datasets.copy_store(SIZES[-1]) as baseline_home:
        _convert_to_format_1(baseline_home)
        rows = []
        for name, argument_lists in calls.items():
            baseline, current = (
                measure_latency(partial(_run_program, program, store), argument_lists)
                for program, store in ((baseline_program, baseline_home), (RICKHOUSE, home))
            )
            rows.append(
                [f"`rickhouse {name}`", baseline, current, format_number(current.median / baseline.median)]
            )
        import_timing = measure_latency(
            partial(_run_program, sys.executable, home), [["-c", _IMPORT_LIBRARIES_SCRIPT]] * _RUN_COUNT
        )
    publish_table(
        "commands",
        ["command", "0.1.0", "now", "ratio"],
        [*rows, ["importing a search's libraries", "", import_timing, ""]],
    )


def _run_program(program: str | Path, home: Path, arguments: list[str]) -> None:
    run_command(home, *arguments, program=program)
