"""Converting one note to records. File timestamps are never used, since copying changes them."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count, islice
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote

from pydantic import TypeAdapter

from rickhouse.domain import limits
from rickhouse.domain.content_digest import SOURCE_DIGEST_KEY, compute_content_digest
from rickhouse.domain.fields import Metadata, Tag
from rickhouse.domain.hashing import hash_values
from rickhouse.domain.note import NOTE_METADATA_KEYS, NoteState
from rickhouse.importing.dates import DateParser
from rickhouse.importing.documents import notion
from rickhouse.importing.documents.document import Document
from rickhouse.importing.field_mapping import map_fields, parse_list, resolve_field_name
from rickhouse.importing.notes.front_matter import ParsedFrontMatter, split_front_matter
from rickhouse.importing.notes.git_history import GitFileInfo
from rickhouse.importing.notes.layout import (
    PartDigests,
    list_content_variants,
    select_layout,
    split_converted_text,
    trim_body,
)
from rickhouse.importing.source_types import Diagnostic, SourceRecord
from rickhouse.messages.collections import StoredNote
from rickhouse.text.markdown_links import ParsedNote, parse_note, replace_wikilinks_with_labels

_FRONT_MATTER_FIELDS = ("title", "tags", "created_at", "published_at", "author", "entry_type", "project")
# Everything in an Excalidraw file except its text: a banner, headings, element ids, and the drawing data.
_EXCALIDRAW_MARKUP = re.compile(
    r"^==.*==$|^#+ (Excalidraw Data|Text Elements)$| \^\w{8}$|^(%%\n)?#+ Drawing\n```(?s:.*)|^%%$",
    re.MULTILINE,
)
_RST_TITLE = re.compile(r"\s*(?:[=#*~-]{3,}\n)?(?P<title>.+)\n[=#*~-]{3,}$", re.MULTILINE)
_FILE_NAME_DATE = re.compile(r"(?<!\d)(\d{4}-\d\d-\d\d)(?!\d)")
# Decision records give their date in a line under the title.
_DATE_LINE = re.compile(
    r"^[*_ -]*(?:start )?date[*_]*:[*_ (]*"
    r"(\d{4}-\d\d-\d\d(?:[T ]\d\d:[\d:.]+(?: ?(?:[A-Z]{1,4}\b|[+-][\d:]+))?)?)",
    re.IGNORECASE | re.MULTILINE,
)
_DATE_SEARCH_CHARACTERS = 500
_MAX_TITLE_CHARACTERS = 250
# Worst-case values of the keys that the importer may add later, to reserve space for them.
_RESERVED_METADATA = {
    "part_of": " " * limits.MAX_ID_BYTES,
    "line_offset": -(10**9),
    "first_line": 10**9,
    "source_missing": True,
    SOURCE_DIGEST_KEY: compute_content_digest("x" * limits.MAX_CONTENT_BYTES),
}
_TAG: TypeAdapter[str] = TypeAdapter(Tag)
_METADATA: TypeAdapter[dict[str, Any]] = TypeAdapter(Metadata)


class NoteText(NamedTuple):
    title: str
    body: str
    content_variants: list[str]


def read_note(
    path: str,
    text: str | Document,
    first_id: str,
    state: NoteState,
    git_info: GitFileInfo,
    date_parser: DateParser,
    stored_parts: Sequence[StoredNote] = (),
) -> Iterator[SourceRecord | Diagnostic]:
    """Yield a record for each part of the note, with that part's position in the file added to `state`.

    `state.attributes_digest` must cover the path and the options. The front matter is added here.
    """
    front_matter = _parse_front_matter(path, text)
    block_values = [item for item in front_matter.values.items() if item[0] not in front_matter.properties]
    state = state.model_copy(update={"attributes_digest": hash_values(state.attributes_digest, block_values)})
    markdown = parse_note(front_matter.body)
    warnings = [front_matter.warning] if front_matter.warning else []
    if isinstance(text, Document):
        # Outside Markdown, a word such as `#include` is not a tag.
        markdown, warnings = replace(markdown, tags=[]), list(text.warnings)
    fields = _extract_fields(path, front_matter, markdown, date_parser, warnings)
    title = _select_title(path, front_matter, markdown)
    metadata, overflow = _fit_metadata(fields.pop("metadata"), state.apply_to_metadata({"title": title}))
    if overflow:
        warnings.append(
            f"too large or deep for metadata, so appended to the content: {', '.join(overflow):.200}."
        )
    yield from (Diagnostic(path, warning, is_warning=True) for warning in warnings)

    git_fields = {"created_at": git_info.created, "author": git_info.author, "updated_at": git_info.changed}
    fields = {name: value for name, value in git_fields.items() if value} | fields
    suffix = "".join(f"\n\n{key}: {value}" for key, value in overflow.items())
    variants = [
        content + suffix for content in list_content_variants(front_matter.body, title, markdown.heading)
    ]
    if isinstance(text, Document):
        parts = [(part, 0) for part in split_converted_text(variants[0])]
        state = state.model_copy(update={"part_count": len(parts)})
    else:
        # A new path or front matter may give a title that the stored layout lacks.
        is_retitled = any(
            part.state.attributes_digest not in ("", state.attributes_digest) for part in stored_parts[:1]
        )
        layout = select_layout(variants[:1] if is_retitled else variants, list_part_digests(stored_parts))
        content = layout.content.removesuffix(suffix)
        # The content ends where the file does, so all lines that differ are at the top.
        line_offset = text.rstrip().count("\n") - content.count("\n")
        if front_matter.body.strip() and content != trim_body(front_matter.body):
            # The added title and its blank line are not in the file, so the body starts at content line 3.
            state = state.model_copy(update={"first_line": line_offset + 3})
        parts = [
            (layout.content[start:end], line_offset + layout.content.count("\n", 0, start))
            for start, end in layout.spans
        ]
    part_ids = list(islice(iter_part_ids(first_id), len(parts)))
    links = [{"to_id": part_id, "relation_type": "chunk", "origin": "notes"} for part_id in part_ids[1:]]
    for part_id, (part, part_offset) in zip(part_ids, parts, strict=True):
        part_of = None if part_id == first_id else first_id
        position = {"part_of": part_of, "line_offset": part_offset}
        part_state = state.model_copy(update=position | {"source_digest": compute_content_digest(part)})
        part_fields = {
            "id": part_id,
            "content": part,
            "metadata": part_state.apply_to_metadata({"title": title} | metadata),
            "links": [] if part_of else links,
        }
        yield SourceRecord(path, fields | part_fields, note=part_state)


def iter_part_ids(first_id: str) -> Iterator[str]:
    yield first_id
    yield from (f"{first_id}-part{number}" for number in count(2))


def list_part_digests(stored_parts: Sequence[StoredNote]) -> list[PartDigests]:
    """Return the digests of the parts' stored text, and those of their text at the last import."""
    return [[part.content_digest for part in stored_parts], [part.source_digest for part in stored_parts]]


