"""Request and reply models for `import`: the input lines, and the outcome of each line."""

from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, BeforeValidator, Field, model_validator

from rickhouse.domain import limits
from rickhouse.domain.collection import Collection
from rickhouse.domain.errors import RickhouseError
from rickhouse.domain.fields import Author, Id, Name, Score, Source, Tags, TimeText
from rickhouse.domain.message import Message
from rickhouse.domain.note import NoteState
from rickhouse.domain.relation import (
    Decision,
    Origin,
    Relation,
    RelationType,
    ReviewDecision,
    ReviewStatus,
    SentenceConflict,
    is_valid_origin,
    migrate_relation_state,
)
from rickhouse.domain.revision import Revision, SourceSnapshot, WriteInfo
from rickhouse.domain.timestamps import parse_instant
from rickhouse.messages.entry_fields import BatchItems, EntryInput
from rickhouse.messages.relations import RelationAttributes
from rickhouse.messages.request import Request

# Accepts integers, because source files often use row numbers as ids.
LineId = Annotated[Id, BeforeValidator(lambda value: str(value) if type(value) is int else value)]
Outcome = Literal["created", "updated", "merged", "conflict", "unchanged", "failed"]


class ExportMetadata(Request):
    """The storage metadata that an export adds to an entry, under the key `rickhouse`."""

    written: WriteInfo
    imported: Name | None = None
    upstream: SourceSnapshot | None = None
    note: NoteState | None = None
    collection: Collection | None = None
    # The write time of the last version that was merged from another store.
    merged: AwareDatetime | None = None
    # The write times of earlier versions, used to find the common ancestor of two stores' versions.
    lineage: list[AwareDatetime] = Field(default_factory=list, max_length=limits.MAX_LINEAGE)


class RevisionLine(Request):
    entry_id: Id
    revision: Revision


class EntryLine(EntryInput):
    drops_empty_values = False

    id: LineId | None = None
    author: Author | None = None
    source: Source = "import"
    created_at: TimeText | None = None
    updated_at: TimeText | None = None
    accessed_at: TimeText | None = None
    version: int = Field(default=1, ge=1, le=2**53)
    created_by: Name | None = None
    last_modified_by: Name | None = None
    rickhouse: ExportMetadata | None = None

    @model_validator(mode="before")
    @classmethod
    def _move_unknown_keys_to_metadata(cls, line: Any) -> Any:
        if not isinstance(line, dict):
            return line
        fields = cls.model_fields
        unknown_fields = {key: value for key, value in line.items() if key not in fields}
        known_fields = {key: value for key, value in line.items() if key in fields}
        metadata = known_fields.get("metadata") or {}
        if unknown_fields and isinstance(metadata, dict):
            known_fields["metadata"] = unknown_fields | metadata
        return known_fields


class RelationLine(RelationAttributes):
    drops_empty_values = False

    from_id: LineId
    to_id: LineId
    relation_type: RelationType = "related"
    created_at: TimeText | None = None
    # Ignored, because a relation's id is derived from its endpoints and type.
    id: str | None = None
    origin: Origin = "caller"
    review_status: ReviewStatus | None = None
    decision: Decision | None = None
    suggestion_score: Score | None = None
    finding: SentenceConflict | None = None
    ruling: ReviewDecision | None = None
    reviewed_at: AwareDatetime | None = None
    targets: list[str] | None = None

    _migrate_legacy_state = model_validator(mode="before")(migrate_relation_state)

    @model_validator(mode="after")
    def _check_origin(self) -> Self:
        if not is_valid_origin(self.origin, self.relation_type):
            raise ValueError(
                f"origin {self.origin} cannot create {self.relation_type} relations; omit origin"
            )
        return self

    def to_relation(self) -> Relation:
        state = self.model_dump(
            include={"origin", "review_status", "decision", "suggestion_score", "reviewed_at"}
        )
        state |= {name: value for name in ("finding", "ruling", "targets") if (value := getattr(self, name))}
        timestamps = {"created_at": parse_instant(self.created_at)} if self.created_at else {}
        return Relation.from_endpoints(
            self.from_id, self.to_id, self.relation_type, **self.get_attributes(), **state, **timestamps
        )


class ImportRequest(Request):
    entries: BatchItems = Field(
        default_factory=list, description="Entry lines, without their `links` and `revisions`."
    )
    revisions: BatchItems = Field(
        default_factory=list,
        description="Objects with an `entry_id` and an exported `revision`, newest first.",
    )
    gone: list[Id] = Field(
        default_factory=list,
        max_length=limits.MAX_REQUEST_ENTRIES,
        description="The ids of entries that were deleted from their source.",
    )
    notes: dict[Id, NoteState] = Field(
        default_factory=dict,
        max_length=limits.MAX_REQUEST_ENTRIES,
        description="The importer's state for notes, which may also be in `entries` or `gone`.",
    )
    relations: BatchItems = Field(
        default_factory=list, description="Relation objects between stored entries."
    )
    note_links: dict[Id, list[Id]] = Field(
        default_factory=dict,
        max_length=limits.MAX_REQUEST_ENTRIES,
        description="All link targets of each note. Its other relations of origin `notes` are removed.",
    )
    author: Author = Field(default="unknown", description="The default for entries without an author.")
    project: Name | None = Field(default=None, description="The default for entries without a project.")
    tags: Tags = Field(default_factory=list, description="Tags to add to every entry.")
    dry_run: bool = Field(
        default=False, description="Return the outcomes of `entries` and `gone` without writing."
    )
    is_current: bool = Field(default=False, description="Do not skip lines whose `updated_at` is outdated.")
    source: Name | None = Field(
        default=None,
        description="The source file or directory, to distinguish its rows from other sources' rows.",
    )


class LineOutcome(Message):
    outcome: Outcome
    id: str | None = None
    message: str | None = None
    code: str | None = None

    @classmethod
    def from_error(cls, error: RickhouseError) -> Self:
        return cls(outcome="failed", code=error.code, message=error.message)


class ImportReply(Message):
    entries: list[LineOutcome]
    relations: list[LineOutcome]
    revisions: list[LineOutcome] = Field(default_factory=list)
    archived: int = 0
    # The ids in `gone` that are edited parts of a shortened note. They stay active unless it changed project.
    edited_parts: list[str] = Field(default_factory=list)
