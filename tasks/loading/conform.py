"""Reads a document as a model: the schema decides what each written value means."""

import json
import math
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

from pydantic import JsonValue, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from proofmill.tasks.errors import KeyPath, Problem, closest_match, quote, suggest
from proofmill.tasks.loading.document import Node, report
from proofmill.tasks.loading.input_model import InputModel
from proofmill.tasks.plan.steps import STEP_TAGS, ActionStep, RequestStep

Model = TypeVar("Model", bound=InputModel)

_REPORTED = object()
"""Stands in for a value whose problem is already listed, so that it is not listed twice."""
_HASH_HINT = "Put quotes around text that is empty, is null or starts with #."


def conform(root: Node, model: type[Model], source: str) -> Model:
    """For a model with no rules beyond its shape. `source` names the document in messages."""
    reading = Reading()
    read = reading.validate(reading.data(root, model), model)
    if read is None or reading.problems:
        raise report(reading.problems, root, source)
    return read


class Reading:
    """Collects every problem with a document's shape, instead of stopping at the first."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []

    def data(self, root: Node, model: type[InputModel]) -> Any:
        """Plain values for `validate`."""
        version = root.child("version")
        if version and version.text.isdecimal() and version.text.lstrip("0") not in ("", "1"):
            # Keys of a later format would only bury this under spelling hints.
            message = f"this proofmill reads version 1, not {quote(version.text)}. Upgrade it."
            return self._refuse(("version",), message)
        return self._value(root, model, ())

    def validate(self, data: object, model: type[Model], *, partial: bool = False) -> Model | None:
        try:
            return model.model_validate(data)
        except ValidationError as error:
            for detail in error.errors():
                place = tuple(part for part in detail["loc"] if part not in STEP_TAGS)
                excused = detail["type"] == "missing" and partial
                if detail["input"] is not _REPORTED and not excused:
                    self._refuse(place, _explain(detail))
            return None

    def _refuse(self, place: KeyPath, message: str) -> object:
        self.problems.append(Problem(place, message))
        return _REPORTED

    def _expected(self, what: str, node: Node, place: KeyPath, fix: str = "") -> object:
        return self._refuse(place, f"expected {what}, found {_describe(node)}. {fix}".strip())

    def _value(self, node: Node, wanted: Any, place: KeyPath) -> object:
        if wanted is JsonValue:
            return self._json(node, place)
        origin, arguments = get_origin(wanted), get_args(wanted)
        if origin is Annotated:
            return self._value(node, arguments[0], place)
        if origin in (Union, UnionType):
            return self._union(node, arguments, place)
        if origin is list:
            return self._list(node, arguments[0], place)
        if origin is dict:
            return self._mapping(node, arguments[1], place)
        if origin is Literal:
            return self._choice(node, arguments, place)
        if isinstance(wanted, type) and issubclass(wanted, InputModel):
            return self._model(node, wanted, place)
        return self._text(node, place) if wanted is str else self._scalar(node, wanted, place)

    def _union(self, node: Node, members: tuple[Any, ...], place: KeyPath) -> object:
        if node.value is None and NoneType in members:
            # `has_text: #1` is a blank and a comment, and would silently check less.
            if not node.text and len(place) > 1:
                return self._expected("a value", node, place, _HASH_HINT)
            return None
        options = [member for member in members if member is not NoneType]
        if len(options) == 1:
            return self._value(node, options[0], place)
        if any(RequestStep in (option, *get_args(option)) for option in options):
            return self._step(node, place)
        return self._json(node, place)

    def _step(self, node: Node, place: KeyPath) -> object:
        if node.value == "reload":
            return {"reload": True}
        if not isinstance(node.value, dict):
            return self._expected("a step", node, place, "Write `request: GET /` or `goto: /`.")
        if list(node.value) == ["reload"] and node.value["reload"].value in (None, {}):
            return {"reload": True}
        known = [*_fields(ActionStep), *_fields(RequestStep)]
        meant = {key if key in known else closest_match(key, known) for key in node.value}
        is_request = "request" in node.value or (
            not meant.isdisjoint(_fields(RequestStep)) and meant.isdisjoint(_fields(ActionStep))
        )
        if is_request and "request" not in meant:
            return self._refuse(place, "no `request` in this step. Add one, as in `GET /`.")
        return self._model(node, RequestStep if is_request else ActionStep, place)

    def _model(self, node: Node, model: type[InputModel], place: KeyPath) -> object:
        fields = _fields(model)
        if not isinstance(node.value, dict):
            return self._expected("a mapping", node, place, f"Its keys: {', '.join(fields)}.")
        data = {}
        for key, child in node.value.items():
            here = (*place, key)
            if key in fields:
                field = fields[key]
                left_out = child.value is None and isinstance(
                    field.default, list | dict | InputModel
                )
                if not left_out:
                    data[key] = self._value(child, field.annotation, here)
            elif further := model.further_entry(key, _keys(child)):
                data[key] = (
                    self._refuse(here, further)
                    if isinstance(further, str)
                    else self._model(child, further, here)
                )
            else:
                self._refuse(here, f"unknown key. {suggest(key, fields)}")
                # Read on as if it were spelt rightly, so that one slip makes one message.
                if (meant := closest_match(key, fields)) and meant not in node.value:
                    data[meant] = Reading()._value(child, fields[meant].annotation, here)
        return data

    def _list(self, node: Node, member: Any, place: KeyPath) -> object:
        if isinstance(node.value, list):
            return [self._value(each, member, (*place, n)) for n, each in enumerate(node.value)]
        is_text = (get_args(member)[0] if get_origin(member) is Annotated else member) is str
        if is_text and not isinstance(node.value, dict):
            return [self._text(node, place)]
        return self._expected("a list", node, place, "Write [...], or start each entry with `- `.")

    def _mapping(self, node: Node, member: Any, place: KeyPath) -> object:
        if not isinstance(node.value, dict):
            return self._expected("a mapping", node, place, "Give each entry a key and a value.")
        if any(self._text(Node(key, key), place) is _REPORTED for key in node.value):
            return _REPORTED
        return {key: self._value(each, member, (*place, key)) for key, each in node.value.items()}

    def _choice(self, node: Node, options: tuple[Any, ...], place: KeyPath) -> object:
        spelt = {each if isinstance(each, str) else json.dumps(each): each for each in options}
        written = node.text.lower().removesuffix(".0")
        if written in spelt:
            return spelt[written]
        return self._refuse(place, f"cannot be {_describe(node)}. {suggest(node.text, spelt)}")

    def _text(self, node: Node, place: KeyPath) -> object:
        if node.value is None:
            return self._expected("text", node, place, _HASH_HINT)
        if isinstance(node.value, dict | list):
            return self._expected("text", node, place, "Write one value, with quotes around it.")
        try:
            node.text.encode()
        except UnicodeEncodeError:
            return self._refuse(place, "holds half of a surrogate pair. Complete or remove it.")
        return node.text

    def _scalar(self, node: Node, wanted: Any, place: KeyPath) -> object:
        # pydantic would take `true` for the number 1.
        misplaced = isinstance(node.value, bool) and wanted is not bool
        if misplaced or node.value is None or isinstance(node.value, dict | list):
            return self._expected("true or false" if wanted is bool else "a number", node, place)
        return self._json(node, place)

    def _json(self, node: Node, place: KeyPath) -> object:
        before = len(self.problems)
        value: object = node.value
        if isinstance(node.value, list):
            value = self._list(node, JsonValue, place)
        elif isinstance(node.value, dict):
            value = self._mapping(node, JsonValue, place)
        elif isinstance(node.value, str):
            value = self._text(node, place)
        elif isinstance(node.value, float) and not math.isfinite(node.value):
            self._expected("a finite number", node, place, "If it is text, put quotes around it.")
        return value if len(self.problems) == before else _REPORTED


def _fields(model: type[InputModel]) -> dict[str, FieldInfo]:
    return {field.alias or name: field for name, field in model.model_fields.items()}


def _keys(node: Node) -> list[str]:
    return list(node.value) if isinstance(node.value, dict) else []


def _describe(node: Node) -> str:
    if isinstance(node.value, dict | list):
        return "a mapping" if isinstance(node.value, dict) else "a list"
    return "nothing" if node.value is None else quote(node.text)


def _explain(detail: ErrorDetails) -> str:
    if detail["type"] == "missing":
        return f"missing. Add it{' as `version: 1`' if detail['loc'] == ('version',) else ''}."
    rule = detail["msg"].removeprefix("Value error, ").removeprefix("Input ").partition(", unable")
    return f"{rule[0]}, not {quote(str(detail['input']))}."
