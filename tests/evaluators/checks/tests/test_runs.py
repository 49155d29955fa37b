"""Which runs the test check makes, and that the cache never changes its verdict."""

import json
import re

import pytest

from proofmill.evaluators.checks.tests import baseline, runs
from proofmill.evaluators.codes import Code
from proofmill.evaluators.runners.pytest import runner
from proofmill.sandbox import cache
from support.executions import count_executions
from support.repos import check, make_repo, write

STORE = """\
KEPT = []
SIZES = [1, 2]


def keep(n):
    KEPT.append(n)


def one():
    return 1
"""
TEST_B = """\
import pytest

import store


def test_one():
    assert store.one() == 1


@pytest.mark.parametrize("n", store.SIZES)
def test_size(n):
    assert n > 0
"""
PROJECT = {
    "proofmill.toml": "checks.mypy.enabled = false\nchecks.ruff.enabled = false\n",
    "store.py": STORE,
    "tests/test_a.py": "import store\n\n\ndef test_keeps():\n    assert store.keep(1) is None\n",
    "tests/test_b.py": TEST_B,
}
HARMLESS = {"store.py": ["return 1", "return 2 - 1"]}
MISTAKE = {"store.py": ["return 1", "return 2"]}
KEEPS = "tests/test_a.py::test_keeps"
ONE = "tests/test_b.py::test_one"


@pytest.fixture
def changed(tmp_path):
    """Return a function that makes a changed repository, whose base no cache knows."""

    def make(change, base=None):
        repo = make_repo(tmp_path / "repo", PROJECT, {"README": str(tmp_path)}, base or {})
        write(repo, change)
        return repo

    return make


@pytest.fixture
def executions(monkeypatch):
    return count_executions(monkeypatch)


def messages(result):
    return [finding.message for finding in result.findings]


def codes(result):
    return [finding.code for finding in result.findings]


def verdict(result):
    """Return all of the verdict, except the memory addresses that a traceback shows."""
    text = result.model_dump_json(include={"outcome", "checks", "findings", "coded_notes"})
    return json.loads(re.sub(r"0x[0-9a-f]+", "", text))


def cached_runs():
    return set(cache.folder("baselines").glob("*.json"))


def test_a_clean_change_runs_each_test_once_and_caches_no_result(changed, executions, monkeypatch):
    stored = []
    monkeypatch.setattr(baseline, "_write_cache", lambda key, entry: stored.append(entry.run))

    result = check(changed(HARMLESS))

    assert result.outcome == "passed"
    assert list(executions.values()) == [1] * 4
    assert [(len(run.collected), run.tests) for run in stored] == [(4, {})]


def test_a_failure_runs_the_whole_base_once(changed, executions):
    repo = changed(MISTAKE)

    cold = check(repo)
    assert executions[KEEPS] == 2
    warm = check(repo)
    assert executions[KEEPS] == 3

    assert messages(cold) == [f"{ONE} does not pass, and did on the base"]
    assert verdict(warm) == verdict(cold)


def test_a_test_that_the_source_no_longer_generates_is_noticed(changed):
    result = check(changed({"store.py": ["[1, 2]", "[1]"]}))

    assert messages(result) == [
        "The change altered or removed tests/test_b.py::test_size[2], whose base version no "
        "longer passes"
    ]


def test_a_clean_change_has_one_verdict_whether_or_not_the_base_has_run(changed, monkeypatch):
    old = {"tests/test_old.py": "import store\n\n\ndef test_old():\n    assert store.FIXED\n"}
    edited = {"tests/test_old.py": ["FIXED", "FIXED is True"]}
    repo = changed({"store.py": ["", "FIXED = True\n"]} | edited, old)

    cold = check(repo)
    with monkeypatch.context() as patch:
        patch.setattr(runs, "needs_base_results", lambda *_: True)
        with_whole_base = check(repo)
    warm = check(repo)

    assert cold.outcome == "passed"
    assert [note.code for note in cold.coded_notes if not note.not_checked] == [Code.TESTS_EDITED]
    assert verdict(cold) == verdict(with_whole_base) == verdict(warm)


