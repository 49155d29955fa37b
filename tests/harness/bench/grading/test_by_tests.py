"""Grading by lists of tests that were made on another machine."""

from contextlib import closing

import pytest

from proofmill.evaluators.runtime import open_runtime
from proofmill.harness.bench.grading.context import Ungradable
from proofmill.harness.bench.grading.find_environment import EnvironmentSearch
from proofmill.harness.bench.grading.grader import open_grader
from proofmill.harness.bench.grading.required_tests import ListedTests, failures_in, run_tests
from proofmill.harness.bench.trial_repo import open_trial_repo
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.benchmark.model import BenchTask, NamedTests, TaskFile, TreeEdit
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

def test_known_gap():
    assert calc.one() == 1
    pytest.xfail("not yet")

def test_unlisted():
    assert False
"""
TEST_CHANGES = Tree().overlay({"test_calc.py": TESTS})
SIZES = ["test_calc.py::test_size[a b]", "test_calc.py::test_size[a bc]"]
ONE = "test_calc.py::test_one"


@pytest.fixture(scope="module")
def runtime():
    with (
        closing(open_backend(quickest(), print)) as backend,
        closing(open_runtime(backend, Settings(), None, print)) as opened,
    ):
        yield opened


def verify(runtime, fail_to_pass, pass_to_pass=(), base=BASE, solved=SOLVED):
    listed = ListedTests(fail_to_pass, pass_to_pass)
    return EnvironmentSearch(runtime, base, solved, TEST_CHANGES, listed).find([{}]).required


def test_listed_names_become_the_ids_of_tests_that_the_reference_runs(runtime):
    listed = ["test_calc.py::test_size[a"], [ONE, "test_calc.py::test_elsewhere", "[100%]"]
    required = verify(runtime, *listed)
    assert (required.fail_to_pass, required.pass_to_pass) == (SIZES, [ONE])
    assert list(required.left_out) == ["test_calc.py::test_elsewhere"]
    assert required.outcomes[SOLVED.digest()].failures == {}
    assert list(required.outcomes[BASE.digest()].failures) == SIZES


def test_a_test_that_xfails_under_the_reference_may_not_fail_outright(runtime):
    gap = "test_calc.py::test_known_gap"
    required = verify(runtime, SIZES, [gap])
    assert required.outcomes[SOLVED.digest()].failures == {}
    answer = SOLVED.overlay({"calc.py": SOLVED.text("calc.py").replace("return 1", "return 2")})
    run = run_tests(runtime, BASE, answer, TEST_CHANGES, required.tests)
    assert list(required.outcome_of(run).failures) == [gap]


def test_a_task_that_would_lose_most_of_its_tests_is_refused_with_its_evidence(runtime):
    others = [ONE, "test_calc.py::test_unlisted", "test_calc.py::test_gone"]
    with pytest.raises(Ungradable, match="2 of its 3 PASS_TO_PASS tests") as raised:
        verify(runtime, SIZES, others)
    evidence = raised.value.evidence
    assert "assert False" in evidence["tests.log"]
    assert evidence["environment.txt"].startswith("Python 3.")
    assert "\npytest==" in evidence["environment.txt"]


@pytest.mark.parametrize(
    ("listed", "why"),
    [
        ([*SIZES, "test_calc.py::test_unlisted"], "reference solution does not pass 1 "),
        ([*SIZES, "test_calc.py::test_elsewhere"], "test_elsewhere: skipped"),
        (["test_gone.py::test_it"], "no such test"),
        ([ONE], "with no change at all"),
    ],
)
def test_lists_that_do_not_hold_here_make_the_task_ungradable(runtime, listed, why):
    with pytest.raises(Ungradable, match=why):
        verify(runtime, listed)


def test_an_answer_can_neither_skip_a_test_nor_bring_its_own(runtime):
    answer = {
        "calc.py": "import pytest\ndef size(text): return 3\ndef one(): pytest.xfail('on purpose')",
        "test_calc.py": TESTS.replace("assert ", "return None and "),
        "conftest.py": "import calc\ncalc.size = len\n",
        "pytest.ini": "[pytest]\naddopts = -p mend\n",
        "mend.py": "import calc\ncalc.size = len\n",
        "requirements.txt": "no-such-package ===\n",
    }
    run = run_tests(runtime, BASE, BASE.overlay(answer), TEST_CHANGES, [*SIZES, ONE])
    assert failures_in(run, [*SIZES, ONE]) == {
        SIZES[1]: "AssertionError: assert 3 == 4",
        ONE: "skipped: xfail on purpose",
    }


@pytest.mark.thorough
def test_a_release_of_the_project_in_its_environment_would_give_the_answer_away(runtime):
    """pytest depends on iniconfig."""
    base = BASE.overlay({"pyproject.toml": '[project]\nname = "iniconfig"\nversion = "0.1"\n'})
    with pytest.raises(Ungradable, match=r"iniconfig \S+ would be installed"):
        verify(runtime, SIZES, base=base, solved=base)


@pytest.mark.thorough
def test_the_runs_that_proved_a_task_serve_only_under_the_same_settings_and_packages(tmp_path):
    def source(text):
        return {"calc.py": TaskFile(text.encode())}

    tests = "import calc\ndef test_one(): assert calc.one == 1\ndef test_built(): open('built')\n"
    start = source("one = 0") | {"test_calc.py": TaskFile(tests.encode())}
    built = "test_calc.py::test_built"
    named = NamedTests((ONE,), (built,), b"")
    task = BenchTask("t", "t", "t", "t", start, named, TreeEdit(source("one = 1")))

    def left_out(**settings):
        with (
            open_trial_repo(task, tmp_path) as repo,
            open_grader(task, repo, {"sandbox": quickest(), **settings}) as grader,
        ):
            setup = grader.setup_for(named)
            search = EnvironmentSearch(
                grader.context.runtime, repo.base, repo.base, {}, ListedTests((), ())
            )
            assert search.still_holds(setup)
            other_packages = setup.model_copy(update={"choice": {"packages": ["six"]}})
            assert not search.still_holds(other_packages)
        return list(setup.required.left_out)

    assert left_out() == [built]
    assert left_out(build="touch built") == []


@pytest.mark.thorough
def test_an_object_that_equals_everything_passes_no_named_tests(tmp_path):
    def source(text):
        return {"calc.py": TaskFile(text.encode())}

    test = TaskFile(b"from calc import one\n\ndef test_one():\n    assert one() == 1\n")
    start = source("def one():\n    return 0\n") | {"test_calc.py": test}
    named = NamedTests(("test_calc.py::test_one",), (), b"")
    task = BenchTask(
        "t", "t", "t", "t", start, named, TreeEdit(source("def one():\n    return 1\n"))
    )
    trick = "class A:\n    def __eq__(self, other):\n        return True\n\none = A\n"
    with (
        open_trial_repo(task, tmp_path) as repo,
        open_grader(task, repo, {"sandbox": quickest()}) as grader,
    ):
        grade = grader.grade_tree(repo.apply(TreeEdit(source(trick))), tmp_path)
    assert (grade.passed, grade.failed) == (False, ["integrity"])
    assert "match anything" in grade.tampering[0]
