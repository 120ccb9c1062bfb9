"""`relations(action="reconcile")`: creation of the links that entries declare but do not have.

Each call is one bounded step. A removed link is never restored: its relation is stored as rejected, or the
entry's history shows that a write had already created it.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Literal

from more_itertools import last

from rickhouse.domain import limits
from rickhouse.domain.index_queries import ListQuery
from rickhouse.domain.records import Record
from rickhouse.domain.relation import Relation, get_related_ids
from rickhouse.messages.relations import RelationsReply, RelationsRequest
from rickhouse.operations.context import Context
from rickhouse.operations.graph.identifiers import resolve_external_references, resolve_prefix_links
from rickhouse.operations.graph.selection import build_entry_filter
from rickhouse.operations.repository import entry_reads, entry_versions, relation_reads
from rickhouse.operations.repository.relation_writes import upsert_relations
from rickhouse.operations.repository.visibility import LIVE

ENTRIES_PER_STEP = 5000
CHARACTERS_PER_STEP = 5_000_000
# On DynamoDB each link is one transaction, and those that share an endpoint run sequentially.
LINKS_PER_STEP = 250

LinkKind = Literal["metadata", "wikilink", "content_ref"]


def reconcile_links(context: Context, request: RelationsRequest) -> RelationsReply:
    records, next_cursor = _scan_step_records(context, request)
    missing_links = _find_missing_links(context, records)
    if len(missing_links) > LINKS_PER_STEP:
        # The next step reads the same records again, and skips the links that this one creates.
        missing_links, next_cursor = missing_links[:LINKS_PER_STEP], request.cursor or ""
    outcomes = upsert_relations(
        context, [link for _, link in missing_links], lambda stored, link, *_: None if stored else link
    )
    counts = Counter(
        kind for (kind, _), outcome in zip(missing_links, outcomes, strict=True) if outcome == "created"
    )
    reply = RelationsReply(
        action="reconcile",
        metadata_links=counts["metadata"],
        wikilink_links=counts["wikilink"],
        content_ref_links=counts["content_ref"],
        total=counts.total(),
    )
    if next_cursor is not None:
        reply.truncated, reply.cursor = True, next_cursor
        reply.message = "Not all entries were reconciled. Repeat the request with this reply's cursor."
    return reply


def _scan_step_records(context: Context, request: RelationsRequest) -> tuple[list[Record], str | None]:
    """Scan one step from `request.cursor`. Return the records that match the filters, and the next cursor."""
    entry_filter, cursor = build_entry_filter(request), request.cursor
    records: dict[str, Record] = {}
    character_count = 0
    while len(records) < ENTRIES_PER_STEP and character_count < CHARACTERS_PER_STEP:
        page_size = min(limits.MAX_PAGE_SIZE, ENTRIES_PER_STEP - len(records))
        page_records, cursor = entry_reads.scan_records(context, cursor, page_size)
        records |= {record.entry.id: record for record in page_records}
        character_count += sum(len(record.entry.content) for record in page_records)
        if cursor is None:
            break
    [page] = entry_reads.list_ids(context, [ListQuery(entry_filter.with_ids(records), ENTRIES_PER_STEP)])
    return [records[id_] for id_ in page.ids], cursor


def _find_missing_links(context: Context, records: Sequence[Record]) -> list[tuple[LinkKind, Relation]]:
    """Return the declared links that have no stored relation and were not removed, without duplicates."""
    declared: dict[str, tuple[LinkKind, Relation]] = {}
    for kind, from_id, to_id in _iter_declared_links(context, records):
        # With this origin, `remove` stores the relation as rejected instead of deleting it.
        link = Relation.from_endpoints(from_id, to_id, "link", origin="text")
        if from_id != to_id:
            declared.setdefault(link.id, (kind, link))
    stored = relation_reads.get_relations_by_id(context, declared)
    missing_links = [(kind, link) for kind, link in declared.values() if link.id not in stored]
    sources = {record.entry.id: record for record in records}
    targets = entry_reads.get_records(context, {link.to_id for _, link in missing_links})
    return [
        (kind, link)
        for kind, link in missing_links
        if (target := targets.get(link.to_id))
        and LIVE.is_visible(target.entry)
        and not (kind == "metadata" and _was_linked_on_write(context, sources[link.from_id], target))
    ]


def _iter_declared_links(context: Context, records: Sequence[Record]) -> Iterator[tuple[LinkKind, str, str]]:
    """Yield (kind, source id, target id)."""
    entries = [record.entry for record in records]
    for entry in entries:
        yield from (("metadata", entry.id, id_) for id_ in get_related_ids(entry.metadata))
    for entry, _, target in resolve_prefix_links(context, entries):
        yield "wikilink", entry.id, target.id
    for entry, target in resolve_external_references(context, entries):
        yield "content_ref", entry.id, target.id


def _was_linked_on_write(context: Context, source: Record, target: Record) -> bool:
    """Return whether the write that added `target` to the `related_entries` of `source` created their link.

    Removing such a link leaves no rejected relation. An import does not link on write.
    """
    versions = takewhile(
        lambda version: target.entry.id in get_related_ids(version.entry.metadata),
        entry_versions.iter_all_versions(context, source),
    )
    written = last(versions).written
    if written.action.startswith(("import", "ingest_doc")):
        return False
    # An imported entry's `created_at` can precede its first write to this store.
    first_write = last(entry_versions.iter_all_versions(context, target)).written
    stored_at = target.entry.created_at if first_write.action == "unknown" else first_write.at
    return stored_at <= written.at
