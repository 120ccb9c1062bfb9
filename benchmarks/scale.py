"""Benchmarks the embedded index on up to a million vectors: latency, memory, open time and recall."""

import json
import multiprocessing
import shutil
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.data import SIZES, Datasets, copy_directory, open_connection
from benchmarks.peer_setup import build_corpus_files
from benchmarks.processes import run_command
from benchmarks.recall import TOP_K, VectorQuery, measure_search
from benchmarks.report import publish_table
from benchmarks.timing import format_number, measure_latency
from benchmarks.vector_databases import embed_queries, find_top_indexes, search_nearest_ids
from infra.cache import build_cached
from rickhouse.domain.entry import Entry
from rickhouse.domain.records import EntryChange
from rickhouse.domain.vectors import Embedding, Vectors, normalize_vectors
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_writes
from rickhouse.settings import DEFAULT_MODEL

_VECTOR_COUNTS = (100_000, 1_000_000)
# Every nth entry has the tag, so a filter's matches are spread evenly over the index.
_TAG_INTERVALS = {"25%": 4, "0.1%": 1000}
_WRITE_BATCH_SIZE = 10_000
# The weight of the second corpus vector in a synthetic vector.
_MIXTURE_WEIGHT = 0.7

QueriesByFilter = dict[str, list[VectorQuery]]


def _generate_vectors(datasets: Datasets, count: int) -> Vectors:
    """Return `count` vectors: the corpus's, then mixtures of two, which preserve its distribution."""
    corpus_vectors: Vectors = np.load(build_corpus_files(datasets, SIZES[-1]) / "vectors.npy")
    rng = np.random.default_rng(0)
    return np.concatenate(
        [
            corpus_vectors,
            *(
                normalize_vectors(corpus_vectors + _MIXTURE_WEIGHT * rng.permutation(corpus_vectors))
                for _ in range(count // len(corpus_vectors) - 1)
            ),
        ]
    )


def _build_create_change(context: Context, template: Entry, number: int, vector: Vectors) -> EntryChange:
    fields: dict[str, Any] = {"id": str(number), "content": f"Entry {number}.", "metadata": {}}
    fields["tags"] = [label for label, interval in _TAG_INTERVALS.items() if number % interval == 0]
    change = entry_writes.build_entry_change(context, None, template.model_copy(update=fields))
    embedding = Embedding(vector, vector[None], [(0, len(fields["content"]))])
    return EntryChange(change.event, None, change.after, {DEFAULT_MODEL: embedding})


def _build_store(datasets: Datasets, vectors: Vectors) -> Path:
    def write_store(home: Path) -> None:
        with (build_corpus_files(datasets, SIZES[-1]) / "entries.jsonl").open() as lines:
            template = Entry.model_validate(json.loads(next(lines)))
        with open_connection(home) as connection:
            for page in batched(enumerate(vectors), _WRITE_BATCH_SIZE, strict=False):
                changes = [
                    _build_create_change(connection.context, template, *numbered_vector)
                    for numbered_vector in page
                ]
                connection.directory.backend.store.write([[change] for change in changes])
                connection.directory.backend.outbox.acknowledge_events([change.event for change in changes])

    return build_cached(
        f"bench-vectors-{len(vectors)}", [str(build_corpus_files(datasets, SIZES[-1]))], write_store
    )


def _build_queries(queries: Vectors, vectors: Vectors) -> QueriesByFilter:
    return {
        label: [
            VectorQuery(
                query.tolist(),
                {"tag": label} if interval > 1 else {},
                [str(interval * index) for index in find_top_indexes(cosines)],
            )
            for query, cosines in zip(queries, queries @ vectors[::interval].T, strict=True)
        ]
        for label, interval in ({"no": 1} | _TAG_INTERVALS).items()
    }


def _measure_rebuild(home: Path) -> dict[str, str]:
    shutil.rmtree(home / "index", ignore_errors=True)
    start_time = time.perf_counter()
    with open_connection(home) as connection:
        connection.directory.index.checkpoint(connection.context.generation)
    return {
        "building all four components, s": format_number(time.perf_counter() - start_time),
        "their files, MB": format_number(sum(path.stat().st_size for path in home.glob("index/*")) / 1e6),
    }


def _measure_searches(home: Path, queries_by_filter: QueriesByFilter) -> dict[str, str]:
    def open_and_search(query: VectorQuery) -> None:
        with open_connection(home) as new_connection:
            search_nearest_ids(new_connection.context, query, whole=True)

    metrics = {
        "opening, to the first result, ms": format_number(
            measure_latency(open_and_search, queries_by_filter["no"][:TOP_K]).median
        )
    }
    with open_connection(home) as connection:
        search = partial(search_nearest_ids, connection.context, whole=True)
        for label, queries in queries_by_filter.items():
            milliseconds, recall = measure_search(search, queries)
            metrics[f"{label} filter, ms (recall)"] = f"{format_number(milliseconds)} ({recall:.3f})"
        connection.directory.index.load(connection.context.generation)
        metrics["the process with all four components, MB"] = format_number(
            psutil.Process().memory_info().rss / 1e6
        )
        store = connection.directory.backend.store
        template, numbers = store.get_entries(["0"])["0"], iter(range(-1, -1000, -1))

        def write_entry(query: VectorQuery) -> None:
            store.write(
                [
                    [
                        _build_create_change(
                            connection.context, template, next(numbers), np.array(query.vector, np.float32)
                        )
                    ]
                ]
            )

        metrics["immediately after a write, ms"] = format_number(
            measure_latency(search, queries_by_filter["no"][:50], before=write_entry).median
        )
    return metrics


def run_benchmark(datasets: Datasets) -> None:
    columns = []
    for count in _VECTOR_COUNTS:
        vectors = _generate_vectors(datasets, count)
        queries_by_filter = _build_queries(embed_queries(datasets), vectors)
        # Run each measurement in a new process, so that its RSS excludes this process's data.
        spawn_context = multiprocessing.get_context("spawn")
        with (
            copy_directory(_build_store(datasets, vectors)) as home,
            ProcessPoolExecutor(1, spawn_context, max_tasks_per_child=1) as pool,
        ):
            metrics = (
                pool.submit(_measure_rebuild, home).result()
                | pool.submit(_measure_searches, home, queries_by_filter).result()
            )
            search_timing = measure_latency(partial(run_command, home, "search"), ["a memory leak"] * 6)
        metrics["`rickhouse search`, ms"] = format_number(search_timing.median)
        columns.append(metrics)
    rows = ([label, *(metrics[label] for metrics in columns)] for label in columns[0])
    publish_table("scale", ["", *(f"{count:,} vectors" for count in _VECTOR_COUNTS)], rows)
