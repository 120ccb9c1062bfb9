"""Relations derived from references in entry content: links and supersession declarations.

A reference has lookup keys, such as a title or a path. The index facet `asks` holds the keys that an entry
references, and `answers` the keys that resolve to it. These relations depend only on the stored entries, not
on the operation that wrote them.
"""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import batched

from more_itertools import flatten

from rickhouse.domain.entry import Entry
from rickhouse.domain.errors import UnavailableError
from rickhouse.domain.index_queries import Filter
from rickhouse.domain.records import ConditionCheck, Record, RelationChange, Transaction
from rickhouse.domain.relation import Relation, RelationTypeName
from rickhouse.facets import format_link_facet
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads, entry_writes, relation_reads, retry, scope
from rickhouse.operations.repository.relation_writes import add_condition_checks, delete_linked_suggestions
from rickhouse.text.references import Reference, extract_link_keys, extract_references

_REBUILD_BATCH_SIZE = 50
_FACET_BATCH_SIZE = 5000


def update_affected_links(context: Context, records: Sequence[Record]) -> None:
    """Rebuild the links from `records`, and from entries whose references to them may resolve differently."""
    ids = {record.entry.id for record in records}
    relations = flatten(relation_reads.get_relations_by_entry(context, ids).values())
    text_relations = [relation for relation in relations if relation.origin == "text" or relation.targets]
    ids_by_key = defaultdict(list)
    for record in records:
        for key in extract_link_keys(record.entry):
            ids_by_key[key].append(record.entry.id)
    referenced_pairs = {
        (record.entry.id, target_id)
        for record in iter_records_with_facets(
            context, (format_link_facet("asks", key) for key in ids_by_key)
        )
        for reference in extract_references(record.entry)
        for key in reference.keys
        for target_id in ids_by_key.get(key, ())
    }
    linked_pairs = {
        (relation.from_id, relation.to_id) for relation in text_relations if relation.to_id in ids
    }
    affected_ids = {source_id for source_id, _ in referenced_pairs ^ linked_pairs}
    affected_ids |= {relation.from_id for relation in text_relations if relation.from_id in ids}
    affected_ids |= {record.entry.id for record in records if extract_references(record.entry)}
    for batch in batched(sorted(affected_ids), _REBUILD_BATCH_SIZE, strict=False):
        rebuild_links(context, batch)


@retry.retry_briefly_on_contention
def rebuild_links(context: Context, ids: Collection[str]) -> None:
    """Create, update and delete relations to match the references in the entries `ids`."""
    relations = flatten(relation_reads.get_relations_by_entry(context, ids).values())
    stored = {relation.id: relation for relation in relations}
    # Either endpoint can declare a `supersedes` relation, so both are read.
    supersessions = [
        relation
        for relation in stored.values()
        if relation.origin == "text" and relation.relation_type != "link"
    ]
    endpoint_ids = {id_ for relation in supersessions for id_ in (relation.from_id, relation.to_id)}
    records = entry_reads.get_records(context, {*ids, *endpoint_ids})
    expected = _build_text_relations(context, records)
    transactions: list[Transaction] = []
    for relation_id, (relation, source, target) in expected.items():
        if relation.from_id in ids or (relation.relation_type != "link" and relation.to_id in ids):
            before = stored.get(relation_id)
            origin = "text" if before is None or before.origin == "notes" else before.origin
            after = (before or relation).model_copy(update={"origin": origin, "targets": relation.targets})
            if after != before:
                transactions.append(add_condition_checks(RelationChange(before, after), source, target))
    for relation in stored.values():
        source_record = records.get(relation.from_id)
        is_outgoing_text_link = source_record and relation.from_id in ids and relation.targets
        if relation.id not in expected and (relation in supersessions or is_outgoing_text_link):
            # A relation of another origin persists without its reference.
            remaining = None if relation.origin == "text" else relation.model_copy(update={"targets": None})
            checks = [ConditionCheck(source_record)] if source_record else []
            transactions.append([RelationChange(relation, remaining), *checks])
    entry_writes.commit_all(context, transactions)
    delete_linked_suggestions(context, (relation for relation, *_ in expected.values()))


