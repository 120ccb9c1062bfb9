"""Request and reply models of `relations`."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from rickhouse.domain import limits
from rickhouse.domain.difference import Difference, SentenceLocation
from rickhouse.domain.entry import LifecycleFlags
from rickhouse.domain.fields import CaseInsensitive, Content, Id, Instant, Metadata, TimeText
from rickhouse.domain.message import Message
from rickhouse.domain.relation import Decision, PairKind, Relation, RelationType, RelationTypeName
from rickhouse.domain.revision import Version
from rickhouse.domain.timestamps import parse_instant
from rickhouse.domain.truncation import reject_truncated_value
from rickhouse.messages.filters import Projects
from rickhouse.messages.graph_metrics import MetricArguments, MetricReplyFields
from rickhouse.messages.link_suggestions import LinkEvidence, SuggestionReplyFields
from rickhouse.messages.request import Request

Action = Literal[
    "add", "get", "remove", "traverse", "list_candidates", "resolve_candidate", "list_decisions", "undo",
    "suggest_links", "metrics", "reconcile",
]  # fmt: skip
Direction = Literal["outgoing", "incoming", "both"]
# What keeping one entry of a pair does. `replace_content` resolves an import's proposal with the kept text.
KeepEffect = Literal["replace_content", "archive_entry", "edit_sentence"]

_REQUIRED_FIELDS: dict[Action, tuple[str, ...]] = {
    "add": ("from_id", "to_id", "relation_type"),
    "get": ("entry_id",),
    "remove": ("relation_id",),
    "traverse": ("entry_id",),
    "list_candidates": (),
    "list_decisions": (),
    "undo": ("relation_id",),
    "suggest_links": (),
    "metrics": ("metric",),
    "reconcile": (),
    "resolve_candidate": ("relation_id", "decision"),
}


class RelationAttributes(Request):
    weight: float | None = Field(default=None, description="`add`: any number; it does not affect ranking.")
    valid_at: TimeText | None = Field(default=None, description="`add`: when the relation became valid.")
    invalid_at: TimeText | None = Field(
        default=None, description="`add`: when it ends. Searches stop following it."
    )
    metadata: Metadata | None = Field(default=None, description="`add`: any JSON object.")

    def get_attributes(self) -> dict[str, Any]:
        """Return the attributes that are not None, converted to the field types of `Relation`."""
        values = {name: getattr(self, name) for name in RelationAttributes.model_fields}
        timestamps = {
            name: parse_instant(values[name]) for name in ("valid_at", "invalid_at") if values[name]
        }
        return {name: value for name, value in (values | timestamps).items() if value is not None}

    @model_validator(mode="after")
    def _check_validity_period(self) -> Self:
        check_validity(self.get_attributes())
        return self


def check_validity(attributes: dict[str, Any]) -> None:
    """Raise ValueError if `invalid_at` precedes `valid_at`."""
    valid_at, invalid_at = attributes.get("valid_at"), attributes.get("invalid_at")
    if valid_at and invalid_at and invalid_at < valid_at:
        raise ValueError("invalid_at must not be before valid_at")


class RelationsRequest(MetricArguments, RelationAttributes):
    action: Annotated[Action, CaseInsensitive] = Field(kw_only=False, description="What to do.")
    from_id: Id | None = Field(default=None, description="`add`: the entry that the relation starts at.")
    to_id: Id | None = Field(default=None, description="`add`: the entry that it points to.")
    relation_type: RelationType | None = Field(
        default=None, description="`add`: its type. Elsewhere, a filter."
    )
    entry_id: Id | None = Field(
        default=None,
        description="The start entry. In lists, a filter. Without it, `suggest_links` queues its pairs.",
    )
    direction: Annotated[Direction, CaseInsensitive] = Field(
        default="both", description="`get`, `traverse`: edge direction."
    )
    hops: int = Field(default=2, ge=1, le=3, description="`traverse`: the maximum depth.")
    relation_id: Id | None = Field(
        default=None, description="`remove`, `resolve_candidate`, `undo`: the relation."
    )
    decision: Annotated[Decision, CaseInsensitive] | None = Field(
        default=None,
        description="`accept` applies the suggestion. `supersedes` archives the side that is not kept, "
        "and `edit` replaces its sentence.",
    )
    keep: Id | None = Field(default=None, description="The entry to keep. Default: the newer.")
    text: Content | None = Field(
        default=None, description="`edit`: the new sentence. Default: its `rewording`."
    )
    from_version: Version | None = Field(default=None, description="The expected version of `from_entry`.")
    to_version: Version | None = Field(default=None, description="The expected version of `to_entry`.")
    decided_at: TimeText | None = Field(
        default=None, description="`undo`: the expected time of the decision."
    )
    project: Projects | None = Field(default=None, description="In lists: pairs with a side in this project.")
    kind: Annotated[PairKind, CaseInsensitive] | None = Field(
        default=None, description="In lists: only this kind."
    )
    limit: int = Field(default=50, ge=1, le=limits.MAX_PAGE_SIZE, description="In lists: the page size.")
    offset: int = Field(default=0, ge=0, le=2**31, description="In lists: the number of pairs to skip.")

    @property
    def writes(self) -> bool:
        if self.action == "suggest_links":
            return self.entry_id is None
        return self.action in ("add", "remove", "resolve_candidate", "undo", "reconcile")

    @model_validator(mode="after")
    def _check_required_fields(self) -> Self:
        if missing := [name for name in _REQUIRED_FIELDS[self.action] if getattr(self, name) is None]:
            raise ValueError(f"action {self.action} requires {' and '.join(missing)}")
        reject_truncated_value("text", self.text)
        return self


class CandidateEntry(Message):
    """One of the two entries of a review candidate."""

    id: str
    title: str
    project: str | None
    author: str
    version: int
    # When this text last changed. None if it was imported without a date.
    changed_at: Instant | None
    # `evidence` is the conflicting sentence. Without one, `content_preview` is set instead.
    evidence: SentenceLocation | None = None
    content_preview: str | None = None
    # The sentence that `edit` writes if the other side is kept. If absent, `edit` requires `text`.
    rewording: str | None = None
    # The text that an import's proposal is resolved to if this side is kept. It may be long, so
    # `list_candidates` sets it only if `entry_id` is the proposal.
    resolved_content: str | None = None


class ReviewChoice(Message):
    """A decision that a pair allows. `decision` and `keep` are arguments of `resolve_candidate`."""

    decision: Decision
    keep: str | None = None
    effect: KeepEffect | None = None
    is_suggested: bool = False


class Candidate(Message):
    """A pair of entries that is pending review or has been decided."""

    id: str
    from_id: str
    to_id: str
    relation_type: RelationTypeName
    kind: PairKind
    suggestion_score: float
    # None if it is not known which side is newer.
    newer_id: str | None
    # None if no action is certain to preserve the remaining text and its readers.
    suggested_action: Decision | None
    # The sides that `supersedes` may archive, because the other side covers all of their text.
    archivable: list[str]
    differences: list[Difference]
    from_entry: CandidateEntry
    to_entry: CandidateEntry
    decision: Decision | None = None
    decided_at: Instant | None = None
    decided_by: str | None = None
    # Set if the decision kept one side. `effect` is what it did, and `new_sentence` is what `edit` wrote.
    retained_id: str | None = None
    effect: KeepEffect | None = None
    new_sentence: str | None = None
    # A caller's verdict from `find_similar`, and its explanation as plain text.
    verdict: Literal["confirmed", "denied"] | None = None
    reasoning: str | None = None
    # Why `suggest_links` suggested the pair.
    reason: str | None = None
    evidence: LinkEvidence | None = None
    # Absent once the pair is decided.
    choices: list[ReviewChoice] = Field(default_factory=list)


class Node(LifecycleFlags):
    depth: int
    title: str


class Edge(Message):
    from_id: str
    to_id: str
    relation_type: RelationTypeName


class RelationsReply(MetricReplyFields, SuggestionReplyFields):
    """The reply of every action. Each action sets a subset of the fields."""

    action: Action | None = None
    relation_id: str | None = None
    from_id: str | None = None
    to_id: str | None = None
    relation_type: RelationTypeName | None = None
    weight: float | None = None
    valid_at: str | None = None
    invalid_at: str | None = None
    metadata: dict[str, Any] | None = None
    entry_id: str | None = None
    direction: Direction | None = None
    relations: list[Relation] = Field(default_factory=list)
    candidates: list[Candidate] = Field(default_factory=list)
    count: int = 0
    total_count: int = 0
    removed: bool = False
    root: str | None = None
    hops: int = 0
    nodes: list[Node] = Field(default_factory=list)
    edges: list[Edge] = Field(default_factory=list)
    node_count: int = 0
    edge_count: int = 0
    truncated: bool = False
    decision: Decision | None = None
    decided_at: Instant | None = None
    decided_by: str | None = None
    # True if `resolve_candidate` changed nothing, and reports the earlier decision of `decided_by`.
    already_decided: bool = False
    promoted: bool = False
    archived_entry_id: str | None = None
    edited_entry_id: str | None = None
