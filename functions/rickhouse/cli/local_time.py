"""The user's time zone: its name for requests, and dates formatted in it."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from rickhouse.domain.timestamps import is_date_only


def get_timezone_name() -> str:
    """Return the IANA name of the system's time zone or, if it has none, its current UTC offset."""
    setting = os.environ.get("TZ", "/etc/localtime").removeprefix(":")
    with suppress(KeyError, ValueError, OSError):
        path = str(Path(setting).resolve()) if setting.startswith("/") else setting
        return ZoneInfo(path.rpartition("zoneinfo/")[2].removeprefix("posix/")).key
    return f"{datetime.now(UTC).astimezone():%:z}"


def format_date(timestamp: datetime) -> str:
    return _to_local_time(timestamp).date().isoformat()


def format_time(timestamp: datetime) -> str:
    """Format the date and time with the zone's abbreviation, or only the date if it has no time."""
    if is_date_only(timestamp):
        return format_date(timestamp)
    return f"{_to_local_time(timestamp):%Y-%m-%d %H:%M %Z}"


def _to_local_time(timestamp: datetime) -> datetime:
    # A date without a time is the same day in every zone.
    if not is_date_only(timestamp):
        with suppress(OverflowError, ValueError, OSError):
            return timestamp.astimezone()
    return timestamp
