"""The OpenAPI document, made from the declarations that check the requests."""

import inspect
from typing import Any

import msgspec

from corbie.server.errors import Failure
from corbie.server.routing import HEADERS, JSON, Operation

_SCHEMAS = "#/components/schemas/{name}"


def document(prefix: str, operations: list[Operation]) -> dict[str, Any]:
    types = [Failure, *(type for each in operations for type in (each.body, each.result) if type)]
    listed, components = msgspec.json.schema_components(types, ref_template=_SCHEMAS)
    schemas = dict(zip(types, listed, strict=True))
    paths: dict[str, dict[str, Any]] = {}
    for each in operations:
        paths.setdefault(prefix + each.path, {})[each.method.lower()] = _operation(each, schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Corbie", "version": prefix.removeprefix("/v")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(operation: Operation, schemas: dict[Any, Any]) -> dict[str, Any]:
    def content(media: str, type: Any) -> dict[str, Any]:
        return {"content": {media: {"schema": schemas[type]} if type else {}}}

    summary, _, description = (inspect.getdoc(operation.handler) or "").partition("\n\n")
    success = {} if operation.status == 204 else content(operation.gives, operation.result)
    described = {
        "operationId": operation.handler.__name__,
        "summary": summary,
        "description": description,
        "parameters": _parameters(operation),
        "responses": {
            str(operation.status): {"description": "Success.", **success},
            "default": {"description": "A failure.", **content(JSON, Failure)},
        },
    }
    if operation.body or operation.takes != JSON:
        described["requestBody"] = content(operation.takes, operation.body)
    return described


def _parameters(operation: Operation) -> list[dict[str, Any]]:
    _, components = msgspec.json.schema_components([operation.parameters])
    parameters = []
    for name, schema in components[operation.parameters.__name__]["properties"].items():
        is_in_path = f"{{{name}}}" in operation.path
        parameters.append(
            {
                "name": HEADERS.get(name, name),
                "in": "path" if is_in_path else "header" if name in HEADERS else "query",
                "required": is_in_path,
                "schema": schema.get("anyOf", [schema])[0],  # What is left out is not sent as null.
            }
        )
    return parameters
