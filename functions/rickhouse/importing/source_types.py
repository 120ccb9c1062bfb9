"""The output of every reader: records in the JSON Lines format, and diagnostics."""

from dataclasses import dataclass
from typing import Any

from rickhouse.domain.collection import ImportOptions
from rickhouse.domain.note import NoteState


@dataclass(frozen=True)
class SourceRecord:
    """One entry as read from a source."""

    # The position in the source, for diagnostics, such as "line 12" or a note's path.
    location: str
    # The entry's fields, and `links` if it has any.
    fields: dict[str, Any]
    # Overrides `Source.options`, since options can differ between subdirectories.
    options: ImportOptions | None = None
    note: NoteState | None = None


@dataclass(frozen=True)
class Diagnostic:
    """An error or warning about the record or file at `location`."""

    location: str
    message: str
    # A warning leaves the exit status at 0. An error means that an entry was not loaded.
    is_warning: bool = False
