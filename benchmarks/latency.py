"""Benchmarks the latency of each operation over MCP, against Distillery."""

from statistics import median
from typing import Any

from benchmarks.data import SIZES, Datasets, Json, copy_directory
from benchmarks.peer_setup import build_peer_command, build_peer_environment, load_peer
from benchmarks.processes import RICKHOUSE, McpServer, build_store_environment
from benchmarks.report import publish_table, write_latency_chart
from benchmarks.timing import Timing, format_number
from benchmarks.workloads import Workload, build_workloads
from rickhouse.inference.model_files import fetch_model
from rickhouse.settings import DEFAULT_MODEL

# The number of runs for each of SIZES.
_RUN_COUNTS = (1, 3)


def _measure_rickhouse(datasets: Datasets, size: int, workloads: list[Workload]) -> list[Timing]:
    with (
        datasets.copy_store(size) as home,
        McpServer([RICKHOUSE, "mcp"], build_store_environment(home)) as server,
    ):
        # The server loads its model and index in the background. This call blocks until both are ready.
        server.call("find_similar", content="Warming up.", conflict_check=True)
        return [workload.measure_calls(server.call) for workload in workloads]


def _measure_distillery(datasets: Datasets, size: int, workloads: list[Workload]) -> list[Timing]:
    model = fetch_model(DEFAULT_MODEL)
    command = build_peer_command("distillery_server", "serve", model.weights, model.tokenizer)

    def call(name: str, /, **arguments: Any) -> Json:
        # Distillery always uses hybrid ranking, and its scores are (cosine + 1) / 2.
        arguments.pop("ranking", None)
        # Distillery has no passages mode, so its default output mode is measured.
        arguments.pop("output_mode", None)
        if "threshold" in arguments:
            arguments["threshold"] = (arguments["threshold"] + 1) / 2
        # With its default dedup_threshold, Distillery would skip most of these near-duplicates.
        return server.call(name, **arguments, **({"dedup_threshold": 1.0} if name == "store" else {}))

    peer_directory = load_peer("distillery_server", datasets, size)
    with copy_directory(peer_directory) as home, McpServer(command, build_peer_environment(home)) as server:
        return [workload.measure_calls(call) for workload in workloads]


def _measure_run(datasets: Datasets, size: int, run_index: int) -> dict[str, tuple[float, float]]:
    """Return the (Rickhouse, Distillery) median by workload, using new processes and new calls."""
    # Only run 0 measures writes: one Distillery write takes as long as an entire search workload.
    workloads = [
        workload
        for workload in build_workloads(datasets, size, str(run_index))
        if not (run_index and workload.is_write)
    ]
    timings = zip(
        workloads,
        _measure_rickhouse(datasets, size, workloads),
        _measure_distillery(datasets, size, workloads),
        strict=True,
    )
    return {
        workload.label: (rickhouse_time.median, distillery_time.median)
        for workload, rickhouse_time, distillery_time in timings
    }


def run_benchmark(datasets: Datasets) -> None:
    columns: dict[str, list[str]] = {}
    for size, count in zip(SIZES, _RUN_COUNTS, strict=True):
        runs, medians = [_measure_run(datasets, size, run_index) for run_index in range(count)], {}
        for label in runs[0]:
            pairs = [run_medians[label] for run_medians in runs if label in run_medians]
            rickhouse_median, distillery_median = medians[label] = (
                median(rickhouse_time for rickhouse_time, _ in pairs),
                median(distillery_time for _, distillery_time in pairs),
            )
            speedups = sorted(distillery_time / rickhouse_time for rickhouse_time, distillery_time in pairs)
            speedup_range = " to ".join(dict.fromkeys(map(format_number, (speedups[0], speedups[-1]))))
            columns.setdefault(label, []).extend(
                [format_number(rickhouse_median), format_number(distillery_median), f"{speedup_range}×"]
            )
    header = [cell for size in SIZES for cell in (f"Rickhouse at {size:,}", "Distillery", "speedup")]
    publish_table("distillery", ["operation", *header], ([label, *cells] for label, cells in columns.items()))
    write_latency_chart(f"Over MCP, at {SIZES[-1]:,} entries", medians)
