"""Builders of records, embeddings and changes for the adapter tests."""

import numpy as np

from rickhouse.domain.entry import Entry
from rickhouse.domain.event import WriteEvent
from rickhouse.domain.limits import MAX_VECTOR_VALUES
from rickhouse.domain.records import EntryChange, Record, get_next_tick
from rickhouse.domain.relation import Relation
from rickhouse.domain.revision import WriteInfo
from rickhouse.domain.timestamps import get_current_time
from rickhouse.domain.vectors import Embedding, normalize_vectors

MODEL = "a-model"


def build_record(entry_id, content="some text", before=None, **fields) -> Record:
    now = get_current_time()
    defaults = {
        "id": entry_id, "content": content, "entry_type": "inbox", "source": "manual", "author": "ada",
        "tags": [], "status": "active", "verification": "unverified", "created_at": now,
        "updated_at": now, "version": 1, "metadata": {}, "created_by": "", "last_modified_by": "",
    }  # fmt: skip
    entry = Entry.model_validate(dict.fromkeys(Entry.model_fields) | defaults | fields)
    return Record(entry, get_next_tick(before), WriteInfo(at=now, by="ada", via="test", action="store"))


def build_embedding(seed=0, passages=1, dimensions=16) -> Embedding:
    rows = normalize_vectors(np.random.default_rng(seed).normal(size=(passages, dimensions)))
    return Embedding(
        normalize_vectors(rows.mean(axis=0)), rows, [(10 * n, 10 * n + 10) for n in range(passages)]
    )


def build_large_embedding(seed=0) -> Embedding:
    """Build an embedding of the maximum size, which is several times DynamoDB's item size limit."""
    return build_embedding(seed, passages=MAX_VECTOR_VALUES // 3072, dimensions=3072)


def build_write(after, before=None, vectors=None) -> EntryChange:
    return EntryChange(
        WriteEvent(after.entry.id, after.tick), before, after, {MODEL: vectors} if vectors else {}
    )


def build_erasure(before) -> EntryChange:
    return EntryChange(WriteEvent(before.entry.id, get_next_tick(before)), before, None)


def build_candidate(from_id, to_id, score) -> Relation:
    return Relation.from_endpoints(from_id, to_id, "related", review_status="pending", suggestion_score=score)


def has_same_vectors(left: Embedding, right: Embedding) -> bool:
    return left.spans == right.spans and np.allclose(left.passages, right.passages, atol=1e-3)
