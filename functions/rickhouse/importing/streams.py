"""Reading a file or a pipe as lines of UTF-8, gzipped or not, in bounded memory."""

import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator

from rickhouse.importing.source_types import Diagnostic, SourceRecord

# Far above the entry size limits, because an exported line also contains all of its links.
MAX_LINE_CHARACTERS = 64 * 2**20
NOT_UTF8 = "is not UTF-8 text. Save the file as UTF-8."
_GZIP_FIRST_BYTE = b"\x1f"
_ESCAPED_BYTE = re.compile("[\udc80-\udcff]")


def open_text(file: io.BufferedReader) -> io.TextIOWrapper:
    """Decompress `file` if it is gzipped, and decode it.

    Invalid UTF-8 bytes become surrogate escapes, so that only the line that contains them fails.
    """
    binary_stream = gzip.GzipFile(fileobj=file) if file.peek(1).startswith(_GZIP_FIRST_BYTE) else file
    return io.TextIOWrapper(binary_stream, encoding="utf-8-sig", errors="surrogateescape", newline="")


def has_invalid_utf8(text: str) -> bool:
    """Whether `text` contains the surrogate escape of an undecodable byte."""
    return not text.isascii() and _ESCAPED_BYTE.search(text) is not None


def is_overlong(line: str) -> bool:
    return len(line) >= MAX_LINE_CHARACTERS


def iter_line_fragments(text: io.TextIOWrapper) -> Iterator[str]:
    """Yield lines with their terminators, splitting any that exceeds `MAX_LINE_CHARACTERS`."""
    return iter(lambda: text.readline(MAX_LINE_CHARACTERS), "")


def iter_lines(fragments: Iterator[str]) -> Iterator[str]:
    """Yield one string per line, truncating an overlong line to its first fragment."""
    for line in fragments:
        fragment = line
        while is_overlong(fragment) and not fragment.endswith("\n"):
            fragment = next(fragments, "")
        yield line


def catch_gzip_errors(
    items: Iterable[SourceRecord | Diagnostic], name: str
) -> Iterator[SourceRecord | Diagnostic]:
    """Yield `items`, ending with a diagnostic at a gzip error, so that earlier records are still loaded."""
    try:
        yield from items
    except EOFError, gzip.BadGzipFile, zlib.error:
        yield Diagnostic(
            name, "the gzip data is truncated or corrupt, so the rest was not read. Copy the file again."
        )
