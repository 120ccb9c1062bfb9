"""Benchmarks import throughput, including dedup, against embedding the same texts only, and conversion."""

import tempfile
import time
from pathlib import Path

from benchmarks.data import SIZES, Datasets, load_entries, open_connection
from benchmarks.report import publish_table
from rickhouse import Rickhouse
from rickhouse.importing.documents.converter import Converter
from rickhouse.importing.loader import Loader
from rickhouse.importing.sources import open_source
from rickhouse.operations.embed import embed_texts

_ENTRY_COUNT = 2000


def run_benchmark(datasets: Datasets) -> None:
    measure_throughput(datasets)
    measure_conversion(datasets)


def measure_conversion(datasets: Datasets) -> None:
    """Time the conversion of the documents against their import, both with the start of the worker."""
    directory = datasets.directory / "documents"
    paths = sorted(directory.iterdir())
    with Converter() as converter:
        cold_seconds, warm_seconds = (_time_conversion(converter, paths) for _ in range(2))
    with tempfile.TemporaryDirectory() as home, open_connection(Path(home)) as connection:
        connection.warm_up()
        store, import_seconds = Rickhouse(connection), []
        for _ in range(2):
            start_time = time.perf_counter()
            with open_source(str(directory)) as source:
                Loader(store).load(source)
            store.settle(judge=False)
            import_seconds.append(time.perf_counter() - start_time)
    steps = {
        f"importing {len(paths)} documents": import_seconds[0],
        "of which starting the converter": cold_seconds - warm_seconds,
        "of which converting": warm_seconds,
        "importing them again": import_seconds[1],
    }
    rows = [
        [step, f"{1000 * seconds:,.0f}", f"{seconds / import_seconds[0]:.0%}"]
        for step, seconds in steps.items()
    ]
    publish_table("conversion", ["step", "ms", "share of the first import"], rows)


def _time_conversion(converter: Converter, paths: list[Path]) -> float:
    start_time = time.perf_counter()
    for path in paths:
        converter.convert(path)
    return time.perf_counter() - start_time


def measure_throughput(datasets: Datasets) -> None:
    # Import into the largest project, where dedup has the most candidates.
    lines = [line | {"project": "git"} for line in datasets.read_records("2wiki", "corpus", _ENTRY_COUNT)]
    rows = []
    for size in SIZES:
        with datasets.copy_store(size) as home, open_connection(home) as connection:
            connection.warm_up()
            start_time = time.perf_counter()
            embed_texts(connection.context, [line["content"] for line in lines])
            embed_end_time = time.perf_counter()
            load_entries(Rickhouse(connection), lines)
            connection.close()
            embed_seconds, import_seconds = embed_end_time - start_time, time.perf_counter() - embed_end_time
        rows.append(
            [
                f"{size:,}",
                f"{_ENTRY_COUNT / embed_seconds:.0f}",
                f"{_ENTRY_COUNT / import_seconds:.0f}",
                f"{embed_seconds / import_seconds:.0%}",
            ]
        )
    publish_table("import", ["entries already stored", "model alone", "import", "ratio"], rows)
