"""The fields of `relations` for `metrics` and `reconcile`."""

from typing import Annotated, Literal

from pydantic import Field

from rickhouse.domain import limits
from rickhouse.domain.fields import CaseInsensitive, Instant, Tags, TimeBound, Timezone, limit_bytes
from rickhouse.domain.message import Message
from rickhouse.messages.request import Request

Metric = Literal["bridges", "communities", "constraint", "link_prediction", "orphans", "broken_links"]
MetricScope = Literal["global", "ego"]


class MetricArguments(Request):
    metric: Annotated[Metric, CaseInsensitive] | None = Field(default=None, description="For `metrics`.")
    scope: Annotated[MetricScope, CaseInsensitive] = Field(
        default="global", description="`metrics`: `ego` is the entries within `hops` links of `entry_id`."
    )
    tags: Tags | None = Field(default=None, description="`metrics`, `reconcile`: entries with all of these.")
    date_from: TimeBound | None = Field(
        default=None, description="`metrics`, `reconcile`: entries created at or after this time."
    )
    date_to: TimeBound | None = Field(
        default=None, description="`metrics`, `reconcile`: entries created at or before this time."
    )
    timezone: Timezone = None
    cursor: Annotated[str, limit_bytes(limits.MAX_CURSOR_BYTES)] | None = Field(
        default=None, description="Continues `reconcile`."
    )


class TitledEntry(Message):
    id: str
    title: str


class ScoredEntry(TitledEntry):
    score: float


class BrokenLink(TitledEntry):
    """A link in the content of the entry `id` that resolves to no readable entry."""

    target: str
    # The 1-based line of the content that first has the link.
    line: int
    # `path:line`, if the entry is a note whose file has the same text.
    file_location: str | None = None


class Community(Message):
    # Ordered by descending link count. Shorter than `size` if it was truncated.
    members: list[str]
    size: int
    # The titles of the first few members.
    titles: list[str]


class PredictedLink(Message):
    source: str
    target: str
    score: float
    source_title: str
    target_title: str


MetricResult = BrokenLink | ScoredEntry | TitledEntry | Community | PredictedLink


class MetricReplyFields(Message):
    metric: Metric | None = None
    scope: MetricScope | None = None
    results: list[MetricResult] = Field(default_factory=list)
    total_entries: int = 0
    # The number of examined entries that are not orphans.
    graph_node_count: int = 0
    orphan_rate: float = 0.0
    computed_at: Instant | None = None
    # Always False, because no result is cached.
    cache_hit: bool = False
    # If `truncated` is set, what was omitted and how to get it.
    message: str | None = None

    metadata_links: int = 0
    wikilink_links: int = 0
    content_ref_links: int = 0
    total: int = 0
    cursor: str | None = None
