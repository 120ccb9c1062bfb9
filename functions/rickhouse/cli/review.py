"""The `review` command: decide conflicts, duplicates and suggested links, and list or undo decisions."""

import sys
from collections.abc import Callable
from itertools import permutations
from typing import Annotated, Any

import typer

from rickhouse.api import Rickhouse
from rickhouse.cli import connection, formatters
from rickhouse.cli import options as o
from rickhouse.cli.links_command import show_evidence
from rickhouse.cli.local_time import format_date
from rickhouse.cli.output import (
    collapse_whitespace,
    create_progress_bar,
    format_count,
    get_console,
    print_json,
    print_text,
)
from rickhouse.domain import limits
from rickhouse.domain.errors import ConflictError, InvalidParamsError, NotFoundError, UnavailableError
from rickhouse.messages.relations import Candidate, KeepEffect, RelationsRequest

# Maps an input key to its label and its `resolve_candidate` arguments.
Menu = dict[str, tuple[str, dict[str, Any]]]

_DECISION_KEYS = {"duplicate": "d", "related": "r", "reject": "x", "accept": "a"}
_KEEP_LABELS: dict[KeepEffect, str] = {
    "replace_content": "keep {key}",
    "archive_entry": "keep {key} and archive the other",
    "edit_sentence": "keep {key} and make the other say “{rewording}”",
}


def review(
    invocation: typer.Context,
    project: o.Project = None,
    no_project: o.NoProject = False,
    kind: Annotated[str | None, typer.Option(help="Only conflict, duplicate or link.")] = None,
    wait: Annotated[bool, typer.Option(help="First wait for pending conflict checks.")] = True,
    decided: Annotated[bool, typer.Option("--decided", help="List past decisions instead.")] = False,
    undo: Annotated[str | None, typer.Option(metavar="PAIR", help="Undo this decision instead.")] = None,
    decided_at: Annotated[
        str | None, typer.Option(help="With --undo: fail unless the decision was made at this time.")
    ] = None,
    as_json: o.AsJson = False,
) -> None:
    filters = o.build_request_arguments(invocation, RelationsRequest)
    is_read_only = decided or connection.get_missing_store_message()
    with connection.open_read_only_store() if is_read_only else connection.open_existing_store() as store:
        if undo:
            _undo_decision(store, undo, decided_at)
            return
        if wait and not decided:
            _wait_for_judge(store)
        reply = store.relations(
            "list_decisions" if decided else "list_candidates", limit=limits.MAX_PAGE_SIZE, **filters
        )
        if as_json:
            print_json(reply)
        elif decided:
            for pair in reply.candidates:
                _show_decision(pair)
        elif reply.candidates:
            decision_count = _run_review_loop(store, filters, wait=wait)
            print_text(f"\nDecided on {format_count(decision_count, 'pair')}.")
        else:
            print_text("Nothing to review.")


def _show_decision(pair: Candidate) -> None:
    assert pair.decided_at
    heading = (
        f"\n{pair.decision} by {pair.decided_by} on {format_date(pair.decided_at)} · "
        f"--undo {pair.id} --decided-at {pair.decided_at.isoformat()}"
    )
    print_text(collapse_whitespace(heading), "bold")
    _show_pair(pair)


def _show_pair(pair: Candidate) -> None:
    formatters.show_pair(pair)
    if pair.reason and pair.evidence:
        show_evidence(pair.reason, pair.evidence)
    if pair.verdict:
        ending = f": {pair.reasoning}" if pair.reasoning else "."
        print_text(collapse_whitespace(f"{pair.verdict.capitalize()} by a caller{ending}"))


def _print_warning(message: str) -> None:
    print_text(collapse_whitespace(f"warning: {message}"), "yellow", errors=True)


def _undo_decision(store: Rickhouse, pair_id: str, decided_at: str | None) -> None:
    reply = store.relations("undo", relation_id=pair_id, decided_at=decided_at)
    assert reply.decided_at
    print_text(
        collapse_whitespace(
            f"Undone: {reply.decision} by {reply.decided_by} on {format_date(reply.decided_at)}. "
            "The pair is pending review again."
        )
    )


def _wait_until_idle(
    store: Rickhouse, progress: Callable[[int], None] | None = None, *, judge: bool = True
) -> None:
    """Wait for background work. A failed write event only warns, so other pairs can still be reviewed."""
    try:
        store.settle(progress, judge=judge)
    except UnavailableError as error:
        _print_warning(f"the queue may be incomplete. {error.message}")


