"""The facets for `metadata` filters and groups.

Values are compared as case-sensitive text in NFC. A number, boolean or null is its JSON text.
"""

import json
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from rickhouse.domain import limits
from rickhouse.domain.hashing import hash_values
from rickhouse.domain.note import NOTE_KEYS_HIDDEN_IN_HISTORY

VALUE_FACET_PREFIX = "metadata:"
# These change without a new version, so `as_of` could not filter on them.
UNINDEXED_KEYS = NOTE_KEYS_HIDDEN_IN_HISTORY
# What a key holds: indexed values, more values than the index stores, or an object.
KeyState = Literal["indexed", "overflow", "nested"]
_KEY_HASH_LENGTH = 16
_WHOLE_NUMBER = re.compile(r"(-?[0-9]+)(?:\.0)?")


def _hash_key(key: str) -> str:
    return hash_values(unicodedata.normalize("NFC", key))[:_KEY_HASH_LENGTH]


def format_value_facet_name(key: str) -> str:
    """Return the facet name for the values of `key`, hashed because a key may be long or contain "="."""
    return VALUE_FACET_PREFIX + _hash_key(key)


def format_key_facet(key: str, state: KeyState) -> str:
    return f"metadata_{state}={_hash_key(key)}"


def _format_value(value: object) -> str:
    """Return the indexed text of a scalar. A long one keeps a prefix for display, and a hash to match on."""
    text = unicodedata.normalize("NFC", value) if isinstance(value, str) else json.dumps(value)
    if len(text) <= limits.MAX_INDEXED_VALUE_LENGTH:
        return text
    return text[: limits.MAX_INDEXED_VALUE_LENGTH] + hash_values(text)


def _iter_leaves(value: object) -> Iterator[object]:
    """Yield the scalars and objects in `value`, flattening lists."""
    if isinstance(value, list):
        for item in value:
            yield from _iter_leaves(item)
    else:
        yield value


def extract_metadata_facets(metadata: Mapping[str, Any]) -> Iterator[str]:
    for key in metadata.keys() - UNINDEXED_KEYS:
        leaves = list(_iter_leaves(metadata[key]))
        texts = {_format_value(leaf) for leaf in leaves if not isinstance(leaf, dict)}
        if any(isinstance(leaf, dict) for leaf in leaves):
            yield format_key_facet(key, "nested")
        if len(texts) > limits.MAX_METADATA_KEY_VALUES:
            yield format_key_facet(key, "overflow")
        elif texts:
            yield format_key_facet(key, "indexed")
            name = format_value_facet_name(key)
            yield from (f"{name}={text}" for text in texts)


def build_filter_facets(key: str, values: object) -> list[str]:
    """Return the facets of which an entry needs one to match `values`, a scalar or a list of scalars."""
    texts = set(map(_format_value, _iter_leaves(values)))
    # JSON encoders differ in whether they write 1 or 1.0.
    whole_numbers = [match[1] for text in texts if (match := _WHOLE_NUMBER.fullmatch(text))]
    texts.update(number + suffix for number in whole_numbers for suffix in ("", ".0"))
    name = format_value_facet_name(key)
    return [f"{name}={text}" for text in sorted(texts)]
