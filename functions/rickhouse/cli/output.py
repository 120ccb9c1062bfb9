"""Writing to the terminal. Entry text is always printed as text: never as markup or escape codes."""

import re
import sys
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

    from rickhouse.domain.errors import RickhouseError
    from rickhouse.domain.message import Message

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


@cache
def get_console(*, errors: bool = False) -> Console:
    from rich.console import Console

    return Console(stderr=errors, markup=False, highlight=False, emoji=False)


def strip_control_characters(text: object) -> str:
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", str(text).replace("\r\n", "\n"))


def collapse_whitespace(text: object) -> str:
    return " ".join(strip_control_characters(text).split())


def print_text(text: object = "", style: str | None = None, *, errors: bool = False) -> None:
    get_console(errors=errors).print(strip_control_characters(text), style=style, soft_wrap=True)


def print_json(reply: Message | RickhouseError) -> None:
    sys.stdout.buffer.write(reply.to_json().encode() + b"\n")
    sys.stdout.flush()


def create_progress_bar() -> Progress:
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

    terminal = get_console(errors=True)
    columns = (TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn(), TimeRemainingColumn())
    return Progress(
        *columns, console=terminal, transient=True, redirect_stdout=False, disable=not terminal.is_terminal
    )


def format_count(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"
