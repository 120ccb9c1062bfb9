"""Converting one document to Markdown with xberg, without OCR, a cache or network access."""

import asyncio
import json
import re
from pathlib import Path

import xberg

from rickhouse.domain.visible_text import find_page_markers
from rickhouse.importing.documents import confluence, slides
from rickhouse.importing.documents.document import (
    MAX_TEXT_BYTES,
    ConversionError,
    Document,
    read_document_bytes,
)
from rickhouse.importing.documents.pages import split_pages
from rickhouse.text.references import is_html

_OFFICE_TYPE = "application/vnd.openxmlformats-officedocument"
_MIME_TYPES = {
    ".pdf": "application/pdf",
    ".docx": f"{_OFFICE_TYPE}.wordprocessingml.document",
    ".pptx": f"{_OFFICE_TYPE}.presentationml.presentation",
    ".xlsx": f"{_OFFICE_TYPE}.spreadsheetml.sheet",
    ".ipynb": "application/x-ipynb+json",
    ".html": "text/html",
    ".htm": "text/html",
}
_PAGE_UNITS = {".pdf": "page", ".docx": "page", ".pptx": "slide"}
# The container of an encrypted Office file, and of the formats before Office 2007.
_COMPOUND_FILE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_MAX_TABLE_CELLS = 2_000_000
# PDF readers accept this many bytes after the marker.
_MAX_PDF_TRAILING_BYTES = 1024
_MAX_STAMP_CHARACTERS = 200
_NAVIGATION_SELECTORS = ["nav", "[role=navigation]"]
_MAX_LISTED_PAGES = 20
# Values that editors, printer drivers and libraries write when the user has given none.
_DEFAULT_VALUE = re.compile(
    r"(untitled|document|presentation|slide|book|workbook|sheet|title|(powerpoint|word) \w+)( document)? ?\d*"
    r"|microsoft (word|powerpoint|excel) - .*|.*\.(docx?|pptx?|xlsx?|pdf|dvi|tex|indd|html?)"
    r"|\(?(anonymous|unknown|unspecified|un-named)\)?|author|admin(istrator)?"
    r"|(microsoft office |windows )?user"
    r"|python-\w+|openpyxl|apache poi|https?://.*|\W*",
    re.IGNORECASE,
)
# The library writes the fields of an HTML `head` as front matter.
_HEAD_FIELDS = re.compile(r"\A---\n(?:[^\s:]\S*: .*\n)+---$", re.MULTILINE)
_IMAGE = re.compile(r"\\?!\[([^\[\]\n]*)\]\([^()\s]*\)")
_SHEET_START = re.compile("^(?=## )", re.MULTILINE)
_PARSE_FAILURE = re.compile("(could not|failed to) (parse|read)|not extracted", re.IGNORECASE)
_ENCRYPTED_ERROR = "is encrypted. Save a copy without a password."


def extract_document(path: Path, *, includes_rows: bool) -> Document:
    data, suffix = read_document_bytes(path), path.suffix.lower()
    if data.startswith(_COMPOUND_FILE_SIGNATURE):
        raise ConversionError(
            f"is encrypted, or in an old Office format. Save it as {suffix} with no password."
        )
    # The library recovers the remaining pages of a truncated PDF without a warning.
    if suffix == ".pdf" and b"%%EOF" not in data.rstrip(b"\0 \r\n")[-_MAX_PDF_TRAILING_BYTES:]:
        raise ConversionError("is damaged: it has no end-of-file marker. Replace it with a complete copy.")
    if is_confluence_page := is_html(suffix) and confluence.is_page(data):
        result = _run_extraction(confluence.normalize_markup(data), suffix, confluence.NAVIGATION_SELECTORS)
    else:
        result = _run_extraction(data, suffix, [])
    pages, content, tables = result.pages or [], result.content, result.tables
    scanned_pages = _find_scanned_pages(result)
    hidden_sheets = [
        page.sheet_name
        for page in pages
        if page.sheet_name and _is_hidden_sheet(page.content, [page.sheet_name])
    ]
    if suffix == ".pptx":
        speaker_notes = {page.page_number: (page.speaker_notes or "").strip() for page in pages}
        content = slides.join_slides(data, content, speaker_notes)
    elif hidden_sheets:
        content = "".join(
            sheet for sheet in _SHEET_START.split(content) if not _is_hidden_sheet(sheet, hidden_sheets)
        )
        tables = [table for page in pages if page.sheet_name not in hidden_sheets for table in page.tables]
    text = _clean_text(content, suffix)
    if len(text.encode()) > MAX_TEXT_BYTES:
        raise ConversionError(f"has more than {MAX_TEXT_BYTES:,} bytes of text. Split it.")
    if suffix == ".pdf" and (not text or 0 < len(scanned_pages) == len(pages)):
        raise ConversionError("has no text, as in a scanned document. Add a text layer with an OCR program.")
    values = _read_notebook_properties(data) if suffix == ".ipynb" else _read_properties(result)
    if is_confluence_page:
        values = {**confluence.read_properties(data)}
        # A page with no body is still a link target.
        text = text or f"# {values.get('title', path.stem)}"
    properties = {
        key: value.strip()
        for key, value in values.items()
        if isinstance(value, str) and not _DEFAULT_VALUE.fullmatch(value.strip())
    }
    rows = tables[0].cells if includes_rows and tables else []
    warnings = [
        *_warn_of_omission("scanned pages with no text", list(map(str, scanned_pages))),
        *_warn_of_omission("hidden sheets", [name.strip() for name in hidden_sheets]),
    ]
    return Document(text, properties, warnings, rows)


