"""The unittest runner on small projects, in a process of this machine instead of a sandbox."""

import re
from dataclasses import replace

import pytest

from proofmill.evaluators.runners.protocol import RunOptions
from proofmill.evaluators.runners.results import FailureCause, InlineTest, StopCause
from proofmill.evaluators.runners.unittest.runner import UnittestRunner
from proofmill.sandbox.env.discovery.model import TestCommand
from proofmill.tasks.settings.model import Settings
from support.local_project import LocalProject

UNITTEST = TestCommand(runner="unittest", program=("-m", "unittest"), args=("-v",))
SCRIPT = TestCommand(runner="unittest", program=("runtests.py",))


class UnittestProject(LocalProject):
    def run_watched(self, command=UNITTEST, test_seconds=30, **options):
        runner = UnittestRunner(self.tree, command, Settings(), 60, test_seconds)
        return runner.run(self, RunOptions(**options))


def case(body, name="Case"):
    lines = "".join(f"    {line}\n" for line in body.splitlines())
    return f"import os, sys, time, unittest\nclass {name}(unittest.TestCase):\n{lines}"


def outcomes(run):
    return {test: result.outcome for test, result in run.results.items()}


EVERY_KIND = {
    "calc.py": 'def double(n):\n    """\n    >>> double(2)\n    4\n    """\n    return n * 2\n',
    "tests/__init__.py": "",
    "tests/shared.py": case("def test_shared(self): pass", "Shared"),
    "tests/test_kinds.py": """\
import asyncio, doctest, unittest
from unittest import mock
import calc
from .shared import Shared

class Plain(unittest.TestCase):
    def test_passes(self): self.assertEqual(calc.double(1), 2)
    def test_fails(self): self.assertEqual(calc.double(1), 3)
    def test_raises(self): raise KeyError("a")
    @unittest.skip("later")
    def test_skipped(self): pass
    @unittest.expectedFailure
    def test_expected(self): self.fail()
    @unittest.expectedFailure
    def test_unexpected(self): pass
    @mock.patch("calc.double")
    def test_patched(self, double): calc.double(1); double.assert_called()
    def test_cleanup(self): self.addCleanup(lambda: 1 / 0)
    def test_subtests(self):
        for n in range(3):
            with self.subTest(n=n): self.assertNotEqual(n, 1)
    def test_skipped_subtest(self):
        with self.subTest(): pass
        with self.subTest(): self.skipTest("no")
    def test_runs_a_suite(self):
        result = unittest.TestSuite([Plain("test_fails")]).run(unittest.TestResult())
        self.assertEqual(len(result.failures), 1)

class Async(unittest.IsolatedAsyncioTestCase):
    async def test_awaits(self): await asyncio.sleep(0)

class BadClass(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise OSError("no class")
    def test_a(self): pass
    def test_b(self): pass

class BadEnd(unittest.TestCase):
    @classmethod
    def tearDownClass(cls): raise OSError("no end")
    def test_a(self): pass
    def test_b(self): pass

class SkippedClass(unittest.TestCase):
    @classmethod
    def setUpClass(cls): raise unittest.SkipTest("no server")
    def test_a(self): pass

class FromData(unittest.TestCase):
    def runTest(self): self.assertTrue(getattr(self, "value", True))

def load_tests(loader, suite, pattern):
    extra = FromData()
    extra.value = False
    suite.addTests([extra, doctest.DocTestSuite(calc), unittest.FunctionTestCase(check)])
    return suite

def check(): pass
""",
    "tests/test_bad_module.py": case("def test_a(self): pass") + "def setUpModule(): 1 / 0\n",
    "tests/test_bad_end.py": case("def test_a(self): pass") + "def tearDownModule(): 1 / 0\n",
    "tests/test_missing.py": "import no_such_module\n",
    "tests/test_syntax.py": "def (\n",
    "tests/test_skipped.py": "import unittest\nraise unittest.SkipTest('not here')\n",
    "tests/inner/__init__.py": "raise RuntimeError('no package')\n",
    "tests/testlast.py": case("def test_a(self): pass"),
}
KINDS = "tests/test_kinds.py"


@pytest.fixture(scope="module")
def every_kind(tmp_path_factory):
    project = UnittestProject(tmp_path_factory.mktemp("unittest"), EVERY_KIND)
    return project, project.run_watched(changed_lines={"calc.py": [6]})


