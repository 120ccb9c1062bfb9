"""Quantizes vectors to two bits per coordinate, in the block layout that faiss scans with SIMD.

After a random rotation, every coordinate of a unit vector is approximately normally distributed, for any
model and data. A fixed codebook is therefore sufficient, and needs no training or retraining.

A slot is the position of a vector in the faiss index.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from typing import Any, Self

import faiss
import numpy as np
from numpy.typing import NDArray

from rickhouse.domain.vectors import Vectors
from rickhouse.embedded.index.array_file import Arrays
from rickhouse.embedded.index.change_log_replica import Mask
from rickhouse.embedded.index.filtered_codes import BITS_PER_CODE, SLOTS_PER_BLOCK, FilteredCodes, get_blocks

# The optimal four-level quantizer for a standard normal, and the fraction of the variance that it retains.
_LEVELS = (-1.510, -0.4528, 0.4528, 1.510)
_RETAINED_VARIANCE = 0.8825
# With more dimensions, faiss's 16-bit sums could overflow, so longer vectors are projected to this size.
_MAX_DIMENSIONS = 1024
# For up to this many rows, starting BLAS or OpenMP threads costs more than it saves.
_MAX_SINGLE_THREADED_ROWS = 64


@contextmanager
def _limit_faiss_threads(row_count: int) -> Iterator[None]:
    """Run faiss on the calling thread alone if `row_count` is small. Other threads keep their setting."""
    thread_count = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(thread_count if row_count > _MAX_SINGLE_THREADED_ROWS else 1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(thread_count)


class QuantizedVectors:
    """A faiss fast-scan index of rotated and quantized vectors."""

    def __init__(self, rotation: Vectors) -> None:
        self._rotation = rotation
        self._index = self._build_index(np.empty(0, np.uint8), 0)
        code_dimensions, dimensions = rotation.shape
        # The standard error of an estimated cosine.
        self.standard_error = math.sqrt(
            (1 / _RETAINED_VARIANCE - 1) / code_dimensions + max(1 / code_dimensions - 1 / dimensions, 0)
        )

    @classmethod
    def create(cls, dimensions: int) -> Self:
        code_dimensions = min(dimensions + dimensions % 2, _MAX_DIMENSIONS)
        noise = np.random.default_rng(0).standard_normal((max(dimensions, code_dimensions), code_dimensions))
        return cls(np.ascontiguousarray(np.linalg.qr(noise)[0][:dimensions].T, np.float32))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], slot_count: int) -> Self:
        codes = cls(arrays["rotation"])
        codes._index = codes._build_index(arrays["codes"], slot_count)
        return codes

    def to_arrays(self) -> Arrays:
        return {"rotation": self._rotation, "codes": get_blocks(self._index).copy()}

    def add(self, vectors: Vectors) -> None:
        with _limit_faiss_threads(len(vectors)):
            self._index.add(self._apply_rotation(vectors))

    def remove(self, slot_mask: Mask) -> None:
        """Remove the vectors selected by `slot_mask`. The remaining slots are renumbered in order."""
        bitmap = np.packbits(slot_mask, bitorder="little")
        self._index.remove_ids(faiss.IDSelectorBitmap(bitmap))
        # faiss leaves stale codes in the last block's unused slots, and `add` would OR new codes into them.
        self.clear_slots(range(self._index.ntotal, self._index.ntotal2))

    def clear_slots(self, slots: Iterable[int]) -> None:
        """Overwrite the codes in `slots` with zeros."""
        packer, blocks = self._index.get_CodePacker(), get_blocks(self._index)
        zero_code = np.zeros(packer.code_size, np.uint8)
        for slot in slots:
            block, offset = divmod(slot, SLOTS_PER_BLOCK)
            packer.pack_1_c(faiss.swig_ptr(zero_code), offset, faiss.swig_ptr(blocks[block]))

    def prepare_queries(self, vectors: Vectors) -> Vectors:
        """Rotate and scale `vectors`, so that their inner products with the codes estimate cosines."""
        code_dimensions, dimensions = self._rotation.shape
        queries: Vectors = self._apply_rotation(vectors) * np.float32(
            dimensions / code_dimensions / _RETAINED_VARIANCE
        )
        return queries

    def select(self, slot_mask: Mask) -> FilteredCodes | None:
        """Return the slots in `slot_mask`, or None if it is empty."""
        return FilteredCodes(self._index, slot_mask, self._build_index) if slot_mask.any() else None

    def _apply_rotation(self, vectors: Vectors) -> Vectors:
        is_large = len(vectors) > _MAX_SINGLE_THREADED_ROWS
        rotated: Vectors = (
            vectors @ self._rotation.T if is_large else np.vecdot(self._rotation, vectors[:, None])
        )
        return rotated

    def _build_index(self, blocks: NDArray[np.uint8], slot_count: int) -> Any:
        code_dimensions, dimensions = self._rotation.shape
        index = faiss.IndexPQFastScan(
            code_dimensions,
            code_dimensions // 2,
            BITS_PER_CODE,
            faiss.METRIC_INNER_PRODUCT,
            SLOTS_PER_BLOCK,
        )
        codebook = np.array(list(product(_LEVELS, repeat=2))) / np.sqrt(dimensions)
        faiss.copy_array_to_vector(
            np.tile(codebook.ravel(), code_dimensions // 2).astype("f4"), index.pq.centroids
        )
        faiss.copy_array_to_AlignedTable(blocks.ravel(), index.codes)
        index.is_trained, index.ntotal, index.ntotal2 = True, slot_count, len(blocks) * SLOTS_PER_BLOCK
        return index
