"""Handles text that is outside a model's vocabulary.

A model maps all unknown scripts and emoji to nearly the same vector, so unrelated texts get a high
similarity. Such text is removed from the model's input and embedded as hashed character n-grams instead.
"""

import unicodedata
from collections import Counter
from functools import cache, cached_property
from itertools import groupby
from typing import Any

import numpy as np
import xxhash

from rickhouse.domain.vectors import Vectors, normalize_vectors

# With fewer vocabulary tokens than this for a script, a model tokenizes that script letter by letter.
_MIN_TOKENS_PER_KNOWN_SCRIPT = 1000
_UNKNOWN_TOKENS = ("[UNK]", "<unk>")
# A wide character, such as an ideograph or an emoji, is weighted like a word of this many letters.
_WIDE_CHARACTER_WEIGHT = 3
_NGRAM_LENGTH, _WIDE_NGRAM_LENGTH = 3, 2


def _get_script(char: str) -> str:
    return unicodedata.name(unicodedata.normalize("NFKD", char)[0], "?").split()[0]


def _is_wide(char: str) -> bool:
    return unicodedata.east_asian_width(char) == "W"


class VocabularyFilter:
    """Separates the text that `tokenizer` can represent from out-of-vocabulary text."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._unknown_ids = {tokenizer.token_to_id(token) for token in _UNKNOWN_TOKENS} - {None}
        self._is_known_character = cache(self._check_character)

    def split_text(self, text: str) -> tuple[str, list[str]]:
        """Return `text` with each out-of-vocabulary fragment replaced by a space, and those fragments."""
        if text.isascii():
            return text, []
        known_fragments, unknown_fragments = [], []
        for is_known, chars in groupby(unicodedata.normalize("NFC", text), self._is_known_character):
            fragment = "".join(chars)
            known_fragments.append(fragment if is_known else " ")
            unknown_fragments += [] if is_known else [fragment]
        return "".join(known_fragments), unknown_fragments

    def find_unknown_words(self, text: str, encoding: Any) -> list[str]:
        """Return the words that `encoding` maps to an unknown token, such as a very long identifier."""
        if self._unknown_ids.isdisjoint(encoding.ids):
            return []
        tokens = zip(encoding.ids, encoding.offsets, strict=True)
        return [text[start:end] for token, (start, end) in tokens if token in self._unknown_ids]

    def _check_character(self, char: str) -> bool:
        if char.isascii() or char.isspace():
            return True
        if not self._unknown_ids.isdisjoint(self._tokenizer.encode(char).ids):
            return False
        is_letter = unicodedata.category(char)[0] in "LM"
        return not is_letter or _get_script(char) == "LATIN" or _get_script(char) in self._known_scripts

    @cached_property
    def _known_scripts(self) -> set[str]:
        counts = Counter(
            _get_script(token[-1]) for token in self._tokenizer.get_vocab() if not token.isascii()
        )
        return {script for script, count in counts.items() if count >= _MIN_TOKENS_PER_KNOWN_SCRIPT}


def add_ngram_vector(model_vector: Vectors, known_text: str, unknown_fragments: list[str]) -> Vectors:
    """Combine `model_vector` with the n-gram vector of `unknown_fragments`, weighted by text length."""
    known_length = sum(map(str.isalnum, known_text))
    unknown_length = sum(
        _WIDE_CHARACTER_WEIGHT if _is_wide(char) else 1 for char in "".join(unknown_fragments)
    )
    ngram_vector = _embed_ngrams(unknown_fragments, len(model_vector))
    return normalize_vectors(np.sqrt(known_length) * model_vector + np.sqrt(unknown_length) * ngram_vector)


def _embed_ngrams(fragments: list[str], dimensions: int) -> Vectors:
    """Return a unit vector in which each character n-gram is hashed to eight signed coordinates."""
    ngrams = set()
    for fragment in fragments:
        padded = f" {fragment.casefold()} "
        length = _WIDE_NGRAM_LENGTH if _is_wide(fragment[0]) else _NGRAM_LENGTH
        ngrams |= {padded[start : start + length] for start in range(len(padded) - length + 1)}
    hashes = np.frombuffer(b"".join(xxhash.xxh3_128_digest(ngram.encode()) for ngram in ngrams), "<u2")
    return normalize_vectors(np.bincount((hashes >> 1) % dimensions, (hashes & 1) * 2.0 - 1, dimensions))
