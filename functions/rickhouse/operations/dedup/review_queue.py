"""Deciding which candidate pairs are valid, and adding them to the review queue."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count

from rickhouse.domain.entry import Entry
from rickhouse.domain.index_queries import Filter
from rickhouse.domain.records import Record, RelationChange
from rickhouse.domain.relation import Relation, SentenceConflict, derive_relation_id
from rickhouse.facets import format_project_facet
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads, entry_writes, relation_reads, retry
from rickhouse.operations.repository.duplicates import is_duplicate
from rickhouse.operations.repository.relation_writes import (
    RESOLVING_TYPES,
    add_condition_checks,
    delete_equivalent_pairs,
)
from rickhouse.operations.repository.visibility import LIVE
from rickhouse.text.sentences import find_sentence

# Further conflicts between the same two entries would only repeat that one of them is outdated.
_MAX_PENDING_CONFLICTS_PER_PAIR = 2


@dataclass(frozen=True)
class ReviewPair:
    entry: Entry
    other: Entry
    score: float
    # The keys of the two sentences that conflict. None for duplicates.
    sentences: tuple[str, str] | None = None


def build_peer_filter(entry: Entry) -> Filter:
    """Match the entries to compare with `entry`: other live entries in its project or in no project."""
    return (
        LIVE.to_filter()
        .with_any_facet(format_project_facet(entry.project), format_project_facet(None))
        .without_ids([entry.id])
    )


def is_pair_resolved(relations: Iterable[Relation], entry_id: str, other_id: str) -> bool:
    """Whether a user has linked the two entries, or rejected them as duplicates. Tombstones do not count."""
    return any(
        relation.relation_type in RESOLVING_TYPES
        and not (relation.is_automatic or relation.is_tombstone)
        and (
            relation.review_status != "rejected"
            or (relation.relation_type == "duplicate" and not relation.finding)
        )
        for relation in relations
        if relation.get_other_id(entry_id) == other_id
    )


@dataclass(frozen=True)
class PairState:
    """The stored records of a `ReviewPair`'s two entries, and the relations between them."""

    pair: ReviewPair
    records: Mapping[str, Record]
    relations: Sequence[Relation]

    @property
    def dedup_relations(self) -> list[Relation]:
        return [relation for relation in self.relations if relation.origin == "dedup"]

    @property
    def pending_duplicate(self) -> Relation | None:
        return next(
            (relation for relation in self.dedup_relations if relation.is_pending and not relation.finding),
            None,
        )

    @property
    def is_resolved(self) -> bool:
        """Whether a link, or a decision on the whole entries, makes a review of `pair` unnecessary."""
        # A decision on two sentences does not apply to the entries' other sentences.
        sentence_level_ids = {
            id_
            for relation in self.dedup_relations
            if self.pair.sentences and relation.finding and relation.ruling
            for id_ in (relation.id, relation.ruling.link_id)
        }
        relations = [relation for relation in self.relations if relation.id not in sentence_level_ids]
        return is_pair_resolved(relations, self.pair.entry.id, self.pair.other.id) or any(
            relation.is_link for relation in relations if relation.origin == "dedup"
        )

    @property
    def is_full(self) -> bool:
        """Whether `enqueue_pair` would write nothing for any further conflict between the entries."""
        reports = self.find_reports()
        has_unscored_denial = any(report.is_denied and not report.queue_score for report in reports)
        return self.is_resolved or (_is_at_pending_limit(reports) and not has_unscored_denial)

    def find_reports(self) -> list[Relation]:
        """Return the valid candidates and decisions between the entries.

        An `edit` or `supersedes` decision does not count: if the outdated side has been restored, it is
        reported again.
        """
        return [
            relation
            for relation in self.dedup_relations
            if relation.decision not in ("edit", "supersedes") and is_valid_candidate(relation, self.records)
        ]

    def find_same_conflict(self) -> Relation | None:
        """Return the report of exactly the sentences of `pair`, preferring a decided one."""
        entry_id, other_id = self.pair.entry.id, self.pair.other.id
        reports = (
            report
            for report in self.find_reports()
            if (report.get_sentence_key(entry_id), report.get_sentence_key(other_id)) == self.pair.sentences
        )
        return min(reports, key=lambda report: report.is_pending, default=None)

    def build_candidate(self, *, replaces_duplicate: bool = True) -> RelationChange:
        """Return the change that creates a pending relation for `pair`, from the newer entry to the older.

        A conflict is more specific than a near-duplicate candidate, so it takes that candidate's id, which
        has the number 0, unless `replaces_duplicate` is False.
        """
        older, newer = sorted(self.records, key=lambda id_: self.records[id_].entry.creation_sort_key)
        relations_by_id = {relation.id: relation for relation in self.relations}
        finding = None
        if sentences := self.pair.sentences:
            used_ids = {relation.id for relation in self.relations if relation is not self.pending_duplicate}
            number = next(
                index
                for index in count(0 if replaces_duplicate else 1)
                if derive_relation_id(newer, older, "duplicate", index) not in used_ids
            )
            keys = sentences if newer == self.pair.entry.id else sentences[::-1]
            finding = SentenceConflict(from_sentence=keys[0], to_sentence=keys[1], number=number)
        candidate = Relation.from_endpoints(
            newer,
            older,
            "duplicate",
            origin="dedup",
            review_status="pending",
            suggestion_score=round(self.pair.score, 4),
            **({"finding": finding} if finding else {}),
        )
        return RelationChange(relations_by_id.get(candidate.id), candidate)


