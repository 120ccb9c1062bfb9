"""Translation of a request's filter arguments to an index `Filter`."""

from contextlib import suppress
from datetime import UTC, datetime, tzinfo

from more_itertools import always_iterable

from rickhouse.domain.index_queries import MAX_TIMESTAMP, MIN_TIMESTAMP, Filter, Range, TimeField
from rickhouse.domain.metadata_facets import build_filter_facets
from rickhouse.domain.timestamps import parse_time_bound, parse_timezone, to_microseconds
from rickhouse.facets import format_facet, format_metadata_facet, format_project_facet
from rickhouse.messages.filters import FilterArguments
from rickhouse.operations.repository.visibility import Visibility

_DAY_MICROSECONDS = 24 * 3600 * 10**6


def build_filter(request: FilterArguments, visibility: Visibility | None = None) -> Filter:
    """Return the filter for `request`. `visibility` overrides the request's status and expiry arguments."""
    entry_filter = (visibility or Visibility.from_request(request)).to_filter()
    for name in ("entry_type", "author", "source", "verification", "session_id"):
        if (values := getattr(request, name)) is not None:
            entry_filter = entry_filter.with_any_facet(
                *(format_facet(name, value) for value in always_iterable(values))
            )
    if request.project is not None:
        entry_filter = entry_filter.with_any_facet(
            *map(format_project_facet, always_iterable(request.project))
        )
    if request.collection is not None:
        entry_filter = entry_filter.with_any_facet(
            *(
                format_metadata_facet("collection", collection)
                for collection in always_iterable(request.collection)
            )
        )
    for key, metadata_values in (request.metadata or {}).items():
        entry_filter = entry_filter.with_any_facet(*build_filter_facets(key, metadata_values))
    for tag in request.tags or ():
        entry_filter = entry_filter.with_any_facet(format_facet("tag", tag))
    if request.tag_prefix:
        entry_filter = entry_filter.with_any_facet(format_facet("tag_prefix", request.tag_prefix))
    return _add_date_ranges(entry_filter, request)


def _add_date_ranges(entry_filter: Filter, request: FilterArguments) -> Filter:
    if request.date_from or request.date_to:
        entry_filter = entry_filter.with_range(
            _parse_date_range("created", request.date_from, request.date_to, request.timezone)
        )
    if request.published_after or request.published_before:
        entry_filter = entry_filter.with_range(
            _parse_date_range(
                "published", request.published_after, request.published_before, request.timezone
            )
        )
        if not request.include_evergreen:
            entry_filter = entry_filter.with_any_facet(format_facet("backfill", "false"))
    return entry_filter


def _parse_date_range(
    time_field: TimeField, low: str | None, high: str | None, timezone: str | None
) -> Range:
    return build_date_range(
        time_field,
        parse_time_bound(low, timezone) if low else None,
        parse_time_bound(high, timezone, is_upper=True) if high else None,
        parse_timezone(timezone),
    )


def build_date_range(
    time_field: TimeField, start: datetime | None, end: datetime | None, zone: tzinfo
) -> Range:
    """Return the range from `start` to `end`, in which a date without a time is its midnight in `zone`.

    Such a date is stored as midnight UTC, so it is compared with the wall-clock times of the bounds.
    Offsets are shorter than a day, so that changes the result for at most one date at each bound.
    """
    low, wall_low = _convert_bound(start, zone) if start else (MIN_TIMESTAMP, MIN_TIMESTAMP)
    high, wall_high = _convert_bound(end, zone) if end else (MAX_TIMESTAMP, MAX_TIMESTAMP)
    lowest, highest = min(low, wall_low), max(high, wall_high)
    midnights = {lowest + -lowest % _DAY_MICROSECONDS, highest - highest % _DAY_MICROSECONDS}
    by_instant = {midnight for midnight in midnights if low <= midnight <= high}
    by_wall_clock = {midnight for midnight in midnights if wall_low <= midnight <= wall_high}
    return Range(time_field, low, high, tuple(by_wall_clock - by_instant), tuple(by_instant - by_wall_clock))


def _convert_bound(bound: datetime, zone: tzinfo) -> tuple[int, int]:
    """Return `bound` in microseconds, and its wall-clock time in `zone` as if that were UTC."""
    timestamp = to_microseconds(bound)
    with suppress(OverflowError):
        return timestamp, to_microseconds(bound.astimezone(zone).replace(tzinfo=UTC))
    return timestamp, timestamp
