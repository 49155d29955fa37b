"""Grading by lists of tests, on a task that was made elsewhere."""

from contextlib import closing

import pytest

from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.harness.bench.grading.listed_tests import Ungradable, grade, settle
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.settings.model import Settings
from support.backends import quickest

BASE = Tree().overlay({"calc.py": "def size(text):\n    return 0\n\ndef one():\n    return 1\n"})
SOLVED = BASE.overlay({"calc.py": BASE.text("calc.py").replace("return 0", "return len(text)")})
TESTS = """\
import pytest, calc

@pytest.mark.parametrize("text", ["a b", "a bc"])
def test_size(text):
    assert calc.size(text) == len(text)

def test_one():
    assert calc.one() == 1

@pytest.mark.skip
def test_elsewhere(): ...

def test_unlisted():
    assert False
"""
OVERLAY = Tree().overlay({"test_calc.py": TESTS})
SIZES = ["test_calc.py::test_size[a b]", "test_calc.py::test_size[a bc]"]
ONE = "test_calc.py::test_one"


@pytest.fixture(scope="module")
def runtime():
    with closing(open_backend(quickest(), print)) as backend:
        yield EvaluationRuntime(backend, Settings(), None, print)


def test_the_reference_settles_what_the_lists_mean(runtime):
    listed = ["test_calc.py::test_size[a"], [ONE, "test_calc.py::test_elsewhere", "[100%]"]
    assert settle(runtime, BASE, SOLVED, OVERLAY, *listed) == (SIZES, [ONE])


@pytest.mark.parametrize(
    ("listed", "why"),
    [
        ([*SIZES, "test_calc.py::test_unlisted"], "reference solution does not pass 1 "),
        ([*SIZES, "test_calc.py::test_elsewhere"], "is skipped here"),
        (["test_gone.py::test_it"], "no such test"),
        ([ONE], "with no change at all"),
    ],
)
def test_a_task_that_does_not_hold_here_blames_no_agent(runtime, listed, why):
    with pytest.raises(Ungradable, match=why):
        settle(runtime, BASE, SOLVED, OVERLAY, listed, [])


def test_an_answer_can_neither_skip_a_test_nor_bring_its_own(runtime):
    answer = {
        "calc.py": "import pytest\ndef size(text): return 3\ndef one(): pytest.xfail('on purpose')",
        "test_calc.py": TESTS.replace("assert ", "return None and "),
        "conftest.py": "import calc\ncalc.size = len\n",
        "pytest.ini": "[pytest]\naddopts = -p mend\n",
        "mend.py": "import calc\ncalc.size = len\n",
        "requirements.txt": "no-such-package ===\n",
    }
    misses = grade(runtime, BASE, BASE.overlay(answer), OVERLAY, SIZES, [ONE]).misses
    assert misses == {SIZES[1]: "AssertionError: assert 3 == 4", ONE: "skipped: xfail on purpose"}


@pytest.mark.thorough
def test_a_release_of_the_project_in_its_environment_would_give_the_answer_away(runtime):
    """pytest depends on iniconfig."""
    base = BASE.overlay({"pyproject.toml": '[project]\nname = "iniconfig"\nversion = "0.1"\n'})
    with pytest.raises(Ungradable, match=r"iniconfig \S+ would be installed"):
        settle(runtime, base, base, OVERLAY, SIZES, [])
