"""Loading pending conflicts with their sentences, and their order in time."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter

from rickhouse.domain.markers import Dispute
from rickhouse.domain.records import Record
from rickhouse.domain.relation import Relation
from rickhouse.domain.vectors import Span
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads, recency
from rickhouse.operations.repository.recency import LastModified
from rickhouse.operations.repository.visibility import LIVE
from rickhouse.text.markdown_blocks import get_line_range
from rickhouse.text.sentences import Sentence, find_sentence

# The latest value of a fact can be paired with every earlier one, so only this many pairs are read.
_MAX_PAIRS_PER_ENTRY = 20


@dataclass(frozen=True)
class ConflictSide:
    record: Record
    sentence: Sentence
    modified: LastModified

    @property
    def span(self) -> Span:
        return self.sentence.start, self.sentence.end


@dataclass(frozen=True)
class PendingConflict:
    """A pending conflict, from the point of view of the entry that has the sentence `marked`."""

    relation_id: str
    marked: ConflictSide
    other: ConflictSide

    @property
    def is_other_later(self) -> bool:
        return self.other.modified.is_newer_than(self.marked.modified)

    @property
    def is_unordered(self) -> bool:
        return not (self.is_other_later or self.marked.modified.is_newer_than(self.other.modified))

    @property
    def is_other_preferred(self) -> bool:
        """Whether `other` ranks first. Undated rows are in the order of their import, but files have none."""
        if self.is_unordered and all(
            side.record.entry.version == 1 and not side.record.note for side in (self.marked, self.other)
        ):
            return self.other.modified.latest > self.marked.modified.latest
        return self.is_other_later

    def to_dispute(self) -> Dispute:
        other_entry, modified = self.other.record.entry, self.other.modified
        return Dispute(
            entry_id=other_entry.id,
            sentence=self.other.sentence.text,
            date=modified.latest if modified.is_exact else None,
            author=modified.author,
            project=other_entry.project,
            disputed_sentence=self.marked.sentence.text,
            lines=get_line_range(self.marked.record.entry.content, *self.marked.span),
            relation_id=self.relation_id,
        )


def load_conflicts(
    context: Context, pairs: Sequence[Relation], original_ids: dict[str, str]
) -> Iterator[PendingConflict]:
    """Yield the conflicts of each key of `original_ids`, whose value is its id in `pairs`."""
    pairs_by_endpoint: dict[str, list[Relation]] = defaultdict(list)
    newest_first = sorted(pairs, key=lambda pair: pair.created_at, reverse=True)
    # An entry's pairs with newer entries, in which it is `to_id`, are the likeliest to dispute it.
    for get_endpoint_id in (attrgetter("to_id"), attrgetter("from_id")):
        for pair in newest_first:
            if len(endpoint_pairs := pairs_by_endpoint[get_endpoint_id(pair)]) < _MAX_PAIRS_PER_ENTRY:
                endpoint_pairs.append(pair)
    marked_ids = [id_ for id_, original_id in original_ids.items() if original_id in pairs_by_endpoint]
    other_ids = {
        pair.get_other_id(original_ids[id_])
        for id_ in marked_ids
        for pair in pairs_by_endpoint[original_ids[id_]]
    }
    records = entry_reads.get_records(context, {*other_ids, *marked_ids})
    records = {id_: record for id_, record in records.items() if LIVE.is_visible(record.entry)}
    newest_copies = recency.find_newest_copies(context, list(records.values()))

    def find_live_sentence(entry_id: str, key: str | None) -> Sentence | None:
        # A pair outlives its sentence until the write event has run.
        return find_sentence(records[entry_id].entry.content, key) if entry_id in records else None

    def build_side(entry_id: str, sentence: Sentence, opposing: Sentence) -> ConflictSide:
        record = records[entry_id]
        modified = recency.get_last_asserted(context, record, newest_copies, sentence.key, opposing.plain)
        return ConflictSide(record, sentence, modified)

    for entry_id in marked_ids:
        original_id = original_ids[entry_id]
        for pair in pairs_by_endpoint[original_id]:
            other_id = pair.get_other_id(original_id)
            marked = find_live_sentence(entry_id, pair.get_sentence_key(original_id))
            other = find_live_sentence(other_id, pair.get_sentence_key(other_id))
            # Deprecated text does not dispute current text, however recently it was written.
            if (
                marked
                and other
                and (records[entry_id].entry.is_deprecated or not records[other_id].entry.is_deprecated)
            ):
                yield PendingConflict(
                    pair.id, build_side(entry_id, marked, other), build_side(other_id, other, marked)
                )
