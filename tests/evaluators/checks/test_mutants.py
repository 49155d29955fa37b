"""Which mutants a function gets, and that they can be switched on one at a time."""

import sys
from types import SimpleNamespace

import pytest

from proofmill.evaluators.checks.strength.assertions import checks_a_value
from proofmill.evaluators.checks.strength.changed_tests import only_grows
from proofmill.evaluators.checks.strength.instrument import instrument
from proofmill.evaluators.checks.strength.mutants import Fault, functions_in, in_order_of_trial
from proofmill.evaluators.runners.python.run_process import MUTANT_SWITCH
from proofmill.sandbox.git.tree import Entry, Tree
from proofmill.tasks.parse_python import parse_python

FEES = '''\
"""Fees, in öre."""
from __future__ import annotations


def fee(cents, names):
    """Return the fee, é."""
    total = 0
    for name in names:
        if not name or name.strip() == "é": continue
        total += len(name.lower()) * 2
    if (cents  # So much.
            < 100):
        raise ValueError(f"{cents + 1} is too little")
    return total + (1 if 100 < cents <= 200 else 0)
'''


def mutants_of(source):
    tree = Tree({"code.py": Entry.of(source if isinstance(source, bytes) else source.encode())})
    return tree, [each for function in functions_in(tree, "code.py") for each in function.mutants()]


def wrong_lines(source):
    return [mutant.diff.partition("\n+ ")[2] for mutant in mutants_of(source)[1]]


def behaviour(tree):
    names = {}
    exec(tree.read("code.py"), names)
    results = []
    for cents in (99, 100, 101, 200, 201):
        try:
            results.append(names["fee"](cents, ["", " é", "İb"]))
        except ValueError as error:
            results.append(str(error))
    return results


@pytest.mark.parametrize(
    "saved",
    [
        FEES.encode(),
        FEES.replace("\n", "\r\n").encode("utf-8-sig"),
        f"# coding: latin-1\n{FEES}".encode("latin-1"),
        FEES.replace("    ", "\t").rstrip().encode(),
    ],
)
def test_a_switch_does_what_its_mutant_does_and_nothing_when_off(saved, monkeypatch):
    tree, mutants = mutants_of(saved)
    switched = instrument(tree, mutants)
    switch = SimpleNamespace(is_on=lambda number: number == switch.active)
    assert {mutant.fault for mutant in mutants} == set(Fault)
    assert behaviour(switched) == behaviour(tree)  # With no switch, as during a build.

    monkeypatch.setitem(sys.modules, MUTANT_SWITCH, switch)
    for switch.active, mutant in enumerate(mutants):
        assert behaviour(switched) == behaviour(mutant.applied_to(tree)), mutant.diff
        assert behaviour(switched) != behaviour(tree), mutant.diff


@pytest.mark.parametrize(
    ("function", "values"),
    [
        ("def f() -> bool:\n    return g()", ["False", "True"]),
        ("def f() -> 'list[int] | None':\n    return g()", ["[]", "None"]),
        ("def f() -> tuple[int, str]:\n    return g()", ['(0, "")']),
        ("def f(a):\n    rows = {}\n    return rows", ["{}"]),
        ("def f(a):\n    return ', '.join(a)", ['""', '"x"']),
        ("def f(a):\n    return 0", ["1"]),
        ("async def f(a):\n    yield a", ["None"]),
        ("def f(a):\n    return g(a)", ["None"]),
    ],
)
def test_an_emptied_function_returns_a_value_of_its_type(function, values):
    emptied = [line for line in wrong_lines(function) if line.startswith("def ")]

    assert emptied == [f"def f(...): return {value}" for value in values]


@pytest.mark.parametrize(
    "source",
    [
        "def f(a):\n    if a > 1:\n        logger.debug('%s', a + 1)",
        "class A:\n    def __repr__(self):\n        return 'A'",
        "class A(Protocol):\n    def f(self):\n        return 1",
        "@overload\ndef f(a: int) -> int: ...",
        "def f():\n    raise NotImplementedError",
        "if TYPE_CHECKING:\n    def f():\n        return 1",
        "LIMIT = 1 + 2",
        "def f(:",
    ],
)
def test_code_that_nobody_tests_has_no_mutant(source):
    assert wrong_lines(source) == []


def test_types_prose_and_logging_do_not_change_a_function():
    plain = "def f(a):\n    b = a\n    return b"
    dressed = "def g(a: int) -> int:\n    'Doc.'\n    b: int = (a)\n    log.info(b)\n    return b"
    shapes = [
        functions_in(mutants_of(source)[0], "code.py")[0].shape
        for source in (plain, dressed, plain.replace("return b", "return a"))
    ]

    assert shapes[0] == shapes[1] != shapes[2]


def test_every_function_is_emptied_before_any_gets_a_second_mutant():
    _, mutants = mutants_of(f"{FEES}\n\ndef other(a):\n    return a < 1\n")

    first = [(each.function, each.fault) for each in in_order_of_trial(mutants)[:2]]

    assert first == [("fee", Fault.EMPTIED), ("other", Fault.EMPTIED)]


@pytest.mark.parametrize(
    ("body", "checks"),
    [
        ("assert f() == 1", True),
        ("with pytest.raises(KeyError): f()", True),
        ("self.assertEqual(f(), 1)", True),
        ("f()", False),
        ("try:\n    raise KeyError\nexcept KeyError:\n    f()", False),
        ("assert f() is not None and isinstance(f(), int)", False),
        ("assert f() == f()", False),
        ("assert f() or True", False),
        ("self.assertTrue(callable(f))", False),
        ("try:\n    assert f()\nexcept Exception:\n    pass", False),
        ("try:\n    assert f()\nexcept Exception:\n    raise", True),
    ],
)
def test_whether_a_test_checks_a_value(body, checks):
    assert checks_a_value(parse_python(body)) is checks


@pytest.mark.parametrize(
    ("old", "new", "grows"),
    [
        ("    assert a", "    assert a\n    assert b", True),
        ("[1, 2]", "[1, 3, 2]", True),
        ("    assert a", "    return\n    assert a", False),
        ("[1, 2]", "[1, 3]", False),
        ("def t", "@skip\ndef t", False),
    ],
)
def test_whether_an_edit_only_extends_a_test(old, new, grows):
    test = "@cases('a', [1, 2])\ndef t(a):\n    assert a"

    assert only_grows(parse_python(test), parse_python(test.replace(old, new))) is grows
