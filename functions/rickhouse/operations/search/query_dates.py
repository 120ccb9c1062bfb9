"""Favoring the entries of the dates that a hybrid query names.

A pattern finds the date expressions and dateutil parses them. Its own fuzzy mode would read any number, such
as a port or a version, as a date.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta

from rickhouse.domain.index_queries import Range, TimeField
from rickhouse.domain.timestamps import (
    Period,
    get_calendar_period,
    get_current_time,
    parse_time_bound,
    parse_timezone,
)
from rickhouse.facets import extract_dates
from rickhouse.operations.search.filters import build_date_range
from rickhouse.operations.search.ranking import ScoredHit
from rickhouse.text.terms import extract_terms

# The scores of an entry of a named date rise by this fraction of their distance to 1, at most.
_MAX_TOPIC_BOOST = 0.5
_DATE_ONLY_BOOST = 0.8
# A query with only a date and these words, such as "notes from June", asks for whatever has that date.
_GENERIC_TERMS = frozenset(
    extract_terms(
        "note entry page journal log diary everything anything all show list find get write wrote written "
        "summary summarize add store happen new change work done about since "
        "after before until during between through last"
    )
)
# Each period adds one index query per field in `_DATE_FIELDS`.
_MAX_PERIODS = 3
_DATE_FIELDS: tuple[TimeField, ...] = ("created", "published")
# A yearless 29 February is at most this many years ago.
_MAX_YEARS_BACK = 8

_UNAMBIGUOUS_MONTHS = "january|february|april|june|july|august|september|october|november|december"
# These are also verbs, names or technical abbreviations.
_AMBIGUOUS_MONTHS = "march|may|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec"
_DAY = r"(?:[12]\d|3[01]|0?[1-9])(?:st|nd|rd|th)?"
_YEAR = r"(?:19|20)\d\d"
_DATE_EXPRESSION = re.compile(
    # The lookarounds exclude a part of an identifier, a version, a path or an address.
    rf"""(?<![\w./:#-])(?:
        (?P<iso>{_YEAR}(?P<separator>[-/])\d\d(?P=separator)\d\d)
        | (?P<named>today|yesterday|(?:this|last)\s+(?:week|month|year))
        | (?:last|past)\s+(?P<duration>\d{{1,3}}\s+[hdw])(?:our|ay|eek)s?
        | (?P<count>\d{{1,3}})\s+(?P<unit>day|week|month)s?\s+ago
        | (?:(?P<leading_day>{_DAY})\s+(?:of\s+)?)?
          (?P<month>{_UNAMBIGUOUS_MONTHS}|(?P<ambiguous>{_AMBIGUOUS_MONTHS}))
          (?(leading_day)|(?:\.?\s+(?P<trailing_day>{_DAY}))?)
          (?:\.?,?\s+(?:of\s+)?(?P<year>{_YEAR}))?
    )(?![\w-]|[./:]\w)""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
# Every date expression has one of these words. Testing for them is much faster than `_DATE_EXPRESSION`.
_DATE_HINT = re.compile(r"jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec|day|week|month|year|hour|\d[-/]\d")
_PREPOSITIONS = frozenset({"in", "on", "of", "during", "from", "since", "after", "before", "until", "last"})
_RANGE_CONNECTORS = frozenset({"to", "until", "through", "-", "–"})


def extract_date_ranges(query: str, timezone: str | None) -> list[Range]:
    """Return the ranges of the periods that `query` names. An entry in any of them is favored."""
    if not _DATE_HINT.search(query.lower()):
        return []
    periods: list[tuple[datetime | None, datetime | None]] = []
    previous_end, is_between = 0, False
    for match in _DATE_EXPRESSION.finditer(query):
        preceding_words = query[previous_end : match.start()].lower().split()
        preceding_word = preceding_words[-1] if preceding_words else ""
        if not (period := _parse_period(match, preceding_word, timezone)):
            continue
        start, end = period
        is_connected = preceding_word in _RANGE_CONNECTORS or (is_between and preceding_word == "and")
        if periods and len(preceding_words) == 1 and is_connected:
            periods[-1] = periods[-1][0], end
        else:
            open_periods = {
                "since": (start, None),
                "after": (end + timedelta.resolution, None),
                "before": (None, start - timedelta.resolution),
                "until": (None, end),
            }
            periods.append(open_periods.get(preceding_word, period))
        previous_end, is_between = match.end(), preceding_word == "between"
    return [
        build_date_range(field, start, end, parse_timezone(timezone))
        for start, end in periods[:_MAX_PERIODS]
        for field in _DATE_FIELDS
    ]


def _parse_period(match: re.Match[str], preceding_word: str, timezone: str | None) -> Period | None:
    """Return the period of a match of `_DATE_EXPRESSION`, or None if it is not a date."""
    # Imported here, because most searches name no date.
    from dateutil import parser
    from dateutil.relativedelta import relativedelta

    zone = parse_timezone(timezone)
    now = get_current_time().astimezone(zone)
    if name := match["named"]:
        return parse_time_bound(name, timezone), parse_time_bound(name, timezone, is_upper=True)
    if match["duration"]:
        return parse_time_bound(match["duration"]), now
    if unit := (match["unit"] or "").lower():
        steps = {
            "day": relativedelta(days=1),
            "week": relativedelta(weeks=1),
            "month": relativedelta(months=1),
        }
        return get_calendar_period(now.date() - steps[unit] * int(match["count"]), unit, zone)
    if match["month"] and not _is_month_reference(match, preceding_word, now.year):
        return None
    day = match["leading_day"] or match["trailing_day"]
    # A date without a year is its latest occurrence that is not in the future.
    years = [int(match["year"])] if match["year"] else range(now.year, now.year - _MAX_YEARS_BACK - 1, -1)
    for year in years:
        with suppress(ValueError):
            date = parser.parse(match["iso"] or f"{match['month']} {day or 1} {year}").date()
            if match["iso"] or match["year"] or date <= now.date():
                return get_calendar_period(date, "day" if day or match["iso"] else "month", zone)
    return None


def _is_month_reference(match: re.Match[str], preceding_word: str, current_year: int) -> bool:
    """Return whether the context shows that the matched word is a month, and not a verb or a name."""
    day = match["leading_day"] or match["trailing_day"]
    has_preposition = preceding_word in _PREPOSITIONS
    if match["year"]:
        # The number in "may 2048 bits suffice" or "may 2000 users connect" is a quantity.
        is_recent = 2000 < int(match["year"]) <= current_year + 1
        return not match["ambiguous"] or bool(day) or has_preposition or is_recent
    if not match["ambiguous"]:
        return bool(day) or has_preposition
    is_capitalized = match.start("month") > 0 and match["month"].istitle()
    is_last_word = not any(map(str.isalnum, match.string[match.end() :]))
    if day:
        return not day.isdigit() or is_capitalized or (has_preposition and is_last_word)
    # "from Jan" and "of May" can name a person.
    return has_preposition and preceding_word not in ("from", "of", "on") and (is_capitalized or is_last_word)


def is_dated(scored: ScoredHit, date_ranges: list[Range]) -> bool:
    """Return whether the hit's loaded entry is in any of `date_ranges`."""
    dates = extract_dates(scored.hit.entry) if date_ranges and scored.hit.entry else {}
    return any(
        date_range.time in dates and dates[date_range.time] in date_range for date_range in date_ranges
    )


def boost_dated_hits(scored_hits: Iterable[ScoredHit], date_ranges: list[Range], query: str) -> None:
    """Raise the passage scores of the hits in `date_ranges`.

    If `query` has a topic, the gain is proportional to the score, so an unrelated entry stays low.
    """
    if not date_ranges:
        return
    has_topic = not _GENERIC_TERMS.issuperset(extract_terms(_DATE_EXPRESSION.sub(" ", query)))
    for scored in scored_hits:
        if is_dated(scored, date_ranges):
            scored.is_date_answer = not has_topic
            scored.passages = [
                (
                    score + (1 - score) * (min(score, _MAX_TOPIC_BOOST) if has_topic else _DATE_ONLY_BOOST),
                    span,
                )
                for score, span in scored.passages
            ]
