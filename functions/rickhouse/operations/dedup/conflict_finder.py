"""Comparing an entry's sentences with other entries. It reads the store, and queues nothing.

Each step is more expensive than the one before, and sees only the pairs that remain:

1. Candidates: an index query finds stored sentences with the same terms (`conflict_candidates.py`).
2. Subject check: pairs about different things are dropped (`text/statements/subjects.py`).
3. Value comparison: pairs whose values plainly agree or differ are decided (`text/statements/values.py`).
4. Models: the rest are scored from their cosine and the NLI model's output (`conflict_scoring.py`).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

from more_itertools import unique_everseen

from rickhouse.domain.entry import Entry
from rickhouse.domain.index_queries import Filter, ListQuery
from rickhouse.domain.vectors import Embedding
from rickhouse.facets import format_project_facet
from rickhouse.operations.context import Context
from rickhouse.operations.dedup import conflict_candidates, conflict_scoring, nli, review_queue, templates
from rickhouse.operations.dedup.conflict_candidates import (
    DEFAULT_OPTIONS,
    ComparisonOptions,
    ConflictCandidate,
)
from rickhouse.operations.dedup.sentence_matching import SentenceMatch
from rickhouse.operations.embed import embed_sentences
from rickhouse.operations.repository import entry_reads
from rickhouse.operations.repository.visibility import LIVE
from rickhouse.text.sentences import Sentence, split_sentences

type ScoredCandidate = tuple[ConflictCandidate, float]

_MAX_PAIRS_PER_SENTENCE = 2


@dataclass(frozen=True)
class SentenceResult:
    """The outcome for one sentence. At most one field is nonempty."""

    conflicts: Sequence[ScoredCandidate] = ()
    # The stored sentences that fill in the same template, and therefore do not conflict with each other.
    template_instances: Sequence[SentenceMatch] = ()


class ConflictFinder:
    """Without the NLI `model`, only the pairs that a rule decides are found."""

    def __init__(self, context: Context, model: nli.NliModel | None) -> None:
        self.context, self._model = context, model
        # Set to True when a pair needs the NLI model and it is unavailable.
        self.needs_model = False
        self.variant_finder = templates.VariantFinder(context)

    def find_conflicts(
        self,
        entry: Entry,
        sentences: Sequence[Sentence],
        *,
        sentence_count: int,
        embedding: Embedding | None = None,
        options: ComparisonOptions = DEFAULT_OPTIONS,
    ) -> Iterator[SentenceResult]:
        """Yield the results for `sentences`, a batch of the `sentence_count` new sentences of `entry`.

        See `find_candidates` for `embedding`.
        """
        variants = self.variant_finder.find_variants(entry)
        # A passage's vector does not represent one sentence that an edit added to it.
        is_new_text = not options.is_deliberate and 2 * sentence_count > len(split_sentences(entry.content))
        find_candidates = partial(
            conflict_candidates.find_candidates,
            self.context,
            entry,
            sentences,
            sentence_count=1 if options.is_deliberate else sentence_count,
            embedding=embedding if is_new_text else None,
            options=options,
        )
        # Of many equally similar variants the index returns arbitrary ones, but the newest must be compared.
        extra_entries = [variant for variant in variants if variant.id != entry.id][:_MAX_PAIRS_PER_SENTENCE]
        if variants:
            extra_entries += self.variant_finder.find_previous_variants(entry)
        candidate_groups = find_candidates(
            entry_filter=review_queue.build_peer_filter(entry), extra_entries=extra_entries
        )
        # A separate query, so that the projects' entries cannot displace team-wide ones.
        if (
            not entry.project
            and sentence_count <= conflict_candidates.MAX_SHORT_TEXT_SENTENCES
            and self._has_projects
        ):
            candidate_groups += find_candidates(entry_filter=_build_projects_filter())
        for candidates in candidate_groups:
            instances = [candidate.match for candidate in candidates if candidate.is_template_instance]
            if templates.is_template_group(instances):
                yield SentenceResult(template_instances=instances)
            else:
                yield SentenceResult(_select_pairs(self.score_candidates(candidates)))

    @cached_property
    def _has_projects(self) -> bool:
        return bool(entry_reads.list_ids(self.context, [ListQuery(_build_projects_filter(), 1)])[0].ids)

    def score_candidates(self, candidates: Sequence[ConflictCandidate]) -> list[ScoredCandidate]:
        """Return the `candidates` that reach `MIN_QUEUE_SCORE`, by descending score, then newest first."""
        scored = []
        for candidate in candidates:
            score = conflict_scoring.score_by_rule(candidate)
            scored.append((candidate, self._score_by_models(candidate) if score is None else score))
        conflicts = [item for item in scored if item[1] >= conflict_scoring.MIN_QUEUE_SCORE]
        return sorted(conflicts, key=lambda item: (item[1], item[0].match.entry.updated_at), reverse=True)

    def _score_by_models(self, candidate: ConflictCandidate) -> float:
        """Return the score, or 0 once the remaining model outputs are unlikely to make it a conflict."""
        texts = candidate.pair.texts
        cosine, nli_log_odds = conflict_scoring.get_optimistic_outputs(candidate)

        def compute_score() -> float:
            return conflict_scoring.score_outputs(candidate, cosine, nli_log_odds)

        if self.context.settings.is_judge_off or not compute_score():
            return 0.0
        vectors = embed_sentences(self.context, texts)
        cosine = float(vectors[texts[0]] @ vectors[texts[1]])
        nli_texts, label = conflict_scoring.build_nli_question(candidate.pair)
        for direction, (premise, hypothesis) in enumerate((nli_texts, nli_texts[::-1])):
            if not compute_score():
                return 0.0
            if self._model is None or self._model.is_missing():
                self.needs_model = True
                return 0.0
            nli_log_odds[direction] = self._model.score_label(premise, hypothesis, label)
        return compute_score()


def _select_pairs(conflicts: Sequence[ScoredCandidate]) -> list[ScoredCandidate]:
    """Return the first `conflicts`, including the first with an older entry.

    That entry may have been judged before this one was written, so that no other task pairs it.
    """
    older = [item for item in conflicts if item[0].match.entry.created_at < item[0].entry.created_at]
    return list(unique_everseen([*conflicts[:_MAX_PAIRS_PER_SENTENCE], *older[:1]], id))


def _build_projects_filter() -> Filter:
    return LIVE.to_filter().without_facets([format_project_facet(None)])