def _run_extraction(data: bytes, suffix: str, excluded_selectors: list[str]) -> xberg.ExtractedDocument:
    unit = _PAGE_UNITS.get(suffix)
    marker_format = f"\n\n<!-- {unit} {{page_num}} -->\n\n"
    config = xberg.ExtractionConfig(
        use_cache=False,
        disable_ocr=True,
        strict_parse=True,
        output_format="markdown",
        escape_markdown=False,
        pages=xberg.PageConfig(bool(unit), bool(unit), marker_format),
        content_filter=xberg.ContentFilterConfig(
            # The detection of running headers also matches headings that differ only in a number.
            strip_repeating_text=False,
            include_headers=suffix == ".pdf",
            include_footers=suffix == ".pdf",
            include_footnotes=True,
            # The text layer that OCR adds to a PDF is invisible.
            include_hidden_text=suffix != ".docx",
        ),
        html_options=xberg.ConversionOptions(
            inline_data_media="alt_text_only",
            exclude_selectors=[*_NAVIGATION_SELECTORS, *excluded_selectors],
            # The defaults remove each `header` and `form`, which may contain the whole page.
            preprocessing=xberg.PreprocessingOptions(remove_navigation=False, remove_forms=False),
        ),
        security_limits=xberg.SecurityLimits(max_table_cells=_MAX_TABLE_CELLS),
    )
    source = xberg.ExtractInput(kind="bytes", bytes=data, mime_type=_MIME_TYPES[suffix])
    try:
        output = asyncio.run(xberg.extract(source, config))
    except (xberg.XbergError, RuntimeError, ValueError, OSError) as error:
        raise _describe_failure(str(error)) from None
    if not output.results:
        raise _describe_failure(" ".join(error.message for error in output.errors))
    # The library skips a slide or sheet that it cannot parse, which would remove text from the entry.
    for warning in output.results[0].processing_warnings:
        if _PARSE_FAILURE.search(warning.message):
            raise _describe_failure(warning.message)
    return output.results[0]


def _describe_failure(cause: str) -> ConversionError:
    if re.search("password|encrypt", cause, re.IGNORECASE):
        return ConversionError(_ENCRYPTED_ERROR)
    if cause.startswith("Security"):
        return ConversionError("exceeds the converter's limit on size, nesting or compression. Split it.")
    return ConversionError("is damaged, or is not in the format of its extension. Save it again.")


def _clean_text(text: str, suffix: str) -> str:
    if is_html(suffix):
        text = _HEAD_FIELDS.sub("", text)
    if suffix in _PAGE_UNITS:
        # An embedded image has no file to link to, so only its description is kept.
        text = _remove_empty_pages(_IMAGE.sub(r"\1", text))
    # A word processor computes the pages, and some store no page breaks.
    if suffix == ".docx" and len(markers := find_page_markers(text)) == 1:
        text = text[: markers[0].start()] + text[markers[0].end() :]
    return text.replace("\0", "").strip()


def _remove_empty_pages(text: str) -> str:
    preamble, pages = split_pages(text)
    return preamble + "".join(marker[0] + page_text for marker, page_text in pages if page_text.strip())


def _read_properties(result: xberg.ExtractedDocument) -> dict[str, object]:
    metadata = result.metadata
    values: dict[str, object] = {
        "title": metadata.title,
        "author": ", ".join(metadata.authors or []),
        "created": metadata.created_at,
    }
    if html := metadata.format and metadata.format.html:
        tags = html.meta_tags
        values["author"] = html.author
        values["created"] = tags.get("article-published_time") or tags.get("date")
    return values


def _read_notebook_properties(data: bytes) -> dict[str, object]:
    """The library reports neither the title nor the authors of a notebook."""
    match json.loads(data):
        case {"metadata": {"authors": [{"name": author}, *_]} as metadata}:
            return {"title": metadata.get("title"), "author": author}
        case {"metadata": {"title": title}}:
            return {"title": title}
    return {}


def _is_hidden_sheet(markdown: str, sheet_names: list[str]) -> bool:
    # A sheet's name cannot contain a backslash, so each one is a Markdown escape.
    heading_words = markdown.partition("\n")[0].replace("\\", "").split()
    return any(heading_words == ["##", *name.split(), "(hidden)"] for name in sheet_names)


def _find_scanned_pages(result: xberg.ExtractedDocument) -> list[int]:
    """Return the numbers of the scanned pages that have no text, or only a stamp that all of them repeat."""
    pdf = result.metadata.format and result.metadata.format.pdf
    numbers = set(pdf.scanned_pages or []) if pdf else set()
    texts = {
        page.page_number: _IMAGE.sub("", page.content).strip()
        for page in result.pages or []
        if page.page_number in numbers
    }
    nonblank = list(filter(None, texts.values()))
    is_stamp = len(nonblank) > 1 and len(set(nonblank)) == 1 and len(nonblank[0]) <= _MAX_STAMP_CHARACTERS
    return [number for number, text in texts.items() if is_stamp or not text]


def _warn_of_omission(description: str, names: list[str]) -> list[str]:
    listing = ", ".join(names[:_MAX_LISTED_PAGES]) + (" and others" if names[_MAX_LISTED_PAGES:] else "")
    return [f"has {description}, which were not imported: {listing}."] if names else []
