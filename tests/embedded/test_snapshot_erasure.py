"""An index snapshot contains nothing that was derived from an erased entry."""

import numpy as np

from rickhouse.domain.vectors import Embedding, normalize_vectors
from rickhouse.embedded.index.vector_index import VectorIndex


def test_vector_snapshot_does_not_depend_on_erased_vector():
    def build_codes(vectors, erased_keys):
        vector_index, keys = VectorIndex({}, whole=True), np.arange(1, len(vectors) + 1)
        blobs = [Embedding(vector, vector[None], [(0, 1)]).to_bytes() for vector in vectors]
        vector_index.update(keys, [list(zip(keys, blobs, strict=True))])
        vector_index.update(np.array(erased_keys, np.intp), [])
        return vector_index.to_arrays()["codes"]

    vectors = normalize_vectors(np.random.default_rng(0).normal(size=(1000, 384)))
    other_vectors = vectors.copy()
    other_vectors[[40, 999]] *= -1

    assert not np.array_equal(build_codes(vectors, []), build_codes(other_vectors, []))
    assert np.array_equal(build_codes(vectors, [41, 1000]), build_codes(other_vectors, [41, 1000]))
