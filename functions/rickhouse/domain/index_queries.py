"""Index query and result types. They contain only facets, ranges and ids, and no business rules."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Annotated, Literal, Self

from pydantic import Field, TypeAdapter

from rickhouse.domain.entry import Entry

if TYPE_CHECKING:
    from rickhouse.domain.vectors import EmbeddingCosines, Span, Vectors

TimeField = Literal["created", "published", "expires", "touched", "written"]
# An entry's creation time in microseconds, and its id.
SortKey = tuple[Annotated[int, Field(gt=-(2**62), lt=2**62)], str]
MIN_TIMESTAMP, MAX_TIMESTAMP = -(2**62), 2**62
# b is below the usual 0.75, so that a short entry that matches one term does not outrank a longer entry that
# matches more.
BM25_K1, BM25_B = 1.2, 0.5
SCORE_DECIMALS = 6


@dataclass(frozen=True)
class Range:
    """An inclusive range in microseconds. An entry without the timestamp `time` does not match."""

    time: TimeField
    low: int = MIN_TIMESTAMP
    high: int = MAX_TIMESTAMP
    # Exceptions: the timestamps outside the bounds that match, and those inside that do not.
    included: tuple[int, ...] = ()
    excluded: tuple[int, ...] = ()

    def __contains__(self, timestamp: int) -> bool:
        is_within_bounds = self.low <= timestamp <= self.high
        return timestamp in self.included or (is_within_bounds and timestamp not in self.excluded)


@dataclass(frozen=True)
class Filter:
    """A conjunction of conditions on an entry.

    An entry matches if it has a facet from each group in `facets` and none from `except_facets`, is within
    all `ranges`, is in `only_ids` (unless that is None), and is not in `except_ids`.
    """

    facets: tuple[tuple[str, ...], ...] = ()
    ranges: tuple[Range, ...] = ()
    only_ids: frozenset[str] | None = None
    except_ids: frozenset[str] = frozenset()
    except_facets: tuple[str, ...] = ()

    def with_any_facet(self, *any_of: str) -> Self:
        return replace(self, facets=(*self.facets, any_of))

    def without_facets(self, facets: Iterable[str]) -> Self:
        return replace(self, except_facets=tuple(facets))

    def with_range(self, time_range: Range) -> Self:
        return replace(self, ranges=(*self.ranges, time_range))

    def with_ids(self, ids: Iterable[str]) -> Self:
        return replace(self, only_ids=frozenset(ids))

    def without_ids(self, ids: Iterable[str]) -> Self:
        return replace(self, except_ids=frozenset(ids))


@dataclass(frozen=True)
class NearestQuery:
    """Selects the `limit` entries nearest to `vector` that match `filter` and score at least `min_score`.

    With `terms`, it also selects the top `keyword_limit` entries by BM25 (terms ORed) that match `filter`.
    """

    vector: Vectors
    compare: Literal["passages", "whole"]
    filter: Filter
    limit: int
    min_score: float = 0.0
    terms: tuple[str, ...] = ()
    keyword_limit: int = 0
    # A hint that the caller needs the entries. The index may return them to save a round trip.
    include_entries: bool = False


@dataclass
class Hit:
    id: str
    # `to_score` of the cosine similarity. Also set for keyword-only hits.
    similarity: float
    # The BM25 score. Also set for vector-only hits. Each term contributes at most its IDF.
    keyword_score: float = 0.0
    # The span of the highest-scoring passage, if the query compared passages.
    span: Span | None = None
    entry: Entry | None = None
    # The IDF of each query term that occurs in the store, regardless of the filter.
    term_idfs: Mapping[str, float] = field(default_factory=dict)
    # Set by an index that compared the query with every passage. It saves reading the embedding again.
    load_cosines: Callable[[], EmbeddingCosines] | None = field(default=None, compare=False)


def parse_cursor(document: str) -> SortKey | None:
    """Parse the JSON of a `SortKey`, or `null`."""
    return TypeAdapter[SortKey | None](SortKey | None).validate_json(document)


def compute_idf(entry_count: int, document_frequency: int) -> float:
    """Compute the inverse document frequency with Lucene's formula."""
    return math.log(1 + (entry_count - document_frequency + 0.5) / (document_frequency + 0.5))


def to_score(cosine: float) -> float:
    """Clamp `cosine` to 0..1 and round it to `SCORE_DECIMALS`."""
    return round(min(max(cosine, 0.0), 1.0), SCORE_DECIMALS)


def get_similarity_sort_key(hit: Hit) -> tuple[float, str]:
    return -hit.similarity, hit.id


@dataclass(frozen=True)
class ListQuery:
    """Selects the entries that match `filter`, ordered by the timestamp `by` and then by ascending id."""

    filter: Filter
    limit: int
    offset: int = 0
    newest_first: bool = False
    by: Literal["created", "written"] = "created"
    # A keyset cursor that replaces `offset`. It requires ascending order, and `Page.total` is then undefined.
    after: SortKey | None = None


@dataclass(frozen=True)
class Page:
    ids: list[str]
    total: int


@dataclass(frozen=True)
class FacetCounts:
    entry_count: int
    content_bytes: int
    # Entry counts by requested facet name and value. Zero counts are omitted.
    counts: dict[str, dict[str, int]] = field(default_factory=dict)
