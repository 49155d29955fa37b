"""How the coverage of several processes is combined, and how missed lines are listed."""

import pytest

from proofmill.evaluators.checks.coverage import missed_spans
from proofmill.evaluators.codes import Code
from proofmill.evaluators.runners.results import LineCoverage, TestRun
from support.repos import check, make_repo, write


@pytest.mark.parametrize(
    ("statements", "missed", "spans"),
    [
        ({1, 2}, set(), []),
        ({1, 2, 5}, {1, 2, 5}, ["1-5"]),
        ({1, 2, 3}, {1, 3}, ["1", "3"]),
        ({1, 11, 22}, {1, 11, 22}, ["1-11", "22"]),
    ],
)
def test_missed_statements_are_listed_as_spans(statements, missed, spans):
    assert missed_spans(LineCoverage(statements=statements, missed=missed)) == spans


def test_a_line_is_missed_only_if_every_process_missed_it():
    run = TestRun()

    run.add_coverage("a.py", LineCoverage(statements={1, 2, 3}, missed={1, 2}))
    run.add_coverage("a.py", LineCoverage(statements={1, 2, 3}, missed={2, 3}))

    assert run.coverage["a.py"].missed == {2}


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("command", "packages"),
    [
        ("coverage run -m pytest && coverage report --fail-under=100", ["coverage==7.4.0"]),
        ("pytest --cov --cov-fail-under=100", ["pytest-cov"]),
    ],
)
def test_the_import_hook_of_our_installation_counts_towards_no_floor(tmp_path, command, packages):
    files = {
        "setup.py": "import setuptools\nsetuptools.setup(name='calc', packages=['calc'])\n",
        "calc/__init__.py": "def double(n):\n    return n * 2\n",
        "test_calc.py": "import importlib.util, calc\n"
        "def test_it(): assert calc.double(2) == 4 and not importlib.util.find_spec('absent')\n",
        "proofmill.toml": f"[environment]\ntest_command = {command!r}\npackages = {packages!r}\n",
    }
    repo = make_repo(tmp_path / "repo", files)
    write(repo, {"calc/__init__.py": ["n * 2", "n + n"]})
    result = check(repo)
    assert result.outcome == "passed"
    assert Code.GATE_FAILS_ON_BASE not in [note.code for note in result.coded_notes]
