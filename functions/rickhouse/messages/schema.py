"""Generates the request JSON Schemas and the OpenAPI document from the operation table."""

from functools import cache
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, models_json_schema

from rickhouse.domain.errors import ERRORS_BY_STATUS
from rickhouse.messages.error import ErrorReply
from rickhouse.messages.operation_table import OPERATIONS, Operation
from rickhouse.messages.request import Request
from rickhouse.version import VERSION

Schema = dict[str, Any]


class _NoTitleSchemaGenerator(GenerateJsonSchema):
    """Omits field titles, which repeat the field names and consume an agent's tokens."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


@cache
def build_input_schema(request: type[Request]) -> Schema:
    schema = request.model_json_schema(schema_generator=_NoTitleSchemaGenerator)
    # List the required properties first.
    order = sorted(schema["properties"], key=lambda name: name not in schema.get("required", ()))
    return schema | {"properties": {name: schema["properties"][name] for name in order}}


@cache
def build_openapi() -> Schema:
    models: list[tuple[type[BaseModel], JsonSchemaMode]] = [(ErrorReply, "serialization")]
    for operation in OPERATIONS.values():
        models += [(operation.request, "validation"), (operation.reply, "serialization")]
    _, schemas = models_json_schema(
        models, ref_template="#/components/schemas/{model}", schema_generator=_NoTitleSchemaGenerator
    )
    paths: dict[str, Schema] = {}
    for operation in OPERATIONS.values():
        arguments = schemas["$defs"].pop(operation.request.__name__)
        paths.setdefault(operation.path, {})[operation.method.lower()] = _describe_operation(
            operation, arguments
        )
    return {
        "openapi": "3.1.0",
        "info": {"title": "Rickhouse", "version": VERSION},
        "servers": [{"url": "."}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _describe_operation(operation: Operation, arguments: Schema) -> Schema:
    fields = arguments["properties"]
    path_fields = {name: fields.pop(name) for name in list(fields) if f"{{{name}}}" in operation.path}
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": schema}
        for name, schema in path_fields.items()
    ]
    responses = {"200": _describe_response("Success", operation.reply)}
    responses |= {
        str(status): _describe_response(error.code, ErrorReply) for status, error in ERRORS_BY_STATUS.items()
    }
    operation_object: Schema = {
        "operationId": operation.name,
        "description": operation.description,
        "responses": responses,
    }
    if operation.has_body:
        required = [name for name in arguments.get("required", ()) if name not in path_fields]
        operation_object["requestBody"] = {
            "required": True,
            "content": _describe_json_content(arguments | {"required": required}),
        }
    else:
        parameters += [{"name": name, "in": "query", "schema": schema} for name, schema in fields.items()]
    return operation_object | {"parameters": parameters}


def _describe_response(description: str, model: type[BaseModel]) -> Schema:
    return {
        "description": description,
        "content": _describe_json_content({"$ref": f"#/components/schemas/{model.__name__}"}),
    }


def _describe_json_content(schema: Schema) -> Schema:
    return {"application/json": {"schema": schema}}
