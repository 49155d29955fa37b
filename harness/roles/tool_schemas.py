"""Shortens the JSON Schemas of tools, which every request to a model pays for."""

import json
import re
from dataclasses import replace
from typing import Any

from pydantic import BaseModel

from proofmill.harness.models.tools import Tool

_DEFINITION_REFERENCE = re.compile(r"#/\$defs/([\w-]+)")


def compact_schema(model: type[BaseModel]) -> dict[str, Any]:
    """Return the JSON Schema of a tool's arguments, in the short form that an agent is shown."""
    return dict(strip_schema(model.model_json_schema()))


def strip_schema(schema: Any) -> Any:
    """Drop titles, empty defaults and null alternatives, which double a schema's length."""
    if isinstance(schema, list):
        return [strip_schema(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    alternatives = schema.get("anyOf", ())
    if len(alternatives) == 2 and alternatives[1] == {"type": "null"}:
        schema = schema | alternatives[0]
        if "anyOf" not in alternatives[0]:
            del schema["anyOf"]
    stripped = {}
    for key, value in schema.items():
        is_title = key == "title" and isinstance(value, str)
        is_empty_default = key == "default" and not value
        if not is_title and not is_empty_default:
            stripped[key] = strip_schema(value)
    return stripped


def drop_unused_definitions(schema: dict[str, Any]) -> dict[str, Any]:
    """Return the schema without the `$defs` that nothing refers to."""
    root = {key: value for key, value in schema.items() if key != "$defs"}
    used: dict[str, Any] = {}
    while True:
        referenced = set(_DEFINITION_REFERENCE.findall(json.dumps([root, used])))
        missing = referenced - used.keys()
        if not missing:
            return root | {"$defs": used}
        for name in sorted(missing):
            used[name] = schema["$defs"][name]


def loosened(tool: Tool, *definitions: str) -> Tool:
    """Return the tool with these parts of its schema shown as any object, to save tokens.

    Its arguments are validated as strictly as before.
    """
    if tool.schema is None or "$defs" not in tool.schema:
        return tool
    shown = {
        name: {"type": "object"} if name in definitions else part
        for name, part in tool.schema["$defs"].items()
    }
    return replace(tool, schema=drop_unused_definitions({**tool.schema, "$defs": shown}))