def resolve_references(
    context: Context, records: Iterable[Record]
) -> Iterator[tuple[Record, Reference, Record | None]]:
    """Yield (record, reference, referenced record or None) for each reference in `records`."""
    references = [(record, reference) for record in records for reference in extract_references(record.entry)]
    facets = {format_link_facet("answers", key) for _, reference in references for key in reference.keys}
    candidates_by_key = defaultdict(list)
    for record in iter_records_with_facets(context, facets):
        for key, rank in extract_link_keys(record.entry).items():
            candidates_by_key[key].append((rank, record))
    for record, reference in references:
        candidates = [
            ((key_index, *_compute_target_sort_key(record.entry, candidate.entry, rank)), candidate)
            for key_index, key in enumerate(reference.keys)
            for rank, candidate in candidates_by_key.get(key, ())
            if _can_link(record.entry, reference, candidate.entry)
        ]
        _, referenced = min(candidates, key=lambda pair: pair[0], default=(None, None))
        yield record, reference, referenced


def _build_text_relations(
    context: Context, records: dict[str, Record]
) -> dict[str, tuple[Relation, Record, Record]]:
    """Return (relation, source, target) by relation id, for each reference in `records` that resolves."""
    resolved: dict[str, tuple[Relation, Record, Record]] = {}
    for record, reference, referenced in resolve_references(context, records.values()):
        if referenced and referenced.entry.id != record.entry.id:
            source, target = (
                (referenced, record) if reference.kind == "supersededby" else (record, referenced)
            )
            relation_type: RelationTypeName = "link" if reference.kind == "link" else "supersedes"
            relation = Relation.from_endpoints(source.entry.id, target.entry.id, relation_type, origin="text")
            relation, *_ = resolved.setdefault(relation.id, (relation, source, target))
            if relation_type == "link":
                relation.targets = sorted({*(relation.targets or ()), reference.target})
    return resolved


def _can_link(source: Entry, reference: Reference, target: Entry) -> bool:
    """Return whether `reference` may resolve to `target`.

    No relation crosses collections, and a `supersedes` relation never crosses projects.
    """
    source_collection, target_collection = (entry.metadata.get("collection") for entry in (source, target))
    if source_collection and target_collection and source_collection != target_collection:
        return False
    can_cross_projects = bool(source_collection and target_collection) or not (
        source.project and target.project
    )
    return source.project == target.project or (can_cross_projects and reference.kind == "link")


def _compute_target_sort_key(source: Entry, target: Entry, rank: int) -> tuple[object, ...]:
    """Return the sort key of `target` among the entries that match a reference. The lowest is chosen."""
    source_path, target_path = (str(entry.metadata.get("path", "")) for entry in (source, target))
    return (
        target.status == "archived",
        source.metadata.get("collection") != target.metadata.get("collection"),
        source.project != target.project,
        rank,
        posixpath.dirname(source_path) != posixpath.dirname(target_path),
        target_path.count("/"),
        target_path,
        target.creation_sort_key,
    )


def iter_records_with_facets(context: Context, facets: Iterable[str]) -> Iterator[Record]:
    """Yield the records that have any of `facets`."""
    for batch in batched(facets, _FACET_BATCH_SIZE, strict=False):
        yield from flatten(entry_reads.iter_record_pages(context, Filter().with_any_facet(*batch)))


def update_changed_links(context: Context, entry: Entry, before: Entry | None = None) -> None:
    """Rebuild the links of `entry` if its references changed, so that the writer can read them at once.

    The write event rebuilds them again, which repairs any failure here.
    """
    if extract_references(entry) != (extract_references(before) if before else []):
        with suppress(UnavailableError):
            rebuild_links(scope.make_unscoped_context(context), [entry.id])
