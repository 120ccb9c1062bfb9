"""`diff`: print the store's edits to imported notes as a patch."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from rickhouse.cli import connection
from rickhouse.cli.output import collapse_whitespace, format_count, print_text
from rickhouse.domain.errors import InvalidParamsError


def print_patch(
    directory: Annotated[Path, typer.Argument(help="An imported directory of notes.")],
    collection: Annotated[
        str | None, typer.Option(help="The collection's name. Default: the one that the directory matches.")
    ] = None,
    project: Annotated[
        str | None,
        typer.Option("--project", "-p", help="The collection's project, if the directory has several."),
    ] = None,
) -> None:
    from rickhouse.importing.notes.directory_diff import diff_directory

    if not directory.is_dir():
        raise InvalidParamsError(f"DIRECTORY: {directory} is not a directory. Give an imported directory.")
    with connection.open_existing_store(read_only=True) as store:
        diff = diff_directory(store, directory, collection, project)
    sys.stdout.buffer.writelines(diff.patches)
    sys.stdout.flush()
    for warning in diff.warnings:
        message = collapse_whitespace(f"warning: {warning.location}: {warning.message}")
        print_text(message, "yellow", errors=True)
    command = f"git -C {shlex.quote(str(diff.root))} apply"
    file_count = format_count(len(diff.patches), "file")
    if unreachable_count := diff.count_unreachable_files(Path.cwd()):
        arguments = ["rickhouse", "diff", str(directory)]
        arguments += ["--collection", collection] if collection else []
        arguments += ["--project", project] if project else []
        message = (
            f"warning: `git apply` in the current directory would not patch {unreachable_count:,} of "
            f"{file_count}. Run: {shlex.join(arguments)} | {command}"
        )
        print_text(message, "yellow", errors=True)
    elif diff.patches:
        print_text(f"The patch changes {file_count}. To apply it, pipe it to: {command}", errors=True)


def format_differing_notes(count: int) -> str:
    notes = format_count(count, "note differs from its file", "notes differ from their files")
    return f"{notes}; `rickhouse diff DIRECTORY` prints a patch"
