"""Stored records, and the changes that make up a write transaction."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Self

from rickhouse.domain.entry import Entry
from rickhouse.domain.event import WriteEvent
from rickhouse.domain.judge_task import JudgeTask
from rickhouse.domain.note import NoteState
from rickhouse.domain.relation import Relation
from rickhouse.domain.removal import Removal
from rickhouse.domain.revision import Revision, SourceSnapshot, WriteInfo
from rickhouse.domain.timestamps import get_current_time, to_microseconds

if TYPE_CHECKING:
    from rickhouse.domain.vectors import Embedding

# Bounds the size of a stored record. An entry with more writers is a candidate for every writer.
MAX_EARLIER_WRITERS = 200


@dataclass(frozen=True)
class Record:
    """An entry with its internal storage metadata."""

    entry: Entry
    # The write timestamp in microseconds. Unlike `version`, it is monotonic across erase and import.
    tick: int
    written: WriteInfo
    # The digest of the line that the entry was last imported from.
    imported: str | None = None
    upstream: SourceSnapshot | None = None
    # The last export that was merged into the entry. Its `name` is the write time of that version.
    peer: SourceSnapshot | None = None
    note: NoteState | None = None
    # The `hash_writer` values of the stored revisions. None if there are over `MAX_EARLIER_WRITERS`, or if
    # the record is from format 2 and has not been upgraded.
    earlier_writers: frozenset[str] | None = frozenset()

    def with_earlier_writers(self, writes: Iterable[WriteInfo]) -> Self:
        """Return a copy whose `earlier_writers` include those of `writes`."""
        if self.earlier_writers is None:
            return self
        hashes = self.earlier_writers.union(*(write.writer_hashes for write in writes))
        return replace(self, earlier_writers=hashes if len(hashes) <= MAX_EARLIER_WRITERS else None)

    def serialize_earlier_writers(self) -> str | None:
        return None if self.earlier_writers is None else " ".join(sorted(self.earlier_writers))

    @classmethod
    def from_stored(
        cls,
        entry: Entry,
        tick: int,
        written: str | None,
        imported: str | None,
        upstream: str | None,
        peer: str | None,
        note: str | None,
        earlier_writers: str | None,
    ) -> Self:
        """Deserialize a record. Format 1 has no `written`, so it is derived from the entry's fields."""
        write_info = (
            WriteInfo.model_validate_json(written)
            if written
            else WriteInfo(at=entry.updated_at, by=entry.last_modified_by, via="unknown", action="unknown")
        )
        upstream_snapshot = SourceSnapshot.model_validate_json(upstream) if upstream else None
        peer_snapshot = SourceSnapshot.model_validate_json(peer) if peer else None
        note_state = NoteState.model_validate_json(note) if note else NoteState.from_metadata(entry)
        has_unknown_writers = earlier_writers is None and entry.version > 1
        hashes = None if has_unknown_writers else frozenset((earlier_writers or "").split())
        return cls(entry, tick, write_info, imported, upstream_snapshot, peer_snapshot, note_state, hashes)


def get_next_tick(before: Record | None) -> int:
    """Return the current time in microseconds, or `before.tick + 1` if that is greater."""
    return max(to_microseconds(get_current_time()), before.tick + 1 if before else 0)


@dataclass(frozen=True)
class EntryChange:
    """Creates (no `before`), replaces or erases (no `after`) an entry that is still at `before.tick`.

    It also enqueues `event` and `task`. Non-empty `embeddings`, keyed by model, accompany new content and
    replace all of the entry's vectors. `revisions` are upserted into its history by version. An erase deletes
    the vectors and the history. `removal` is upserted into the store's removals.
    """

    event: WriteEvent
    before: Record | None
    after: Record | None
    embeddings: Mapping[str, Embedding] = field(default_factory=dict)
    revisions: Sequence[Revision] = ()
    task: JudgeTask | None = None
    removal: Removal | None = None

    def with_revisions(self, revisions: Sequence[Revision]) -> Self:
        """Return a copy that stores `revisions`, and adds their writers to the record."""
        after = self.after and self.after.with_earlier_writers(revision.written for revision in revisions)
        return replace(self, after=after, revisions=revisions)


@dataclass(frozen=True)
class RelationChange:
    """Creates (no `before`), replaces or removes (no `after`) a relation that still equals `before`."""

    before: Relation | None
    after: Relation | None
    removal: Removal | None = None

    @property
    def relation(self) -> Relation:
        relation = self.after or self.before
        assert relation
        return relation


@dataclass(frozen=True)
class ConditionCheck:
    """Writes nothing, but fails its transaction unless the entry is still at `record.tick`."""

    record: Record


Change = EntryChange | RelationChange | ConditionCheck
# Applied atomically. It has at most 10 changes, and at most one per entry or relation.
Transaction = Sequence[Change]
