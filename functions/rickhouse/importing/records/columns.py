"""`--map`: selecting the columns of a table, or the nested keys of JSON, that feed each entry field."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from rickhouse.domain.errors import InvalidParamsError
from rickhouse.importing.field_mapping import FIELDS, resolve_field_name, to_snake_case

# The source columns of each entry field, in order.
ColumnMap = Mapping[str, Sequence[str]]
# A table's header text by record key. Repeated columns have distinct keys and the same text.
Headers = Mapping[str, str]

_MAPPABLE_FIELDS = sorted(FIELDS - {"metadata", "rickhouse"})
# Fields that take the values of all their columns. Any other field takes the first value.
_SEPARATORS = {"content": "\n\n", "tags": ",", "links": ","}
_MAX_LISTED_NAMES = 100

normalize_column = lru_cache(maxsize=4096)(to_snake_case)


def parse_column_map(arguments: Iterable[str]) -> dict[str, list[str]]:
    """Parse the `FIELD=COLUMN` arguments of `--map`."""
    column_map: dict[str, list[str]] = {}
    for argument in arguments:
        key, _, column = map(str.strip, argument.partition("="))
        if not column:
            raise InvalidParamsError(f"--map {argument!r} must be FIELD=COLUMN, such as content=Summary.")
        name = resolve_field_name(key)[0]
        if name is None or name not in _MAPPABLE_FIELDS:
            raise InvalidParamsError(
                f"--map {argument!r}: {key!r} is not a field. The fields are: {', '.join(_MAPPABLE_FIELDS)}."
            )
        column_map[name] = list(dict.fromkeys([*column_map.get(name, ()), column]))
    return column_map


def format_names(names: Iterable[str]) -> str:
    """Join the distinct `names`, and count those past `_MAX_LISTED_NAMES`."""
    distinct_names = list(dict.fromkeys(names))
    omitted_count = len(distinct_names) - _MAX_LISTED_NAMES
    return ", ".join(distinct_names[:_MAX_LISTED_NAMES]) + f", and {omitted_count:,} more" * (
        omitted_count > 0
    )


def require_columns(column_map: ColumnMap, columns: Sequence[str], description: str) -> None:
    """Raise `InvalidParamsError` if `column_map` names a column that is not in `columns`."""
    known_columns = set(map(normalize_column, columns))
    for name, mapped_columns in column_map.items():
        for column in mapped_columns:
            if normalize_column(column) not in known_columns:
                raise InvalidParamsError(
                    f"--map {name}={column}: there is no column {column!r} in {description}. The columns "
                    f"are: {format_names(columns)}. A stored --map is cleared by --reset-options."
                )


def iter_cells(value: Any, headers: Headers, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield (column, scalar) for each leaf. Nested keys are joined by dots, and list items share a column."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield from iter_cells(child, headers, _join_path(path, key))
    elif isinstance(value, list):
        for item in value or [None]:
            yield from iter_cells(item, headers, path)
    else:
        yield headers.get(path, path), value


def apply_column_map(record: dict[str, Any], column_map: ColumnMap, headers: Headers) -> dict[str, Any]:
    """Return `record` with the mapped columns replaced by their fields.

    An unmapped key that would also set a mapped field gets the prefix `source_`, and so goes to `metadata`.
    """
    if not column_map:
        return record
    values: dict[str, list[Any]] = {
        normalize_column(column): [] for columns in column_map.values() for column in columns
    }
    fields = {
        f"source_{key}" if resolve_field_name(key)[0] in column_map else key: value
        for key, value in _extract_values(record, values, headers).items()
    }
    for name, columns in column_map.items():
        if field_values := [value for column in columns for value in values[normalize_column(column)]]:
            separator = _SEPARATORS.get(name)
            fields[name] = separator.join(map(str, field_values)) if separator else field_values[0]
    return fields


def _extract_values(value: Any, values: dict[str, list[Any]], headers: Headers, path: str = "") -> Any:
    """Move the leaves of the columns in `values` to their lists, and return the rest of `value`."""
    if isinstance(value, dict):
        children = (
            (key, _extract_values(child, values, headers, _join_path(path, key)))
            for key, child in value.items()
        )
        return {key: child for key, child in children if child is not None}
    if isinstance(value, list):
        items = (_extract_values(item, values, headers, path) for item in value)
        return [item for item in items if item not in (None, {})] or None
    if (column := normalize_column(headers.get(path, path))) not in values:
        return value
    if value is not None and str(value).strip():
        values[column].append(value)
    return None


def _join_path(path: str, key: str) -> str:
    return f"{path}.{key}" if path else key
