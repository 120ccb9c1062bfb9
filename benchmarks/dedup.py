"""Benchmarks the dedup recommendations of `find_similar` on labelled text pairs."""

import random
import re
import tempfile
from collections import Counter
from collections.abc import Callable, Sequence

from benchmarks.data import TECH, Datasets, Json, load_entries
from benchmarks.report import publish_table
from rickhouse import Rickhouse

_COPY_COUNT = 500
# The cosine-only baseline skips a text at or above this score.
_COSINE_SKIP_THRESHOLD = 0.95
_WORD = re.compile(r"(?<!\S)[A-Za-z]{4,}(?!\S)")
_FORMATTING_CHANGES: dict[str, Callable[[str], str]] = {
    "lower case": str.lower,
    "upper case": str.upper,
    "spacing": lambda text: re.sub(r"(?<=\S) (?=\S)", "  ", text) + " \n",
    "line ends": lambda text: text.replace("\r\n", "\n").replace("\n", "\r\n") + "\r\n",
    "Markdown emphasis": lambda text: _WORD.sub(r"_\g<0>_", _WORD.sub(r"**\g<0>**", text, count=1), count=1),
}


def _measure_recommendations(pairs: Sequence[Json]) -> list[str]:
    """Return the pair count and each action's frequency. Pairs are isolated in separate projects."""
    actions: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as home, Rickhouse.open(home, judge_in_background=False) as store:
        load_entries(
            store, ({"content": pair["a"], "project": str(number)} for number, pair in enumerate(pairs))
        )
        for number, pair in enumerate(pairs):
            dedup = store.find_similar(pair["b"], project=str(number), dedup_action=True).dedup
            assert dedup
            actions[dedup.action] += 1
            actions["cosine"] += dedup.highest_score >= _COSINE_SKIP_THRESHOLD
    fractions = (actions[action] / len(pairs) for action in ("create", "link", "merge", "skip", "cosine"))
    return [f"{len(pairs):,}", *(f"{share:.1%}" for share in fractions)]


def run_benchmark(datasets: Datasets) -> None:
    paws, bugs = datasets.read_records("paws", "pairs"), datasets.read_records("bugs-gitbugs", "pairs")
    pair_sets = {
        "FEVER edits that contradict": datasets.read_records("fever-symmetric-edits", "pairs"),
        "PAWS test pairs that differ in meaning": [
            pair for pair in paws if (pair["split"], pair["label"]) == ("test", 0)
        ],
        "bug reports marked as duplicates": [pair for pair in bugs if pair["label"] == 1],
        "random pairs of bug reports": [pair for pair in bugs if pair.get("kind") == "random"],
    }
    corpus = [line["content"] for line in datasets.read_records(TECH, "corpus")]
    for label, transform in _FORMATTING_CHANGES.items():
        texts = random.Random(label).sample(corpus, _COPY_COUNT)
        pair_sets[f"copies: {label}"] = [{"a": text, "b": transform(text)} for text in texts]
    header = ["pairs", "count", "`create`", "`link`", "`merge`", "`skip`", "cosine ≥ 0.95"]
    publish_table(
        "dedup", header, [[label, *_measure_recommendations(pairs)] for label, pairs in pair_sets.items()]
    )
