"""Aligning two statements: the words that only one has, and the phrases that replace each other."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, product
from typing import NamedTuple

from rickhouse.text.statements.quantities import Dimension, is_same_date
from rickhouse.text.statements.statement import Statement
from rickhouse.text.statements.words import Word

_MAX_MODIFIER_WORDS = 2


class Phrase(NamedTuple):
    """Consecutive words that the other statement lacks, with their index and their neighbours."""

    words: tuple[Word, ...]
    start: int
    previous: str
    following: str


@dataclass(frozen=True)
class StatementPair:
    left: Statement
    right: Statement

    @property
    def sides(self) -> tuple[tuple[Statement, Statement], ...]:
        """Each statement with the other, so that a rule can be applied in both directions."""
        return (self.left, self.right), (self.right, self.left)

    @property
    def announces_change(self) -> bool:
        return bool(self.left.change_words or self.right.change_words)

    @property
    def differs_in_negation(self) -> bool:
        return self.left.is_negated != self.right.is_negated

    @property
    def are_past(self) -> bool:
        return self.left.verb.is_past_form and self.right.verb.is_past_form

    @property
    def shares_name(self) -> bool:
        """Whether both statements have one name. A first word or a single letter does not count."""
        words = (*self.left.words[1:], *self.right.words[1:])
        return any(word.is_name and len(word.text) > 1 and word.term in self.shared_terms for word in words)

    @cached_property
    def shared_terms(self) -> frozenset[str]:
        return self.left.terms & self.right.terms

    @cached_property
    def unique_words(self) -> tuple[list[Word], ...]:
        """For each side, the content words that the other side lacks, other than quantities."""
        return tuple([word for word in side.words if _is_unique(word, other)] for side, other in self.sides)

    @cached_property
    def differing_dimensions(self) -> set[Dimension]:
        """The dimensions in which each side has a quantity that the other side lacks."""
        left, right = (
            {word.dimension for word in side.words if word.dimension and not _has_quantity(other, word)}
            for side, other in self.sides
        )
        return left & right

    @cached_property
    def swaps(self) -> list[tuple[Phrase, Phrase]]:
        """The phrases that replace each other, if the statements are otherwise worded alike."""
        phrases = (_iter_unique_phrases(side, other) for side, other in self.sides)
        swaps = [(left, right) for left, right in product(*phrases) if self._is_same_position(left, right)]
        swapped_words = {word for swap in swaps for phrase in swap for word in phrase.words}
        # In reworded statements, phrases at the same position are as likely to be synonyms.
        is_parallel = min(len(set(words) - swapped_words) for words in self.unique_words) <= 1
        return swaps if is_parallel else []

    @cached_property
    def texts(self) -> tuple[str, str]:
        """The texts for a model, with equal quantities spelled alike: it cannot convert units."""
        spellings = {word.term: word.text for word in self.left.words if word.dimension}
        replacements = {
            word.text: spellings[word.term] for word in self.right.words if word.term in spellings
        }
        return self.left.text, _replace_words(self.right.text, replacements)

    @cached_property
    def texts_with_equal_values(self) -> tuple[str, str]:
        """Like `texts`, but the right text has the left one's quantities in place of those that differ."""
        replacements: dict[str, str] = {}
        for dimension in sorted(self.differing_dimensions):
            left, right = (
                [
                    word.text
                    for word in side.words
                    if word.dimension == dimension and word.term not in other.terms
                ]
                for side, other in self.sides
            )
            replacements.update(zip(right, left, strict=False))
        return self.left.text, _replace_words(self.texts[1], replacements)

    def _is_same_position(self, left: Phrase, right: Phrase) -> bool:
        """Whether the phrases are between the same two words, or are modifiers of the same word."""
        are_modifiers = (
            left.following in self.shared_terms
            and max(len(left.words), len(right.words)) <= _MAX_MODIFIER_WORDS
        )
        return left.following == right.following and (left.previous == right.previous or are_modifiers)


def _replace_words(text: str, replacements: Mapping[str, str]) -> str:
    """Replace each whole-word occurrence of a key of `replacements`, ignoring case."""
    if not replacements:
        return text
    keys = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    return re.sub(
        rf"(?i)(?<!\w)(?:{keys})(?!\w)", lambda match: replacements.get(match[0].lower(), match[0]), text
    )


def _is_unique(word: Word, other: Statement) -> bool:
    return bool(word.term) and not word.dimension and word.term not in other.terms


def _has_quantity(statement: Statement, quantity: Word) -> bool:
    if quantity.dimension == "date":
        return any(
            is_same_date(quantity.term, word.term) for word in statement.words if word.dimension == "date"
        )
    return quantity.term in statement.terms


def _iter_unique_phrases(statement: Statement, other: Statement) -> Iterator[Phrase]:
    # A quantity is labelled by its dimension, so that two different values count as the same neighbour.
    labels = ["", *(word.dimension or word.term or word.text for word in statement.words), ""]
    start = 0
    for is_unique, group in groupby(statement.words, lambda word: _is_unique(word, other)):
        words = tuple(group)
        if is_unique:
            yield Phrase(words, start, labels[start], labels[start + len(words) + 1])
        start += len(words)
