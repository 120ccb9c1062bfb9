"""Finding conflicts between files, with the pipeline that the store uses."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import batched, product
from typing import NamedTuple

from more_itertools import map_reduce, unique_everseen

from rickhouse.checking.changes import list_differing_parts, select_added
from rickhouse.checking.findings import Finding
from rickhouse.checking.page_store import ProgressCallback
from rickhouse.checking.pages import Page, Part
from rickhouse.checking.subject_check import has_different_page_subjects
from rickhouse.domain.errors import UnavailableError
from rickhouse.operations.context import Context
from rickhouse.operations.dedup import nli
from rickhouse.operations.dedup.conflict_candidates import ComparisonOptions, ConflictCandidate
from rickhouse.operations.dedup.conflict_finder import ConflictFinder
from rickhouse.operations.repository import entry_reads
from rickhouse.text.sentences import Sentence, split_sentences
from rickhouse.text.statements import english
from rickhouse.text.statements.statement import Statement, build_statements

_SENTENCE_BATCH_SIZE = 32


class _Occurrence(NamedTuple):
    part: Part
    sentence: Sentence

    @property
    def path(self) -> str:
        return self.part.path

    @property
    def line(self) -> int:
        return self.part.get_line_range(self.sentence)[0]


def find_conflicts(
    context: Context,
    pages: Mapping[str, Page],
    base_pages: Mapping[str, Page] | None,
    progress: ProgressCallback,
) -> list[Finding]:
    """Return the conflicts in `pages`. With `base_pages`, return those of the sentences that were added."""
    if not context.settings.is_judge_off:
        # Raises if the model is missing. `NliModel` would continue with the rules alone.
        context.cross_encoders.fetch(context.settings.judge)
    old_occurrences = _list_occurrences(list_differing_parts(base_pages or {}, pages))
    new_occurrences = _list_occurrences(list_differing_parts(pages, base_pages or {}))
    added_occurrences = select_added(old_occurrences, new_occurrences, _get_plain_text)
    removed_occurrences = select_added(new_occurrences, old_occurrences, _get_plain_text)
    replaced_texts = {
        statement.text
        for occurrence in removed_occurrences
        for statement in build_statements(occurrence.sentence, "")
    }
    options = ComparisonOptions(base_pages is not None, partial(has_different_page_subjects, replaced_texts))
    groups = map_reduce(added_occurrences, lambda item: (item.path, item.part.line_offset)).values()
    search = _ConflictSearch(context, pages, options, added_occurrences, removed_occurrences)
    findings: list[Finding] = []
    for index, occurrences in enumerate(groups):
        progress("Comparing sentences", index, len(groups))
        findings += search.iter_findings(occurrences[0].part, [item.sentence for item in occurrences])
    # Each sentence of a pair may find the other.
    return list(
        unique_everseen(
            findings,
            lambda item: frozenset(
                {(item.path, item.line, item.text), (item.other_path, item.other_line, item.other_text)}
            ),
        )
    )


class _ConflictSearch:
    def __init__(
        self,
        context: Context,
        pages: Mapping[str, Page],
        options: ComparisonOptions,
        added_occurrences: Sequence[_Occurrence],
        removed_occurrences: Sequence[_Occurrence],
    ) -> None:
        self._added_texts = {(item.path, item.sentence.plain) for item in added_occurrences}
        self._removed_by_path = map_reduce(removed_occurrences, lambda item: item.path)
        self._finder = ConflictFinder(context, nli.NliModel(context))
        self._options = options
        self._parts = [part for page in pages.values() for part in page.parts]

    @cached_property
    def _unwrapped_contents(self) -> list[str]:
        return [_unwrap_text(part.entry.content) for part in self._parts]

    def iter_findings(self, part: Part, sentences: Sequence[Sentence]) -> Iterator[Finding]:
        finder, entry = self._finder, part.entry
        if finder.variant_finder.find_template_ids(entry):
            return
        embedding = entry_reads.get_embeddings(finder.context, [entry.id])[entry.id]
        distinct_sentences = list(unique_everseen(sentences, lambda sentence: sentence.key))
        for batch in batched(distinct_sentences, _SENTENCE_BATCH_SIZE, strict=False):
            results = finder.find_conflicts(
                entry,
                batch,
                sentence_count=len(distinct_sentences),
                embedding=embedding,
                options=self._options,
            )
            for candidate, score in (conflict for result in results for conflict in result.conflicts):
                occurrence = _Occurrence(part, candidate.match.query_sentence)
                for other, other_score in self._iter_other_sides(part, candidate, score):
                    if not self._is_existing_conflict(candidate, occurrence, other):
                        yield _build_finding(occurrence, other, other_score)
            if finder.needs_model:
                raise UnavailableError(
                    f"The judge model {finder.context.settings.judge} could not be loaded. "
                    "Set RICKHOUSE_JUDGE to an NLI model, or to `off` to use only the rules."
                )

    def _is_existing_conflict(
        self, candidate: ConflictCandidate, occurrence: _Occurrence, other: _Occurrence
    ) -> bool:
        """Whether the two sentences conflicted in the merge base too, with the same values."""
        pairs = product(
            self._find_old_versions(occurrence, other), self._find_old_versions(other, occurrence)
        )
        for old, old_other in pairs:
            match = replace(
                candidate.match,
                query_sentence=old.sentence,
                entry=old_other.part.entry,
                stored_sentence=old_other.sentence,
            )
            if self._finder.score_candidates([replace(candidate, entry=old.part.entry, match=match)]):
                return True
        return False

    def _find_old_versions(self, occurrence: _Occurrence, other: _Occurrence) -> list[_Occurrence]:
        """Return `occurrence` if unchanged, or else its file's removed sentences with equal values."""
        if (occurrence.path, occurrence.sentence.plain) not in self._added_texts:
            return [occurrence]
        values = _extract_disputed_values(occurrence, other)
        removed = self._removed_by_path.get(occurrence.path, ())
        return [old for old in removed if _extract_disputed_values(old, other) == values]

    def _iter_other_sides(
        self, part: Part, candidate: ConflictCandidate, score: float
    ) -> Iterator[tuple[_Occurrence, float]]:
        """Yield the stored sentence of `candidate` in each file where it conflicts and is not suppressed.

        The search returns a repeated sentence once, but each file that has it needs the fix.
        """
        match = candidate.match
        text = _unwrap_text(match.stored_sentence.text)
        for other, content in zip(self._parts, self._unwrapped_contents, strict=True):
            if other.entry.id == part.entry.id or text not in content:
                continue
            for sentence in split_sentences(other.entry.content):
                if _unwrap_text(sentence.text) != text or other.is_sentence_suppressed(sentence):
                    continue
                if (other.entry.id, sentence) == (match.entry.id, match.stored_sentence):
                    yield _Occurrence(other, sentence), score
                    continue
                # Under another title or heading, the same sentence may have another subject.
                copy = replace(candidate, match=replace(match, entry=other.entry, stored_sentence=sentence))
                for _, copy_score in self._finder.score_candidates([copy]):
                    yield _Occurrence(other, sentence), copy_score


