"""Protocols for entry storage and the search index.

Operations access entries and relations through `operations.repository`, which enforces the caller's scope.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from rickhouse.domain.entry import Entry
from rickhouse.domain.event import WriteEvent
from rickhouse.domain.index_queries import FacetCounts, Filter, Hit, ListQuery, NearestQuery, Page
from rickhouse.domain.index_state import Generation
from rickhouse.domain.records import Record, Transaction
from rickhouse.domain.relation import Relation
from rickhouse.domain.removal import Removal
from rickhouse.domain.revision import Revision
from rickhouse.domain.vectors import Embedding
from rickhouse.ports.state import MetadataStore, Outbox, TaskQueue


class Store(Protocol):
    """The source of truth. Reads see every acknowledged write, and results omit unknown ids."""

    def write(self, transactions: Sequence[Transaction]) -> list[bool]:
        """Apply each transaction whose conditions hold, and return whether each was applied.

        No two transactions may change the same entry or relation.
        """

    def get_records(self, ids: Collection[str]) -> dict[str, Record]: ...

    def get_entries(self, ids: Collection[str]) -> dict[str, Entry]:
        """Return entries by id. Faster than `get_records`, for callers that do not write."""

    def scan(self, cursor: str | None, limit: int) -> tuple[list[Record], str | None]:
        """Return up to `limit` records (about 1 MiB at most) in a stable order, and the next cursor or None.

        Raise `InvalidParamsError` if this store did not issue `cursor`.
        """

    def iter_revisions(self, entry_id: str, below: int) -> Iterator[Revision]:
        """Lazily yield the revisions with a version less than `below`, newest first."""

    def iter_removals(self, entry_id: str | None) -> Iterator[Removal]:
        """Lazily yield the removals with `entry_id`, or all, by descending time and then descending id."""

    def get_embeddings(self, ids: Collection[str], model: str) -> dict[str, Embedding]:
        """Return the embedding of each entry's current content, if one exists for `model`."""

    def add_embeddings(self, model: str, embeddings: Sequence[tuple[Record, Embedding]]) -> None:
        """Store embeddings for an additional `model`. Skip erased entries and those with changed content."""

    def drop_embeddings(self, ids: Collection[str], keep_model: str) -> None: ...

    def get_relations_by_id(self, relation_ids: Collection[str]) -> dict[str, Relation]: ...

    def get_relations_by_entry(self, ids: Collection[str]) -> dict[str, list[Relation]]:
        """Map every id to its incoming and outgoing relations, including candidates, without duplicates."""

    def get_marker_relations(self, ids: Collection[str]) -> list[Relation]:
        """Return the relations whose `marked_ids` include one of `ids`. Fast for entries that have none."""

    def iter_pending_relations(self) -> Iterator[Relation]:
        """Lazily yield the pending relations, by descending `queue_score` and then by id."""

    def iter_decided_relations(self) -> Iterator[Relation]:
        """Yield the relations that have a `ruling`, most recent first."""

    def count_pending_relations(self, *, suggestions: bool = False) -> int:
        """Count the pending link suggestions, or the other pending relations, up to `MAX_CANDIDATE_COUNT`."""

    def purge_erased_data(self) -> None:
        """Physically delete the residual data of erased entries and replaced rows."""

    def compact_storage(self) -> None:
        """Rewrite the whole store, which also drops the stale copies of erased ids from its indexes."""

    def get_size_bytes(self) -> int | None:
        """Return the storage size, or None if it is expensive to compute."""


class Index(Protocol):
    """The search index, derived from the store through `rickhouse.facets` and `rickhouse.text.terms`.

    Methods raise `IndexReplacedError` if `generation` does not exist.
    """

    def search_nearest(self, generation: Generation, queries: Sequence[NearestQuery]) -> list[list[Hit]]:
        """Return each query's hits, ordered by `get_similarity_sort_key`, in one round trip."""

    def list_ids(self, generation: Generation, queries: Sequence[ListQuery]) -> list[Page]: ...

    def count_facets(
        self, generation: Generation, entry_filter: Filter, names: Sequence[str]
    ) -> FacetCounts: ...

    def put(self, generation: Generation, embeddings: Sequence[tuple[Record, Embedding]]) -> None:
        """Make stored records visible to the next query. An older record never replaces a newer one."""

    def remove(self, generation: Generation, erasures: Sequence[WriteEvent]) -> None:
        """Physically delete erased entries, so that a later `put` of an older record cannot restore them."""

    def purge(self, generation: Generation) -> None:
        """Physically remove the documents that `put` has replaced."""

    def create(self, generation: Generation, dimensions: int) -> None:
        """Create the index, or add missing fields to an existing one. Idempotent."""

    def drop_other_generations(self, generations: Sequence[Generation]) -> None: ...


@dataclass(frozen=True)
class Backend:
    """The storage adapters of one profile: embedded or AWS."""

    store: Store
    outbox: Outbox
    metadata_store: MetadataStore
    index: Index
    task_queue: TaskQueue
