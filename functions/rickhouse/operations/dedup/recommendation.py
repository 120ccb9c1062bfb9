"""Comparing a text with its nearest entries, and recommending create, skip, merge or link."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from rickhouse.domain.entry import TITLE_LENGTH, Entry
from rickhouse.domain.index_queries import Filter, Hit, NearestQuery, get_similarity_sort_key
from rickhouse.domain.vectors import Vectors
from rickhouse.messages.find_similar import DedupAction, DedupRecommendation, SimilarEntry
from rickhouse.operations.context import Context
from rickhouse.operations.markers import MarkerReader
from rickhouse.operations.repository import entry_reads, writers
from rickhouse.operations.repository.duplicates import with_content_hash
from rickhouse.text.normalize import is_same_text
from rickhouse.text.word_diff import Comparison, compare_texts

MAX_COMPARED_ENTRIES = 5
_REASONS: dict[DedupAction, str] = {
    "skip": "Entry {id} already has the same text.",
    "create": "Entry {id} has the same text, but a later statement disputes it: store it to restate it.",
    "merge": "Entry {id} is similar (cosine {score:.2f}) but has `differences`: update it, or keep both.",
    "link": "Entry {id} is on the same subject (cosine {score:.2f}): store the text and link the two.",
}


@dataclass
class EntryMatch:
    """A stored `entry`, with its cosine similarity (`score`) to the query `text`."""

    entry: Entry
    score: float
    text: str

    @cached_property
    def is_exact_duplicate(self) -> bool:
        return is_same_text(self.entry.content, self.text)

    @cached_property
    def comparison(self) -> Comparison:
        return compare_texts(self.entry.content, self.text)

    @property
    def preview(self) -> str:
        return self.entry.content_preview[:TITLE_LENGTH]


def build_duplicate_query(text: str, vector: Vectors, entry_filter: Filter) -> NearestQuery:
    """Query exact duplicates by content hash, because different texts can also have a cosine of 1."""
    return NearestQuery(
        vector, "whole", with_content_hash(entry_filter, text), MAX_COMPARED_ENTRIES, include_entries=True
    )


def load_matches(
    context: Context, text: str, nearest_hits: Sequence[Hit], duplicate_hits: Sequence[Hit]
) -> list[EntryMatch]:
    hits = sorted(
        {hit.id: hit for hit in (*duplicate_hits, *nearest_hits)}.values(), key=get_similarity_sort_key
    )
    return [
        EntryMatch(entry, hit.similarity, text) for hit, entry in entry_reads.load_hit_entries(context, hits)
    ]


def select_top_matches(matches: Sequence[EntryMatch], threshold: float, limit: int) -> list[EntryMatch]:
    """Return the top `limit` matches. Exact duplicates are exempt from `threshold` and selected first."""
    eligible = [match for match in matches if match.score >= threshold or match.is_exact_duplicate]
    selected = sorted(eligible, key=lambda match: not match.is_exact_duplicate)[:limit]
    return sorted(selected, key=lambda match: (-match.score, match.entry.id))


def build_recommendation(context: Context, matches: Sequence[EntryMatch]) -> DedupRecommendation:
    if not matches:
        return DedupRecommendation(
            action="create", highest_score=0.0, reasoning="No entry is similar.", similar_entries=[]
        )
    duplicate = next((match for match in matches if match.is_exact_duplicate), None)
    best_match = duplicate or matches[0]
    action: DedupAction = "link" if best_match.score < context.settings.merge_threshold else "merge"
    if duplicate:
        # Stating a disputed text again makes it current, so skipping it would lose that fact.
        markers = MarkerReader(context, [duplicate.entry.project])
        action = "create" if markers.is_disputed(duplicate.entry.id) else "skip"
    similar_entries = [
        _build_similar_entry(match) for match in sorted(matches, key=lambda match: match is not best_match)
    ]
    writers.clear_unverified_writers(context, ((entry.entry_id, entry) for entry in similar_entries))
    return DedupRecommendation(
        action=action,
        highest_score=matches[0].score,
        reasoning=_REASONS[action].format(id=best_match.entry.id, score=best_match.score),
        similar_entries=similar_entries,
    )


def _build_similar_entry(match: EntryMatch) -> SimilarEntry:
    entry = match.entry
    return SimilarEntry(
        entry_id=entry.id,
        score=match.score,
        content_preview=match.preview,
        entry_type=entry.entry_type,
        author=entry.author,
        project=entry.project,
        created_at=entry.created_at,
        differences=match.comparison.differences,
        **entry.writer_fields,
    )
