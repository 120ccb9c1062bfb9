"""A directed, typed edge between two entries."""

from datetime import datetime
from operator import is_none, not_
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AwareDatetime, BaseModel, Field, model_validator

from rickhouse.domain import limits
from rickhouse.domain.fields import CaseInsensitive, Name, limit_bytes
from rickhouse.domain.hashing import derive_id
from rickhouse.domain.message import Message
from rickhouse.domain.timestamps import get_current_time

RelationTypeName = Literal[
    "link", "corrects", "supersedes", "related", "blocks", "depends_on",
    "citation", "duplicate", "merge_source", "sync_source", "mentions", "chunk",
]  # fmt: skip
RelationType = Annotated[RelationTypeName, CaseInsensitive]

# What created a relation: an API caller, duplicate detection, the note importer, an import that conflicted
# with an edit, a link in an entry's text, or `suggest_links`.
Origin = Literal["caller", "dedup", "notes", "source", "text", "suggestion"]
# The kind of a review candidate. A `link` comes from `suggest_links` or from an import.
PairKind = Literal["conflict", "duplicate", "link"]
ReviewStatus = Literal["pending", "accepted", "rejected"]
Decision = Literal["accept", "duplicate", "supersedes", "related", "reject", "edit"]
# A caller's explanation of its verdict on two sentences.
Reasoning = Annotated[str, limit_bytes(limits.MAX_REASONING_BYTES)]
# The relation types that mark their target entry as outdated.
REPLACING_TYPES = ("supersedes", "corrects")
# Not `link`, because a suggestion would then have the same id as a later link in the text.
SUGGESTED_TYPE: RelationTypeName = "related"
_TYPES_BY_ORIGIN = {
    "dedup": ("duplicate",),
    "notes": ("link", "chunk"),
    "source": ("supersedes",),
    "text": ("link", "supersedes"),
    "suggestion": (SUGGESTED_TYPE,),
}
# Subtracted from the score of a link suggestion, so that its `queue_score` is negative.
_SUGGESTION_QUEUE_OFFSET = 2


def derive_relation_id(from_id: str, to_id: str, relation_type: str, number: int | None = None) -> str:
    """Derive the id from the endpoints and type, so that writing a relation is idempotent."""
    return derive_id("relation", from_id, to_id, relation_type, *filter(None, [number]))


def get_related_ids(metadata: object) -> list[str]:
    """Return the valid ids in `metadata["related_entries"]`."""
    values = metadata.get("related_entries") if isinstance(metadata, dict) else None
    if not isinstance(values, list):
        return []
    return [value for value in values if isinstance(value, str) and 0 < len(value) <= limits.MAX_ID_BYTES]


def is_valid_origin(origin: object, relation_type: object) -> bool:
    """Return whether `origin` can create relations of `relation_type`."""
    return origin == "caller" or relation_type in _TYPES_BY_ORIGIN.get(str(origin), ())


def migrate_relation_state(fields: Any) -> Any:
    """Migrate a relation from format 1 or Distillery, which have no `origin` field.

    Both store the review state in `metadata`; copy it to the typed fields.
    """
    if not isinstance(fields, dict) or "origin" in fields:
        return fields
    metadata = fields["metadata"] if isinstance(fields.get("metadata"), dict) else {}
    state = {}
    if metadata.get("review_status") in get_args(ReviewStatus):
        state["review_status"] = metadata["review_status"]
        if metadata.get("decision") in get_args(Decision):
            state["decision"] = metadata["decision"]
        if isinstance(score := metadata.get("suggestion_score"), int | float):
            state["suggestion_score"] = min(max(score, 0), 1)
    # Format 1 wrote only these keys. Metadata with any other key belongs to a caller and is preserved.
    is_internal = metadata.keys() - state.keys() == {"origin"} and metadata["origin"] != "caller"
    if is_internal and is_valid_origin(metadata["origin"], fields.get("relation_type")):
        state |= {"origin": metadata["origin"], "metadata": None}
    return _DEFAULT_STATE | fields | state


_DEFAULT_STATE: dict[str, Any] = {
    "origin": "caller",
    "review_status": None,
    "decision": None,
    "suggestion_score": None,
}


class SentenceConflict(BaseModel, frozen=True, defer_build=True):
    """Two conflicting sentences, referenced by key so that erasing an entry leaves none of its text."""

    from_sentence: Name
    to_sentence: Name
    # Distinguishes multiple conflicts between the same two entries.
    number: int = Field(ge=0, le=2**31)
    # Set, possibly to "", if a caller's verdict confirmed the conflict.
    reasoning: Reasoning | None = Field(default=None, exclude_if=is_none)


