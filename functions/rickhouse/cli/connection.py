"""Opening the store for a command. Only commands that add data create a store."""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory

from rickhouse.api import Rickhouse
from rickhouse.cli.output import print_text
from rickhouse.domain.errors import NotFoundError
from rickhouse.settings import Settings


def get_missing_store_message() -> str | None:
    """Return an error message if the settings name an embedded store that does not exist."""
    settings = Settings.load()
    if settings.url:
        return None
    from rickhouse.embedded.backend import has_store

    return (
        None
        if has_store(settings.store_directory)
        else f"There is no store at {settings.store_directory}. Check RICKHOUSE_HOME."
    )


def open_read_only_store() -> Rickhouse:
    """Open the store. If it does not exist, print a warning and behave as an empty store."""
    if message := get_missing_store_message():
        print_text(f"warning: {message}", "yellow", errors=True)
    return Rickhouse.from_environment(read_only=True)


def open_existing_store(*, read_only: bool = False) -> Rickhouse:
    if message := get_missing_store_message():
        raise NotFoundError(message)
    return Rickhouse.from_environment(read_only=read_only)


@contextmanager
def open_dry_run_store() -> Iterator[Rickhouse]:
    """Open the store, or a temporary one if it does not exist, so that a dry run creates nothing."""
    with (
        TemporaryDirectory() as temporary_directory,
        Rickhouse.open(temporary_directory)
        if get_missing_store_message()
        else Rickhouse.from_environment() as store,
    ):
        yield store
