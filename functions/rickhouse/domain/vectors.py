"""An entry's embedding vectors and their binary serialization."""

import struct
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from rickhouse.domain.limits import MAX_VECTOR_VALUES

Vectors = NDArray[np.float32]
Span = tuple[int, int]
# Serialized float16 vectors, viewed as integers.
_StoredRows = NDArray[np.int16]

# The passage count and the number of dimensions. A span has the same layout.
_HEADER = struct.Struct("<II")
# float16 halves the stored size, and changes a cosine similarity by less than 0.0001.
_STORAGE_DTYPE = np.dtype("<f2")
# Avoids dividing a zero vector by zero.
_MIN_NORM = 1e-12
# For converting float16 to float32: the difference in mantissa width, the exponent bits that sign extension
# sets, and the difference in exponent bias.
_MANTISSA_SHIFT = 23 - 10
_SIGN_EXTENSION_MASK = 0x70000000
_EXPONENT_BIAS_DIFFERENCE = 127 - 15
# Rows are decoded and scored in batches of this size, so that their float32 values stay in the CPU cache.
_ROWS_PER_BATCH = 192


def normalize_vectors(vectors: NDArray[np.number]) -> Vectors:
    return _normalize_in_place(vectors.astype(np.float32))


def _normalize_in_place(rows: Vectors) -> Vectors:
    """Scale `rows` to unit length in place, because allocation costs more than the arithmetic."""
    norms = np.sqrt(np.einsum("...i,...i->...", rows, rows))
    rows /= np.maximum(norms, _MIN_NORM)[..., None]
    return rows


@dataclass(frozen=True)
class Embedding:
    """Unit vectors for the whole text and for each passage, with the passages' character spans."""

    whole: Vectors
    passages: Vectors
    spans: list[Span]

    def to_bytes(self) -> bytes:
        """Serialize the header, spans, whole-text vector and, if there are several, the passage vectors."""
        if self.passages.size > MAX_VECTOR_VALUES:
            return self._merge_passages(MAX_VECTOR_VALUES // len(self.whole)).to_bytes()
        rows = self.whole if len(self.spans) == 1 else np.vstack([self.whole, self.passages])
        spans = np.array(self.spans, "<u4").tobytes()
        return _HEADER.pack(len(self.spans), len(self.whole)) + spans + rows.astype(_STORAGE_DTYPE).tobytes()

    def _merge_passages(self, count: int) -> Embedding:
        """Reduce to `count` passages by averaging even groups of adjacent ones, weighted by length."""
        starts, ends = np.array(self.spans).T
        group_starts = np.arange(count) * len(starts) // count
        vectors = normalize_vectors(np.add.reduceat(self.passages * (ends - starts)[:, None], group_starts))
        boundaries = [*starts[group_starts].tolist(), self.spans[-1][1]]
        return Embedding(self.whole, vectors, list(pairwise(boundaries)))

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        count, dimensions = _HEADER.unpack_from(data)
        rows_offset = _HEADER.size * (1 + count)
        rows = _decode_rows(np.frombuffer(data, "<i2", offset=rows_offset).reshape(-1, dimensions))
        return cls(rows[0], rows[-count:], _read_spans(data))


@dataclass(frozen=True)
class EmbeddingCosines:
    """The cosines of one vector with each vector of an `Embedding`, and the passages' spans."""

    whole: float
    passages: Vectors
    spans: list[Span]

    @classmethod
    def from_embedding(cls, embedding: Embedding, vector: Vectors) -> Self:
        return cls(float(embedding.whole @ vector), np.vecdot(embedding.passages, vector), embedding.spans)

    @classmethod
    def from_bytes(cls, data: bytes, vector: Vectors, passage_cosines: Vectors) -> Self:
        """Complete `passage_cosines` from a serialized `Embedding`, without decoding its passage vectors."""
        [whole], _ = decode_vectors([data], whole=True)
        return cls(float(whole @ vector), passage_cosines, _read_spans(data))


def _read_spans(data: bytes) -> list[Span]:
    count, _ = _HEADER.unpack_from(data)
    return list(_HEADER.iter_unpack(data[_HEADER.size : _HEADER.size * (1 + count)]))


def read_span(data: bytes, passage_index: int) -> Span:
    """Read the character span of one passage from a serialized `Embedding`."""
    start, end = _HEADER.unpack_from(data, _HEADER.size * (1 + passage_index))
    return start, end


def decode_vectors(blobs: list[bytes], *, whole: bool) -> tuple[Vectors, list[int]]:
    """Decode serialized embeddings into one matrix. Also return each embedding's row count.

    The rows are the whole-text vectors if `whole` is true, and the passage vectors otherwise.
    """
    rows, row_counts = _extract_rows(blobs, whole=whole)
    return _decode_rows(rows), row_counts


def compute_cosines(blobs: list[bytes], vector: Vectors, *, whole: bool) -> tuple[Vectors, list[int]]:
    """Return the cosine of the unit `vector` with each row of `decode_vectors`, and its row counts."""
    rows, row_counts = _extract_rows(blobs, whole=whole)
    cosines = np.empty(len(rows), np.float32)
    for start in range(0, len(rows), _ROWS_PER_BATCH):
        batch = slice(start, start + _ROWS_PER_BATCH)
        cosines[batch] = np.vecdot(_decode_rows(rows[batch]), vector)
    return cosines, row_counts


def _extract_rows(blobs: list[bytes], *, whole: bool) -> tuple[_StoredRows, list[int]]:
    chunks, row_counts, dimensions = [], [], 1
    for data in blobs:
        count, dimensions = _HEADER.unpack_from(data)
        start, row_size = _HEADER.size * (1 + count), dimensions * _STORAGE_DTYPE.itemsize
        chunks.append(data[start : start + row_size] if whole else memoryview(data)[-count * row_size :])
        row_counts.append(1 if whole else count)
    return np.frombuffer(b"".join(chunks), "<i2").reshape(-1, dimensions), row_counts


def _decode_rows(rows: _StoredRows) -> Vectors:
    return _normalize_in_place(_to_float32(rows))


def _to_float32(rows: _StoredRows) -> Vectors:
    """Convert float16 values by shifting bits and rebasing the exponent. Much faster than `astype`."""
    bits = rows.astype(np.int32)
    bits <<= _MANTISSA_SHIFT
    bits &= ~_SIGN_EXTENSION_MASK
    values = bits.view(np.float32)
    values *= np.float32(2.0**_EXPONENT_BIAS_DIFFERENCE)
    return values
