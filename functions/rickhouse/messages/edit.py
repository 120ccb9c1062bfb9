"""Request and reply models for `get`, `update`, `revert`, `correct` and `erase`."""

import re
from operator import not_
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from rickhouse.domain.entry import MarkedEntry
from rickhouse.domain.fields import (
    Author,
    CaseInsensitive,
    Content,
    EntryType,
    Id,
    Name,
    Status,
    TimeBound,
    Timezone,
)
from rickhouse.domain.message import Message
from rickhouse.domain.revision import Version
from rickhouse.domain.truncation import reject_truncated_value
from rickhouse.messages.entry_fields import LabelFields, OptionalFields
from rickhouse.messages.request import Request

Clearable = Literal["project", "tags", "metadata", "session_id", "expires_at"]


def parse_line_range(text: str) -> tuple[int, int | None]:
    """Parse a 1-based line or range into (first, last). `last` is None for an open-ended range."""
    match = re.fullmatch(r"\W*?(\d{1,9})(?:\s*(-|–|:|,|\.\.)\s*(\d{1,9})?)?\W*", text)
    if not match or not 0 < int(match[1]) <= int(match[3] or match[1]):
        raise ValueError("must be a 1-based line number or ascending range, such as 10-40")
    first, separator, last = match.groups()
    if last:
        return int(first), int(last)
    return int(first), None if separator else int(first)


def _validate_line_range(value: object) -> str:
    """Validate a line range, and return it as a string. Also accept a pair, the form that replies use."""
    parse_line_range(str(value))
    return str(value)


Lines = Annotated[str, BeforeValidator(_validate_line_range)]


class EntryRequest(Request):
    entry_id: Id = Field(kw_only=False, description="The entry's id.")


class GetRequest(EntryRequest):
    include_archived: bool = Field(default=False, description="Return the entry even if it is archived.")
    version: Version | None = Field(default=None, description="Read this version instead.")
    as_of: TimeBound | None = Field(default=None, description="Read the version current at this time.")
    timezone: Timezone = None

    lines: Lines | None = Field(default=None, description="A line range, such as `10-40`.")
    char_offset: int = Field(default=0, ge=0, description="Skip this many characters of the first line.")
    section: Name | None = Field(default=None, description="Only the section with this heading.")
    outline: bool = Field(default=False, description="Only headings and their line ranges.")

    @model_validator(mode="after")
    def _check_exclusive_arguments(self) -> Self:
        if sum(map(bool, (self.lines, self.section, self.outline))) > 1:
            raise ValueError("Specify only one of lines, section and outline")
        if self.char_offset and not self.lines:
            raise ValueError("char_offset requires lines")
        if self.version and self.as_of:
            raise ValueError("Specify version or as_of, not both")
        return self


class Section(Message):
    heading: str
    level: int
    lines: tuple[int, int]


class GetReply(MarkedEntry):
    """An entry. The additional fields are set only if `content` is not the full text."""

    lines: tuple[int, int] | None = Field(default=None, exclude_if=not_)
    char_offset: int = Field(default=0, exclude_if=not_)
    total_lines: int | None = Field(default=None, exclude_if=not_)
    outline: list[Section] | None = Field(default=None, exclude_if=lambda outline: outline is None)


class VersionedRequest(Request):
    expected_version: Version | None = Field(
        default=None, description="The version that you read. Fails with CONFLICT if it is outdated."
    )

    @model_validator(mode="after")
    def _reject_truncated_values(self) -> Self:
        for name, value in self:
            reject_truncated_value(name, value)
        return self


class UpdateRequest(EntryRequest, VersionedRequest, OptionalFields):
    content: Content | None = Field(default=None, description="New text.")
    lines: Lines | None = Field(
        default=None, description="Replace only these lines with `content`. Requires `expected_version`."
    )
    entry_type: EntryType | None = Field(default=None, description="A new type.")
    author: Author | None = Field(default=None, description="A new author.")
    status: Status | None = Field(
        default=None, description="`archived` hides the entry; `active` restores it."
    )
    clear: list[Annotated[Clearable, CaseInsensitive]] | None = Field(
        default=None, max_length=5, description="Fields to clear."
    )

    @model_validator(mode="after")
    def _check_changes(self) -> Self:
        fields = [name for name in type(self).model_fields if name not in ("entry_id", "expected_version")]
        if not self.clear and not self.model_fields_set & set(fields) - {"clear"}:
            raise ValueError(f"Specify at least one field to change: {', '.join(fields)}")
        if self.lines and not (self.content and self.expected_version):
            raise ValueError(
                "lines requires expected_version and non-empty content. To delete lines, "
                "include an adjacent line in both lines and content"
            )
        if conflicting_fields := [name for name in self.clear or () if getattr(self, name)]:
            raise ValueError(f"{conflicting_fields[0]} is both set and listed in clear; omit one of them")
        return self


class RevertRequest(EntryRequest, VersionedRequest):
    version: Version | None = Field(
        default=None, kw_only=False, description="The version to restore. Default: the previous version."
    )
    undo_version: Version | None = Field(
        default=None,
        description="Instead undo only this version's change, and keep later ones. Fails with CONFLICT if "
        "they overlap.",
    )

    @model_validator(mode="after")
    def _check_exclusive_arguments(self) -> Self:
        if self.version and self.undo_version:
            raise ValueError("Specify version or undo_version, not both")
        return self


class CorrectRequest(VersionedRequest, LabelFields):
    wrong_entry_id: Id = Field(kw_only=False, description="The entry to archive.")
    content: Content = Field(kw_only=False, description="The corrected text.")
    entry_type: EntryType | None = Field(default=None, description="Default: the incorrect entry's type.")
    author: Author | None = Field(default=None, description="Default: the incorrect entry's author.")
    replace_all: bool = Field(default=False, description="Confirms replacing a much longer entry.")


class CorrectReply(Message):
    correction_entry_id: str
    archived_entry_id: str


class EraseReply(Message):
    entry_id: str
    erased: bool
    # The entry's proposals and the later parts of a split note.
    also_erased: list[str] = Field(default_factory=list)
    # The entries whose current content contains some of the erased text.
    still_in: list[str] = Field(default_factory=list)
    message: str | None = None
