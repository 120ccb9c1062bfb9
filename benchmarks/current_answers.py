"""Benchmarks whether search returns the current statement first, and marks the outdated one."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from benchmarks.conflicts import build_change_entries, read_changes
from benchmarks.data import Datasets, Json, load_entries
from benchmarks.report import publish_table
from rickhouse import Rickhouse

_FIRST_DATE = datetime(2020, 1, 1, tzinfo=UTC)


@contextmanager
def _open_judged_store(lines: list[Json]) -> Iterator[Rickhouse]:
    """Yield a store of `lines`, dated one minute apart in their order."""
    with tempfile.TemporaryDirectory() as home, Rickhouse.open(home, judge_in_background=False) as store:
        dates = ((_FIRST_DATE + timedelta(minutes=index)).isoformat() for index in range(len(lines)))
        load_entries(store, (line | {"created_at": date} for line, date in zip(lines, dates, strict=True)))
        store.settle()
        yield store


def _get_first_id(store: Rickhouse, query: str) -> str | None:
    return store.search(query, ranking="hybrid", output_mode="ids").results[0].id


def _measure_fact_updates(datasets: Datasets, name: str) -> list[str]:
    queries = datasets.read_records(name, "queries")
    stale_ids = {pair["stale"] for pair in datasets.read_records(name, "conflicts")}
    with _open_judged_store(datasets.read_records(name, "corpus")) as store:
        current_count = sum(_get_first_id(store, query["query"]) in query["relevant"] for query in queries)
        is_marked = [
            bool(entry.disputed_by)
            for query in queries
            for result in store.search(query["query"]).results
            if (entry := result.entry) and entry.id in stale_ids
        ]
    return [name, f"{current_count} of {len(queries)}", f"{sum(is_marked) / len(is_marked):.0%}"]


def _measure_changes() -> list[list[str]]:
    """Search for the exact text of each earlier statement, which favours that statement most."""
    pairs = read_changes("held_out")
    outcomes: dict[str, list[tuple[bool, bool]]] = {"change": [], "control": []}
    with _open_judged_store(build_change_entries(pairs)) as store:
        for index, pair in enumerate(pairs):
            is_later_first = _get_first_id(store, pair["stored"]) == f"new-{index}"
            outcomes[pair["label"]].append((is_later_first, bool(store.get(f"stored-{index}").disputed_by)))
    rows = []
    for label, results in outcomes.items():
        first_count, marked_count = map(sum, zip(*results, strict=True))
        rows.append(
            [f"held-out {label}s", f"{first_count} of {len(results)}", f"{marked_count / len(results):.0%}"]
        )
    return rows


def run_benchmark(datasets: Datasets) -> None:
    rows = [_measure_fact_updates(datasets, name) for name in ("fact-updates-6k", "fact-updates-32k")]
    header = ["statements", "later one is first", "earlier one is marked"]
    publish_table("current", header, [*rows, *_measure_changes()])
