"""The time at which a text last changed, which determines the newer side of a conflict."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from itertools import groupby
from typing import NamedTuple

from more_itertools import last
from rapidfuzz.fuzz import ratio

from rickhouse.domain.records import Record
from rickhouse.domain.relation import Relation
from rickhouse.domain.revision import REVIEW_ACTION_PREFIX, UNDO_ACTION, WriteInfo
from rickhouse.operations.context import Context
from rickhouse.operations.repository import entry_reads, entry_versions, relation_reads
from rickhouse.operations.repository.duplicates import list_duplicate_ids
from rickhouse.text.normalize import is_same_text
from rickhouse.text.sentences import find_sentence, split_sentences
from rickhouse.text.statements.values import is_cosmetic_edit

# An imported entry whose `updated_at` is this close to the import time had no date in its source.
_IMPORT_TIMESTAMP_TOLERANCE = timedelta(seconds=2)
# In percent. Less similar sentences are not parsed to look for a typo.
_MIN_COSMETIC_SIMILARITY = 80


class LastModified(NamedTuple):
    latest: datetime
    # False if `latest` is only an upper bound.
    is_exact: bool
    author: str

    def is_newer_than(self, other: LastModified) -> bool:
        return self.is_exact and self.latest > other.latest


def find_newest_copies(context: Context, records: Sequence[Record]) -> dict[str, Record]:
    """Map the id of each of `records` that has a newer exact copy to the newest such copy."""
    newest_ids = list_duplicate_ids(context, (record.entry for record in records), 1, newest_first=True)
    copy_ids = {id_: ids[0] for id_, ids in newest_ids.items() if ids and ids[0] != id_}
    copies = entry_reads.get_records(context, set(copy_ids.values())) if copy_ids else {}
    return {id_: copies[copy_id] for id_, copy_id in copy_ids.items() if copy_id in copies}


def get_last_asserted(
    context: Context,
    record: Record,
    newest_copies: Mapping[str, Record],
    sentence: str | None,
    opposing_text: str,
) -> LastModified:
    """Like `get_last_modified`, but storing an exact copy reasserts the text, so it counts too."""
    modified = get_last_modified(context, record, sentence, opposing_text)
    if copy := newest_copies.get(record.entry.id):
        copied = get_last_modified(context, copy, sentence, opposing_text)
        return max(modified, copied) if copied.is_exact else modified
    return modified


def get_last_modified(
    context: Context, record: Record, sentence: str | None, opposing_text: str, until: datetime | None = None
) -> LastModified:
    """Return when `sentence` (a sentence key), or the whole content if it is None, last changed.

    Versions after `until` are ignored. Text that a decision copied has the time of its source, and text that
    `undo` restored keeps its original time. An edit that is cosmetic with respect to the conflicting
    sentence, `opposing_text`, is not a change.
    """

    # Set by the newest version that has the sentence.
    sentence_text = None

    def contains_text(version: entry_versions.EntryVersion) -> bool:
        nonlocal sentence_text
        if not sentence:
            return is_same_text(version.entry.content, record.entry.content)
        if found := find_sentence(version.entry.content, sentence):
            sentence_text = found.plain
            return True
        return sentence_text is not None and any(
            ratio(other.plain, sentence_text) >= _MIN_COSMETIC_SIMILARITY
            and is_cosmetic_edit(other.plain, sentence_text, opposing_text)
            for other in split_sentences(version.entry.content)
        )

    versions = (
        version
        for version in entry_versions.iter_visible_versions(context, record)
        if not until or version.written.at <= until
    )
    entry, written = record.entry, record.written
    for is_present, consecutive_versions in groupby(versions, contains_text):
        if is_present:
            entry, written = last(consecutive_versions)
            if written.action != UNDO_ACTION:
                break
    if (pair := _find_deciding_pair(context, written)) and pair.finding:
        source_id = pair.get_other_id(entry.id)
        source = entry_reads.get_records(context, [source_id]).get(source_id)
        if source is None:
            return LastModified(entry.updated_at, is_exact=False, author=entry.author)
        return get_last_modified(
            context,
            source,
            pair.get_sentence_key(source_id),
            opposing_text,
            written.at - timedelta(microseconds=1),
        )
    is_imported = written.action.startswith(("import", "ingest_doc"))
    if written.action == "unknown":
        # Format 1 records neither which edit changed the text nor whether the source supplied the date.
        return LastModified(entry.updated_at, entry.version == 1 and entry.source != "import", entry.author)
    is_undated = (
        is_imported
        and entry.version == 1
        and abs(written.at - entry.updated_at) < _IMPORT_TIMESTAMP_TOLERANCE
    )
    # The writer of an edit need not be the entry's author, but whoever runs an import wrote none of it.
    editor = None if is_imported or entry.version == 1 else written.by
    # A revert may restate the text or only undo a mistake, so the text may be older than the revert.
    is_exact = not (is_undated or written.action.startswith("revert"))
    return LastModified(entry.updated_at, is_exact=is_exact, author=editor or entry.author)


def _find_deciding_pair(context: Context, written: WriteInfo) -> Relation | None:
    """Return the pair whose decision caused the write `written`, if any."""
    if not written.action.startswith(REVIEW_ACTION_PREFIX):
        return None
    pair_id = written.action.removeprefix(REVIEW_ACTION_PREFIX)
    return relation_reads.get_relations_by_id(context, [pair_id]).get(pair_id)
