"""Compact tool schemas, which minimize the tokens that `tools/list` adds to every conversation.

Bounds and repeated descriptions are omitted: the server validates every argument, and its errors list the
allowed values.
"""

from rickhouse.messages.operation_table import TOOLS
from rickhouse.messages.schema import Schema, build_input_schema

# Arguments whose descriptions are omitted.
_SELF_EXPLANATORY_ARGUMENTS = frozenset({
    "action", "author", "collection", "content", "content_max_length", "date_from", "date_to",
    "dedup_limit", "direction", "entry_id", "entry_type", "expand_hops", "from_id", "hops",
    "include_archived", "invalid_at", "kind", "limit", "min_score", "offset", "published_before", "query",
    "relation_id", "relation_type", "scope", "session_id", "source", "text", "title", "to_id", "to_version",
    "valid_at", "verification", "weight", "wrong_entry_id",
})  # fmt: skip
# The (tool, argument) pairs that are described again, because an earlier tool gives the name another meaning.
_REDEFINED_ARGUMENTS = frozenset({("distillery_store", "metadata")})
# An enum with more values is listed only at its first occurrence and where the argument is required.
_MAX_REPEATED_ENUM_SIZE = 2


def build_tool_schemas() -> dict[str, Schema]:
    """Return input schemas by tool name. Only the first tool that has an argument describes it."""
    schemas: dict[str, Schema] = {}
    seen: set[str] = set()
    for tool, operation in TOOLS.items():
        full_schema = build_input_schema(operation.request)
        required, arguments = full_schema.get("required", []), {}
        for name, field_schema in full_schema["properties"].items():
            node = arguments[name] = _strip_schema(field_schema, full_schema.get("$defs", {}))
            if field_schema.get("default") and name != "scope":
                node["default"] = field_schema["default"]
            is_new = name not in seen or (tool, name) in _REDEFINED_ARGUMENTS
            if is_new and name not in _SELF_EXPLANATORY_ARGUMENTS:
                node["description"] = field_schema["description"].replace("`", "").removesuffix(".")
            enum_key = f"{name} {node.get('enum')}"
            if (
                enum_key in seen
                and name not in required
                and len(node.get("enum", ())) > _MAX_REPEATED_ENUM_SIZE
            ):
                del node["enum"]
            seen |= {name, enum_key}
        schemas[tool] = {"type": "object", "properties": arguments}
        if required:
            schemas[tool]["required"] = required
    return schemas


def _strip_schema(node: Schema, definitions: Schema) -> Schema:
    """Reduce `node` to its types and enum values. Null is omitted, because it equals an absent argument."""
    if "$ref" in node:
        return _strip_schema(definitions[node["$ref"].rpartition("/")[2]], definitions)
    if variants := node.get("anyOf") or node.get("oneOf"):
        first, *others = (
            _strip_schema(variant, definitions) for variant in variants if variant.get("type") != "null"
        )
        return {"type": [first["type"], "array"], "items": {"type": first["type"]}} if others else first
    stripped = {"type": node.get("type", "object")} | ({"enum": node["enum"]} if "enum" in node else {})
    if "items" in node:
        stripped["items"] = _strip_schema(node["items"], definitions)
    if "properties" in node:
        stripped["properties"] = {
            name: _strip_schema(child, definitions) for name, child in node["properties"].items()
        }
    return stripped
