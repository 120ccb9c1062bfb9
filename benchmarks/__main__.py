"""`python -m benchmarks --data DIRECTORY [PART ...]`: update the tables in docs/benchmarks.md."""

import argparse
import os
from pathlib import Path

from benchmarks import (
    backlog,
    check,
    commands,
    conflicts,
    current_answers,
    dedup,
    erasure,
    features,
    importing,
    interfaces,
    latency,
    links,
    passages,
    profiles,
    ranking,
    scale,
    vector_databases,
)
from benchmarks.data import Datasets

BENCHMARKS = {
    "distillery": latency.run_benchmark,
    "backlog": backlog.run_benchmark,
    "index": vector_databases.run_benchmark,
    "scale": scale.run_benchmark,
    "erasure": erasure.run_benchmark,
    "commands": commands.run_benchmark,
    "import": importing.run_benchmark,
    "ranking": ranking.run_benchmark,
    "answers": passages.run_benchmark,
    "dedup": dedup.run_benchmark,
    "conflicts": conflicts.run_benchmark,
    "current": current_answers.run_benchmark,
    "links": links.run_benchmark,
    "check": check.run_benchmark,
    "profiles": profiles.run_benchmark,
    "interfaces": interfaces.run_benchmark,
    "features": features.run_benchmark,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory that contains the data sets")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(BENCHMARKS)}; default: all")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(BENCHMARKS):
        parser.error(f"unknown benchmark: {', '.join(unknown)}")
    if not (arguments.data / "tech-100k").is_dir():
        parser.error(f"{arguments.data} does not contain tech-100k. See docs/benchmarks.md.")

    # Unset RICKHOUSE_* so that no benchmark uses the developer's store or deployment.
    for name in [name for name in os.environ if name.startswith("RICKHOUSE_")]:
        del os.environ[name]
    for name in arguments.parts or BENCHMARKS:
        BENCHMARKS[name](Datasets(arguments.data))


if __name__ == "__main__":
    main()
