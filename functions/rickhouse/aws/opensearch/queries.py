"""Builds OpenSearch search bodies for the queries in `domain.index_queries`."""

from collections.abc import Sequence

from rickhouse.aws.opensearch.documents import MAX_RESULT_WINDOW, serialize_vector
from rickhouse.aws.opensearch.domain import Json
from rickhouse.aws.settings import MAX_SHARDS
from rickhouse.domain.index_queries import Filter, ListQuery, NearestQuery, Range

# Bounds on `k`, the number of neighbours that the HNSW search returns. `k` determines recall, and the largest
# group of tied scores that is ordered by id.
_MIN_KNN_CANDIDATES = 400
_MAX_KNN_CANDIDATES = 10_000
FACET_PAGE_SIZE = 1000
# Lowers OpenSearch's `min_score`, so that the exact threshold can be applied later to the rounded score.
_MIN_SCORE_MARGIN = 1e-5
# Without this, BM25 uses the document frequencies of each entry's shard instead of the whole index.
_GLOBAL_TERM_STATISTICS = {"search_type": "dfs_query_then_fetch"}


def _build_filter_clause(entry_filter: Filter) -> Json:
    # The `live` term excludes tombstones, and makes k-NN filter the parent document instead of its passages.
    required: list[Json] = [{"term": {"live": True}}]
    required += [{"terms": {"facets": any_of}} for any_of in entry_filter.facets]
    required += map(_build_range_clause, entry_filter.ranges)
    if entry_filter.only_ids is not None:
        required.append(_build_ids_clause(entry_filter.only_ids))
    excluded = [_build_ids_clause(entry_filter.except_ids)] if entry_filter.except_ids else []
    excluded += [{"terms": {"facets": entry_filter.except_facets}}] if entry_filter.except_facets else []
    return {"bool": {"filter": required, "must_not": excluded}}


def _build_range_clause(time_range: Range) -> Json:
    clause: Json = {"range": {time_range.time: {"gte": time_range.low, "lte": time_range.high}}}
    if time_range.excluded:
        clause = {"bool": {"filter": clause, "must_not": {"terms": {time_range.time: time_range.excluded}}}}
    if time_range.included:
        clause = {"bool": {"should": [clause, {"terms": {time_range.time: time_range.included}}]}}
    return clause


def _build_ids_clause(ids: frozenset[str]) -> Json:
    return {"ids": {"values": list(ids)}}


def build_vector_search(query: NearestQuery) -> Json:
    """Build the k-NN search for the `query.limit` entries nearest to `query.vector`."""
    search_query = {
        "must": _build_knn_clause(query),
        "filter": [_build_best_span_clause(query)] if query.compare == "passages" else [],
    }
    # Lucene's score is (1 + cosine) / 2.
    score_threshold = (
        {"min_score": (1 + query.min_score) / 2 - _MIN_SCORE_MARGIN} if query.min_score > 0 else {}
    )
    return _build_ranked_search(query, {"bool": search_query}, query.limit) | score_threshold


def build_neighbour_keyword_search(query: NearestQuery) -> Json:
    """Build the search for the BM25 scores of all k-NN candidates of `build_vector_search`.

    The k-NN clause is in filter context, so it does not affect the scores.
    """
    search_query = {
        "should": _build_term_clauses(query),
        "minimum_should_match": 1,
        "filter": _build_knn_clause(query),
    }
    # Each shard returns up to `k` neighbours.
    size = _compute_candidate_count(query) * MAX_SHARDS
    return (
        _build_ranked_search(query, {"bool": search_query}, size)
        | {"stored_fields": "_none_"}
        | _GLOBAL_TERM_STATISTICS
    )


def _compute_candidate_count(query: NearestQuery) -> int:
    return min(max(_MIN_KNN_CANDIDATES, 2 * query.limit), _MAX_KNN_CANDIDATES)


