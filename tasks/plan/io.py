"""Load a plan from YAML, JSON or a planner's answer, and write one for a person to edit."""

import io
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from pydantic import JsonValue
from ruamel.yaml import YAML, events
from ruamel.yaml.tag import Tag

from proofmill.tasks.errors import InputError, error_at
from proofmill.tasks.loading.document import TOO_LARGE, Document, is_null
from proofmill.tasks.loading.fence_wrapping import unfenced
from proofmill.tasks.loading.lenient_model import validate
from proofmill.tasks.loading.parsers import json_syntax_error, parse_json, parse_scalar, parse_yaml
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.plan.validate import plan_problems
from proofmill.tasks.text_files import MAX_BYTES, read_text

_ONE_LINE_KEYS = ("http", "browser", "flows", "cases")
_ONE_LINE_WIDTH = 72
_TEXT_TAG = Tag(suffix="tag:yaml.org,2002:str")  # Never written, but the emitter needs one.
_NO_TAG_NEEDED = (True, True, True)
# Narrower than what YAML allows unquoted: parsers disagree at the edges.
_PLAIN = re.compile(r"(?:[^\W\d]|[/$])(?:[^:#]|:(?! |\Z))*(?<! )")
_FLOW_SYNTAX = re.compile(r"[,\[\]{}?:]")
_YAML_1_1_BOOLEANS = ("y", "n", "yes", "no", "on", "off")


def load_plan(path: Path) -> Plan:
    """Read and validate a plan file."""
    return parse_plan(read_text(path, "plan"), str(path))


def parse_plan(text: str, source: str) -> Plan:
    """Parse and validate a plan in YAML or JSON. `source` names the text in messages."""
    if len(text) > MAX_BYTES:
        raise error_at(source, None, TOO_LARGE)
    text = unfenced(text.removeprefix("\ufeff"))
    return _plan_from_document(_parse_json_or_yaml(text, source))


def plan_from_data(data: object) -> Plan:
    """Validate a plan that is already parsed, such as a planner's answer."""
    return _plan_from_document(Document(data, "plan"))


def _parse_json_or_yaml(text: str, source: str) -> Document:
    try:
        return parse_json(text, source)
    except json.JSONDecodeError as error:
        json_error = error
    if text.startswith(("//", "/*"), json_error.pos):
        raise error_at(source, json_error.lineno, "JSON has no comments. Remove this one.")
    try:
        return parse_yaml(text, source)
    except InputError:
        looks_like_json = re.match(r'\s*\{\s*"', text)
        if looks_like_json:
            raise json_syntax_error(json_error, source) from None
        raise


def _plan_from_document(document: Document) -> Plan:
    hint = "A plan has the keys `version: 1` and `tasks`."
    if is_null(document.root):
        raise document.error((), f"the plan is empty. {hint}")
    if not isinstance(document.root, dict):
        raise document.error((), f"this is not a plan. {hint}")
    # `$schema` is how a JSON file names its schema to an editor.
    entries = {key: value for key, value in document.root.items() if key != "$schema"}
    plan, problems = validate(entries, Plan)
    if plan is not None:
        problems += plan_problems(plan)
    if plan is None or problems:
        raise document.report(problems)
    return plan


def dump_plan(plan: Plan) -> str:
    """Return the plan as YAML, with only the fields that were set, so that its digest stays."""
    return dump_plan_part(plan.model_dump(mode="json", exclude_unset=True))


def dump_plan_part(data: JsonValue) -> str:
    """Return any part of a plan as YAML that is easy to edit and reads back unchanged.

    Short mappings under `_ONE_LINE_KEYS`, and short lists of scalars, take one line each.
    """
    yaml = YAML(typ="safe", pure=True)
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = sys.maxsize
    stream = [
        events.StreamStartEvent(),
        events.DocumentStartEvent(explicit=False),
        *_value_events(data, compact=False, flow=False),
        events.DocumentEndEvent(explicit=False),
        events.StreamEndEvent(),
    ]
    output = io.StringIO()
    yaml.emit(stream, output)
    return output.getvalue()


def _value_events(
    value: JsonValue,
    *,
    compact: bool,
    flow: bool,
    in_list: bool = False,
) -> Iterator[events.Event]:
    """Yield the emitter's events for a value.

    `compact` is true below one of `_ONE_LINE_KEYS`, and `flow` inside `{...}` or `[...]`.
    """
    if isinstance(value, dict):
        is_lone_entry = in_list and len(value) == 1  # `- goto: /` reads better with no braces.
        if compact and not is_lone_entry and _is_short(value):
            flow = True
        yield events.MappingStartEvent(None, None, True, flow_style=flow)
        for key, each in value.items():
            yield _scalar_event(key, flow=flow, allow_block=False)
            is_compact = compact or key in _ONE_LINE_KEYS
            yield from _value_events(each, compact=is_compact, flow=flow)
        yield events.MappingEndEvent()
    elif isinstance(value, list):
        is_flat = not any(isinstance(each, dict | list) for each in value)
        if is_flat and _is_short(value):
            flow = True
        yield events.SequenceStartEvent(None, None, True, flow_style=flow)
        for each in value:
            yield from _value_events(each, compact=compact, flow=flow, in_list=True)
        yield events.SequenceEndEvent()
    else:
        yield _scalar_event(value, flow=flow, allow_block=not flow)


def _is_short(value: JsonValue) -> bool:
    return len(json.dumps(value)) <= _ONE_LINE_WIDTH


def _scalar_event(value: JsonValue, *, flow: bool, allow_block: bool) -> events.ScalarEvent:
    if not isinstance(value, str):
        return events.ScalarEvent(None, None, _NO_TAG_NEEDED, json.dumps(value))
    style: str | None = '"'
    if allow_block and _can_be_block(value):
        style = "|"
    elif _can_be_plain(value) and not (flow and _FLOW_SYNTAX.search(value)):
        style = None
    return events.ScalarEvent(None, _TEXT_TAG, _NO_TAG_NEEDED, value, style=style)


def _can_be_block(text: str) -> bool:
    visible = text.replace("\n", "").replace("\t", "")
    return "\n" in text and visible.isprintable() and bool(visible.strip())


def _can_be_plain(text: str) -> bool:
    return (
        text.isprintable()
        and _PLAIN.fullmatch(text) is not None
        and parse_scalar(text).value == text
        and text.lower() not in _YAML_1_1_BOOLEANS
    )
