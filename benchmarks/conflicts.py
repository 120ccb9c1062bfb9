"""Benchmarks conflict detection: recall, false positives, and CPU time relative to the import."""

import json
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Literal

from benchmarks.data import HANDBOOK, NOTE_SETS, TECH, Datasets, Json, copy_directory, load_entries
from benchmarks.report import publish_table
from benchmarks.timing import format_number
from rickhouse.api import Rickhouse
from rickhouse.domain.entry import Entry
from rickhouse.inference.cross_encoder_cache import CrossEncoderCache
from rickhouse.messages.relations import Candidate
from rickhouse.settings import DEFAULT_JUDGE, Settings
from rickhouse.text.markdown_blocks import parse_blocks

_TECH_ENTRY_COUNT = 5000
_MIN_LONG_NOTE_LENGTH = 4000
_PAGE_SIZE = 200


def read_changes(split: Literal["development", "held_out"]) -> list[Json]:
    """Return the labelled pairs of `benchmarks/changes`."""
    lines = Path(__file__).with_name("changes").joinpath(f"{split}.jsonl").read_text("utf-8").splitlines()
    return list(map(json.loads, lines))


def build_change_entries(pairs: list[Json]) -> list[Json]:
    """Return the import lines of `pairs`, with the ids `stored-N` and `new-N`."""
    return [
        {"id": f"{side}-{index}", "content": pair[side]}
        for side in ("stored", "new")
        for index, pair in enumerate(pairs)
    ]


def list_long_notes(store: Rickhouse) -> list[Entry]:
    entries = store.list(limit=500, output_mode="full").entries
    notes = (entry for entry in entries if isinstance(entry, Entry))
    long_notes = (note for note in notes if len(note.content) > _MIN_LONG_NOTE_LENGTH)
    return sorted(long_notes, key=lambda note: note.metadata["path"])


