"""Benchmarks each feature on each interface, with short and long notes."""

import random
from collections.abc import Callable, Iterable
from functools import partial
from getpass import getuser
from pathlib import Path

from benchmarks import aws
from benchmarks.data import Datasets, Json, copy_idle_store
from benchmarks.processes import RICKHOUSE, McpServer, build_store_environment, run_command, run_server
from benchmarks.report import publish_table
from benchmarks.timing import format_number, measure_latency
from benchmarks.workloads import Call, Workload
from rickhouse import Rickhouse
from rickhouse.domain.timestamps import get_current_time
from rickhouse.messages.operation_table import OPERATIONS
from rickhouse.text.sentences import split_sentences

_DATASET_NAMES = {"short": "locomo-turns", "long": "rfcs"}
_CALL_COUNT, _COMMAND_COUNT = 30, 6
_CHECKED_SENTENCES = 20
_MIN_SENTENCE_CHARS = 40
_MAX_ENTRY_CHARS = 60_000

# A workload and its CLI template, if any. `{name}` in the template is replaced by the call's argument.
Feature = tuple[Workload, str | None]


def _sample_cases(home: Path) -> list[Json]:
    """Return random entries, each with one of its sentences, an edited text and the start of that text."""
    with Rickhouse.open(home, judge_in_background=False) as store:
        rng = random.Random(0)
        entries = rng.sample(
            [line for line in store.export() if len(line["content"]) < _MAX_ENTRY_CHARS], _CALL_COUNT
        )
    cases = []
    for entry in entries:
        sentences = split_sentences(entry["content"])
        sentence = rng.choice(
            [span for span in sentences if len(span.plain) > _MIN_SENTENCE_CHARS] or sentences
        )
        edited = f"{entry['content'][: sentence.end]} That changed in May.{entry['content'][sentence.end :]}"
        opening = edited[: sentences[:_CHECKED_SENTENCES][-1].end]
        cases.append(entry | {"sentence": sentence.plain, "edited": edited, "opening": opening})
    return cases


def _build_features(cases: list[Json], writer: str) -> list[Feature]:
    """Return the features in dependency order: `update` creates the versions that later ones read or undo.

    `writer` is the name under which the interface records its writes.
    """
    start_time = get_current_time().isoformat()

    def build_feature(
        label: str, operation: str, command: str | None, arguments: Callable[[Json], Json]
    ) -> Feature:
        return Workload(label, operation, list(map(arguments, cases))), command

    passages, note = {"output_mode": "passages"}, {"entry_type": "inbox", "author": "bench"}
    redaction = {"text": "an absent secret", "dry_run": True}
    return [
        build_feature(
            "search, passages",
            "search",
            "search -- {query}",
            lambda case: passages | {"query": case["sentence"]},
        ),
        build_feature(
            "the same with `rerank`",
            "search",
            "search --rerank -- {query}",
            lambda case: passages | {"query": case["sentence"], "rerank": True},
        ),
        build_feature(
            "the same with a date in the query",
            "search",
            "search -- {query}",
            lambda case: passages | {"query": f"{case['sentence']} since June 2023"},
        ),
        build_feature(
            "list by metadata value",
            "list",
            "list --group-by {group_by}",
            lambda _: {"group_by": "metadata.title"},
        ),
        build_feature(
            "suggest_links",
            "relations",
            "links {entry_id}",
            lambda case: {"action": "suggest_links", "entry_id": case["id"]},
        ),
        build_feature(
            "graph metrics, orphans",
            "relations",
            "graph orphans",
            lambda _: {"action": "metrics", "metric": "orphans"},
        ),
        build_feature("reconcile, one step", "relations", None, lambda _: {"action": "reconcile"}),
        build_feature("redact, one step of a dry run", "redact", None, lambda _: redaction),
        build_feature(
            "`conflict_check`, a sentence",
            "find_similar",
            "similar --conflicts -- {content}",
            lambda case: {"content": case["sentence"], "conflict_check": True},
        ),
        build_feature(
            "the same, up to 20",
            "find_similar",
            "similar --conflicts -- {content}",
            lambda case: {"content": case["opening"], "conflict_check": True},
        ),
        build_feature(
            "get, outline",
            "get",
            "get {entry_id} --outline",
            lambda case: {"entry_id": case["id"], "outline": True},
        ),
        build_feature(
            "get, lines",
            "get",
            "get {entry_id} --lines 1-20",
            lambda case: {"entry_id": case["id"], "lines": "1-20"},
        ),
        build_feature(
            "list_candidates", "relations", "review --no-wait --json", lambda _: {"action": "list_candidates"}
        ),
        build_feature("render", "render", None, lambda case: {"markdown": case["content"]}),
        build_feature(
            "update, a sentence added",
            "update",
            "update -- {entry_id} {content}",
            lambda case: {"entry_id": case["id"], "content": case["edited"]},
        ),
        build_feature(
            "history of an entry", "history", "history {entry_id}", lambda case: {"entry_id": case["id"]}
        ),
        build_feature("history of the store", "history", "history", lambda _: {}),
        build_feature("the same with diffs", "history", None, lambda _: {"diff": "excerpt"}),
        build_feature(
            "history of a writer", "history", "history --writer {writer}", lambda _: {"writer": writer}
        ),
        build_feature(
            "rollback, the plan for those updates",
            "rollback",
            "rollback --writer {writer} --since {since} --dry-run",
            lambda _: {"writer": writer, "since": start_time},
        ),
        build_feature(
            "search, `as_of` before those updates",
            "search",
            "search --as-of {as_of} -- {query}",
            lambda case: passages | {"query": case["sentence"], "as_of": start_time},
        ),
        build_feature(
            "get, an earlier version",
            "get",
            "get {entry_id} --version 1",
            lambda case: {"entry_id": case["id"], "version": 1},
        ),
        build_feature(
            "revert", "revert", "revert {entry_id} 1", lambda case: {"entry_id": case["id"], "version": 1}
        ),
        build_feature(
            "store, with warnings and links",
            "store",
            "add -- {content}",
            lambda case: note | {"content": case["edited"]},
        ),
        build_feature("erase", "erase", "erase --yes {entry_id}", lambda case: {"entry_id": case["id"]}),
    ]


