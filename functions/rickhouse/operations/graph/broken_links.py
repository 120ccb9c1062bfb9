"""Detection of the links in entries' content that resolve to no readable entry."""

from collections.abc import Sequence
from itertools import batched

from rickhouse.domain.entry import Entry
from rickhouse.domain.records import Record
from rickhouse.messages.graph_metrics import BrokenLink
from rickhouse.operations.context import Context
from rickhouse.operations.entries.text_links import resolve_references
from rickhouse.operations.graph.identifiers import resolve_prefix_links
from rickhouse.operations.repository import entry_reads
from rickhouse.text.markdown_links import parse_note
from rickhouse.text.references import Reference, extract_directory_keys, is_attachment, is_note

# Parsing Markdown dominates the time, and one core parses this many characters well within the timeout.
MAX_CHARACTERS = 5_000_000
_READ_BATCH_SIZE = 25
_RESOLVE_BATCH_SIZE = 250


def find_broken_links(context: Context, ids: Sequence[str]) -> tuple[list[BrokenLink], int]:
    """Return the broken links by entry id and line, and the number of leading `ids` that were examined."""
    records: list[Record] = []
    examined_count = character_count = 0
    for batch in batched(ids, _READ_BATCH_SIZE, strict=False):
        if character_count >= MAX_CHARACTERS:
            break
        batch_records = entry_reads.get_records(context, batch).values()
        records += batch_records
        examined_count += len(batch)
        character_count += sum(len(record.entry.content) for record in batch_records)

    directory_keys = {key for record in records for key in extract_directory_keys(record.entry)}
    sources: dict[str, Entry] = {}
    links: dict[tuple[str, str], BrokenLink] = {}
    # A batch fits the cache of `parse_note`, so each entry is parsed once.
    for record_batch in batched(records, _RESOLVE_BATCH_SIZE, strict=False):
        for record, reference, referenced in resolve_references(context, record_batch):
            entry, target = record.entry, reference.target
            if referenced or not _is_note_link(entry, reference, directory_keys):
                continue
            # A reference in the metadata has no line.
            if line := parse_note(entry.content).target_lines.get(target):
                sources[entry.id] = entry
                links[entry.id, target] = BrokenLink(
                    id=entry.id,
                    title=entry.title,
                    target=target,
                    line=line,
                    file_location=entry.locate_in_file(line),
                )
    for entry, target, _ in resolve_prefix_links(context, list(sources.values())):
        links.pop((entry.id, target), None)
    return sorted(links.values(), key=lambda link: (link.id, link.line, link.target)), examined_count


def _is_note_link(entry: Entry, reference: Reference, directory_keys: set[str]) -> bool:
    """Return whether `reference` is a link to a note, as opposed to an attachment or a directory."""
    return (
        reference.kind == "link"
        and not is_attachment(reference.target)
        and (is_note(reference.target) or directory_keys.isdisjoint(reference.keys))
        # `[[1]](url)` is a Markdown link whose text is in brackets.
        and f"[[{reference.target}]](" not in entry.content
    )
