"""The importer's state for an entry that was read from a note file."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, ValidationError

from rickhouse.domain.content_digest import SOURCE_DIGEST_KEY
from rickhouse.domain.entry import Entry
from rickhouse.domain.fields import Id, Name, limit_bytes
from rickhouse.domain.hashing import hash_values

MAX_FORMER_PATHS = 10
# The fields of `NoteState` that are exposed in an entry's metadata. Writes to these keys are ignored.
NOTE_METADATA_KEYS = frozenset({
    "collection", "path", "digest", "first_id", "former_paths", "part_of", "line_offset", "first_line",
    "repository", "repository_path", "committed", "draft_in", "source_missing", "converted",
    SOURCE_DIGEST_KEY,
})  # fmt: skip
# These can change with any edit of a note's file, so `history` does not list them as changed fields,
# and they create no version by themselves.
NOTE_KEYS_HIDDEN_IN_HISTORY = frozenset(
    {"digest", "committed", "draft_in", "line_offset", "first_line", SOURCE_DIGEST_KEY}
)
_TEXT_DIGEST_LENGTH = 16
_MAX_PATH_BYTES = 4096
_ID_HASH_LENGTH = 8
# Leaves room within `MAX_ID_BYTES` for the hash and a part number.
_MAX_SLUG_BYTES = 150

FilePath = Annotated[str, limit_bytes(_MAX_PATH_BYTES)]


class NoteState(BaseModel, frozen=True, defer_build=True):
    """The file that an entry was imported from, and the checkout of that file that was last imported."""

    collection_id: Name
    collection: Name
    # Relative to the collection's root directory.
    path: FilePath
    # The digest of the file's text or bytes, followed by the digest of its import options and git attributes.
    digest: Name = ""
    # The content digest of this part of the file. Empty for a note of format 1 or 2 that was never edited.
    source_digest: Annotated[Name, Field(pattern=r"^(\d{1,9}-\w+)?$")] = ""
    # The digest of the inputs other than the body: the path, the import options and the front matter.
    attributes_digest: Name = ""
    # The entry's id, if it can no longer be derived from `path`.
    first_id: Id | None = None
    former_paths: tuple[FilePath, ...] = Field(default=(), max_length=MAX_FORMER_PATHS)
    # For the later parts of a split note, the id of the first part.
    part_of: Id | None = None
    line_offset: int = 0
    first_line: int | None = None
    source_missing: bool = False
    # True for a document, whose text is converted to Markdown and has no lines in the file.
    converted: bool = False
    # For a document, the number of its parts, which shows whether an import stored all of them.
    part_count: int = 1
    # The id that Notion or Confluence gave to the page, which survives a change of its path and text.
    page_id: Name | None = None

    # The repository's first commit, and the file's path in it.
    repository: Name | None = None
    repository_path: FilePath | None = None
    # The last commit that changed the file, and its time in seconds. Format 2 stored only the time.
    commit: Name | None = None
    committed: int | None = None
    host: Name | None = None
    work_tree: FilePath | None = None
    # The file's directory, if the imported state was not committed.
    draft_in: FilePath | None = None

    @classmethod
    def from_metadata(cls, entry: Entry) -> Self | None:
        """Read the state that formats 1 and 2 stored in metadata.

        Return None for a correction or a copy, which has the same metadata under a different id.
        """
        metadata = entry.metadata
        if "collection" in metadata and "path" in metadata:
            with suppress(ValidationError):
                fields = {key: metadata[key] for key in NOTE_METADATA_KEYS & metadata.keys()}
                note = cls(collection_id=metadata["collection"], **fields)
                if entry.id.startswith(note.first_id or derive_note_id(note.collection, note.path)):
                    return note
        return None

    @property
    def text_digest(self) -> str:
        return self.digest[:_TEXT_DIGEST_LENGTH]

    def apply_to_metadata(self, metadata: Mapping[str, Any]) -> dict[str, Any]:
        note_fields = self.model_dump(mode="json", include=set(NOTE_METADATA_KEYS), exclude_defaults=True)
        return strip_note_keys(metadata) | note_fields


def strip_note_keys(metadata: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in metadata.items() if key not in NOTE_METADATA_KEYS}


def without_note_keys(entry: Entry) -> Entry:
    return entry.model_copy(update={"metadata": strip_note_keys(entry.metadata)})


def derive_note_id(collection_id: str, path: str, attempt: int = 0) -> str:
    """Return a readable id that is the same on every import. `attempt` counts id collisions."""
    words = re.findall(r"[^\W_]+", path.rpartition(".")[0].lower())
    slug = "-".join(words).encode()[-_MAX_SLUG_BYTES:].decode(errors="ignore")
    suffix = hash_values(collection_id, path, *filter(None, [attempt]))[:_ID_HASH_LENGTH]
    return f"{slug}-{suffix}".lstrip("-")