def _wait_for_judge(store: Rickhouse) -> None:
    with create_progress_bar() as progress_bar:
        task, total = progress_bar.add_task("Checking for conflicts", total=None), 0

        def update_progress(remaining_count: int) -> None:
            nonlocal total
            total = max(total, remaining_count)
            progress_bar.update(task, total=total, completed=total - remaining_count)

        _wait_until_idle(store, update_progress)
    if model_error := store.status().judge.problem:
        _print_warning(f"reworded conflicts are not detected. {model_error}")


def _run_review_loop(store: Rickhouse, filters: dict[str, Any], *, wait: bool) -> int:
    """Prompt for a decision on each pair, and return the number of decisions.

    The queue is reloaded for each pair, since a decision or another reviewer may have changed it.
    """
    decided, skipped_ids = list[tuple[str, str]](), set[str]()
    while True:
        queue = store.relations(
            "list_candidates", limit=min(len(skipped_ids) + 1, limits.MAX_PAGE_SIZE), **filters
        )
        pair = next((candidate for candidate in queue.candidates if candidate.id not in skipped_ids), None)
        if pair is None:
            return len(decided)
        print_text(
            f"\n{pair.kind.capitalize()}, {pair.suggestion_score:.0%} sure · "
            f"{formatters.format_pair_count(queue.total_count - len(skipped_ids))} left",
            "bold",
        )
        _show_candidate(store, pair)
        menu = _build_menu(pair)
        response = _prompt_for_key(
            menu | {"n": ("next", {})} | ({"u": ("undo the last", {})} if decided else {})
        )
        try:
            if response == "q":
                return len(decided)
            if response == "n":
                skipped_ids.add(pair.id)
            elif response == "u":
                _undo_decision(store, *decided.pop())
            else:
                displayed_versions: dict[str, Any] = {
                    "from_version": pair.from_entry.version,
                    "to_version": pair.to_entry.version,
                }
                reply = store.relations(
                    "resolve_candidate", relation_id=pair.id, **displayed_versions, **menu[response][1]
                )
                assert reply.decided_at
                decided.append((pair.id, reply.decided_at.isoformat()))
        except (ConflictError, NotFoundError, InvalidParamsError) as error:
            print_text(collapse_whitespace(f"Not done: {error.message}"), "yellow")
        _wait_until_idle(store, judge=wait)


def _show_candidate(store: Rickhouse, pair: Candidate) -> None:
    _show_pair(pair)
    if not (pair.from_entry.evidence or pair.evidence):
        before, after = (
            store.get(side.id, version=side.version).content for side in formatters.sort_pair_entries(pair)
        )
        formatters.show_diff(before, after)


def _build_menu(pair: Candidate) -> Menu:
    """Assign a key to each of `pair.choices`, except an `edit` that would need `text` from the user."""
    menu: Menu = {}
    choices_by_id = {choice.keep: choice for choice in pair.choices if choice.keep}
    for key, (retained, stale) in zip("12", permutations(formatters.sort_pair_entries(pair)), strict=True):
        choice = choices_by_id.get(retained.id)
        if choice and choice.effect and (choice.decision != "edit" or stale.rewording):
            label = _KEEP_LABELS[choice.effect].format(key=key, rewording=stale.rewording)
            menu[key] = (label, {"decision": choice.decision, "keep": choice.keep})
    if pair.newer_id and pair.suggested_action and "2" in menu:
        menu["s"] = ("supersedes: keep the newer", menu["2"][1])
    for choice in pair.choices:
        if not choice.keep:
            menu[_DECISION_KEYS[choice.decision]] = (choice.decision, {"decision": choice.decision})
    return menu


def _prompt_for_key(menu: Menu) -> str:
    """Prompt until the user enters a valid key or its word. An empty line means next; EOF means quit."""
    labels = {key: label for key, (label, _) in menu.items()} | {"q": "quit"}
    keys_by_word = {label.split()[0].rstrip(":"): key for key, label in labels.items() if key.isalpha()}
    keys_by_word[""] = "n"
    while True:
        get_console().print("  ".join(f"[{key}] {label}" for key, label in labels.items()), end=": ")
        if not (line := sys.stdin.readline()):
            return "q"
        if (key := keys_by_word.get(response := line.strip().lower(), response)) in labels:
            return key
