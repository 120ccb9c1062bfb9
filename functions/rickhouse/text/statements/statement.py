"""A shallow parse of a sentence: its subject, its headings, and the change that it announces."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, takewhile

from rickhouse.text.sentences import STRUCK_TEXT, Sentence, strip_markup
from rickhouse.text.statements import english
from rickhouse.text.statements.words import Word, find_verb_index, get_terms, parse_words

_CELL_SEPARATOR = re.compile(r"(?<!\\)\|")
# The number of words that may precede a role in its predicate, as in "is now responsible for".
_MAX_ROLE_DISTANCE = 3


@dataclass(frozen=True)
class Statement:
    """One assertion: a sentence, or a table cell that is rendered as a sentence."""

    text: str
    # The note's title, then the path of headings above the sentence.
    headings: tuple[str, ...] = ()

    @cached_property
    def words(self) -> tuple[Word, ...]:
        return parse_words(self.text)

    @cached_property
    def heading_words(self) -> tuple[Word, ...]:
        return tuple(word for heading in self.headings for word in parse_words(heading))

    @cached_property
    def terms(self) -> frozenset[str]:
        return get_terms(self.words)

    @cached_property
    def terms_with_headings(self) -> frozenset[str]:
        return self.terms | get_terms(self.heading_words)

    @cached_property
    def verb_index(self) -> int:
        return find_verb_index(self.words)

    @property
    def predicate(self) -> tuple[Word, ...]:
        return self.words[self.verb_index :]

    @property
    def verb(self) -> Word:
        return next(iter(self.predicate), Word("", ""))

    @cached_property
    def role_assignee(self) -> tuple[Word, ...]:
        """The person or team that has a role, as in "Priya owns billing". Empty for other statements."""
        role = self._find_words(english.ROLE)
        if not role or role.start > self.verb_index + _MAX_ROLE_DISTANCE:
            return ()
        clause = takewhile(lambda word: word.text != ",", reversed(self.words[: self.verb_index]))
        assignee = tuple(word for word in clause if word.term)[::-1]
        return assignee if all(word.is_name for word in assignee) or assignee[-1].text == "team" else ()

    @cached_property
    def subject_range(self) -> range:
        """The indexes of the words that say what the statement is about.

        For a role, the assignee is the value, so "Marco took over billing from Priya" is about billing.
        """
        if not self.role_assignee:
            return range(self.verb_index)
        start, old_value = self._find_words(english.ROLE).stop, self._find_phrase(english.OLD_VALUE)
        if not old_value:
            return range(start, len(self.words))
        if old_value.start <= start + 1:
            return range(old_value.stop, len(self.words))
        return range(start, old_value.start - 1)

    @property
    def subject(self) -> tuple[Word, ...]:
        return self._get_words(self.subject_range)

    @cached_property
    def change_words(self) -> tuple[Word, ...]:
        """The words that announce a change, such as "no longer" or "moved". Empty if there is none."""
        return self._get_words(self._find_words(english.CHANGE))

    @cached_property
    def transition(self) -> tuple[frozenset[str], frozenset[str]]:
        """The terms of the old and the new value, as in "moved from X to Y". Either can be empty."""
        if not self.change_words:
            return frozenset(), frozenset()
        old = get_terms(self._get_words(self._find_phrase(english.OLD_VALUE)))
        new = get_terms(self.role_assignee or self._get_words(self._find_phrase(english.NEW_VALUE)))
        return old - new, new - old

    @property
    def is_addition(self) -> bool:
        return bool(self._find_words(english.ADDITION))

    def has_unique_qualifier(self, other: Statement) -> bool:
        """Whether it has a phrase such as "in winter" or "for 5 users" that `other` has no counterpart of."""
        known = other.terms_with_headings | {word.dimension for word in other.words}
        words = (word for word in self.words if word.text not in english.DETERMINERS)
        return any(
            first.text in english.QUALIFIER_WORDS
            and second.term
            and (second.dimension or second.term) not in known
            for first, second in pairwise(words)
        )

    @cached_property
    def is_negated(self) -> bool:
        return any(word.text in english.NEGATIONS for word in self.words)

    def _get_words(self, indexes: range) -> tuple[Word, ...]:
        return self.words[indexes.start : indexes.stop]

    @cached_property
    def _joined_words(self) -> str:
        return join_words(self.words)

    def _find_words(self, pattern: re.Pattern[str]) -> range:
        """Return the indexes of the first words that match `pattern`, or an empty range."""
        if not (match := pattern.search(text := self._joined_words)):
            return range(0)
        return range(text.count(" ", 0, match.start()), text.count(" ", 0, match.end()) + 1)

    def _find_phrase(self, introduction: re.Pattern[str]) -> range:
        """Return the indexes of the noun phrase that follows `introduction`, or an empty range."""
        if not (indexes := self._find_words(introduction)):
            return indexes
        phrase = takewhile(
            lambda word: word.term or word.text in english.DETERMINERS, self.words[indexes.stop :]
        )
        return range(indexes.stop, indexes.stop + len(list(phrase)))


def join_words(words: Sequence[Word]) -> str:
    """Return the text that the patterns in `english` match: it has one space between each two words."""
    return " ".join(word.text.replace(" ", "_") for word in words)


def build_statements(sentence: Sentence, title: str) -> list[Statement]:
    """Return the statements in `sentence`. A table row has one for each cell after the first."""
    headings = tuple(dict.fromkeys(filter(None, map(strip_markup, (title, *sentence.heading_path)))))
    # Struck-out text is no longer asserted.
    text = STRUCK_TEXT.sub("", sentence.text)
    if not sentence.table_header:
        return [Statement(strip_markup(text), headings)]
    columns = map(_split_cells, (sentence.table_header, text))
    (key_name, key), *cells = zip(*columns, strict=False)
    return [
        Statement(f"The {name.lower()} of the {key} {key_name.lower()} is {value}.", headings)
        for name, value in cells
        if value
    ] or [Statement("", headings)]


def _split_cells(row: str) -> list[str]:
    return [strip_markup(cell) for cell in _CELL_SEPARATOR.split(row.strip().removeprefix("|"))]