class ReviewDecision(BaseModel, frozen=True, defer_build=True):
    """The time and author of a review decision, and the id of the link that it created."""

    at: AwareDatetime
    by: Name
    link_id: Name | None = None
    # Set, possibly to "", if the decision is a caller's verdict that denied the conflict. It is separate from
    # `SentenceConflict.reasoning` so that `undo` restores an earlier confirmation.
    reasoning: Reasoning | None = Field(default=None, exclude_if=is_none)


class Relation(Message):
    id: str
    from_id: str
    to_id: str
    relation_type: RelationTypeName
    created_at: datetime
    weight: float | None
    valid_at: datetime | None
    invalid_at: datetime | None
    metadata: dict[str, Any] | None
    # Internal state, which callers cannot set through the `relations` operation.
    origin: Origin
    review_status: ReviewStatus | None
    decision: Decision | None
    suggestion_score: float | None
    finding: SentenceConflict | None = None
    ruling: ReviewDecision | None = None
    # When an undo reopened this pair, or a decision or undo last wrote this link.
    reviewed_at: AwareDatetime | None = Field(default=None, exclude_if=not_)
    # The link targets in the text of `from_id` that resolve to `to_id`.
    targets: list[str] | None = None

    _migrate_legacy_state = model_validator(mode="before")(migrate_relation_state)

    @classmethod
    def from_endpoints(
        cls, from_id: str, to_id: str, relation_type: RelationTypeName, **attributes: Any
    ) -> Self:
        defaults: dict[str, Any] = dict.fromkeys(("weight", "valid_at", "invalid_at", "metadata"))
        defaults["created_at"] = get_current_time()
        finding = attributes.get("finding")
        return cls(
            id=derive_relation_id(from_id, to_id, relation_type, finding.number if finding else None),
            from_id=from_id,
            to_id=to_id,
            relation_type=relation_type,
            **(defaults | _DEFAULT_STATE | attributes),
        )

    @property
    def is_pending(self) -> bool:
        return self.review_status == "pending"

    @property
    def is_link(self) -> bool:
        """Whether the relation is an actual link, as opposed to a pending or rejected candidate."""
        return self.review_status not in ("pending", "rejected")

    @property
    def is_automatic(self) -> bool:
        """Whether duplicate detection created the relation and, as it is unreviewed, may delete it."""
        return self.origin == "dedup" and self.decision is None

    @property
    def is_confirmed(self) -> bool:
        """Whether the relation is a pending conflict that a caller's verdict confirmed."""
        return self.is_pending and self.finding is not None and self.finding.reasoning is not None

    @property
    def is_denied(self) -> bool:
        """Whether a caller's verdict, as opposed to a review decision, rejected the conflict."""
        return self.decision == "reject" and self.ruling is not None and self.ruling.reasoning is not None

    @property
    def is_copy_link(self) -> bool:
        """Whether the relation links an exact copy (`from_id`) to its original."""
        return self.is_automatic and self.is_link

    @property
    def is_pending_conflict(self) -> bool:
        return self.is_pending and self.finding is not None

    @property
    def is_pending_suggestion(self) -> bool:
        return self.is_pending and self.origin == "suggestion"

    @property
    def marked_ids(self) -> set[str]:
        """The endpoints that the relation can mark as outdated, or as sharing another entry's conflicts."""
        if self.finding:
            return {self.from_id, self.to_id}
        if self.relation_type in REPLACING_TYPES:
            return {self.to_id}
        return {self.from_id} if self.is_copy_link else set()

    @property
    def is_tombstone(self) -> bool:
        """Whether the relation is the marker of a link that `undo` removed."""
        return bool(self.reviewed_at) and self.review_status == "rejected" and self.decision is None

    @property
    def last_reviewed_at(self) -> datetime | None:
        return self.ruling.at if self.ruling else self.reviewed_at

    def with_decision(self, decision: Decision, *, links: bool) -> Self:
        return self.model_copy(
            update={"review_status": "accepted" if links else "rejected", "decision": decision}
        )

    @property
    def kind(self) -> PairKind:
        if self.finding or self.origin == "source":
            return "conflict"
        return "duplicate" if self.relation_type == "duplicate" else "link"

    def get_sentence_key(self, entry_id: str) -> str | None:
        if self.finding is None:
            return None
        return self.finding.from_sentence if entry_id == self.from_id else self.finding.to_sentence

    @property
    def queue_score(self) -> float:
        """The priority in the review queue, highest first: negative for `suggest_links`, and otherwise 0..1.

        It is part of stored keys, so it must not change for the relations of a released format.
        """
        offset = _SUGGESTION_QUEUE_OFFSET if self.origin == "suggestion" else 0
        return (self.suggestion_score or 0.0) - offset

    def is_valid_at(self, timestamp: datetime) -> bool:
        return self.is_link and (self.invalid_at is None or self.invalid_at > timestamp)

    def get_other_id(self, entry_id: str) -> str:
        return self.to_id if self.from_id == entry_id else self.from_id
