"""Tokenizing and stemming for keyword search. Both profiles index and query exactly these terms."""

import threading
import unicodedata
from functools import lru_cache
from itertools import pairwise

import regex
import Stemmer

from rickhouse.domain.visible_text import get_visible_text
from rickhouse.text.folding import fold_text

# OpenSearch rejects a query of over 1,024 clauses.
MAX_QUERY_TERMS = 256
_MAX_TERM_LENGTH = 200

UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
# Korean has spaces, but attaches particles to the preceding word.
_UNSPACED = rf"[{UNSPACED_SCRIPTS}\p{{Hangul}}]"
_WORD = rf"[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]++"
_TOKEN = regex.compile(
    rf"{_UNSPACED}++|{_WORD}(?:(?:[_.\-/\\]++|::){_WORD})*+(?:\+\+|#(?!\w))?|\p{{Extended_Pictographic}}",
    regex.V1,
)
_IS_UNSPACED = regex.compile(_UNSPACED).match
_WORDS = regex.compile(_WORD, regex.V1)
_PLAIN_WORD = regex.compile(r"\p{Latin}++(?:-\p{Latin}++)*+").fullmatch
_PATH_SEPARATOR = regex.compile(r"[/\\]+|::")
_STOP_WORDS = frozenset(
    "a an and are as at be been but by d did do does for from had has have he her his how i if in into is "  # noqa: SIM905
    "it its ll m me my of on or our re s she so t that the their them there these they this those to ve "
    "was we were what when where which who whom why will with would you your".split()
)

_stemmer = Stemmer.Stemmer("english")
_stemmer_lock = threading.Lock()


def extract_tokens(text: str) -> list[str]:
    tokens: list[str] = _TOKEN.findall(unicodedata.normalize("NFKC", get_visible_text(text)).casefold())
    return tokens


def extract_terms(text: str) -> list[str]:
    """Return the terms of `text` in order, including duplicates. No term contains whitespace."""
    return [term for token in extract_tokens(text) for term in expand_token(token)]


def extract_query_terms(text: str, *, whole_identifiers: bool) -> tuple[str, ...]:
    """Return the distinct terms. With `whole_identifiers`, `ERR_4012` does not add `err` and `4012`."""
    terms: list[str] = []
    for token in extract_tokens(text):
        token_terms = expand_token(token)
        compounds = (
            [term for term in token_terms if not term.isalnum()]
            if whole_identifiers and is_literal(token)
            else []
        )
        terms += compounds if fold_text(token) in compounds else token_terms
    return tuple(dict.fromkeys(terms))[:MAX_QUERY_TERMS]


def extract_key_tokens(text: str) -> list[str]:
    """Return the distinct tokens of `text` that are not stop words."""
    return [token for token in dict.fromkeys(extract_tokens(text)) if token not in _STOP_WORDS]


def is_literal(token: str) -> bool:
    """Whether `token` is an identifier, a number or a non-Latin word, which match by spelling only."""
    return not _PLAIN_WORD(token)


@lru_cache(maxsize=1 << 15)
def expand_token(token: str) -> tuple[str, ...]:
    """Return the index terms for `token`."""
    if _IS_UNSPACED(token):
        # These scripts have no word boundaries, so unigrams and bigrams are the terms.
        return (*token, *map("".join, pairwise(token)))
    words = _WORDS.findall(token)
    with _stemmer_lock:
        stems = _stemmer.stemWords([fold_text(word) for word in words if word not in _STOP_WORDS])
    # A whole identifier and each path segment are terms, in addition to the stems of their words.
    compounds = [part for part in dict.fromkeys([token, *_PATH_SEPARATOR.split(token)]) if part not in words]
    return tuple(term[:_MAX_TERM_LENGTH] for term in (*map(fold_text, compounds), *stems) if term)
