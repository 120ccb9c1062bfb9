"""`import`: load a file or a directory, once or on every change."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rickhouse.api import Rickhouse
from rickhouse.cli import connection
from rickhouse.cli import options as o
from rickhouse.cli.diff_command import format_differing_notes
from rickhouse.cli.output import collapse_whitespace, create_progress_bar, format_count, print_text
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.importing.source import Source
from rickhouse.importing.source_types import Diagnostic
from rickhouse.messages.import_batch import ImportRequest

if TYPE_CHECKING:
    from rickhouse.importing.loader import Report

_MAX_LISTED_PATHS = 5


def import_entries(
    path: Annotated[
        str,
        typer.Argument(
            help="A note or document, or a directory or zip archive of them; a JSON Lines, JSON or CSV file, "
            "gzipped or not; an export of GitHub issues, Slack or Distillery; or - for standard input."
        ),
    ],
    prune: Annotated[bool, typer.Option("--prune", help="Archive notes whose files were deleted.")] = False,
    collection: Annotated[
        str | None,
        typer.Option(
            help=(
                "A name that identifies the directory or file at any path. Default: its path, or the "
                "collection that it matches."
            )
        ),
    ] = None,
    project: Annotated[
        str | None,
        typer.Option(
            "--project", "-p", help="The project of entries that have none. Stored for later imports."
        ),
    ] = None,
    day_first: Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="How to read a date such as 01/02/2026.")
    ] = None,
    tags: Annotated[
        list[str] | None,
        typer.Option("--tag", "-t", help="Add this tag to every entry. Stored for later imports."),
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(help="Exclude paths, as in .gitignore. Stored for later imports.")
    ] = None,
    map_arguments: Annotated[
        list[str] | None,
        typer.Option(
            "--map",
            metavar="FIELD=COLUMN",
            help="Read a field from this column or JSON key. Repeatable. Stored for later imports.",
        ),
    ] = None,
    reset_options: Annotated[
        bool, typer.Option("--reset-options", help="Clear the stored tags, exclusions, date order and --map.")
    ] = False,
    force: Annotated[
        bool,
        typer.Option("--force", help="Also import erased notes, and those that another clone has changed."),
    ] = False,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Let --prune archive most of a collection without asking.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the counts without writing.")] = False,
    watch: Annotated[bool, typer.Option("--watch", help="Keep running, and import every change.")] = False,
    as_json: o.AsJson = False,
) -> None:
    from rickhouse.importing import watcher
    from rickhouse.importing.loader import Loader
    from rickhouse.importing.records.columns import parse_column_map
    from rickhouse.importing.sources import is_note_tree, open_source

    if (watch or exclude or prune) and not is_note_tree(Path(path)):
        raise InvalidParamsError(
            "--prune, --exclude and --watch require a directory or zip archive of notes."
        )
    if watch and not Path(path).is_dir():
        raise InvalidParamsError(f"--watch requires a directory. Extract {path}, and watch that.")
    open_input = partial(
        open_source,
        path,
        collection=collection,
        day_first=day_first,
        excluded=exclude or (),
        column_map=parse_column_map(map_arguments or ()),
    )
    normalized_tags = ImportRequest.parse({"tags": ",".join(tags or ())}).tags

    def run_import(store: Rickhouse, source: Source) -> Report:
        def confirm_prune(prompt: str) -> bool:
            if yes or dry_run or watch or not sys.stdin.isatty():
                return yes or dry_run
            bar.stop()
            return typer.confirm(f"{prompt} Archive them?", err=True)

        with create_progress_bar() as bar:
            task = bar.add_task("Importing", total=None)

            def update_progress(report: Report) -> None:
                share = source.progress()
                description = f"Importing: {format_count(report.entries.total(), 'entry', 'entries')}"
                bar.update(
                    task, description=description, completed=share or 0, total=None if share is None else 1
                )

            report = Loader(store, _print_diagnostic, update_progress).load(
                source,
                project=project,
                tags=normalized_tags,
                reset_options=reset_options,
                force=force,
                dry_run=dry_run,
                prune=prune,
                confirm_prune=confirm_prune,
            )
        if as_json:
            print_text(json.dumps(vars(report)))
        else:
            _print_summary(report, dry_run=dry_run)
        return report

    def run_next_import(store: Rickhouse) -> None:
        with open_input() as source:
            run_import(store, source)

    with (
        open_input() as initial_source,
        connection.open_dry_run_store() if dry_run else Rickhouse.from_environment() as store,
    ):
        if watch:
            watcher.watch_directory(Path(path), partial(run_next_import, store))
        else:
            _require_success(run_import(store, initial_source), path)


def _require_success(report: Report, path: str) -> None:
    """Exit with status 1 if a record failed or nothing was loaded."""
    if report.is_empty:
        _print_diagnostic(Diagnostic("standard input" if path == "-" else path, "nothing was imported."))
    if report.is_empty or not report.succeeded:
        raise typer.Exit(1)


@contextmanager
def watch_notes(store: Rickhouse, directory: Path | None) -> Iterator[None]:
    """Import `directory` in a background thread. Prints only to stderr, since MCP uses stdout."""
    if directory is None:
        yield
        return
    from rickhouse.importing.loader import Loader
    from rickhouse.importing.sources import open_source
    from rickhouse.importing.watcher import watch_in_background

    def run_import() -> None:
        with open_source(str(directory)) as source:
            Loader(store, _print_diagnostic).load(source)

    with watch_in_background(directory, run_import):
        yield


def _print_diagnostic(diagnostic: Diagnostic) -> None:
    kind, style = ("warning", "yellow") if diagnostic.is_warning else ("error", "red")
    print_text(
        collapse_whitespace(f"{kind}: {diagnostic.location}: {diagnostic.message}"), style, errors=True
    )


def _print_summary(report: Report, *, dry_run: bool) -> None:
    def format_outcomes(counts: Counter[str]) -> str:
        return ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items()) or "none"

    archived = f", {report.archived:,} archived" if report.archived else ""
    print_text(f"Entries: {format_outcomes(report.entries)}{archived}.")
    if report.left_out:
        print_text(f"Files and directories left out: {format_outcomes(report.left_out)}.")
    if report.unsearchable_columns:
        print_text(
            collapse_whitespace(
                f"Text columns that are not searchable: {', '.join(report.unsearchable_columns)}. "
                "To include them, import again (rows without an id become new entries) with "
                f"{report.suggested_options}"
            )
        )
    if missing := report.missing:
        omitted_count = len(missing) - _MAX_LISTED_PATHS
        rest = f", and {omitted_count:,} more that --json lists" if omitted_count > 0 else ""
        paths = collapse_whitespace(", ".join(missing[:_MAX_LISTED_PATHS]))
        print_text(
            f"Files that no longer exist: {paths}{rest}. Their entries are marked; --prune archives them."
        )
    if report.differing_notes:
        print_text(f"Edited in the store: {format_differing_notes(report.differing_notes)}.")
    if dry_run:
        print_text("This was a dry run, and nothing was changed.")
    elif conflicts := report.entries["conflict"]:
        print_text(
            f"{format_count(conflicts, 'entry was', 'entries were')} changed in the store too, and kept. "
            "See `rickhouse review`."
        )
    if report.relations:
        print_text(f"Links: {format_outcomes(report.relations)}.")
    if report.dangling_links:
        print_text(
            f"Left out {format_count(report.dangling_links, 'link')} to entries that are not in the store."
        )
