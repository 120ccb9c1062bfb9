"""Splitting text into sentences, the unit of duplicate and conflict detection."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import pairwise

import xxhash

from rickhouse.domain.visible_text import find_hidden_spans, get_visible_text
from rickhouse.text import passages
from rickhouse.text.markdown_blocks import Block, Kind, parse_blocks
from rickhouse.text.terms import extract_terms

# Each alternative starts with a literal, which lets `re` skip other characters quickly.
_SENTENCE_BOUNDARY = re.compile(
    r"""
    # A period, unless it ends an initial or an abbreviation (`e.g.`), or lowercase text follows.
    \.(?<!\b\w\.\w\.)(?<!\b[A-Z]\.)(?<!\b(?:Dr|Mr|Ms|St|vs)\.)(?<!\bMrs\.)["')*_]*\s+(?![a-z\s])
    |!["')*_]*\s+(?![a-z\s])
    |\?["')*_]*\s+(?![a-z\s])
    |。\s*|！\s*|？\s*
    # A hard line break.
    |\n(?<=\s\s\n)\s*
    """,
    re.VERBOSE,
)
_LINK = re.compile(
    r"!?\[([^\[\]\n]*)\]\([^()\s]*(?:\([^()\s]*\)[^()\s]*)*[^()\n]{0,200}\)|\[\[([^\[\]\n]*)\]\]"
)
_INLINE_MARKUP = re.compile(r"\*\*(?=\w)|(?<=[\w.:])\*\*(?!\w)|`|(?m:^[ \t]*>)")
# Every match of `_LINK` or `_INLINE_MARKUP` has one of these characters.
_MARKUP_CHARACTER = re.compile(r"[\[*`>]")
# Up to three words that do not form a sentence.
_LABEL = re.compile(r"\S+(?: \S+){0,2}(?<![.!?])")
# Deeper than the six heading levels and a bold line.
_PARAGRAPH_DEPTH = 8
# Each alternative starts with a literal, which lets `re` skip other characters quickly.
STRUCK_TEXT = re.compile(r"~(?<!~~)~[^~]+~~|<(del|s)>[^<]*</\1>")
_MAX_SENTENCE_LENGTH = 400


@dataclass(frozen=True)
class Sentence:
    # The verbatim text, and its character offset in the source.
    text: str
    start: int
    heading: str
    kind: Kind
    # The enclosing headings, outermost first, and the labels of enclosing lists.
    heading_path: tuple[str, ...] = ()
    # The first row of the table, if the sentence is a later row.
    table_header: str = ""
    # True if an earlier section has the same sentence, possibly about a different subject.
    is_restated: bool = False

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @cached_property
    def plain(self) -> str:
        """The text on one line and without markup, for use as model input."""
        return strip_markup(self.text)

    @cached_property
    def key(self) -> str:
        """A hash that identifies the sentence, independent of line wrapping."""
        words = (self.text + f" {self.heading}" * self.is_restated).split()
        return xxhash.xxh3_64_hexdigest(" ".join(words).encode(errors="replace"))

    @cached_property
    def terms(self) -> frozenset[str]:
        """The search terms, including those of the table header."""
        header = self.table_header and strip_markup(self.table_header)
        return frozenset(extract_terms(f"{self.plain} {header}"))


def strip_markup(text: str) -> str:
    """Return `text` on one line, without link destinations, emphasis, code marks and outer table pipes."""
    if _MARKUP_CHARACTER.search(text):
        unlinked = _LINK.sub(lambda link: link[1] or link[2] or "", text)
        text = _INLINE_MARKUP.sub("", unlinked)
    return " ".join(text.split()).strip("| ")


@lru_cache(maxsize=512)
def split_sentences(text: str) -> tuple[Sentence, ...]:
    """Return the sentences of `text`, omitting headings and code unless it has no other blocks."""
    blocks = list(parse_blocks(text))
    has_prose = any(block.kind not in ("heading", "code") for block in blocks)
    sentences = (
        Sentence(stripped, start + text[start:end].index(stripped), block.heading, block.kind, path, header)
        for block, path, header in _add_block_context(text, blocks)
        if block.kind not in ("heading", "code") or not has_prose
        for visible_span in _find_visible_spans(text, block)
        for start, end in _find_sentence_spans(text, *visible_span, is_row=block.kind == "row")
        if (stripped := text[start:end].strip())
    )
    first_heading_by_text: dict[str, str] = {}
    return tuple(
        sentence
        if first_heading_by_text.setdefault(sentence.text, sentence.heading) == sentence.heading
        else replace(sentence, is_restated=True)
        for sentence in sentences
        if any(map(str.isalnum, sentence.plain))
    )


def is_single_sentence(text: str) -> bool:
    """Whether `text` is exactly one sentence without markup, so that both have the same vector."""
    sentences = split_sentences(text)
    return len(sentences) == 1 and sentences[0].plain == text


@lru_cache(maxsize=512)
def index_sentences_by_key(text: str) -> Mapping[str, Sentence]:
    """Map each sentence key in `text` to its first occurrence."""
    return {sentence.key: sentence for sentence in reversed(split_sentences(text))}


def find_sentence(text: str, key: str | None) -> Sentence | None:
    return index_sentences_by_key(text).get(key) if key else None


def _add_block_context(text: str, blocks: list[Block]) -> Iterator[tuple[Block, tuple[str, ...], str]]:
    """Yield each block with its heading path, and with the header row if it continues a table.

    The path includes labels: a line in bold, `Kafka:` before a list, or the short parent of a list item.
    """
    # By nesting depth: headings have their level, a bold line is deeper, and then the lists follow by indent.
    headings: dict[int, str] = {}
    header, previous_end = "", 0
    for block in blocks:
        # Every sentence under a heading or header is compared with it, so its length is bounded.
        block_text = text[block.start : min(block.end, block.start + _MAX_SENTENCE_LENGTH)].strip()
        depth, label = _get_depth_and_label(text, block, block_text)
        headings = {outer: title for outer, title in headings.items() if outer < depth}
        if block.kind != "row" or text.count("\n", previous_end, block.start) > 1:
            header = ""
        yield block, tuple(headings.values()), header
        if label:
            headings[depth] = label[:_MAX_SENTENCE_LENGTH]
        if block.kind == "row":
            header = header or get_visible_text(block_text)
        previous_end = block.end


def _get_depth_and_label(text: str, block: Block, block_text: str) -> tuple[int, str]:
    """Return the nesting depth of `block`, and its text if it labels the deeper blocks that follow."""
    if block.kind == "heading":
        return block.level, block.heading
    label = block_text.strip("*:") if _LABEL.fullmatch(block_text) else ""
    if block.kind in ("item", "step"):
        return _PARAGRAPH_DEPTH + block.start - text.rfind("\n", 0, block.start), label
    if label and block_text.startswith("**"):
        return _PARAGRAPH_DEPTH - 1, label
    return _PARAGRAPH_DEPTH, label if block_text.endswith(":") else ""


def _find_visible_spans(text: str, block: Block) -> Iterator[tuple[int, int]]:
    """Yield the parts of `block` that lie between base64 data and page markers."""
    start = block.start
    # The line break after the block terminates wrapped data.
    for (hidden_start, hidden_end), _ in find_hidden_spans(text[block.start : block.end + 1]):
        yield start, block.start + hidden_start
        start = min(block.start + hidden_end, block.end)
    yield start, block.end


def _find_sentence_spans(text: str, start: int, end: int, *, is_row: bool) -> list[tuple[int, int]]:
    """Split a block into spans of at most `_MAX_SENTENCE_LENGTH`. A table row counts as one sentence."""
    boundaries = () if is_row else (match.end() for match in _SENTENCE_BOUNDARY.finditer(text, start, end))
    spans = []
    for span_start, span_end in pairwise([start, *boundaries, end]):
        if span_end - span_start <= _MAX_SENTENCE_LENGTH:
            spans.append((span_start, span_end))
        else:
            parts = passages.split_passages(text[span_start:span_end], _MAX_SENTENCE_LENGTH)
            spans += [(span_start + part_start, span_start + part_end) for part_start, part_end in parts]
    return spans
