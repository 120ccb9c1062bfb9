"""Runs Distillery with Rickhouse's embedding model, in the peers' virtual environment.

`load DIRECTORY CORPUS` fills its database in bulk, since each Distillery write rebuilds the keyword index.
`serve WEIGHTS TOKENIZER` runs its MCP server on the database in $HOME.
"""

import asyncio
import logging
import re
import sys
from importlib.resources import files
from pathlib import Path

import distillery.mcp.server
import duckdb
import numpy as np
import onnxruntime
import pandas
from distillery.mcp.__main__ import main
from distillery.store.duckdb import DuckDBStore
from tokenizers import Tokenizer

_DATABASE = ".distillery/distillery.db"


class ModelInfo:
    dimensions, model_name = 384, "all-MiniLM-L6-v2"


class Embedder(ModelInfo):
    def __init__(self, weights: str, tokenizer: str) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(weights, options)
        self._tokenizer = Tokenizer.from_file(tokenizer)
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(256)

    def embed(self, text: str) -> list[float]:
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector = self._session.run(None, inputs)[0][0].mean(axis=0)
        return list((vector / np.linalg.norm(vector)).tolist())

    def embed_batch(self, texts: list[str]) -> list[list[float]]:
        return list(map(self.embed, texts))


async def _create_database(path: Path) -> None:
    store = DuckDBStore(str(path), ModelInfo())
    await store.initialize()
    await store.close()


def load_corpus(directory: Path, corpus: Path) -> None:
    # Install the extension from its package, so that DuckDB does not try to download it.
    [extension] = Path(str(files("duckdb_extension_fts"))).rglob("fts.duckdb_extension")
    duckdb.install_extension(str(extension))
    asyncio.run(_create_database(directory / _DATABASE))
    rows = pandas.read_json(corpus / "entries.jsonl", lines=True, dtype={"id": str})
    rows["embedding"] = list(np.load(corpus / "vectors.npy"))
    rows["tags"] = [
        [re.sub("[^a-z0-9]+", "-", tag).strip("-") or "x" for tag in tags] for tags in rows["tags"]
    ]
    with duckdb.connect(directory / _DATABASE) as database:
        database.register("corpus_rows", rows.drop(columns="metadata"))
        columns = "id, content, entry_type, source, author, project, tags, created_at, updated_at, embedding"
        database.execute(f"INSERT INTO entries BY NAME SELECT {columns}, '{{}}' AS metadata FROM corpus_rows")
        database.execute(
            "INSERT INTO entry_relations (id, from_id, to_id, relation_type) "
            "SELECT uuid(), *, 'related' FROM (SELECT DISTINCT id, unnest(links) FROM corpus_rows)"
        )


def serve_mcp(weights: str, tokenizer: str) -> None:
    logging.disable(logging.WARNING)
    distillery.mcp.server._create_embedding_provider = lambda _: Embedder(weights, tokenizer)
    sys.exit(main([]))


if __name__ == "__main__":
    if sys.argv[1] == "load":
        load_corpus(Path(sys.argv[2]), Path(sys.argv[3]))
    else:
        serve_mcp(*sys.argv[2:])
