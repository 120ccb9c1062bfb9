"""Reading the scanned files that are converted to Markdown."""

import xxhash

from rickhouse.importing import streams
from rickhouse.importing.documents import confluence, notion
from rickhouse.importing.documents.converter import Converter
from rickhouse.importing.documents.document import ConversionError, Document, read_document_bytes
from rickhouse.importing.notes.directory_scan import NON_UTF8_NAME, NoteFile
from rickhouse.importing.source_types import Diagnostic
from rickhouse.text.references import is_html


def identify_document(file: NoteFile) -> tuple[str, str | None] | Diagnostic:
    """Return the digest of the file's bytes, and its id if it is a Confluence page.

    The digest does not depend on the converter, so upgrading that changes no entry.
    """
    if streams.has_invalid_utf8(file.path):
        return Diagnostic(file.path, NON_UTF8_NAME)
    try:
        data = read_document_bytes(file.absolute_path)
    except ConversionError as error:
        return Diagnostic(file.path, str(error))
    if is_html(file.path) and confluence.is_page(data):
        return xxhash.xxh3_64_hexdigest(confluence.strip_footer(data)), confluence.get_page_id(file.path)
    return xxhash.xxh3_64_hexdigest(data), None


def convert_file(file: NoteFile, converter: Converter) -> Document | Diagnostic:
    """Raises `InvalidParamsError` if the file needs the `documents` extra, and that is not installed."""
    try:
        read = notion.read_database if notion.is_database(file.path) else converter.convert
        document = read(file.absolute_path)
    except ConversionError as error:
        return Diagnostic(file.path, str(error))
    # An HTML file with no text is usually a redirect or an application, not a failed document.
    return document if document.text else Diagnostic(file.path, "has no text.", is_warning=is_html(file.path))
