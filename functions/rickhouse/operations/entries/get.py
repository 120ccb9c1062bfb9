"""`get`: read an entry, or a line range, section or outline of it, at the current or an earlier version."""

import re
from typing import Any

from rickhouse.domain.entry import truncate_text
from rickhouse.domain.errors import InvalidParamsError, NotFoundError
from rickhouse.domain.timestamps import parse_time_bound
from rickhouse.messages.edit import GetReply, GetRequest, Section, parse_line_range
from rickhouse.operations.context import Context
from rickhouse.operations.markers import MarkerReader
from rickhouse.operations.repository import entry_reads, entry_versions
from rickhouse.operations.snapshot.view import open_snapshot
from rickhouse.text.markdown_blocks import get_line_span, iter_sections

# Limits on the headings that an error message lists.
_MAX_LISTED_HEADINGS = 20
_MAX_LISTED_HEADING_LENGTH = 60


def get_entry(context: Context, request: GetRequest) -> GetReply:
    is_historical = bool(request.version or request.as_of)
    record = entry_reads.require_record(
        context, request.entry_id, include_archived=request.include_archived or is_historical
    )
    as_of = parse_time_bound(request.as_of, request.timezone, is_upper=True) if request.as_of else None
    entry, written = (
        entry_versions.find_version(context, record, version=request.version, as_of=as_of)
        if is_historical
        else (record.entry, record.written)
    )
    reply = GetReply.from_entry(entry, **_extract_requested_part(request, entry.content))
    if not written.is_verified_writer(reply.written_by):
        reply.written_by = None
    span = get_line_span(entry.content, *reply.lines) if reply.lines else None
    if as_of:
        with open_snapshot(context, as_of) as snapshot:
            MarkerReader(snapshot.context).set_markers(reply, entry.id, span)
    elif not request.version:
        MarkerReader(context).set_markers(reply, entry.id, span)
    return reply


def _extract_requested_part(request: GetRequest, content: str) -> dict[str, Any]:
    """Return the reply fields for `lines`, `section` or `outline`, if the request sets one of them."""
    if not (request.lines or request.section or request.outline):
        return {}
    lines = content.split("\n")
    if request.outline:
        outline = [
            Section(heading=section.heading, level=section.level, lines=line_range)
            for section, line_range in iter_sections(content)
        ]
        return {"content": "", "outline": outline, "total_lines": len(lines)}
    first, last = (
        resolve_line_range(content, request.lines)
        if request.lines
        else _find_section_lines(content, str(request.section))
    )
    if request.char_offset > len(lines[first - 1]):
        raise InvalidParamsError(
            f"char_offset is {request.char_offset}, but line {first} has {len(lines[first - 1])} characters.",
            {"field": "char_offset"},
        )
    return {
        "content": "\n".join(lines[first - 1 : last])[request.char_offset :],
        "lines": (first, last),
        "char_offset": request.char_offset,
        "total_lines": len(lines),
    }


def resolve_line_range(content: str, line_range: str) -> tuple[int, int]:
    """Parse `line_range` to 1-based inclusive line numbers, clamping the end to the last line."""
    (first, last), line_count = parse_line_range(line_range), content.count("\n") + 1
    if first > line_count:
        raise InvalidParamsError(
            f"lines start at {first}, but the entry has {line_count}.", {"field": "lines"}
        )
    return first, min(last or line_count, line_count)


def _find_section_lines(content: str, heading: str) -> tuple[int, int]:
    """Return the line range of the only section that matches `heading`.

    An exact match takes precedence. Otherwise case and punctuation are ignored, so that a link anchor or a
    heading with its `#` marks also matches.
    """

    def extract_words(text: str) -> list[str]:
        return re.findall(r"[^\W_]+", text.casefold())

    sections = list(iter_sections(content))
    line_ranges = [lines for section, lines in sections if section.heading == heading] or [
        lines for section, lines in sections if extract_words(section.heading) == extract_words(heading)
    ]
    if len(line_ranges) == 1:
        return line_ranges[0]
    if line_ranges:
        choices = ", ".join(f"{first}-{last}" for first, last in line_ranges[:_MAX_LISTED_HEADINGS])
        raise InvalidParamsError(
            f"section matches several headings. Pass one of these as lines: {choices}.", {"field": "section"}
        )
    headings = "; ".join(
        truncate_text(section.heading, _MAX_LISTED_HEADING_LENGTH)
        for section, _ in sections[:_MAX_LISTED_HEADINGS]
    )
    raise NotFoundError(
        f"section: the entry has no such heading. Its headings are: {headings or 'none'}.",
        {"field": "section"},
    )