def _build_knn_clause(query: NearestQuery) -> Json:
    knn = {
        "vector": serialize_vector(query.vector),
        "k": _compute_candidate_count(query),
        "filter": _build_filter_clause(query.filter),
    }
    return {
        "nested": {
            "path": query.compare,
            "score_mode": "max",
            "query": {"knn": {f"{query.compare}.vector": knn}},
        }
    }


def build_keyword_search(query: NearestQuery) -> Json:
    """Build the BM25 search for the top `query.keyword_limit` entries that match any of `query.terms`."""
    search_query = {
        "should": _build_term_clauses(query),
        "minimum_should_match": 1,
        "filter": [_build_filter_clause(query.filter), _build_best_span_clause(query)],
    }
    return _build_ranked_search(query, {"bool": search_query}, query.keyword_limit) | _GLOBAL_TERM_STATISTICS


def build_document_frequency_search(terms: Sequence[str]) -> Json:
    """Build the search that counts all entries, and the entries that contain each of `terms`."""
    term_filters = {"filters": {"filters": [{"term": {"terms": term}} for term in terms]}}
    return _build_aggregation_search(Filter(), term_filters) | {"track_total_hits": True}


def _build_term_clauses(query: NearestQuery) -> list[Json]:
    return [{"term": {"terms": term}} for term in query.terms]


def _build_best_span_clause(query: NearestQuery) -> Json:
    """Build a clause that matches every entry, with the nearest span by exact cosine as its inner hit.

    OpenSearch computes inner hits only for the entries that it returns.
    """
    path = query.compare
    parameters = {
        "field": f"{path}.vector",
        "query_value": serialize_vector(query.vector),
        "space_type": "cosinesimil",
    }
    script_score = {
        "query": {"match_all": {}},
        "script": {"lang": "knn", "source": "knn_score", "params": parameters},
    }
    inner_hits = {
        "name": "best",
        "size": 1,
        "_source": False,
        "docvalue_fields": [f"{path}.start", f"{path}.end"],
    }
    return {"nested": {"path": path, "query": {"script_score": script_score}, "inner_hits": inner_hits}}


def _build_ranked_search(query: NearestQuery, search_query: Json, size: int) -> Json:
    return {
        "query": search_query,
        "size": size,
        "sort": ["_score", "id"],
        "track_total_hits": False,
        "_source": False,
        "stored_fields": ["entry"] if query.include_entries else [],
    }


def build_list_search(list_query: ListQuery) -> Json:
    return {
        "query": _build_filter_clause(list_query.filter),
        "from": min(list_query.offset, MAX_RESULT_WINDOW - list_query.limit),
        "size": list_query.limit,
        "sort": [{list_query.by: "desc" if list_query.newest_first else "asc"}, "id"],
        "track_total_hits": True,
        "stored_fields": "_none_",
    } | ({"search_after": list_query.after} if list_query.after else {})


def build_totals_search(entry_filter: Filter) -> Json:
    """Build the search for the count and total content size of the entries that match `entry_filter`."""
    return _build_aggregation_search(entry_filter, {"sum": {"field": "content_bytes"}}) | {
        "track_total_hits": True
    }


def build_facet_search(entry_filter: Filter, after: str) -> Json:
    """Build the search for one page of facet counts, in sort order, starting after the facet `after`.

    Unlike a `terms` aggregation, a composite aggregation can paginate through any number of values.
    """
    sources = [{"facet": {"terms": {"field": "facets"}}}]
    return _build_aggregation_search(
        entry_filter, {"composite": {"sources": sources, "size": FACET_PAGE_SIZE, "after": {"facet": after}}}
    )


def _build_aggregation_search(entry_filter: Filter, aggregation: Json) -> Json:
    return {"query": _build_filter_clause(entry_filter), "size": 0, "aggs": {"result": aggregation}}


def build_tombstone_search(since: int) -> Json:
    """Build the search that counts tombstones with a timestamp of at least `since`, in microseconds."""
    return {"query": {"range": {"erased": {"gte": since}}}, "size": 0}
