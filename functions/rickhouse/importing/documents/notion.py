"""The conventions of Notion's "Markdown & CSV" export."""

import csv
import io
import re
from pathlib import Path

from rickhouse.importing import streams
from rickhouse.importing.documents.document import (
    MAX_TEXT_BYTES,
    ConversionError,
    Document,
    read_document_bytes,
)

# The name of the directory or nested archive that contains the pages. It differs in each export.
EXPORT_NAME = re.compile(r"([\da-f-]{36}_)?Export(Block)?-[\da-f-]{36}(-Part-\d+)?(\.zip)?")
_ID_SUFFIX = re.compile(r" ([\da-f]{32})(?:_all)?(\.(?:md|csv|html))$")
_PROPERTY_BLOCK = re.compile(r"# .*\n\n((?:\w[^:\n]{0,99}: .*(?:\n|\Z))+)(?:\n|\Z)")
# A property is not an access rule, so one named "Project" must not set the entry's project.
_PROPERTY_KEYS = {"created by": "author", "project": "notion_project", "title": "notion_title"}


def get_page_id(path: str) -> str | None:
    """Return the id in the file name of a page or database, which a rename or a move preserves."""
    return match[1] + match[2] if (match := _ID_SUFFIX.search(path)) else None


def strip_page_id(path: str) -> str:
    return _ID_SUFFIX.sub(r"\2", path)


def is_database(path: str) -> bool:
    return path.endswith(".csv") and get_page_id(path) is not None


def read_properties(text: str) -> dict[str, str]:
    """Return the `Name: value` lines under the title of a database page."""
    lines = match[1].splitlines() if (match := _PROPERTY_BLOCK.match(text)) else []
    items = (line.partition(": ") for line in lines)
    return {_PROPERTY_KEYS.get(key.lower(), key.lower().replace(" ", "_")): value for key, _, value in items}


def read_database(path: Path) -> Document:
    """Return the CSV file at `path` as a Markdown table."""
    if len(data := read_document_bytes(path)) > MAX_TEXT_BYTES:
        raise ConversionError(f"is larger than {MAX_TEXT_BYTES:,} bytes. Import it as a table.")
    try:
        rows = list(filter(None, csv.reader(io.StringIO(data.decode("utf-8-sig"), newline=""))))
    except UnicodeDecodeError:
        raise ConversionError(streams.NOT_UTF8) from None
    except csv.Error as error:
        raise ConversionError(f"is damaged: {error}.") from None
    if rows:
        rows.insert(1, ["---"] * len(rows[0]))
    escaped_rows = ((" ".join(cell.split()).replace("|", r"\|") for cell in row) for row in rows)
    return Document("\n".join(f"| {' | '.join(row)} |" for row in escaped_rows))
