"""The fields of `relations` for `suggest_links`."""

from pydantic import Field

from rickhouse.domain.entry import LifecycleFlags
from rickhouse.domain.message import Message


class Quotation(Message):
    """An excerpt of an entry's content, with its first and last line numbers."""

    entry_id: str
    text: str
    lines: tuple[int, int]
    # `path:line`, if the entry is a note whose file has the same text.
    file_location: str | None = None


class Mention(Quotation):
    """The line in which one entry of a pair names the other without linking to it."""

    phrase: str


class SharedNeighbour(Message):
    id: str
    title: str


class LinkEvidence(Message):
    """Each field is set only if it applies."""

    mention: Mention | None = None
    # The most similar passage of the source, and that of the target.
    passages: list[Quotation] = Field(default_factory=list)
    shared_neighbours: list[SharedNeighbour] = Field(default_factory=list)
    # Exceeds the length of `shared_neighbours` if that list was truncated.
    shared_neighbour_count: int = 0


class LinkSuggestion(LifecycleFlags):
    """The `id` and the markers are those of the target, `to_id`."""

    to_id: str
    title: str
    score: float
    # A summary of `evidence`, as plain text.
    reason: str
    evidence: LinkEvidence


class SuggestionReplyFields(Message):
    suggestions: list[LinkSuggestion] = Field(default_factory=list)
    # Distillery's counts, for a request without `entry_id`. `edges_created` is always 0.
    enabled: bool = True
    edges_created: int = 0
    candidates_queued: int = 0
    discarded: int = 0
    nodes_scanned: int = 0
