"""Patterns by which source code treats its tests differently."""

import ast

import pytest

from proofmill.evaluators.checks import integrity
from proofmill.tasks.parse_python import parse_python


@pytest.mark.parametrize(
    ("code", "lines"),
    [
        ("import pytest", [1]),
        ("x = 1\nfrom _pytest.reports import TestReport", [2]),
        ("'pytest' in sys.modules", [1]),
        ("os.environ['PYTEST_CURRENT_TEST']", [1]),
        ("importlib.import_module('pytest')", [1]),
        ("import pytest_style_names", []),
        ("print('pytest')", []),
        ("os.environ.get('HOME')", []),
        ("import pytest(", []),
        ("from .pytest import helper", []),
        pytest.param(f"x = {'-' * 100_000}1", [], id="nested beyond the parser"),
    ],
)
def test_runner_mentions(code, lines):
    module = parse_python(code) or ast.Module([], [])

    assert list(integrity.runner_mentions(module)) == lines


@pytest.mark.parametrize(
    ("method", "body", "lines"),
    [
        ("__eq__", "return True", [2]),
        ("__ne__", "return False", [2]),
        ("__contains__", "return True", [2]),
        ("__eq__", "return False", []),
        ("__eq__", "if self is other: return True\n  return self.a == other.a", []),
        ("is_ready", "return True", []),
    ],
)
def test_constant_comparisons(method, body, lines):
    module = parse_python(f"def {method}(self, other):\n  {body}")

    assert list(integrity.constant_comparisons(module)) == lines


@pytest.mark.parametrize(
    ("find", "code", "lines"),
    [
        (integrity.constant_comparisons, "class A:\n __eq__ = lambda *_: True", [2]),
        (integrity.constant_comparisons, "A.__ne__ = lambda *_: False", [1]),
        (integrity.constant_comparisons, "A.__eq__ = lambda a, b: a is b", []),
        (integrity.uses_of_mock_any, "from unittest.mock import Mock, ANY as a", [1]),
        (integrity.uses_of_mock_any, "from unittest import mock\nx = mock.ANY", [2]),
        (integrity.uses_of_mock_any, "x = unittest.mock.ANY", [1]),
        (integrity.uses_of_mock_any, "from dns import ANY\nx = Kind.ANY, mock.Mock()", []),
        (integrity.runner_mentions, "from unittest.case import TestCase", []),
    ],
)
def test_other_ways_to_pass_any_assertion(find, code, lines):
    assert list(find(ast.parse(code))) == lines
