"""Parsing common date formats. An ambiguous order of day and month is an error."""

import re
import unicodedata
from contextlib import suppress
from datetime import UTC, datetime

from dateutil import parser

_YEAR_LAST = re.compile(r"(?<![\d:/.-])(\d{1,2})([/. -]) ?(\d{1,2})\2 ?(\d{4}|\d{2})(?![\d:])")
_NUMBER = re.compile(r"(\d+)(?:\.\d+)?")
# dateutil reads GMT+2 as two hours behind, and drops the offset of UTC +2.
_OFFSET_PREFIX = re.compile(r"(?:GMT|UTC) ?(?=[+-]\d)", re.IGNORECASE)
_PARENTHESIZED_SUFFIX = re.compile(r"(.*?)\s*\(([^()]*)\)")
_TIME = re.compile(r"\d:\d\d|\dT\d|\d ?[ap]\.?m\b", re.IGNORECASE)
# The names that RFC 2822 defines. Others, such as IST, are ambiguous.
_ZONE_HOURS = {"EDT": -4, "EST": -5, "CDT": -5, "CST": -6, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
# Jira writes the month in the user's language, as in 12/janv./24.
_NAMED_MONTH = re.compile(r"^(\d{1,2})/([^\W\d]+)\.?/(?=\d)")
# French, German and Spanish abbreviations that differ from the English ones.
_MONTHS_BY_ABBREVIATION = {
    abbreviation: month
    for month, abbreviations in {
        "Jan": "janv ene", "Feb": "févr", "Mar": "mars mär märz mrz", "Apr": "avr abr", "May": "mai",
        "Jun": "juin juni", "Jul": "juil juli", "Aug": "août ago", "Oct": "okt", "Dec": "déc dez dic",
    }.items()
    for abbreviation in abbreviations.split()
}  # fmt: skip
_DISTINCT_DEFAULTS = (datetime(2000, 1, 1), datetime(2004, 3, 3))  # noqa: DTZ001
_MAX_DATE_CHARACTERS = 100
# Digit counts of Unix timestamps, of spreadsheet serial dates, and of YYYYMMDD[hhmmss].
_SECONDS_DIGITS = (9, 10)
_MILLISECONDS_DIGITS = (12, 13)
_SERIAL_DATE_DIGITS = 5
_COMPACT_DATE_DIGITS = (8, 14)
_INVALID_DATE = "is not a complete, valid date; write it as 2026-03-01 or 2026-03-01T09:30:00Z"


class DayOrderError(ValueError):
    """The order of day and month is ambiguous, or contradicts `day_first`."""


class DateParser:
    """Parses the dates of one file, and records the day order of each unambiguous one."""

    def __init__(self, day_first: bool | None = None) -> None:
        self._day_first = day_first
        self._observed_orders: set[bool] = set()

    def infer_day_order(self) -> None:
        """If `day_first` was not given and all unambiguous dates so far agree, use their order."""
        if self._day_first is None and len(self._observed_orders) == 1:
            [self._day_first] = self._observed_orders

    def parse_date(self, value: object) -> str:
        """Return `value` in ISO 8601, or raise a `ValueError` whose message is a predicate about it."""
        text = unicodedata.normalize("NFKC", str(value)).strip()
        if number := _NUMBER.fullmatch(text):
            return _parse_number(text, len(number[1]))
        with suppress(ValueError):
            datetime.fromisoformat(text)
            return text
        text = _NAMED_MONTH.sub(_normalize_month, text)
        if not (match := _YEAR_LAST.search(text)):
            return _parse_text(text)
        first, second = int(match[1]), int(match[3])
        dates_by_order = {}
        for day_first, (month, day) in {True: (second, first), False: (first, second)}.items():
            if 1 <= month <= 12:
                month_first_text = f"{text[: match.start()]}{month}/{day}/{match[4]}{text[match.end() :]}"
                dates_by_order[day_first] = _parse_text(month_first_text)
        return self._select_date(dates_by_order)

    def _select_date(self, dates_by_order: dict[bool, str]) -> str:
        """Select among the valid interpretations of a date, which are keyed by `day_first`."""
        if not dates_by_order:
            raise ValueError(_INVALID_DATE)
        if len(dates_by_order) == 1:
            self._observed_orders.update(dates_by_order)
        if self._day_first is not None:
            if self._day_first not in dates_by_order:
                raise DayOrderError(f"contradicts --{'day' if self._day_first else 'month'}-first")
            return dates_by_order[self._day_first]
        if len(distinct_dates := set(dates_by_order.values())) > 1:
            raise DayOrderError("could have the day or the month first; give --day-first or --month-first")
        return distinct_dates.pop()


def _normalize_month(match: re.Match[str]) -> str:
    return f"{match[1]}/{_MONTHS_BY_ABBREVIATION.get(match[2].lower(), match[2])}/"


def _parse_number(text: str, digit_count: int) -> str:
    """Parse a Unix timestamp, or a date written without separators."""
    if digit_count in (*_SECONDS_DIGITS, *_MILLISECONDS_DIGITS):
        # Twelve digits are as often 202603010930, the name of a Zettelkasten note, as milliseconds.
        if digit_count == 12 and text.startswith(("19", "20")):
            return _parse_text(text)
        seconds = float(text) / (1000 if digit_count in _MILLISECONDS_DIGITS else 1)
        return datetime.fromtimestamp(seconds, UTC).isoformat()
    if digit_count == _SERIAL_DATE_DIGITS:
        raise ValueError("is a serial date, whose epoch differs between spreadsheets; format it as a date")
    if digit_count in _COMPACT_DATE_DIGITS:
        return _parse_text(text)
    raise ValueError(_INVALID_DATE)


def _parse_text(text: str) -> str:
    """A parenthesized suffix is a time zone after a time with no offset, and otherwise a comment."""
    normalized = _OFFSET_PREFIX.sub("", text[:_MAX_DATE_CHARACTERS])
    if not (match := _PARENTHESIZED_SUFFIX.fullmatch(normalized)):
        return _parse_datetime(normalized).isoformat()
    parsed = _parse_datetime(match[1])
    if parsed.tzinfo or not _TIME.search(match[1]):
        return parsed.isoformat()
    with suppress(ValueError):
        zoned = _parse_datetime(f"{match[1]} {match[2]}")
        if zoned.replace(tzinfo=None) == parsed:
            return zoned.isoformat()
    raise ValueError("has an unknown time zone in parentheses; write an offset such as +01:00")


def _parse_datetime(text: str) -> datetime:
    try:
        # dateutil fills missing fields from `default`, so the results differ if `text` is incomplete.
        first, second = (
            parser.parse(text, default=default, tzinfos=_get_zone_offset) for default in _DISTINCT_DEFAULTS
        )
        if first == second:
            return first
    except KeyError:
        raise ValueError("has an ambiguous time zone name; write an offset such as +01:00") from None
    except ValueError, ArithmeticError:
        pass
    raise ValueError(_INVALID_DATE)


def _get_zone_offset(name: str | None, offset: int | None) -> int | None:
    """Return the UTC offset in seconds. Raises `KeyError` for a name that is not in `_ZONE_HOURS`."""
    return _ZONE_HOURS[name] * 3600 if name and offset is None else offset
