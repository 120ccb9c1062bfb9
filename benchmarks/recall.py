"""Measures latency and recall of a nearest-neighbour search. The peer scripts also import it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from benchmarks.timing import measure_latency

TOP_K = 10
TARGET_RECALL = 0.99


class VectorQuery(NamedTuple):
    vector: list[float]
    where: dict[str, str]
    # The TOP_K ids of an exact scan, plus any that tie with the last.
    expected_ids: list[str]


def measure_search(
    search: Callable[[VectorQuery], list[str]], queries: Sequence[VectorQuery]
) -> tuple[float, float]:
    """Return the median latency in milliseconds and the recall of `search` over `queries`."""
    results: list[tuple[VectorQuery, list[str]]] = []
    timing = measure_latency(lambda query: results.append((query, search(query))), queries)
    hit_count = sum(len(set(ids) & set(query.expected_ids)) for query, ids in results)
    return timing.median, hit_count / sum(min(len(query.expected_ids), TOP_K) for query, _ in results)
