"""Progress and failures are read from a report that is still being written."""

import hmac
import json

from proofmill.evaluators.runners.protocol import RunOptions
from proofmill.evaluators.runners.python.follow_report import ReportFollower
from proofmill.evaluators.runners.python.parse_report import ReportParser
from proofmill.evaluators.runners.results import TestRun
from proofmill.sandbox.exec.protocol import Layout
from support.pytest_runs import pytest_runner

LAYOUT = Layout(root="/box", env="/env", python="", uv="", chromium=None, system_path="")


def line(kind, key="key", **fields):
    text = json.dumps({"kind": kind, "process": "main", **fields}).encode()
    return hmac.digest(key.encode(), text, "sha256").hex().encode() + b" " + text + b"\n"


def parse(lines):
    run = TestRun()
    ReportParser(run, LAYOUT, "", "").parse(lines, "key")
    return run


def follow(report, step):
    """Return the last counts and all failures, for a report that grows by `step` bytes."""
    counts = []
    failures = []
    options = RunOptions(
        progress=lambda *seen: counts.append(seen), on_failure=lambda *seen: failures.append(seen)
    )
    follower = ReportFollower(options, parse)
    for size in range(0, len(report) + step, step):
        follower.feed(report[follower.position : size])
    return counts[-1], failures


def test_each_line_counts_once_wherever_the_parts_are_cut():
    report = line("file", file="broken.py", outcome="failed", message="SyntaxError")
    report += line("collected", tests=["a", "b", "c"])
    report += line("finish") + line("retry") + line("finish")
    report += line("result", test="b", outcome="skipped", message='"outcome": "failed"')
    report += line("subtest", test="c", name="1", outcome="failed", message="/box/work/x.py")

    for step in (1, 7, 100):
        assert follow(report, step) == ((1, 3), [("broken.py", "SyntaxError"), ("c", "x.py")])


def test_lines_that_are_unsigned_or_malformed_show_nothing():
    report = line("collected", tests=1) + b'\xff "outcome": "failed"\n'
    report += line("result", key="other", test="a", outcome="failed")

    assert follow(report, 1000) == ((0, 0), [])


def test_a_narrow_run_collects_nothing_else_and_nothing_that_the_project_leaves_out():
    tests = """\
import pytest

@pytest.mark.parametrize("missing", [1])
def test_cannot_be_collected(): pass

class TestOne:
    @pytest.mark.parametrize("n", [1, 2])
    def test_it(self, n): assert n == 1
"""
    files = {
        "pytest.ini": "[pytest]\naddopts = --ignore=tests/test_left_out.py\n",
        "tests/test_it.py": tests,
        "tests/test_left_out.py": "def test_it(): assert False\n",
        "tests/test_other.py": "raise SystemError\n",
    }
    failures = []
    options = RunOptions(
        only=["tests/test_it.py::TestOne::test_it", "tests/test_left_out.py"],
        narrows_collection=True,
        on_failure=lambda test, message: failures.append(test),
    )

    with pytest_runner(files) as (runner, workspace):
        run = runner.run(workspace, options)

    assert failures == run.failures == ["tests/test_it.py::TestOne::test_it[2]"], run.log
