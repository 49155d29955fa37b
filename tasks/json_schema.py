"""JSON Schemas for editors: the models' own, with what the loaders add and what they forgive."""

from typing import Any

from proofmill.tasks.plan.model import KINDS, RESERVED_KEYS, Plan
from proofmill.tasks.plan.steps import ActionStep
from proofmill.tasks.plan.validate import KEY_PATTERN
from proofmill.tasks.plan.validate_steps import NAMING
from proofmill.tasks.settings.model import CALLER_ONLY_SETTINGS, Settings

Json = dict[str, Any]

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_SCALARS = ["string", "number", "boolean"]
_INSIDE = {"not": {"pattern": r"^/|^[A-Za-z]:|\\|(^|/)\.\.?(/|$)"}}


def settings_schema() -> Json:
    return _published(Settings.model_json_schema(), "proofmill settings")


def plan_schema() -> Json:
    schema = _published(Plan.model_json_schema(), "proofmill plan")
    fields, models = schema["properties"], schema["$defs"]
    fields["$schema"] = {"type": "string"}
    fields["tasks"]["minItems"] = 1
    for name in ("files", "hidden_files"):
        fields[name]["propertyNames"] = _INSIDE
    for name in CALLER_ONLY_SETTINGS:
        del models["Settings"]["properties"][name]
    for name in ("Task", "Item"):
        models[name]["properties"]["key"]["pattern"] = f"^{KEY_PATTERN}$"
    models["Item"]["properties"]["key"]["not"] = {"enum": list(RESERVED_KEYS)}
    models["Task"]["properties"]["checklist"]["minItems"] = 1
    models["Examples"]["properties"]["cases"]["minItems"] = 1
    models["Item"]["oneOf"] = _one_of(KINDS)
    models["ExampleCase"]["oneOf"] = [{"required": ["returns"]}, *_one_of(("raises",))]
    for name in ("Element", "ElementKey", "ElementValue"):
        models[name]["oneOf"] = _one_of(NAMING)
    models["Expectation"]["oneOf"] = _one_of((*NAMING, "url"))
    models["ActionStep"]["oneOf"] = _one_of(tuple(ActionStep.model_fields))
    bare_reload = {"enum": ["reload", {"reload": None}, {"reload": {}}]}
    models["ActionStep"] = {"anyOf": [models["ActionStep"], bare_reload]}
    return schema


def _published(schema: Json, title: str) -> Json:
    return {"$schema": _DIALECT, "title": title, **_forgiving(schema)}


def _one_of(names: tuple[str, ...]) -> list[Json]:
    """A field that is null counts as left out."""
    return [{"required": [name], "properties": {name: {"not": {"type": "null"}}}} for name in names]


def _forgiving(schema: Json) -> Json:
    """Where text is meant, `1.10` and `true` are text. One text stands for a list of one."""
    result = {key: value for key, value in schema.items() if key != "title"}
    for key, value in result.items():
        if key in ("properties", "$defs"):
            result[key] = {name: _forgiving(part) for name, part in value.items()}
        elif key in ("anyOf", "oneOf"):
            result[key] = [_forgiving(part) for part in value]
        elif key in ("items", "additionalProperties") and isinstance(value, dict):
            result[key] = _forgiving(value)
    kind = schema.get("type")
    if kind == "string" and not {"enum", "const"} & set(schema):
        result["type"] = _SCALARS
    elif kind in ("array", "object"):
        is_texts = schema.get("items", {}).get("type") == "string"
        may_be_blank = isinstance(schema.get("default"), list | dict)
        kinds = [kind, *(_SCALARS if is_texts else ()), *(["null"] if may_be_blank else ())]
        result["type"] = kinds if len(kinds) > 1 else kind
    return result