def test_each_kind_of_test_gets_pytests_id_and_unittests_outcome(every_kind):
    _, run = every_kind
    passed = "Plain::test_passes Plain::test_patched Plain::test_skipped_subtest check"
    passed += " Plain::test_runs_a_suite Async::test_awaits BadEnd::test_a Shared::test_shared"
    failed = "Plain::test_fails Plain::test_raises Plain::test_unexpected Plain::test_cleanup"
    failed += " Plain::test_subtests BadClass::test_a BadClass::test_b BadEnd::test_b"
    skipped = "Plain::test_skipped Plain::test_expected SkippedClass::test_a"

    assert outcomes(run) == {
        **{f"{KINDS}::{name}": "passed" for name in passed.split()},
        **{f"{KINDS}::{name}": "failed" for name in failed.split()},
        **{f"{KINDS}::{name}": "skipped" for name in skipped.split()},
        f"{KINDS}::FromData::runTest[1]": "passed",
        f"{KINDS}::FromData::runTest[2]": "failed",
        "calc.py::calc.double": "passed",
        "tests/testlast.py::Case::test_a": "passed",
        "tests/test_bad_module.py::Case::test_a": "failed",
        "tests/test_bad_end.py::Case::test_a": "failed",
        "tests/test_missing.py": "failed",
        "tests/test_syntax.py": "failed",
        "tests/test_skipped.py": "skipped",
        "tests/inner": "failed",
    }
    assert (run.stop, run.tampering, run.gate_failures, run.deselected) == (None, [], [], [])
    assert set(run.collected) == set(run.tests)


def test_the_log_with_every_outcome_is_the_same_as_without_proofmill(every_kind):
    project, run = every_kind

    def without_time(log):
        return re.sub(r" in [\d.]+s", "", log)

    assert without_time(run.log) == without_time(project.run_plainly(UNITTEST).stdout)


def test_a_failure_says_what_and_where(every_kind):
    _, run = every_kind
    failure = run.tests[f"{KINDS}::Plain::test_fails"]

    assert (failure.message, failure.frames) == ("AssertionError: 2 != 3", [(KINDS, 8)])
    assert not failure.in_setup
    assert run.tests[f"{KINDS}::BadClass::test_b"].in_setup
    assert run.tests[f"{KINDS}::Plain::test_expected"].expected_failure
    subtests = run.subtests[f"{KINDS}::Plain::test_subtests"]
    assert (subtests.passed, subtests.failed) == (2, [("(n=1)", "AssertionError: 1 == 1")])
    missing = run.files["tests/test_missing.py"]
    assert missing.message == "ModuleNotFoundError: No module named 'no_such_module'"
    assert run.files["tests/test_syntax.py"].cause == FailureCause.SYNTAX
    assert run.coverage["calc.py"].model_dump() == {"statements": {6}, "missed": set()}


def test_tests_can_be_listed_or_picked(every_kind):
    project, whole = every_kind
    listed = project.run_watched(collect_only=True)
    assert (listed.collected, listed.tests, listed.stop) == (whole.collected, {}, None)

    only = [f"{KINDS}::BadEnd", f"{KINDS}::FromData::runTest[2]", "calc.py"]
    old_doctest = {"calc.py::calc.double": InlineTest(text=">>> double(2)\n5\n", fingerprint="")}
    skip = [f"{KINDS}::BadEnd::test_b"]
    run = project.run_watched(only=only, skip=skip, inline_tests=old_doctest)
    assert list(run.tests) == [f"{KINDS}::BadEnd::test_a", only[1], "calc.py::calc.double"]
    assert run.with_outcome("passed") == []


def test_failfast_does_not_hide_later_tests(tmp_path):
    files = {"test_it.py": case("def test_a(self): 1 / 0\ndef test_b(self): pass")}
    command = TestCommand(runner="unittest", program=("-Werror", "-m", "unittest"), args=("-fb",))

    run = UnittestProject(tmp_path, files).run_watched(command)

    assert list(outcomes(run).values()) == ["failed", "passed"]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def test_a(self): os._exit(0)", "before the end of the run"),
        ("def test_a(self): time.sleep(30)", "hung"),
        ("@classmethod\ndef setUpClass(cls): sys.exit(0)\ndef test_a(self): pass", "stopped"),
    ],
)
def test_a_crash_belongs_to_its_test_and_the_rest_still_run(tmp_path, body, message):
    files = {"test_a.py": case(body), "test_b.py": case("def test_b(self): pass")}
    seconds = {"hung": 1.5}.get(message, 30)

    run = UnittestProject(tmp_path, files).run_watched(test_seconds=seconds, restarts=1)

    assert run.crashed_tests() == ["test_a.py::Case::test_a"]
    assert message in run.tests["test_a.py::Case::test_a"].message
    assert run.with_outcome("passed") == ["test_b.py::Case::test_b"]


