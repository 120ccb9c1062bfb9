"""Formatting replies for the terminal."""

import re
from collections.abc import Iterable, Sequence

from rich.text import Text

from rickhouse.cli.local_time import format_date
from rickhouse.cli.output import (
    collapse_whitespace,
    format_count,
    get_console,
    print_text,
    strip_control_characters,
)
from rickhouse.domain.difference import Difference, SentenceLocation
from rickhouse.domain.entry import LifecycleFlags, MarkedEntry, Summary, format_file_location, truncate_text
from rickhouse.domain.limits import MAX_CANDIDATE_COUNT
from rickhouse.domain.markers import DisputeMarkers
from rickhouse.messages.edit import GetReply
from rickhouse.messages.find_similar import DedupRecommendation
from rickhouse.messages.relations import Candidate, CandidateEntry, RelationsReply
from rickhouse.messages.search import Passage, PassageEntry, Result, SearchResult

_INDENT = 6
_CONTEXT_LENGTH = 160
_FLAG_LABELS = {
    "archived": "archived",
    "expired": "expired",
    "source_missing": "file deleted",
    "source_differs": "differs from its file",
    "deprecated": "deprecated",
}
_VISIBLE_SPACES = str.maketrans(" \t\n", "·⇥↵")


def _format_author(entry: MarkedEntry | Summary | PassageEntry) -> str:
    return f"{entry.author} (written by {entry.written_by})" if entry.written_by else entry.author


def _format_attributes(entry: MarkedEntry | Summary) -> str:
    tags = " ".join(f"#{tag}" for tag in entry.tags)
    attributes = (
        entry.id,
        entry.entry_type,
        entry.project,
        _format_author(entry),
        format_date(entry.created_at),
        tags,
    )
    return collapse_whitespace(" · ".join(str(attribute) for attribute in attributes if attribute))


def _print_indented(text: Text) -> None:
    for line in text.wrap(get_console(), max(get_console().width - _INDENT, 20)):
        line.rstrip()
        get_console().print(" " * _INDENT, line, sep="", soft_wrap=True)


def show_summary(
    entry: MarkedEntry | Summary, prefix: str = "", body: str | None = None, via: str = "", location: str = ""
) -> None:
    title = collapse_whitespace(entry.title).lstrip("# ")
    get_console().print(Text.assemble((prefix.ljust(_INDENT), "cyan"), (title, "bold")), soft_wrap=True)
    text = (body or entry.content_preview).lstrip("# \r\n")
    first_line, _, rest = text.partition("\n")
    if text := collapse_whitespace(rest if collapse_whitespace(first_line) == title else text):
        _print_indented(Text(truncate_text(text, 2 * _CONTEXT_LENGTH)))
    _show_markers(entry)
    if via:
        _print_indented(Text(collapse_whitespace(via), "magenta"))
    if location:
        print_text(" " * _INDENT + collapse_whitespace(location), "dim")
    # Not wrapped, so that the id can be copied.
    print_text(" " * _INDENT + _format_attributes(entry), "dim")


def _show_markers(entry: MarkedEntry | LifecycleFlags) -> None:
    """Print the reasons why `entry` may not be current."""
    flags = entry.to_summary() if isinstance(entry, MarkedEntry) else entry
    labels = [label for name, label in _FLAG_LABELS.items() if getattr(flags, name)]
    if labels := labels + [f"superseded by {other_id}" for other_id in entry.superseded_by]:
        print_text(" " * _INDENT + collapse_whitespace(" · ".join(labels)), "yellow")
    _show_disputes(entry)


def _show_disputes(markers: DisputeMarkers) -> None:
    for label, disputes in (("disputed by", markers.disputed_by), ("disagrees with", markers.disagrees_with)):
        for dispute in disputes:
            _print_indented(Text(collapse_whitespace(f"{label}: {dispute.sentence}"), "yellow"))
            date = format_date(dispute.date) if dispute.date else "undated"
            attributes = collapse_whitespace(f"{dispute.entry_id} · {dispute.author} · {date}")
            print_text(" " * (_INDENT + 2) + attributes, "yellow")
    if markers.markers_truncated:
        _print_indented(
            Text("More statements conflict with this one. `rickhouse review` lists all.", "yellow")
        )


def show_results(results: Sequence[Result]) -> None:
    titles = {result.entry.id: result.entry.title.lstrip("# ") for result in results if result.entry}
    for result in results:
        assert result.entry
        via = ""
        if isinstance(result, SearchResult) and result.parent_id:
            preposition = "from" if result.direction == "outgoing" else "to"
            via = f"↳ {result.relation_type}, {preposition} {titles.get(result.parent_id, result.parent_id)}"
        if isinstance(result, SearchResult) and isinstance(result.entry, PassageEntry):
            _show_passages(result, result.entry, via)
        elif not isinstance(result.entry, PassageEntry):
            metadata, location = result.entry.metadata, ""
            if isinstance(result, SearchResult) and metadata.get("converted") is True:
                location = _format_document_location(str(metadata.get("path", result.entry.id)), result)
            show_summary(result.entry, f"{result.score:.2f}", via=via, location=location)
        print_text()
    if not results:
        print_text("Nothing found.")


def _format_document_location(path: str, match: Passage | SearchResult) -> str:
    """Return `path` with the page or slide of `match`. A converted document's file has no line numbers."""
    numbers = {"page": match.page, "slide": match.slide}
    return " · ".join([path, *(f"{unit} {number}" for unit, number in numbers.items() if number is not None)])