def _measure_calls(call: Call, features: Iterable[Feature]) -> dict[str, float]:
    return {workload.label: workload.measure_calls(call).median for workload, _ in features}


def _measure_commands(home: Path, features: Iterable[Feature]) -> dict[str, float]:
    def run_template(command: str, arguments: Json) -> None:
        run_command(home, *(word.format(**arguments) for word in command.split()))

    return {
        workload.label: measure_latency(
            partial(run_template, command), workload.calls[:_COMMAND_COUNT]
        ).median
        for workload, command in features
        if command
    }


def _measure_interfaces(source_home: Path) -> dict[str, dict[str, float]]:
    cases, times = _sample_cases(source_home), {}
    features = _build_features(cases, getuser())
    with copy_idle_store(source_home) as home, Rickhouse.open(home) as store:
        times["Python"] = _measure_calls(store.call, features)
    with copy_idle_store(source_home) as home:
        times["CLI"] = _measure_commands(home, features)
    with (
        copy_idle_store(source_home) as home,
        McpServer([RICKHOUSE, "mcp"], build_store_environment(home)) as server,
    ):
        times["MCP"] = _measure_calls(
            server.call, (feature for feature in features if OPERATIONS[feature[0].operation].is_tool)
        )
        times["MCP"]["the briefing prompt"] = measure_latency(
            partial(server.request, "prompts/get"), [{"name": "briefing"}] * _CALL_COUNT
        ).median
    with (
        copy_idle_store(source_home) as home,
        run_server(home, "--no-token") as url,
        Rickhouse.connect(url) as remote,
    ):
        times["HTTP"] = _measure_calls(remote.call, features)
    with aws.start_functions(source_home) as functions:
        token_name = functions.call("status")["caller"]
        times["Lambda"] = _measure_calls(functions.call, _build_features(cases, token_name))
    return times


def run_benchmark(datasets: Datasets) -> None:
    for length, name in _DATASET_NAMES.items():
        times = _measure_interfaces(datasets.build_store(name))
        rows = (
            [label, *(format_number(column[label]) if label in column else "" for column in times.values())]
            for label in times["Python"] | times["MCP"]
        )
        publish_table(f"features-{length}", ["feature", *times], rows)
