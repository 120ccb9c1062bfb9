"""Benchmarks `rickhouse check --base` on `handbook`: recall, false positives, and time with a warm cache."""

import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from benchmarks.data import HANDBOOK, Datasets, Json
from benchmarks.processes import RICKHOUSE, build_store_environment
from benchmarks.report import publish_table
from benchmarks.timing import format_number
from rickhouse.checking import Finding, check_directory

_NEW_PAGE_COUNT = 20
_TIMED_CHANGE_COUNT = 9


@dataclass(frozen=True)
class Repository:
    """A git repository with one commit, which has the notes at `paths`."""

    directory: Path
    cache_directory: Path
    paths: Sequence[str]

    def run_git(self, *arguments: str) -> None:
        identity = "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.com"
        subprocess.run(["git", *identity, *arguments], cwd=self.directory, check=True, capture_output=True)

    def check_change(self) -> list[Finding]:
        report = check_directory(self.directory, base="HEAD", cache_directory=self.cache_directory)
        return report.repository_findings

    @contextmanager
    def append_sentence(self, fact: Json, label: str) -> Iterator[None]:
        """Temporarily append the sentence `label` of `fact` to a page other than the fact's source."""
        other_paths = [path for path in self.paths if path != fact["path"]]
        path = self.directory / random.Random(fact[label]).choice(other_paths)
        original = path.read_bytes()
        path.write_bytes(original + f"\n\n{fact[label]}\n".encode())
        try:
            yield
        finally:
            path.write_bytes(original)


def _find_conflicting_paths(repository: Repository, fact: Json, label: str) -> set[str | None]:
    with repository.append_sentence(fact, label):
        return {finding.other_path for finding in repository.check_change()}


def measure_facts(repository: Repository, facts: Sequence[Json]) -> list[list[str]]:
    """Return the table rows. The conflict weights and thresholds are fitted on the even-indexed facts."""
    outcomes_by_label = {
        "`conflict` reported against its source page": [
            fact["path"] in _find_conflicting_paths(repository, fact, "conflict") for fact in facts
        ],
        "`compatible` with any finding": [
            bool(_find_conflicting_paths(repository, fact, "compatible")) for fact in facts
        ],
    }
    return [
        [label, *map(_format_share, (outcomes[::2], outcomes[1::2], outcomes))]
        for label, outcomes in outcomes_by_label.items()
    ]


def measure_new_pages(repository: Repository) -> list[str]:
    """Return the table row for pages that are each checked as if the change had added them."""
    outcomes = []
    for path in random.Random(0).sample(repository.paths, _NEW_PAGE_COUNT):
        repository.run_git("rm", "--cached", path)
        repository.run_git("commit", "--message", "Remove a page")
        outcomes.append(any(finding.kind == "conflict" for finding in repository.check_change()))
        repository.run_git("add", path)
        repository.run_git("commit", "--message", "Restore the page")
    return ["a whole page as a new file, with any conflict", "", "", _format_share(outcomes)]


def _format_share(outcomes: Sequence[bool]) -> str:
    return f"{sum(outcomes)} of {len(outcomes)} ({sum(outcomes) / len(outcomes):.0%})"


def _measure_command(home: Path, *arguments: str | Path) -> float:
    start_time = time.perf_counter()
    process = subprocess.run([RICKHOUSE, *arguments], env=build_store_environment(home), capture_output=True)
    # Status 1 is a finding of `check`, but an error of `import`.
    if process.returncode != 0 and (arguments[0], process.returncode) != ("check", 1):
        raise RuntimeError(f"{arguments[0]} failed: {process.stderr.decode()}")
    return time.perf_counter() - start_time


def measure_times(repository: Repository, facts: Sequence[Json], home: Path) -> list[list[str]]:
    """Return the table rows. The cache must be empty."""
    check = "check", repository.directory, "--cache-dir", repository.cache_directory
    seconds_by_label = {
        "`import`": (import_seconds := _measure_command(home, "import", repository.directory)),
        "`check`, empty cache": _measure_command(home, *check),
        "`check` again": _measure_command(home, *check),
    }
    change_seconds = []
    for fact in facts[:_TIMED_CHANGE_COUNT]:
        with repository.append_sentence(fact, "conflict"):
            change_seconds.append(_measure_command(home, *check, "--base", "HEAD"))
    seconds_by_label["`check --base`, one file changed, median"] = statistics.median(change_seconds)
    return [
        [label, format_number(seconds), f"{seconds / import_seconds:.0%}"]
        for label, seconds in seconds_by_label.items()
    ]


def run_benchmark(datasets: Datasets) -> None:
    facts = datasets.read_records(HANDBOOK, "facts")
    with tempfile.TemporaryDirectory() as directory:
        notes, cache, home = (Path(directory, name) for name in ("notes", "cache", "store"))
        repository = Repository(notes, cache, datasets.write_notes(HANDBOOK, notes))
        repository.run_git("init")
        repository.run_git("add", ".")
        repository.run_git("commit", "--message", "Add the notes")
        publish_table(
            "check-time", ["command", "seconds", "of import"], measure_times(repository, facts, home)
        )
        publish_table(
            "check",
            ["change", "fitted on", "held out", "all"],
            [*measure_facts(repository, facts), measure_new_pages(repository)],
        )
