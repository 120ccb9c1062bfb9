"""Text normalization, which defines text equality. Any difference that it preserves may be significant."""

import textwrap
import unicodedata

import regex
import xxhash

from rickhouse.domain.content_digest import normalize_newlines

_has_no_digit = frozenset("0123456789").isdisjoint
# A letter with combining marks, or a decomposed Hangul syllable. Bounded, because composition is quadratic.
_DECOMPOSED_CHARACTER = regex.compile(r".[\p{M}\p{Hangul_Syllable_Type=V}\p{Hangul_Syllable_Type=T}]{1,30}")


def normalize_text(text: str) -> str:
    """Compose combining marks, convert line endings to LF, and strip insignificant whitespace.

    That whitespace is leading and trailing blank lines, trailing spaces, and indentation common to all lines.
    """
    if not unicodedata.is_normalized("NFC", text):
        # NFC on the whole text would also replace homoglyphs, such as the Greek question mark with `;`.
        text = _DECOMPOSED_CHARACTER.sub(lambda match: unicodedata.normalize("NFC", match[0]), text)
    if "\r" in text:
        text = normalize_newlines(text)
    if " \n" in text or text.endswith(" "):
        text = "\n".join([line.rstrip(" ") for line in text.split("\n")])
    text = text.strip("\n")
    # `dedent` is slow, and is a no-op for most texts.
    return textwrap.dedent(text).strip("\n") if text.startswith(" ") or "\t" in text else text


def is_same_text(a: str, b: str) -> bool:
    return a == b or normalize_text(a) == normalize_text(b)


def hash_content(text: str) -> str:
    """Return a hash that is equal for two texts exactly when `is_same_text` is true."""
    return xxhash.xxh3_128_hexdigest(normalize_text(text).encode(errors="surrogatepass"))


def hash_template(text: str) -> str:
    """Return a hash that is equal for texts that differ only in words that contain a digit."""
    return xxhash.xxh3_128_hexdigest(
        " ".join(word if _has_no_digit(word) else "0" for word in text.split()).encode(errors="surrogatepass")
    )