def _show_passages(result: SearchResult, entry: PassageEntry, via: str) -> None:
    title = collapse_whitespace(entry.title).lstrip("# ")
    get_console().print(
        Text.assemble((f"{result.score:.2f}".ljust(_INDENT), "cyan"), (title, "bold")), soft_wrap=True
    )
    _show_markers(entry)
    if via:
        _print_indented(Text(collapse_whitespace(via), "magenta"))
    byline = [entry.path and entry.id, _format_author(entry), format_date(entry.updated_at)]
    path = entry.path or entry.id
    for passage in result.passages:
        if entry.converted:
            location = _format_document_location(path, passage)
        else:
            location = format_file_location(passage.lines[0], path, entry.line_offset, entry.first_line)
        # Not wrapped, so that a terminal can open `path:line`.
        print_text(
            " " * _INDENT
            + collapse_whitespace(" · ".join(filter(None, [location, passage.heading, *byline]))),
            "dim",
        )
        if passage.table_header:
            _print_indented(Text(strip_control_characters(passage.table_header), "bold"))
        if collapse_whitespace(passage.text) != title:
            _print_indented(Text(re.sub(r"\n\s*\n", "\n", strip_control_characters(passage.text))))
        _show_disputes(passage)


def format_pair_count(count: int) -> str:
    return format_count(count, "pair") + " or more" * (count >= MAX_CANDIDATE_COUNT)


def show_differences(differences: Iterable[Difference], label: str = "") -> None:
    for difference in differences:
        sides = difference.before, difference.after
        before, after = (collapse_whitespace(side) or "(nothing)" for side in sides)
        if before == after:
            before, after = (strip_control_characters(side.translate(_VISIBLE_SPACES)) for side in sides)
        _print_indented(Text.assemble(label, (before, "red"), " → ", (after, "green")))


def show_dedup(dedup: DedupRecommendation) -> None:
    get_console().print(Text.assemble((f"{dedup.action}: ", "bold"), collapse_whitespace(dedup.reasoning)))
    if dedup.action == "merge":
        show_differences(dedup.similar_entries[0].differences)


def show_entry(entry: GetReply, traversal: RelationsReply | None) -> None:
    print_text(collapse_whitespace(entry.title), "bold")
    print_text(f"{_format_attributes(entry)} · {entry.status} · version {entry.version}", "dim")
    _show_markers(entry)
    print_text(f"\n{entry.content}" if entry.outline is None else "")
    for section in entry.outline or ():
        print_text(
            f"{section.lines[0]:>5}-{section.lines[1]:<5} "
            f"{'  ' * (section.level - 1)}{collapse_whitespace(section.heading)}"
        )
    if traversal and traversal.edges:
        print_text("\nLinks", "bold")
        titles = {node.id: node.title for node in traversal.nodes}
        for edge in traversal.edges:
            arrow, other_id = ("→", edge.to_id) if edge.from_id == entry.id else ("←", edge.from_id)
            title = collapse_whitespace(titles.get(other_id, ""))
            print_text(f"  {arrow} {edge.relation_type}: {title}  ({other_id})")


def show_diff(before: str, after: str) -> None:
    """Print a word diff. Brackets mark the changes, so it is readable without color."""
    from rickhouse.text.word_diff import align_texts

    diff = Text()
    for old, new, differs in align_texts(before, after):
        if not differs:
            diff.append(
                strip_control_characters(
                    new
                    if len(new) <= 3 * _CONTEXT_LENGTH
                    else f"{new[:_CONTEXT_LENGTH]} […] {new[-_CONTEXT_LENGTH:]}"
                )
            )
            continue
        for side, labels, style in ((old, "[-{}-]", "red"), (new, "{{+{}+}}", "green")):
            diff.append(labels.format(strip_control_characters(side)) if side else "", style)
    _print_indented(diff)


def show_quote(location: SentenceLocation) -> None:
    _print_indented(Text(collapse_whitespace(location.sentence)))
    marker = _FLAG_LABELS["source_differs"] if location.source_differs else None
    attributes = filter(None, [location.heading, f"line {location.lines[0]}", marker])
    _print_indented(Text(collapse_whitespace(" · ".join(attributes)), "dim"))


def sort_pair_entries(pair: Candidate) -> tuple[CandidateEntry, CandidateEntry]:
    """Return both entries of `pair`, the older first if the order is known, or a suggested link's source."""
    is_source_first = pair.newer_id == pair.to_id or pair.evidence
    return (pair.from_entry, pair.to_entry) if is_source_first else (pair.to_entry, pair.from_entry)


def show_pair(pair: Candidate) -> None:
    for number, side in enumerate(sort_pair_entries(pair), 1):
        age = "" if pair.newer_id is None else "newer" if side.id == pair.newer_id else "older"
        changed = f"changed {format_date(side.changed_at)}" if side.changed_at else "undated"
        get_console().print(
            Text.assemble(
                (f"{number}.".ljust(_INDENT), "cyan"), (collapse_whitespace(side.title).lstrip("# "), "bold")
            )
        )
        if side.evidence:
            show_quote(side.evidence)
        print_text(
            " " * _INDENT
            + collapse_whitespace(" · ".join(filter(None, [side.id, side.project, changed, age]))),
            "dim",
        )
    if pair.from_entry.evidence:
        show_differences(pair.differences)
    if not pair.decision:
        print_text(
            f"Suggested: {pair.suggested_action}"
            if pair.suggested_action
            else "Nothing is suggested."
            if pair.newer_id
            else "It is not known which is newer."
        )
