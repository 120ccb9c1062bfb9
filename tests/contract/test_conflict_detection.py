"""Which pairs of statements reach the review queue, with the real models."""

import pytest

PLANS = "# Plans\n\n| Plan | Seats | Storage |\n|---|---|---|\n| Solo | 1 | 5 GB |\n| Team | 20 | 100 GB |\n"
CHANGES = [
    ("Priya owns the payments service.", "Marco took over payments from Priya."),
    ("The Lark API runs on Heroku.", "We moved the Lark API from Heroku to Render."),
    ("The kiosk client supports Windows 8.", "The kiosk client no longer supports Windows 8."),
    ("The billing dashboard is called Abacus.", "The billing dashboard was renamed to Tally."),
    (PLANS, "The Team plan has 50 seats."),
]
COMPATIBLE_FACTS = [
    ("The billing service listens on port 8081.", "The search service listens on port 8082."),
    ("The staging database has 2 replicas.", "The production database has 5 replicas."),
    ("The export limit is 10,000 rows.", "The export limit is 10000 rows."),
    ("The upload timeout is 120 seconds.", "The upload timeout is 2 minutes."),
    ("On 3 March the nightly import took 42 minutes.", "On 10 March the nightly import took 55 minutes."),
    ("# Desk lamp\n\nThe battery lasts 12 hours.", "# Head torch\n\nThe battery lasts 40 hours."),
    ("Marco owns the payments service.", "Marco took over payments from Priya."),
    (PLANS, "The Team plan has 20 seats."),
]


def list_conflicts(project_client, pairs):
    """Import `pairs`, and return the name pairs of the queued conflicts."""
    for side, texts in zip(("old", "new"), zip(*pairs, strict=True), strict=True):
        project_client.import_entries(**{f"{side}{index}": text for index, text in enumerate(texts)})
    return {names for names, pair in project_client.list_candidates().items() if pair["kind"] == "conflict"}


def test_stated_changes_are_queued(project_client):
    expected = {(f"new{index}", f"old{index}") for index in range(len(CHANGES))}
    assert list_conflicts(project_client, CHANGES) == expected


def test_similar_compatible_facts_are_not_queued(project_client):
    assert list_conflicts(project_client, COMPATIBLE_FACTS) == set()


@pytest.mark.parametrize(
    ("template", "expected"),
    [("Mina is a citizen of {}.", None), ("Mina's country of birth is {}.", "supersedes")],
)
def test_archiving_is_suggested_only_if_values_are_exclusive(project_client, template, expected):
    for country in ("Peru", "Chile"):
        project_client.store_entry(template.format(country))
    [pair] = project_client.list_candidates().values()
    assert pair["suggested_action"] == expected


@pytest.mark.parametrize("condition", ["for 5 users", "with support"])
def test_added_condition_has_no_suggestion(project_client, condition):
    for text in ("The plan costs $10 per month.", f"The plan costs $15 per month {condition}."):
        project_client.store_entry(text)
    assert {pair["suggested_action"] for pair in project_client.list_candidates().values()} == {None}


def test_facts_about_different_things_are_not_duplicates(project_client):
    project_client.import_entries(
        a="The read timeout is 9 seconds.",
        b="The write timeout is 9 seconds.",
        c="PR #412 was merged.",
        d="PR #415 was merged.",
    )
    assert project_client.list_candidates() == {}