def _extract_disputed_values(occurrence: _Occurrence, other: _Occurrence) -> tuple[bool, list[str]]:
    """Return whether `occurrence` is negated, and its quantities and names.

    If `other` has all of those, the conflict is in other words, so the words that `other` lacks count too.
    """
    statement = Statement(occurrence.sentence.plain)
    other_terms = {word.term or word.text for word in Statement(other.sentence.plain).words}
    values = [word.term for word in statement.words if word.dimension or word.is_name]
    if other_terms.issuperset(values):
        words = (word for word in statement.words if word.text not in english.DETERMINERS)
        terms = (word.term or word.text for word in words if word.term or word.text.isalpha())
        values += [term for term in terms if term not in other_terms]
    return statement.is_negated, values


def _list_occurrences(parts: Sequence[Part]) -> list[_Occurrence]:
    return [
        _Occurrence(part, sentence)
        for part in parts
        for sentence in split_sentences(part.entry.content)
        if not part.is_sentence_suppressed(sentence)
    ]


def _unwrap_text(text: str) -> str:
    return " ".join(text.split())


def _get_plain_text(occurrence: _Occurrence) -> str:
    return occurrence.sentence.plain


def _build_finding(occurrence: _Occurrence, other: _Occurrence, score: float) -> Finding:
    return Finding(
        kind="conflict",
        path=occurrence.path,
        line=occurrence.line,
        other_path=other.path,
        other_line=other.line,
        text=occurrence.sentence.plain,
        other_text=other.sentence.plain,
        score=round(score, 2),
    )
