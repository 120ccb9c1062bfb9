"""Splitting a sentence into classified words, and locating its verb."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import regex

from rickhouse.text.statements import english
from rickhouse.text.statements.quantities import Dimension, find_quantities
from rickhouse.text.terms import UNSPACED_SCRIPTS, expand_token

_TOKEN = regex.compile(
    rf"""
    [{UNSPACED_SCRIPTS}]
    |\p{{L}}+(?=n't)|n't|'(?:s|re|ll|ve|d|m)\b
    |[,:](?=\ |$)
    # An identifier, such as `db-01`, `max_size` or a path.
    |(?=[\w./@\#+-]*?[_./@\#]\w|[\w-]*?\d)[\w\#@][\w./@\#+-]*(?<![.-])
    |[\w--[{UNSPACED_SCRIPTS}]]+\+*
    """,
    regex.V1 | regex.VERBOSE,
)
_CONTRACTED_FORMS = {"n't": "not", "ca": "can", "wo": "will"}
# A plural noun or a third-person verb, but not "access", "status" or "analysis".
_S_SUFFIX = re.compile(r"[^sui]s$")
_MAX_SUBJECT_WORDS = 16


class Word(NamedTuple):
    # In lower case.
    text: str
    # The stem, or a quantity's dimension and canonical value. Empty for a function word.
    term: str
    # True for an identifier, and for a word that is capitalized other than to start the sentence.
    is_name: bool = False
    dimension: Dimension | None = None

    @property
    def is_identifying(self) -> bool:
        """Whether the word can tell two things of one kind apart, as in "Atlas" or "room 4"."""
        return self.is_name or self.dimension in ("number", "version", "ordinal", "weekday")

    @property
    def is_year(self) -> bool:
        return re.fullmatch(r"(?:19|20)\d\d", self.text) is not None

    @property
    def is_past_form(self) -> bool:
        return self.text in english.IRREGULAR_PAST_FORMS or self.text.endswith("ed")

    @property
    def has_s_suffix(self) -> bool:
        return _S_SUFFIX.search(self.text) is not None


def get_terms(words: Iterable[Word]) -> frozenset[str]:
    return frozenset(word.term for word in words if word.term)


@lru_cache(maxsize=4096)
def parse_words(text: str) -> tuple[Word, ...]:
    """Split `text` into words. A quantity, such as `two minutes`, is one word."""
    text = text.replace("’", "'")
    words: list[Word] = []
    offset = 0
    for quantity in find_quantities(text):
        words += map(_parse_token, _TOKEN.findall(text[offset : quantity.start]))
        spelling = text[quantity.start : quantity.end].lower()
        words.append(Word(spelling, f"{quantity.dimension}:{quantity.value}", dimension=quantity.dimension))
        offset = quantity.end
    words += map(_parse_token, _TOKEN.findall(text[offset:]))
    if len(words) > 1 and words[0].is_name and words[0].text.isalpha():
        words[0] = words[0]._replace(is_name=_starts_with_name(words))
    return tuple(words)


@lru_cache(maxsize=1 << 15)
def _parse_token(token: str) -> Word:
    text = _CONTRACTED_FORMS.get(token, token.casefold())
    is_acronym = len(token) > 1 and token.isupper() and text not in english.NEGATIONS | english.AUXILIARIES
    if text in english.FUNCTION_WORDS and not is_acronym:
        return Word(text, "")
    return Word(text, next(iter(expand_token(text)), text), token != token.lower() or not token.isalpha())


def _starts_with_name(words: Sequence[Word]) -> bool:
    """Guess whether the first word would be capitalized inside a sentence too."""
    first, second = words[:2]
    is_plural = first.has_s_suffix and not (second.has_s_suffix or second.is_past_form)
    return second.is_name or second.text == "'s" or (find_verb_index(words) == 1 and not is_plural)


def find_verb_index(words: Sequence[Word]) -> int:
    """Return the index at which the predicate starts, or 0 if there appears to be no subject.

    An auxiliary is a certain verb. A guess by suffix precedes it only if a new phrase starts between them.
    """
    guess = 0
    for index, word in enumerate(words[1:_MAX_SUBJECT_WORDS], 1):
        previous, following = words[index - 1], words[min(index + 1, len(words) - 1)]
        is_after_subject = not guess and (previous.term or previous.text in english.PRONOUNS)
        is_verb_adverb = is_after_subject and word.text in english.VERB_ADVERBS
        if word.text in english.AUXILIARIES or is_verb_adverb:
            gap = words[guess:index] if guess else ()
            return (
                guess if any(not other.term and other.text not in ("of", "for") for other in gap) else index
            )
        if is_after_subject and _is_probable_verb(previous, word, following):
            guess = index
    return guess


def _is_probable_verb(previous: Word, word: Word, following: Word) -> bool:
    if not word.term or word.is_name or word.dimension:
        return False
    if word.has_s_suffix or word.is_past_form:
        return True
    # An uninflected verb follows a plural ("backups run"), unless the verb is next ("payments service runs").
    return (previous.text in english.PRONOUNS or previous.has_s_suffix) and not (
        following.has_s_suffix or following.text.endswith("ed")
    )
