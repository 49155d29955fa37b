"""JSON values as YAML that a person can edit and that reads back unchanged."""

import io
import json
import re
import sys
from collections.abc import Iterator

from pydantic import JsonValue
from ruamel.yaml import YAML, events
from ruamel.yaml.tag import Tag

from proofmill.tasks.loading.document import plain_scalar

_ONE_LINE_WIDTH = 72
_TEXT_TAG = Tag(suffix="tag:yaml.org,2002:str")  # Never written, but the emitter needs one.
# Narrower than what YAML allows unquoted: parsers disagree at the edges.
_PLAIN = re.compile(r"(?:[^\W\d]|[/$])(?:[^:#]|:(?! |\Z))*(?<! )")
_FLOW_SYNTAX = re.compile(r"[,\[\]{}?:]")
_YAML_1_1_BOOLEANS = ("y", "n", "yes", "no", "on", "off")


def write_yaml(data: JsonValue, one_line_keys: tuple[str, ...] = ()) -> str:
    """Short values under `one_line_keys`, and short lists of scalars, take one line each."""
    yaml = YAML(typ="safe", pure=True)
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = sys.maxsize
    stream = [
        events.StreamStartEvent(),
        events.DocumentStartEvent(explicit=False),
        *_events(data, one_line_keys, compact=False, flow=False),
        events.DocumentEndEvent(explicit=False),
        events.StreamEndEvent(),
    ]
    written = io.StringIO()
    yaml.emit(stream, written)
    return written.getvalue()


def _events(
    value: JsonValue, keys: tuple[str, ...], *, compact: bool, flow: bool, listed: bool = False
) -> Iterator[events.Event]:
    if isinstance(value, dict):
        lone_entry = listed and len(value) == 1  # `- goto: /` reads better with no braces.
        flow = flow or (compact and not lone_entry and _is_short(value))
        yield events.MappingStartEvent(None, None, True, flow_style=flow)
        for key, each in value.items():
            yield _scalar(key, flow=flow, block=False)
            yield from _events(each, keys, compact=compact or key in keys, flow=flow)
        yield events.MappingEndEvent()
    elif isinstance(value, list):
        flat = not any(isinstance(each, dict | list) for each in value)
        flow = flow or (flat and _is_short(value))
        yield events.SequenceStartEvent(None, None, True, flow_style=flow)
        for each in value:
            yield from _events(each, keys, compact=compact, flow=flow, listed=True)
        yield events.SequenceEndEvent()
    else:
        yield _scalar(value, flow=flow, block=not flow)


def _is_short(value: JsonValue) -> bool:
    return len(json.dumps(value)) <= _ONE_LINE_WIDTH


def _scalar(value: JsonValue, *, flow: bool, block: bool) -> events.ScalarEvent:
    if not isinstance(value, str):
        return events.ScalarEvent(None, None, (True, True, True), json.dumps(value))
    style: str | None = '"'
    if block and _fits_a_block(value):
        style = "|"
    elif _can_be_plain(value) and not (flow and _FLOW_SYNTAX.search(value)):
        style = None
    return events.ScalarEvent(None, _TEXT_TAG, (True, True, True), value, style=style)


def _fits_a_block(text: str) -> bool:
    visible = text.replace("\n", "").replace("\t", "")
    return "\n" in text and visible.isprintable() and bool(visible.strip())


def _can_be_plain(text: str) -> bool:
    return (
        text.isprintable()
        and _PLAIN.fullmatch(text) is not None
        and plain_scalar(text).value == text
        and text.lower() not in _YAML_1_1_BOOLEANS
    )
