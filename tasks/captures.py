"""`$name` and `${name}` in steps stand for values that earlier steps captured."""

import json
import re
from collections.abc import Mapping

from pydantic import JsonValue

NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_REFERENCE = re.compile(rf"\$(?:({NAME})|\{{({NAME})\}})")


def substitute(value: JsonValue, captured: Mapping[str, JsonValue]) -> JsonValue:
    """A string that is one reference and nothing else takes the captured value, with its type."""
    if isinstance(value, str):
        whole = _REFERENCE.fullmatch(value)
        if whole and (name := whole[1] or whole[2]) in captured:
            return captured[name]
        return substitute_text(value, captured)
    if isinstance(value, list):
        return [substitute(each, captured) for each in value]
    if isinstance(value, dict):
        return {
            substitute_text(key, captured): substitute(each, captured)
            for key, each in value.items()
        }
    return value


def substitute_text(text: str, captured: Mapping[str, JsonValue]) -> str:
    """Names that were not captured stay as written. Values other than text are spelt as JSON."""

    def spell(reference: re.Match[str]) -> str:
        value = captured.get(reference[1] or reference[2], reference[0])
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return _REFERENCE.sub(spell, text)
