"""The timed calls, which are the same for every system and interface."""

import random
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

from benchmarks.data import TECH, Datasets, Json
from benchmarks.timing import Timing, measure_latency
from rickhouse.messages.operation_table import OPERATIONS

Call = Callable[..., Json]

CALL_COUNT = 200
# Distillery's default threshold as a cosine, so that both systems return the same entries.
THRESHOLD = 0.6


@dataclass(frozen=True)
class Workload:
    label: str
    operation: str
    calls: list[Json]

    @property
    def is_write(self) -> bool:
        return OPERATIONS[self.operation].required_role == "write"

    def measure_calls(self, call: Call) -> Timing:
        call_operation = partial(call, self.operation)
        return measure_latency(lambda arguments: call_operation(**arguments), self.calls)


def build_workloads(datasets: Datasets, size: int, seed: str = "") -> list[Workload]:
    """Return the workloads. Texts are corpus entries plus one sentence, so each has a near-duplicate."""
    rng = random.Random(seed)
    corpus, queries = datasets.read_records(TECH, "corpus", size), datasets.read_records(TECH, "queries")

    def sample_searches(**arguments: object) -> list[Json]:
        return [query | arguments for query in rng.sample(queries, CALL_COUNT)]

    def sample_texts() -> list[str]:
        pairs = zip(rng.sample(corpus, CALL_COUNT), sample_searches(), strict=True)
        return [f"{entry['content']} Also, {query['query']}." for entry, query in pairs]

    def sample_ids(count: int = CALL_COUNT) -> list[str]:
        return [entry["id"] for entry in rng.sample(corpus, count)]

    def build_dedup_calls(contents: Iterable[str]) -> list[Json]:
        return [threshold_arguments | {"content": text, "dedup_action": True} for text in contents]

    threshold_arguments, entry_fields = (
        {"threshold": THRESHOLD},
        {"entry_type": "inbox", "author": "bench", "project": "git"},
    )
    table: list[tuple[str, str, list[Json]]] = [
        ("search", "search", sample_searches()),
        ("search, hybrid", "search", sample_searches(ranking="hybrid")),
        ("search, passages", "search", sample_searches(output_mode="passages")),
        ("search in a project", "search", sample_searches(project="curl")),
        ("search, rare tag and date", "search", sample_searches(tags=["git-gui"], date_from="2008-01-01")),
        ("search, 2 hops", "search", sample_searches(expand_graph=True, expand_hops=2)),
        (
            "find_similar with dedup, a line",
            "find_similar",
            build_dedup_calls(search["query"] for search in sample_searches()),
        ),
        ("find_similar with dedup, an entry", "find_similar", build_dedup_calls(sample_texts())),
        (
            "conflict_check, a line",
            "find_similar",
            [{"content": search["query"], "conflict_check": True} for search in sample_searches()],
        ),
        (
            "find_similar by id",
            "find_similar",
            [threshold_arguments | {"source_entry_id": id_} for id_ in sample_ids()],
        ),
        (
            "find_similar, batch of 50",
            "find_similar",
            [threshold_arguments | {"source_entry_ids": sample_ids(50)} for _ in range(40)],
        ),
        ("get", "get", [{"entry_id": id_} for id_ in sample_ids()]),
        ("list", "list", [{"offset": offset} for offset in range(CALL_COUNT)]),
        ("status", "status", [{}] * CALL_COUNT),
        ("store", "store", [entry_fields | {"content": text} for text in sample_texts()]),
        (
            "update",
            "update",
            [
                {"entry_id": id_, "content": text}
                for id_, text in zip(sample_ids(), sample_texts(), strict=True)
            ],
        ),
    ]
    return [Workload(*row) for row in table]
