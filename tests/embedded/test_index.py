"""The embedded index: snapshot recovery, incremental updates, and quantized vector search."""

import shutil

import faiss
import numpy as np
import pytest

from rickhouse import Rickhouse
from rickhouse.domain.index_queries import Filter, NearestQuery
from rickhouse.domain.vectors import Embedding, _to_float32, compute_cosines, normalize_vectors
from rickhouse.embedded.index import postings
from rickhouse.embedded.index.array_file import read_arrays, write_arrays
from rickhouse.embedded.index.quantizer import QuantizedVectors
from rickhouse.embedded.index.vector_index import VectorIndex
from tests.support.profiles import assert_error


def import_tickets(store, count, start=0):
    lines = [
        {
            "id": f"e{number}",
            "content": f"Ticket T{number} is open.",
            "project": f"p{number}",
            "tags": [f"t{number % 3}"],
        }
        for number in range(start, start + count)
    ]
    store.import_batch(entries=lines)


def encode_vector(vector):
    return Embedding(vector, vector[None], [(0, 1)]).to_bytes()


def run_queries(store):
    return [
        store.call("search", query="ticket T7", ranking="hybrid", limit=3),
        store.call("find_similar", source_entry_id="e5", tags=["t1"]),
        store.call("list", group_by="tags"),
    ]


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    """A store directory with index snapshots, and the expected result of `run_queries` on it."""
    directory = tmp_path_factory.mktemp("snapshots")
    with Rickhouse.open(directory) as store:
        import_tickets(store, 300)
        expected = run_queries(store)
    assert len(list(directory.glob("index/*.arrays"))) == 4
    return directory, expected


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda data: data,
        lambda _: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:999] + b"\xff" * 99 + data[1098:],
        lambda data: data[:-70] + bytes([data[-70] ^ 1]) + data[-69:],
    ],
    ids=["none", "empty", "truncated", "overwritten", "bit flip"],
)
def test_corrupt_snapshot_is_rebuilt(baseline, home, corrupt):
    shutil.copytree(baseline[0], home)
    for path in home.glob("index/*"):
        path.write_bytes(corrupt(path.read_bytes()))
    for _ in range(2):
        with Rickhouse.open(home) as store:
            assert run_queries(store) == baseline[1]


def test_snapshot_newer_than_restored_database_is_discarded(baseline, home):
    shutil.copytree(baseline[0], home)
    with Rickhouse.open(home) as store:
        import_tickets(store, 300, start=300)
    shutil.copy(baseline[0] / "rickhouse.db", home)
    with Rickhouse.open(home) as store:
        assert run_queries(store) == baseline[1]


def test_incremental_index_matches_rebuilt_index(baseline, home, monkeypatch):
    monkeypatch.setattr(postings, "_MAX_UNSORTED_POSTINGS", 40)
    shutil.copytree(baseline[0], home)
    with Rickhouse.open(home) as reader, Rickhouse.open(home) as writer:
        for number in range(10, 30):
            writer.update(
                f"e{number % 13 + 10}", content=f"Ticket T7 was reopened {number} times.", tags=["t1"]
            )
            if number % 8 == 0:
                writer.erase(f"e{number + 100}")
            incremental_results = run_queries(reader)
    assert incremental_results != baseline[1]
    shutil.rmtree(home / "index")
    with Rickhouse.open(home) as store:
        assert run_queries(store) == incremental_results


def test_snapshot_in_old_format_is_rebuilt_and_deleted(baseline, home):
    shutil.copytree(baseline[0], home)
    for path in list(home.glob("index/*")):
        (_, *position), arrays = read_arrays(path)
        corrupt_arrays = arrays | ({"owners": arrays["owners"][::-1]} if "owners" in arrays else {})
        np.savez(path.with_suffix(".npz"), **corrupt_arrays)
        path.unlink()
        write_arrays(path, corrupt_arrays, [1, *position])
    with Rickhouse.open(home) as store:
        assert run_queries(store) == baseline[1]
    assert [path.suffix for path in home.glob("index/*")] == [".arrays"] * 4


@pytest.mark.parametrize("removed_count", [1, 31, 32, 70])
def test_vector_removal_clears_quantized_codes(removed_count):
    def build_index(vectors, vector_index=None, first_key=1):
        vector_index, keys = (
            vector_index or VectorIndex({}, whole=True),
            np.arange(first_key, first_key + len(vectors)),
        )
        rows = zip(keys, map(encode_vector, vectors), strict=True)
        vector_index.update(keys, [list(rows)])
        return vector_index

    vectors = normalize_vectors(np.random.default_rng(0).normal(size=(200, 384)))
    updated_index = build_index(vectors[:160])
    updated_index.update(np.arange(1, removed_count + 1), [])
    assert np.array_equal(
        updated_index.to_arrays()["codes"], build_index(vectors[removed_count:160]).to_arrays()["codes"]
    )
    extended_index = build_index(vectors[160:], updated_index, first_key=161)
    assert np.array_equal(
        extended_index.to_arrays()["codes"], build_index(vectors[removed_count:]).to_arrays()["codes"]
    )


