"""Which changed statements ran, and that finding out changes nothing for the tests."""

import py_compile
import subprocess
from unittest.mock import Mock

import pytest

from proofmill.evaluators.checks.tests.marker_failures import fails_by_markers
from proofmill.evaluators.checks.tests.reruns import RepeatableRun
from proofmill.evaluators.codes import Code
from proofmill.evaluators.runners.protocol import RunOptions
from proofmill.evaluators.runners.pytest.base_and_head_targets import head_target
from proofmill.evaluators.runners.pytest.runner import PytestRunner
from proofmill.evaluators.runners.python.inside.changed_statements import ChangedStatements
from proofmill.evaluators.runners.results import FailureCause, LineCoverage, TestResult, TestRun
from proofmill.evaluators.testfiles import classify_tree
from proofmill.tasks.settings.model import Settings
from support.local_project import LocalProject
from support.repos import check, make_repo, statuses, write

# A statement that runs ends in `# +`, and one that does not in `# -`.
KINDS = '''\
"""The module."""
from __future__ import annotations  # +
from __future__ import division  # +
import functools, typing  # +
if typing.TYPE_CHECKING:
    import nothing
else:
    ONE = (  # +
        1
    )
class Shape:  # +
    """The class."""
    @typing.overload
    def area(self): ...
    def later(self):  # +
        ...
@functools.cache  # +
def pick(  # +
    n,
):
    # A comment.
    """The function."""
    global ONE
    if n == 1: return ONE  # +
    elif n == 2:  # +
        return 2  # -
    try:  # +
        raise KeyError  # +
    except ValueError:  # +
        return 3  # -
    except KeyError:  # +
        return 4  # +
    except OSError:  # -
        return 5  # -
def escape():  # +
    try:  # +
        raise OSError  # +
    except KeyError:  # +
        return 6  # -
'''
CASES = """\
def sort(n):  # +
    match n:  # +
        case 1:  # +
            return 1  # -
        case 2 if n:  # +
            return 2  # -
    match n:  # +
        case 3:  # +
            return 3  # +
        case _:  # -
            return 4  # -
"""
TEST_KINDS = """\
import marshal, sys, pytest, calc
def test_it():
    assert sys.gettrace() is None
    assert (calc.__doc__, calc.pick.__doc__) == ("The module.", "The function.")
    assert not [name for name in [*vars(calc), *vars(calc.Shape)] if "mark" in name]
    assert calc.pick(3) == 4
    with pytest.raises(OSError):
        calc.escape()
    assert not hasattr(calc, "sort") or calc.sort(3) == 3
    code = marshal.loads(marshal.dumps(calc.pick.__wrapped__.__code__))
    elsewhere = {"ONE": 1, "__builtins__": {"NameError": NameError}}
    assert type(test_it)(code, elsewhere)(1) == 1
"""
CALC = "def one():\n    return 1\n\n\ndef two():\n    return 2\n"
SETTINGS = 'environment.python = "3.11"\n[checks]\nmypy.enabled = false\nruff.enabled = false\n'
READS_ITS_BYTECODE = """\
def one():
    return 1


def names():
    return one.__code__.co_names
"""


class Project:
    """Runs pytest on some files, of which all of calc.py has changed."""

    def __init__(self, folder, files, **settings):
        self.workspace = LocalProject(folder, files)
        self.work = self.workspace.layout.work
        settings = Settings(env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}, **settings)
        target = head_target(classify_tree(settings, self.workspace.tree))
        self.runner = PytestRunner(target, settings)
        self.options = RunOptions(changed_lines={"calc.py": list(range(1, 100))})

    def run(self):
        return self.runner.run(self.workspace, self.options)

    def is_older_than(self, version):
        python = f"{self.workspace.layout.env}/venv/bin/python"
        program = f"import sys; sys.exit(sys.version_info < {version})"
        return bool(subprocess.run([python, "-c", program]).returncode)


def lines_ending(source, *endings):
    return {number for number, line in enumerate(source.split("\n"), 1) if line.endswith(endings)}


def test_each_kind_of_statement_is_measured_and_no_pyc_file_is_used(tmp_path):
    project = Project(tmp_path, {"calc.py": KINDS, "test_it.py": TEST_KINDS})
    source = KINDS
    if not project.is_older_than((3, 10)):
        source += CASES
    project.workspace.write(f"{project.work}/calc.py", source.encode())
    py_compile.compile(f"{project.work}/calc.py")
    compiled = {path: path.read_bytes() for path in tmp_path.glob("*/__pycache__/calc.*")}

    run = project.run()

    assert run.with_outcome("passed") == ["test_it.py::test_it"], run.log
    assert run.coverage["calc.py"].statements == lines_ending(source, "# +", "# -")
    assert run.coverage["calc.py"].missed == lines_ending(source, "# -")
    assert compiled
    assert all(path.read_bytes() == content for path, content in compiled.items())


@pytest.mark.parametrize(("line", "statements"), [(9, {8}), (20, {18}), (21, set()), (6, set())])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_changed_line_stands_for_its_statement(tmp_path, line, statements, encoding):
    (tmp_path / "calc.py").write_text(KINDS, encoding=encoding, newline="\r\n")

    assert ChangedStatements(str(tmp_path / "calc.py"), [line]).lines == statements


