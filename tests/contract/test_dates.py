"""Dates in queries, relative date filters, and time zones."""

from datetime import timedelta

import pytest

from rickhouse.domain.timestamps import get_current_time
from tests.support.profiles import assert_error


def import_dated_entries(project_client, **dates):
    project_client.import_entries(
        **{name: {"content": f"Entry {name}.", "created_at": date} for name, date in dates.items()}
    )


def get_time_before(**duration):
    return (get_current_time() - timedelta(**duration)).isoformat()


@pytest.mark.parametrize("output_mode", ["summary", "passages"])
def test_query_date_retrieves_entry_without_matching_words(project_client, output_mode):
    project_client.import_entries(
        trip={"content": "Visited the lighthouse.", "created_at": "2026-06-23T17:02:00Z"},
        article={"content": "Kiln glazes compared.", "metadata": {"published_at": "2025-02-03"}},
        **{
            f"other{index}": {"content": f"Meeting notes, part {index}.", "created_at": "2026-01-05"}
            for index in range(60)
        },
    )
    for query, expected in {"notes from June 2026": "trip", "notes of 3 February 2025": "article"}.items():
        names = project_client.search_names(query, ranking="hybrid", output_mode=output_mode, limit=3)
        assert names[0] == expected
    assert len(project_client.search_names("notes from June 2026", ranking="hybrid", limit=3)) == 3
    assert "trip" not in project_client.search_names("notes from June 2026", ranking="semantic", limit=3)


def test_relative_query_date_ranks_matching_entry_of_that_day_first(project_client):
    project_client.import_entries(
        old={"content": "Incident: the queue stalled.", "created_at": get_time_before(days=40)},
        recent={"content": "Incident: the disk filled up.", "created_at": get_time_before(days=1)},
        lunch={"content": "Lunch was soup.", "created_at": get_time_before(days=1)},
    )
    assert project_client.search_names("yesterday's incident", ranking="hybrid")[0] == "recent"
    assert project_client.search_names("yesterday's incident", ranking="hybrid", date_to="7d") == ["old"]


def test_filters_accept_relative_dates(project_client):
    import_dated_entries(project_client, old=get_time_before(days=70), recent=get_time_before(days=1))
    for bound in ("7d", "36h", "2w", "yesterday", "Last Week", "last month"):
        assert project_client.search_names(date_from=bound) == ["recent"]
    assert project_client.search_names(date_from="today") == []
    assert project_client.search_names(date_from="yesterday", date_to="yesterday") == ["recent"]
    assert project_client.store.history(project=project_client.name, since="1h").count == 2
    assert project_client.store.get(project_client.get_id("old"), as_of="today").version == 1


@pytest.mark.parametrize(
    ("timezone", "expected"),
    [
        (None, {"day", "early", "late"}),
        ("America/Los_Angeles", {"day", "late", "next_early"}),
        ("-07:00", {"day", "late", "next_early"}),
        ("Asia/Tokyo", {"day", "previous_late", "early"}),
    ],
)
def test_timezone_shifts_times_but_not_dates(project_client, timezone, expected):
    import_dated_entries(
        project_client,
        previous_day="2026-07-08",
        previous_late="2026-07-08T22:00:00Z",
        day="2026-07-09",
        early="2026-07-09T04:30:00Z",
        late="2026-07-09T22:00:00Z",
        next_day="2026-07-10",
        next_early="2026-07-10T04:30:00Z",
    )
    names = project_client.search_names(date_from="2026-07-09", date_to="2026-07-09", timezone=timezone)
    assert set(names) == expected
    names = project_client.search_names("9 July 2026", ranking="hybrid", timezone=timezone, limit=3)
    assert set(names) == expected


def test_extreme_dates_are_valid_bounds_in_any_timezone(project_client):
    import_dated_entries(project_client, day="2026-07-09")
    for timezone in ("Asia/Tokyo", "America/Los_Angeles"):
        names = project_client.search_names(date_from="0001-01-01", date_to="9999-12-31", timezone=timezone)
        assert names == ["day"]


def test_invalid_dates_and_timezones_are_rejected(project_client):
    with assert_error(message_contains='last week or last month (got "soon")'):
        project_client.search_names(date_from="soon")
    for timezone in ("Mars/Olympus", "America", "../UTC", "+24:00"):
        with assert_error(message_contains="timezone must be an IANA name or an offset"):
            project_client.search_names(timezone=timezone)
    with assert_error(message_contains="expires_at must be an ISO 8601"):
        project_client.store_entry("A note.", expires_at="7d")
