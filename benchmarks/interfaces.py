"""Benchmarks the same calls on each interface, and startup costs."""

import secrets
from functools import partial

import psutil

from benchmarks import aws
from benchmarks.data import SIZES, TECH, Datasets
from benchmarks.processes import RICKHOUSE, McpServer, build_store_environment, run_command, run_server
from benchmarks.report import publish_table
from benchmarks.timing import Timing, format_number, measure_latency
from benchmarks.workloads import Call, build_workloads
from rickhouse import Rickhouse

_COLD_START_COUNT = 8


def run_benchmark(datasets: Datasets) -> None:
    results = [_measure_interfaces(datasets, size) for size in SIZES]
    for size, (times, _) in zip(SIZES, results, strict=True):
        rows = ([label, *(column[label] for column in times.values())] for label in times["Python"])
        publish_table(f"interfaces-{size}", ["operation", *times], rows)
    metric_rows = ([label, *(metrics[label] for _, metrics in results)] for label in results[0][1])
    publish_table("starting", ["", *(f"{size:,} entries" for size in SIZES)], metric_rows)


def _measure_interfaces(
    datasets: Datasets, size: int
) -> tuple[dict[str, dict[str, Timing]], dict[str, object]]:
    def measure_workloads(call: Call) -> dict[str, Timing]:
        # Use a new seed per interface: `store` skips an exact duplicate without embedding it.
        return {
            workload.label: workload.measure_calls(call)
            for workload in build_workloads(datasets, size, secrets.token_hex())
        }

    queries = [line["query"] for line in datasets.read_records(TECH, "queries", 100)]
    times: dict[str, dict[str, Timing]] = {}
    with datasets.copy_store(size) as home:
        export_timing = measure_latency(partial(run_command, home), ["export"] * 2)
        metrics: dict[str, object] = {
            "`rickhouse export`, entries per second": format_number(1000 * size / export_timing.median)
        }
        with Rickhouse.open(home) as store:
            times["Python"] = measure_workloads(store.call)
        with (
            McpServer([RICKHOUSE, "mcp"], build_store_environment(home)) as server,
            Rickhouse.open(home, judge_in_background=False) as writer,
        ):
            times["MCP"] = measure_workloads(server.call)
            metrics["MCP search immediately after another process's write, ms"] = measure_latency(
                lambda query: server.call("search", query=query),
                queries,
                before=lambda query: writer.store(query, entry_type="inbox", author="bench"),
            )
            metrics["MCP server's memory after all calls, MB"] = (
                psutil.Process(server.pid).memory_info().rss // 10**6
            )
        with run_server(home, "--no-token") as url, Rickhouse.connect(url) as remote:
            times["HTTP"] = measure_workloads(remote.call)
    with aws.start_functions(datasets.build_store(TECH, size)) as functions:
        # The JVM compiles its hot paths only after a few hundred searches.
        for query in queries * 3:
            functions.call("search", query=query, ranking="hybrid")
        times["Lambda"] = measure_workloads(functions.call)
        metrics["Lambda cold start to the first search result, ms"] = measure_latency(
            lambda query: functions.call("search", query=query),
            queries[:_COLD_START_COUNT],
            lambda _: functions.close(),
        )
    return times, metrics