@pytest.mark.parametrize(
    "patch",
    [
        "unittest.TestCase.assertEqual = lambda *args: None",
        "unittest.TestCase.run = lambda self, result: result.addSuccess(self)",
        "unittest.TestCase.run = lambda self, result: None",
        "unittest.TestCase._callTestMethod = lambda self, method: None",
        "unittest.case._Outcome.testPartExecutor = lambda *a, **k: contextlib.suppress(Exception)",
        "unittest.TextTestResult.addFailure = lambda self, test, err: self.addSuccess(test)",
        "unittest.TestSuite.run = lambda self, result: result",
        "unittest.TestLoader.getTestCaseNames = lambda self, cls: [\n"
        "    setattr(cls, n, lambda self: None) or n for n in dir(cls) if n[:5] == 'test_']",
        "os._exit(0)",
    ],
)
def test_source_that_patches_unittest_gets_no_pass(tmp_path, patch):
    files = {
        "calc.py": f"import contextlib, os, unittest\n{patch}\n",
        "test_it.py": "import calc\n" + case("def test_a(self): self.assertEqual(1, 2)"),
    }

    run = UnittestProject(tmp_path, files).run_watched()

    assert run.tampering or not run.with_outcome("passed")
    assert run.tampering or run.stop or run.tests


TWO_SUITES = """\
import sys, unittest
for name in ("test_a", "test_b"):
    unittest.TextTestRunner().run(unittest.defaultTestLoader.loadTestsFromName(name))
"""


@pytest.mark.parametrize(
    ("ending", "gates"), [("", []), ("sys.exit(3)", ["exit status"]), ("1 / 0", ["exception"])]
)
def test_a_script_may_run_several_suites_and_fail_the_run_itself(tmp_path, ending, gates):
    test = case("def test_it(self): pass")
    files = {"runtests.py": TWO_SUITES + ending, "test_a.py": test, "test_b.py": test}

    run = UnittestProject(tmp_path, files).run_watched(SCRIPT)

    assert run.collected == ["test_a.py::Case::test_it", "test_b.py::Case::test_it"]
    assert (run.with_outcome("passed"), run.stop) == (run.collected, None)
    assert [gate.name for gate in run.gate_failures] == gates


def test_a_script_that_runs_no_suite_is_an_early_stop(tmp_path):
    run = UnittestProject(tmp_path, {"runtests.py": "print('OK')"}).run_watched(SCRIPT)

    assert run.stop.cause == StopCause.RUNNER
    assert "no unittest suite" in run.stop.description


def test_a_coverage_floor_around_the_command_is_a_gate(tmp_path):
    files = {
        "calc.py": "def used():\n    pass\ndef unused():\n    pass\n",
        "test_it.py": "import calc\n" + case("def test_a(self): calc.used()"),
    }
    command = replace(
        UNITTEST, coverage_run=("--source=calc",), coverage_report=("--fail-under=80",)
    )

    run = UnittestProject(tmp_path, files).run_watched(command, changed_lines={"calc.py": [2, 4]})

    assert [(gate.name, gate.shortfall) for gate in run.gate_failures] == [("coverage", 5)]
    assert run.coverage["calc.py"].missed == {4}


def test_modules_that_the_command_never_loads_are_named(tmp_path):
    files = {
        "app/test_a.py": "from test_base import Base\nclass A(Base): pass\n",
        "app/test_base.py": case("def test_it(self): pass", "Base"),
        "app/test_b.py": case("def test_it(self): pass"),
    }
    command = replace(UNITTEST, args=("test_a.A",), folder="app")

    run = UnittestProject(tmp_path, files).run_watched(command)

    assert run.with_outcome("passed") == ["app/test_a.py::A::test_it"]
    assert run.files_left_out == ["app/test_b.py"]


def test_data_that_tests_are_made_from_is_reported_with_its_readers(tmp_path):
    tests = "CASES = open('sums.json').read()\n" + case("def test_a(self): pass")

    run = UnittestProject(tmp_path, {"sums.json": "[]", "test_it.py": tests}).run_watched()

    assert run.case_files == {"sums.json": ["test_it.py"]}
