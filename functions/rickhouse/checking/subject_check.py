"""The subject check for files, which relies on titles less than that of a store.

Every file has a title, and a short fact is often repeated under unrelated ones, such as "Onboarding" and
"Security". A store would take those for two subjects.
"""

from collections.abc import Collection
from itertools import product

from rickhouse.text.statements import english
from rickhouse.text.statements.pair import StatementPair
from rickhouse.text.statements.statement import Statement
from rickhouse.text.statements.subjects import has_different_subjects
from rickhouse.text.statements.words import get_terms, parse_words


def has_different_page_subjects(replaced_texts: Collection[str], pair: StatementPair) -> bool:
    """`replaced_texts` are the statements that a change removed. A page that has one agreed before it."""
    compares_headings = _has_parallel_headings(pair) or (
        pair.right.text not in replaced_texts and any(_has_implicit_subject(side) for side, _ in pair.sides)
    )
    return has_different_subjects(pair, compares_headings=compares_headings)


def _has_parallel_headings(pair: StatementPair) -> bool:
    """Whether two headings differ in one term and share the rest, as "Billing API" and "Search API" do."""
    left_headings, right_headings = (
        [get_terms(parse_words(heading)) for heading in side.headings] for side, _ in pair.sides
    )
    return any(
        len(left - right) == len(right - left) == 1 and left & right
        for left, right in product(left_headings, right_headings)
    )


def _has_implicit_subject(statement: Statement) -> bool:
    """Whether only a heading can identify the subject, as in "The battery lasts …" or "Port: 8080"."""
    term_count = len(get_terms(statement.subject))
    if term_count != 1:
        return term_count == 0
    return statement.verb.text == ":" or statement.words[0].text in ("the", *english.BACK_REFERENCES)
