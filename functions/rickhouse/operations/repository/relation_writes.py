"""Creation and update of the relations that callers and imports request."""

from collections.abc import Callable, Container, Iterable, Sequence
from itertools import permutations

from rickhouse.domain.entry import Entry
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.domain.records import Change, ConditionCheck, Record, RelationChange, Transaction
from rickhouse.domain.relation import SUGGESTED_TYPE, Relation, derive_relation_id, get_related_ids
from rickhouse.domain.timestamps import get_current_time
from rickhouse.messages.import_batch import Outcome
from rickhouse.messages.relations import RelationAttributes, check_validity
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads, entry_writes, relation_reads, retry
from rickhouse.operations.repository.duplicates import is_duplicate

# A link of one of these types resolves the review of two similar entries.
RESOLVING_TYPES = ("duplicate", "supersedes", "corrects", "merge_source")
# Such a link deletes the automatic pending pairs with finding numbers below this, in both directions.
_RESOLVED_FINDING_COUNT = 3

# (stored, requested, source entry, target entry) -> the relation to store, or None for no change.
MergeFunction = Callable[[Relation | None, Relation, Entry, Entry], Relation | None]


def merge_relation(stored: Relation | None, requested: Relation, *_: Entry) -> Relation:
    """Apply the non-null attributes of `requested` to `stored`, accepting it if dedup created it."""
    if stored is None or stored.is_pending_suggestion:
        return requested
    if stored.is_tombstone:
        return requested.model_copy(update={"reviewed_at": get_current_time()})
    if stored.is_automatic or not stored.is_link:
        stored = stored.with_decision("accept", links=True)
    if stored.origin in ("notes", "text"):
        # With origin `caller`, the relation persists when the link is removed from the text.
        stored = stored.model_copy(update={"origin": "caller"})
    attributes = {name: getattr(requested, name) for name in RelationAttributes.model_fields}
    merged = stored.model_copy(
        update={name: value for name, value in attributes.items() if value is not None}
    )
    try:
        check_validity(dict(merged))
    except ValueError as error:
        raise InvalidParamsError(f"{error}, after merging with the stored relation.") from None
    return merged


def upsert_relations(
    context: Context, relations: Sequence[Relation], merge: MergeFunction = merge_relation
) -> list[Outcome]:
    """Create or update each relation, and return the outcomes. `failed` means that an endpoint is missing."""
    unwritten = {relation.id: relation for relation in relations}
    outcomes: dict[str, Outcome] = {}

    @retry.retry_on_contention
    def write_relations() -> None:
        nonlocal unwritten
        endpoint_ids = {id_ for relation in unwritten.values() for id_ in (relation.from_id, relation.to_id)}
        endpoints = entry_reads.get_records(context, endpoint_ids)
        pair_ids = {id_ for relation in unwritten.values() for id_ in _derive_resolved_pair_ids(relation)}
        stored = relation_reads.get_relations_by_id(context, {*unwritten, *pair_ids})
        transactions = {}
        for relation_id, relation in unwritten.items():
            before = stored.get(relation_id)
            if relation.from_id not in endpoints or relation.to_id not in endpoints:
                outcomes[relation_id] = "failed"
                continue
            source, target = endpoints[relation.from_id], endpoints[relation.to_id]
            after = merge(before, relation, source.entry, target.entry)
            if after is None or after == before:
                outcomes[relation_id] = "unchanged"
                continue
            outcomes[relation_id] = "updated" if before and before.is_link else "created"
            resolved_pairs = [
                stored.pop(id_)
                for id_ in _derive_resolved_pair_ids(after)
                if id_ in stored and id_ not in unwritten
            ]
            transactions[relation_id] = [
                *add_condition_checks(RelationChange(before, after), source, target),
                *(
                    RelationChange(pair, None)
                    for pair in resolved_pairs
                    if pair.is_automatic and pair.is_pending
                ),
                *build_equivalent_pair_deletions(context, after, keep_ids=unwritten),
            ]
        applied = entry_writes.commit_transactions(context, list(transactions.values()))
        unwritten = {
            id_: unwritten[id_]
            for id_, is_applied in zip(transactions, applied, strict=True)
            if not is_applied
        }
        retry.raise_if_not_applied(applied)

    write_relations()
    written = [relation for relation in relations if outcomes[relation.id] in ("created", "updated")]
    delete_equivalent_pairs(context, written)
    delete_linked_suggestions(context, written)
    return [outcomes[relation.id] for relation in relations]


