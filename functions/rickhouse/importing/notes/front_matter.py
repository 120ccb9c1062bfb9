"""Parsing the front matter of a note: YAML, TOML, or Logseq properties."""

import json
import re
import textwrap
import tomllib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import compress, takewhile
from typing import Any, ClassVar

import yaml
from pydantic_core import from_json

from rickhouse.domain import limits
from rickhouse.importing.field_mapping import resolve_field_name

_BLOCK = re.compile(
    r"\s*?^(?:---[^\S\n]*\n(?P<yaml>|.*?\n)(?:---|\.\.\.)|\+\+\+[^\S\n]*\n(?P<toml>|.*?\n)\+\+\+)[^\S\n]*(?:\n|\Z)",
    re.DOTALL | re.MULTILINE,
)
# An editor plugin may insert a second block above the author's.
_MAX_BLOCKS = 2
_YAML_ITEM = r"(?m)^(?=[^\s#\]}-])"
_NONSTANDARD_SPACE, _ZERO_WIDTH_SPACE = re.compile(r"[^\S\n ]"), re.compile("[\u200b\ufeff]")
# A Logseq property. It also remains in the body, since its value is often prose.
_PROPERTY = re.compile(r"^(?:- | *)([\w-]+):: (.*)", re.MULTILINE)
_MAX_PROPERTIES = 100
_MAX_BLOCK_CHARACTERS = 2 * limits.MAX_METADATA_BYTES
# A \uXXXX escape takes six characters.
_MAX_JSON_CHARACTERS = 6 * _MAX_BLOCK_CHARACTERS


@dataclass(frozen=True)
class ParsedFrontMatter:
    body: str
    values: dict[str, Any] = field(default_factory=dict)
    warning: str | None = None
    # The keys that are Logseq properties, whose lists are separated only by commas.
    properties: frozenset[str] = frozenset()


class _RestrictedLoader(yaml.SafeLoader):
    """Loads as strings the scalars that YAML 1.1 would convert: `no`, `12:30`, `007`, `1.10`, dates."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        None: [
            (f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{pattern})$", re.ASCII))
            for tag, pattern in {
                "null": "~|null|",
                "bool": "[Tt]rue|[Ff]alse",
                "int": r"0|-?[1-9]\d{0,14}",
                "float": r"-?(0|[1-9]\d{0,7})\.\d{0,6}[1-9]",
            }.items()
        ]
    }

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Merge keys are not expanded, since nested ones take exponential time."""


def split_front_matter(text: str) -> ParsedFrontMatter:
    """Split `text` into front matter values and a body. Items that cannot be parsed remain in the body."""
    values: dict[str, Any] = {}
    unparsed_items: list[str] = []
    for _ in range(_MAX_BLOCKS):
        if not (block := _BLOCK.match(text)):
            break
        parsed, unparsed = (
            _parse_toml(block["toml"]) if block["toml"] is not None else _parse_yaml(block["yaml"])
        )
        # Prose between two horizontal rules may look like fields, as in `Warning: never do this`.
        is_prose = not any(
            resolve_field_name(key)[0] or (re.fullmatch(r"[a-z_][\w.-]*", key) and not unparsed)
            for key in parsed
        )
        if is_prose and (parsed or unparsed):
            break
        values, unparsed_items, text = parsed | values, unparsed_items + unparsed, text[block.end() :]
    properties = {key: value.strip() for key, value in _PROPERTY.findall(_get_leading_properties(text))}
    warning = (
        f"unparsable front matter remains in the content: {unparsed_items[0].strip():.80}"
        if unparsed_items
        else None
    )
    return ParsedFrontMatter(
        "".join(unparsed_items) + "\n" * bool(unparsed_items) + text,
        properties | values,
        warning,
        frozenset(properties),
    )


def _get_leading_properties(text: str) -> str:
    return "\n".join(
        takewhile(_PROPERTY.match, text.lstrip("\n").split("\n", _MAX_PROPERTIES)[:_MAX_PROPERTIES])
    )


