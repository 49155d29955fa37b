"""A parsed document, before a schema says which of its scalars are text."""

import datetime
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from proofmill.tasks.errors import MAX_REPORTED, InputError, KeyPath, Problem, format_path, quote
from proofmill.tasks.text_files import MAX_BYTES, MAX_SIZE

MAX_DEPTH = 50
MAX_VALUES = 100_000
TOO_DEEP = f"values are nested more than {MAX_DEPTH} levels deep. Flatten them."
TOO_LARGE = (
    f"more than {MAX_VALUES:,} values or {MAX_SIZE} of text, counting each use of an alias. "
    "Shorten or split it."
)


@dataclass(frozen=True)
class Node:
    value: "dict[str, Node] | list[Node] | str | int | float | bool | None"
    text: str = ""
    """A scalar as it was written: `1.10` where the value is 1.1."""
    line: int | None = None

    def child(self, key: str | int) -> "Node | None":
        if isinstance(self.value, dict) and isinstance(key, str):
            return self.value.get(key)
        if isinstance(self.value, list) and isinstance(key, int) and key < len(self.value):
            return self.value[key]
        return None

    def line_of(self, place: KeyPath) -> int | None:
        """The line of that place, or of the nearest thing around it that was written."""
        child = self.child(place[0]) if place else None
        return (child.line_of(place[1:]) if child else None) or self.line


def plain_scalar(text: str, line: int | None = None) -> Node:
    """Type an unquoted scalar by YAML 1.2's core schema, of which JSON's is a part."""
    if text in ("", "~", "null", "Null", "NULL"):
        return Node(None, text, line)
    if text in ("true", "True", "TRUE", "false", "False", "FALSE"):
        return Node(text.lower() == "true", text, line)
    if re.fullmatch(r"[-+]?[0-9]{1,4000}", text):  # Python converts no more digits than that.
        return Node(int(text), text, line)
    if re.fullmatch(r"0o[0-7]{1,3000}|0x[0-9a-fA-F]{1,3000}", text):
        return Node(int(text, 0), text, line)
    if re.fullmatch(r"[-+]?(\.[0-9]+|[0-9]++(\.[0-9]*)?)([eE][-+]?[0-9]+)?", text):
        return Node(float(text), text, line)
    if re.fullmatch(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)", text):
        return Node(float(text.replace(".", "")), text, line)
    return Node(text, text, line)


def from_data(data: object, source: str, lines: Mapping[KeyPath, int] | None = None) -> Node:
    """A document from values that are already parsed."""
    count = 0

    def convert(value: object, place: KeyPath) -> Node:
        nonlocal count
        count += 1
        if len(place) > MAX_DEPTH or count > MAX_VALUES:
            raise error_at(source, None, TOO_LARGE if count > MAX_VALUES else TOO_DEEP)
        line = lines.get(place) if lines else None
        if isinstance(value, Mapping):
            entries = {str(key): convert(each, (*place, str(key))) for key, each in value.items()}
            return Node(entries, line=line)
        if isinstance(value, list | tuple):
            return Node([convert(each, (*place, n)) for n, each in enumerate(value)], line=line)
        if scalar := _scalar(value):
            return Node(scalar.value, scalar.text, line)
        raise error_at(
            source, line, f"{format_path(place)}: this is not a JSON value. Write it as text."
        )

    return within_limits(convert(data, ()), source)


def _scalar(value: object) -> Node | None:
    if isinstance(value, Node):
        return value
    if isinstance(value, datetime.date | datetime.time):
        value = value.isoformat()
    if isinstance(value, str):
        return Node(value, value)
    if isinstance(value, int) and value.bit_length() > 13_000:
        return None
    if value is None or isinstance(value, int | float):
        return Node(value, json.dumps(value))
    return None


def within_limits(root: Node, source: str) -> Node:
    """Aliases share nodes, so a small file can stand for a huge tree. Measure that tree."""
    values = characters = 0
    waiting = [(root, 0)]
    while waiting:
        node, depth = waiting.pop()
        values += 1
        characters += len(node.text)
        if isinstance(node.value, dict):
            characters += sum(map(len, node.value))
            waiting += [(child, depth + 1) for child in node.value.values()]
        elif isinstance(node.value, list):
            waiting += [(child, depth + 1) for child in node.value]
        if depth > MAX_DEPTH:
            raise error_at(source, node.line, TOO_DEEP)
        if values > MAX_VALUES or characters > MAX_BYTES:
            raise error_at(source, node.line, TOO_LARGE)
    return root


def duplicate_key(key: str, first: Node) -> str:
    return f"the key {quote(key)} is already on line {first.line}. Rename or remove one of them."


def error_at(source: str, line: int | None, message: str) -> InputError:
    return InputError(f"{source}:{line}: {message}" if line else f"{source}: {message}")


def report(problems: list[Problem], root: Node, source: str) -> InputError:
    """One line for each problem, in the order of the file."""
    located = [(root.line_of(problem.place), problem) for problem in dict.fromkeys(problems)]
    located.sort(key=lambda pair: pair[0] or 0)
    lines = [str(error_at(source, line, str(problem))) for line, problem in located[:MAX_REPORTED]]
    if len(located) > MAX_REPORTED:
        lines.append(f"... and {len(located) - MAX_REPORTED} more.")
    return InputError("\n".join(lines))
