"""Request and reply models for `search`."""

from typing import Annotated, Literal

from pydantic import Field

from rickhouse.domain import limits
from rickhouse.domain.entry import LifecycleFlags, MarkedEntry, Summary
from rickhouse.domain.fields import CaseInsensitive, Instant, NotBlank, Score, TimeBound, limit_bytes
from rickhouse.domain.markers import DisputeMarkers
from rickhouse.domain.message import Message
from rickhouse.domain.ranking import RankingName
from rickhouse.domain.relation import RelationTypeName
from rickhouse.messages.filters import FilterArguments

OutputMode = Annotated[Literal["summary", "full", "ids"], CaseInsensitive]
Limit = Annotated[int, Field(ge=1, le=limits.MAX_RESULTS)]


class SearchRequest(FilterArguments):
    query: Annotated[str, limit_bytes(limits.MAX_QUERY_BYTES), NotBlank] = Field(
        kw_only=False, description="The search query, in natural language."
    )
    limit: Limit = Field(default=10, description="The maximum number of results.")
    ranking: RankingName | None = Field(
        default=None,
        description="`hybrid` adds BM25 keyword scores. Default: the server's; for passages, hybrid.",
    )
    min_score: Score = Field(default=0.0, description="The minimum score of a result.")
    expand_graph: bool = Field(default=False, description="Also rank entries linked to the results.")
    expand_hops: int = Field(default=1, ge=1, le=2, description="The maximum link distance from a result.")
    output_mode: Annotated[Literal["passages", "summary", "full", "ids"], CaseInsensitive] = Field(
        default="summary", description="`passages` returns the relevant excerpts."
    )
    max_chars: int = Field(default=6000, ge=100, le=200_000, description="Total passage length limit.")
    rerank: bool = Field(default=False, description="Slower, but more accurate for questions.")
    as_of: TimeBound | None = Field(default=None, description="Read the store as it was at this time.")


class Passage(DisputeMarkers):
    text: str
    heading: str
    lines: tuple[int, int]
    # The header row, if `text` starts inside a table. It is not part of `lines`.
    table_header: str | None = None
    page: int | None = None
    slide: int | None = None


class PassageEntry(LifecycleFlags):
    """The entry that a result's passages belong to."""

    title: str
    version: int
    author: str
    updated_at: Instant
    # For a note: its file path, and the offset from entry line numbers to file line numbers.
    path: str | None = None
    line_offset: int = 0
    # The line at which the note's text starts in the file, if the import prepended a title.
    first_line: int = 1
    # True if the content was converted from another format, so that its lines are not the file's.
    converted: bool = False


class Result(Message):
    score: float
    id: str | None = None
    entry: MarkedEntry | Summary | PassageEntry | None = None


class SearchResult(Result):
    similarity: float | None = None
    matched_passage: str | None = None
    # Set if `matched_passage` omits the start or the end of a sentence.
    starts_mid_sentence: bool | None = None
    ends_mid_sentence: bool | None = None
    matched_lines: tuple[int, int] | None = None
    # The location of the best match in a converted document.
    page: int | None = None
    slide: int | None = None
    passages: list[Passage] = Field(default_factory=list)
    provenance: Literal["search", "graph"] | None = None
    depth: int | None = None
    parent_id: str | None = None
    relation_type: RelationTypeName | None = None
    # The direction of that relation, relative to the parent entry.
    direction: Literal["outgoing", "incoming"] | None = None


class GraphExpansion(Message):
    seed_count: int
    expanded_count: int
    truncated: bool = False


class SearchReply(Message):
    results: list[SearchResult]
    count: int
    graph_expansion: GraphExpansion | None = None
    # True if too many entries changed after `as_of` to read them all. `message` then says so.
    as_of_truncated: bool = False
    weak_match: bool = False
    message: str | None = None
