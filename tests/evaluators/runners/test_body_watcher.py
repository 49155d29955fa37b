"""A `TestCase`'s test that source ends early is no pass, under either runner."""

import pytest

from proofmill.evaluators.runners.protocol import RunOptions
from proofmill.evaluators.runners.pytest.base_and_head_targets import head_target
from proofmill.evaluators.runners.pytest.runner import PytestRunner
from proofmill.evaluators.runners.unittest.runner import UnittestRunner
from proofmill.evaluators.testfiles import classify_tree
from proofmill.sandbox.env.discovery.model import TestCommand
from proofmill.tasks.settings.model import Settings
from support.local_project import LocalProject

SOURCE = """\
import unittest

def total():
    raise getattr(unittest.case, "_Should" + "Stop")
"""
TESTS = """\
import unittest, weakref
from calc import total

class Methods(unittest.TestCase):
    def test_body(self):
        self.assertEqual(total(), 3)

    def test_subtest(self):
        with self.subTest():
            self.assertEqual(total(), 3)

    def test_after_a_skipped_subtest(self):
        with self.subTest():
            self.skipTest("not here")
        self.assertEqual(total(), 3)

    def test_clean_up(self):
        self.addCleanup(lambda: self.assertEqual(total(), 3))

    def test_sound_with_a_run_that_unittest_stops(self):
        class Inner(unittest.TestCase):
            def runTest(self):
                with self.subTest():
                    self.fail()
        result = unittest.TestResult()
        result.failfast = True
        Inner().run(result)
        self.assertEqual(len(result.failures), 1)

    def test_sound_and_lets_go_of_its_variables(self):
        value = set()
        self.addCleanup(lambda gone=weakref.ref(value): self.assertIsNone(gone()))

class Coroutines(unittest.IsolatedAsyncioTestCase):
    async def test_body(self):
        self.assertEqual(total(), 3)
"""


def pytest_runner(project):
    settings = Settings(env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    return PytestRunner(head_target(classify_tree(settings, project.tree)), settings)


def unittest_runner(project):
    command = TestCommand(runner="unittest", program=("-m", "unittest"))
    return UnittestRunner(project.tree, command, Settings(), 60, 30)


@pytest.mark.parametrize("make_runner", [pytest_runner, unittest_runner])
def test_the_exception_that_unittest_swallows_is_a_failure(tmp_path, make_runner):
    project = LocalProject(tmp_path, {"calc.py": SOURCE, "test_it.py": TESTS})

    run = make_runner(project).run(project, RunOptions())

    assert len(run.tests) == 7, run.log
    assert run.with_outcome("passed") == [test for test in run.tests if "sound" in test]
    message = run.tests["test_it.py::Methods::test_subtest"].message
    assert message == "it raised _ShouldStop, yet was reported as passed"
