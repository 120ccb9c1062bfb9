"""Quantity parsing, the subject check and value comparison."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rickhouse.domain.entry import Entry
from rickhouse.operations.dedup.conflict_candidates import build_statement_pair
from rickhouse.text.sentences import split_sentences
from rickhouse.text.statements.quantities import find_quantities
from rickhouse.text.statements.subjects import has_different_subjects
from rickhouse.text.statements.values import are_mutually_exclusive, compare_values

PLANS = "# Plans\n\n| Plan | Seats | Storage |\n|---|---|---|\n| Team | 20 | 100 GB |"


def parse_values(text):
    return [(quantity.dimension, quantity.value) for quantity in find_quantities(text)]


def build_pairs(left, right):
    """Pair the last sentences of two texts, in both orders."""
    sides = [
        (Entry.model_construct(content=text, metadata={}), split_sentences(text)[-1])
        for text in (left, right)
    ]
    return [build_statement_pair(*first, *second) for first, second in (sides, sides[::-1])]


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("10,000", "10000"),
        ("10k", "ten thousand"),
        ("120 seconds", "2 minutes"),
        ("half an hour", "30min"),
        ("a ten-second wait", "10 s"),
        ("5-8 minutes", "five to eight minutes"),
        ("1024 MB", "1 GB"),
        ("365 days", "one year"),
        ("nightly", "24 hours"),
        ("$1.5k", "1,500 dollars"),
        ("95%", "ninety-five percent"),
        ("0,5 kg", "500 g"),
        ("0.5 mL", "500 µL"),
        ("3:40pm", "15:40"),
        ("noon", "12 p.m."),
        ("Tuesdays", "tuesday"),
        ("2026-03-01", "1st of March, 2026"),
        ("3rd", "third"),
        ("≥ 3", "at least 3"),
        ("90 minutes", "1 hour 30 minutes"),
        ("1h30m", "an hour and a half"),
        ("5m", "300s"),
        ("2M", "2 million"),
        ("10 000", "10000"),
        ("two hundred and fifty", "250"),
    ],
)
def test_equal_quantities_have_equal_values(left, right):
    assert parse_values(left) == parse_values(right) != []


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("3.1", "3.10"),
        ("-20", "20"),
        ("8 am", "8 pm"),
        ("12 am", "12 pm"),
        ("5 MB", "5 GB"),
        ("1.000", "1,000"),
        ("$5", "€5"),
        ("100 Mb", "100 MB"),
        (f"${10**30}", f"${10**30 + 1}"),
    ],
)
def test_different_quantities_have_different_values(left, right):
    assert parse_values(left) != parse_values(right)


@pytest.mark.parametrize("text", ["db-01", "k8s", "#12", "one of them", "it may fail", "a dog"])
def test_identifiers_and_common_words_are_not_quantities(text):
    assert parse_values(text) == []


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("Noor's desk is on floor 2.", "Tomas's desk is on floor 5."),
        ("The billing service listens on port 8081.", "The search service listens on port 8082."),
        ("The staging database has 2 replicas.", "The production database has 5 replicas."),
        ("In staging, we keep 2 replicas.", "Production runs with 5 replicas."),
        ("Room 4 seats 10 people.", "Room 5 seats 12 people."),
        ("Version 2 requires Python 3.9.", "Version 3 requires Python 3.12."),
        ("Colin is a citizen of Peru.", "Timo is a citizen of Peru."),
        ("The proxy has a connect timeout of 5 seconds.", "The proxy has a read timeout of 60 seconds."),
        ("On 3 March the import took 42 minutes.", "On 10 March the import took 55 minutes."),
        ("Revenue was $4,000 in 2024.", "Revenue was $5,000 in 2025."),
        ("Priya owns the payments service.", "Marco owns the search service."),
        ("# Billing service\n\nThe timeout is 30 seconds.", "# Search service\n\nThe timeout is 5 seconds."),
        ("# Billing service\n\nThe timeout is 30 seconds.", "The search service timeout is 5 seconds."),
        ("# Desk lamp\n\nThe battery lasts 12 hours.", "# Head torch\n\nThe battery lasts 40 hours."),
        ("# Ops\n\n## Kafka\n\nRetention is 7 days.", "# Platform\n\n## Loki\n\nRetention is 30 days."),
        ("Kafka:\n- Retention is 7 days.", "Loki:\n- Retention is 30 days."),
        ("**Android**\n\nThe release cycle is 14 days.", "**iOS**\n\nThe release cycle is 21 days."),
        ("- Lisbon office\n  - The limit is 5 guests.", "- Oslo office\n  - The limit is 9 guests."),
        ("The Monday class starts at 9am.", "The Tuesday class starts at 11am."),
        ("The shop closes at 6pm on Fridays.", "The shop closes at 2pm on Saturdays."),
        ("On Monday we had 4 incidents.", "On Tuesday we had 7 incidents."),
        ("A tour takes at least 4 people.", "A tour takes at most 16 people."),
        ("The search service uses Redis.", "We moved the billing service from Redis to Valkey."),
        ("Node 1 runs Python 3.11.", "Node 2 runs Python 3.12."),
        (PLANS, "The Solo plan has 1 seat."),
    ],
)
def test_different_subjects_are_detected(left, right):
    assert all(map(has_different_subjects, build_pairs(left, right)))


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ("The limit is 10,000 rows.", "The limit is 10000 rows.", "compatible"),
        ("The timeout is 120 seconds.", "The timeout is 2 minutes.", "compatible"),
        ("Marco owns payments.", "Marco took over payments from Priya.", "compatible"),
        ("Mina speaks Catalan.", "Mina speaks Danish.", "compatible"),
        ("The backup runs at 02:00.", "The backup also runs at 14:00.", "compatible"),
        ("The backup runs at 2am.", "The backup now also runs at 2pm.", "compatible"),
        ("The seat price was set to $12.", "The seat price was raised to $15.", "undecided"),
        ("The timeout is 120 seconds.", "The timeout is 3 minutes.", "quantity"),
        ("Alert when free disk is < 10 GB.", "Alert when free disk is > 10 GB.", "quantity"),
        ("The launch is on 3 March.", "The launch is on 10 March.", "quantity"),
        ("The firm was founded in 1990.", "The firm was founded in 1991.", "quantity"),
        ("# Runbook\n\nDeploys start at 9:00.", "# Onboarding\n\nDeploys start at 11:00.", "quantity"),
        ("上传限制是30兆。", "上传限制是60兆。", "quantity"),
        (PLANS, PLANS.replace("100 GB", "1 TB"), "quantity"),
        ("The timeout is ~~30~~ 60 seconds.", "The timeout is 60 seconds.", "compatible"),
        ("Production runs PostgreSQL 15.", "Production runs PostgreSQL 17.", "quantity"),
        ("Ingrid is on the rota.", "Ingrid is no longer on the rota.", "negation"),
        ("Dogs aren't allowed inside.", "Dogs are allowed inside.", "negation"),
        ("Priya owns the payments service.", "Marco took over payments from Priya.", "transition"),
        ("The Lark API runs on Heroku.", "We moved the Lark API from Heroku to Render.", "transition"),
        ("Priya owns the payments service.", "Marco owns the payments service.", "name"),
        ("The session cache runs on Redis.", "The session cache runs on Memcached.", "name"),
        ("Deploys are forbidden on Fridays.", "Anyone may deploy on Fridays.", "undecided"),
    ],
)
def test_values_of_one_subject_are_compared(left, right, expected):
    pairs = build_pairs(left, right)
    assert [(has_different_subjects(pair), compare_values(pair)) for pair in pairs] == [(False, expected)] * 2


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ("The service listens on port 80.", "The service listens on port 8080.", True),
        ("The capital of Peru is Lima.", "The capital of Peru is Cusco.", True),
        ("The standup is on Monday.", "The standup is on Tuesday.", True),
        ("Priya owns billing.", "Marco owns billing.", True),
        ("The cache runs on Redis.", "The cache now runs on Memcached.", True),
        ("The cache runs on Redis.", "The cache runs on Memcached.", False),
        ("Mina speaks Catalan.", "Mina speaks Danish.", False),
        ("Mina speaks Catalan.", "Mina now speaks Danish.", False),
        ("Mina is a citizen of Peru.", "Mina is a citizen of Chile.", False),
        ("The client works with Python 3.12.", "The client works with Python 3.13.", False),
        ("The import failed after 12 minutes.", "The import failed after 47 minutes.", False),
        ("The job has failed after 20 minutes.", "The job has failed after 55 minutes.", False),
        ("Dana founded the mobile team.", "Omar took over the mobile team from Dana.", False),
        ("Sam uses Slack.", "The sales team no longer uses Slack.", False),
        ("The sample rate is 50%.", "The sample rate is 0.5.", False),
        ("The deadline is 2027-03-04.", "The deadline is 03/04/2027.", False),
        ("The gym opens on Saturdays.", "The gym opens on Sundays.", False),
    ],
)
def test_exclusivity_follows_from_sentence_form(left, right, expected):
    assert list(map(are_mutually_exclusive, build_pairs(left, right))) == [expected] * 2


TOKENS = (
    "the is owns took over from to not , : 's 5 1,5 May 3rd - $ | --- \n # Priya team a half 9:00 k ٣ ſ İ"
)
TEXTS = st.lists(st.sampled_from(TOKENS.split(" ")) | st.text(max_size=3), max_size=14).map(" ".join)


@given(TEXTS.filter(split_sentences), TEXTS.filter(split_sentences))
def test_any_text_can_be_compared_and_agrees_with_itself(left, right):
    for pair in build_pairs(left, right):
        assert {type(has_different_subjects(pair)), type(are_mutually_exclusive(pair))} == {bool}
        assert compare_values(pair)
    assert compare_values(build_pairs(left, left)[0]) == "compatible"