def insert_sentence(fact: Json, long_notes: list[Entry]) -> tuple[Entry, str]:
    """Return a note other than the source of `fact`, and its text with the conflicting sentence inserted."""
    others = [note for note in long_notes if note.metadata["path"] != fact["path"]]
    note = random.Random(fact["conflict"]).choice(others)
    # Insert after a heading, because a blank line may be inside a code block.
    offsets = [block.end for block in parse_blocks(note.content) if block.kind == "heading"] or [0]
    offset = offsets[len(offsets) // 2]
    return note, f"{note.content[:offset]}\n\n{fact['conflict']}\n\n{note.content[offset:]}"


def _list_pairs(store: Rickhouse) -> list[Candidate]:
    pairs: list[Candidate] = []
    while page := store.relations("list_candidates", limit=_PAGE_SIZE, offset=len(pairs)).candidates:
        pairs += page
    return pairs


def _list_conflicting_ids(store: Rickhouse) -> set[frozenset[str]]:
    return {frozenset((pair.from_id, pair.to_id)) for pair in _list_pairs(store) if pair.kind == "conflict"}


def _list_conflicting_paths(store: Rickhouse, entry_id: str, sentence: str) -> set[str]:
    """Return the paths of the notes that are queued against `sentence` of the entry `entry_id`."""
    store.settle()
    return {
        str(store.get(other.id).metadata.get("path"))
        for pair in store.relations("list_candidates", entry_id=entry_id, kind="conflict").candidates
        for side, other in ((pair.from_entry, pair.to_entry), (pair.to_entry, pair.from_entry))
        if side.id == entry_id and side.evidence and side.evidence.sentence in sentence
    }


def _store_and_list_paths(store: Rickhouse, content: str, sentence: str) -> set[str]:
    entry_id = store.store(content, entry_type="reference", author="benchmark").entry_id
    paths = _list_conflicting_paths(store, entry_id, sentence)
    store.update(entry_id, status="archived")
    return paths


def _is_queued_in_edit(store: Rickhouse, long_notes: list[Entry], fact: Json) -> bool:
    note, content = insert_sentence(fact, long_notes)
    store.update(note.id, content=content)
    paths = _list_conflicting_paths(store, note.id, fact["conflict"])
    store.update(note.id, content=note.content)
    return fact["path"] in paths


def _is_queued_in_new_note(store: Rickhouse, long_notes: list[Entry], fact: Json) -> bool:
    note, content = insert_sentence(fact, long_notes)
    # With the original archived, all of the note's sentences are new.
    store.update(note.id, status="archived")
    paths = _store_and_list_paths(store, content, fact["conflict"])
    store.update(note.id, status="active")
    return fact["path"] in paths


def _is_queued_alone(store: Rickhouse, fact: Json) -> bool:
    return fact["path"] in _store_and_list_paths(store, fact["conflict"], fact["conflict"])


def _count_false_alarms(store: Rickhouse, fact: Json) -> int:
    return sum(bool(_store_and_list_paths(store, fact[kind], fact[kind])) for kind in ("agree", "compatible"))


def _is_offered(store: Rickhouse, fact: Json) -> bool:
    reply = store.find_similar(fact["conflict"], conflict_check=True, output_mode="ids")
    return fact["path"] in {store.get(match.entry_id).metadata["path"] for match in reply.conflict_candidates}


def _measure_handbook_facts(home: Path, facts: list[Json]) -> list[list[str]]:
    """Return the table rows. The weights are fitted on the even-indexed facts."""

    def build_row(label: str, measure: Callable[[Json], int], trials_per_fact: int = 1) -> list[str]:
        counts = list(map(measure, facts))
        splits = counts[::2], counts[1::2], counts
        return [label, *(f"{sum(split)} of {trials_per_fact * len(split)}" for split in splits)]

    with copy_directory(home) as copy, Rickhouse.open(copy) as store:
        long_notes = list_long_notes(store)
        rows = [
            build_row("`conflict_check` offers the right note", partial(_is_offered, store)),
            build_row("queued as a one-line entry", partial(_is_queued_alone, store)),
            build_row("false alarms", partial(_count_false_alarms, store), 2),
            build_row("queued in an edit of a long note", partial(_is_queued_in_edit, store, long_notes)),
            build_row("queued in a new long note", partial(_is_queued_in_new_note, store, long_notes)),
        ]
    with copy_directory(home) as copy, Rickhouse.open(copy, judge="off") as store:
        return [
            *rows,
            build_row("queued as a one-line entry, without NLI", partial(_is_queued_alone, store)),
            build_row("false alarms, without NLI", partial(_count_false_alarms, store), 2),
        ]


@contextmanager
def _import_and_judge(load: Callable[[Rickhouse], object]) -> Iterator[tuple[Rickhouse, Path, list[str]]]:
    """Yield a judged store, its directory, and the CPU seconds of both phases with their ratio."""
    with tempfile.TemporaryDirectory() as home, Rickhouse.open(home, judge_in_background=False) as store:
        start = time.process_time()
        load(store)
        import_seconds = time.process_time() - start
        store.settle()
        judge_seconds = time.process_time() - start - import_seconds
        cells = [
            *map(format_number, (import_seconds, judge_seconds)),
            f"{judge_seconds / import_seconds:.1f}×",
        ]
        yield store, Path(home), cells


def _measure_fact_updates(datasets: Datasets, name: str) -> list[str]:
    expected = {frozenset(pair.values()) for pair in datasets.read_records(name, "conflicts")}
    corpus = datasets.read_records(name, "corpus")
    with _import_and_judge(partial(load_entries, lines=corpus)) as (store, _, cost_cells):
        queued = _list_conflicting_ids(store)
    true_count = len(queued & expected)
    return [name, f"{true_count / len(queued):.2f}", f"{true_count / len(expected):.2f}", *cost_cells]


def _measure_changes(split: Literal["development", "held_out"]) -> list[str]:
    pairs = read_changes(split)
    lines = build_change_entries(pairs)
    with _import_and_judge(partial(load_entries, lines=lines)) as (store, *_):
        queued = _list_conflicting_ids(store)
    ids_by_label: dict[str, set[frozenset[str]]] = {"change": set(), "control": set()}
    for index, pair in enumerate(pairs):
        ids_by_label[pair["label"]].add(frozenset((f"stored-{index}", f"new-{index}")))
    unrelated_count = len(queued.difference(*ids_by_label.values()))
    counts = (f"{len(ids & queued)} of {len(ids)}" for ids in ids_by_label.values())
    return [split.replace("_", " "), *counts, str(unrelated_count)]


def _measure_queue(datasets: Datasets, name: str) -> list[str]:
    def load(store: Rickhouse) -> None:
        if name == TECH:
            load_entries(store, datasets.read_records(name, "corpus", _TECH_ENTRY_COUNT))
        else:
            datasets.import_notes(store, name)

    with _import_and_judge(load) as (store, home, cost_cells):
        kinds = [pair.kind for pair in _list_pairs(store)]
        entry_count = store.list(limit=1).total_count
        if name == HANDBOOK:
            rows = _measure_handbook_facts(home, datasets.read_records(name, "facts"))
            publish_table("conflicts", ["handbook's facts", "fitted on", "held out", "all"], rows)
    counts = entry_count, kinds.count("conflict"), kinds.count("duplicate")
    return [name, *map(str, counts), format_number(100 * len(kinds) / entry_count), *cost_cells]


def run_benchmark(datasets: Datasets) -> None:
    CrossEncoderCache(Settings()).fetch(DEFAULT_JUDGE)
    cost_header = ["import, CPU s", "judging, CPU s", "ratio"]
    publish_table(
        "changes",
        ["split", "changes queued", "controls queued", "unrelated pairs queued"],
        [_measure_changes("development"), _measure_changes("held_out")],
    )
    publish_table(
        "fact-updates",
        ["facts", "precision", "recall", *cost_header],
        [_measure_fact_updates(datasets, name) for name in ("fact-updates-6k", "fact-updates-32k")],
    )
    publish_table(
        "queue",
        ["corpus", "entries", "conflicts", "duplicates", "pairs per 100", *cost_header],
        [_measure_queue(datasets, name) for name in (*NOTE_SETS, TECH)],
    )
