"""The commands that change single entries: `add`, `update`, `revert` and `link`."""

from typing import Annotated, Any, cast

import typer

from rickhouse.api import Rickhouse
from rickhouse.cli import connection, formatters
from rickhouse.cli import options as o
from rickhouse.cli.output import collapse_whitespace, print_json, print_text
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.domain.message import Message
from rickhouse.messages.edit import UpdateRequest
from rickhouse.messages.store import StoreRequest
from rickhouse.settings import get_current_user

# A possible conflict with a lower sentence cosine is not printed.
_MIN_CONFLICT_SIMILARITY = 0.7

EntryType = Annotated[str | None, typer.Option("--type", help="Such as inbox, reference, idea or session.")]
Project = Annotated[str | None, typer.Option("--project", "-p", help="The project that it belongs to.")]
Tags = Annotated[list[str] | None, typer.Option("--tag", "-t", help="Repeat for several.")]
Author = Annotated[str | None, typer.Option(help="The entry's author.")]
Expiry = Annotated[str | None, typer.Option(help="From this date or time on, searches omit it.")]


def _print_reply(reply: Message, message: str, *, as_json: bool) -> None:
    if as_json:
        print_json(reply)
    else:
        print_text(message)


def add_entry(
    cli_context: typer.Context,
    text: Annotated[str, typer.Argument(help="The text to store, or - for standard input.")],
    entry_type: EntryType = "inbox",
    project: Project = None,
    tags: Tags = None,
    author: Author = None,
    title: Annotated[str | None, typer.Option(help="Shown instead of the first line.")] = None,
    expires_at: Expiry = None,
    as_json: o.AsJson = False,
) -> None:
    arguments: dict[str, Any] = {"author": get_current_user(), "source": "manual"}
    arguments |= o.build_request_arguments(cli_context, StoreRequest) | (
        {"metadata": {"title": title}} if title else {}
    )
    with Rickhouse.from_environment() as store:
        reply = store.store(o.read_text_argument(text), **arguments)
        _print_reply(
            reply, f"{'Stored' if reply.persisted else 'Already stored'} as {reply.entry_id}", as_json=as_json
        )
        for warning in reply.warnings if reply.persisted and not as_json else ():
            relation = f"Close ({warning.score:.2f}) to" if warning.differences else "Says the same as"
            print_text(
                f"{relation} {warning.similar_entry_id}: {collapse_whitespace(warning.content_preview)}",
                "yellow",
            )
            formatters.show_differences(warning.differences)
        warned_ids = {warning.similar_entry_id for warning in reply.warnings}
        for conflict in (
            conflict for conflict in reply.conflicts if not as_json and conflict.entry_id not in warned_ids
        ):
            if conflict.already_held or conflict.similarity_score >= _MIN_CONFLICT_SIMILARITY:
                print_text(
                    f"{'Already stated' if conflict.already_held else 'May conflict with a sentence'} in "
                    f"{conflict.entry_id}:",
                    "yellow",
                )
                formatters.show_quote(conflict.evidence.stored)
                formatters.show_differences(conflict.differences)


def update_entry(
    cli_context: typer.Context,
    entry_id: o.EntryId,
    text: Annotated[str | None, typer.Argument(help="New text, or - for standard input.")] = None,
    status: Annotated[str | None, typer.Option(help="archived hides the entry; active restores it.")] = None,
    entry_type: EntryType = None,
    project: Project = None,
    tags: Tags = None,
    author: Author = None,
    expires_at: Expiry = None,
    clear: Annotated[
        list[str] | None, typer.Option(help="Clear project, tags, metadata, session_id or expires_at.")
    ] = None,
    lines: Annotated[
        str | None, typer.Option(help="Replace only these, such as 10-12. Needs --expected-version.")
    ] = None,
    expected_version: o.ExpectedVersion = None,
    as_json: o.AsJson = False,
) -> None:
    with connection.open_existing_store() as store:
        entry = store.update(
            content=text and o.read_text_argument(text),
            **o.build_request_arguments(cli_context, UpdateRequest),
        )
        _print_reply(entry, f"Updated {entry.id} to version {entry.version}.", as_json=as_json)


def revert_entry(
    entry_id: o.EntryId,
    version: Annotated[int | None, typer.Argument(help="Default: the previous version.")] = None,
    undo_version: Annotated[
        int | None, typer.Option(help="Undo only this version's change, and keep later ones.")
    ] = None,
    expected_version: o.ExpectedVersion = None,
    as_json: o.AsJson = False,
) -> None:
    with connection.open_existing_store() as store:
        entry = store.revert(entry_id, version, undo_version=undo_version, expected_version=expected_version)
        _print_reply(entry, f"Restored {entry.id} as version {entry.version}.", as_json=as_json)


def add_link(
    from_id: Annotated[str, typer.Argument(help="The entry that the link starts at.")],
    to_id: Annotated[str, typer.Argument(help="The entry that it points to.")],
    relation_type: Annotated[
        str, typer.Option("--type", help="Such as related, depends_on or supersedes.")
    ] = "related",
    remove: Annotated[bool, typer.Option("--remove", help="Remove this link instead.")] = False,
    as_json: o.AsJson = False,
) -> None:
    kind = cast(Any, relation_type)
    with connection.open_existing_store() as store:
        if not remove:
            reply = store.relations("add", from_id=from_id, to_id=to_id, relation_type=kind)
            _print_reply(reply, f"Linked {from_id} → {to_id} as {reply.relation_type}.", as_json=as_json)
            return
        outgoing = store.relations(
            "get", entry_id=from_id, direction="outgoing", relation_type=kind
        ).relations
        if not (relation_ids := [relation.id for relation in outgoing if relation.to_id == to_id]):
            raise InvalidParamsError(f"There is no {relation_type} link from {from_id} to {to_id}.")
        _print_reply(
            store.relations("remove", relation_id=relation_ids[0]), "Removed the link.", as_json=as_json
        )
