"""Removes base64 from a tool's JSON reply, shortens it to a client's token limit, and marks omissions."""

from bisect import bisect_left
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import accumulate, takewhile
from typing import Any

from pydantic_core import from_json, to_json

from rickhouse.domain import limits
from rickhouse.domain.rewritten_text import RewrittenText
from rickhouse.domain.truncation import TRUNCATION_MARKER_PREFIX, format_truncation_marker
from rickhouse.domain.visible_text import find_base64_spans, has_base64_candidate
from rickhouse.mcp.token_count import is_within_token_limit

Json = dict[str, Any]

# No id is longer, so none is shortened.
_MIN_VALUE_LENGTH = limits.MAX_ID_BYTES
_MAX_ECHOED_LENGTH = 2000
# The search for the longest reply stops at one that fits and has more tokens than this.
_SUFFICIENT_TOKEN_COUNT = int(0.95 * limits.MAX_MCP_REPLY_TOKENS)
_UNLIMITED = limits.MAX_REPLY_BYTES
_VERBATIM_KEYS = frozenset({"cursor", "message"})
_OPAQUE_KEY_SUFFIXES = frozenset({"cursor", "id", "ids"})
# Collections whose size depends on an entry's data. Each is shortened as one value.
_COLLECTION_KEYS = frozenset({"metadata", "fields", "differences"})
_IDENTITY_KEYS = frozenset({"score", "error", "superseded_by"})
_VALUE_MESSAGE = (
    "Long values were shortened to fit the client's token limit; each has a `*_truncated` flag. To read the "
    "rest of an entry, call distillery_get with its `read_more` arguments, or with `lines`. "
    "Never write a shortened value back."
)
_LIST_MESSAGE = (
    " Lists were shortened too: `*_ids_only` counts the last items that have only their ids, and `*_omitted` "
    "those left out. Use a lower `limit` with `offset`, a narrower filter or a smaller batch."
)


