"""`list_candidates` and `list_decisions`: the review queue and its past decisions."""

from collections.abc import Callable, Iterable, Iterator
from itertools import batched, islice, permutations
from typing import Any

from more_itertools import always_iterable, ilen

from rickhouse.domain import limits
from rickhouse.domain.entry import Entry
from rickhouse.domain.records import Record
from rickhouse.domain.relation import Decision, Relation
from rickhouse.messages.relations import (
    Candidate,
    CandidateEntry,
    RelationsReply,
    RelationsRequest,
    ReviewChoice,
)
from rickhouse.operations.context import Context
from rickhouse.operations.dedup import review_queue, sentence_matching
from rickhouse.operations.dedup.conflict_candidates import build_statement_pair
from rickhouse.operations.links.evidence import build_explanations
from rickhouse.operations.repository import entry_reads, recency, relation_reads, scope
from rickhouse.operations.repository.visibility import LIVE
from rickhouse.operations.review import decision_history, outcomes
from rickhouse.operations.sync import proposals
from rickhouse.text.sentence_rewrite import is_sentence_covered, is_text_covered, rewrite_sentence
from rickhouse.text.sentences import Sentence, find_sentence
from rickhouse.text.statements.values import adds_condition, are_mutually_exclusive
from rickhouse.text.word_diff import compare_texts

type _LoadedPair = tuple[Relation, Record, Record]
_BATCH_SIZE = 50


def list_candidates(context: Context, request: RelationsRequest) -> RelationsReply:
    """Return a page of the pairs that are pending review, highest score first."""
    pending = (
        _list_entry_pairs(context, request.entry_id, lambda pair: pair.is_pending)
        if request.entry_id
        else relation_reads.iter_pending_relations(
            context, include_suggestions=request.kind in (None, "link")
        )
    )
    open_pairs = (pair for pair in _load_matching_pairs(context, request, pending) if is_open(*pair))
    is_filtered = request.entry_id or request.kind or request.project is not None
    total_count = (
        None if is_filtered else relation_reads.count_pending_relations(context, include_suggestions=True)
    )
    return _build_page(context, request, open_pairs, total_count)


def list_decisions(context: Context, request: RelationsRequest) -> RelationsReply:
    """Return a page of the decided pairs that are visible to the caller."""
    decided = (
        _list_entry_pairs(context, request.entry_id, lambda pair: bool(pair.ruling))
        if request.entry_id
        else relation_reads.iter_decided_relations(context)
    )
    matching = _load_matching_pairs(context, request, decided)
    visible = (pair for pair in matching if decision_history.is_decision_visible(context, *pair))
    return _build_page(context, request, visible, None)


def is_open(pair: Relation, source: Record, target: Record) -> bool:
    """Whether `pair` can still be decided. The write event that deletes it may not have run yet."""
    if pair.origin in ("dedup", "suggestion") and not review_queue.are_comparable(source.entry, target.entry):
        return False
    return all(
        LIVE.is_visible(entry)
        and (not pair.finding or find_sentence(entry.content, pair.get_sentence_key(entry.id)))
        for entry in (source.entry, target.entry)
    )


def _list_entry_pairs(
    context: Context, entry_id: str, predicate: Callable[[Relation], bool]
) -> list[Relation]:
    relations = relation_reads.get_relations_by_entry(context, [entry_id])[entry_id]
    return sorted(filter(predicate, relations), key=lambda pair: (-pair.queue_score, pair.id))


def _load_matching_pairs(
    context: Context, request: RelationsRequest, pairs: Iterable[Relation]
) -> Iterator[_LoadedPair]:
    """Yield each pair that matches `request.kind` and `request.project`, with its two records."""
    projects = set(always_iterable(request.project))
    pairs_of_kind = (pair for pair in pairs if request.kind in (None, pair.kind))
    for batch in batched(pairs_of_kind, _BATCH_SIZE, strict=False):
        entry_ids = {id_ for pair in batch for id_ in (pair.from_id, pair.to_id)}
        records = entry_reads.get_records(context, entry_ids)
        for pair in batch:
            source, target = records.get(pair.from_id), records.get(pair.to_id)
            if not (source and target):
                continue
            if not projects or projects & {source.entry.project or "", target.entry.project or ""}:
                yield pair, source, target


