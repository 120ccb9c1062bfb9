"""Removal of an erased entry's text from the revisions and source snapshots of other entries.

Only copies that the store made are removed. Text in an entry's current content is reported instead. Text is
compared by segment: a line or a sentence, as delimited by `SEGMENT_BOUNDARY`.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import batched, pairwise

from rickhouse.domain.entry import Entry
from rickhouse.domain.index_queries import Filter, ListQuery, Range
from rickhouse.domain.records import Record
from rickhouse.domain.relation import Relation, derive_relation_id
from rickhouse.domain.removal import ERASE_COPY_ACTION
from rickhouse.domain.revision import REVIEW_ACTION_PREFIX
from rickhouse.domain.timestamps import to_microseconds
from rickhouse.operations.context import Context
from rickhouse.operations.repository import (
    entry_reads,
    entry_versions,
    entry_writes,
    relation_reads,
    retry,
    scope,
)
from rickhouse.operations.repository.history_rewrite import plan_rewrite
from rickhouse.operations.sync.three_way_merge import load_snapshot
from rickhouse.text.patch import SEGMENT_BOUNDARY, apply_edits, compute_edits
from rickhouse.text.sentences import split_sentences

MAX_SCANNED_ENTRIES = 1000
_MARKER = "[erased]"
# Findings between two entries are numbered from 0, reusing free numbers.
_MAX_FINDING_NUMBER = 100
_RECORDS_PER_READ = 100
_WORD, _TOKEN = re.compile(r"\w+"), re.compile(r"\S+")


@dataclass(frozen=True)
class CopyReport:
    # The entries whose current content still has some of the text.
    remaining_ids: list[str]
    # False if more than `MAX_SCANNED_ENTRIES` entries could hold a copy from a deleted pair.
    is_complete: bool


@dataclass
class _ErasedText:
    entry_ids: set[str]
    pair_ids: set[str]
    # The lines and sentences of every version.
    segments: set[str] = field(default_factory=set)
    # For an erased proposal, its merge base: the source's text without the proposed hunks.
    merge_bases: list[str] = field(default_factory=list)

    @cached_property
    def words(self) -> set[str]:
        return set(_WORD.findall(" ".join(self.segments)))

    @cached_property
    def sentences(self) -> set[str]:
        return _split_sentences(self.segments)


@dataclass(frozen=True)
class _CopyRemover:
    """A `history_rewrite.Transform` that removes erased text, from `first_version` on."""

    # Maps each segment that a decision copied to that segment with the copied words replaced by `_MARKER`.
    replacements: Mapping[str, str]
    first_version: int
    # The erased segments to remove from snapshots: those that no version of the entry contains.
    snapshot_segments: Collection[str] = ()
    merge_bases: Sequence[str] = ()

    def rewrite_version(self, version: entry_versions.EntryVersion) -> entry_versions.EntryVersion:
        if version.entry.version < self.first_version:
            return version
        content = _replace_segments(version.entry.content, self.replacements)
        return version._replace(entry=version.entry.model_copy(update={"content": content}))

    def rewrite_snapshot(self, snapshot: Entry) -> Entry:
        """Revert the erased hunks, so that the next import merges as if they had never been imported.

        With no merge base a marker remains, which makes a later change to that line a conflict.
        """
        content = snapshot.content
        for base in self.merge_bases:
            reverting_edits = [
                (start, end, text)
                for start, end, text in compute_edits(content, base)
                if not _split_segments(content[start:end]).isdisjoint(self.snapshot_segments)
            ]
            content = apply_edits(content, reverting_edits)
        content = _replace_segments(content, dict.fromkeys(self.snapshot_segments, _MARKER))
        return snapshot.model_copy(update={"content": content})


def remove_copies(context: Context, records: Sequence[Record]) -> CopyReport:
    """Remove copies of the text of `records` from other entries' histories, and report those that remain.

    Call this before deleting `records`, whose versions and relations identify the copies.
    """
    unscoped_context = scope.make_unscoped_context(context)
    erased_ids = {record.entry.id for record in records}
    relations = [
        relation
        for entry_relations in relation_reads.get_relations_by_entry(unscoped_context, erased_ids).values()
        for relation in entry_relations
    ]
    erased, first_write_time = _read_erased_text(unscoped_context, records, relations)
    same_source_ids = _find_same_source_ids(unscoped_context, erased_ids)
    related_ids = same_source_ids | {
        endpoint_id
        for relation in relations
        if relation.origin == "dedup" or relation.ruling
        for endpoint_id in (relation.from_id, relation.to_id)
    }
    # An edit can delete the pair of an undone decision. Only the edited entry's history then has its id.
    written_since = Filter().with_range(Range("written", low=first_write_time))
    [page] = entry_reads.list_ids(context, [ListQuery(written_since, MAX_SCANNED_ENTRIES, by="written")])
    candidate_ids = related_ids | _select_edited_ids(unscoped_context, page.ids)

    remaining_ids = []
    for ids in batched(sorted(candidate_ids - erased_ids), _RECORDS_PER_READ, strict=False):
        for entry_id, record in entry_reads.get_records(unscoped_context, ids).items():
            has_copy = _purge_copies(
                unscoped_context, record, erased, include_snapshots=entry_id in same_source_ids
            )
            if has_copy or (
                entry_id in related_ids
                and not erased.sentences.isdisjoint(_split_sentences(_split_segments(record.entry.content)))
            ):
                remaining_ids.append(entry_id)
    return CopyReport(
        sorted(entry_reads.filter_readable_ids(context, remaining_ids)), page.total <= MAX_SCANNED_ENTRIES
    )


def _select_edited_ids(context: Context, entry_ids: Sequence[str]) -> set[str]:
    """Return the `entry_ids` with more than one version. A decision that copies text adds a version."""
    return {
        entry.id
        for ids in batched(entry_ids, _RECORDS_PER_READ, strict=False)
        for entry in entry_reads.get_entries(context, ids).values()
        if entry.version > 1
    }


def _read_erased_text(
    context: Context, records: Sequence[Record], relations: Sequence[Relation]
) -> tuple[_ErasedText, int]:
    """Return the text of `records`, and the time of their first write in microseconds."""
    erased = _ErasedText({record.entry.id for record in records}, {relation.id for relation in relations})
    proposal_ids = {relation.from_id for relation in relations if relation.origin == "source"}
    first_write_time = min(record.tick for record in records)
    for record in records:
        snapshot = record.upstream if record.entry.id in proposal_ids else None
        base = snapshot and load_snapshot(context, record, snapshot)
        erased.merge_bases += [base.content] if base else []
        base_segments = _split_segments(base.content) if base else set()
        for entry, written in entry_versions.iter_all_versions(context, record):
            erased.segments |= _split_segments(entry.content) - base_segments
            first_write_time = min(first_write_time, to_microseconds(written.at))
    return erased, first_write_time


def _find_same_source_ids(context: Context, entry_ids: set[str]) -> set[str]:
    """Return the entries that one source writes to: an entry, its corrections and their proposals."""
    visited_ids, frontier = set(entry_ids), entry_ids
    while frontier:
        frontier = {
            relation.get_other_id(entry_id)
            for entry_id, relations in relation_reads.get_relations_by_entry(context, frontier).items()
            for relation in relations
            if relation.origin == "source" or relation.relation_type == "corrects"
        } - visited_ids
        visited_ids |= frontier
    return visited_ids


def _purge_copies(context: Context, record: Record, erased: _ErasedText, *, include_snapshots: bool) -> bool:
    """Remove erased text from the history of `record`. Return whether its current content has a copy."""
    has_copy, latest_record = False, record

    @retry.retry_on_contention
    def write_next_rewrite() -> bool:
        nonlocal has_copy, latest_record
        replacements, first_version = _find_copied_segments(context, latest_record, erased)
        current_segments = _split_segments(latest_record.entry.content)
        has_copy = not current_segments.isdisjoint(replacements)
        remover = _CopyRemover(
            {segment: text for segment, text in replacements.items() if segment not in current_segments},
            first_version,
        )
        if include_snapshots:
            foreign_segments = set(erased.segments)
            for version in map(
                remover.rewrite_version, entry_versions.iter_all_versions(context, latest_record)
            ):
                foreign_segments -= _split_segments(version.entry.content)
            remover = _CopyRemover(remover.replacements, first_version, foreign_segments, erased.merge_bases)
        if not (remover.replacements or remover.snapshot_segments):
            return False
        rewrite = plan_rewrite(replace(context, action=ERASE_COPY_ACTION), latest_record, remover)
        if rewrite is None:
            return False
        applied = entry_writes.commit_transactions(context, [[rewrite.change]])
        if (stored := entry_reads.get_records(context, [record.entry.id]).get(record.entry.id)) is None:
            return False
        latest_record = stored
        retry.raise_if_not_applied(applied)
        return True

    while write_next_rewrite():
        pass
    return has_copy


def _find_copied_segments(
    context: Context, record: Record, erased: _ErasedText
) -> tuple[dict[str, str], int]:
    """Return the replacements for segments that contain copied words, and the first version that has one."""
    actions = {version.written.action for version in entry_versions.iter_all_versions(context, record)}
    pair_ids = {
        action.removeprefix(REVIEW_ACTION_PREFIX)
        for action in actions
        if action.startswith(REVIEW_ACTION_PREFIX)
    }
    if pair_ids:
        pair_ids &= {*erased.pair_ids, *_derive_pair_ids(record.entry.id, erased.entry_ids)}
    if not pair_ids:
        return {}, 0
    replacements: dict[str, str] = {}
    copied_words: set[str] = set()
    first_version = 0
    for (older, _), (newer, written) in pairwise(
        reversed(list(entry_versions.iter_all_versions(context, record)))
    ):
        is_decision = written.action.removeprefix(REVIEW_ACTION_PREFIX) in pair_ids
        for start, end, text in compute_edits(older.content, newer.content):
            replaced = older.content[start:end]
            if is_decision:
                copied_words |= (set(_WORD.findall(text)) - set(_WORD.findall(replaced))) & erased.words
            elif _split_segments(replaced).isdisjoint(replacements):
                continue
            # A later edit of a copied segment can retain the copied words.
            for segment in _split_segments(text):
                if (redacted := _replace_words(segment, copied_words)) != segment:
                    replacements[segment] = redacted
                    first_version = first_version or newer.version
    return replacements, first_version


def _derive_pair_ids(entry_id: str, other_ids: Collection[str]) -> Iterator[str]:
    for other_id in other_ids:
        yield derive_relation_id(other_id, entry_id, "supersedes")
        for ends in ((entry_id, other_id), (other_id, entry_id)):
            yield from (
                derive_relation_id(*ends, "duplicate", number) for number in range(_MAX_FINDING_NUMBER)
            )


def _replace_words(segment: str, words: set[str]) -> str:
    def replace_token(token: re.Match[str]) -> str:
        return token[0] if words.isdisjoint(_WORD.findall(token[0])) else _MARKER

    return _TOKEN.sub(replace_token, segment)


def _replace_segments(text: str, replacements: Mapping[str, str]) -> str:
    return "".join(
        segment.replace(stripped, replacements[stripped])
        if (stripped := segment.strip()) in replacements
        else segment
        for segment in SEGMENT_BOUNDARY.split(text)
    )


def _split_segments(text: str) -> set[str]:
    """Return the lines and sentences of `text` that have a word, without surrounding whitespace."""
    return {segment.strip() for segment in SEGMENT_BOUNDARY.split(text) if _WORD.search(segment)}


def _split_sentences(segments: Collection[str]) -> set[str]:
    """Return the prose of `segments`, without headings and list markers."""
    return {sentence.plain for sentence in split_sentences("\n\n".join(sorted(segments)))}
