"""Benchmarks how often a search reply contains the answer or sets `weak_match`, `rerank`, and latency."""

import json
from statistics import fmean, median

from benchmarks.data import HANDBOOK, SIZES, TECH, Datasets, Json, open_connection
from benchmarks.ranking import compute_ndcg, format_mean_metric
from benchmarks.report import publish_table
from benchmarks.timing import format_number, measure_latency
from rickhouse import Rickhouse
from rickhouse.messages.operation_table import OPERATIONS
from rickhouse.operations.context import Context
from rickhouse.operations.dispatch import execute_json

_MODES: dict[str, Json] = {
    "summary": {},
    "passages": {"output_mode": "passages"},
    "passages, `max_chars` 3,000": {"output_mode": "passages", "max_chars": 3000},
    "passages, `rerank`": {"output_mode": "passages", "rerank": True},
}
# Reranking every LoCoMo query would take an hour.
_MAX_SAMPLED_QUERIES = 200
# These sets share no topic, so no store of one answers the queries of another.
_WEAK_MATCH_SETS = (HANDBOOK, "locomo-sessions", "cranfield")


def run_benchmark(datasets: Datasets) -> None:
    publish_table(
        "answers",
        [
            "reply",
            "contains the answer",
            "characters, median",
            "maximum",
            "ms at 100,000",
            "against summary",
        ],
        [
            [*row, *times]
            for row, times in zip(_measure_replies(datasets), _measure_latencies(datasets), strict=True)
        ],
    )
    publish_table(
        "rerank",
        ["set", "queries", "hybrid", "with `rerank`"],
        [
            _measure_reranking(datasets, name)
            for name in (HANDBOOK, "locomo-sessions", "locomo-turns", "cranfield")
        ],
    )
    publish_weak_match_rates(datasets)


def publish_weak_match_rates(datasets: Datasets) -> None:
    publish_table(
        "weak-match",
        ["store", "ranking", *(f"{name} queries" for name in _WEAK_MATCH_SETS)],
        [row for name in _WEAK_MATCH_SETS for row in _measure_weak_matches(datasets, name)],
    )


def _measure_replies(datasets: Datasets) -> list[list[str]]:
    rows, queries = [], datasets.read_queries(HANDBOOK)
    with open_connection(datasets.build_store(HANDBOOK)) as connection:
        for label, arguments in _MODES.items():
            replies = [
                execute_json(connection.context, OPERATIONS["search"], arguments | {"query": query["query"]})
                for query in queries
            ]
            matches = [
                _contains_answer(json.loads(reply), query)
                for reply, query in zip(replies, queries, strict=True)
            ]
            rows.append(
                [
                    label,
                    f"{sum(matches)} of {len(matches)}",
                    f"{median(map(len, replies)):,.0f}",
                    f"{max(map(len, replies)):,}",
                ]
            )
    return rows


def _contains_answer(reply: Json, query: Json) -> bool:
    """Return whether a result from a relevant entry contains the query's `marker`."""
    marker = json.dumps(query["marker"].lower())[1:-1]
    return any(
        marker in json.dumps(result).lower()
        for result in reply["results"]
        if result["entry"]["id"] in query["relevant"]
    )


def _measure_latencies(datasets: Datasets) -> list[list[str]]:
    queries = datasets.read_records(TECH, "queries")
    with Rickhouse.open(datasets.build_store(TECH, SIZES[-1]), judge_in_background=False) as store:
        timings = [
            measure_latency(
                lambda call: store.search(**call),
                [query | arguments for query in queries[index :: len(_MODES)]],
            )
            for index, arguments in enumerate(_MODES.values())
        ]
    return [[str(timing), f"{format_number(timing.median / timings[0].median)}×"] for timing in timings]


def _measure_reranking(datasets: Datasets, name: str) -> list[str]:
    queries = _sample_queries(datasets, name)
    with open_connection(datasets.build_store(name)) as connection:
        cells = [
            format_mean_metric(
                connection.context, queries, compute_ndcg, {"ranking": "hybrid", "rerank": rerank}
            )
            for rerank in (False, True)
        ]
    return [name, str(len(queries)), *cells]


def _sample_queries(datasets: Datasets, name: str) -> list[Json]:
    """Return at most `_MAX_SAMPLED_QUERIES` evenly spaced queries of data set `name`."""
    queries = datasets.read_queries(name)
    return queries[:: -(-len(queries) // _MAX_SAMPLED_QUERIES)]


def _measure_weak_matches(datasets: Datasets, store_name: str) -> list[list[str]]:
    """Return a row for each ranking, with the rate of `weak_match` for each set's queries."""
    query_sets = [
        [
            {"query": query["query"], "project": query.get("project") if name == store_name else None}
            for query in _sample_queries(datasets, name)
        ]
        for name in _WEAK_MATCH_SETS
    ]
    with open_connection(datasets.build_store(store_name)) as connection:
        return [
            [
                store_name,
                ranking,
                *(_format_weak_match_rate(connection.context, queries, ranking) for queries in query_sets),
            ]
            for ranking in ("hybrid", "semantic")
        ]


def _format_weak_match_rate(context: Context, queries: list[Json], ranking: str) -> str:
    arguments = {"output_mode": "passages", "ranking": ranking}
    replies = (execute_json(context, OPERATIONS["search"], query | arguments) for query in queries)
    return f"{fmean(json.loads(reply).get('weak_match', False) for reply in replies):.0%}"
