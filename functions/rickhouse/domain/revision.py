"""Entry history: revisions stored as reverse deltas, and snapshots of an entry's import source."""

from operator import not_
from typing import Annotated, Any

import xxhash
from pydantic import AfterValidator, AwareDatetime, BaseModel, Field

from rickhouse.domain.fields import Name
from rickhouse.domain.timestamps import convert_to_utc, to_microseconds

# Values of `WriteInfo.action`. The prefix is followed by the pair's id.
REVIEW_ACTION_PREFIX = "review "
UNDO_ACTION = "undo"

Version = Annotated[int, Field(ge=1, le=2**53)]
_WriteTime = Annotated[AwareDatetime, AfterValidator(convert_to_utc)]


def hash_writer(name: str) -> str:
    """Return a short hash of `name`. Writer names can be long, and must not outlast a redaction."""
    return xxhash.xxh32_hexdigest(name.encode())


class WriteInfo(BaseModel, frozen=True, defer_build=True):
    """The time, author, interface and operation of the write that created a version."""

    at: _WriteTime
    by: Name
    # `via` is the interface, such as `cli` or `mcp`. `action` is the operation and its source, such as
    # `import march.csv`.
    via: Name
    action: Name
    # The name of the token that imported this version from another store. If set, the fields above are
    # unverified values from that store.
    carried_by: Name | None = None
    # The time of that import. Format 2 did not record it.
    carried_at: _WriteTime | None = Field(default=None, exclude_if=not_)

    @property
    def writer_hashes(self) -> set[str]:
        return {hash_writer(name) for name in (self.by, self.carried_by) if name}

    def matches(self, writer: str, since: int) -> bool:
        """Whether `writer` wrote or imported this version at or after `since`, in microseconds.

        If `carried_by` is set, a match on `by` is unverified.
        """
        is_writer = self.by == writer and to_microseconds(self.at) >= since
        is_importer = self.carried_by == writer and to_microseconds(self.carried_at or self.at) >= since
        return is_writer or is_importer

    def is_verified_writer(self, name: str | None) -> bool:
        """Whether `name` is the writer, and was not taken from an export that a token imported."""
        return self.by == name and not self.carried_by

    def is_verified_before(self, timestamp: int) -> bool:
        """Whether this store's clock dates the write before `timestamp`, and so all earlier versions."""
        return not self.carried_by and to_microseconds(self.at) < timestamp


class Delta(BaseModel, frozen=True, defer_build=True):
    """The differences that transform one version of an entry into another."""

    fields: dict[str, Any] = Field(default_factory=dict)
    # (start, end, replacement) character ranges, in ascending order.
    edits: list[tuple[int, int, str]] = Field(default_factory=list)
    # The checksum of the base text, which prevents applying `edits` to any other text.
    checksum: Name


class Revision(BaseModel, frozen=True, defer_build=True):
    """A replaced version, stored as a reverse delta from the next stored version."""

    version: Version
    written: WriteInfo
    delta: Delta


class SourceSnapshot(BaseModel, frozen=True, defer_build=True):
    """The file, directory or document that an entry was imported from, and its state at the last import."""

    name: Name | None
    # The source's state is this version of the entry with `delta` applied.
    version: Version
    delta: Delta | None = None
    # The project that the import assigned to entries without one.
    default_project: Name | None = None
