"""Folding Latin letters to ASCII for keyword search: `é` to `e`, `ø` to `o`, and `æ` to `ae`."""

import re
import unicodedata
from functools import lru_cache

from rickhouse.domain.rewritten_text import RewrittenText

# The non-ASCII Latin letters and the combining diacritics. `re` scans ranges much faster than `\p{Latin}`.
_FOLDABLE = re.compile(r"[À-ÖØ-öø-\u02af\u0300-\u036f\u1e00-\u1eff\u2c60-\u2c7f\ua722-\ua7ff\ufb00-\ufb06]")
_ASCII_BYTES = bytes(range(128))


def _has_foldable(text: str) -> bool:
    if text.isascii():
        return False
    # Deleting the ASCII bytes is much faster than scanning them with the regex.
    non_ascii = text.encode(errors="replace").translate(None, _ASCII_BYTES).decode()
    return _FOLDABLE.search(non_ascii) is not None


def fold_text(text: str) -> str:
    """Fold the Latin letters of the lowercase `text`. Other scripts are unchanged."""
    return _FOLDABLE.sub(_fold_match, text) if _has_foldable(text) else text


def map_folded_text(text: str) -> RewrittenText:
    """Return `text` in lowercase and folded, with the mapping to its offsets."""
    # Unlike `casefold`, `lower` preserves offsets, except for the Turkish letter replaced here.
    text = text.replace("İ", "i").lower()
    matches = _FOLDABLE.finditer(text) if _has_foldable(text) else ()
    return RewrittenText(text, ((match.span(), _fold_match(match)) for match in matches))


def _fold_match(match: re.Match[str]) -> str:
    if not unicodedata.combining(match[0]):
        return _fold_letter(match[0])
    base = match.string[match.start() - 1 : match.start()]
    return "" if base.isascii() or _FOLDABLE.match(base) else match[0]


@lru_cache(maxsize=1 << 11)
def _fold_letter(letter: str) -> str:
    from anyascii import anyascii

    # Some letters, such as clicks, transliterate to punctuation.
    folded = anyascii(letter).lower()
    return folded if folded.isalnum() else letter
