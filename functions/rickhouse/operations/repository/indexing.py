"""Synchronization of the index and the stored vectors with the entries."""

from collections.abc import Mapping, Sequence

from rickhouse.domain.errors import IndexReplacedError
from rickhouse.domain.event import WriteEvent
from rickhouse.domain.index_queries import Filter, ListQuery
from rickhouse.domain.index_state import Generation
from rickhouse.domain.records import Record
from rickhouse.domain.vectors import Embedding
from rickhouse.operations.context import Context
from rickhouse.operations.embed import embed_texts


def index_records(
    context: Context,
    generation: Generation,
    records: Sequence[Record],
    known_embeddings: Mapping[str, Embedding],
) -> None:
    """Put `records` in the index of `generation`, with vectors from `known_embeddings` or the store.

    Missing vectors are computed and stored, which is needed only after a change of model.
    """
    ids_to_load = [record.entry.id for record in records if record.entry.id not in known_embeddings]
    embeddings = {**known_embeddings, **context.backend.store.get_embeddings(ids_to_load, generation.model)}
    if unembedded_records := [record for record in records if record.entry.id not in embeddings]:
        embeddings |= recompute_embeddings(context, generation.model, unembedded_records)
    context.backend.index.put(generation, [(record, embeddings[record.entry.id]) for record in records])


def recompute_embeddings(context: Context, model: str, records: Sequence[Record]) -> dict[str, Embedding]:
    """Embed `records` with `model`, store the vectors, and return them by entry id."""
    embeddings = embed_texts(context, [record.entry.content for record in records], model=model)
    context.backend.store.add_embeddings(model, list(zip(records, embeddings, strict=True)))
    return {record.entry.id: embedding for record, embedding in zip(records, embeddings, strict=True)}


def purge_erased_entries(context: Context, erasures: Sequence[WriteEvent]) -> None:
    """Remove erased entries from every index generation and from the store's files."""
    for generation in context.index_state.generations:
        context.backend.index.remove(generation, erasures)
    context.backend.store.purge_erased_data()


def purge_replaced_data(context: Context) -> None:
    """Remove the earlier states of rewritten entries from the index's and the store's files."""
    for generation in context.index_state.generations:
        context.backend.index.purge(generation)
    context.backend.store.compact_storage()
    context.backend.store.purge_erased_data()


def create_index(context: Context, generation: Generation) -> None:
    context.backend.index.create(generation, context.get_dimensions(generation.model))


def has_index(context: Context, generation: Generation) -> bool:
    try:
        context.backend.index.list_ids(generation, [ListQuery(Filter().with_ids(()), 0)])
    except IndexReplacedError:
        return False
    return True


def drop_other_indexes(context: Context, retained_generation: Generation) -> None:
    context.backend.index.drop_other_generations([retained_generation])


def drop_other_vectors(context: Context, records: Sequence[Record], retained_generation: Generation) -> None:
    context.backend.store.drop_embeddings([record.entry.id for record in records], retained_generation.model)