def load_pair_state(context: Context, pair: ReviewPair) -> PairState | None:
    """Return the stored state of `pair`, or None if one of its entries is missing."""
    entry_id, other_id = pair.entry.id, pair.other.id
    records = entry_reads.get_records(context, [entry_id, other_id])
    if len(records) < 2:
        return None
    relations = relation_reads.get_relations_by_entry(context, [entry_id])[entry_id]
    return PairState(
        pair, records, [relation for relation in relations if relation.get_other_id(entry_id) == other_id]
    )


def commit_pair(context: Context, state: PairState, change: RelationChange) -> None:
    """Commit `change` if the entries of `state` are unchanged. Call under a `retry` decorator."""
    entry_writes.commit_all(context, [add_condition_checks(change, *state.records.values())])
    if (relation := change.relation).finding:
        relations = relation_reads.get_relations_by_entry(context, [relation.from_id])[relation.from_id]
        delete_equivalent_pairs(context, (other for other in relations if other.to_id == relation.to_id))


@retry.retry_briefly_on_contention
def enqueue_pair(context: Context, pair: ReviewPair) -> PairState | None:
    """Create a pending `duplicate` relation for `pair`, unless it is resolved, reported or stale.

    Return the state before this call, or None if one of the entries is missing.
    """
    state = load_pair_state(context, pair)
    if state is None or state.is_resolved:
        return state
    change = state.build_candidate()
    if (denial := state.find_same_conflict()) and denial.is_denied:
        if not denial.queue_score:
            # The denial preceded the judge. With the score, the state is the same as in the opposite order.
            scored_denial = denial.model_copy(update={"suggestion_score": change.relation.suggestion_score})
            commit_pair(context, state, RelationChange(denial, scored_denial))
        return state
    stored_texts = {record.entry.content for record in state.records.values()}
    is_current = pair.sentences or {pair.entry.content, pair.other.content} == stored_texts
    if (
        change.before in (None, state.pending_duplicate)
        and is_current
        and not _is_already_reported(state)
        and is_valid_candidate(change.relation, state.records)
    ):
        commit_pair(context, state, change)
    return state


def _is_already_reported(state: PairState) -> bool:
    """Whether a relation already covers `state.pair`, or the limit on pending conflicts is reached.

    A sentence is reported once per pair of entries, while both sentences of that report exist. A denial does
    not count, because it says nothing about other sentences.
    """
    pair = state.pair
    if not pair.sentences:
        # Two sentences that only a caller compared, and found compatible, may belong to near-duplicates.
        return any(relation.queue_score or not relation.is_denied for relation in state.dedup_relations)
    reports = [report for report in state.find_reports() if not report.is_denied]
    reported_sentences = {
        (entry_id, report.get_sentence_key(entry_id))
        for report in reports
        for entry_id in (report.from_id, report.to_id)
    }
    return _is_at_pending_limit(reports) or not reported_sentences.isdisjoint(
        zip((pair.entry.id, pair.other.id), pair.sentences, strict=True)
    )


def _is_at_pending_limit(reports: Iterable[Relation]) -> bool:
    return sum(report.is_pending_conflict for report in reports) >= _MAX_PENDING_CONFLICTS_PER_PAIR


def are_comparable(entry: Entry, other: Entry) -> bool:
    """Whether the entries are in the same project, or one of them is in no project."""
    return entry.project == other.project or not (entry.project and other.project)


def is_valid_candidate(relation: Relation, records: Mapping[str, Record]) -> bool:
    """Whether both entries are live, comparable and not exact duplicates, and still have the sentences."""
    if relation.from_id not in records or relation.to_id not in records:
        return False
    source, target = entries = records[relation.from_id].entry, records[relation.to_id].entry
    has_sentences = not relation.finding or all(
        find_sentence(entry.content, relation.get_sentence_key(entry.id)) for entry in entries
    )
    return (
        are_comparable(source, target)
        and has_sentences
        and all(map(LIVE.is_visible, entries))
        and not is_duplicate(source, target)
    )
