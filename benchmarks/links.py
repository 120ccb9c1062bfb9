"""Benchmarks `suggest_links`: its recall of removed links, and its latency relative to a search."""

import gzip
import json
import random
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product
from pathlib import Path

from benchmarks.data import HANDBOOK, SIZES, TECH, Datasets, Json, copy_directory
from benchmarks.report import publish_table
from benchmarks.timing import format_number, measure_latency
from rickhouse import Rickhouse
from rickhouse.domain import limits
from rickhouse.text.markdown_links import parse_note, replace_wikilinks_with_labels

# The scoring constants were chosen on seed 0.
_SEEDS = (1, 2, 3)
_REMOVED_FRACTION = 0.2
_RANK_CUTOFF = 5
_CALL_COUNT = 200
_LINK = re.compile(r"\[\[[^\[\]\n]+\]\]|\[(?P<label>[^\[\]]*)\]\((?:[^()\n]|\([^()\n]*\))*\)")

# The ids of the removed links' targets, by source id.
type RemovedLinks = dict[str, set[str]]


def _list_text_links(store: Rickhouse) -> list[Json]:
    """Return the links in the notes' text, each with the `path` of its source."""
    return [
        link | {"from_id": line["id"], "path": line["metadata"]["path"]}
        for line in store.export()
        for link in line["links"]
        if link.get("targets")
    ]


def _get_pair(link: Json) -> tuple[str, ...]:
    return tuple(sorted((link["from_id"], link["to_id"])))


def _replace_link(targets: set[str], match: re.Match[str], *, keeps_anchor: bool) -> str:
    note = parse_note(match[0])
    if targets.isdisjoint(note.names + note.paths):
        return match[0]
    return (match["label"] or replace_wikilinks_with_labels(match[0])) if keeps_anchor else ""


@contextmanager
def open_store_without_links(
    datasets: Datasets, name: str, seed: int, *, keeps_anchor: bool
) -> Iterator[tuple[Rickhouse, RemovedLinks]]:
    """Yield a store of note set `name` in which a sample of the linked pairs is no longer linked."""
    with (
        copy_directory(datasets.build_store(name)) as home,
        Rickhouse.open(home, judge_in_background=False) as store,
        tempfile.TemporaryDirectory() as directory,
    ):
        links = _list_text_links(store)
        # Both directions are removed, because a pair with a link in either one is never suggested.
        pairs = sorted(set(map(_get_pair, links)))
        sampled_pairs = set(random.Random(seed).sample(pairs, round(len(pairs) * _REMOVED_FRACTION)))
        sampled_links = [link for link in links if _get_pair(link) in sampled_pairs]
        targets_by_path = defaultdict(set)
        for link in sampled_links:
            targets_by_path[link["path"]].update(link["targets"])
        Path(directory, name).mkdir()
        with gzip.open(Path(directory, name, "notes.jsonl.gz"), "wt") as lines:
            for note in datasets.read_records(name, "notes"):
                replace = partial(_replace_link, targets_by_path[note["path"]], keeps_anchor=keeps_anchor)
                print(json.dumps(note | {"text": _LINK.sub(replace, note["text"])}), file=lines)
        Datasets(Path(directory)).import_notes(store, name)
        # `_LINK` does not match every syntax, such as reference links, so some pairs remain linked.
        remaining_pairs = set(map(_get_pair, _list_text_links(store)))
        removed_links = defaultdict(set)
        for link in sampled_links:
            if _get_pair(link) not in remaining_pairs:
                removed_links[link["from_id"]].add(link["to_id"])
        yield store, removed_links


def _rank_by_suggestions(store: Rickhouse, entry_id: str, limit: int) -> list[str]:
    reply = store.relations("suggest_links", entry_id=entry_id, limit=limit)
    return [suggestion.to_id for suggestion in reply.suggestions]


def _rank_by_cosine(store: Rickhouse, entry_id: str, limit: int) -> list[str]:
    reply = store.call(
        "find_similar",
        source_entry_id=entry_id,
        exclude_linked=True,
        threshold=0,
        limit=min(limit, limits.MAX_RESULTS),
        output_mode="ids",
    )
    return [result["id"] for result in reply["results"]]


def _count_hits(rank: Callable[[str, int], list[str]], removed_links: RemovedLinks) -> tuple[int, int]:
    """Count the removed links whose raw rank, and whose filtered rank, is within `_RANK_CUTOFF`.

    The filtered rank of a target ignores the other removed targets of its source, which are also correct.
    """
    raw_count = filtered_count = 0
    for source_id, target_ids in removed_links.items():
        raw_count += len(target_ids.intersection(rank(source_id, _RANK_CUTOFF)))
        ranked_ids = rank(source_id, _RANK_CUTOFF + len(target_ids) - 1)
        filtered_count += sum(
            len(set(ranked_ids[:index]) - target_ids) < _RANK_CUTOFF
            for index, entry_id in enumerate(ranked_ids)
            if entry_id in target_ids
        )
    return raw_count, filtered_count


def publish_recall(datasets: Datasets) -> None:
    rows = []
    for name, keeps_anchor in product((HANDBOOK, "logseq"), (True, False)):
        link_count, hit_counts = 0, Counter[int]()
        for seed in _SEEDS:
            with open_store_without_links(datasets, name, seed, keeps_anchor=keeps_anchor) as (store, links):
                link_count += sum(map(len, links.values()))
                counts = [
                    *_count_hits(partial(_rank_by_suggestions, store), links),
                    *_count_hits(partial(_rank_by_cosine, store), links),
                ]
            hit_counts.update(dict(enumerate(counts)))
        recalls = [f"{count / link_count:.1%}" for count in hit_counts.values()]
        rows.append([name, "kept" if keeps_anchor else "removed", link_count, *recalls])
    header = ["notes", "anchor text", "links", "`suggest_links`", "filtered", "cosine", "filtered"]
    publish_table("links", header, rows)


def publish_latency(datasets: Datasets) -> None:
    rows = []
    queries = [query["query"] for query in datasets.read_queries(TECH)[:_CALL_COUNT]]
    for size in SIZES:
        entries = random.Random(0).sample(datasets.read_records(TECH, "corpus", size), _CALL_COUNT)
        with datasets.copy_store(size) as home, Rickhouse.open(home) as store:
            search = measure_latency(lambda query: store.call("search", query=query), queries)
            suggestions = measure_latency(
                lambda entry: store.call("relations", action="suggest_links", entry_id=entry["id"]), entries
            )
        rows.append(
            [f"{size:,}", suggestions, search, f"{format_number(suggestions.median / search.median)}×"]
        )
    publish_table("links-latency", ["entries", "`suggest_links`", "`search`", "ratio"], rows)


def run_benchmark(datasets: Datasets) -> None:
    publish_recall(datasets)
    publish_latency(datasets)
