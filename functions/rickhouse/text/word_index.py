"""Finding the words of a text that start with given prefixes, without scanning the text for each prefix."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

# A word's key is a big-endian integer: its first characters, then its index. A prefix is a range of keys.
_KEY_LENGTH = 8
_KEY_CHARACTER_COUNT = 5
_WORD_INDEX_MASK = np.uint64(256 ** (_KEY_LENGTH - _KEY_CHARACTER_COUNT) - 1)
_KEY_DTYPE = np.dtype(">u8")
_ALPHANUMERIC_FLAGS = bytes(bytes([code]).isalnum() for code in range(256))
_REST_OF_WORD = re.compile(r"[^\W_]*")
# Below this length, scanning a text takes less time than the numpy calls.
_MIN_INDEXED_LENGTH = 3000


def _encode_text(text: str) -> bytes:
    """Return one byte per character, with `?` for each that is not ASCII."""
    return text.encode("ascii", "replace")


def iter_offsets(text: str, token: str) -> Iterator[int]:
    """Yield each offset of `token`. Several times faster than compiling a regex for each query."""
    offset = -1
    while (offset := text.find(token, offset + 1)) >= 0:
        yield offset


class PrefixQuery:
    """Prefixes that start with a letter, and the range of word keys for each that is a single word."""

    def __init__(self, prefixes: Iterable[str]) -> None:
        self.prefixes = sorted(prefixes, key=len)
        self.word_prefixes = tuple(filter(str.isalnum, self.prefixes))
        self.hyphenated_prefixes = [prefix for prefix in self.prefixes if not prefix.isalnum()]
        keys = [_encode_text(prefix[:_KEY_CHARACTER_COUNT]) for prefix in self.word_prefixes]
        bounds = b"".join(key.ljust(_KEY_LENGTH, padding) for key in keys for padding in (b"\0", b"\xff"))
        self.key_bounds = np.frombuffer(bounds, _KEY_DTYPE).astype(np.uint64)


class WordIndex:
    """Looks up the words of a long `text` by key, and scans a short one."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._is_indexed = _MIN_INDEXED_LENGTH <= len(text) < _WORD_INDEX_MASK
        if self._is_indexed:
            self._starts, self._ends = _find_word_bounds(text)
            self._keys = _build_keys(text, self._starts)

    def find_words(self, query: PrefixQuery) -> dict[int, str]:
        """Return the words that start with a prefix, by offset. A hyphenated prefix joins its words."""
        if not (self._is_indexed and query.word_prefixes):
            return self._scan_words(query.prefixes)
        return self._find_indexed_words(query) | self._scan_words(query.hyphenated_prefixes)

    def _find_indexed_words(self, query: PrefixQuery) -> dict[int, str]:
        text, prefixes = self._text, query.word_prefixes
        key_ranges = self._keys.searchsorted(query.key_bounds).reshape(-1, 2).tolist()
        indexes = np.concatenate([self._keys[first:last] for first, last in key_ranges]) & _WORD_INDEX_MASK
        indexes.sort()
        spans = zip(self._starts[indexes].tolist(), self._ends[indexes].tolist(), strict=True)
        # A key has only the first characters of its word, so it may match when the prefix does not.
        return {start: word for start, end in spans if (word := text[start:end]).startswith(prefixes)}

    def _scan_words(self, prefixes: Iterable[str]) -> dict[int, str]:
        text = self._text
        return {
            offset: prefix + rest[0]
            for prefix in prefixes
            if prefix in text
            for offset in iter_offsets(text, prefix)
            if (offset == 0 or not text[offset - 1].isalnum())
            and (rest := _REST_OF_WORD.match(text, offset + len(prefix)))
        }


def _find_word_bounds(text: str) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the start offsets and the end offsets of the alphanumeric runs of `text`."""
    # The padding makes each run begin and end with a change of `is_alphanumeric`.
    padded_text = f" {text} "
    data = _encode_text(padded_text)
    is_alphanumeric = np.frombuffer(bytearray(data.translate(_ALPHANUMERIC_FLAGS)), bool)
    if not text.isascii():
        characters = np.frombuffer(padded_text.encode("utf-32-le", "surrogatepass"), "<U1")
        replaced_offsets = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("?"))
        is_alphanumeric[replaced_offsets] = np.strings.isalnum(characters[replaced_offsets])
    bounds = np.flatnonzero(is_alphanumeric[1:] != is_alphanumeric[:-1]).astype(np.int32)
    return bounds[::2], bounds[1::2]


def _build_keys(text: str, word_starts: NDArray[np.int32]) -> NDArray[np.uint64]:
    """Return the sorted keys of the words of `text`."""
    # The padding gives the last word a whole key.
    data = _encode_text(text) + b" " * _KEY_LENGTH
    # An overlapping view of `data`, with the integer that starts at each offset of `text`.
    windows = np.ndarray(len(text), _KEY_DTYPE, data, strides=(1,))
    word_indexes = np.arange(len(word_starts), dtype=np.uint64)
    keys: NDArray[np.uint64] = (windows[word_starts] & ~_WORD_INDEX_MASK) | word_indexes
    keys.sort()
    return keys
