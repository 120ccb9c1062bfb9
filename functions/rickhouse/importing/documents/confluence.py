"""The conventions of Confluence's HTML space export."""

import html
import re

NAVIGATION_SELECTORS = ["#main-header", "#footer", ".page-metadata"]
_FILE_NAME = re.compile(r"(?:^|[/_])(\d+)\.html$")
_TITLE = re.compile(r"<title>([^<]*)")
_BYLINE = re.compile(r'<div class="page-metadata">(.{0,5000}?)</div>', re.DOTALL)
_AUTHOR = re.compile(r"""<span class=["']author["']>([^<]*)""")
_DATE = re.compile(r"\bon ([^<>]{6,40})$")
_FOOTER = re.compile(rb'<div id="footer".*', re.DOTALL)
_TASK = re.compile(rb'<li\b(?=[^<>]*(?:class="checked"|data-inline-task-id=))[^<>]*>')
_SPAN_TAG = re.compile(rb"<(/?)span\b[^<>]*>")


def is_page(data: bytes) -> bool:
    return b"aui-page-panel" in data and b'id="title-heading"' in data


def get_page_id(path: str) -> str | None:
    """Return the id in the file name of a page, which a change of its title preserves."""
    return match[1] if (match := _FILE_NAME.search(path)) else None


def strip_footer(data: bytes) -> bytes:
    """The footer has the time of the export, so it must not affect the digest of a page."""
    return _FOOTER.sub(b"", data)


def normalize_markup(data: bytes) -> bytes:
    """Express task states and line-through styles as elements, since the converter ignores CSS."""
    closing_tags: list[bytes] = []

    def add_checkbox(tag: re.Match[bytes]) -> bytes:
        return tag[0] + b'<input type="checkbox"%b>' % (b" checked" if b'class="checked"' in tag[0] else b"")

    def replace_span(tag: re.Match[bytes]) -> bytes:
        if tag[1]:
            return closing_tags.pop() if closing_tags else tag[0]
        is_struck = b"line-through" in tag[0]
        closing_tags.append(b"</s>" if is_struck else b"</span>")
        return b"<s>" if is_struck else tag[0]

    return _SPAN_TAG.sub(replace_span, _TASK.sub(add_checkbox, data))


def read_properties(data: bytes) -> dict[str, str]:
    """Return the title without the space's name, and the author and date of the byline."""
    text = data.decode(errors="replace")
    byline = " ".join(_find_text(_BYLINE, text).split())
    properties = {
        "title": _find_text(_TITLE, text).split(" : ", 1)[-1],
        "author": _find_text(_AUTHOR, byline),
        "created": _find_text(_DATE, byline),
    }
    return {key: html.unescape(value) for key, value in properties.items() if value}


def _find_text(pattern: re.Pattern[str], text: str) -> str:
    return match[1].strip() if (match := pattern.search(text)) else ""
