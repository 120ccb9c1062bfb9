"""How the review view shows the judge's backlog."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.slow


def test_review_view_shows_truncated_backlog_and_time_estimate(page, store):
    status = store.status().to_dict() | {"truncated_counts": ["judge.waiting"]}
    status["judge"] |= {"waiting": 250_000, "estimated_seconds": 3 * 3600}
    page.route("**/status", lambda route: route.fulfill(json=status))
    page.goto("/#/review")
    expected_text = "at least 250,000 changes still to process, which takes about 3 hours."
    expect(page.get_by_text(expected_text)).to_be_visible()