def read_title_and_content(path: str, text: str | Document) -> tuple[str, str]:
    """Return the title and the content of the note's first entry."""
    note = read_note_text(path, text)
    return note.title, select_layout(note.content_variants).parts[0]


def read_note_text(path: str, text: str | Document) -> NoteText:
    front_matter = _parse_front_matter(path, text)
    markdown = parse_note(front_matter.body)
    title = _select_title(path, front_matter, markdown)
    return NoteText(
        title, trim_body(front_matter.body), list_content_variants(front_matter.body, title, markdown.heading)
    )


def _parse_front_matter(path: str, text: str | Document) -> ParsedFrontMatter:
    if isinstance(text, Document):
        return ParsedFrontMatter(text.text, dict(text.properties))
    if notion.get_page_id(path) and (properties := notion.read_properties(text)):
        return ParsedFrontMatter(text, dict(properties), properties=frozenset(properties))
    front_matter = split_front_matter(text)
    if "excalidraw-plugin" in front_matter.values:
        return replace(front_matter, body=_EXCALIDRAW_MARKUP.sub("", front_matter.body))
    return front_matter


def _select_title(path: str, front_matter: ParsedFrontMatter, markdown: ParsedNote) -> str:
    """Return the first nonblank title from the front matter, the heading or the file name."""
    explicit_titles = (
        value
        for key, value in front_matter.values.items()
        if resolve_field_name(key)[0] == "title" and isinstance(value, str | int | float)
    )
    adoc_match = (
        re.match(r"\s*= +(?P<title>.+)", front_matter.body) if path.lower().endswith(".adoc") else None
    )
    rst_match = _RST_TITLE.match(front_matter.body) if path.lower().endswith(".rst") else None
    stem = PurePosixPath(notion.strip_page_id(path)).stem
    # Logseq writes a page's slashes as ___, and percent-encodes other reserved characters.
    file_title = unquote(stem.removesuffix(".excalidraw").replace("___", "/"))
    markup_titles = (match["title"] for match in (adoc_match, rst_match) if match)
    titles = (*map(str, explicit_titles), *markup_titles, markdown.heading, file_title, path)
    selected = next(title for title in titles if title and title.strip())
    return " ".join(selected.split())[:_MAX_TITLE_CHARACTERS]


