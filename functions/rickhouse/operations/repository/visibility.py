"""Entry visibility by status and expiry, both as a predicate and as an index filter."""

from dataclasses import dataclass
from typing import Self

from rickhouse.domain.entry import Entry
from rickhouse.domain.index_queries import Filter, Range
from rickhouse.domain.query_time import get_query_time
from rickhouse.domain.timestamps import to_microseconds
from rickhouse.facets import format_facet
from rickhouse.messages.filters import FilterArguments

_UNARCHIVED_STATUSES = ("active", "pending_review")


@dataclass(frozen=True)
class Visibility:
    statuses: tuple[str, ...]
    include_expired: bool

    @classmethod
    def from_request(cls, request: FilterArguments) -> Self:
        """Return the request's visibility. Expired entries are included whenever archived ones are."""
        if request.status == "any" or (request.status is None and request.include_archived):
            return cls((*_UNARCHIVED_STATUSES, "archived"), include_expired=True)
        statuses = (request.status,) if request.status else _UNARCHIVED_STATUSES
        return cls(statuses, include_expired=request.status == "archived" or request.include_archived)

    def is_visible(self, entry: Entry) -> bool:
        return entry.status in self.statuses and (self.include_expired or not entry.is_expired)

    def to_filter(self) -> Filter:
        entry_filter = Filter().with_any_facet(*(format_facet("status", status) for status in self.statuses))
        if self.include_expired:
            return entry_filter
        return entry_filter.with_range(Range("expires", low=to_microseconds(get_query_time()) + 1))


# An entry is "live" if it is neither archived nor expired.
LIVE = Visibility(_UNARCHIVED_STATUSES, include_expired=False)
