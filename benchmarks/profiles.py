"""Benchmarks each profile's recall against an exact scan, and score differences between profiles."""

from functools import partial

from benchmarks import aws
from benchmarks.data import SIZES, TECH, Datasets, open_connection
from benchmarks.ranking import search_scores
from benchmarks.recall import measure_search
from benchmarks.report import publish_table
from benchmarks.vector_databases import build_vector_queries, search_nearest_ids

_FILTERS = {"none": {}, "25%": {"project": "curl"}, "0.5%": {"tag": "sig-apps"}}


def run_benchmark(datasets: Datasets) -> None:
    rows = []
    for size in SIZES:
        home = datasets.build_store(TECH, size)
        with open_connection(home) as connection:
            profiles = [
                connection.context,
                *(
                    aws.create_context(aws.copy_to_stack(home, shard_count))
                    for shard_count in aws.SHARD_COUNTS
                ),
            ]
            score_differences = []
            for query in datasets.read_records(TECH, "queries", 100):
                embedded_scores, *aws_scores = (search_scores(profile, **query) for profile in profiles)
                score_differences += [
                    abs(embedded_scores[id_] - other_scores[id_])
                    for other_scores in aws_scores
                    for id_ in embedded_scores.keys() & other_scores.keys()
                ]
            queries_by_filter = build_vector_queries(datasets, size, list(_FILTERS.values()), whole=False)
            for label, queries in zip(_FILTERS, queries_by_filter, strict=True):
                recalls = [
                    measure_search(partial(search_nearest_ids, profile, whole=False), queries)[1]
                    for profile in profiles
                ]
                max_difference = "" if _FILTERS[label] else f"{max(score_differences):.6f}"
                rows.append([f"{size:,}", label, *(f"{recall:.3f}" for recall in recalls), max_difference])
    publish_table(
        "profiles",
        ["entries", "filter", "embedded", "AWS", "AWS, 3 shards", "maximum score difference"],
        rows,
    )
