"""Splitting converted text at its page or slide markers."""

import re

from rickhouse.domain.visible_text import find_page_markers


def split_pages(text: str) -> tuple[str, list[tuple[re.Match[str], str]]]:
    """Return the text before the first marker, and each marker with the text up to the next one."""
    markers = find_page_markers(text)
    offsets = [*(marker.start() for marker in markers), len(text)]
    pages = [(marker, text[marker.end() : end]) for marker, end in zip(markers, offsets[1:], strict=True)]
    return text[: offsets[0]], pages
