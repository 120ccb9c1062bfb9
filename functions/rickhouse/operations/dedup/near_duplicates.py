"""Detecting near-duplicate entries: a high cosine similarity, and mostly equivalent sentences."""

from collections.abc import Iterable, Sequence

from more_itertools import unique_everseen

from rickhouse.domain.entry import Entry
from rickhouse.domain.index_queries import Hit, NearestQuery
from rickhouse.domain.vectors import Embedding
from rickhouse.operations.context import Context
from rickhouse.operations.dedup import conflict_candidates, queue_cleanup, review_queue, templates
from rickhouse.operations.dedup.sentence_coverage import extract_values, is_covered
from rickhouse.operations.repository import entry_reads
from rickhouse.operations.repository.duplicates import is_duplicate
from rickhouse.text import sentence_features
from rickhouse.text.normalize import hash_content
from rickhouse.text.sentences import Sentence, split_sentences
from rickhouse.text.statements.pair import StatementPair
from rickhouse.text.statements.statement import Statement
from rickhouse.text.statements.subjects import has_different_subjects

_MAX_COMPARED_ENTRIES = 8
_MAX_PAIRS_PER_ENTRY = 2
# Ranks a high-scoring conflict above a high-scoring duplicate in the review queue.
_DUPLICATE_WEIGHT = 0.9
# Entries whose terms have a lower Jaccard similarity are rejected without embedding their sentences.
_MIN_JACCARD = 0.4


def find_near_duplicates(context: Context, entry: Entry, embedding: Embedding) -> list[tuple[Hit, Entry]]:
    """Return the near-duplicates of `entry`, most similar first, without its exact duplicates."""
    query = NearestQuery(
        embedding.whole,
        "whole",
        review_queue.build_peer_filter(entry),
        _MAX_COMPARED_ENTRIES,
        context.settings.merge_threshold,
        include_entries=True,
    )
    neighbours = entry_reads.load_hit_entries(context, entry_reads.search_nearest(context, [query])[0])
    # The oldest of several exact duplicates represents them.
    neighbours.sort(key=lambda pair: (-pair[0].similarity, pair[1].creation_sort_key))
    distinct = list(
        unique_everseen(
            (pair for pair in neighbours if not is_duplicate(entry, pair[1])),
            lambda pair: hash_content(pair[1].content),
        )
    )
    return [(hit, other) for hit, other in distinct if is_near_duplicate(context, entry, other)]


def queue_duplicates(context: Context, entry: Entry, embedding: Embedding) -> None:
    """Queue the near-duplicates of `entry` for review, and dequeue those that no longer qualify."""
    near_duplicates = find_near_duplicates(context, entry, embedding)
    if templates.is_template_group(near_duplicates):
        ids = {other.id for _, other in near_duplicates}
        queue_cleanup.delete_candidates(
            context, ids, lambda relation: not relation.finding and {relation.from_id, relation.to_id} <= ids
        )
        near_duplicates = []
    for hit, other in near_duplicates[:_MAX_PAIRS_PER_ENTRY]:
        review_queue.enqueue_pair(
            context, review_queue.ReviewPair(entry, other, hit.similarity * _DUPLICATE_WEIGHT)
        )
    retained_ids = {other.id for _, other in near_duplicates}
    queue_cleanup.delete_candidates(
        context,
        [entry.id],
        lambda relation: not relation.finding and relation.get_other_id(entry.id) not in retained_ids,
    )


def is_near_duplicate(context: Context, entry: Entry, other: Entry) -> bool:
    """Whether most statements of each entry have an equivalent in the other."""
    left: Sequence[Sentence] = split_sentences(entry.content)
    right: Sequence[Sentence] = split_sentences(other.content)
    if not (left and right):
        return False
    if len(left) == len(right) == 1:
        return (
            conflict_candidates.is_whole_entry(left[0], entry)
            and conflict_candidates.is_whole_entry(right[0], other)
            and extract_values(left[0].plain) == extract_values(right[0].plain)
            and not _has_different_referents(
                StatementPair(Statement(left[0].plain), Statement(right[0].plain))
            )
        )
    # Only statements count, because metadata fields and links recur in every page of the same kind.
    left, right = (
        [sentence for sentence in side if sentence_features.is_statement(sentence.plain)]
        for side in (left, right)
    )
    if not (left and right) or _compute_jaccard(left, right) < _MIN_JACCARD:
        return False
    left_texts, right_texts = ([sentence.plain for sentence in side] for side in (left, right))
    return is_covered(context, left_texts, right_texts) and is_covered(context, right_texts, left_texts)


def _has_different_referents(pair: StatementPair) -> bool:
    """Whether the subjects or a name differ, as in "the read timeout" and "the write timeout"."""
    return has_different_subjects(pair) or all(
        any(word.is_name for word in words) for words in pair.unique_words
    )


def _compute_jaccard(left: Iterable[Sentence], right: Iterable[Sentence]) -> float:
    left_terms, right_terms = (
        {term for sentence in side for term in sentence.terms} for side in (left, right)
    )
    return len(left_terms & right_terms) / max(len(left_terms | right_terms), 1)
