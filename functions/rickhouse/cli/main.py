"""The `rickhouse` command."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from rickhouse.cli.commands import add_commands
from rickhouse.cli.output import collapse_whitespace, print_json, print_text
from rickhouse.domain.errors import InvalidParamsError, RickhouseError, translate_errors
from rickhouse.version import VERSION

_LIBRARY_SETTINGS = {
    "HF_HUB_VERBOSITY": "error",
    # Plugin discovery reads the metadata of every installed package.
    "PYDANTIC_DISABLE_PLUGINS": "__all__",
    # The matrices are small, and starting BLAS threads costs more than it saves.
    "OPENBLAS_NUM_THREADS": "1",
}
_GC_THRESHOLD = 200_000
_EXIT_USAGE, _EXIT_INTERRUPTED, _EXIT_TERMINATED = 2, 128 + signal.SIGINT, 128 + signal.SIGTERM

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})


@app.callback(invoke_without_command=True)
def _handle_global_options(
    cli_context: typer.Context,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """A team's knowledge store: search by meaning, and detect duplicates, conflicts and missing links.

    RICKHOUSE_HOME is the store's directory. RICKHOUSE_URL and RICKHOUSE_TOKEN select a deployment instead.
    """
    if version or not cli_context.invoked_subcommand:
        print_text(VERSION if version else cli_context.get_help())
        raise typer.Exit
    if cli_context.invoked_subcommand not in ("mcp", "serve", "demo"):
        os.environ["RICKHOUSE_JUDGE_IN_BACKGROUND"] = "false"
    os.environ.setdefault("RICKHOUSE_VIA", "mcp" if cli_context.invoked_subcommand == "mcp" else "cli")


def _run_command() -> int:
    # No option before the command takes a value.
    add_commands(app, invoked_name=next((word for word in sys.argv[1:] if not word.startswith("-")), None))
    try:
        return int(app(standalone_mode=False) or 0)
    except typer.Abort:
        return _EXIT_INTERRUPTED
    except typer.TyperException as error:
        if message := error.format_message():
            _print_error(InvalidParamsError(f"{collapse_whitespace(message)} See --help."))
        return _EXIT_USAGE
    except OSError as error:
        raise InvalidParamsError(
            f"{error.filename or 'Input or output failed'}: {error.strerror or error}."
        ) from None


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Escape characters that the locale cannot encode, as stderr does.
        sys.stdout.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(levelname)s: %(message)s")
    # Raising SystemExit closes the store, which processes its pending write events.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(_EXIT_TERMINATED))
    for name, value in _LIBRARY_SETTINGS.items():
        os.environ.setdefault(name, value)
    # Start-up allocates many objects and little garbage, and a collection at exit frees nothing useful.
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)
    try:
        with translate_errors("The command"):
            sys.exit(_run_command())
    except RickhouseError as error:
        _print_error(error)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(_EXIT_INTERRUPTED)


def _print_error(error: RickhouseError) -> None:
    if "--json" in sys.argv:
        with suppress(OSError):
            print_json(error)
    print_text(f"error: {collapse_whitespace(error.message)}", "red", errors=True)
