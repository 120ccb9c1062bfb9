"""Finding names in the prose of a Markdown text. Code, links, URLs and HTML tags are not prose."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import regex

from rickhouse.text.markdown_blocks import Kind, parse_blocks
from rickhouse.text.terms import UNSPACED_SCRIPTS, expand_token, extract_key_tokens, extract_terms

_MAX_PHRASE_WORDS = 6
_NON_PROSE = regex.compile(
    r"""
    (?<!`)(`++)(?s:.{1,1000}?)(?<!`)\1(?!`)
    |\[\[[^\[\]\n]*+\]\]
    |\[(?:[^\[\]]|\[[^\[\]]*+\])*+\](?:\((?:[^()\n]|\([^()\n]*+\))*+\)|\[[^\[\]\n]*+\])
    |^\[[^\[\]\n]*+\]:.*
    |<(a|code|pre)\b[^<>]*+>[^<]*+</\2>|</?[a-z][^<>\n]*+>
    |\b[a-z]++://\S++
    |(?<![\w-])[\w-]++::(?!\S)  # A Logseq property's key.
    """,
    regex.VERBOSE | regex.MULTILINE,
)
# The indentation of a code block, after a blank line. The continuation of a list item can also match.
_CODE_INDENT = regex.compile(r"(?<=(?:\A|\n\r?\n)(?: {4}|\t)[ \t]*)")
_WORD = regex.compile(rf"[{UNSPACED_SCRIPTS}]|[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED_SCRIPTS}]]++", regex.V1)
_CLAUSE_END = regex.compile(r"(?<=[.!?;])\s|\|")


class Word(NamedTuple):
    start: int
    end: int
    stem: str


class Occurrence(NamedTuple):
    """The character offsets of a name in the text."""

    start: int
    end: int
    word_count: int
    is_in_heading: bool


@lru_cache(maxsize=1 << 15)
def _get_stem(word: str) -> str:
    """Return the stem of `word`, or the normalized `word` if it is a stop word."""
    token = unicodedata.normalize("NFKC", word).casefold()
    return (token, *expand_token(token))[-1]


def _iter_prose_spans(text: str) -> Iterator[tuple[Kind, int, int]]:
    for block in parse_blocks(text):
        if block.kind == "code" or (block.kind == "paragraph" and _CODE_INDENT.match(text, block.start)):
            continue
        start = block.start
        for match in _NON_PROSE.finditer(text, block.start, block.end):
            yield block.kind, start, match.start()
            start = match.end()
        yield block.kind, start, block.end


class Prose:
    """The words of a text's prose, in runs that a name may span."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._runs = [
            (kind, [Word(*word.span(), _get_stem(word[0])) for word in _WORD.finditer(text, start, end)])
            for kind, start, end in _iter_prose_spans(text)
        ]
        self._positions_by_stem = defaultdict(list)
        for kind, run in self._runs:
            for index, word in enumerate(run):
                self._positions_by_stem[word.stem].append((kind, run, index))

    def iter_phrases(self) -> Iterator[str]:
        """Yield each sequence of up to `_MAX_PHRASE_WORDS` words, verbatim, shortest first."""
        for length in range(_MAX_PHRASE_WORDS):
            for _, run in self._runs:
                for first, last in zip(run, run[length:], strict=False):
                    yield self.text[first.start : last.end]

    def find_name(self, name: str) -> list[Occurrence]:
        """Return the occurrences of `name`, ignoring case, inflection and punctuation within a clause."""
        first_word = _WORD.search(name)
        positions = first_word and self._positions_by_stem.get(_get_stem(first_word[0]))
        if not positions or not extract_key_tokens(name):
            return []
        stems = list(map(_get_stem, _WORD.findall(name)))
        occurrences = (
            Occurrence(run[index].start, run[index + len(stems) - 1].end, len(stems), kind == "heading")
            for kind, run, index in positions
            if [word.stem for word in run[index : index + len(stems)]] == stems
        )
        return [
            occurrence
            for occurrence in occurrences
            if _CLAUSE_END.search(name) or not _CLAUSE_END.search(self.text, occurrence.start, occurrence.end)
        ]

    def compute_coverage(self, name: str) -> float:
        """Return the fraction of the terms of `name` that occur anywhere, discounted for short names."""
        terms = set(extract_terms(name))
        return len(terms & self._positions_by_stem.keys()) / (len(terms) + 1)


@lru_cache(maxsize=16)
def parse_prose(text: str) -> Prose:
    return Prose(text)