def _build_page(
    context: Context, request: RelationsRequest, pairs: Iterator[_LoadedPair], total_count: int | None
) -> RelationsReply:
    """Without `total_count`, or on the last page, count `pairs` up to `MAX_CANDIDATE_COUNT`."""
    skipped_count = ilen(islice(pairs, request.offset))
    page = list(islice(pairs, request.limit))
    candidates = [build_candidate(context, *pair) for pair in page]
    _add_link_evidence(context, page, candidates)
    for candidate, (pair, source, target) in zip(candidates, page, strict=True):
        if pair.origin == "source" and pair.is_pending and request.entry_id == pair.from_id:
            outcomes.add_proposal_outcomes(context, candidate, source, target)
    read_count = skipped_count + len(candidates)
    if total_count is None or len(candidates) < request.limit:
        total_count = read_count + ilen(islice(pairs, max(limits.MAX_CANDIDATE_COUNT - read_count, 0)))
    return RelationsReply(
        action=request.action, candidates=candidates, count=len(candidates), total_count=total_count
    )


def _add_link_evidence(context: Context, pairs: list[_LoadedPair], candidates: list[Candidate]) -> None:
    """Set the reason and evidence of the link suggestions among `candidates`, which correspond to `pairs`."""
    entries_by_index = {
        index: (source.entry, target.entry)
        for index, (pair, source, target) in enumerate(pairs)
        if pair.origin == "suggestion"
    }
    explanations = build_explanations(context, list(entries_by_index.values()))
    for index, explanation in zip(entries_by_index, explanations, strict=True):
        candidates[index].reason, candidates[index].evidence = explanation


def build_candidate(context: Context, pair: Relation, source: Record, target: Record) -> Candidate:
    """Build the reply model of `pair`.

    Evidence and differences are computed on each read, so they are never stale and never contain erased text.
    """
    build = _build_suggestion if pair.origin == "suggestion" else _build_comparison
    candidate = build(context, pair, source, target)
    if pair.ruling:
        candidate.decision = pair.decision
        candidate.decided_at, candidate.decided_by = pair.ruling.at, pair.ruling.by
        outcomes.add_decision_outcome(context, candidate, pair, source, target)
    elif pair.origin == "suggestion":
        candidate.choices = [
            ReviewChoice(decision="accept", is_suggested=True),
            ReviewChoice(decision="reject"),
        ]
    else:
        candidate.choices = list(_iter_choices(candidate))
    return candidate


def _build_suggestion(context: Context, pair: Relation, source: Record, target: Record) -> Candidate:
    """Build the candidate of a link suggestion. Neither side replaces the other, so they are not compared."""
    from_entry, to_entry = (
        _build_candidate_entry(record.entry, None, recency.get_last_asserted(context, record, {}, None, ""))
        for record in (source, target)
    )
    return Candidate(
        **pair.model_dump(include={"id", "from_id", "to_id", "relation_type"}),
        kind=pair.kind,
        suggestion_score=pair.suggestion_score or 0.0,
        newer_id=None,
        suggested_action="accept",
        archivable=[],
        differences=[],
        from_entry=from_entry,
        to_entry=to_entry,
    )


def _build_comparison(context: Context, pair: Relation, source: Record, target: Record) -> Candidate:
    records = [decision_history.get_reviewed_record(context, pair, record) for record in (source, target)]
    entries = {record.entry.id: record.entry for record in records}
    sentences = {
        id_: find_sentence(entry.content, pair.get_sentence_key(id_)) for id_, entry in entries.items()
    }
    newest_copies = {} if pair.ruling else recency.find_newest_copies(context, records)
    texts = {id_: sentence.plain if sentence else "" for id_, sentence in sentences.items()}
    ages = {
        id_: recency.get_last_asserted(
            context, record, newest_copies, pair.get_sentence_key(id_), texts[pair.get_other_id(id_)]
        )
        for id_, record in zip(entries, records, strict=False)
    }
    directions = ((pair.from_id, pair.to_id), (pair.to_id, pair.from_id))
    newer_id = next((id_ for id_, other_id in directions if ages[id_].is_newer_than(ages[other_id])), None)

    sides, archivable = {}, []
    for stale_id, retained_id in directions:
        stale, retained = sentences[stale_id], sentences[retained_id]
        sides[stale_id] = _build_candidate_entry(entries[stale_id], stale, ages[stale_id])
        if (
            stale
            and retained
            and scope.can_copy_text(entries[retained_id].project, entries[stale_id].project)
        ):
            sides[stale_id].rewording = rewrite_sentence(stale, retained)
        if _is_entry_covered(entries[retained_id], retained, entries[stale_id], stale):
            archivable.append(stale_id)

    if pair.origin == "source" and pair.is_pending:
        before, after = proposals.preview_resolutions(context, source, target)
    else:
        before, after = (
            sentence.text if (sentence := sentences[id_]) else entries[id_].content
            for id_ in directions[newer_id != pair.to_id]
        )
    comparison = compare_texts(before, after)
    candidate = Candidate(
        **pair.model_dump(include={"id", "from_id", "to_id", "relation_type"}),
        kind=pair.kind,
        suggestion_score=pair.queue_score,
        newer_id=newer_id,
        suggested_action=_suggest_action(pair, sides, newer_id, archivable)
        if _is_certain(pair, entries, sentences, newer_id)
        else None,
        archivable=archivable,
        differences=comparison.differences if comparison.is_revision or not pair.finding else [],
        from_entry=sides[pair.from_id],
        to_entry=sides[pair.to_id],
    )
    if pair.ruling and pair.is_denied:
        candidate.verdict, candidate.reasoning = "denied", pair.ruling.reasoning
    elif pair.finding and pair.finding.reasoning is not None:
        candidate.verdict, candidate.reasoning = "confirmed", pair.finding.reasoning
    return candidate


