"""The subject check: whether two statements are about different things, so that both can be true.

A subject includes the note's title and headings, and qualifiers such as an environment or a date.
"""

from collections.abc import Iterable, Sequence
from itertools import pairwise, product

from rickhouse.text.statements import english
from rickhouse.text.statements.pair import StatementPair
from rickhouse.text.statements.quantities import is_same_date
from rickhouse.text.statements.statement import Statement
from rickhouse.text.statements.words import Word, get_terms, parse_words

# Statements that share this many terms identify their subject without a title.
_MIN_SPECIFIC_TERMS = 5
# Identically worded statements with up to this many terms take their subject from any heading.
_MAX_GENERIC_TERMS = 3
# In a phrase of up to this many words, the last can be a label: "Project Cobalt".
_MAX_LABELLED_WORDS = 3


def has_different_subjects(pair: StatementPair, *, compares_headings: bool = True) -> bool:
    """Without `compares_headings`, a heading can only supply an environment, a date or a missing word."""
    if not _differ_only_in_quantity_of_role(pair) and (
        _differ_in_names(pair) or _differ_in_subject_words(pair) or _differ_in_value_and_modifier(pair)
    ):
        return True
    # An announced change may name two environments or dates, and is often written in a note of its own.
    if pair.announces_change:
        return _changes_sibling(pair)
    return (
        _differ_in_environment(pair)
        or _differ_in_weekday_or_bound(pair)
        or _differ_in_observation_date(pair)
        or (compares_headings and (_have_sibling_headings(pair) or _depend_on_different_headings(pair)))
    )


def _find_absent_words(words: Iterable[Word], other: Statement) -> list[Word]:
    return [word for word in words if word.term and word.term not in other.terms_with_headings]


def _differ_only_in_quantity_of_role(pair: StatementPair) -> bool:
    """Example: "CI runs Python 3.11" and "CI runs Python 3.12", where the number is the value."""
    assignee = pair.left.role_assignee
    return bool(assignee) and assignee == pair.right.role_assignee and not any(pair.unique_words)


def _differ_in_names(pair: StatementPair) -> bool:
    """Example: "Noor's desk is on floor 2" and "Tomas's desk is on floor 5"."""
    names = [[word for word in side.subject if word.is_identifying] for side, _ in pair.sides]
    if not all(names):
        return False
    absent = [_find_absent_words(words, other) for words, (_, other) in zip(names, pair.sides, strict=True)]
    is_wholly_absent = [absent_words == words for absent_words, words in zip(absent, names, strict=True)]
    if pair.announces_change:
        return all(is_wholly_absent)
    return all(absent) or any(is_wholly_absent) or (any(absent) and pair.left.verb == pair.right.verb)


def _differ_in_subject_words(pair: StatementPair) -> bool:
    """Example: "The billing service listens on …" and "The search service listens on …"."""
    if pair.left.predicate == pair.right.predicate and not pair.left.role_assignee:
        return all(_find_absent_words(side.subject, other) for side, other in pair.sides)
    return any(
        all(
            phrase.start in side.subject_range and _find_absent_words(phrase.words, other)
            for phrase, (side, other) in zip(swap, pair.sides, strict=True)
        )
        for swap in pair.swaps
    )


def _differ_in_value_and_modifier(pair: StatementPair) -> bool:
    """Example: "Probation is 3 months for junior hires" and "Probation is 6 months for senior hires"."""
    # "Was raised to" replaces "was set to" without changing the subject.
    change_words = {*pair.left.change_words, *pair.right.change_words}
    swap_count = len(
        {left.start for left, right in pair.swaps if change_words.isdisjoint(left.words + right.words)}
    )
    return swap_count > 1 or bool(swap_count and (pair.differing_dimensions or pair.differs_in_negation))


def _changes_sibling(pair: StatementPair) -> bool:
    """Example: "The search service uses Redis" and "We moved the billing service from Redis to Valkey"."""
    return any(
        _find_kinds(side.words, other) & _find_kinds(other.subject, side)
        for side, other in pair.sides
        if side.change_words and not other.change_words
    )


