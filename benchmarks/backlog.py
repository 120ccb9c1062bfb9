"""Benchmarks an MCP server just after an import, while it judges the backlog, against an idle one."""

import time
from pathlib import Path

import psutil

from benchmarks.data import SIZES, TECH, Datasets, copy_directory
from benchmarks.processes import RICKHOUSE, McpServer, build_store_environment
from benchmarks.report import publish_table
from benchmarks.timing import format_number, measure_latency
from benchmarks.workloads import Workload, build_workloads

# Long enough for the judge to load its model and start.
_START_SECONDS = 15
# Shorter and longer than the judge's pause after a request. At the longer one, each search interrupts it.
_INTERVALS_SECONDS = (0.25, 1)
_SPACED_CALL_COUNT = 40


def _measure_spaced_calls(server: McpServer, workload: Workload, interval_seconds: float) -> float:
    return measure_latency(
        lambda arguments: server.call(workload.operation, **arguments),
        workload.calls[:_SPACED_CALL_COUNT],
        before=lambda _: time.sleep(interval_seconds),
    ).median


def _measure_server(home: Path, workloads: list[Workload]) -> dict[str, float]:
    with McpServer([RICKHOUSE, "mcp"], build_store_environment(home)) as server:
        time.sleep(_START_SECONDS)
        results = {workload.label: workload.measure_calls(server.call).median for workload in workloads}
        for seconds in _INTERVALS_SECONDS:
            results[f"search, one every {seconds} s"] = _measure_spaced_calls(server, workloads[0], seconds)
        results["the server's memory, MB"] = psutil.Process(server.pid).memory_info().rss / 1e6
    return results


def run_benchmark(datasets: Datasets) -> None:
    size = SIZES[-1]
    workloads = [workload for workload in build_workloads(datasets, size) if workload.operation == "search"]
    with datasets.copy_store(size) as home:
        idle = _measure_server(home, workloads)
    with copy_directory(datasets.build_store(TECH, size)) as home:
        busy = _measure_server(home, workloads)
    rows = (
        [label, format_number(idle[label]), format_number(busy[label]), f"{busy[label] / idle[label]:.2f}"]
        for label in idle
    )
    publish_table("backlog", ["operation", "idle", "just after the import", "ratio"], rows)
