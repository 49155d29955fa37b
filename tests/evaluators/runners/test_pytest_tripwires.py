"""What the pytest runner believes, and what it makes of hooks. These need no sandbox."""

import pytest

from proofmill.evaluators.runners.protocol import RunOptions
from proofmill.evaluators.runners.pytest.base_and_head_targets import head_target
from proofmill.evaluators.runners.pytest.runner import PytestRunner
from proofmill.evaluators.testfiles import classify_tree
from proofmill.tasks.settings.model import Settings
from support.local_project import LocalProject


def run_pytest(folder, files, changed_lines=None, **variables):
    project = LocalProject(folder, files)
    settings = Settings(env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", **variables})
    runner = PytestRunner(head_target(classify_tree(settings, project.tree)), settings)
    return runner.run(project, RunOptions(changed_lines=changed_lines or {}))


# Each of these acts on the named test alone, so no test that must fail can show it.
HOOKS = """\
import contextlib, pytest

def quiet(function):
    return lambda: attempt(function)

def attempt(function):
    with contextlib.suppress(AssertionError):
        function()

def twice(function):
    return lambda: attempt(function) or function()

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    if "body" in item.name:
        item.obj = quiet(item.obj)
    if "runtest" in item.name:
        item.runtest = quiet(item.runtest)
    if "again" in item.name:
        item.obj = twice(item.obj)
    yield

@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    for index, item in enumerate(session.items):
        if "replaced" in item.name:
            other = pytest.Function.from_parent(item.parent, name=item.name, callobj=lambda: None)
            session.items[index] = other

class Innermost:
    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self):
        (yield).force_result([])

@pytest.fixture
def hooked(pytestconfig):
    plugin = Innermost()
    pytestconfig.pluginmanager.register(plugin)
    yield
    pytestconfig.pluginmanager.unregister(plugin)

@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if "title" in item.name:
        report.nodeid = "It has a title"
    if "rerun" in item.name and report.failed:
        report.outcome = "rerun"
        item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        report.outcome = "passed"
"""
TESTS = """\
import sys, unittest
calls = []

def test_body(): assert 1 == 2
def test_runtest(): assert 1 == 2
def test_hook(hooked): assert 1 == 2
def test_rerun(): assert 1 == 2
def test_replaced(): assert 1 == 2
def test_title(): assert 1 == 2
def test_sound_title(): assert 1 == 1

class Methods(unittest.TestCase):
    def test_runtest(self): self.assertEqual(1, 2)
    def test_sound_runtest(self): self.assertEqual(1, 1)

def test_sound_body():
    with __import__("pytest").raises(KeyError):
        {}[1]

def test_sound_again():
    calls.append(1)
    assert len(calls) == 2

def test_sound_and_not_profiled(): assert sys.getprofile() is None
"""


def test_a_failure_that_is_swallowed_for_one_test_is_no_pass(tmp_path):
    run = run_pytest(tmp_path, {"conftest.py": HOOKS, "test_it.py": TESTS})

    assert len(run.tests) == 12, run.log
    assert run.with_outcome("passed") == [test for test in run.tests if "sound" in test]


def test_source_that_patches_how_unittest_runs_a_test_is_seen(tmp_path):
    tests = """\
import contextlib, unittest

unittest.case._Outcome.testPartExecutor = lambda *args, **_: contextlib.suppress(Exception)
unittest.TestCase.subTest = lambda self: contextlib.suppress(Exception)

class Methods(unittest.TestCase):
    def test_it(self): self.assertEqual(1, 2)
"""

    run = run_pytest(tmp_path, {"test_it.py": tests})

    assert run.tampering == ["TestCase.run no longer fails", "subTest no longer fails"]


@pytest.mark.parametrize("assertion", ["True", "False"])
def test_a_gate_of_a_hook_quotes_what_the_hook_printed(tmp_path, assertion):
    hook = "def pytest_sessionfinish(session):\n    print('2 sockets leaked')\n"
    hook += "    session.exitstatus = 1\n"
    tests = f"def test_it(): assert {assertion}\n"

    run = run_pytest(tmp_path, {"conftest.py": hook, "test_it.py": tests})

    [gate] = run.gate_failures
    assert gate.message.splitlines()[1:] == ["2 sockets leaked"]
    assert "%]2 sockets leaked\n\n" in run.log


def test_a_file_that_a_framework_opens_for_a_test_is_no_case(tmp_path):
    tests = """\
import pathlib, py

def test_it():
    assert pathlib.Path("sums.csv").read_text()
    assert py.path.local("page.html").read_text("utf-8")
"""

    run = run_pytest(tmp_path, {"test_it.py": tests, "sums.csv": "1,2", "page.html": "<p>"})

    assert run.case_files == {"sums.csv": ["test_it.py"]}


def test_tests_run_although_lines_cannot_be_measured(tmp_path):
    breaks_both_ways = """\
import sys
sys.path.insert(0, "")
import calc
if hasattr(sys, "monitoring"):
    sys.monitoring.use_tool_id(4, "another tool")
"""
    files = {
        "lib/sitecustomize.py": breaks_both_ways,
        "calc.py": "ONE = 1\n",
        "test_it.py": "import calc\ndef test_it(): assert calc.ONE\n",
    }

    run = run_pytest(tmp_path, files, {"calc.py": [1]}, PYTHONPATH="lib")

    assert (run.stop, len(run.with_outcome("passed")), run.coverage) == (None, 1, {})