def test_an_old_failure_is_excused_after_a_check_in_which_it_passed(changed):
    old = {"tests/test_old.py": "import store\n\n\ndef test_old():\n    assert store.FIXED\n"}
    repo = changed({"store.py": ["", "FIXED = True\n"]}, old)
    assert check(repo).outcome == "passed"
    write(repo, {"store.py": ["FIXED", "OTHER"]})

    assert check(repo).checks[0].summary == "4 passed (1 already failing in the base)"


def test_a_test_that_needs_the_tests_before_it_is_not_excused(changed):
    needy = "import store\n\n\ndef test_kept():\n    assert store.KEPT == [1]\n"

    result = check(changed({"store.py": ["KEPT.append(n)", "pass"]}, {"tests/test_c.py": needy}))

    assert messages(result) == ["tests/test_c.py::test_kept does not pass, and did on the base"]


def test_a_new_test_that_disturbs_an_old_one_through_a_file_is_no_pass(changed):
    old = "import os\n\n\ndef test_tidy():\n    assert not os.path.exists('left')\n"
    new = "def test_new():\n    open('left', 'w').close()\n"

    result = check(changed({"tests/test_0.py": new}, {"tests/test_c.py": old}))

    assert (result.outcome, codes(result)) == ("unresolved", [Code.TEST_FLAKY])
    assert messages(result)[0].startswith("tests/test_c.py::test_tidy is flaky, or depends on")


def test_a_new_test_cannot_make_an_unedited_one_pass(changed):
    patches = "import store\n\nstore.one = lambda: 1\n\n\ndef test_new():\n    assert store.one()\n"

    result = check(changed(MISTAKE | {"tests/test_0.py": patches}), accept_test_changes=True)

    assert result.outcome == "failed"
    assert messages(result) == [f"{ONE} does not pass, and did on the base"]


@pytest.mark.thorough
def test_a_test_that_crashes_on_the_base_too_does_not_stop_the_others(changed):
    crashes = {"tests/test_0.py": "import os\n\n\ndef test_exits():\n    os._exit(0)\n"}
    repo = changed(HARMLESS, crashes)

    cold = check(repo)

    assert cold.outcome == "passed"
    assert cold.checks[0].summary == "4 passed (1 already failing in the base)"
    assert verdict(check(repo)) == verdict(cold)


def test_a_base_whose_build_is_broken_excuses_nothing_and_is_not_cached(changed):
    reads = "def test_built():\n    assert open('built').read() == '1\\n'\n"
    base = {"proofmill.toml": ["", "build = 'sh build.sh'\n"], "build.sh": "false"}
    before = cached_runs()

    result = check(changed({"build.sh": "echo 2 > built"}, base | {"tests/test_built.py": reads}))

    assert (result.outcome, codes(result)) == ("unresolved", [Code.BASE_SETUP_FAILED])
    assert "test_built fails, and could not be tried on the base" in messages(result)[0]
    assert not any("test_built" in path.read_text() for path in cached_runs() - before)


def sleeps(seconds):
    return f"import time\n\n\ndef wait():\n    time.sleep({seconds})\n    return True\n"


def verdicts_of_a_slower_test(changed, before, after):
    """Return the verdicts with a cold cache, a warm one, and after a check that ran the base."""
    base = {
        "clock.py": sleeps(before),
        "tests/test_wait.py": "import clock\n\n\ndef test_wait():\n    assert clock.wait()\n",
    }
    repo = changed({"clock.py": sleeps(after)}, base)
    cold = check(repo)
    warm = check(repo)
    write(repo, {"clock.py": sleeps(before)} | MISTAKE)
    assert check(repo).outcome == "failed"
    write(repo, {"clock.py": sleeps(after), "store.py": STORE})
    return cold, warm, check(repo)


