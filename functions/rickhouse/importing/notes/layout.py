"""The layout of a note's content: whether a title is prepended, and where it is split into parts.

By default, both depend on the whole text. A file whose text equals its stored parts keeps their layout
instead, so that importing an applied patch moves no text between parts and prepends no title.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rickhouse.domain import limits
from rickhouse.domain.content_digest import compute_content_digest, get_content_length
from rickhouse.domain.fields import get_utf8_size
from rickhouse.domain.visible_text import find_page_markers
from rickhouse.text.passages import split_chunks

# The content digests of a note's parts, in order.
PartDigests = Sequence[str]
_MAX_MARKER_BYTES = 32
_SEPARATOR = re.compile(r"\s*")


@dataclass(frozen=True)
class Layout:
    content: str
    # The start and end offsets of each part. Only whitespace lies between them.
    spans: list[tuple[int, int]]

    @property
    def parts(self) -> list[str]:
        return [self.content[start:end] for start, end in self.spans]


def trim_body(body: str) -> str:
    return body.lstrip("\n").rstrip()


def list_content_variants(body: str, title: str, heading: str | None) -> list[str]:
    """Return `body` with and without `title` as a heading. The default is first.

    Only content is searched, so by default the title is prepended unless `body` starts with it.
    """
    body = trim_body(body)
    titled_body = f"# {title}\n\n{body}".rstrip()
    if not body:
        return [titled_body]
    opening_words = re.findall(r"\w+", (heading or body.partition("\n")[0]).casefold())
    title_words = re.findall(r"\w+", title.casefold())
    return [body, titled_body] if set(title_words) <= set(opening_words) else [titled_body, body]


def select_layout(variants: Sequence[str], known_digests: Iterable[PartDigests] = ()) -> Layout:
    """Return the first of `known_digests` that one of `variants` consists of, or else the default layout."""
    for digests in known_digests:
        for content in variants:
            if spans := _match_parts(content, digests):
                return Layout(content, spans)
    content, spans, end = variants[0], [], 0
    for part in _split_content(content, limits.MAX_CONTENT_BYTES):
        start = content.index(part, end)
        spans.append((start, end := start + len(part)))
    return Layout(content, spans)


def _match_parts(content: str, digests: PartDigests) -> list[tuple[int, int]] | None:
    """Return the spans of the leading `digests` if they cover `content`. The rest are obsolete parts."""
    spans, end = list[tuple[int, int]](), 0
    for digest in digests:
        separator = _SEPARATOR.match(content, end)
        assert separator
        start, end = separator.end() if spans else 0, separator.end() + get_content_length(digest)
        part = content[start:end]
        if compute_content_digest(part) != digest or get_utf8_size(part) > limits.MAX_CONTENT_BYTES:
            return None
        spans.append((start, end))
        if end == len(content):
            return spans
    return None


def split_converted_text(content: str) -> list[str]:
    """Split a document's `content` into parts, and start each later one with the marker of its page."""
    parts, last_marker = [], ""
    for part in _split_content(content, limits.MAX_CONTENT_BYTES - _MAX_MARKER_BYTES):
        markers = find_page_markers(part)
        starts_with_marker = bool(markers) and markers[0].start() == 0
        parts.append(f"{last_marker}\n\n{part}" if last_marker and not starts_with_marker else part)
        if markers:
            last_marker = markers[-1][0].rstrip()
    return parts


def _split_content(text: str, max_bytes: int) -> list[str]:
    """Split `text` into parts of at most `max_bytes`."""
    if (size := get_utf8_size(text)) <= max_bytes:
        return [text]
    max_characters = len(text) * max_bytes // size
    return [part for chunk in split_chunks(text, max_characters) for part in _split_content(chunk, max_bytes)]
