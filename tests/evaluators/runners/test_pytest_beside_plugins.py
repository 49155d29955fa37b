"""Each suite of plugin_suites.yaml has the same outcomes with and without proofmill."""

import json
import re
import shlex
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from proofmill.evaluators.runners.protocol import RunOptions
from proofmill.sandbox.env.discovery.model import TestCommand
from support.pytest_runs import pytest_runner

pytestmark = pytest.mark.thorough

SUITES = YAML(typ="safe").load(Path(__file__).with_name("plugin_suites.yaml"))
PLUGINS = [
    "pytest-cov",
    "pytest-xdist",
    "pytest-asyncio",
    "anyio",
    "pytest-django",
    "django",
    "pytest-mock",
    "pytest-timeout",
    "pytest-randomly",
    "pytest-rerunfailures",
    "pytest-forked",
    "syrupy",
    "hypothesis",
    "sybil",
]
CALC = "def double(n):\n    return n * 2\n\n\ndef halve(n):\n    return n // 2\n"
PLAIN_TESTS = """\
import pytest
import calc

def test_passes(): assert calc.double(2) == 4
def test_fails(): assert calc.double(2) == 5
def test_skips(): pytest.skip("not here")

@pytest.mark.xfail(reason="later")
def test_known(): assert calc.double(2) == 6
"""
# Writes down what pytest's own summary is made from. It is loaded only without proofmill.
RECORDER = """\
import json

def pytest_terminal_summary(terminalreporter):
    reports = [
        [each.nodeid, each.outcome, hasattr(each, "context"), each.when, each.longreprtext]
        for reports in terminalreporter.stats.values()
        for each in reports
        if hasattr(each, "outcome")
    ]
    with open("recorded.json", "w") as file:
        json.dump(reports, file)
"""
# Lines are measured in one way up to Python 3.11, and in another from 3.12.
CASES = [(name, suite.get("python", "3.11")) for name, suite in SUITES.items()]
CASES += [(name, "3.12") for name in ("cov", "cov-with-xdist", "forked", "mock", "strict-options")]


def run_plainly(workspace, args):
    """Return how `python -m pytest` ended, the outcome of each test, and the failures' texts."""
    sandbox = workspace.fresh()
    sandbox.write("recorder.py", RECORDER.encode())
    done = sandbox.run(
        ["python", "-m", "pytest", "-p", "recorder", *args], timeout=120, merge_output=True
    )
    outcomes = {}
    texts = {}
    for test, outcome, is_subtest, phase, text in json.loads(sandbox.read("recorded.json")):
        test = test.partition("@")[0]
        if outcome == "failed":
            outcomes[test] = outcome
            texts[test] = texts.get(test, "") + text
        elif not is_subtest and (outcome == "skipped" or (outcome, phase) == ("passed", "call")):
            outcomes.setdefault(test, outcome)
    return done, outcomes, texts


def last_counts(log):
    return re.findall(r"(?m)^=+ (.* passed.*) in [\d.]+s", log)[-1]


@pytest.mark.parametrize(("name", "python"), CASES)
def test_the_outcomes_are_those_of_plain_pytest(name, python):
    suite = SUITES[name]
    files = {"requirements.txt": "\n".join(suite.get("requirements", PLUGINS)), "calc.py": CALC}
    if not suite.get("passes"):
        files["test_plain.py"] = PLAIN_TESTS
    args = shlex.split(suite.get("args", ""))
    if "randomly" not in args:
        args = ["-p", "no:randomly", *args]

    with pytest_runner(files | suite["files"], TestCommand(args=tuple(args)), python) as (
        runner,
        workspace,
    ):
        plain, outcomes, texts = run_plainly(workspace, args)
        run = runner.run(workspace, RunOptions(changed_lines={"calc.py": [2, 6]}))
        part = None
        if suite.get("gates") or name == "syrupy":
            part = runner.run(workspace, RunOptions(only=run.with_outcome("passed")[:1]))

    assert (run.stop, run.tampering) == (None, []), run.log
    assert {test: result.outcome for test, result in run.tests.items()} == outcomes, run.log
    assert ("failed" in outcomes.values()) != suite.get("passes", False), plain.stdout
    for test, text in texts.items():
        assert run.tests[test].message.splitlines()[0][:100] in text
    assert [gate.name for gate in run.gate_failures] == suite.get("gates", []), run.log
    assert plain.ok == (not run.with_outcome("failed") and not run.gate_failures), plain.stdout
    assert last_counts(run.log) == last_counts(plain.stdout)
    assert "SCREENSHOT" not in run.log
    missed = run.coverage["calc.py"].missed
    assert (6 not in missed) == suite.get("covers_all", False)
    assert suite.get("passes") or 2 not in missed
    if part:
        assert (part.stop, part.gate_failures, len(part.with_outcome("passed"))) == (None, [], 1)


@pytest.mark.parametrize(
    ("version", "python"),
    [
        ("==5.5", "3.9"),
        ("==6.5.0", "3.9"),
        ("==7.0.5", "3.11"),
        ("==7.12.0", "3.11"),
        ("==6.5.0", "3.12"),
        ("==7.12.0", "3.13"),
    ],
)
def test_changed_lines_are_measured_by_any_version_of_coverage(version, python):
    source = "def double(n):\n    return (\n        n * 2\n    )\n\n\ndef halve(n):\n    return 0\n"
    files = {
        "requirements.txt": f"coverage{version}\n",
        "calc.py": source,
        "test_it.py": "import calc\ndef test_it(): assert calc.double(1) == 2\n",
    }
    command = TestCommand(coverage_run=("--source=calc",), coverage_report=("--fail-under=80",))
    options = RunOptions(changed_lines={"calc.py": [3, 8]})

    for stated, shortfalls in ((None, []), (command, [5])):
        with pytest_runner(files, stated, python) as (runner, workspace):
            run = runner.run(workspace, options)

        assert (run.coverage["calc.py"].statements, run.coverage["calc.py"].missed) == ({2, 8}, {8})
        assert [gate.shortfall for gate in run.gate_failures] == shortfalls
