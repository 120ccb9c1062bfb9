"""`check`: report conflicts, duplicate pages and broken links in files."""

import json
import sys
from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import typer

from rickhouse.checking import CheckReport, check_directory, ci_formats
from rickhouse.checking.findings import KINDS
from rickhouse.cli.output import (
    collapse_whitespace,
    create_progress_bar,
    format_count,
    print_json,
    print_text,
    strip_control_characters,
)
from rickhouse.domain.errors import RickhouseError, translate_errors

_EXIT_FINDINGS, _EXIT_ERROR = 1, 2


class OutputFormat(StrEnum):
    TEXT = auto()
    JSON = auto()
    GITHUB = auto()
    SARIF = auto()


def check_notes(
    path: Annotated[str, typer.Argument(help="A directory of notes, or one note in it.")] = ".",
    base: Annotated[
        str | None,
        typer.Option(metavar="REV", help="Report only what was introduced since the merge base with REV."),
    ] = None,
    tracked: Annotated[bool, typer.Option("--tracked", help="Treat untracked files as absent.")] = False,
    output_format: Annotated[OutputFormat, typer.Option("--format", help="The output format.")] = (
        OutputFormat.TEXT
    ),
    kinds: Annotated[
        list[str] | None, typer.Option("--kind", help=f"Only {', '.join(KINDS)}. Repeat for several.")
    ] = None,
    exclude: Annotated[list[str] | None, typer.Option(help="Exclude paths, as in .gitignore.")] = None,
    cache_directory: Annotated[
        Path | None, typer.Option("--cache-dir", help="Default: in the user cache directory.")
    ] = None,
) -> None:
    try:
        with translate_errors("The check"), create_progress_bar() as bar:
            task = bar.add_task("Reading", total=None)
            report = check_directory(
                path,
                base=base,
                tracked=tracked,
                kinds=kinds or KINDS,
                exclude=exclude or (),
                cache_directory=cache_directory,
                progress=lambda step, done, total: bar.update(
                    task, description=step, completed=done, total=total
                ),
            )
    # Other commands exit with 1 on an error, which here means a finding.
    except RickhouseError as error:
        if output_format == OutputFormat.JSON:
            print_json(error)
        print_text(f"error: {collapse_whitespace(error.message)}", "red", errors=True)
        raise typer.Exit(_EXIT_ERROR) from None
    for warning in report.warnings:
        print_text(f"warning: {collapse_whitespace(warning)}", "yellow", errors=True)
    _print_report(report, output_format)
    raise typer.Exit(_EXIT_FINDINGS if report.findings else 0)


def _print_report(report: CheckReport, output_format: OutputFormat) -> None:
    match output_format:
        case OutputFormat.TEXT:
            _print_findings(report)
        case OutputFormat.JSON:
            findings = [finding.model_dump() for finding in report.findings]
            sys.stdout.write(json.dumps({"findings": findings, "file_count": report.file_count}) + "\n")
        case OutputFormat.GITHUB:
            for annotation in ci_formats.format_github_annotations(report):
                sys.stdout.write(strip_control_characters(annotation) + "\n")
        case OutputFormat.SARIF:
            sys.stdout.write(json.dumps(ci_formats.build_sarif_log(report)) + "\n")


def _print_findings(report: CheckReport) -> None:
    for finding in report.findings:
        line = collapse_whitespace(f"{finding.path}:{finding.line}: {finding.kind}: {finding.summary}")
        # GitHub Actions runs a line that starts with `::` as a workflow command.
        print_text(f"./{line}" if line.startswith("::") else line)
        for evidence_line in finding.evidence_lines:
            print_text(f"    {evidence_line}", "dim")
    counts = format_count(len(report.findings), "finding"), format_count(report.file_count, "file")
    print_text(f"{counts[0]} in {counts[1]}.", "bold")
