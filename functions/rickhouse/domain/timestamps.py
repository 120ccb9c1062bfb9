"""UTC timestamps, compared as integer microseconds, and the parsing of absolute and relative times."""

import re
import threading
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_UTC_OFFSET = re.compile(r"([+-])([01]\d|2[0-3])(?::?([0-5]\d))?")
_DURATION = re.compile(r"(\d{1,4}) ?([hdw])")
_DURATION_UNITS = {"h": "hours", "d": "days", "w": "weeks"}
_CALENDAR_PERIOD = re.compile(r"today|yesterday|(?:this|last) (?:week|month|year)")
_clock_lock = threading.Lock()
_last_timestamp = _EPOCH

# The first and the last microsecond of a period.
type Period = tuple[datetime, datetime]


def get_current_time() -> datetime:
    """Return a strictly increasing UTC time, so that entries written together keep their order."""
    global _last_timestamp
    with _clock_lock:
        _last_timestamp = max(datetime.now(UTC), _last_timestamp + _MICROSECOND)
        return _last_timestamp


def to_microseconds(timestamp: datetime) -> int:
    return (timestamp - _EPOCH) // _MICROSECOND


def convert_to_utc(timestamp: datetime) -> datetime:
    try:
        return timestamp.astimezone(UTC)
    except OverflowError:
        raise ValueError("must be within the years 1 to 9999 in UTC") from None


def is_date_only(timestamp: datetime) -> bool:
    """Return whether `timestamp` is exactly midnight UTC, which is how a date without a time is stored."""
    return not (timestamp - _EPOCH) % timedelta(days=1)


def parse_timezone(name: str | None) -> tzinfo:
    """Parse an IANA time zone name or a UTC offset. None is UTC."""
    if not name or name.upper() in ("UTC", "Z"):
        return UTC
    if offset := _UTC_OFFSET.fullmatch(name):
        sign, hours, minutes = offset.groups("0")
        return timezone(int(f"{sign}1") * timedelta(hours=int(hours), minutes=int(minutes)))
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise ValueError("must be an IANA name or an offset, such as Europe/Paris or -07:00") from None


def parse_time_bound(text: str, timezone_name: str | None = None, *, is_upper: bool = False) -> datetime:
    """Parse the bound of a read: a timestamp, a date, a duration before now, or a named period.

    A date or a period is its first microsecond in the time zone, or its last if `is_upper` is true.
    """
    zone, phrase = parse_timezone(timezone_name), " ".join(text.lower().split())
    if duration := _DURATION.fullmatch(phrase):
        return get_current_time() - timedelta(**{_DURATION_UNITS[duration[2]]: int(duration[1])})
    if _CALENDAR_PERIOD.fullmatch(phrase):
        return _resolve_calendar_period(phrase, zone)[is_upper]
    try:
        return parse_instant(text, end_of_day=is_upper, zone=zone)
    except ValueError as error:
        raise ValueError(f"{error}, or 24h, 7d, 2w, today, yesterday, last week or last month") from None


def _resolve_calendar_period(phrase: str, zone: tzinfo) -> Period:
    qualifier, unit = {"today": "this day", "yesterday": "last day"}.get(phrase, phrase).split()
    day = get_current_time().astimezone(zone).date()
    if qualifier == "last":
        day = _get_first_day(day, unit) - timedelta(days=1)
    return get_calendar_period(day, unit, zone)


def get_calendar_period(day: date, unit: str, zone: tzinfo) -> Period:
    """Return the "day", "week", "month" or "year" that contains `day`. A week starts on Monday."""
    first_day = _get_first_day(day, unit)
    max_length = timedelta(days={"day": 1, "week": 7, "month": 31, "year": 366}[unit])
    last_day = _get_first_day(first_day + max_length, unit) - timedelta(days=1)
    return _get_day_bound(first_day, zone, is_upper=False), _get_day_bound(last_day, zone, is_upper=True)


def _get_first_day(day: date, unit: str) -> date:
    day_number = {"day": 1, "week": day.isoweekday(), "month": day.day, "year": day.timetuple().tm_yday}[unit]
    return day - timedelta(days=day_number - 1)


def _get_day_bound(day: date, zone: tzinfo, *, is_upper: bool) -> datetime:
    # `fold` selects the second 23:59 where daylight saving time ends at midnight.
    return datetime.combine(day, time.max.replace(fold=1) if is_upper else time.min, zone)


def parse_instant(text: str, *, end_of_day: bool = False, zone: tzinfo = UTC) -> datetime:
    """Parse an ISO 8601 or RFC 2822 timestamp, assuming `zone` if it has no offset.

    A date without a time is the first microsecond of that day, or the last if `end_of_day` is true.
    """
    text = text.strip()
    with suppress(ValueError):
        return _get_day_bound(date.fromisoformat(text), zone, is_upper=end_of_day)
    for parse in (lambda iso: datetime.fromisoformat(iso.upper()), _parse_rfc_2822):
        with suppress(ValueError, OverflowError):
            timestamp: datetime = parse(text)
            return convert_to_utc(timestamp) if timestamp.tzinfo else timestamp.replace(tzinfo=zone)
    raise ValueError("must be an ISO 8601 date or time, such as 2026-03-01 or 2026-03-01T09:30:00Z")


def _parse_rfc_2822(text: str) -> datetime:
    from email.utils import parsedate_to_datetime

    return parsedate_to_datetime(text)
