"""Parsing a note file into what the checks need. The result depends only on the file's path and text."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel

from rickhouse.checking.findings import FindingKind
from rickhouse.checking.suppression import Suppression, extract_suppressions
from rickhouse.domain.entry import Entry
from rickhouse.domain.hashing import hash_values
from rickhouse.domain.note import NoteState
from rickhouse.importing.dates import DateParser
from rickhouse.importing.notes.front_matter import split_front_matter
from rickhouse.importing.notes.git_history import GitFileInfo
from rickhouse.importing.notes.reader import read_note
from rickhouse.importing.source_types import SourceRecord
from rickhouse.text.markdown_blocks import get_line_range
from rickhouse.text.markdown_links import LinkOccurrence, extract_anchors, parse_note
from rickhouse.text.normalize import hash_content
from rickhouse.text.references import extract_link_keys, extract_references
from rickhouse.text.sentences import Sentence

_MARKDOWN_SUFFIXES = (".md", ".markdown", ".mdx")
_COLLECTION = "check"
# Constant, because timestamps order entries, and findings must not depend on when a file was cached.
_TIMESTAMP = datetime(2000, 1, 1, tzinfo=UTC)
_ENTRY_DEFAULTS = dict.fromkeys(Entry.model_fields) | {
    "entry_type": "reference", "source": "import", "author": "", "tags": [], "status": "active",
    "verification": "unverified", "created_at": _TIMESTAMP, "updated_at": _TIMESTAMP, "version": 1,
    "created_by": "", "last_modified_by": "",
}  # fmt: skip


class Part(BaseModel, frozen=True):
    """A file's text as an entry. A file that exceeds the size limit of an entry has several."""

    path: str
    # Its id is a hash of its text and names, so a renamed file needs no new embedding.
    entry: Entry
    line_offset: int
    # The first line that is in the file. The entry may start with a title that is not.
    first_line: int
    suppressions: list[Suppression]

    @property
    def body(self) -> str:
        """The content, without a title that the importer added."""
        return self.entry.content.split("\n", self.first_line - self.line_offset - 1)[-1]

    @property
    def body_hash(self) -> str:
        return hash_content(self.body)

    def get_line_range(self, sentence: Sentence) -> tuple[int, int]:
        """Return the first and last line of `sentence` in the file."""
        first, last = get_line_range(self.entry.content, sentence.start, sentence.end)
        return max(first + self.line_offset, 1), max(last + self.line_offset, 1)

    def is_suppressed(self, kind: FindingKind, first_line: int, last_line: int) -> bool:
        return any(
            kind in item.kinds and item.first_line <= last_line and first_line <= item.last_line
            for item in self.suppressions
        )

    def is_sentence_suppressed(self, sentence: Sentence) -> bool:
        return bool(self.suppressions) and self.is_suppressed("conflict", *self.get_line_range(sentence))


class Link(BaseModel, frozen=True):
    occurrence: LinkOccurrence
    # The link keys that the target may refer to, in order of preference.
    keys: tuple[str, ...]


class Page(BaseModel, frozen=True):
    path: str
    # A hash of the path and the text.
    digest: str
    parts: list[Part]
    # Without those that are suppressed.
    links: list[Link]
    # None if the file is not Markdown.
    anchors: list[str] | None
    # The ranks of the link keys that resolve to the page.
    link_keys: dict[str, int]


def load_pages(texts_by_path: Mapping[str, str], pages_by_digest: dict[str, Page]) -> dict[str, Page]:
    """Return the pages by sorted path. Parse only those not in `pages_by_digest`, and add them to it."""
    pages = {}
    for path, text in sorted(texts_by_path.items()):
        if (digest := hash_values(path, text)) not in pages_by_digest:
            pages_by_digest[digest] = _parse_page(path, digest, text)
        pages[path] = pages_by_digest[digest]
    return pages


def _parse_page(path: str, digest: str, text: str) -> Page:
    text, suppressions = extract_suppressions(text)
    state = NoteState(collection_id=_COLLECTION, collection=_COLLECTION, path=path)
    parts = [
        Part(
            path=path,
            entry=_build_entry(record.fields["content"], record.fields["metadata"]),
            line_offset=record.note.line_offset,
            first_line=max(record.note.first_line or 1, record.note.line_offset + 1),
            suppressions=suppressions,
        )
        for record in read_note(path, text, _COLLECTION, state, GitFileInfo(), DateParser())
        if isinstance(record, SourceRecord) and record.note
    ]
    entry = parts[0].entry
    entry = entry.model_copy(update={"metadata": entry.metadata | {"path": path}})
    occurrences, anchors = _parse_markdown(text) if path.lower().endswith(_MARKDOWN_SUFFIXES) else ([], None)
    links = [
        Link(occurrence=occurrence, keys=_get_target_keys(entry, occurrence))
        for occurrence in occurrences
        if not parts[0].is_suppressed("broken_link", occurrence.line, occurrence.line)
    ]
    return Page(
        path=path,
        digest=digest,
        parts=parts,
        links=links,
        anchors=anchors,
        link_keys=extract_link_keys(entry),
    )


def _build_entry(content: str, metadata: Mapping[str, Any]) -> Entry:
    """Return an entry with `content`, and with only the title and aliases of `metadata`."""
    entry = Entry.model_validate(_ENTRY_DEFAULTS | {"id": "", "content": content, "metadata": metadata})
    names = {"title": metadata["title"], "aliases": entry.names}
    return entry.model_copy(update={"id": hash_values(content, names), "metadata": names})


def _parse_markdown(text: str) -> tuple[list[LinkOccurrence], list[str]]:
    body = split_front_matter(text).body
    line_offset = text.count("\n") - body.count("\n")
    links = [link._replace(line=link.line + line_offset) for link in parse_note(body).links]
    return links, extract_anchors(body)


def _get_target_keys(entry: Entry, link: LinkOccurrence) -> tuple[str, ...]:
    """Return the keys by which a store would resolve `link` from `entry`."""
    # A site generator renders `page.md` as `page.html`.
    content = f"[[{link.target}]]" if link.is_name else f"[](<{quote(link.target.removesuffix('.html'))}>)"
    source = entry.model_copy(update={"content": content, "metadata": {"path": entry.metadata["path"]}})
    return tuple(key for reference in extract_references(source) for key in reference.keys)
