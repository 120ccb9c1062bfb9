"""Queueing the conflicts that `conflict_finder.py` finds for review, and dequeueing template instances."""

from collections.abc import Sequence
from functools import cache

from rickhouse.domain.entry import Entry
from rickhouse.operations.context import Context
from rickhouse.operations.dedup import near_duplicates, nli, queue_cleanup, review_queue, sentence_matching
from rickhouse.operations.dedup.conflict_candidates import ConflictCandidate
from rickhouse.operations.dedup.conflict_finder import ConflictFinder
from rickhouse.operations.dedup.sentence_matching import SentenceMatch
from rickhouse.operations.repository import entry_reads
from rickhouse.operations.repository.duplicates import list_duplicate_ids
from rickhouse.operations.repository.visibility import LIVE
from rickhouse.text.sentences import Sentence


class ConflictDetector(ConflictFinder):
    """A finder that updates the review queue with its results."""

    def __init__(self, context: Context, model: nli.NliModel | None) -> None:
        super().__init__(context, model)
        self._template_ids: set[str] = set()
        # Cached, so that a long entry's vectors are not read again for each batch of sentences.
        self._get_embedding = cache(lambda id_: entry_reads.get_embeddings(context, [id_]).get(id_))
        # The (entry id, other id) pairs for which `enqueue_pair` would ignore any further conflict.
        self._full_pairs: set[tuple[str, str]] = set()

    def detect_conflicts(
        self, entry: Entry, sentences: Sequence[Sentence], *, sentence_count: int, check_duplicates: bool
    ) -> None:
        """Queue conflicts for `sentences`, a batch of the `sentence_count` sentences that a write added.

        With `check_duplicates`, also queue near-duplicates of the whole `entry`.
        """
        if not LIVE.is_visible(entry) or self._find_original(entry).id != entry.id:
            return
        if template_ids := self.variant_finder.find_template_ids(entry):
            self._remove_pairs_among(template_ids)
            return
        embedding = self._get_embedding(entry.id)
        results = self.find_conflicts(entry, sentences, sentence_count=sentence_count, embedding=embedding)
        for result in results:
            if result.template_instances:
                self._remove_template_pairs(result.template_instances)
            for candidate, score in result.conflicts:
                self._enqueue_conflict(candidate, score)
        if check_duplicates and embedding:
            near_duplicates.queue_duplicates(self.context, entry, embedding)

    def _remove_pairs_among(self, ids: set[str]) -> None:
        if not ids <= self._template_ids:
            self._full_pairs.clear()
            self._template_ids |= ids
            queue_cleanup.delete_candidates(self.context, ids, lambda pair: {pair.from_id, pair.to_id} <= ids)

    def _remove_template_pairs(self, instances: Sequence[SentenceMatch]) -> None:
        # The first instances were indistinguishable from a changed fact, and may be queued.
        self._full_pairs.clear()
        keys = {match.stored_sentence.key for match in instances}
        queue_cleanup.delete_candidates(
            self.context,
            {match.entry.id for match in instances},
            lambda relation: keys.issuperset(
                map(relation.get_sentence_key, (relation.from_id, relation.to_id))
            ),
        )

    def _enqueue_conflict(self, candidate: ConflictCandidate, score: float) -> None:
        entry, match = candidate.entry, candidate.match
        if (entry.id, match.entry.id) in self._full_pairs:
            return
        keys = sentence_matching.select_occurrence(entry, match).key, match.stored_sentence.key
        pair = review_queue.ReviewPair(entry, self._find_original(match.entry), score, keys)
        state = review_queue.enqueue_pair(self.context, pair)
        if state and state.is_full:
            self._full_pairs.add((entry.id, match.entry.id))

    def _find_original(self, entry: Entry) -> Entry:
        """Return the oldest live entry with the same project and text, which represents its duplicates."""
        oldest_ids = list_duplicate_ids(self.context, [entry], 1)[entry.id]
        records = entry_reads.get_records(self.context, set(oldest_ids) - {entry.id})
        return next((record.entry for record in records.values()), entry)
