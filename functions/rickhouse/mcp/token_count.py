"""A conservative estimate of a text's token count. A client's tokenizer is unknown to the server.

Splitting at each change of case or character class counts ids, numbers and base64 as denser than prose.
"""

import string

import numpy as np

# Each character class, and how many consecutive characters of it one token holds.
_TOKEN_LENGTHS = {
    "": 1,
    " ": 4,
    string.digits: 3,
    '"{}[]:,': 3,
    string.ascii_uppercase: 1,
    string.ascii_lowercase: 3,
}
_OTHER, _SPACE, _DIGIT, _JSON_SYNTAX, _UPPERCASE, _LOWERCASE = range(len(_TOKEN_LENGTHS))
_TOKEN_LENGTH_BY_CLASS = np.array(list(_TOKEN_LENGTHS.values()))
_CLASS_BY_BYTE = bytes(
    next((index for index, characters in enumerate(_TOKEN_LENGTHS) if chr(byte) in characters), _OTHER)
    for byte in range(256)
)
# A space, an uppercase letter and three lowercase letters.
_MAX_TOKEN_LENGTH = 5
_MIN_UTF8_LEAD_BYTE = 0xC0


def estimate_token_count(text: str) -> int:
    """Count the tokens of each run of one character class, less those that join the next run."""
    data = text.encode()
    classes = np.frombuffer(data.translate(_CLASS_BY_BYTE), np.int8)
    run_starts = np.flatnonzero(np.diff(classes, prepend=np.int8(-1)) != 0)
    run_lengths, run_classes = np.diff(run_starts, append=len(data)), classes[run_starts]
    token_count = np.ceil(run_lengths / _TOKEN_LENGTH_BY_CLASS.take(run_classes)).sum()
    current_classes, next_classes = run_classes[:-1], run_classes[1:]
    # A word's first token includes its capital letter, and a space that is left over before it.
    is_capital = (current_classes == _UPPERCASE) & (next_classes == _LOWERCASE)
    has_leftover_space = (current_classes == _SPACE) & (run_lengths[:-1] % _TOKEN_LENGTHS[" "] == 1)
    is_word_start = (next_classes == _UPPERCASE) | (next_classes == _LOWERCASE)
    joined_count = np.count_nonzero(is_capital | (has_leftover_space & is_word_start))
    # A character of n bytes in UTF-8 counts as n - 1 tokens: 1 for Cyrillic, 2 for CJK and 3 for an emoji.
    multibyte_count = np.count_nonzero(np.frombuffer(data, np.uint8) >= _MIN_UTF8_LEAD_BYTE)
    return int(token_count - joined_count - multibyte_count)


def is_within_token_limit(text: str, max_tokens: int) -> bool:
    if len(text) > max_tokens * _MAX_TOKEN_LENGTH:
        return False
    # No byte counts as more than one token, so most replies need no estimate.
    return len(text.encode()) <= max_tokens or estimate_token_count(text) <= max_tokens
