"""A model's JSON Schema, as short as a role can be shown it."""

import json
import re
from typing import Any

from pydantic import BaseModel

_REFERENCE = re.compile(r"#/\$defs/([\w-]+)")


def lean_schema(model: type[BaseModel]) -> dict[str, Any]:
    return dict(lean(model.model_json_schema()))


def lean(schema: Any) -> Any:
    """Without the titles and null alternatives that double a generated schema's length."""
    if isinstance(schema, list):
        return [lean(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    if len(choices := schema.get("anyOf", ())) == 2 and choices[1] == {"type": "null"}:
        schema = {key: value for key, value in schema.items() if key != "anyOf"} | choices[0]
    return {
        key: lean(value)
        for key, value in schema.items()
        if not (key == "title" and isinstance(value, str)) and not (key == "default" and not value)
    }


def without_unused(schema: dict[str, Any]) -> dict[str, Any]:
    """Less the definitions that nothing refers to."""
    top = {key: value for key, value in schema.items() if key != "$defs"}
    used: dict[str, Any] = {}
    while names := set(_REFERENCE.findall(json.dumps([top, used]))) - set(used):
        used |= {name: schema["$defs"][name] for name in sorted(names)}
    return top | {"$defs": used}
