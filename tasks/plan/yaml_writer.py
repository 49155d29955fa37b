"""Write JSON values as YAML that a person can edit and that reads back unchanged."""

import io
import json
import re
import sys
from collections.abc import Iterator

from pydantic import JsonValue
from ruamel.yaml import YAML, events
from ruamel.yaml.tag import Tag

from proofmill.tasks.loading.parsers import parse_scalar

_ONE_LINE_WIDTH = 72
_TEXT_TAG = Tag(suffix="tag:yaml.org,2002:str")  # Never written, but the emitter needs one.
_NO_TAG_NEEDED = (True, True, True)
# Narrower than what YAML allows unquoted: parsers disagree at the edges.
_PLAIN = re.compile(r"(?:[^\W\d]|[/$])(?:[^:#]|:(?! |\Z))*(?<! )")
_FLOW_SYNTAX = re.compile(r"[,\[\]{}?:]")
_YAML_1_1_BOOLEANS = ("y", "n", "yes", "no", "on", "off")


def write_yaml(data: JsonValue, one_line_keys: tuple[str, ...] = ()) -> str:
    """Return the data as YAML.

    Short mappings under `one_line_keys`, and short lists of scalars, take one line each.
    """
    yaml = YAML(typ="safe", pure=True)
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = sys.maxsize
    stream = [
        events.StreamStartEvent(),
        events.DocumentStartEvent(explicit=False),
        *_value_events(data, one_line_keys, compact=False, flow=False),
        events.DocumentEndEvent(explicit=False),
        events.StreamEndEvent(),
    ]
    output = io.StringIO()
    yaml.emit(stream, output)
    return output.getvalue()


def _value_events(
    value: JsonValue,
    one_line_keys: tuple[str, ...],
    *,
    compact: bool,
    flow: bool,
    in_list: bool = False,
) -> Iterator[events.Event]:
    """Yield the emitter's events for a value.

    `compact` is true below one of `one_line_keys`, and `flow` inside `{...}` or `[...]`.
    """
    if isinstance(value, dict):
        is_lone_entry = in_list and len(value) == 1  # `- goto: /` reads better with no braces.
        if compact and not is_lone_entry and _is_short(value):
            flow = True
        yield events.MappingStartEvent(None, None, True, flow_style=flow)
        for key, each in value.items():
            yield _scalar_event(key, flow=flow, allow_block=False)
            is_compact = compact or key in one_line_keys
            yield from _value_events(each, one_line_keys, compact=is_compact, flow=flow)
        yield events.MappingEndEvent()
    elif isinstance(value, list):
        is_flat = not any(isinstance(each, dict | list) for each in value)
        if is_flat and _is_short(value):
            flow = True
        yield events.SequenceStartEvent(None, None, True, flow_style=flow)
        for each in value:
            yield from _value_events(each, one_line_keys, compact=compact, flow=flow, in_list=True)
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
