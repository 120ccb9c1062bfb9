"""Arguments that several commands share."""

import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from rickhouse.cli.local_time import get_timezone_name
from rickhouse.domain import limits
from rickhouse.domain.auth import Scope
from rickhouse.domain.errors import InvalidParamsError
from rickhouse.messages.request import Request


def _make_filter_option(name: str, description: str, *short: str) -> Any:
    return typer.Option(name, *short, help=description, rich_help_panel="Filters", show_default=False)


AsJson = Annotated[bool, typer.Option("--json", help="Print the tool's reply as JSON.")]
EntryId = Annotated[str, typer.Argument(metavar="ID", help="The entry's id.")]
ExpectedVersion = Annotated[int | None, typer.Option(help="Fail if the entry is no longer at this version.")]
Limit = Annotated[int, typer.Option("--limit", "-n", help="The maximum number of results.")]
OutputMode = Annotated[
    str | None, typer.Option(help="With --json: summary, full or ids; for search also passages.")
]

Watch = Annotated[
    Path | None,
    typer.Option(exists=True, file_okay=False, help="Import this directory, and every later change to it."),
]

OnlyProjects = Annotated[
    list[str] | None,
    typer.Option("--project", "-p", help="Restrict access to this project. Repeat for several."),
]
AndNoProject = Annotated[
    bool, typer.Option("--no-project", help="Restrict access to entries with no project, plus any --project.")
]

Types = Annotated[list[str] | None, _make_filter_option("--type", "Of this type. Repeat for any of several.")]
Project = Annotated[
    list[str] | None, _make_filter_option("--project", "In this project. Repeat for any of several.", "-p")
]
NoProject = Annotated[bool, _make_filter_option("--no-project", "With no project. Adds to --project.")]
Collection = Annotated[
    str | None, _make_filter_option("--collection", "From this imported directory, by path or name.")
]
Verification = Annotated[
    str | None, _make_filter_option("--verification", "unverified, testing or verified.")
]
Author = Annotated[str | None, _make_filter_option("--author", "By this author.")]
Tags = Annotated[
    list[str] | None,
    _make_filter_option("--tag", "With this tag. Repeat, or use commas, to require several.", "-t"),
]
Metadata = Annotated[
    list[str] | None,
    _make_filter_option("--meta", "With this metadata, as KEY=VALUE. Repeat a key for any of its values."),
]
TagPrefix = Annotated[str | None, _make_filter_option("--tag-prefix", "With this tag or one beneath it.")]
Status = Annotated[str | None, _make_filter_option("--status", "active, pending_review, archived or any.")]
Archived = Annotated[bool, _make_filter_option("--include-archived", "Archived entries too.")]
Source = Annotated[str | None, _make_filter_option("--source", "From this source, such as import or manual.")]
Session = Annotated[str | None, _make_filter_option("--session-id", "From this session.")]
DateFrom = Annotated[
    str | None,
    _make_filter_option(
        "--date-from", "Created on or after this date, or 7d, yesterday, last week.", "--from"
    ),
]
DateTo = Annotated[str | None, _make_filter_option("--date-to", "Created on or before this date.", "--to")]
AsOf = Annotated[str | None, _make_filter_option("--as-of", "As the store was at this date or time.")]
PublishedAfter = Annotated[
    str | None, _make_filter_option("--published-after", "Published on or after this date.")
]
PublishedBefore = Annotated[
    str | None, _make_filter_option("--published-before", "Published on or before this date.")
]
Evergreen = Annotated[
    bool, _make_filter_option("--include-evergreen", "With a published date: backfilled entries too.")
]


def build_request_arguments(cli_context: typer.Context, request: type[Request]) -> dict[str, Any]:
    """Return the command-line parameters that are fields of `request`, converted to its types."""
    arguments = {name: value for name, value in cli_context.params.items() if value not in (None, (), [])}
    arguments["timezone"] = get_timezone_name()
    if "tags" in arguments:
        arguments["tags"] = ",".join(arguments["tags"])
    if "metadata_pairs" in arguments:
        arguments["metadata"] = _parse_metadata_pairs(arguments["metadata_pairs"])
    if arguments.get("no_project"):
        arguments["project"] = [*arguments.get("project", ()), None]
    if "collection" in arguments and os.path.isdir(name := arguments["collection"]):  # noqa: PTH112
        # A collection with no explicit name is named by its absolute path.
        arguments["collection"] = [name, str(Path(name).resolve())]
    if "output_mode" in cli_context.params and not arguments.get("as_json"):
        arguments["output_mode"] = "passages" if "max_chars" in request.model_fields else "summary"
    return {name: value for name, value in arguments.items() if name in request.model_fields}


def _parse_metadata_pairs(pairs: list[str]) -> dict[str, list[str]]:
    metadata: dict[str, list[str]] = {}
    for pair in pairs:
        key, separator, value = pair.partition("=")
        if not separator:
            raise InvalidParamsError(f"--meta must be KEY=VALUE, such as owner=ops (got {pair!r}).")
        metadata.setdefault(key, []).append(value)
    return metadata


def build_scope(projects: list[str] | None, *, no_project: bool, default: str | None = None) -> Scope:
    if not all(name.strip() for name in projects or ()):
        raise InvalidParamsError(
            "--project must not be blank. For entries with no project, give --no-project."
        )
    try:
        return Scope(projects=(*(projects or ()), *[""] * no_project) or None, default_project=default)
    except ValueError:
        raise InvalidParamsError(
            f"--project must be UTF-8 of at most {limits.MAX_NAME_BYTES:,} bytes."
        ) from None


def read_text_argument(text: str) -> str:
    if text != "-":
        return text
    data = sys.stdin.buffer.read(limits.MAX_CONTENT_BYTES + 1)
    if len(data) > limits.MAX_CONTENT_BYTES:
        raise InvalidParamsError(f"content must be at most {limits.MAX_CONTENT_BYTES:,} bytes of UTF-8.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InvalidParamsError("Standard input must be UTF-8 text.") from None