def _extract_fields(
    path: str,
    front_matter: ParsedFrontMatter,
    markdown: ParsedNote,
    date_parser: DateParser,
    warnings: list[str],
) -> dict[str, Any]:
    """Return entry fields from the front matter, inline tags and dates, appending to `warnings`."""
    values = {
        key: _normalize_value(key, value, is_property=key in front_matter.properties)
        for key, value in front_matter.values.items()
    }
    result = map_fields(values, date_parser, _FRONT_MATTER_FIELDS)
    # Notes often have custom types and statuses, so only an invalid date causes a warning.
    warnings += [
        f"{invalid_field} It is stored in metadata."
        for invalid_field in result.invalid_fields
        if invalid_field.name == "created_at"
    ]
    metadata = result.fields.pop("metadata", {})
    fields = {name: value for name, value in result.fields.items() if value and str(value).strip()}
    name_match = _FILE_NAME_DATE.search(PurePosixPath(path).stem.replace("_", "-"))
    date_match = name_match or _DATE_LINE.search(front_matter.body[:_DATE_SEARCH_CHARACTERS])
    if date_match and "created_at" not in fields:
        with suppress(ValueError):
            fields["created_at"] = date_parser.parse_date(date_match[1])
    if isinstance(metadata.get("title"), str):
        del metadata["title"]
    tags, rejected_tags = _validate_tags([*fields.get("tags", []), *markdown.tags])
    if rejected_tags:
        warnings.append(f"invalid tags, and tags after the first {limits.MAX_TAGS}, are stored in metadata.")
        metadata["other_tags"] = rejected_tags
    return fields | {"status": "active", "tags": tags, "metadata": metadata}


def _normalize_value(key: str, value: Any, *, is_property: bool) -> Any:
    """Remove wikilink brackets from a front matter value, and split tag and alias strings."""
    name = resolve_field_name(key)[0]
    if name == "tags" and isinstance(value, str):
        value = replace_wikilinks_with_labels(value) if is_property else value
        # Jekyll and Obsidian separate tags with spaces.
        return value.split() if not is_property and parse_list(value) == [value] else value
    if key.lower() in ("alias", "aliases") and isinstance(value, str):
        return parse_list(replace_wikilinks_with_labels(value))
    return (
        replace_wikilinks_with_labels(value) if name in ("author", "created_at", "project", "tags") else value
    )


def _validate_tags(candidates: list[Any]) -> tuple[list[str], list[Any]]:
    """Return up to `MAX_TAGS` valid tags, and the invalid or excess ones."""
    tags: dict[str, None] = {}
    rejected_tags = []
    for tag in candidates:
        try:
            tags[_TAG.validate_python(tag)] = None
        except ValueError:
            rejected_tags += [tag] if tag != "" else []
    return list(tags)[: limits.MAX_TAGS], rejected_tags + list(tags)[limits.MAX_TAGS :]


def _fit_metadata(
    metadata: dict[str, Any], importer_metadata: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split `metadata` into the values that fit beside `importer_metadata`, and the overflow.

    The largest values are removed first.
    """
    retained = {
        f"note_{key}" if key == "title" or key in NOTE_METADATA_KEYS else key: value
        for key, value in metadata.items()
        if value is not None
    }
    overflow = {}
    for key in sorted(retained, key=lambda key: -len(str(retained[key]))):
        with suppress(ValueError):
            _METADATA.validate_python(retained | importer_metadata | _RESERVED_METADATA)
            break
        overflow[key] = retained.pop(key)
    return retained, overflow
