"""Finding the stored sentences that may contradict an entry's new sentences."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from more_itertools import unique_everseen

from rickhouse.domain.entry import Entry
from rickhouse.domain.index_queries import Filter, Hit
from rickhouse.domain.vectors import Embedding
from rickhouse.operations.context import Context
from rickhouse.operations.dedup import sentence_matching
from rickhouse.operations.dedup.sentence_matching import SentenceMatch
from rickhouse.text import sentence_features
from rickhouse.text.sentences import Sentence, index_sentences_by_key, split_sentences
from rickhouse.text.statements.pair import StatementPair
from rickhouse.text.statements.statement import Statement, build_statements
from rickhouse.text.statements.subjects import has_different_subjects
from rickhouse.text.statements.values import ValueComparison, compare_values

# A text with more sentences is a document, rather than a few stated facts.
MAX_SHORT_TEXT_SENTENCES = 8
# The least `SentenceMatch.overlap` that is examined. A single fact is searched for more widely than each
# sentence of a document, which bounds both the false positives and the cost of a large import.
_MIN_FACT_OVERLAP = 0.1
_MIN_DOCUMENT_OVERLAP = 0.35


@dataclass(frozen=True)
class ComparisonOptions:
    """The defaults are those of a store."""

    # Each new sentence counts as a fact that was stored on its own, even if it is a fragment.
    is_deliberate: bool = False
    has_different_subjects: Callable[[StatementPair], bool] = has_different_subjects


DEFAULT_OPTIONS = ComparisonOptions()


@dataclass(frozen=True)
class ConflictCandidate:
    """A new sentence of `entry`, and a stored sentence that may contradict it."""

    match: SentenceMatch
    entry: Entry
    # The index of `match` among the matches of its sentence.
    rank: int
    # The number of sentences that the write added.
    sentence_count: int
    options: ComparisonOptions = DEFAULT_OPTIONS

    @cached_property
    def pair(self) -> StatementPair:
        match = self.match
        return build_statement_pair(self.entry, match.query_sentence, match.entry, match.stored_sentence)

    @cached_property
    def comparison(self) -> ValueComparison:
        return compare_values(self.pair)

    @cached_property
    def _sentence_counts(self) -> tuple[int, int]:
        return self.sentence_count, len(split_sentences(self.match.entry.content))

    @property
    def has_single_fact(self) -> bool:
        """Whether either sentence was written on its own."""
        return min(self._sentence_counts) == 1

    @property
    def has_document(self) -> bool:
        return max(self._sentence_counts) > MAX_SHORT_TEXT_SENTENCES

    @property
    def is_bulk_comparison(self) -> bool:
        return self.sentence_count > MAX_SHORT_TEXT_SENTENCES or not self.has_single_fact

    @cached_property
    def has_same_subject(self) -> bool:
        # An empty table row or a struck-out sentence has no terms.
        has_terms = bool(self.pair.left.terms and self.pair.right.terms)
        return has_terms and not self.options.has_different_subjects(self.pair)

    @property
    def is_template_instance(self) -> bool:
        """Whether the sentences differ only in a value, or both report a reading, as alerts do."""
        pair = self.pair
        are_readings = pair.left.verb == pair.right.verb and pair.left.verb.is_past_form
        if are_readings and pair.differing_dimensions:
            return True
        return self.has_same_subject and self.comparison != "undecided" and not is_stated_fact(self.entry)

    def is_comparable(self) -> bool:
        """Whether the stored sentence is a statement that shares enough terms with the new one."""
        match = self.match
        if match.overlap < (_MIN_DOCUMENT_OVERLAP if self.is_bulk_comparison else _MIN_FACT_OVERLAP):
            return False
        are_statements = is_factual_statement(match.stored_sentence, match.entry) and (
            not self.options.is_deliberate or is_factual_statement(match.query_sentence, self.entry)
        )
        # A fragment such as `Max upload: 10 MB` counts if the new sentence is written to change its value.
        return are_statements or (
            (self.options.is_deliberate or is_whole_entry(match.query_sentence, self.entry))
            and not sentence_features.is_question(match.stored_sentence.plain)
            and self.comparison == "quantity"
        )


def find_candidates(
    context: Context,
    entry: Entry,
    sentences: Sequence[Sentence],
    *,
    sentence_count: int,
    embedding: Embedding | None,
    entry_filter: Filter,
    extra_entries: Sequence[Entry] = (),
    options: ComparisonOptions = DEFAULT_OPTIONS,
) -> list[list[ConflictCandidate]]:
    """Return the candidates for each statement in `sentences`, a batch of `sentence_count` new sentences.

    With the `embedding` of `entry`, a sentence is searched for by its passage's vector, so none is embedded.
    `extra_entries` are compared even if the index does not return them.
    """
    statements = [
        sentence
        for sentence in sentences
        if is_factual_statement(sentence, entry)
        or (options.is_deliberate and not sentence_features.is_question(sentence.plain))
    ]
    vectors = sentence_matching.get_query_vectors(context, statements, embedding)
    entry_keys = index_sentences_by_key(entry.content)
    candidates_by_sentence = []
    extra_hits = [Hit(extra.id, 0.0, entry=extra) for extra in extra_entries]
    matches_by_sentence = sentence_matching.find_sentence_matches(
        context,
        statements,
        vectors,
        entry_filter,
        is_keyword_search=sentence_count > MAX_SHORT_TEXT_SENTENCES,
    )
    for sentence, matches in zip(statements, matches_by_sentence, strict=True):
        if extra_hits:
            matches.extend(sentence_matching.preselect_matches(context, sentence, extra_hits))
        # Two entries do not conflict over a sentence that both contain.
        agreeing_ids = {match.entry.id for match in matches if match.is_identical}
        differing_matches = unique_everseen(
            (
                match
                for match in matches
                if match.entry.id not in agreeing_ids and match.stored_sentence.key not in entry_keys
            ),
            lambda match: match.stored_sentence.key,
        )
        candidates = (
            ConflictCandidate(match, entry, rank, sentence_count, options)
            for rank, match in enumerate(differing_matches)
        )
        candidates_by_sentence.append(list(filter(ConflictCandidate.is_comparable, candidates)))
    return candidates_by_sentence


def build_statement_pair(
    entry: Entry, sentence: Sentence, other_entry: Entry, other_sentence: Sentence
) -> StatementPair:
    """Pair the statements of two sentences. Of a table row, select the cell that the other is about."""
    statements = _build_statements(entry, sentence), _build_statements(other_entry, other_sentence)
    pairs = [StatementPair(left, right) for left, right in product(*statements)]
    # Between two rows, a cell that differs is preferred to one that is equal.
    return max(
        pairs,
        key=lambda pair: (
            pair.left.subject == pair.right.subject and pair.left.terms != pair.right.terms,
            len(pair.shared_terms),
            len(pair.differing_dimensions) if len(pairs) > 1 else 0,
        ),
    )


def _build_statements(entry: Entry, sentence: Sentence) -> list[Statement]:
    # Without a title in the metadata, `entry.title` is the first line. A heading is in the heading path.
    return build_statements(sentence, "" if entry.title == entry.first_line else entry.title)


def is_whole_entry(sentence: Sentence, entry: Entry) -> bool:
    """Whether `sentence` is the only one in `entry`, and makes up more than half of its content."""
    return len(split_sentences(entry.content)) == 1 and 2 * len(sentence.text) > len(entry.content)


def is_stated_fact(entry: Entry) -> bool:
    """Whether `entry` is one sentence in the present tense. Its variants are a history, not a template."""
    sentences = split_sentences(entry.content)
    if len(sentences) != 1:
        return False
    statement = Statement(sentences[0].plain)
    if statement.verb.text == ":":
        # `Cache size: 64 MB` is a setting, but `Build: 4412` is a log line.
        return any(word.dimension not in (None, "number", "date", "time") for word in statement.predicate)
    is_present_tense = statement.verb_index > 0 and not statement.verb.is_past_form
    return is_present_tense and sentence_features.is_statement(statement.text)


def is_factual_statement(sentence: Sentence, entry: Entry) -> bool:
    """Whether `sentence` states a fact. A whole entry does unless it is a question, as does a table row."""
    if is_whole_entry(sentence, entry):
        return not sentence_features.is_question(sentence.plain)
    if sentence.kind == "row":
        return bool(sentence.table_header)
    return sentence_features.is_statement(sentence.plain)
