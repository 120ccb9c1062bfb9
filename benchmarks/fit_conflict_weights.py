"""Fits the weights in `conflict_scoring.py` by logistic regression, and prints them.

Usage: python -m benchmarks.fit_conflict_weights DATA_DIRECTORY

The training data is the development split of `benchmarks/changes`, `fact-updates-6k`, the even-indexed facts
of `handbook`, and, as negatives, the unchanged `handbook` and the first entries of `tech-100k`.
"""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from rapidfuzz import fuzz

from benchmarks.conflicts import build_change_entries, insert_sentence, list_long_notes, read_changes
from benchmarks.data import HANDBOOK, TECH, Datasets, Json, copy_directory, load_entries, open_connection
from rickhouse import Rickhouse
from rickhouse.domain.entry import Entry
from rickhouse.domain.vectors import Embedding
from rickhouse.operations.context import Context
from rickhouse.operations.dedup import conflict_candidates, conflict_scoring, nli, review_queue
from rickhouse.operations.dedup.conflict_candidates import ConflictCandidate
from rickhouse.operations.embed import embed_sentences, embed_texts
from rickhouse.operations.repository import entry_reads
from rickhouse.operations.repository.visibility import LIVE
from rickhouse.text.sentences import split_sentences

_TECH_ENTRY_COUNT = 1500
# The weight of an example. The handbook's few facts must count against its thousands of sentences.
_FACT_WEIGHT, _CONFLICTING_FACT_WEIGHT = 3.0, 6.0
_CORPUS_WEIGHT = 0.3
_L2_PENALTY = 2.0
# Pairs with a lower cosine are never queued, so they are omitted to save NLI calls.
_MIN_COSINE = 0.4
_MIN_SOURCE_SIMILARITY = 85


class Example(NamedTuple):
    features: conflict_scoring.Features
    is_conflict: bool
    weight: float


# Returns None for a pair whose label is unknown.
type Labeller = Callable[[ConflictCandidate], bool | None]


def _iter_examples(
    context: Context,
    entry: Entry,
    embedding: Embedding,
    get_label: Labeller,
    weight: float,
    sentence_text: str | None = None,
) -> Iterator[Example]:
    """Yield the pairs of `entry`, or of its sentence `sentence_text`, that no rule decides."""
    sentences, model = split_sentences(entry.content), nli.NliModel(context)
    for candidates in conflict_candidates.find_candidates(
        context,
        entry,
        [sentence for sentence in sentences if sentence_text in (None, sentence.text)],
        sentence_count=len(sentences),
        embedding=embedding,
        entry_filter=review_queue.build_peer_filter(entry),
    ):
        for candidate in candidates:
            label, texts = get_label(candidate), candidate.pair.texts
            if label is None or conflict_scoring.score_by_rule(candidate) is not None:
                continue
            vectors = embed_sentences(context, texts)
            if (cosine := float(vectors[texts[0]] @ vectors[texts[1]])) >= _MIN_COSINE:
                (left, right), nli_label = conflict_scoring.build_nli_question(candidate.pair)
                log_odds = [
                    model.score_label(left, right, nli_label),
                    model.score_label(right, left, nli_label),
                ]
                yield Example(conflict_scoring.extract_features(candidate, cosine, log_odds), label, weight)


def _iter_store_examples(home: Path, conflicts: set[frozenset[str]], weight: float) -> Iterator[Example]:
    """Yield the examples of every entry in the store. `conflicts` has the id pairs that are positives."""

    def get_label(candidate: ConflictCandidate) -> bool:
        return frozenset((candidate.entry.id, candidate.match.entry.id)) in conflicts

    with open_connection(home) as connection:
        for records in entry_reads.iter_record_pages(connection.context, LIVE.to_filter()):
            embeddings = entry_reads.get_embeddings(
                connection.context, [record.entry.id for record in records]
            )
            for entry in (record.entry for record in records):
                yield from _iter_examples(connection.context, entry, embeddings[entry.id], get_label, weight)


def _iter_fact_examples(context: Context, fact: Json, long_notes: list[Entry]) -> Iterator[Example]:
    def get_label(candidate: ConflictCandidate) -> bool | None:
        match = candidate.match
        if match.entry.metadata["path"] != fact["path"]:
            return False
        # Another sentence of the source note may state the fact too.
        return fuzz.partial_ratio(match.stored_sentence.text, fact["source"]) > _MIN_SOURCE_SIMILARITY or None

    note, content = insert_sentence(fact, long_notes)
    edited_note = note.model_copy(update={"content": content})
    [embedding] = embed_texts(context, [content])
    yield from _iter_examples(
        context, edited_note, embedding, get_label, _CONFLICTING_FACT_WEIGHT, fact["conflict"]
    )
    for kind in ("conflict", "agree", "compatible"):
        entry = note.model_copy(update={"id": "unsaved", "content": fact[kind], "metadata": {}})
        [embedding] = embed_texts(context, [entry.content])
        if kind == "conflict":
            yield from _iter_examples(context, entry, embedding, get_label, _CONFLICTING_FACT_WEIGHT)
        else:
            yield from _iter_examples(context, entry, embedding, lambda _: False, _FACT_WEIGHT)


def collect_examples(datasets: Datasets) -> Iterator[Example]:
    changes = read_changes("development")
    with tempfile.TemporaryDirectory() as home:
        with Rickhouse.open(home, judge="off", judge_in_background=False) as store:
            load_entries(store, build_change_entries(changes))
        positives = {
            frozenset((f"stored-{index}", f"new-{index}"))
            for index, pair in enumerate(changes)
            if pair["label"] == "change"
        }
        yield from _iter_store_examples(Path(home), positives, 1)
    positives = {frozenset(pair.values()) for pair in datasets.read_records("fact-updates-6k", "conflicts")}
    yield from _iter_store_examples(datasets.build_store("fact-updates-6k"), positives, _CORPUS_WEIGHT)
    yield from _iter_store_examples(datasets.build_store(TECH, _TECH_ENTRY_COUNT), set(), _CORPUS_WEIGHT)
    with copy_directory(datasets.build_store(HANDBOOK)) as home:
        yield from _iter_store_examples(home, set(), 1)
        with Rickhouse.open(home, judge_in_background=False) as store:
            long_notes = list_long_notes(store)
        with open_connection(home) as connection:
            for fact in datasets.read_records(HANDBOOK, "facts")[::2]:
                yield from _iter_fact_examples(connection.context, fact, long_notes)


def fit_weights(examples: list[Example]) -> dict[str, float]:
    """Minimize the weighted log loss with an L2 penalty, by Newton's method."""
    names = list(examples[0].features)
    inputs = np.array([list(example.features.values()) for example in examples], float)
    labels = np.array([example.is_conflict for example in examples])
    example_weights = np.array([example.weight for example in examples])
    # The cosine varies over a narrow range, so it needs a large weight, which the bias offsets.
    penalties = np.array([0.05 if name in ("bias", "cosine") else _L2_PENALTY for name in names])
    weights = np.zeros(len(names))
    for _ in range(20):
        scores = 1 / (1 + np.exp(-inputs @ weights))
        gradient = inputs.T @ (example_weights * (scores - labels)) + penalties * weights
        hessian = (inputs.T * (example_weights * scores * (1 - scores))) @ inputs + np.diag(penalties)
        weights -= np.linalg.solve(hessian, gradient)
    return dict(zip(names, weights.round(2).tolist(), strict=True))


if __name__ == "__main__":
    print(json.dumps(fit_weights(list(collect_examples(Datasets(Path(sys.argv[1]))))), indent=4))
