"""Runs LanceDB and Chroma, in the peers' virtual environment.

`load DIRECTORY CORPUS` fills both. `search DIRECTORY QUERIES` prints their latency and recall as JSON.
"""

import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import chromadb
import lancedb
import numpy as np
import pyarrow

from benchmarks.recall import TARGET_RECALL, TOP_K, VectorQuery, measure_search

_FIELDS = ("content", "entry_type", "author", "project", "status", "created_at")
# Each peer uses the lowest value that reaches TARGET_RECALL, or else the highest.
_EF_SEARCH_VALUES = (20, 50, 100, 200, 400, 800)
_CHROMA_BATCH_SIZE = 5000


def _open_chroma(directory: Path) -> Any:
    return chromadb.PersistentClient(directory / "chroma", chromadb.Settings(anonymized_telemetry=False))


def load_corpus(directory: Path, corpus: Path) -> None:
    entries = list(map(json.loads, (corpus / "entries.jsonl").read_text().splitlines()))
    vectors = np.load(corpus / "vectors.npy")
    rows = [{name: entry[name] for name in _FIELDS} | {"tag": [*entry["tags"], ""][0]} for entry in entries]
    ids = [entry["id"] for entry in entries]

    column = pyarrow.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    arrow_table = pyarrow.Table.from_pylist(rows).append_column("id", [ids]).append_column("vector", column)
    table = lancedb.connect(directory / "lance").create_table("entries", arrow_table)
    table.create_index("vector", config=lancedb.index.HnswSq(distance_type="cosine"))
    for name in ("project", "tag"):
        table.create_index(name, config=lancedb.index.Bitmap())

    collection = _open_chroma(directory).create_collection(
        "entries", configuration={"hnsw": {"space": "cosine"}}
    )
    for start in range(0, len(ids), _CHROMA_BATCH_SIZE):
        batch = slice(start, start + _CHROMA_BATCH_SIZE)
        texts = [row.pop("content") for row in rows[batch]]
        collection.add(ids=ids[batch], embeddings=vectors[batch], metadatas=rows[batch], documents=texts)


def _create_lance_search(
    directory: Path, ef_search: int, refine: int | None = None
) -> Callable[[VectorQuery], list[str]]:
    table = lancedb.connect(directory / "lance").open_table("entries")

    def search(query: VectorQuery) -> list[str]:
        builder = table.search(query.vector).distance_type("cosine").ef(ef_search).limit(TOP_K)
        builder = builder.refine_factor(refine) if refine else builder
        for name, value in query.where.items():
            builder = builder.where(f"{name} = '{value}'", prefilter=True)
        return [row["id"] for row in builder.select(["id", *_FIELDS, "_distance"]).to_list()]

    return search


def _create_chroma_search(directory: Path, ef_search: int) -> Callable[[VectorQuery], list[str]]:
    _open_chroma(directory).get_collection("entries").modify(configuration={"hnsw": {"ef_search": ef_search}})
    # Clear the client cache, because a loaded index keeps its previous ef_search.
    chromadb.api.client.SharedSystemClient.clear_system_cache()
    collection = _open_chroma(directory).get_collection("entries")

    def search(query: VectorQuery) -> list[str]:
        result = collection.query([query.vector], n_results=TOP_K, where=query.where or None)
        return list(result["ids"][0])

    return search


def _measure_at_target_recall(
    factories: list[Callable[[], Callable[[VectorQuery], list[str]]]], queries: list[VectorQuery]
) -> object:
    for create_search in factories:
        result = measure_search(create_search(), queries)
        if result[1] >= TARGET_RECALL:
            break
    return result


def measure_peers(directory: Path, path: Path) -> None:
    peers: dict[str, list[Callable[[], Callable[[VectorQuery], list[str]]]]] = {
        "LanceDB": [
            partial(_create_lance_search, directory, ef_search, refine)
            for ef_search in _EF_SEARCH_VALUES
            for refine in (None, 2)
        ],
        "Chroma": [
            partial(_create_chroma_search, directory, ef_search) for ef_search in _EF_SEARCH_VALUES[2:]
        ],
    }
    results = {
        label: {
            name: _measure_at_target_recall(factories, [VectorQuery(*fields) for fields in queries])
            for name, factories in peers.items()
        }
        for label, queries in json.loads(path.read_bytes()).items()
    }
    print(json.dumps(results))


if __name__ == "__main__":
    {"load": load_corpus, "search": measure_peers}[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]))
