"""Link keys: those that an entry's links refer to, and those that identify the entry as a link target.

A link resolves to an entry that has one of the link's keys.
"""

import posixpath
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Literal

from more_itertools import collapse

from rickhouse.domain.entry import Entry
from rickhouse.text.markdown_links import extract_wikilink_names, parse_note

NOTE_SUFFIXES = (".md", ".markdown", ".mdx", ".txt", ".rst", ".adoc")
HTML_SUFFIXES = (".html", ".htm")
DOCUMENT_SUFFIXES = (".pdf", ".docx", ".pptx", ".xlsx", ".ipynb", *HTML_SUFFIXES)
Kind = Literal["link", "supersedes", "supersededby"]
# A file extension has a letter, so that the end of a version number or a date does not match.
_FILE_EXTENSION = re.compile(r"\.\d?[a-z][a-z0-9]{0,9}$", re.IGNORECASE)
_INDEX_PAGE_NAMES = ("index", "_index", "readme")
_MAX_REFERENCES = 1000
_FORMER_PATH_RANK = 2
# The "Supersedes" or "Superseded by" line of an architecture decision record.
_SUPERSESSION_LINE = re.compile(
    r"^[*_ -]*(?:status[*_: ]+)?(supersedes|superseded by)[*_: ]+(\[.{1,1000}?(?:\)|\]\]))",
    re.IGNORECASE | re.MULTILINE,
)


@dataclass(frozen=True)
class Reference:
    kind: Kind
    # The target as written, without its alias and heading.
    target: str
    # The keys to look up, in order of preference.
    keys: tuple[str, ...]


def is_note(name: str) -> bool:
    return name.lower().endswith(NOTE_SUFFIXES)


def is_document(name: str) -> bool:
    """Return whether the file `name` is imported by converting it to Markdown."""
    return name.lower().endswith(DOCUMENT_SUFFIXES)


def is_html(name: str) -> bool:
    return name.lower().endswith(HTML_SUFFIXES)


def is_attachment(target: str) -> bool:
    """Return whether the link target `target` names a file that is not a note, such as an image."""
    return not is_note(target) and _FILE_EXTENSION.search(target) is not None


def extract_link_keys(entry: Entry) -> dict[str, int]:
    """Map the keys that identify `entry` to ranks. A file name (0) takes precedence over a title or alias."""
    if "part_of" in entry.metadata:
        return {}
    keys = {build_name_key(name): 1 for name in (entry.id, entry.title.lstrip("# "), *entry.names)}
    # The current path is processed last, so it sets the rank of a key that it shares with a former path.
    for age, path in reversed(list(enumerate(_get_paths(entry)))):
        directory, name = posixpath.split(_normalize_name(path))
        variants = [path, directory] if name in _INDEX_PAGE_NAMES else [path]
        for rank, variant in enumerate(variants, _FORMER_PATH_RANK if age else 0):
            segments = variant.split("/")
            keys[_build_path_key(entry, variant)] = rank
            keys |= {
                build_name_key("/".join(segments[start:])): rank for start in range(len(segments)) if variant
            }
    return keys


def extract_self_link_targets(entry: Entry) -> list[str]:
    """Return the targets of the links in `entry` that match `entry` itself. They create no relation."""
    keys = extract_link_keys(entry).keys()
    return [
        reference.target for reference in extract_references(entry) if not keys.isdisjoint(reference.keys)
    ]


def extract_directory_keys(entry: Entry) -> set[str]:
    """Return the keys that a link to one of the directories that contain `entry` would have."""
    directories = (str(parent) for path in _get_paths(entry)[:1] for parent in PurePosixPath(path).parents)
    return {_build_path_key(entry, directory) for directory in directories}


def extract_references(entry: Entry) -> list[Reference]:
    """Return the distinct links in the content and metadata of `entry`."""
    references = (
        Reference(kind, target, tuple(dict.fromkeys(_iter_target_keys(entry, target, is_name=is_name))))
        for kind, target, is_name in dict.fromkeys(_iter_entry_links(entry))
        if target.strip()
    )
    return list(references)[:_MAX_REFERENCES]


def _iter_entry_links(entry: Entry) -> Iterator[tuple[Kind, str, bool]]:
    """Yield (kind, target, is_name) for each link. `is_name` is False for a path."""
    # Most entries have no links, so this check avoids parsing them.
    if any(marker in entry.content for marker in ("[[", "](", "]:")):
        links = list(_iter_text_links(entry.content))
        yield from (("link", *link) for link in links)
        for label, markup in _SUPERSESSION_LINE.findall(entry.content):
            yield from ((_parse_kind(label), *link) for link in _iter_text_links(markup) if link in links)
    for key, value in entry.metadata.items() if "part_of" not in entry.metadata else ():
        for text in _extract_strings(value):
            if (kind := _parse_kind(key)) == "link":
                yield from ((kind, name, True) for name in extract_wikilink_names(text))
            else:
                yield from ((kind, *link) for link in list(_iter_text_links(text)) or [(text, True)])


def _iter_text_links(text: str) -> Iterator[tuple[str, bool]]:
    note = parse_note(text)
    yield from ((name, True) for name in note.names)
    yield from ((path, False) for path in note.paths)


def _parse_kind(label: str) -> Kind:
    kinds: dict[str, Kind] = {"supersedes": "supersedes", "supersededby": "supersededby"}
    return kinds.get(re.sub(r"[ _-]", "", label.lower()), "link")


def _iter_target_keys(entry: Entry, target: str, *, is_name: bool) -> Iterator[str]:
    """Yield the keys that `target` may refer to from `entry`, in order of preference."""
    if "/" in target or not is_name:
        for path in _get_paths(entry):
            # Static site generators serve a page as a directory, so links may be relative to the page.
            for base in (posixpath.dirname(path), _normalize_name(path), ""):
                yield _build_path_key(entry, posixpath.normpath(posixpath.join(base, target)))
    # Obsidian and Hugo accept a bare file name, and a site's root may be any directory.
    can_match_by_name = not _get_paths(entry) or not target.startswith(".")
    if is_name or (can_match_by_name and (is_note(target) or target.startswith("/"))):
        yield build_name_key(re.sub(r"^(\.\.?/)+", "", target))


def _get_paths(entry: Entry) -> list[str]:
    """Return the current path and then the former paths, so that moving a note breaks no link."""
    return _extract_strings([entry.metadata.get("path"), entry.metadata.get("former_paths")])


def _extract_strings(value: Any) -> list[str]:
    return [item for item in collapse(value, base_type=dict) if isinstance(item, str)]


def _build_path_key(entry: Entry, path: str) -> str:
    return f"{entry.metadata.get('collection')}\n{_normalize_name(path)}"


def build_name_key(name: str) -> str:
    return " ".join(_normalize_name(name).split())


def _normalize_name(name: str) -> str:
    """Strip outer slashes and a note suffix from `name`, and normalize its Unicode form and case."""
    name = name.strip().strip("/")
    if is_note(name):
        name = name.rpartition(".")[0]
    elif name == ".":
        name = ""
    return unicodedata.normalize("NFC", name).casefold()
