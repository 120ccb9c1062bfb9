"""The text of an entry that is embedded, indexed and quoted: its content without base64 and page markers."""

import re
import string

from rickhouse.domain.rewritten_text import RewrittenText

type _Span = tuple[int, int]

# The line with which a converted document starts each page or slide.
_PAGE_MARKER = re.compile(
    r"<!-- (?<![^\n]<!-- )(?P<unit>page|slide) (?P<number>\d{1,9}) -->[ \t\r]*(?:\n|\Z)"
)
_BASE64_PLACEHOLDER = "…"
# Shorter bare runs may be hashes or identifiers, which users search for.
_MIN_BARE_LENGTH = 200
_DIGIT = "[A-Za-z0-9+/]"
# PEM wraps lines at 64 characters, and MIME at 76. The last line is shorter, so it must end the data.
_WRAPPED_DATA = (
    rf"(?:(?:{_DIGIT}{{76}}|{_DIGIT}{{64}})\r?\n[ \t]*+){{2,}}+"
    rf"""(?:(?:{_DIGIT}{{4}})*+(?:{_DIGIT}{{2}}==|{_DIGIT}{{3}}=)?(?![^\r\n)"']))?"""
)
_BASE64 = re.compile(
    rf"(?P<uri>data:[\w/+.;=-]{{0,100}};base64,)(?:{_WRAPPED_DATA}|(?:[A-Za-z0-9+/=]|%2[BFbf]|%3[Dd])++)"
    rf"|{_WRAPPED_DATA}|{_DIGIT}{{{_MIN_BARE_LENGTH},}}+={{0,2}}"
)
_DIGITS_TO_ZEROS = bytes.maketrans(f"{string.ascii_letters}+/123456789".encode(), b"0" * 63)
# The shortest line of wrapped data, after that translation.
_ZERO_LINE = b"0" * 64
# The start of any span, in plain text or with JSON's escaped line breaks. A lone SHA-256 hash does not match.
_BASE64_START = re.compile(rf"data:|{_DIGIT}{{{_MIN_BARE_LENGTH}}}|{_DIGIT}++(?:\s|\\[rnt])++{_DIGIT}{{64}}")


def find_base64_spans(text: str) -> list[_Span]:
    """Return the spans of data URIs and of long bare runs of base64."""
    spans: list[_Span] = []
    end = 0
    for start in _find_candidate_offsets(text):
        if start >= end and (match := _BASE64.match(text, start)):
            data, end = match[0].rstrip(), match.end()
            if match["uri"] or _is_bare_base64(data):
                spans.append((start, start + len(data)))
    return spans


def has_base64_candidate(text: str) -> bool:
    """Return False only if `text` has no base64 span. This also holds for the strings of a JSON `text`."""
    return any(_BASE64_START.match(text, offset) for offset in _find_candidate_offsets(text))


def _find_candidate_offsets(text: str) -> list[int]:
    """Return the offsets at which `_BASE64` may match. This is many times faster than searching with it."""
    offsets = [match.start() for match in re.finditer("data:", text)] if ";base64," in text else []
    if len(text) >= _MIN_BARE_LENGTH:
        digits = text.encode("ascii", "replace").translate(_DIGITS_TO_ZEROS)
        if _ZERO_LINE in digits:
            offsets += (match.start() for match in re.finditer(_ZERO_LINE + b"+", digits))
    return sorted(offsets)


def _is_bare_base64(data: str) -> bool:
    """Return False for a short run, and for one in a single case, such as a list of hexadecimal hashes."""
    return len(data) >= _MIN_BARE_LENGTH and data not in (data.lower(), data.upper())


def find_page_markers(text: str) -> list[re.Match[str]]:
    """Return the marker lines, with the groups `unit` and `number`."""
    return list(_PAGE_MARKER.finditer(text)) if "<" in text else []


def find_hidden_spans(text: str) -> list[tuple[_Span, str]]:
    """Return the sorted spans of base64 data and page markers, each with the text that is shown instead."""
    data = [(span, _BASE64_PLACEHOLDER) for span in find_base64_spans(text)]
    markers = [(marker.span(), "") for marker in find_page_markers(text)]
    return sorted(data + markers)


def map_visible_text(text: str) -> RewrittenText:
    return RewrittenText(text, find_hidden_spans(text))


def get_visible_text(text: str) -> str:
    hidden_spans = find_hidden_spans(text)
    return RewrittenText(text, hidden_spans).text if hidden_spans else text
