"""Time zones in parentheses after a date."""

import pytest

from rickhouse.importing.dates import DateParser


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("March 14, 2026 9:30 AM (GMT+1)", "09:30:00+01:00"),
        ("March 14, 2026 9 PM (GMT+5:30)", "21:00:00+05:30"),
        ("14/03/2026 09:30 (UTC-08:00)", "09:30:00-08:00"),
        ("2026-03-14 09:30(UTC +1)", "09:30:00+01:00"),
        ("2026-03-14 09:30 UTC +1", "09:30:00+01:00"),
        ("2026-03-14T09:30:00 (+0100)", "09:30:00+01:00"),
        ("2026-03-14 09:30 (EST)", "09:30:00-05:00"),
        ("2026-03-14 09:30 (UTC)", "09:30:00+00:00"),
        ("Sat, 14 Mar 2026 09:30:00 +0530 (IST)", "09:30:00+05:30"),
        ("2026-03-14 09:30 (Saturday)", "09:30:00"),
        ("March 14, 2026 (edited)", "00:00:00"),
    ],
)
def test_parenthesized_zone_applies_to_time_without_offset(text, expected):
    assert DateParser().parse_date(text) == f"2026-03-14T{expected}"


@pytest.mark.parametrize("zone", ["IST", "Europe/Berlin", "Central European Time", "30s"])
def test_unknown_parenthesized_zone_is_rejected(zone):
    with pytest.raises(ValueError, match="write an offset"):
        DateParser().parse_date(f"2026-03-14 09:30 ({zone})")
