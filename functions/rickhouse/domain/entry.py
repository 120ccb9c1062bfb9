"""The `Entry` entity and its `Summary` projection."""

import re
from datetime import datetime
from functools import lru_cache
from typing import Any, Self

from rickhouse.domain.content_digest import SOURCE_DIGEST_KEY, compute_content_digest
from rickhouse.domain.fields import EntryTypeName, Instant, SourceName, StatusName, VerificationName
from rickhouse.domain.markers import EntryMarkers
from rickhouse.domain.message import Message
from rickhouse.domain.query_time import get_query_time
from rickhouse.domain.visible_text import get_visible_text

TITLE_LENGTH = 120
PREVIEW_LENGTH = 200
# The keys that the metadata of every note has.
NOTE_REQUIRED_KEYS = frozenset({"collection", "path"})
# The keys that locate an entry's text in its file, with their types.
NOTE_LOCATION_TYPES = {"path": str, "line_offset": int, "first_line": int}
_FIRST_LINE = re.compile(r"\S[^\r\n]*")
_DEPRECATION_WORDS = ("deprecated", "obsolete", "outdated", "superseded")
_DEPRECATED = f"(?:{'|'.join(_DEPRECATION_WORDS)})"
# "Status: deprecated", "> **Deprecated.** Use …", "This page is obsolete", or "(deprecated)" in the title.
# A heading such as "Deprecated APIs" does not match.
_DEPRECATION_NOTICE = re.compile(
    rf"^[^\w\n]*(?:(?:status|note|warning)[^\w\n]+)?{_DEPRECATED}"
    r"(?: *(?:[.:!,—*\]]|- |\r?$)| (?:by|since|as of|in favou?r)\b)"
    r"|(?<!\bif\s)(?<!when\s)(?<!whether\s)\bthis (?:page|note|doc|document|guide|decision|adr) "
    rf"(?:is|has been|was)(?: now)? \W*{_DEPRECATED}"
    rf"|\A#.*[(\[]{_DEPRECATED}[)\]] *\r?$",
    re.IGNORECASE | re.MULTILINE,
)
_NOTICE_SEARCH_LENGTH = 300


# Cached, because it scans all of `content`, and conflict detection needs the title for each sentence.
@lru_cache(maxsize=64)
def _extract_first_line(content: str) -> str:
    line = _FIRST_LINE.search(get_visible_text(content))
    return line[0].strip()[:TITLE_LENGTH] if line else ""


class LifecycleFlags(EntryMarkers):
    """The reasons why an entry is not current. A flag is serialized only if it applies."""

    id: str
    archived: bool = False
    expired: bool = False
    # True if the note file that the entry was imported from no longer exists.
    source_missing: bool = False
    # True if the entry says that it is deprecated.
    deprecated: bool = False


class Summary(LifecycleFlags):
    title: str
    entry_type: EntryTypeName
    tags: list[str]
    project: str | None
    author: str
    created_at: Instant
    content_preview: str
    metadata: dict[str, Any]
    session_id: str | None