def delete_linked_suggestions(context: Context, written: Iterable[Relation]) -> None:
    """Delete the pending link suggestions between the endpoints of `written`, if those are linked.

    Call it after writing a link or a suggestion. Of two concurrent writers, at least one then sees both.
    """
    suggestion_ids = {
        derive_relation_id(from_id, to_id, SUGGESTED_TYPE)
        for relation in written
        for from_id, to_id in permutations((relation.from_id, relation.to_id))
    }
    stored = relation_reads.get_relations_by_id(context, suggestion_ids).values()
    if not (suggestions := [relation for relation in stored if relation.is_pending_suggestion]):
        return
    relations_by_entry = relation_reads.get_relations_by_entry(
        context, {pair.from_id for pair in suggestions}
    )
    deletions = [
        [RelationChange(pair, None)]
        for pair in suggestions
        if any(
            relation.is_link and relation.get_other_id(pair.from_id) == pair.to_id
            for relation in relations_by_entry[pair.from_id]
        )
    ]
    entry_writes.commit_transactions(context, deletions)


def delete_equivalent_pairs(context: Context, pairs: Iterable[Relation]) -> None:
    """Delete the detected conflicts that were queued concurrently with a verdict or undo in `pairs`.

    The two relations have different ids, so neither write's condition detects the other. Both writers call
    this afterwards, so at least one of them sees both.
    """
    deletions: dict[str, Transaction] = {
        deletion.relation.id: [deletion]
        for pair in pairs
        for deletion in build_equivalent_pair_deletions(context, pair)
        if pair.is_denied or not (deletion.relation.is_confirmed or deletion.relation.reviewed_at)
    }
    if deletions:
        entry_writes.commit_transactions(context, list(deletions.values()))


def build_equivalent_pair_deletions(
    context: Context, pair: Relation, keep_ids: Container[str] = ()
) -> list[RelationChange]:
    """If `pair` has a verdict or `undo` reopened it, return deletions of pending pairs for its sentences."""
    if not (pair.finding and (pair.is_confirmed or pair.is_denied or (pair.is_pending and pair.reviewed_at))):
        return []
    return [
        RelationChange(other_pair, None)
        for other_pair in relation_reads.get_relations_by_entry(context, [pair.from_id])[pair.from_id]
        if other_pair.is_pending
        and other_pair.id != pair.id
        and other_pair.id not in keep_ids
        and other_pair.to_id == pair.to_id
        and all(
            other_pair.get_sentence_key(id_) == pair.get_sentence_key(id_)
            for id_ in (pair.from_id, pair.to_id)
        )
    ]


def add_condition_checks(change: RelationChange, source: Record, target: Record) -> list[Change]:
    """Return a transaction that applies `change` only if `source` and `target` are unchanged."""
    endpoints = {record.entry.id: record for record in (source, target)}
    return [change, *map(ConditionCheck, endpoints.values())]


def _derive_resolved_pair_ids(relation: Relation) -> list[str]:
    """Return the ids of the review pairs that `relation` resolves, whether or not they exist."""
    if relation.relation_type not in RESOLVING_TYPES or relation.is_automatic or not relation.is_link:
        return []
    endpoint_ids = (relation.from_id, relation.to_id)
    numbers = range(_RESOLVED_FINDING_COUNT)
    return list(
        {
            derive_relation_id(*direction, "duplicate", number)
            for direction in (endpoint_ids, endpoint_ids[::-1])
            for number in numbers
        }
    )


def link_related_entries(context: Context, entries: Sequence[Entry], before: Entry | None = None) -> None:
    """Link each entry to its `metadata.related_entries`.

    Ids that `before` already listed are skipped, so that a removed link is not recreated.
    """
    previous_ids = set(get_related_ids(before.metadata)) if before else set()
    links = [
        Relation.from_endpoints(entry.id, related_id, "link")
        for entry in entries
        for related_id in get_related_ids(entry.metadata)
        if related_id != entry.id and related_id not in previous_ids
    ]
    if links:
        upsert_relations(context, links)


def merge_imported_relation(
    stored: Relation | None, imported: Relation, source: Entry, target: Entry
) -> Relation | None:
    """The `merge` function for imports: return `imported` if it replaces `stored`, or else None.

    The later decision or undo takes precedence. Without one, an import replaces only automatic relations,
    and does not remove a confirmation.
    """
    if imported.is_copy_link and not is_duplicate(source, target):
        return None
    if stored is None or (stored.is_pending_suggestion and imported.is_link and not imported.ruling):
        return imported
    stored_at, imported_at = stored.last_reviewed_at, imported.last_reviewed_at
    if stored.is_confirmed and imported.is_automatic and not (imported.is_confirmed or imported_at):
        return None
    if stored_at is None and (stored.is_automatic or (stored.is_pending and imported_at)):
        return imported
    return imported if imported_at and imported_at > (stored_at or stored.created_at) else None
