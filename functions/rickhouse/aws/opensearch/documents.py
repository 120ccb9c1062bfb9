"""The OpenSearch index mapping, and builders for its documents."""

from typing import get_args

import numpy as np

from rickhouse.aws.opensearch.domain import Json
from rickhouse.domain.event import WriteEvent
from rickhouse.domain.index_queries import BM25_B, BM25_K1, TimeField
from rickhouse.domain.records import Record
from rickhouse.domain.vectors import Embedding, Span, Vectors
from rickhouse.facets import extract_entry_terms, extract_facets, extract_timestamps

MAX_RESULT_WINDOW = 2_000_000_000
# Vector components are multiplied by this factor and rounded to integers.
_VECTOR_SCALE = 1e7
_MAX_NESTED_OBJECTS = 1_000_000
_MAX_TOKEN_LENGTH = 1024


def build_index_definition(alias: str, dimensions: int, shards: int, replicas: int | None) -> Json:
    """Return the create-index request body: alias, settings and mappings."""
    vector = {
        "type": "knn_vector",
        "dimension": dimensions,
        "method": {"name": "hnsw", "engine": "lucene", "space_type": "cosinesimil"},
    }
    offset = {"type": "integer", "index": False}
    # `whole` is a nested field like `passages`, so that the same query structure works for both.
    spans = {"type": "nested", "properties": {"vector": vector, "start": offset, "end": offset}}
    settings = {
        "knn": True,
        "knn.derived_source.enabled": False,
        "number_of_shards": shards,
        **({} if replicas is None else {"number_of_replicas": replicas}),
        "max_result_window": MAX_RESULT_WINDOW,
        # MAX_CONTENT_BYTES already bounds the number of nested passages.
        "mapping.nested_objects.limit": _MAX_NESTED_OBJECTS,
        # By default, `only_expunge_deletes` skips segments with under 10% deleted documents.
        "merge.policy.expunge_deletes_allowed": 0,
        "similarity": {"default": {"type": "BM25", "k1": BM25_K1, "b": BM25_B}},
        "analysis": {
            "tokenizer": {"spaces": {"type": "whitespace", "max_token_length": _MAX_TOKEN_LENGTH}},
            "analyzer": {"spaces": {"tokenizer": "spaces"}},
        },
    }
    fields = {
        "id": {"type": "keyword", "index": False},
        "live": {"type": "boolean"},
        "erased": {"type": "long"},
        "facets": {"type": "keyword"},
        **{time_field: {"type": "long"} for time_field in get_args(TimeField)},
        "terms": {"type": "text", "analyzer": "spaces", "index_options": "freqs"},
        "content_bytes": {"type": "long", "index": False},
        # Stored as a JSON string, so that metadata keys never add fields to the mapping.
        "entry": {"type": "keyword", "index": False, "doc_values": False, "store": True},
        "whole": spans,
        "passages": spans,
    }
    # With `_source` disabled, fetching a hit does not parse its vectors. The index can be rebuilt from
    # DynamoDB.
    mappings = {"dynamic": "strict", "_source": {"enabled": False}, "properties": fields}
    return {"aliases": {alias: {}}, "settings": {"index": settings}, "mappings": mappings}


def build_replica_settings(replicas: int | None) -> Json:
    """Return the settings that apply `replicas` to an existing index.

    They also reset `auto_expand_replicas`, which format 1 indexes used.
    """
    return {"index": {"auto_expand_replicas": None, "number_of_replicas": replicas}}


def build_entry_document(record: Record, embedding: Embedding) -> tuple[Json, Json]:
    """Return the bulk action metadata and the document for `record`, versioned by `record.tick`."""
    # Round to the stored precision, so that scores are equal for new and for reloaded embeddings.
    entry, embedding = record.entry, Embedding.from_bytes(embedding.to_bytes())
    document = {
        "id": entry.id,
        "live": True,
        "facets": extract_facets(record),
        "terms": " ".join(extract_entry_terms(entry)),
        "content_bytes": len(entry.content.encode()),
        "entry": entry.model_dump_json(),
        "whole": _build_span_document(embedding.whole, (0, len(entry.content))),
        "passages": list(map(_build_span_document, embedding.passages, embedding.spans, strict=True)),
    }
    timestamps = {str(name): timestamp for name, timestamp in extract_timestamps(record).items()}
    return {"_id": entry.id, "version": record.tick, "version_type": "external_gte"}, document | timestamps


def build_tombstone(erasure: WriteEvent) -> tuple[Json, Json]:
    """Return the bulk action metadata and the tombstone document that replaces an erased entry.

    OpenSearch retains a deleted document's version for only a minute, after which a replayed write could
    restore the entry.
    """
    action_metadata = {"_id": erasure.entry_id, "version": erasure.tick, "version_type": "external_gte"}
    return action_metadata, {"live": False, "erased": erasure.tick}


def serialize_vector(vector: Vectors) -> list[int]:
    """Scale `vector` and round it to integers, which serialize to shorter JSON than floats.

    Cosine similarity is scale-invariant, and the rounding error is below the precision of a score.
    """
    values: list[int] = np.rint(vector.astype(np.float64) * _VECTOR_SCALE).astype(int).tolist()
    return values


def _build_span_document(vector: Vectors, span: Span) -> Json:
    return {"vector": serialize_vector(vector), "start": span[0], "end": span[1]}