class Entry(Message):
    """A stored entry. No field has a default, so every key is always serialized."""

    id: str
    content: str
    entry_type: EntryTypeName
    source: SourceName
    author: str
    project: str | None
    tags: list[str]
    status: StatusName
    verification: VerificationName
    created_at: Instant
    updated_at: Instant
    version: int
    metadata: dict[str, Any]
    accessed_at: Instant | None
    created_by: str
    last_modified_by: str
    expires_at: Instant | None
    session_id: str | None

    @property
    def first_line(self) -> str:
        return _extract_first_line(self.content)

    @property
    def title(self) -> str:
        title = self.metadata.get("title")
        return title.strip()[:TITLE_LENGTH] if isinstance(title, str) and title.strip() else self.first_line

    @property
    def names(self) -> list[str]:
        """The title and aliases from `metadata`."""
        values = (
            value for key, value in self.metadata.items() if key.lower() in ("title", "aliases", "alias")
        )
        return [
            name
            for value in values
            for name in (value if isinstance(value, list) else [value])
            if isinstance(name, str)
        ]

    @property
    def content_preview(self) -> str:
        return truncate_text(get_visible_text(self.content), PREVIEW_LENGTH)

    @property
    def creation_sort_key(self) -> tuple[datetime, str]:
        """A unique sort key that orders entries from oldest to newest."""
        return self.created_at, self.id

    @property
    def writer_fields(self) -> dict[str, Any]:
        """The reply's `written_by`, if it applies. `last_modified_by` is empty without authentication.

        An import can set that field, so replies are then passed to `writers.clear_unverified_writers`.
        """
        return {} if self.last_modified_by in ("", self.author) else {"written_by": self.last_modified_by}

    @property
    def is_expired(self) -> bool:
        return self.expires_at is not None and self.expires_at <= get_query_time()

    @property
    def is_deprecated(self) -> bool:
        """Whether a tag, the metadata, the title or an opening notice says that the entry is outdated."""
        return (
            self.metadata.get("deprecated") is True
            or any(tag.lower() in _DEPRECATION_WORDS for tag in self.tags)
            or str(self.metadata.get("status")).lower().startswith(_DEPRECATION_WORDS)
            or _has_deprecation_notice(self.content[:_NOTICE_SEARCH_LENGTH])
        )

    @property
    def differs_from_source(self) -> bool:
        """Whether this is a note, or its correction, whose file had other text at the last import."""
        digest = self.metadata.get(SOURCE_DIGEST_KEY)
        is_note = bool(digest) and self.metadata.keys() >= NOTE_REQUIRED_KEYS
        return is_note and digest != compute_content_digest(self.content)

    @property
    def location_fields(self) -> dict[str, Any]:
        """The values of `NOTE_LOCATION_TYPES`, which map a line of the content to a line of the file."""
        # The metadata of an entry that is not a note can have values of any type under these keys.
        fields = {
            key: self.metadata[key]
            for key, value_type in NOTE_LOCATION_TYPES.items()
            if type(self.metadata.get(key)) is value_type
        }
        # A file with the same text lacks the content's leading blank lines.
        if SOURCE_DIGEST_KEY in self.metadata and self.content[0].isspace():
            blank_count = self.content.removesuffix(self.content.lstrip()).count("\n")
            fields["line_offset"] = fields.get("line_offset", 0) - blank_count
        return fields

    def locate_in_file(self, line: int) -> str | None:
        """Return `path:line` for a `line` of the content, or None unless a file has the same text."""
        fields = self.location_fields
        has_same_text = not (self.differs_from_source or self.metadata.get("converted") is True)
        if "path" not in fields or not has_same_text or "source_missing" in self.lifecycle_flags:
            return None
        return format_file_location(line, **fields)

    @property
    def lifecycle_flags(self) -> dict[str, Any]:
        flags = {
            "archived": self.status == "archived",
            "expired": self.is_expired,
            "source_missing": self.metadata.get("source_missing") is True,
            "deprecated": self.is_deprecated,
        }
        return {name: True for name, applies in flags.items() if applies}

    def to_summary(self) -> Summary:
        fields = {name: getattr(self, name) for name in _SUMMARY_FIELDS}
        return Summary(
            **fields, **self.lifecycle_flags, **self.writer_fields, source_differs=self.differs_from_source
        )


class MarkedEntry(EntryMarkers, Entry):
    """An entry in a reply, with the markers that apply to it."""

    def __eq__(self, other: object) -> bool:
        """Compare by value and without the markers, so that a reply equals a plain `Entry`."""
        markers = set(EntryMarkers.model_fields)
        return isinstance(other, Entry) and self.model_dump(exclude=markers) == other.model_dump(
            exclude=markers
        )

    @property
    def differs_from_source(self) -> bool:
        # In a reply, `content` may be only a line range.
        return self.source_differs

    @classmethod
    def from_entry(cls, entry: Entry, **fields: Any) -> Self:
        fields |= {"source_differs": True} if entry.differs_from_source else {}
        # `model_construct` is far slower, because it inspects the signature of each `default_factory`.
        return cls.model_validate(entry.__dict__ | entry.writer_fields | fields)


_SUMMARY_FIELDS = ("id", *(name for name in Summary.model_fields if name not in LifecycleFlags.model_fields))


def _has_deprecation_notice(text: str) -> bool:
    # The substring test is many times faster than the pattern, and rules out nearly every entry.
    folded_text = text.casefold()
    has_word = any(word in folded_text for word in _DEPRECATION_WORDS)
    return has_word and _DEPRECATION_NOTICE.search(text) is not None


def format_file_location(line: int, path: str, line_offset: int = 0, first_line: int = 1) -> str:
    """Return `path:line` for a `line` of an entry's content, given the entry's `location_fields`."""
    return f"{path}:{max(line + line_offset, first_line)}"


def truncate_text(text: str, length: int) -> str:
    return text if len(text) <= length else text[:length] + "…"
