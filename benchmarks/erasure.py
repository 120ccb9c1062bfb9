"""Benchmarks `erase` on stores of two sizes."""

from benchmarks.data import SIZES, TECH, Datasets
from benchmarks.report import publish_table
from benchmarks.timing import format_number, measure_latency
from rickhouse import Rickhouse

_ENTRY_COUNT = 12


def _measure_erasures(datasets: Datasets, size: int) -> dict[str, float]:
    imported_entries = datasets.read_records(TECH, "corpus", _ENTRY_COUNT)
    with datasets.copy_store(size) as home, Rickhouse.open(home) as store:

        def erase_entry(entry_id: str) -> None:
            store.call("erase", entry_id=entry_id)

        new_ids = [
            store.store(line["query"], entry_type="inbox", author="bench").entry_id
            for line in datasets.read_records(TECH, "queries", _ENTRY_COUNT)
        ]
        store.settle()
        return {
            "stored since the last index snapshot": measure_latency(erase_entry, new_ids).median,
            "in the snapshot": measure_latency(
                erase_entry, [entry["id"] for entry in imported_entries]
            ).median,
        }


def run_benchmark(datasets: Datasets) -> None:
    small, large = (_measure_erasures(datasets, size) for size in SIZES)
    rows = (
        [label, *map(format_number, (small[label], large[label], large[label] / small[label]))]
        for label in small
    )
    publish_table("erasure", ["the erased entry is", *(f"{size:,} entries" for size in SIZES), "ratio"], rows)
