"""A parsed file: its values as they were written, within size limits, and where each one is."""

import datetime
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from proofmill.tasks.errors import InputError, KeyPath, Problem, error_at
from proofmill.tasks.text_files import MAX_BYTES, MAX_SIZE

MAX_DEPTH = 50
MAX_VALUES = 100_000
TOO_DEEP = f"values are nested more than {MAX_DEPTH} levels deep. Flatten them."
TOO_LARGE = (
    f"more than {MAX_VALUES:,} values or {MAX_SIZE} of text, counting each use of an alias. "
    "Shorten or split it."
)
_MAX_REPORTED = 20
_MAX_INTEGER_BITS = 13_000  # Python prints no integer that is much longer.


@dataclass(frozen=True)
class Scalar:
    """A single value with its spelling, since `1.10` is not 1.1 in a field that takes text."""

    value: str | int | float | bool | None
    text: str


Value = dict[str, "Value"] | list["Value"] | Scalar
Lines = Mapping[KeyPath, int]


class Document:
    """Parsed data, checked against the limits, with a `Scalar` for each single value.

    `name` stands for the file in messages. `find_lines` is called only to word an error.
    """

    def __init__(self, data: object, name: str, find_lines: Callable[[], Lines] = dict) -> None:
        self.name = name
        self._find_lines = find_lines
        self._values = 0
        self._characters = 0
        self.root = self._convert(data, ())

    def get(self, *keys: str) -> Value | None:
        """Return the value under these nested keys, or None if there is none."""
        value = self.root
        for key in keys:
            if not isinstance(value, dict) or key not in value:
                return None
            value = value[key]
        return value

    def line_of(self, path: KeyPath) -> int | None:
        """Return the line of the value, or else of the nearest value that encloses it."""
        while path and path not in self._lines:
            path = path[:-1]
        return self._lines.get(path)

    def error(self, path: KeyPath, message: str) -> InputError:
        """Return an error at the value's line."""
        return error_at(self.name, self.line_of(path), message)

    def report(self, problems: Iterable[Problem]) -> InputError:
        """Return one error with a line for each problem, in the order of the file."""
        ordered = sorted(dict.fromkeys(problems), key=lambda each: self.line_of(each.path) or 0)
        lines = [str(self.error(each.path, str(each))) for each in ordered[:_MAX_REPORTED]]
        if len(ordered) > _MAX_REPORTED:
            lines.append(f"... and {len(ordered) - _MAX_REPORTED} more.")
        return InputError("\n".join(lines))

    @cached_property
    def _lines(self) -> Lines:
        return self._find_lines()

    def _convert(self, data: object, path: KeyPath) -> Value:
        if len(path) > MAX_DEPTH:
            raise self.error(path, TOO_DEEP)
        self._values += 1
        value: Value
        if isinstance(data, Mapping):
            value = {str(key): self._convert(data[key], (*path, str(key))) for key in data}
            self._characters += sum(len(key) for key in value)
        elif isinstance(data, list | tuple):
            value = [self._convert(each, (*path, index)) for index, each in enumerate(data)]
        else:
            value = self._convert_scalar(data, path)
            self._characters += len(value.text)
        if self._values > MAX_VALUES or self._characters > MAX_BYTES:
            raise error_at(self.name, None, TOO_LARGE)
        return value

    def _convert_scalar(self, data: object, path: KeyPath) -> Scalar:
        if isinstance(data, Scalar):
            return data
        if isinstance(data, datetime.date | datetime.time):
            data = data.isoformat()
        if isinstance(data, str):
            return Scalar(data, data)
        is_too_long = isinstance(data, int) and data.bit_length() > _MAX_INTEGER_BITS
        if isinstance(data, int | float | None) and not is_too_long:
            return Scalar(data, json.dumps(data))
        raise self.report([Problem(path, "this is not a JSON value. Write it as text.")])


def is_null(value: Value | None) -> bool:
    """Return whether the value is absent, blank or written as null."""
    return value is None or (isinstance(value, Scalar) and value.value is None)