def _differ_in_weekday_or_bound(pair: StatementPair) -> bool:
    """Examples: "closes at 6pm on Fridays" and "at 2pm on Saturdays"; "at least 4" and "at most 16"."""
    is_schedule = pair.left.verb.text in english.COPULAS and pair.right.verb.text in english.COPULAS
    qualifiers = {"comparison"} if is_schedule else {"comparison", "weekday"}
    return bool(pair.differing_dimensions & qualifiers and pair.differing_dimensions - qualifiers - {"date"})


def _differ_in_environment(pair: StatementPair) -> bool:
    left, right = (
        {english.ENVIRONMENT_BY_WORD.get(word.text) for word in (*side.words, *side.heading_words)} - {None}
        for side, _ in pair.sides
    )
    return bool(left and right) and left.isdisjoint(right)


def _differ_in_observation_date(pair: StatementPair) -> bool:
    """Whether each statement has its own date, and that date is not itself the value, as a deadline is."""
    left, right = (
        [word for word in (*side.words, *side.heading_words) if word.dimension == "date" or word.is_year]
        for side, _ in pair.sides
    )
    if not (left and right) or any(is_same_date(a.term, b.term) for a, b in product(left, right)):
        return False
    if all(word.is_year for word in (*left, *right)):
        # "Founded in 1990" contradicts "founded in 1991", so something else must differ too.
        number_count = sum(word.dimension is not None for word in pair.left.words)
        return pair.are_past and (all(pair.unique_words) or number_count > 1)
    return pair.are_past or pair.differing_dimensions - {"weekday"} != {"date"}


def _have_sibling_headings(pair: StatementPair) -> bool:
    """Whether a heading names one thing of a kind, and the other heading or subject names another.

    Example: "# Billing service" and "# Search service".
    """
    left_headings, right_headings = (
        set[str]().union(
            *(
                _find_kinds(parse_words(heading), other)
                for heading in (*side.headings[:1], *side.headings[-1:])
            )
        )
        for side, other in pair.sides
    )
    left_subject, right_subject = (_find_kinds(side.subject, other) for side, other in pair.sides)
    return bool(left_headings & (right_headings | right_subject) or right_headings & left_subject)


def _find_kinds(words: Sequence[Word], other: Statement) -> set[str]:
    """Return each pair of adjacent terms in which `other` lacks one, with `*` for that one: `* service`."""
    kinds = set()
    for first, second in pairwise(word.term for word in words if word.text != ":"):
        if first and second and first not in other.terms_with_headings:
            kinds.add(f"* {second}")
        if first and second and second not in other.terms_with_headings and len(words) <= _MAX_LABELLED_WORDS:
            kinds.add(f"{first} *")
    return kinds


def _depend_on_different_headings(pair: StatementPair) -> bool:
    """Whether the statements are too generic to name their subjects, and their headings name two.

    Example: "The battery lasts 12 hours" under "# Desk lamp", and "… 40 hours" under "# Head torch".
    """
    if pair.shares_name or not have_unrelated_headings(pair):
        return False
    if pair.left.headings[1:] == pair.right.headings[1:]:
        return len(pair.shared_terms) < _MIN_SPECIFIC_TERMS
    return len(pair.shared_terms) <= _MAX_GENERIC_TERMS and (not any(pair.unique_words) or bool(pair.swaps))


def have_unrelated_headings(pair: StatementPair) -> bool:
    """Whether each statement's innermost distinct heading names something that neither statement mentions."""
    for side, other in pair.sides:
        headings = [heading for heading in side.headings if heading not in other.headings]
        words = [
            word
            for word in parse_words(headings[-1] if headings else "")
            if word.text not in english.DOCUMENT_WORDS and word.dimension != "date"
        ]
        if not _find_absent_words(words, other) or not get_terms(words).isdisjoint(side.terms):
            return False
    return True


def has_absent_subject_word(pair: StatementPair) -> bool:
    return any(_find_absent_words(side.subject, other) for side, other in pair.sides)
