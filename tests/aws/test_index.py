"""Tests of the index adapter on real OpenSearch, compared with brute-force results."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from rickhouse.aws.opensearch.domain import OpenSearchRequestError
from rickhouse.domain import limits
from rickhouse.domain.errors import IndexReplacedError, UnavailableError
from rickhouse.domain.index_queries import FacetCounts, Filter, ListQuery, NearestQuery, Page, Range
from rickhouse.domain.index_state import Generation
from rickhouse.domain.timestamps import to_microseconds
from rickhouse.domain.vectors import Embedding
from rickhouse.text.terms import extract_query_terms
from tests.aws.builders import MODEL, build_embedding, build_erasure, build_record
from tests.support.servers import wait_until

pytestmark = pytest.mark.stack

GENERATION = Generation(id="0a", model=MODEL)
START = datetime(2026, 1, 1, tzinfo=UTC)
QUERY_VECTOR = build_embedding(seed=10_000).whole
NO_FILTER = Filter()
CORPUS = {
    f"e{n:04}": (
        build_record(
            f"e{n:04}",
            "a rare main.py" if n % 200 == 7 else "plain words",
            project=f"p{n % 4}",
            tags=[f"t{n}", f"u{n}"],
            created_at=START + timedelta(microseconds=n // 2),
        ),
        build_embedding(n, passages=1 + n % 3),
    )
    for n in range(600)
}


def create_populated_index(stack, embedded, shards, dimensions=16):
    index = stack.create_temporary_backend(shards).index
    index.create(GENERATION, dimensions)
    index.put(GENERATION, list(embedded))
    return index


@pytest.fixture(scope="module", params=[1, 3])
def populated_index(stack, request):
    return create_populated_index(stack, CORPUS.values(), request.param)


@pytest.fixture
def index(proxied_stack):
    index = proxied_stack.create_backend().index
    index.create(GENERATION, 16)
    return index


def compute_cosines(entry_id, compare):
    # The index stores vectors at their serialized precision.
    vectors = Embedding.from_bytes(CORPUS[entry_id][1].to_bytes())
    return (vectors.passages if compare == "passages" else vectors.whole[None]) @ QUERY_VECTOR


def assert_exact_similarity_and_span(hit, compare):
    expected_cosines = compute_cosines(hit.id, compare)
    assert hit.similarity == pytest.approx(max(expected_cosines.max(), 0), abs=1e-5)
    assert hit.span == (CORPUS[hit.id][1].spans[expected_cosines.argmax()] if compare == "passages" else None)


def search_nearest(index, compare="passages", entry_filter=NO_FILTER, limit=10, **options):
    [hits] = index.search_nearest(
        GENERATION, [NearestQuery(QUERY_VECTOR, compare, entry_filter, limit, **options)]
    )
    return hits


@pytest.mark.parametrize("compare", ["passages", "whole"])
@pytest.mark.parametrize(
    ("entry_filter", "entry_numbers"),
    [
        (NO_FILTER, range(600)),
        (Filter().with_any_facet("project=p1"), range(1, 600, 4)),
        (
            Filter().with_any_facet("project=p1", "project=p2").with_any_facet("tag=t5", "tag=t6", "tag=t7"),
            [5, 6],
        ),
        (Filter().with_any_facet(), []),
        (
            Filter().with_range(Range("created", to_microseconds(START) + 1, to_microseconds(START) + 2)),
            [2, 3, 4, 5],
        ),
        (Filter().with_range(Range("published")), []),
        (Filter().with_ids([]), []),
        (Filter().with_ids(f"e{n:04}" for n in range(590, 70_000)), range(590, 600)),
        (Filter().without_ids(f"e{n:04}" for n in range(3, 70_000)), range(3)),
    ],
)
def test_filters_apply_before_limit(populated_index, compare, entry_filter, entry_numbers):
    ids = sorted(
        (f"e{n:04}" for n in entry_numbers),
        key=lambda entry_id: (-max(compute_cosines(entry_id, compare).max(), 0), entry_id),
    )

    hits = search_nearest(populated_index, compare, entry_filter)

    assert [hit.id for hit in hits] == ids[:10]
    for hit in hits:
        assert_exact_similarity_and_span(hit, compare)


@pytest.mark.parametrize("compare", ["passages", "whole"])
def test_keyword_hits_include_exact_cosine_and_entry(populated_index, compare):
    hits = search_nearest(
        populated_index,
        compare,
        limit=5,
        min_score=0.3,
        terms=extract_query_terms("main.py", whole_identifiers=False),
        keyword_limit=5,
        include_entries=True,
    )

    assert {hit.id for hit in hits if hit.keyword_score} == {"e0007", "e0207", "e0407"}
    assert len(hits) == 8
    for hit in hits:
        assert_exact_similarity_and_span(hit, compare)
        assert hit.entry == CORPUS[hit.id][0].entry


def test_keyword_scores_are_independent_of_shard_count(stack):
    # More entries than one shard's k-NN candidates, and the nearest entries do not have the top BM25 scores.
    embedded = [
        (
            build_record(f"e{n}", "cache " * (1 + n % 7) + "word " * (n % 11) + "rare" * (n % 97 == 0)),
            build_embedding(n),
        )
        for n in range(1500)
    ]
    terms = extract_query_terms("rare cache", whole_identifiers=False)

    single_shard_scores, three_shard_scores = (
        {
            hit.id: hit.keyword_score
            for hit in search_nearest(
                create_populated_index(stack, embedded, shards), terms=terms, keyword_limit=10
            )
        }
        for shards in (1, 3)
    )

    assert three_shard_scores == pytest.approx(single_shard_scores)
    assert all(single_shard_scores.values())


@pytest.mark.parametrize(("passages", "dimensions"), [(520, 3072), (4000, 384)])
def test_largest_entry_and_query_batch_fit_request_size_limit(stack, passages, dimensions):
    largest_record = build_record(
        "a", "\x01" * limits.MAX_CONTENT_BYTES, metadata={"m": '"' * (limits.MAX_METADATA_BYTES // 2)}
    )
    vectors = build_embedding(passages=passages, dimensions=dimensions)
    index = create_populated_index(stack, [(largest_record, vectors)], 1, dimensions)
    queries = [NearestQuery(vectors.passages[-1], "passages", NO_FILTER, 1)] + [
        NearestQuery(vectors.whole, "whole", Filter().without_ids(f"{n:0200}" for n in range(10_000)), 1)
    ] * 6

    passage_hits, *whole_entry_hits = index.search_nearest(GENERATION, queries)

    assert passage_hits[0].span[1] == vectors.spans[-1][1]
    assert [hits[0].similarity for hits in whole_entry_hits] == [pytest.approx(1, abs=1e-4)] * 6


def test_min_score_applies_to_rounded_score(populated_index):
    top_hits = search_nearest(populated_index)

    assert search_nearest(populated_index, min_score=top_hits[3].similarity) == top_hits[:4]


def test_ties_are_ordered_by_id_before_limit(index):
    index.put(GENERATION, [(build_record(f"e{n:02}"), build_embedding(10_000)) for n in reversed(range(60))])

    assert [hit.id for hit in search_nearest(index, limit=3)] == ["e00", "e01", "e02"]


def test_list_ids_supports_any_offset(populated_index):
    queries = [
        ListQuery(NO_FILTER, 3, newest_first=True),
        ListQuery(NO_FILTER, 10_001, offset=598),
        ListQuery(NO_FILTER, 500, offset=10**12),
        ListQuery(Filter().with_any_facet("project=p0"), 0),
    ]

    assert populated_index.list_ids(GENERATION, queries) == [
        Page(["e0598", "e0599", "e0596"], 600),
        Page(["e0598", "e0599"], 600),
        Page([], 600),
        Page([], 150),
    ]


def test_count_facets_counts_every_value(populated_index):
    facet_counts = populated_index.count_facets(GENERATION, NO_FILTER, ["project", "tag"])

    assert facet_counts == FacetCounts(
        600,
        sum(len(record.entry.content) for record, _ in CORPUS.values()),
        {
            "project": {f"p{n}": 150 for n in range(4)},
            "tag": {f"{letter}{n}": 1 for letter in "tu" for n in range(600)},
        },
    )


def test_older_revision_does_not_replace_or_restore_document(index):
    first = build_record("a")
    second = build_record("a", "edited", first)
    for revision in (second, first, second):
        index.put(GENERATION, [(revision, build_embedding())])
    assert [hit.entry for hit in search_nearest(index, include_entries=True)] == [second.entry]

    erasure = build_erasure(second)
    index.remove(GENERATION, [erasure.event])
    index.put(GENERATION, [(second, build_embedding())])
    assert search_nearest(index, terms=("edit",)) == []

    index.put(GENERATION, [(build_record("a", "imported again"), build_embedding())])
    index.remove(GENERATION, [erasure.event])
    assert [hit.id for hit in search_nearest(index)] == ["a"]


def test_dropped_generation_is_not_recreated_and_other_namespaces_are_unaffected(index, populated_index):
    retained_generation = Generation(id="0b", model=MODEL)
    index.create(retained_generation, 16)
    index.create(retained_generation, 16)
    index.drop_other_generations([retained_generation])

    with pytest.raises(IndexReplacedError):
        index.put(GENERATION, [(build_record("a"), build_embedding())])
    with pytest.raises(IndexReplacedError):
        search_nearest(index)
    assert index.count_facets(retained_generation, NO_FILTER, []) == FacetCounts(0, 0)
    assert len(search_nearest(populated_index)) == 10


@pytest.mark.parametrize(
    "response_override",
    [
        {"timed_out": True},
        {"_shards": {"total": 2, "successful": 1, "failed": 1}},
        {"status": 429, "error": {"type": "rejected_execution_exception"}},
    ],
)
def test_partial_search_response_raises_unavailable_error(proxied_stack, index, response_override):
    def patch_last_response(_, forward):
        status, response = forward()
        response["responses"][-1] |= response_override
        return status, response

    proxied_stack.opensearch.faults.append(patch_last_response)

    with pytest.raises(UnavailableError):
        search_nearest(index, terms=("word",))


def test_write_timeout_applies_to_put_but_not_to_remove(proxied_stack, index, monkeypatch):
    def delay_response(_, forward):
        time.sleep(1)
        return forward()

    monkeypatch.setattr(index, "_write_timeout", 0.01)
    record = build_record("a")
    proxied_stack.opensearch.faults.append(delay_response)
    with pytest.raises(UnavailableError):
        index.put(GENERATION, [(record, build_embedding())])
    wait_until(lambda: search_nearest(index))

    proxied_stack.opensearch.faults.append(delay_response)
    index.remove(GENERATION, [build_erasure(record).event])
    assert search_nearest(index) == []


def test_rejected_document_fails_put_without_logging_content(index, caplog):
    caplog.set_level("DEBUG", logger="opensearch")
    embedded = [
        (build_record("a"), build_embedding()),
        (build_record("b", "a secret"), build_embedding(dimensions=8)),
    ]

    with pytest.raises(OpenSearchRequestError, match=r"\(400 \w+\)\.$"):
        index.put(GENERATION, embedded)
    assert "secret" not in caplog.text
