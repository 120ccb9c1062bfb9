"""Recognition of date expressions in queries, and the calendar periods that they name."""

from datetime import UTC, datetime, timedelta

import pytest

from rickhouse.domain import timestamps
from rickhouse.domain.index_queries import MAX_TIMESTAMP
from rickhouse.operations.search import query_dates

# A Wednesday.
NOW = datetime(2027, 1, 6, 3, tzinfo=UTC)


@pytest.fixture(autouse=True)
def _freeze_time(monkeypatch):
    for module in (timestamps, query_dates):
        monkeypatch.setattr(module, "get_current_time", lambda: NOW)


def format_bound(microseconds):
    if abs(microseconds) == MAX_TIMESTAMP:
        return ""
    return f"{datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=microseconds):%Y-%m-%d}"


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("notes from June 2026", "2026-06-01..2026-06-30"),
        ("what did I do on 3 April 2026?", "2026-04-03..2026-04-03"),
        ("April 3rd, 2026", "2026-04-03..2026-04-03"),
        ("the 3rd of may", "2026-05-03..2026-05-03"),
        ("standup 2026-04-03.", "2026-04-03..2026-04-03"),
        ("what shipped in march", "2026-03-01..2026-03-31"),
        ("may 2026 invoices", "2026-05-01..2026-05-31"),
        ("outage on 29 February", "2024-02-29..2024-02-29"),
        ("yesterday's incident", "2027-01-05..2027-01-05"),
        ("last week's releases", "2026-12-28..2027-01-03"),
        ("decisions last month", "2026-12-01..2026-12-31"),
        ("3 days ago", "2027-01-03..2027-01-03"),
        ("in the past 2 weeks", "2026-12-23..2027-01-06"),
        ("since June 2026", "2026-06-01.."),
        ("before June 2026", "..2026-05-31"),
        ("between 3 April and 9 April", "2026-04-03..2026-04-09"),
    ],
)
def test_date_expression_is_recognized(query, expected):
    created, _ = query_dates.extract_date_ranges(query, None)
    assert f"{format_bound(created.low)}..{format_bound(created.high)}" == expected


@pytest.mark.parametrize(
    "query",
    [
        "port 2026",
        "upgrade to 3.4.2026",
        "version 2026.04.03",
        "CVE-2026-04-03",
        "api/2026-04-03/users",
        "10.0.3.4:8080",
        "ttl 7d",
        "May I restart it?",
        "step 3 may fail",
        "log in may fail",
        "may 2048 bits suffice",
        "the long march",
        "message from Jan",
        "what did April say",
        "31 February 2026",
        "2026-13-45",
    ],
)
def test_other_text_is_not_a_date(query):
    assert query_dates.extract_date_ranges(query, None) == []


def test_named_day_follows_timezone():
    start = timestamps.parse_time_bound("today", "America/Los_Angeles")
    assert start.isoformat() == "2027-01-05T00:00:00-08:00"
