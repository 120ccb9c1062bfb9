"""Value comparison: whether two statements about one subject agree or differ, where their words decide it."""

from collections.abc import Sequence
from itertools import islice
from typing import Literal

from rapidfuzz.distance import OSA, Postfix, Prefix

from rickhouse.text.statements import english
from rickhouse.text.statements.pair import StatementPair
from rickhouse.text.statements.statement import Statement, join_words
from rickhouse.text.statements.subjects import has_absent_subject_word, have_unrelated_headings
from rickhouse.text.statements.words import Word, get_terms, parse_words

# What differs between the statements. With `compatible`, both can be true. `undecided` needs a model.
type ValueComparison = Literal["compatible", "transition", "quantity", "negation", "name", "undecided"]

_MAX_SLOT_WORDS = 3
# The number of words at the start of a predicate in which to look for its verb, as in "is a member".
_MAX_VERB_WORDS = 3


def compare_values(pair: StatementPair) -> ValueComparison:
    if not pair.differs_in_negation:
        if comparison := _compare_transitions(pair):
            return comparison
        if pair.left.is_addition != pair.right.is_addition:
            return "compatible"
    change_words = {*pair.left.change_words, *pair.right.change_words}
    if all(change_words.issuperset(words) for words in pair.unique_words):
        if pair.differing_dimensions and not pair.differs_in_negation:
            return "quantity"
        if pair.differs_in_negation and pair.left.terms == pair.right.terms:
            return "negation"
        if _get_labels(pair.left) == _get_labels(pair.right):
            return "compatible"
    if pair.differs_in_negation:
        return "undecided"
    if pair.swaps and not pair.announces_change and _is_additive(pair.left) and _is_additive(pair.right):
        return "compatible"
    return "name" if _replaces_one_value(pair) else "undecided"


def are_mutually_exclusive(pair: StatementPair) -> bool:
    """Whether the form of two conflicting statements shows that one must be false.

    "Runs on Heroku" and "runs on Fly" may be a change, or two facts that are both true.
    """
    if compare_values(pair) == "transition":
        return True
    if has_absent_subject_word(pair) or bool(pair.left.role_assignee) != bool(pair.right.role_assignee):
        return False
    # "Now speaks Danish" adds a language, unless it names the one that it replaces.
    if pair.announces_change and (
        pair.differs_in_negation or not all(_is_additive(side) for side, _ in pair.sides)
    ):
        return True
    # Two sections can each have their own value, and two past events their own measurement.
    are_events = all(map(_reports_event, (pair.left, pair.right)))
    if are_events or (have_unrelated_headings(pair) and not pair.shares_name):
        return False
    if pair.differs_in_negation:
        return True
    return all(side.role_assignee or _has_single_value(side, pair) for side, _ in pair.sides)


def _reports_event(statement: Statement) -> bool:
    """Whether the verb is in the past or perfect tense, and is not a form of "be"."""
    verbs = (word for word in statement.predicate if word.text not in ("has", "have"))
    return any(verb.is_past_form and verb.text not in english.COPULAS for verb in islice(verbs, 1))


def adds_condition(pair: StatementPair) -> bool:
    """Whether the left statement restricts the right one: "for 5 users", or words after its value."""
    left, right = pair.left, pair.right
    has_suffix = bool(pair.differing_dimensions) and left.words[-1] in pair.unique_words[0]
    return (has_suffix and not pair.unique_words[1]) or (
        left.has_unique_qualifier(right) and not right.has_unique_qualifier(left)
    )


def _has_single_value(statement: Statement, pair: StatementPair) -> bool:
    """Whether the value that differs is a measurement, or completes "the … is"."""
    words = statement.words
    values = [
        (index, word)
        for index, word in enumerate(words)
        if word.term and word.term not in pair.shared_terms and index > statement.verb_index
    ]
    for index, word in values:
        # A number after a name is a version or a label, and an event can recur on several days.
        is_label = word.dimension == "number" and words[index - 1].is_name
        if word.dimension in pair.differing_dimensions - {"version", "weekday", "date"} and not is_label:
            return True
    is_definite = statement.verb.text == ":" or any(
        word.text in english.DEFINITE_DETERMINERS for word in statement.subject
    )
    if not (values and is_definite and statement.verb.text in english.COPULAS):
        return False
    index, value = values[0]
    gap = words[statement.verb_index + 1 : index]
    if value.dimension:
        return value.dimension in pair.differing_dimensions and not any(
            word.term and not word.is_name for word in gap
        )
    return (
        value.is_name
        and not any(word.dimension for word in words[index:])
        and all(word.text in english.DETERMINERS for word in gap)
    )


def _get_labels(statement: Statement) -> list[str]:
    return [word.term or word.text for word in statement.words]


def _compare_transitions(pair: StatementPair) -> ValueComparison | None:
    """Compare "moved from X to Y" with a statement that has X, or has Y."""
    for side, other in pair.sides:
        old, new = side.transition
        if not new:
            continue
        if new <= other.terms:
            if (old or side.role_assignee) and old.isdisjoint(other.terms):
                return "compatible"
        elif old and old <= other.terms:
            topic = side.terms - old - new - get_terms(side.change_words)
            # Taking over a role replaces only a statement about who has the role.
            is_same_kind = bool(other.role_assignee) or not side.role_assignee
            if is_same_kind and len(topic & other.terms_with_headings) > len(topic) / 2:
                return "transition"
    return None


def _is_additive(statement: Statement) -> bool:
    """Whether the predicate adds to a list, as "speaks Danish" does."""
    has_additive_verb = not english.ADDITIVE_STEMS.isdisjoint(
        get_terms(statement.predicate[:_MAX_VERB_WORDS])
    )
    return has_additive_verb and not english.DEFINITE_SLOT.search(join_words(statement.predicate))


def _replaces_one_value(pair: StatementPair) -> bool:
    """Whether the statements are equal but for one span outside the subject: a name, or "the city of …"."""
    left, right = _get_labels(pair.left), _get_labels(pair.right)
    start = Prefix.similarity(left, right)
    suffix_length = Postfix.similarity(left[start:], right[start:])
    spans = [side.words[start : len(side.words) - suffix_length] for side, _ in pair.sides]
    is_outside_subject = all(
        start not in side.subject_range and (side.role_assignee or start > side.verb_index)
        for side, _ in pair.sides
    )
    if not (is_outside_subject and pair.shared_terms and all(map(get_terms, spans))):
        return False
    if english.DEFINITE_SLOT.fullmatch(join_words(pair.left.words[:start][-3:])):
        return all(_is_name(span) or len(get_terms(span)) <= _MAX_SLOT_WORDS for span in spans)
    return all(map(_is_name, spans))


def _is_name(words: Sequence[Word]) -> bool:
    """Whether `words` are one name, which may contain function words: "the Bank of England"."""
    starts_name = bool(words[0].term) or words[0].text == "the"
    return starts_name and all(word.is_name or word.dimension for word in words if word.term)


def is_cosmetic_edit(before: str, after: str, opposing: str) -> bool:
    """Whether an edit changed only markup, case, punctuation, or a typo in a word that `opposing` also has.

    A word that the conflicting sentence `opposing` lacks may be the disputed value, as in http and https.
    """
    old_words, new_words = parse_words(before), parse_words(after)
    shared_words = {word.text for word in parse_words(opposing) if not (word.dimension or word.is_name)}
    return len(old_words) == len(new_words) and all(
        (old.term or old.text) == (new.term or new.text)
        or (new.text in shared_words and OSA.distance(old.text, new.text) == 1)
        for old, new in zip(old_words, new_words, strict=True)
    )
