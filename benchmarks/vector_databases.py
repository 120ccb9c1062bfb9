"""Benchmarks the embedded index against LanceDB and Chroma on the same vectors."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.data import SIZES, TECH, Datasets, iter_embedding_pages, open_connection
from benchmarks.peer_setup import build_peer_command, build_peer_environment, load_peer
from benchmarks.recall import TOP_K, VectorQuery, measure_search
from benchmarks.report import publish_table
from benchmarks.timing import format_number
from rickhouse.domain.index_queries import Filter, NearestQuery
from rickhouse.domain.vectors import Vectors
from rickhouse.facets import format_facet
from rickhouse.operations.context import Context
from rickhouse.operations.embed import embed_texts
from rickhouse.operations.repository import entry_reads

_FILTERS = {"none": {}, "25%": {"project": "curl"}, "0.7%": {"project": "seamonkey"}}
_QUERY_COUNT = 300
# Stored vectors are rounded, so scores that differ by less than this count as tied.
_TIE_TOLERANCE = 1e-5


def embed_queries(datasets: Datasets) -> Vectors:
    with open_connection(datasets.build_store(TECH, SIZES[0])) as connection:
        texts = [line["query"] for line in datasets.read_records(TECH, "queries")[-_QUERY_COUNT:]]
        return np.stack([embedding.whole for embedding in embed_texts(connection.context, texts, "query")])


def find_top_indexes(cosines: Vectors) -> list[int]:
    """Return the indexes of the TOP_K highest `cosines`, plus any that tie with the last."""
    return list((cosines >= np.partition(cosines, -TOP_K)[-TOP_K] - _TIE_TOLERANCE).nonzero()[0].tolist())


def build_vector_queries(
    datasets: Datasets, size: int, filters: Sequence[dict[str, str]], *, whole: bool
) -> list[list[VectorQuery]]:
    """Return, for each filter, the data set's last `_QUERY_COUNT` queries with their exact results."""
    home, vectors = datasets.build_store(TECH, size), embed_queries(datasets)
    entries, scores = [], []
    for record, embedding in (pair for page in iter_embedding_pages(home) for pair in page):
        entries.append(record.entry)
        scores.append(vectors @ embedding.whole if whole else (embedding.passages @ vectors.T).max(axis=0))
    queries_by_filter = []
    for where in filters:
        required_facets = set(where.items())
        rows = [
            row
            for row, entry in enumerate(entries)
            if required_facets <= {("project", entry.project), *(("tag", tag) for tag in entry.tags)}
        ]
        cosines = np.stack([scores[row] for row in rows], axis=1)
        expected_ids = [
            [entries[rows[index]].id for index in find_top_indexes(query_cosines)]
            for query_cosines in cosines
        ]
        queries_by_filter.append(
            [
                VectorQuery(vector, where, ids)
                for vector, ids in zip(vectors.tolist(), expected_ids, strict=True)
            ]
        )
    return queries_by_filter


def search_nearest_ids(context: Context, query: VectorQuery, *, whole: bool) -> list[str]:
    entry_filter = Filter(tuple((format_facet(*pair),) for pair in query.where.items()))
    vector = np.array(query.vector, np.float32)
    nearest_query = NearestQuery(
        vector, "whole" if whole else "passages", entry_filter, TOP_K, include_entries=True
    )
    [hits] = entry_reads.search_nearest(context, [nearest_query])
    return [entry.id for _, entry in entry_reads.load_hit_entries(context, hits)]


def run_benchmark(datasets: Datasets) -> None:
    rows = []
    for size in SIZES:
        directory = load_peer("vector_stores", datasets, size)
        queries_by_filter = dict(
            zip(
                _FILTERS,
                build_vector_queries(datasets, size, list(_FILTERS.values()), whole=True),
                strict=True,
            )
        )
        with tempfile.TemporaryDirectory() as temporary_directory:
            Path(temporary_directory, "queries.json").write_text(json.dumps(queries_by_filter))
            command = build_peer_command(
                "vector_stores", "search", directory, Path(temporary_directory, "queries.json")
            )
            peer_results = json.loads(subprocess.check_output(command, env=build_peer_environment(directory)))
        with open_connection(datasets.build_store(TECH, size)) as connection:
            for label in _FILTERS:
                rickhouse_result = measure_search(
                    partial(search_nearest_ids, connection.context, whole=True), queries_by_filter[label]
                )
                results = [rickhouse_result, *peer_results[label].values()]
                cells = [f"{format_number(time)} ({recall:.3f})" for time, recall in results]
                speedup = min(time for time, _ in results[1:]) / rickhouse_result[0]
                rows.append([f"{size:,}", label, *cells, f"{format_number(speedup)}×"])
    publish_table(
        "index", ["entries", "filter", "Rickhouse", "LanceDB", "Chroma", "speedup over the faster peer"], rows
    )
