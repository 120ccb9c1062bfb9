"""The request base class: rejects unknown arguments, coerces values and formats validation errors."""

import json
from collections.abc import Mapping
from functools import cache
from types import UnionType
from typing import Annotated, Any, ClassVar, Self, Union, get_args, get_origin

from pydantic import ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails, from_json

from rickhouse.domain.errors import InvalidParamsError
from rickhouse.domain.fields import LONE_SURROGATE_MESSAGE
from rickhouse.domain.message import Message
from rickhouse.messages import surrogates

# The maximum length of an input value or key that an error message quotes.
_MAX_QUOTED_LENGTH = 60
_MAX_REPORTED_ERRORS = 5
_EMPTY_VALUES: tuple[object, ...] = ("", [], {}, ())


class Request(Message):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)
    # Whether an empty optional argument counts as omitted. False for import lines, where empty values are
    # data.
    drops_empty_values: ClassVar[bool] = True

    @model_validator(mode="before")
    @classmethod
    def _normalize_arguments(cls, arguments: Any) -> Any:
        """Drop null and empty arguments, and parse lists and objects that were sent as strings.

        Many clients send every argument, with null or an empty value for the unused ones.
        """
        if not isinstance(arguments, Mapping):
            return arguments
        normalized = {}
        fields, structured_fields = cls.model_fields, _get_structured_fields(cls)
        for name, value in arguments.items():
            if name in structured_fields and isinstance(value, str):
                value = _parse_structured_value(name, value, structured_fields[name])
            is_optional = name in fields and not fields[name].is_required()
            is_null = value is None and name in fields
            is_empty = cls.drops_empty_values and is_optional and value in _EMPTY_VALUES
            if not (is_null or is_empty):
                normalized[name] = value
        return normalized

    @classmethod
    def parse(cls, arguments: object) -> Self:
        """Validate `arguments`. Raise `InvalidParamsError`, naming the invalid fields, on failure."""
        try:
            return cls.model_validate(arguments)
        except ValidationError as error:
            errors = error.errors(include_url=False)
            message = " ".join(
                dict.fromkeys(cls._format_error(details) for details in errors[:_MAX_REPORTED_ERRORS])
            )
            raise InvalidParamsError(message, {"field": _format_field_path(errors[0])}) from None

    @classmethod
    def _format_error(cls, details: ErrorDetails) -> str:
        field, value = _format_field_path(details), details["input"]
        is_short = (
            isinstance(value, str | int | float)
            and len(quoted := json.dumps(value, ensure_ascii=False)) <= _MAX_QUOTED_LENGTH
        )
        suffix = f" (got {quoted})" if is_short and field else ""
        match details["type"]:
            case "missing":
                return f"{field} is required."
            case "extra_forbidden":
                return f"{field} is not an argument. Allowed: {', '.join(cls.model_fields) or 'none'}."
            case "model_type":
                return f"{field or 'The arguments'} must be a JSON object{suffix}."
            case "string_unicode":
                return f"{field} {LONE_SURROGATE_MESSAGE}."
            case "value_error":
                return f"{field} {details['msg'].removeprefix('Value error, ')}{suffix}.".lstrip()
        return f"{field}: {details['msg']}{suffix}."


@cache
def _get_structured_fields(request: type[Request]) -> dict[str, set[object]]:
    """Map each field that accepts a list or dict to the set of types that it accepts."""
    types_by_field = {
        name: _get_accepted_types(field.annotation) for name, field in request.model_fields.items()
    }
    return {name: types for name, types in types_by_field.items() if types & {list, dict}}


def _get_accepted_types(annotation: object) -> set[object]:
    """Return the unparameterized types in `annotation`, unwrapping `Annotated` and unions."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _get_accepted_types(parts[0])
    return (
        set().union(*map(_get_accepted_types, parts))
        if origin in (Union, UnionType)
        else {origin or annotation}
    )


def _parse_structured_value(name: str, text: str, types: set[object]) -> object:
    """Parse the string argument `name` as JSON or a comma-separated list, if `types` allows it."""
    if text.lstrip().startswith(("[", "{")):
        try:
            parsed = from_json(text, allow_inf_nan=False)
        except ValueError as error:
            if str not in types:
                cause = (
                    LONE_SURROGATE_MESSAGE
                    if surrogates.has_surrogates(text.encode(errors="backslashreplace"))
                    else f"is not valid JSON: {error}"
                )
                raise ValueError(f"{name} {cause}") from None
        else:
            # A string argument can resemble JSON, such as a project named [2024].
            if str not in types or all(isinstance(item, str | None) for item in parsed):
                return parsed
    # Names and ids can contain commas, so only tags and enum values are split.
    if not text or str in types or list not in types:
        return text
    return [text] if name.endswith("_ids") else [part.strip() for part in text.split(",") if part.strip()]


def _format_field_path(details: ErrorDetails) -> str:
    """Format the location of a validation error, such as `entries[0].tags`."""
    # Omit the union branch labels that pydantic adds, such as `list[str]`, which are not field names.
    steps = [step for index, step in enumerate(details["loc"]) if not index or "[" not in str(step)]
    segments = (f"[{step}]" if isinstance(step, int) else f".{step[:_MAX_QUOTED_LENGTH]}" for step in steps)
    return "".join(segments).lstrip(".")
