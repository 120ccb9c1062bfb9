"""The result of a conversion, and its limits."""

from dataclasses import dataclass, field
from pathlib import Path

MAX_DOCUMENT_BYTES = 100 * 2**20
MAX_TEXT_BYTES = 8 * 2**20
_LFS_POINTER_PREFIX = b"version https://git-lfs.github.com/spec/"


class ConversionError(Exception):
    """The message is a predicate about the file, with the cause and the fix."""


@dataclass(frozen=True)
class Document:
    # Markdown, which is empty if the document has no text.
    text: str
    # The `title`, `author` and `created` values that the document has.
    properties: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    # The cells of the first table, if they were requested.
    rows: list[list[str]] = field(default_factory=list)


def read_document_bytes(path: Path) -> bytes:
    try:
        if (size := path.stat().st_size) > MAX_DOCUMENT_BYTES:
            raise ConversionError(f"is larger than {MAX_DOCUMENT_BYTES:,} bytes. Split it.")
        if not size:
            raise ConversionError("is empty.")
        data = path.read_bytes()
    except OSError as error:
        raise ConversionError(f"could not be read: {error.strerror}.") from None
    if data.startswith(_LFS_POINTER_PREFIX):
        raise ConversionError("is a Git LFS pointer. Run `git lfs pull` to download the file.")
    return data