@pytest.mark.parametrize("dimensions", [33, 384])
@pytest.mark.parametrize(
    ("selected_slots", "expected_scanned_count"),
    [
        ([0], 1),
        ([31, 32], 2),
        ([5, 500, 999], 3),
        (range(400, 470), 70),
        (range(0, 1000, 3), 334),
        (range(100, 1000), 1000),
    ],
)
def test_repeated_filter_scans_only_selected_slots_with_same_scores(
    dimensions, selected_slots, expected_scanned_count
):
    vectors = normalize_vectors(np.random.default_rng(0).normal(size=(1000, dimensions)))
    codes = QuantizedVectors.create(dimensions)
    codes.add(vectors)
    query, slot_mask = codes.prepare_queries(vectors[7:8]), np.isin(np.arange(1000), selected_slots)
    [all_scores], [all_slots] = codes.select(np.ones(1000, bool)).search(query, 1000)
    expected_scores = {
        slot: score for slot, score in zip(all_slots, all_scores, strict=True) if slot_mask[slot]
    }
    selection = codes.select(slot_mask)

    for _ in range(40):
        [scores], [slots] = selection.search(query, 1000)
        assert dict(zip(slots[slots >= 0], scores, strict=False)) == expected_scores

    assert selection._index.ntotal == expected_scanned_count


@pytest.mark.parametrize(("dimensions", "bias"), [(384, 0.3), (384, 2.0), (33, 0.0), (3072, 0.5)])
def test_candidates_recall_exact_top_results(dimensions, bias):
    """`bias` adds a common direction to all vectors, as some models do, so the scores are close together."""
    rng = np.random.default_rng(1)
    topics = normalize_vectors(rng.normal(size=(30, dimensions)))
    vectors = normalize_vectors(
        bias * topics[0]
        + topics[rng.integers(30, size=3000)]
        + normalize_vectors(rng.normal(size=(3000, dimensions)))
    )
    vector_index, keys = VectorIndex({}, whole=True), np.arange(1, 3001)
    vector_index.update(keys, [list(zip(keys, map(encode_vector, vectors), strict=True))])
    recalled_count = 0
    for query in vectors[:50]:
        mask = np.r_[False, rng.random(3000) < 0.5]
        exact_keys = np.argsort(-np.r_[0, vectors @ query] * mask)[:10]
        [candidates] = vector_index.find_candidates(
            mask, [(NearestQuery(query, "whole", Filter(), 10), set())]
        )
        assert mask[list(candidates)].all()
        recalled_count += len(set(exact_keys) & candidates)
    assert recalled_count >= 495


def test_excluded_keys_do_not_count_towards_limit():
    """Keys 1 to 400 equal the query and exceed the initial search depth. Key 401 is the next nearest."""
    vectors, keys = normalize_vectors(np.random.default_rng(2).normal(size=(1000, 384))), np.arange(1, 1001)
    vectors[:400], vectors[400] = vectors[0], normalize_vectors(vectors[0] + vectors[400])
    vector_index = VectorIndex({}, whole=True)
    vector_index.update(keys, [list(zip(keys, map(encode_vector, vectors), strict=True))])
    query, duplicate_keys = NearestQuery(vectors[0], "whole", Filter(), 1), set(range(1, 401))

    candidates = vector_index.find_candidates(np.arange(1001) > 0, [(query, set()), (query, duplicate_keys)])

    assert candidates == [duplicate_keys, {401}]


def test_adding_vectors_restores_faiss_thread_count():
    initial_count = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(3)
    try:
        QuantizedVectors.create(8).add(normalize_vectors(np.ones((1, 8))))
        assert faiss.omp_get_max_threads() == 3
    finally:
        faiss.omp_set_num_threads(initial_count)


@pytest.mark.parametrize("whole", [True, False])
def test_batched_cosines_equal_those_of_decoded_embeddings(whole):
    rng = np.random.default_rng(3)
    vector, blobs = normalize_vectors(rng.normal(size=384)), []
    for passage_count in (1, 300, 2, 150):
        rows = normalize_vectors(rng.normal(size=(passage_count, 384)))
        blobs.append(
            Embedding(normalize_vectors(rows.sum(axis=0)), rows, [(0, 1)] * passage_count).to_bytes()
        )
    embeddings = map(Embedding.from_bytes, blobs)
    expected_rows = [embedding.whole[None] if whole else embedding.passages for embedding in embeddings]

    cosines, row_counts = compute_cosines(blobs, vector, whole=whole)

    assert row_counts == list(map(len, expected_rows))
    assert np.array_equal(cosines, np.vecdot(np.vstack(expected_rows), vector))


def test_snapshot_is_saved_only_above_size_threshold(home):
    for repeat_count, expected_file_count in ((1, 0), (600, 4)):
        with Rickhouse.open(home) as store:
            store.import_batch(
                entries=[{"content": f"Ticket T{number} is open. " * repeat_count} for number in range(3)]
            )
        assert len(list(home.glob("index/*"))) == expected_file_count


def test_float16_decoding_is_exact():
    float16_values = np.arange(1 << 16, dtype="<u2").view("<f2")
    finite = float16_values[np.isfinite(float16_values)]

    assert np.array_equal(_to_float32(finite.view("<i2")), finite.astype(np.float32))


def test_erase_reports_index_purge_failure_and_can_be_retried(baseline, home):
    shutil.copytree(baseline[0], home)
    # A directory at the temporary file's path makes the write fail even for root, unlike permissions.
    blocking_directory = next(home.glob("index/*")).with_suffix(".unfinished")
    blocking_directory.mkdir()
    with Rickhouse.open(home) as store:
        with assert_error("INTERNAL", message_contains="index directory"):
            store.erase("e5")
        blocking_directory.rmdir()
        store.settle(judge=False)
        assert store.status().index.pending_events == 0
