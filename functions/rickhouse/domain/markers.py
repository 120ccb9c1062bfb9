"""The reply fields that say whether a newer or conflicting statement exists."""

from operator import not_

from pydantic import Field

from rickhouse.domain.fields import Instant
from rickhouse.domain.message import Message


class Dispute(Message):
    """A statement in another entry that conflicts with a sentence of the marked entry."""

    entry_id: str
    sentence: str
    # When the statement was written. None if it was imported without a date.
    date: Instant | None
    author: str
    project: str | None
    # The marked entry's sentence, and its line range.
    disputed_sentence: str
    lines: tuple[int, int]
    # The pending pair, for `resolve_candidate`.
    relation_id: str


class DisputeMarkers(Message):
    # The conflicting statements that are later, latest first.
    disputed_by: list[Dispute] = Field(default_factory=list, exclude_if=not_)
    # The conflicting statements whose order in time is unknown.
    disagrees_with: list[Dispute] = Field(default_factory=list, exclude_if=not_)
    # True if either list was shortened. `list_candidates` with `entry_id` lists every pair.
    markers_truncated: bool = Field(default=False, exclude_if=not_)


class EntryMarkers(DisputeMarkers):
    superseded_by: list[str] = Field(default_factory=list, exclude_if=not_)
    # True if the note's text differs from its file, so that a line number may not match the file.
    source_differs: bool = Field(default=False, exclude_if=not_)
    # The authenticated writer of this version, if that is not the stated `author`.
    written_by: str | None = Field(default=None, exclude_if=not_)
