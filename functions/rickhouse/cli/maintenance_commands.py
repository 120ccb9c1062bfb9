"""`status`, `reindex`, `erase` and `redact`."""

import getpass
import re
import sys
from operator import attrgetter
from pathlib import Path
from typing import Annotated

import typer

from rickhouse.api import Rickhouse
from rickhouse.cli import connection
from rickhouse.cli import options as o
from rickhouse.cli.diff_command import format_differing_notes
from rickhouse.cli.output import (
    collapse_whitespace,
    create_progress_bar,
    format_count,
    print_json,
    print_text,
)
from rickhouse.domain.auth import Scope
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.messages.redact import RedactReply
from rickhouse.settings import Settings

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Skip the confirmation.")]
_TERMINAL_PATH = Path("/dev/tty")
_UNCHANGEABLE_ADVICE = {
    "id": "its id. Store the text as a new entry, and erase this one",
    "project": "its project name. Store the text in another project, and erase this entry",
    "source": "the path of its source. Erase the entry, and rename the source",
}


def show_status(as_json: o.AsJson = False) -> None:
    with connection.open_read_only_store() as store:
        reply = store.status()
    if as_json:
        print_json(reply)
        return
    index, size, judge, settings = reply.index, reply.store, reply.judge, Settings.load()

    def format_backlog(path: str, noun: str) -> str:
        count: int = attrgetter(path)(reply)
        return format_count(count, noun) + " or more" * (count > 0 and path in reply.truncated_counts)

    estimate = f", about {_format_duration(judge.estimated_seconds)}" if judge.estimated_seconds else ""
    rows = {
        "Store": settings.url or settings.store_directory,
        "Status": " ".join([reply.status, *reply.degraded_reasons]),
        "Limited to": reply.projects is not None
        and collapse_whitespace(Scope(projects=reply.projects).format_projects()),
        "Entries": "unknown" if size.entry_count is None else f"{size.entry_count:,}",
        "Size": size.db_size_bytes and f"{size.db_size_bytes / 1e6:,.1f} MB",
        "Model": reply.embedding_provider,
        "Reindexing": index.reindexing_to and f"to {index.reindexing_to}; `rickhouse reindex` resumes it",
        "Index lag": f"{index.lag_seconds:.1f} s, {format_backlog('index.pending_events', 'event')} waiting",
        "Failed": format_backlog("index.failed_events", "event"),
        "Judge": collapse_whitespace(judge.problem or judge.model or "off"),
        "To judge": judge.waiting
        and f"{format_backlog('judge.waiting', 'change')}{estimate}; `rickhouse review` checks them",
        "Deferred": judge.parked and f"{format_backlog('judge.parked', 'change')}, for the judge's model",
        "To review": format_backlog("pending_candidates", "pair"),
        "Edited": reply.differing_notes and format_differing_notes(reply.differing_notes),
    }
    for name, value in rows.items():
        if value:
            print_text(f"{name:<11}{value}")


def _format_duration(seconds: int) -> str:
    for unit, unit_seconds in (("hour", 3600), ("minute", 60)):
        if seconds >= 2 * unit_seconds:
            return format_count(round(seconds / unit_seconds), unit)
    return format_count(seconds, "second")


def reindex_store(
    model: Annotated[
        str | None,
        typer.Option(help="Change to this model: a hub name, a directory, bedrock:ID or openai:NAME."),
    ] = None,
) -> None:
    # With --model, a missing store is created for that model.
    with Rickhouse.from_environment() if model else connection.open_existing_store() as store:
        with create_progress_bar() as bar:
            task = bar.add_task("Reindexing", total=None)
            entry_count = store.reindex(
                model,
                lambda entry_count: bar.update(task, description=f"Reindexing: {entry_count:,} entries"),
            )
        print_text(f"Reindexed {format_count(entry_count, 'entry', 'entries')}.")


def erase_entry(entry_id: o.EntryId, yes: Yes = False, as_json: o.AsJson = False) -> None:
    with connection.open_existing_store() as store:
        if not yes and sys.stdin.isatty():
            title = collapse_whitespace(store.get(entry_id, include_archived=True).title)
            typer.confirm(f'Erase "{title}"? This cannot be undone', abort=True, err=True)
        reply = store.erase(entry_id)
    if as_json:
        print_json(reply)
        return
    print_text(f"Erased {entry_id}.")
    for other_id in reply.also_erased:
        print_text(f"Also erased {other_id}.")
    if reply.still_in:
        print_text(f"Still in {', '.join(reply.still_in)}.", "yellow")
    if reply.message:
        print_text(reply.message, "yellow")


def redact_text(yes: Yes = False) -> None:
    with connection.open_existing_store() as store:
        text = _read_secret()
        if not yes and (preview := store.redact(text, dry_run=True)).entry_ids:
            print_text(f"Found in {_format_counts(preview)}.")
            _confirm_on_terminal(f"Replace it with {preview.marker}? This cannot be undone")
        # Runs even with no occurrence, since an interrupted run may have left the string in the files.
        reply = store.redact(text)
    print_text(f"Redacted {_format_counts(reply)}.")
    warnings = [
        *(f"{source} had the string when it was last imported. Remove it there." for source in reply.sources),
        *(
            f"Entry {occurrence.entry_id} still has the string in {_UNCHANGEABLE_ADVICE[occurrence.field]}."
            for occurrence in reply.unchangeable
        ),
    ]
    for warning in warnings:
        # Output is often logged, and an id or a path may hold the string. A note's id has it in lower case.
        masked = re.sub(re.escape(text), reply.marker, warning, flags=re.IGNORECASE)
        print_text(f"warning: {masked}", "yellow", errors=True)


def _read_secret() -> str:
    if sys.stdin.isatty():
        return getpass.getpass("String to redact: ")
    try:
        text = sys.stdin.buffer.read().decode()
    except UnicodeDecodeError:
        raise InvalidParamsError("Standard input must be UTF-8.") from None
    return text.removesuffix("\r\n" if text.endswith("\r\n") else "\n")


def _confirm_on_terminal(prompt: str) -> None:
    """Standard input carries the string, so the answer comes from the controlling terminal."""
    try:
        with _TERMINAL_PATH.open("r+b", buffering=0) as terminal:
            terminal.write(f"{prompt} [y/N]: ".encode())
            answer = terminal.readline()
    except OSError:
        raise InvalidParamsError("There is no terminal to confirm on. Add --yes to redact.") from None
    if answer.strip().lower() not in (b"y", b"yes"):
        raise typer.Abort


def _format_counts(reply: RedactReply) -> str:
    entries = format_count(len(reply.entry_ids), "entry", "entries")
    revisions, relations = (
        format_count(reply.revision_count, "revision"),
        format_count(reply.relation_count, "relation"),
    )
    return f"{entries} ({revisions}, {relations})"
