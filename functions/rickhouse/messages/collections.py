"""Request and reply models for `collections`, which the import client calls."""

from typing import Literal, Self

from pydantic import Field, model_validator

from rickhouse.domain import limits
from rickhouse.domain.collection import Collection
from rickhouse.domain.fields import Content, Id, Name
from rickhouse.domain.index_queries import SortKey
from rickhouse.domain.message import Message
from rickhouse.domain.note import NoteState
from rickhouse.messages.request import Request

# With its erased digests, a collection must fit one DynamoDB item.
_MAX_COLLECTION_BYTES = 128 * limits.KIB
_REQUIRED_FIELDS = {
    "list_notes": ("collection_id",),
    "count_differing": ("collection_id",),
    "preview_merge": ("entry_id", "content"),
    "save": ("collection",),
}


class CollectionsRequest(Request):
    action: Literal["list", "list_notes", "count_differing", "preview_merge", "save"] = Field(
        description="The action to perform."
    )
    collection_id: Name | None = Field(
        default=None, description="For `list_notes` and `count_differing`: the collection's id."
    )
    entry_id: Id | None = Field(default=None, description="For `preview_merge`: the note's id.")
    content: Content | None = Field(
        default=None, description="For `preview_merge`: the file's text, to merge the note's edits into."
    )
    project: Name | None = Field(default=None, description="For `preview_merge`: the file's project.")
    cursor: SortKey | None = Field(default=None, description="For `list_notes`: the previous page's cursor.")
    collection: Collection | None = Field(
        default=None, description="For `save`: a listed collection with its changes, or a new one with no id."
    )
    dry_run: bool = Field(default=False, description="For `save`: return the result without writing.")

    @model_validator(mode="after")
    def _check_arguments(self) -> Self:
        for name in _REQUIRED_FIELDS.get(self.action, ()):
            if getattr(self, name) is None:
                raise ValueError(f"{name} is required for action {self.action}")
        if self.collection and len(self.collection.model_dump_json().encode()) > _MAX_COLLECTION_BYTES:
            raise ValueError(f"collection must be at most {_MAX_COLLECTION_BYTES:,} bytes as JSON")
        return self


class StoredNote(Message):
    id: str
    title: str
    archived: bool
    state: NoteState
    # The content digest of the entry, or of its latest correction.
    content_digest: str
    # True if the entry is archived, and a correction that is not archived has replaced it.
    corrected: bool = False
    # True if the metadata, tags or author may have been redacted.
    has_redaction_marker: bool = False

    @property
    def source_digest(self) -> str:
        return self.state.source_digest or self.content_digest

    @property
    def differs_from_source(self) -> bool:
        return self.source_digest != self.content_digest


class MergePreview(Message):
    outcome: Literal["merged", "conflict", "pending_review", "no_merge_base", "project_conflict"]
    # Set if `outcome` is `merged`.
    content: str | None = None


class CollectionsReply(Message):
    collections: list[Collection] = Field(default_factory=list)
    notes: list[StoredNote] = Field(default_factory=list)
    cursor: SortKey | None = None
    differing_count: int = 0
    merge: MergePreview | None = None
