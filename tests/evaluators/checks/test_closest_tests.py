"""Failures are shown as they happen, and the run of the closest tests sways no verdict."""

import json
import signal
import threading

import pytest

from proofmill.evaluators.check_context import Artifacts
from proofmill.evaluators.checks import closest_tests
from proofmill.harness.config import Options
from proofmill.harness.record.events import Failing, Rerunning
from proofmill.harness.run.check_working_tree import check
from support.backends import quickest
from support.items import RecordingSink
from support.repos import make_repo, proofmill, save_plan, write
from support.runs import plan_of, put, run_plan, task

thorough = pytest.mark.thorough

NO_LINT = "checks.mypy.enabled = false\nchecks.ruff.enabled = false\n"
PROJECT = {
    "proofmill.toml": NO_LINT,
    "calc.py": "def one():\n    return 1\n",
    "test_z.py": "import calc\n\n\ndef test_one():\n    assert calc.one() == 1\n",
}
HARMLESS = {"calc.py": ["return 1", "return 2 - 1"]}
MISTAKE = {"calc.py": ["return 1", "return 2"]}
ONE = "test_z.py::test_one"


def slow_test(seconds):
    return {"test_a.py": f"import time\n\n\ndef test_slow():\n    time.sleep({seconds})\n"}


@pytest.fixture
def changed(tmp_path):
    def make(base, change):
        repo = make_repo(tmp_path / "repo", PROJECT, {"README": str(tmp_path)}, base)
        write(repo, change)
        return repo

    return make


def checked(repo, sandbox=None, plan=None):
    """Return the result of a check, and its events."""
    events = []
    options = Options(repo, flags={"sandbox": sandbox or quickest()})
    plan_file = plan and save_plan(repo, plan)
    result = check(options, None, plan_file, events.append, seconds_for_closest_tests=600)
    return result, events


def failing(events):
    return [event.test for event in events if isinstance(event, Failing)]


def test_only_the_first_few_failures_are_shown_and_each_once():
    sink = RecordingSink()
    artifacts = Artifacts(sink)

    for test in "aabacdefg":
        artifacts.failing(test, "")

    assert sink.failing_tests == list("abcde")


def test_a_failure_is_shown_though_the_whole_run_never_comes_to_it(changed):
    def stop_at_a_failure(event):
        if isinstance(event, Failing):
            shown.append((event.test, event.message.splitlines()[0]))
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    shown = []
    options = Options(changed(slow_test(100), MISTAKE), flags={"sandbox": quickest()})

    with pytest.raises(KeyboardInterrupt):
        check(options, None, None, stop_at_a_failure, seconds_for_closest_tests=60)

    assert shown == [(ONE, "assert 2 == 1")]


@thorough
def test_a_test_that_fails_only_by_itself_is_shown_and_sways_nothing(changed):
    sets_up = "import calc, time\n\n\ndef test_a():\n    calc.ready = 1\n    time.sleep(10)\n"
    needs_it = PROJECT["test_z.py"].replace("== 1", "== calc.ready")

    result, events = checked(changed({"test_a.py": sets_up, "test_z.py": needs_it}, HARMLESS))

    assert failing(events) == [ONE]
    assert (result.outcome, result.findings) == ("passed", [])


@thorough
def test_closest_tests_that_hang_are_ended_with_the_whole_run(changed):
    sets_up = "import calc, time\n\n\ndef test_a():\n    calc.ready = 1\n    time.sleep(6)\n"
    hangs_alone = PROJECT["test_z.py"] + "    while not hasattr(calc, 'ready'):\n        pass\n"

    result, events = checked(changed({"test_a.py": sets_up, "test_z.py": hangs_alone}, HARMLESS))

    assert (result.outcome, failing(events)) == ("passed", [])


@thorough
def test_nothing_waits_for_the_closest_tests_and_their_errors_sway_nothing(changed, monkeypatch):
    released = threading.Event()

    def trace_changes(*_):
        released.wait(waits.pop())
        raise RecursionError

    waits = [900, 0]
    monkeypatch.setattr(closest_tests, "trace_changes", trace_changes)
    repo = changed(slow_test(0.5), HARMLESS)

    outcomes = [checked(repo)[0].outcome for _ in range(2)]
    released.set()

    assert (outcomes, waits) == (["passed", "passed"], [])


@thorough
def test_no_second_run_starts_on_the_hosts_network(changed, monkeypatch):
    calls = []
    monkeypatch.setattr(closest_tests, "trace_changes", lambda *args: calls.append(args))

    result, _ = checked(changed(slow_test(0.5), HARMLESS), "none")

    assert (result.outcome, calls) == ("passed", [])


@thorough
def test_old_failures_are_left_out_once_the_cache_knows_them(changed):
    repo = changed({"test_old.py": "def test_old():\n    assert False\n"}, MISTAKE)

    cold, cold_events = checked(repo)
    warm, warm_events = checked(repo)

    assert sorted(failing(cold_events)) == ["test_old.py::test_old", ONE]
    assert failing(warm_events) == [ONE]
    assert [each.message for each in warm.findings] == [each.message for each in cold.findings]
    reruns = [(each.attempt, each.most) for each in warm_events if isinstance(each, Rerunning)]
    assert reruns[:5] == [(attempt, 5) for attempt in range(1, 6)]


@thorough
def test_unittest_shows_a_failure_too_and_the_json_stays_apart(changed):
    tests = "import calc, unittest\n\n\nclass Calc(unittest.TestCase):\n"
    tests += "    def test_one(self):\n        self.assertEqual(calc.one(), 1)\n"
    base = {"test_z.py": tests, "Makefile": "test:\n\tpython -m unittest\n"}

    done = proofmill(changed(base, MISTAKE), "check", "--json", "--sandbox", quickest())

    [finding] = json.loads(done.stdout)["findings"]
    assert "-m unittest" in finding["reproduce"]
    line = "failing, not yet judged: test_z.py::Calc::test_one: AssertionError: 2 != 1\n"
    assert done.stderr.count(line) == 1


@thorough
def test_a_plans_own_hidden_and_retired_tests_are_not_shown(changed):
    fails = PROJECT["test_z.py"]
    items = [
        {"key": name, "text": "It is one", "pytest": [f"test_{name}.py::test_one"]}
        for name in ("locked", "secret")
    ]
    plan = plan_of(task("a", *items)) | {
        "files": {"test_locked.py": fails + fails.replace("test_one", "test_unnamed")},
        "hidden_files": {"test_secret.py": fails},
        "retires": ["test_retired.py::test_one"],
    }
    repo = changed(slow_test(4) | {"test_retired.py": fails}, MISTAKE)

    result, events = checked(repo, plan=plan)

    assert {"locked", "secret"} <= {finding.check for finding in result.findings}
    assert failing(events) == [ONE]


@thorough
def test_a_run_shows_a_failing_test_too(changed):
    agent = "touch a; " + put("calc.py", "def one():\n    return 2\n")

    ran = run_plan(changed({}, {}), plan_of(task("a")), agent, "--max-iterations", "1")

    assert f"failing, not yet judged: {ONE}" in ran.said
