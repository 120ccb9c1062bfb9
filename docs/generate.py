"""`python -m docs.generate`: regenerates the sections of the docs that are derived from the code."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rickhouse.messages.filters import FilterArguments
from rickhouse.messages.operation_table import OPERATIONS, TOOL_PREFIX, Operation
from rickhouse.messages.schema import build_input_schema
from rickhouse.settings import Settings

DOCS = Path(__file__).parent

Schema = dict[str, Any]


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines: list[Sequence[object]] = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def replace_section(page: str, name: str, text: str) -> str:
    """Return `page` with `text` between `<!-- name -->` and the next `<!-- end -->`."""
    before, _, after = re.split(rf"(?s)(?<=<!-- {name} -->\n)(.*?)(?=<!-- end -->)", page, maxsplit=1)
    return f"{before}{text}\n{after}"


def _format_type(schema: Schema) -> str:
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        type_names = [_format_type(choice) for choice in choices if choice.get("type") != "null"]
        return (
            f"{type_names[0]}, or a list of them"
            if type_names[1:] == [f"list of {type_names[0]}"]
            else " or ".join(type_names)
        )
    if values := schema.get("enum") or ("const" in schema and [schema["const"]]):
        return ", ".join(f"`{value}`" for value in values)
    if schema.get("type") == "array":
        return f"list of {_format_type(schema['items'])}" if "items" in schema else "list"
    type_name = str(schema.get("type", "object"))
    return (
        f"{type_name}, {schema['minimum']:,} to {schema['maximum']:,}" if "maximum" in schema else type_name
    )


def _format_default(schema: Schema) -> str:
    return "" if schema.get("default") is None else f"`{json.dumps(schema['default'])}`"


def _format_arguments(schema: Schema, excluded_names: Iterable[str] = ()) -> str:
    rows = [
        [
            f"`{name}`",
            _format_type(field_schema),
            "required" if name in schema.get("required", ()) else _format_default(field_schema),
            field_schema["description"],
        ]
        for name, field_schema in schema["properties"].items()
        if name not in excluded_names
    ]
    return (
        format_table(["argument", "value", "default", "meaning"], rows) if rows else "It takes no arguments."
    )


def _format_operation(operation: Operation) -> str:
    filters = list(FilterArguments.model_fields) if issubclass(operation.request, FilterArguments) else []
    keys = ", ".join(f"`{name}`" for name in operation.reply.model_fields)
    filter_note = "It also takes the [filters](#filters). " if filters else ""
    parts = [
        f"### {TOOL_PREFIX * operation.is_tool}{operation.name}",
        f"`{operation.route}`{'' if operation.is_tool else ', and not an MCP tool'}. {operation.description}",
        _format_arguments(build_input_schema(operation.request), filters),
        f"{filter_note}The reply's keys, where they apply: {keys}.",
    ]
    return "\n\n".join(parts)


def generate_pages() -> dict[Path, str]:
    """Return the up-to-date text of each page that has generated sections, by path."""
    settings = Settings.model_json_schema()["properties"]
    variables = (
        [f"`RICKHOUSE_{name.upper()}`", _format_default(field_schema), field_schema["description"]]
        for name, field_schema in settings.items()
    )
    sections = {
        "tools.md": {
            "filters": _format_arguments(build_input_schema(FilterArguments)),
            "operations": "\n\n".join(map(_format_operation, OPERATIONS.values())),
        },
        "configuration.md": {"settings": format_table(["variable", "default", "meaning"], variables)},
    }
    pages = {}
    for name, parts in sections.items():
        pages[DOCS / name] = (DOCS / name).read_text()
        for section, text in parts.items():
            pages[DOCS / name] = replace_section(pages[DOCS / name], section, text)
    return pages


if __name__ == "__main__":
    for path, page in generate_pages().items():
        path.write_text(page)
