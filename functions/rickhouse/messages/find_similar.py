"""Request and reply models for `find_similar`."""

from operator import not_
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from rickhouse.domain import limits
from rickhouse.domain.difference import Difference, SentenceLocation
from rickhouse.domain.fields import CaseInsensitive, EntryTypeName, Id, Instant, Name, Score, limit_bytes
from rickhouse.domain.message import Message
from rickhouse.domain.relation import Reasoning, RelationTypeName
from rickhouse.messages.filters import FilterArguments
from rickhouse.messages.search import Limit, OutputMode, Result

DedupAction = Literal["create", "link", "merge", "skip"]
AcceptAction = Literal["link", "merge", "duplicate"]


class LlmResponse(BaseModel, defer_build=True):
    entry_id: Id
    is_conflict: bool
    reasoning: Annotated[Reasoning, BeforeValidator(lambda text: text or "")] = ""
    # `Conflict.sentence_pair`, which identifies the two sentences that the verdict is about.
    sentence_pair: Name | None = None


class SimilarRequest(FilterArguments):
    content: Annotated[str, limit_bytes(limits.MAX_CONTENT_BYTES)] | None = Field(
        default=None, kw_only=False, description="The text to compare. Default: the anchor entry's content."
    )
    source_entry_id: Id | None = Field(
        default=None, description="The anchor entry, which is excluded from the results."
    )
    source_entry_ids: Annotated[list[Id], Field(min_length=1, max_length=limits.MAX_SEEDS)] | None = Field(
        default=None,
        description="Several anchors, queried separately. Excludes content, checks and actions.",
    )
    threshold: Score = Field(default=0.8, description="The minimum cosine similarity.")
    limit: Limit = Field(default=10, description="The maximum number of results per anchor.")
    exclude_linked: bool = Field(default=False, description="Exclude entries already linked to the anchor.")
    dedup_action: bool = Field(
        default=False, description="Also recommend `create`, `link`, `merge` or `skip`."
    )
    conflict_check: bool = Field(
        default=False,
        description="Also list possibly conflicting sentences, each with an LLM prompt.",
    )
    llm_responses: Annotated[list[LlmResponse], Field(max_length=limits.MAX_RESULTS)] | None = Field(
        default=None,
        description="Your verdicts on those prompts, with `conflict_check`. Copy each `sentence_pair`. "
        "Recorded for review if you have `source_entry_id` and the write role.",
    )
    accept_action: Annotated[AcceptAction, CaseInsensitive] | None = Field(
        default=None,
        description="Link the anchor to each result, as `related`, `merge_source` or `duplicate`.",
    )
    output_mode: OutputMode = Field(default="full", description="Full entries, summaries, or only ids.")

    @property
    def text(self) -> str | None:
        return self.content if self.content and not self.content.isspace() else None

    @model_validator(mode="after")
    def _check_argument_combination(self) -> Self:
        if self.source_entry_ids is not None:
            single_anchor_fields = (
                "content", "source_entry_id", "dedup_action", "conflict_check", "accept_action",
                "llm_responses",
            )  # fmt: skip
            conflicting = [name for name in single_anchor_fields if getattr(self, name) not in (None, False)]
            if conflicting:
                raise ValueError(f"source_entry_ids cannot be combined with {', '.join(conflicting)}")
        elif self.source_entry_id is None:
            if self.text is None:
                raise ValueError("Specify content, source_entry_id or source_entry_ids")
            if self.exclude_linked or self.accept_action:
                raise ValueError("exclude_linked and accept_action require source_entry_id")
        if self.llm_responses is not None and not self.conflict_check:
            raise ValueError("llm_responses requires conflict_check=true")
        return self


class SimilarResult(Result):
    conflict_prompt: str | None = None


class SimilarEntry(Message):
    entry_id: str
    score: float
    content_preview: str
    entry_type: EntryTypeName
    author: str
    written_by: str | None = Field(default=None, exclude_if=not_)
    project: str | None
    created_at: Instant
    differences: list[Difference]


class DedupRecommendation(Message):
    action: DedupAction
    highest_score: float
    reasoning: str
    similar_entries: list[SimilarEntry]


class Evidence(Message):
    stored: SentenceLocation
    new: SentenceLocation


class Conflict(Message):
    entry_id: str
    content_preview: str
    similarity_score: float
    differences: list[Difference]
    evidence: Evidence
    # An opaque id of the two sentences of `evidence`, to send back in `llm_responses`.
    sentence_pair: str
    # True if the stored entry also contains the new sentence verbatim.
    already_held: bool = False
    conflict_prompt: str | None = None
    conflict_reasoning: str | None = None


class ConflictEvaluation(Message):
    has_conflicts: bool
    conflicts: list[Conflict]


class VerdictOutcome(Message):
    """What was recorded for one item of `llm_responses`."""

    entry_id: str
    outcome: Literal["queued", "withdrawn", "not_recorded"]
    relation_id: str | None = None
    # Why the outcome is `not_recorded`.
    reason: str | None = None


class AcceptOutcome(Message):
    to_id: str
    persisted: bool
    relation_id: str | None = None
    relation_type: RelationTypeName | None = None
    newly_persisted: bool = False
    error: str | None = None


class SeedResults(Message):
    results: list[SimilarResult]
    count: int
    excluded_count: int


class SimilarReply(Message):
    results: list[SimilarResult] = Field(default_factory=list)
    count: int = 0
    results_by_seed: dict[str, SeedResults] = Field(default_factory=dict)
    seed_count: int = 0
    threshold: float
    excluded_linked_count: int = 0
    dedup: DedupRecommendation | None = None
    conflict_candidates: list[Conflict] = Field(default_factory=list)
    conflict_candidates_count: int = 0
    conflict_message: str | None = None
    conflict_evaluation: ConflictEvaluation | None = None
    verdicts: list[VerdictOutcome] = Field(default_factory=list)
    accept_action: AcceptAction | None = None
    accept_relation_type: RelationTypeName | None = None
    accept_persisted_count: int = 0
    accept_outcomes: list[AcceptOutcome] = Field(default_factory=list)