def test_a_module_that_pytest_rewrites_is_measured_and_warns_once(tmp_path):
    files = {
        "calc.py": CALC + "PATTERN = '\\d'\n",
        "conftest.py": "import pytest\npytest.register_assert_rewrite('calc')\n",
        "test_it.py": "def test_it(recwarn): import calc; assert calc.one() == len(recwarn)\n",
    }

    run = Project(tmp_path, files).run()

    assert (run.failures, run.coverage["calc.py"].missed) == ([], {6}), run.log


@pytest.mark.parametrize("minimum", [0, 50])
def test_a_file_that_runs_without_markers_is_unknown_or_traced_apart(tmp_path, minimum):
    test = "import runpy, sys\ndef test_it():\n    runpy.run_path('calc.py')['one']()\n"
    test += "    assert sys.gettrace() is None\n"
    project = Project(tmp_path, {"calc.py": CALC, "test_it.py": test}, min_changed_coverage=minimum)

    run = project.run()

    assert run.with_outcome("passed") == ["test_it.py::test_it"]
    if minimum or not project.is_older_than((3, 12)):
        assert run.coverage["calc.py"].missed == {6}
    else:
        assert run.coverage == {}


def test_no_line_is_missed_that_another_run_may_have_run_unseen():
    run = TestRun(coverage={"calc.py": LineCoverage(statements={1, 2}, missed={2})})

    run.merge_coverage(TestRun(incomplete_coverage={"calc.py"}))

    assert run.coverage == {}


class ScriptedRunner:
    """Gives its one test the next outcome of a list in each run."""

    def __init__(self, outcomes):
        self.outcomes = list(outcomes)

    def run(self, *_):
        return TestRun(tests={"t": TestResult(outcome=self.outcomes.pop(0))}, has_line_markers=True)


@pytest.mark.parametrize(
    ("reruns", "is_by_markers"),
    [
        (["failed"], False),
        (["passed", "passed"], False),
        (["passed", "failed", "passed", "failed", "failed"], False),
        (["passed", "failed"] * 5, True),
    ],
)
def test_markers_take_the_blame_for_no_real_or_flaky_failure(reruns, is_by_markers):
    runner = ScriptedRunner(["failed", *reruns])
    repeatable = RepeatableRun(runner, None, RunOptions(), runner.run())

    assert fails_by_markers(repeatable, ["t"]) == is_by_markers
    assert runner.outcomes == []


def test_a_crash_that_the_run_got_past_is_not_run_again():
    crash = TestResult(outcome="failed", cause=FailureCause.CRASH)
    run = TestRun(tests={"t": crash}, has_line_markers=True)

    assert not fails_by_markers(RepeatableRun(None, None, RunOptions(), run), ["t"])


@pytest.mark.parametrize(
    ("test", "reruns"),
    [
        ({"test_it.py": "import calc, os\ndef test_it(): os._exit(0)\n"}, 0),
        ({"test_it.py": "import calc, time\ntime.sleep(60)\n"}, 0),
        ({"conftest.py": "import calc\n1 / 0\n"}, 1),
    ],
    ids=["crash", "hang on import", "error"],
)
def test_a_run_that_hung_or_crashed_is_not_repeated(tmp_path, test, reruns):
    project = Project(tmp_path, {"calc.py": CALC, **test})
    if "sleep" in str(test):
        project.runner._test_seconds = 2
    run = project.run()
    run.has_line_markers = True  # Also where Python needs none.
    runner = Mock(**{"run.return_value": run})

    assert not fails_by_markers(RepeatableRun(runner, None, project.options, run), run.failures)
    assert runner.run.call_count == reruns


@pytest.mark.thorough
@pytest.mark.parametrize(
    "tests",
    [
        {"test_it.py": "import calc\ndef test_it(): assert not calc.names()\n"},
        {"test_it.py": "import calc\nassert not calc.names()\ndef test_it(): pass\n"},
        {
            "conftest.py": "import calc\nassert not calc.names()\n",
            "test_it.py": "def test_it(): pass\n",
        },
    ],
    ids=["test", "file", "conftest"],
)
def test_code_that_reads_its_own_bytecode_passes(tmp_path, tests):
    files = {"proofmill.toml": SETTINGS, "calc.py": READS_ITS_BYTECODE}
    repo = make_repo(tmp_path / "repo", files, tests)
    write(repo, {"calc.py": ["return 1", "return 2"]})

    result = check(repo)

    assert (result.outcome, result.checks[0].summary) == ("passed", "1 passed")
    assert Code.COVERAGE_UNKNOWN in [note.code for note in result.coded_notes]


@pytest.mark.thorough
def test_an_item_on_code_that_reads_its_own_bytecode_passes(tmp_path):
    repo = make_repo(tmp_path / "repo", {"proofmill.toml": SETTINGS, "calc.py": ""})
    write(repo, {"calc.py": READS_ITS_BYTECODE})
    item = {"key": "names", "text": "It uses no names", "pytest": ["test_it.py::test_it"]}
    plan = {
        "version": 1,
        "tasks": [{"key": "task", "goal": "Work.", "checklist": [item]}],
        "files": {"test_it.py": "import calc\ndef test_it(): assert not calc.names()\n"},
    }

    assert statuses(check(repo, plan))["names"] == "passed"