def _parse_toml(source: str) -> tuple[dict[str, Any], list[str]]:
    return _parse_items(
        source,
        r"(?m)^(?=[\w\"-]+ *=)",
        lambda item: from_json(json.dumps(tomllib.loads(item), default=str), allow_inf_nan=False),
    )


def _parse_yaml(source: str) -> tuple[dict[str, Any], list[str]]:
    source = _NONSTANDARD_SPACE.sub(" ", _ZERO_WIDTH_SPACE.sub("", source))
    items = re.split(_YAML_ITEM, textwrap.dedent(source))
    # YAML would keep only the last value of a duplicate key, so duplicates are returned as unparsed.
    keys = [item.partition(":")[0] for item in items]
    first_indexes: dict[str, int] = {}
    duplicate_flags = [first_indexes.setdefault(key, index) != index for index, key in enumerate(keys)]
    distinct = (
        _escape_hashes(item)
        for item, is_duplicate in zip(items, duplicate_flags, strict=True)
        if not is_duplicate
    )
    parsed, unparsed = _parse_items("".join(distinct), _YAML_ITEM, _load_yaml, _parse_plain_item)
    return parsed, unparsed + list(compress(items, duplicate_flags))


def _escape_hashes(item: str) -> str:
    """Keep YAML from reading `#word` as a comment: remove the `#` from tags, and quote other values."""
    key, colon, value = item.partition(":")
    if resolve_field_name(key)[0] == "tags":
        return key + colon + re.sub(r"(?<![^\s,\[])#(?=[^\s#])", "", value)
    if re.fullmatch(r" +[^\s\"'\[{|>].*\s#\S.*\s*| +#\S.*\s*", value):
        return f"{key}: {json.dumps(value.strip(), ensure_ascii=False)}\n"
    return item


def _parse_plain_item(item: str) -> dict[str, str] | None:
    """Read invalid YAML such as `title: Incident: queue backlog` as one key and a string value."""
    if not (match := re.fullmatch(r"([\w -]+?) *: *(\S.*?)\s*", item)):
        return None
    key, value = match.groups()
    is_plain = not value.startswith(("[", "{{", "!"))
    return {key: value} if is_plain or resolve_field_name(key)[0] == "title" else None


def _parse_items(
    source: str,
    item_separator: str,
    load: Callable[[str], Any],
    load_fallback: Callable[[str], Any] = lambda _: None,
) -> tuple[dict[str, Any], list[str]]:
    """Return the parsed values, and the items that could not be parsed.

    If `load` fails on all of `source`, each item is parsed separately, so that an invalid item fails alone.
    """

    def try_load(text: str) -> Any:
        # Besides `YAMLError`, PyYAML propagates any exception from a tagged value's constructor.
        with suppress(Exception):
            return load(text)
        return None

    if len(source) > _MAX_BLOCK_CHARACTERS:
        return {}, [source]
    if isinstance(block_values := try_load(source), dict):
        return block_values, []
    parsed: dict[str, Any] = {}
    unparsed = []
    for item in filter(str.strip, re.split(item_separator, source)):
        if isinstance(item_values := try_load(item), dict) or (item_values := load_fallback(item)):
            parsed |= item_values
        else:
            unparsed.append(item)
    return parsed, unparsed


def _load_yaml(source: str) -> Any:
    chunks, size = [], 0
    # Encoded incrementally, because a few aliases can expand to gigabytes.
    for chunk in json.JSONEncoder().iterencode(yaml.load(source, _RestrictedLoader)):
        chunks.append(chunk)
        if (size := size + len(chunk)) > _MAX_JSON_CHARACTERS:
            raise ValueError(f"The YAML expands to more than {_MAX_JSON_CHARACTERS:,} characters.")
    return from_json("".join(chunks), allow_inf_nan=False)
