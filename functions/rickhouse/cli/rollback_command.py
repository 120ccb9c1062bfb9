"""`rollback`: show the plan for undoing a writer's changes, and apply it after confirmation."""

import sys
from collections.abc import Iterable
from typing import Annotated

import typer

from rickhouse.cli import connection
from rickhouse.cli.local_time import format_time, get_timezone_name
from rickhouse.cli.maintenance_commands import Yes
from rickhouse.cli.output import collapse_whitespace, format_count, print_text
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.messages.rollback import EntryDiff, RollbackReply, SkippedChange

# 1 is an error, and 2 is a usage error.
_EXIT_INCOMPLETE = 3
_STYLES_BY_DIFF_PREFIX = {"-": "red", "+": "green", "@": "dim"}


def run_rollback(
    writer: Annotated[str, typer.Option(help="The token or login name, as history shows it.")],
    since: Annotated[str, typer.Option(help="Undo changes from this date or time on, or 24h, yesterday.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the plan and change nothing.")] = False,
    yes: Yes = False,
) -> None:
    with connection.open_existing_store() as store:
        reply = store.rollback(writer, since, timezone=get_timezone_name(), dry_run=True)
        _show_plan(reply)
        if reply.changes and not dry_run:
            if not yes:
                _confirm_plan(reply)
            planned_skip_count = len(reply.skipped)
            reply = store.apply_rollback(reply)
            _show_skipped(reply.skipped[planned_skip_count:])
    verb = "Would apply" if dry_run else "Applied"
    print_text(f"{verb} {format_count(len(reply.changes), 'change')}; {len(reply.skipped):,} not undone.")
    if reply.skipped:
        raise typer.Exit(_EXIT_INCOMPLETE)


def _confirm_plan(plan: RollbackReply) -> None:
    if not sys.stdin.isatty():
        raise InvalidParamsError("There is no terminal to confirm on. Add --yes to apply the plan.")
    typer.confirm(f"Apply {format_count(len(plan.changes), 'change')}?", abort=True, err=True)


def _show_plan(plan: RollbackReply) -> None:
    print_text(f"Rollback of {collapse_whitespace(plan.writer)} since {format_time(plan.since)}")
    for change in plan.changes:
        for entry in change.entries:
            _show_entry_diff(entry, change.condition.versions[entry.entry_id])
        for description in change.relations:
            print_text(collapse_whitespace(description))
    _show_skipped(plan.skipped)
    print_text(f"Not examined: {plan.not_examined}", "dim")


def _show_entry_diff(entry: EntryDiff, version: int) -> None:
    print_text(collapse_whitespace(f"{entry.title} ({entry.entry_id}, v{version})"), "bold")
    for line in entry.diff.splitlines():
        print_text(f"      {line}", _STYLES_BY_DIFF_PREFIX.get(line[:1]))
    if entry.diff_truncated:
        print_text(
            "      The diff is truncated. `rickhouse get ID --version N` prints a whole version.", "yellow"
        )


def _show_skipped(skipped: Iterable[SkippedChange]) -> None:
    for change in skipped:
        print_text(collapse_whitespace(f"Not undone: {change.id}: {change.reason}"), "yellow")
        print_text(f"      {change.command}")