@dataclass(frozen=True)
class _Truncator:
    # The maximum number of characters in a string or in a collection of `_COLLECTION_KEYS`.
    value_length: int = _UNLIMITED
    # Later objects of a list are reduced to their ids.
    detailed_count: int = _UNLIMITED
    # Later items of a list of objects, or of scalars, are omitted.
    object_count: int = _UNLIMITED
    scalar_count: int = _UNLIMITED

    def format_reply(self, reply: Json) -> str:
        shortens_lists = self != _Truncator(self.value_length)
        message = _VALUE_MESSAGE + (_LIST_MESSAGE if shortens_lists else "")
        return _dump_json(self.truncate_object(reply) | {"reply_truncated": message})

    def truncate_object(self, node: Json) -> Json:
        shortened = dict(node)
        for key, value in node.items():
            if isinstance(value, str):
                if len(value) > self.value_length and key not in _VERBATIM_KEYS:
                    shortened |= self._truncate_text(key, node)
            elif not value:
                continue
            elif key in _COLLECTION_KEYS and isinstance(value, dict | list):
                shortened |= self._truncate_collection(key, value)
            elif isinstance(value, dict):
                shortened[key] = self.truncate_object(value)
            elif isinstance(value, list):
                shortened |= self._truncate_list(key, value)
        return shortened

    def _truncate_text(self, key: str, node: Json) -> Json:
        text = node[key]
        # End after a whole line, unless that drops more than half of the allowed length.
        length = text.rfind("\n", self.value_length // 2, self.value_length) + 1 or self.value_length
        marker = format_truncation_marker(len(text) - length, "characters")
        fields = {key: text[:length] + marker, f"{key}_truncated": True}
        if key == "content" and {"id", "version"} <= node.keys():
            # Omitted base64 shifts all later offsets, so `get` resumes before it.
            prefix = text.partition(TRUNCATION_MARKER_PREFIX)[0] if node.get("content_truncated") else text
            fields["read_more"] = _build_get_arguments(node, prefix[:length])
        return fields

    def _truncate_collection(self, key: str, collection: Json | list[Json]) -> Json:
        if len(_dump_json(collection)) <= self.value_length:
            return {}
        if isinstance(collection, list):
            count = max(self._count_fitting_items(collection), 1)
            return {key: list(map(self.truncate_object, collection[:count])), f"{key}_truncated": True}
        # The smallest values first, so that one large value does not displace the others.
        pairs = sorted(collection.items(), key=lambda pair: len(_dump_json(pair)))
        retained = dict(pairs[: self._count_fitting_items(pairs)])
        if key == "metadata":
            # `update` replaces all metadata, and detects this marker.
            retained["_truncated"] = format_truncation_marker(len(pairs) - len(retained), "keys")
        return {key: retained, f"{key}_truncated": True}

    def _count_fitting_items(self, items: list[Any]) -> int:
        return bisect_left(list(accumulate(len(_dump_json(item)) for item in items)), self.value_length)

    def _truncate_list(self, key: str, items: list[Any]) -> Json:
        if set(map(type, items)) == {dict}:
            return self._truncate_objects(key, items)
        omitted_count = len(items) - self.scalar_count
        return {key: items[: self.scalar_count], f"{key}_omitted": omitted_count} if omitted_count > 0 else {}

    def _truncate_objects(self, key: str, items: list[Json]) -> Json:
        identities = map(_extract_identity, items[self.detailed_count : self.object_count])
        # An item without an id, such as a heading of an outline, can only be retained or omitted.
        reduced = list(takewhile(bool, identities))
        detailed_count = self.detailed_count if reduced else self.object_count
        retained = list(map(self.truncate_object, items[:detailed_count]))
        # A failure is the part of a batch's reply that the caller must act on.
        failures = [
            item | {"index": index}
            for index, item in enumerate(items[self.object_count :], self.object_count)
            if item.get("error")
        ]
        retained += failures[: self.object_count]
        counts = {f"{key}_ids_only": len(reduced), f"{key}_omitted": len(items) - len(retained + reduced)}
        return {key: retained + reduced} | {name: count for name, count in counts.items() if count}


def remove_base64(text: str) -> str:
    """Return the JSON `text` with a truncation marker for each base64 span, and a flag for its field."""
    return _dump_json(_replace_base64(from_json(text))) if has_base64_candidate(text) else text


def _replace_base64(value: object, *, adds_flags: bool = True) -> object:
    if isinstance(value, str):
        if not (spans := find_base64_spans(value)):
            return value
        markers = [format_truncation_marker(end - start, "characters") for start, end in spans]
        return RewrittenText(value, zip(spans, markers, strict=True)).text
    if isinstance(value, list):
        return [_replace_base64(item, adds_flags=adds_flags) for item in value]
    if not isinstance(value, dict):
        return value
    node = dict(value)
    for key, item in value.items():
        # An id or a cursor can resemble base64, and the client sends it back.
        if adds_flags and key.rpartition("_")[2] in _OPAQUE_KEY_SUFFIXES:
            continue
        is_collection = key in _COLLECTION_KEYS
        node[key] = _replace_base64(item, adds_flags=adds_flags and not is_collection)
        if adds_flags and (is_collection or isinstance(item, str)) and node[key] != item:
            node[f"{key}_truncated"] = True
    return node


def truncate_reply(text: str, *, is_echo: bool = False) -> str:
    """Return `text` if it fits `MAX_MCP_REPLY_TOKENS`, or else a shortened form that does.

    With `is_echo`, the reply repeats an entry that the caller wrote, so long values are always shortened.
    """
    if not is_echo and is_within_token_limit(text, limits.MAX_MCP_REPLY_TOKENS):
        return text
    reply = from_json(text)
    max_length = _MAX_ECHOED_LENGTH if is_echo else limits.MAX_CONTENT_BYTES
    if is_echo and _Truncator(max_length).truncate_object(reply) == reply:
        return text if is_within_token_limit(text, limits.MAX_MCP_REPLY_TOKENS) else truncate_reply(text)
    shortest_values = _Truncator(_MIN_VALUE_LENGTH)
    # At least two items remain, so that a line range stays whole.
    counts = range(2, limits.MAX_PAGE_SIZE + 1)
    # Each step loses more than the previous one, and applies only if that one cannot fit the reply.
    steps = (
        (shortest_values, "value_length", range(_MIN_VALUE_LENGTH, max_length + 1)),
        (shortest_values, "detailed_count", range(limits.MAX_PAGE_SIZE + 1)),
        (shortest_values, "object_count", counts),
        (replace(shortest_values, object_count=2), "scalar_count", counts),
    )
    for truncator, name, values in steps:
        if shortened := _find_fitting_reply(reply, truncator, name, values):
            return shortened
    return _Truncator(_MIN_VALUE_LENGTH, 0, 0, 0).format_reply(reply)


def _find_fitting_reply(reply: Json, truncator: _Truncator, name: str, values: range) -> str | None:
    """Search the `values` of the limit `name` for the largest with which `reply` fits, or one close to it.

    The value doubles from the smallest one, because formatting takes time in proportion to the result. After
    a value that is too large, the search bisects.
    """
    fitting_text = None
    low, high, value = values.start, values.stop, values.start
    while low < high:
        text = replace(truncator, **{name: value}).format_reply(reply)
        if not is_within_token_limit(text, limits.MAX_MCP_REPLY_TOKENS):
            high = value
        elif is_within_token_limit(text, _SUFFICIENT_TOKEN_COUNT):
            fitting_text, low = text, value + 1
        else:
            return text
        value = min(2 * value + 1, high - 1) if high == values.stop else (low + high) // 2
    return fitting_text


def _extract_identity(item: Json) -> Json:
    """Return the ids, score and true flags of `item`, or {} if it has no id.

    A search result gets the shape of `output_mode="ids"`.
    """
    fields = item | (item.get("entry") or {})
    id_keys = _select_id_keys(tuple(fields))
    if not id_keys:
        return {}
    retained = {key: value for key, value in fields.items() if value is True or key in _IDENTITY_KEYS}
    return {key: fields[key] for key in id_keys if fields[key]} | retained


@lru_cache
def _select_id_keys(keys: tuple[str, ...]) -> list[str]:
    """Cached, because the items of a list have the same keys."""
    return [key for key in keys if key == "id" or key.endswith("_id")]


def _build_get_arguments(entry: Json, shown_text: str) -> Json:
    """Return the `get` arguments for the text after `shown_text`, which starts `entry["content"]`."""
    first_line, last_line = entry.get("lines") or (1, "")
    line_count, last_shown_line = shown_text.count("\n"), shown_text.rpartition("\n")[2]
    char_offset = len(last_shown_line) + (0 if line_count else entry.get("char_offset", 0))
    lines = f"{first_line + line_count}-{last_line}"
    arguments = {"entry_id": entry["id"], "version": entry["version"], "lines": lines}
    return arguments | ({"char_offset": char_offset} if char_offset else {})


def _dump_json(value: object) -> str:
    return to_json(value).decode()
