"""The components of one index generation. Each is loaded by the first query that needs it."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from rickhouse.domain.index_state import Generation
from rickhouse.embedded.index.array_file import SUFFIX
from rickhouse.embedded.index.change_log_replica import ChangeLogReplica
from rickhouse.embedded.index.facet_index import FacetIndex
from rickhouse.embedded.store.database import JSON_ARRAY_VALUES
from rickhouse.embedded.store.entry_store import RECORD_COLUMNS

if TYPE_CHECKING:
    from rickhouse.embedded.index.bm25_index import Bm25Index
    from rickhouse.embedded.index.vector_index import VectorIndex

_SELECT_ENTRIES = f"SELECT key, document FROM entries WHERE key IN {JSON_ARRAY_VALUES}"
_SELECT_RECORDS = f"SELECT key, {RECORD_COLUMNS} FROM entries WHERE key IN {JSON_ARRAY_VALUES}"
_SELECT_VECTORS = f"SELECT key, data FROM vectors WHERE key IN {JSON_ARRAY_VALUES} AND model = ?"


def _create_bm25_index(arrays: Mapping[str, NDArray[Any]]) -> Bm25Index:
    from rickhouse.embedded.index.bm25_index import Bm25Index

    return Bm25Index(arrays)


def _create_vector_index(arrays: Mapping[str, NDArray[Any]], *, whole: bool) -> VectorIndex:
    # Imported lazily: importing faiss takes longer than a complete `list` or `get` command.
    from rickhouse.embedded.index.vector_index import VectorIndex

    return VectorIndex(arrays, whole=whole)


class IndexComponents:
    """A `ChangeLogReplica` for the facet index, the BM25 index and each vector index of `generation`."""

    def __init__(self, directory: Path, generation: Generation) -> None:
        def get_path(name: str) -> Path:
            return directory / f"{generation.id}-{name}{SUFFIX}"

        self.model = generation.model
        self.facet_index = ChangeLogReplica(get_path("catalogue"), FacetIndex, _SELECT_RECORDS)
        self.bm25_index = ChangeLogReplica(get_path("keywords"), _create_bm25_index, _SELECT_ENTRIES)
        self.vector_indexes = {
            compare_mode: ChangeLogReplica(
                get_path(compare_mode),
                partial(_create_vector_index, whole=compare_mode == "whole"),
                _SELECT_VECTORS,
                self.model,
            )
            for compare_mode in ("passages", "whole")
        }
        self.replicas: list[ChangeLogReplica[Any]] = [
            self.facet_index,
            self.bm25_index,
            *self.vector_indexes.values(),
        ]
