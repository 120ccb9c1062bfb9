"""Derives the facets, timestamps and terms that an index stores for an entry. Filters match on these."""

from contextlib import suppress
from itertools import accumulate
from typing import Literal

import xxhash

from rickhouse.domain.entry import Entry
from rickhouse.domain.hashing import hash_values
from rickhouse.domain.index_queries import MAX_TIMESTAMP, TimeField
from rickhouse.domain.metadata_facets import VALUE_FACET_PREFIX, extract_metadata_facets
from rickhouse.domain.records import Record
from rickhouse.domain.revision import hash_writer
from rickhouse.domain.timestamps import parse_instant, to_microseconds
from rickhouse.text.normalize import hash_content, hash_template
from rickhouse.text.references import extract_link_keys, extract_references
from rickhouse.text.terms import extract_terms

# The prefixes of the facets that `Index.count_facets` supports.
COUNTABLE_PREFIXES = ("entry_type=", "status=", "author=", "project=", "source=", "tag=", VALUE_FACET_PREFIX)
# A title or alias term that occurs among this many leading content terms is not indexed again.
_LEADING_TERM_COUNT = 30
# The metadata keys that identify an entry's source. Unlike in a `metadata` filter, they match only exactly.
_INDEXED_METADATA_KEYS = ("source_url", "external_id", "collection")
# The entry differs from its file, and is a note's first or only part, or a later one.
DIFFERING_NOTE_FACET, DIFFERING_PART_FACET = "source_differs=note", "source_differs=part"
# `Record.earlier_writers` is None.
UNKNOWN_WRITERS_FACET = "writer"
# A token imported the current version, so its write time is unverified.
CARRIED_FACET = "carried"


def format_facet(name: str, value: str | None) -> str:
    return name if value is None else f"{name}={value}"


def format_project_facet(project: str | None) -> str:
    """Return the facet for `project`. The empty string and None both mean no project."""
    return format_facet("project", project or None)


def format_metadata_facet(key: str, value: str) -> str:
    """Return the facet for a metadata value, hashed because it may exceed the index's term length."""
    return format_facet(key, hash_values(value))


def format_writer_facet(name: str) -> str:
    return format_facet("writer", hash_writer(name))


def format_link_facet(side: Literal["asks", "answers"], key: str) -> str:
    """Return the facet for a link `key` that an entry references ("asks") or resolves ("answers")."""
    return format_facet(side, xxhash.xxh3_64_hexdigest(key.encode(errors="replace")))


def compute_fingerprint(entry: Entry) -> str:
    """Hash the content and descriptive fields. Entries with equal fingerprints are exact duplicates."""
    return hash_values(
        entry.content, entry.entry_type, entry.source, entry.author, entry.project, sorted(entry.tags),
        entry.verification, entry.metadata, entry.session_id,
        entry.expires_at and to_microseconds(entry.expires_at),
    )  # fmt: skip


def extract_facets(record: Record) -> list[str]:
    entry = record.entry
    field_names = ("entry_type", "status", "author", "source", "verification", "session_id")
    prefixes = {prefix for tag in entry.tags for prefix in accumulate(tag.split("/"), "{}/{}".format)}
    backfill = entry.metadata.get("backfill")
    referenced_keys = {key for reference in extract_references(entry) for key in reference.keys}
    return [
        *(format_facet(name, getattr(entry, name)) for name in field_names),
        format_project_facet(entry.project),
        *(format_facet("tag", tag) for tag in entry.tags),
        *(format_facet("tag_prefix", prefix) for prefix in prefixes),
        format_facet("tagged" if entry.tags else "untagged", None),
        *(
            format_metadata_facet(key, entry.metadata[key])
            for key in _INDEXED_METADATA_KEYS
            if key in entry.metadata
        ),
        *extract_metadata_facets(entry.metadata),
        format_facet("backfill", "true" if str(backfill).lower() == "true" else "false"),
        format_facet("wording", hash_content(entry.content)),
        format_facet("shape", hash_template(entry.content)),
        format_facet("fingerprint", compute_fingerprint(entry)),
        *(format_link_facet("answers", key) for key in extract_link_keys(entry)),
        *(format_link_facet("asks", key) for key in referenced_keys),
        *_extract_source_facets(entry),
        *_extract_writer_facets(record),
        *([CARRIED_FACET] if record.written.carried_by else []),
    ]


def _extract_writer_facets(record: Record) -> list[str]:
    if record.earlier_writers is None:
        return [UNKNOWN_WRITERS_FACET]
    return [format_facet("writer", hash_) for hash_ in record.earlier_writers | record.written.writer_hashes]


def _extract_source_facets(entry: Entry) -> list[str]:
    if entry.status == "archived" or entry.metadata.get("source_missing") or not entry.differs_from_source:
        return []
    # These facets count what `rickhouse diff` prints, which omits converted documents.
    if entry.metadata.get("converted") is True:
        return []
    return [DIFFERING_PART_FACET if entry.metadata.get("part_of") else DIFFERING_NOTE_FACET]


def extract_timestamps(record: Record) -> dict[TimeField, int]:
    """Return the timestamps that range filters use, in microseconds. "published" may be absent."""
    entry = record.entry
    return extract_dates(entry) | {
        "written": to_microseconds(record.written.at),
        "touched": to_microseconds(max(entry.updated_at, entry.accessed_at or entry.updated_at)),
        "expires": to_microseconds(entry.expires_at) if entry.expires_at else MAX_TIMESTAMP,
    }


def extract_dates(entry: Entry) -> dict[TimeField, int]:
    """Return when `entry` was created and, if its source says so, published."""
    timestamps: dict[TimeField, int] = {"created": to_microseconds(entry.created_at)}
    if isinstance(published := entry.metadata.get("published_at"), str):
        with suppress(ValueError):
            timestamps["published"] = to_microseconds(parse_instant(published))
    return timestamps


def extract_entry_terms(entry: Entry) -> list[str]:
    """Return the BM25 terms of the entry's content, followed by those of its title and aliases."""
    content_terms = extract_terms(entry.content)
    name_terms = dict.fromkeys(extract_terms(" ".join(entry.names)))
    return content_terms + [term for term in name_terms if term not in content_terms[:_LEADING_TERM_COUNT]]
