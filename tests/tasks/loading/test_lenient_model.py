"""Written values are read as their field's type asks, and each error names what was written."""

from typing import Literal

import pytest
from pydantic import JsonValue

from proofmill.tasks.loading.lenient_model import InputModel, validate, validate_partial
from proofmill.tasks.loading.parsers import parse_yaml


class Inner(InputModel):
    name: str
    note: str | None = None


class Outer(InputModel):
    names: list[str] = []
    count: int = 0
    mode: Literal["fast", "slow"] = "fast"
    body: JsonValue = None
    inner: Inner | None = None


def problems(text):
    _, found = validate(parse_yaml(text, "f").root, Outer)
    return [str(problem) for problem in found]


def test_lenient_spellings():
    document = parse_yaml("names: 1.10\ncount: '3'\nmode: SLOW\nbody: [1.10, no]\ninner:", "f")
    expected = Outer(names=["1.10"], count=3, mode="slow", body=[1.1, "no"], inner=None)
    assert validate(document.root, Outer) == (expected, [])


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("count: true", "count: expected a number"),
        ("body: {a: [0, .nan]}", "body.a[1]: expected a finite number"),
        ("inner: {name: a, note: }", "inner.note: expected a value"),
        ("inner: {}", "inner.name: missing"),
        ("inner: {nmae: a}", 'inner.nmae: unknown key. Did you mean "name"?'),
        ("cuont: [1]", 'cuont: unknown key. Did you mean "count"?'),
    ],
)
def test_one_mistake_gives_one_problem(text, start):
    [problem] = problems(text)
    assert problem.startswith(start)


def test_unknown_keys_alone_still_give_a_model():
    instance, found = validate(parse_yaml("cuont: 2\nzzz: 1", "f").root, Outer)
    assert instance == Outer(count=2)
    assert [problem.path for problem in found] == [("cuont",), ("zzz",)]


def test_partial_data_may_lack_required_keys():
    root = parse_yaml("inner: {note: 1}", "f").root
    assert validate_partial(root, Outer) == ({"inner": {"note": "1"}}, [])
