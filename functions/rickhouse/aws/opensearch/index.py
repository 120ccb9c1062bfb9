"""The `Index` port on OpenSearch. Each generation has one index and one alias."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from rickhouse.aws.opensearch import documents
from rickhouse.aws.opensearch.domain import Json, OpenSearchDomain, OpenSearchRequestError
from rickhouse.aws.opensearch.queries import (
    FACET_PAGE_SIZE,
    build_document_frequency_search,
    build_facet_search,
    build_keyword_search,
    build_list_search,
    build_neighbour_keyword_search,
    build_tombstone_search,
    build_totals_search,
    build_vector_search,
)
from rickhouse.aws.settings import AwsSettings
from rickhouse.domain.entry import Entry
from rickhouse.domain.errors import IndexReplacedError
from rickhouse.domain.event import WriteEvent
from rickhouse.domain.index_queries import (
    FacetCounts,
    Filter,
    Hit,
    ListQuery,
    NearestQuery,
    Page,
    compute_idf,
    get_similarity_sort_key,
    to_score,
)
from rickhouse.domain.index_state import Generation
from rickhouse.domain.records import Record
from rickhouse.domain.timestamps import get_current_time, to_microseconds
from rickhouse.domain.vectors import Embedding
from rickhouse.facets import format_facet

# How long after an erasure the expunge is repeated. OpenSearch retains replaced documents for replica
# recovery for a while, even through a force merge.
_EXPUNGE_WINDOW = timedelta(minutes=10)
# Not a valid entry id, so it cannot collide with an entry's document.
_PURGE_TOMBSTONE_ID = "."


class OpenSearchIndex:
    def __init__(self, domain: OpenSearchDomain, settings: AwsSettings) -> None:
        self._domain, self._shards, self._replicas = domain, settings.index_shards, settings.index_replicas
        self._write_timeout = settings.index_write_timeout_seconds
        # Stack names contain no underscore, so one deployment's prefix never starts with another's.
        self._prefix = f"rickhouse_{settings.index_namespace.lower()}_"

    def _get_alias(self, generation: Generation) -> str:
        return f"{self._prefix}{generation.id}"

    def _get_index_name(self, generation: Generation) -> str:
        return f"{self._get_alias(generation)}_data"

    def search_nearest(self, generation: Generation, queries: Sequence[NearestQuery]) -> list[list[Hit]]:
        keyword_queries = [query for query in queries if query.terms]
        distinct_terms = list({query.terms for query in keyword_queries})
        searches = [
            *map(build_vector_search, queries),
            *map(build_keyword_search, keyword_queries),
            *map(build_neighbour_keyword_search, keyword_queries),
            *map(build_document_frequency_search, distinct_terms),
        ]
        # Responses are consumed in the order of `searches`.
        responses = iter(self._domain.search(self._get_alias(generation), searches))

        def read_next_hits() -> list[Json]:
            return list(next(responses)["hits"]["hits"])

        vector_hits = [read_next_hits() for _ in queries]
        keyword_hits = [read_next_hits() if query.terms else [] for query in queries]
        neighbour_keyword_hits = [read_next_hits() if query.terms else [] for query in queries]
        term_idfs = {
            terms: _parse_term_idfs(terms, response)
            for terms, response in zip(distinct_terms, responses, strict=True)
        }
        hit_lists = zip(vector_hits, keyword_hits, neighbour_keyword_hits, strict=True)
        return [
            _merge_hits(query, *raw_hits, term_idfs.get(query.terms, {}))
            for query, raw_hits in zip(queries, hit_lists, strict=True)
        ]

    def list_ids(self, generation: Generation, queries: Sequence[ListQuery]) -> list[Page]:
        responses = self._domain.search(self._get_alias(generation), list(map(build_list_search, queries)))
        return [
            Page([hit["sort"][1] for hit in response["hits"]["hits"]], _get_total_hits(response))
            for response in responses
        ]

    def count_facets(self, generation: Generation, entry_filter: Filter, names: Sequence[str]) -> FacetCounts:
        alias = self._get_alias(generation)
        # The facet with an empty value equals the prefix "name=", so start after "name<", which sorts just
        # before it.
        first_pages = [build_facet_search(entry_filter, f"{name}<") for name in names]
        totals, *pages = self._domain.search(alias, [build_totals_search(entry_filter), *first_pages])
        counts = {
            name: self._count_values(alias, entry_filter, format_facet(name, ""), page)
            for name, page in zip(names, pages, strict=True)
        }
        return FacetCounts(_get_total_hits(totals), int(totals["aggregations"]["result"]["value"]), counts)

    def _count_values(self, alias: str, entry_filter: Filter, prefix: str, page: Json) -> dict[str, int]:
        """Count entries per value of the facet with `prefix`, from `page` and the following pages."""
        counts: dict[str, int] = {}
        while True:
            buckets = {
                bucket["key"]["facet"]: bucket["doc_count"]
                for bucket in page["aggregations"]["result"]["buckets"]
            }
            page_counts = {
                key.removeprefix(prefix): count for key, count in buckets.items() if key.startswith(prefix)
            }
            counts |= page_counts
            if len(page_counts) < FACET_PAGE_SIZE:
                return counts
            [page] = self._domain.search(alias, [build_facet_search(entry_filter, next(reversed(buckets)))])

    def put(self, generation: Generation, embeddings: Sequence[tuple[Record, Embedding]]) -> None:
        self._domain.index(
            self._get_alias(generation),
            (documents.build_entry_document(*pair) for pair in embeddings),
            self._write_timeout,
        )

    def remove(self, generation: Generation, erasures: Sequence[WriteEvent]) -> None:
        if erasures:
            self._domain.index(self._get_alias(generation), map(documents.build_tombstone, erasures))
            self._purge_deleted_documents(generation)

    def purge(self, generation: Generation) -> None:
        # A recent tombstone makes `expunge_recent_erasures` repeat the merge until OpenSearch releases the
        # replaced documents.
        self.remove(generation, [WriteEvent(_PURGE_TOMBSTONE_ID, to_microseconds(get_current_time()))])

    def expunge_recent_erasures(self, generation: Generation) -> None:
        """Repeat the force merge of `remove` if a tombstone was written within `_EXPUNGE_WINDOW`."""
        search = build_tombstone_search(since=to_microseconds(get_current_time() - _EXPUNGE_WINDOW))
        [response] = self._domain.search(self._get_alias(generation), [search])
        if _get_total_hits(response):
            self._purge_deleted_documents(generation)

    def _purge_deleted_documents(self, generation: Generation) -> None:
        alias = self._get_alias(generation)
        # The flush deletes the translog, which also contains entry text. The merge can take minutes, so it
        # runs asynchronously.
        self._domain.request("POST", f"/{alias}/_flush", force="true")
        self._domain.request(
            "POST", f"/{alias}/_forcemerge", only_expunge_deletes="true", wait_for_completion="false"
        )

    def create(self, generation: Generation, dimensions: int) -> None:
        definition = documents.build_index_definition(
            self._get_alias(generation), dimensions, self._shards, self._replicas
        )
        try:
            self._domain.request("PUT", f"/{self._get_index_name(generation)}", definition)
        except OpenSearchRequestError as error:
            if error.error_type != "resource_already_exists_exception":
                raise
            fields = {"properties": definition["mappings"]["properties"]}
            self._domain.request("PUT", f"/{self._get_index_name(generation)}/_mapping", fields)
            replica_settings = documents.build_replica_settings(self._replicas)
            self._domain.request("PUT", f"/{self._get_index_name(generation)}/_settings", replica_settings)

    def drop_other_generations(self, generations: Sequence[Generation]) -> None:
        existing = self._domain.request("GET", f"/{self._prefix}*/_alias")
        for name in existing.keys() - set(map(self._get_index_name, generations)):
            with suppress(IndexReplacedError):
                self._domain.request("DELETE", f"/{name}")


def _merge_hits(
    query: NearestQuery,
    vector_hits: list[Json],
    keyword_hits: list[Json],
    neighbour_keyword_hits: list[Json],
    term_idfs: dict[str, float],
) -> list[Hit]:
    """Combine the vector and keyword hits of `query`, attach BM25 scores, and sort by similarity."""
    nearest_hits = (_parse_hit(query, raw_hit) for raw_hit in vector_hits)
    hits = {hit.id: hit for hit in nearest_hits if hit.similarity >= query.min_score}
    for raw_hit in keyword_hits:
        if (entry_id := raw_hit["sort"][1]) not in hits:
            hits[entry_id] = _parse_hit(query, raw_hit)
    keyword_scores = {
        raw_hit["sort"][1]: raw_hit["sort"][0] for raw_hit in (*keyword_hits, *neighbour_keyword_hits)
    }
    for hit in hits.values():
        hit.keyword_score, hit.term_idfs = keyword_scores.get(hit.id, 0.0), term_idfs
    return sorted(hits.values(), key=get_similarity_sort_key)


def _parse_hit(query: NearestQuery, raw_hit: Json) -> Hit:
    score, entry_id = raw_hit["sort"]
    best_span = raw_hit["inner_hits"]["best"]["hits"]["hits"][0] if "inner_hits" in raw_hit else None
    # Lucene's score is (1 + cosine) / 2.
    hit = Hit(entry_id, to_score(2 * (best_span["_score"] if best_span else score) - 1))
    if best_span and query.compare == "passages":
        hit.span = best_span["fields"]["passages.start"][0], best_span["fields"]["passages.end"][0]
    if query.include_entries:
        hit.entry = Entry.model_validate_json(raw_hit["fields"]["entry"][0])
    return hit


def _parse_term_idfs(terms: Sequence[str], response: Json) -> dict[str, float]:
    """Return the IDF of each of `terms` that occurs in at least one entry."""
    counts = (bucket["doc_count"] for bucket in response["aggregations"]["result"]["buckets"])
    return {
        term: compute_idf(_get_total_hits(response), document_frequency)
        for term, document_frequency in zip(terms, counts, strict=True)
        if document_frequency
    }


def _get_total_hits(response: Json) -> int:
    return int(response["hits"]["total"]["value"])