def _iter_choices(candidate: Candidate) -> Iterator[ReviewChoice]:
    """Yield the decisions to offer for `candidate`. The web UI and the `review` command both use them."""
    for retained, stale in permutations((candidate.from_entry, candidate.to_entry)):
        if candidate.relation_type == "supersedes":
            yield ReviewChoice(decision="supersedes", keep=retained.id, effect="replace_content")
            continue
        if stale.id in candidate.archivable:
            choice = ReviewChoice(decision="supersedes", keep=retained.id, effect="archive_entry")
        elif stale.evidence:
            choice = ReviewChoice(decision="edit", keep=retained.id, effect="edit_sentence")
        else:
            continue
        if retained.id == candidate.newer_id and candidate.suggested_action in ("supersedes", "edit"):
            choice.is_suggested = True
        yield choice
    decisions: list[Decision] = ["duplicate", "related", "reject"]
    if candidate.suggested_action:
        decisions.append("accept")
    for decision in decisions:
        choice = ReviewChoice(decision=decision)
        if decision == candidate.suggested_action:
            choice.is_suggested = True
        yield choice


def _is_entry_covered(
    retained: Entry, retained_sentence: Sentence | None, stale: Entry, stale_sentence: Sentence | None
) -> bool:
    """Whether archiving `stale` hides nothing except the words that `retained_sentence` replaces."""
    if not (retained_sentence and stale_sentence):
        return is_text_covered(retained.content, stale.content)
    remainder = f"{stale.content[: stale_sentence.start]}\n{stale.content[stale_sentence.end :]}"
    return is_sentence_covered(retained_sentence, stale_sentence) and is_text_covered(
        retained.content, remainder
    )


def _is_certain(
    pair: Relation, entries: dict[str, Entry], sentences: dict[str, Sentence | None], newer_id: str | None
) -> bool:
    """Return False for a detected conflict whose sentences may be two facts that are both true."""
    newer_id = newer_id or pair.from_id
    older_id = pair.get_other_id(newer_id)
    newer, older = sentences[newer_id], sentences[older_id]
    if newer and entries[newer_id].is_deprecated:
        return False
    if pair.is_confirmed or not (newer and older):
        return True
    statements = build_statement_pair(entries[newer_id], newer, entries[older_id], older)
    return are_mutually_exclusive(statements) and not adds_condition(statements)


def _suggest_action(
    pair: Relation, sides: dict[str, CandidateEntry], newer_id: str | None, archivable: list[str]
) -> Decision | None:
    """Return the decision that `accept` applies, or None if no decision is known to be safe."""
    if pair.origin == "source":
        return "accept" if sides[pair.from_id].project == sides[pair.to_id].project else None
    if pair.kind != "conflict":
        return "duplicate" if pair.kind == "duplicate" else "accept"
    if newer_id is None:
        return None
    retained, stale = sides[newer_id], sides[pair.get_other_id(newer_id)]
    # Every reader of the archived entry must be able to read its replacement.
    if stale.id in archivable and scope.can_copy_text(retained.project, stale.project):
        return "supersedes"
    return "edit" if stale.rewording else None


def _build_candidate_entry(
    entry: Entry, sentence: Sentence | None, age: recency.LastModified
) -> CandidateEntry:
    evidence = sentence and sentence_matching.build_sentence_location(
        entry.content, sentence, source_differs=entry.differs_from_source
    )
    excerpt: dict[str, Any] = (
        {"evidence": evidence} if evidence else {"content_preview": entry.content_preview}
    )
    return CandidateEntry(
        **entry.model_dump(include={"id", "project", "author", "version"}),
        title=entry.title,
        changed_at=age.latest if age.is_exact else None,
        **excerpt,
    )