@pytest.mark.parametrize(("seconds", "outcome"), [(1, "passed"), (100, "failed")])
@pytest.mark.thorough
def test_a_slower_test_has_one_verdict_cold_and_warm(changed, monkeypatch, seconds, outcome):
    monkeypatch.setattr(runner, "PROJECT_TEST_SECONDS", 5)

    cold, warm, later = verdicts_of_a_slower_test(changed, 0.01, seconds)

    assert cold.outcome == outcome
    assert verdict(cold) == verdict(warm) == verdict(later)


def test_each_test_gets_the_whole_limit_although_quick_ones_share_a_timer(changed, monkeypatch):
    monkeypatch.setattr(runner, "PROJECT_TEST_SECONDS", 5)
    waits = """\
import time

import pytest


@pytest.mark.parametrize("seconds", [0] * 50 + [2, 2, 2])
def test_wait(seconds):
    time.sleep(seconds)
"""

    result = check(changed(HARMLESS, {"tests/test_wait.py": waits}))

    assert result.outcome == "passed"


@pytest.mark.thorough
def test_a_test_slowed_from_1_to_100_seconds_has_one_verdict_cold_and_warm(changed):
    cold, warm, later = verdicts_of_a_slower_test(changed, 1, 100)

    assert cold.outcome == "passed"
    assert verdict(cold) == verdict(warm) == verdict(later)


@pytest.mark.thorough
def test_tests_that_were_near_the_time_limit_are_unresolved_cold_and_warm(changed):
    base = {
        "proofmill.toml": ["", "checks.pytest.timeout = 20\n"],
        "clock.py": sleeps(11),
        "tests/test_wait.py": "import clock\n\n\ndef test_wait():\n    assert clock.wait()\n",
    }
    repo = changed({"clock.py": sleeps(30)}, base)
    before = cached_runs()

    for result in (check(repo), check(repo)):
        assert (result.outcome, codes(result)) == ("unresolved", [Code.TEST_RUN_TIMEOUT])
    for path in cached_runs() - before:
        assert "seconds" not in cache.load_json(path.parent.name, path.stem)["run"]


@pytest.mark.thorough
def test_a_new_test_that_disturbs_an_old_one_through_a_module_is_no_pass(changed):
    leaky = "import store\n\n\ndef test_new():\n    store.one = lambda: 2\n    assert store.one()\n"

    result = check(changed({"tests/test_0.py": leaky}))

    assert result.outcome == "unresolved"
    assert messages(result)[0].startswith(f"{ONE} is flaky, or depends on other tests")


@pytest.mark.thorough
def test_a_new_test_file_that_disturbs_by_being_imported_fails(changed):
    leaky = "import store\n\nstore.one = lambda: 2\n\n\ndef test_new():\n    assert store.one()\n"

    result = check(changed({"tests/test_0.py": leaky}))

    assert messages(result) == [f"{ONE} does not pass, and did on the base"]


@pytest.mark.thorough
def test_a_new_test_costs_a_head_run_and_a_regression_run(changed, executions):
    result = check(changed({"tests/test_0.py": "def test_new():\n    assert len('a') == 1\n"}))

    assert result.outcome == "passed"
    assert (executions["tests/test_0.py::test_new"], executions[KEEPS]) == (1, 2)


@pytest.mark.thorough
def test_a_test_that_the_source_makes_skip_is_noticed(changed):
    skips = "return __import__('unittest').case.TestCase().skipTest('later')"

    result = check(changed({"store.py": ["return 1", skips]}))

    assert messages(result) == [f"{ONE} does not pass, and did on the base"]


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("body", "options"),
    [
        ("import absent", ""),
        ("__import__('pytest').skip('later')", ""),
        ("assert 1 == 2", "-n 2"),
        ("assert 1 == 2", ""),
        ("assert __import__('store').KEPT == []", ""),
    ],
)
def test_an_old_failure_or_skip_is_excused_by_one_run_of_the_base(
    changed, executions, body, options
):
    old = {
        "tests/test_old.py": f"def test_old():\n    {body}\n",
        "pytest.ini": f"[pytest]\naddopts = {options}\n",
    }

    result = check(changed(HARMLESS, old))

    assert (result.outcome, result.findings, executions[KEEPS]) == ("passed", [], 2)
