"""`WordIndex` finds words by prefix in short texts, which it scans, and in long ones, which it indexes."""

import random
from itertools import takewhile

import pytest

from rickhouse.text.word_index import PrefixQuery, WordIndex

WORDS = ["a", "an", "internal", "internals", "internationalize", "git-gui", "ǂa", "яa", "9a", "aя", "?a"]
SEPARATORS = [" ", "\n", "_", "—", "“", "😀", "\0", "\ud800", ""]
PREFIXES = ["a", "ǂa", "git", "git-g", "interna", "internal", "internation", "absent"]


@pytest.mark.parametrize("word_count", [0, 1, 50, 2000])
def test_words_match_a_scan_of_every_offset(word_count):
    rng = random.Random(word_count)
    text = "a " + "".join(rng.choice(SEPARATORS) + rng.choice(WORDS) for _ in range(word_count))
    expected = {
        offset: prefix + "".join(takewhile(str.isalnum, text[offset + len(prefix) :]))
        for offset in range(len(text))
        for prefix in sorted(PREFIXES, key=len)
        if text.startswith(prefix, offset) and not text[:offset][-1:].isalnum()
    }
    assert WordIndex(text).find_words(PrefixQuery(PREFIXES)) == expected


def test_query_without_prefixes_finds_nothing():
    assert WordIndex("word " * 1000).find_words(PrefixQuery([])) == {}


def test_long_text_without_words_has_no_match():
    assert WordIndex("— " * 2000).find_words(PrefixQuery(PREFIXES)) == {}
