"""Benchmarks ranking quality on labelled data sets, in both profiles."""

import json
import math
from collections.abc import Callable, Sequence
from statistics import fmean

from benchmarks import aws
from benchmarks.data import HANDBOOK, Datasets, Json, open_connection
from benchmarks.report import publish_table
from rickhouse.messages.operation_table import OPERATIONS
from rickhouse.operations.context import Context
from rickhouse.operations.dispatch import execute_json

Metric = Callable[[Sequence[str], set[str]], float]


def search_scores(context: Context, **arguments: object) -> dict[str, float]:
    """Run a search, and return the scores by entry id, highest first."""
    reply = json.loads(execute_json(context, OPERATIONS["search"], arguments | {"output_mode": "ids"}))
    return {result["id"]: result["score"] for result in reply["results"]}


def compute_ndcg(result_ids: Sequence[str], relevant: set[str]) -> float:
    """Return nDCG@10 with binary relevance."""
    gains = [1 / math.log2(index + 2) for index in range(10)]
    return sum(gain for gain, id_ in zip(gains, result_ids, strict=False) if id_ in relevant) / sum(
        gains[: len(relevant)]
    )


def compute_recall(result_ids: Sequence[str], relevant: set[str]) -> float:
    return len(relevant.intersection(result_ids)) / len(relevant)


_DATASET_NAMES = (HANDBOOK, "locomo-sessions", "locomo-turns", "cranfield", "bugs-gitbugs", "2wiki")
_ROWS: list[tuple[str, str, Metric, Json]] = [
    *((name, "nDCG@10", compute_ndcg, {}) for name in _DATASET_NAMES),
    ("2wiki", "recall@10", compute_recall, {}),
    ("2wiki", "recall@10, one hop", compute_recall, {"expand_graph": True}),
]


def format_mean_metric(context: Context, queries: list[Json], metric: Metric, arguments: Json) -> str:
    """Return the formatted mean of `metric` over the queries that have relevant ids."""

    def score_query(query: Json) -> float:
        result_ids = search_scores(context, query=query["query"], project=query.get("project"), **arguments)
        return metric(list(result_ids), set(query["relevant"]))

    return f"{fmean(score_query(query) for query in queries if query['relevant']):.3f}"


def run_benchmark(datasets: Datasets) -> None:
    rows = []
    for name, label, metric, arguments in _ROWS:
        home, queries = datasets.build_store(name), datasets.read_queries(name)
        with open_connection(home) as connection:
            columns = [(connection.context, "semantic"), (connection.context, "hybrid")]
            columns += [
                (aws.create_context(aws.copy_to_stack(home, shards)), "hybrid") for shards in aws.SHARD_COUNTS
            ]
            cells = [
                format_mean_metric(context, queries, metric, arguments | {"ranking": ranking})
                for context, ranking in columns
            ]
        rows.append([name, f"{len(queries):,}", label, *cells])
    publish_table(
        "ranking", ["set", "queries", "measure", "semantic", "hybrid", "hybrid on AWS", "on 3 shards"], rows
    )
