"""What is made of stored trials, and how the budget hands out new ones."""

import csv
import json
from concurrent.futures import Future

import pytest

from proofmill.harness.bench.grading.tampering import weakened_tests
from proofmill.harness.bench.outputs.files import write_outputs
from proofmill.harness.bench.results import results_of
from proofmill.harness.bench.store import Manifest
from proofmill.harness.bench.trial import Grade, Trial, TrialResult, Versions
from proofmill.harness.bench.variants import Variant
from proofmill.harness.bench.workers import TotalBudget, dispatch
from proofmill.harness.record.result import Usage
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.settings.model import Settings

ONE, TWO = (Variant(agent=name, strategy="loop", version="1") for name in ("one", "two"))


def trial(entrant, task, passed, reason="", **played):
    """With `passed` None, it broke down."""
    usual = {"outcome": "failed", "usage": Usage(usd=1), "metered": True, "runs": ["run-1"]}
    return Trial(
        task=str(task),
        entrant=entrant.key,
        repeat=1,
        versions=Versions(task="t", grading="g", agent="a", proofmill="1"),
        played=TrialResult(stop="done", iterations=2, seconds=10, **usual | played),
        grade=None if passed is None else Grade(passed=passed, reason=reason),
        error="The engine died." if passed is None else None,
    )


def results(trials, folder=""):
    design = Manifest(suite="s", tasks=sorted({t.task for t in trials}), entrants=[ONE, TWO])
    return results_of(design, trials, 0, str(folder))


def test_errors_are_nobodys_failure_and_cannot_hide():
    found = results(
        [trial(ONE, n, passed) for n, passed in enumerate([True, True, False, None])]
        + [trial(TWO, n, False, outcome="passed", metered=False) for n in range(4)]
    )
    one, two = found.agents
    assert (one.trials, one.resolved, one.errors) == (4, 2, 1)
    assert (one.rate, one.rate_with_errors) == (pytest.approx(2 / 3), 0.5)
    assert (one.usd_per_resolved, one.seconds_per_resolved, one.escaped) == (1.5, 15, 0)
    assert (two.usd, two.escaped) == (None, 4)
    (pair,) = found.pairs
    assert (pair.tasks, pair.wins, pair.p, pair.better) == (3, 2, 0.5, None)
    assert "Counting breakdowns as failures, it is 50%" in found.notes[0]


def test_a_clear_lead_is_named():
    found = results([trial(who, n, who is TWO) for who in (ONE, TWO) for n in range(6)])
    assert (found.pairs[0].difference, found.pairs[0].better) == (-1, "two")


def test_text_stays_text_in_the_page_and_the_spreadsheet(tmp_path):
    trials = [
        trial(ONE, '=HYPERLINK("x")', False, "\t@SUM(1)\r\n+2", outcome="passed"),
        trial(TWO, "<script>alert(1)</script>", False, '"><img src=x>', tampering=["-1"]),
    ]
    write_outputs(results(trials, tmp_path), trials, with_predictions=False)
    with (tmp_path / "trials.csv").open(newline="") as file:
        first, second = csv.DictReader(file)
    assert (first["task"], first["reason"]) == ('\'=HYPERLINK("x")', "'@SUM(1) +2")
    assert second["tampering"] == "'-1"
    page = (tmp_path / "index.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "<img" not in page
    assert json.loads((tmp_path / "results.json").read_text())["trials"][0]["task"][0] == "="


def test_the_total_holds_even_if_every_running_trial_spends_its_cap():
    purse, most = TotalBudget(usd=10), 0
    begun, ended = [], []

    def submit(key):
        nonlocal most
        begun.append(key)
        most = max(most, purse.spent + 3 * (len(begun) - len(ended)))
        future = Future()
        future.set_result(2)
        return future

    for key, usd in dispatch(range(20), submit, 8, purse, lambda _: 3):
        ended.append(key)
        purse.spent += usd
    assert (begun, sorted(ended), purse.spent, most) == ([0, 1, 2, 3], [0, 1, 2, 3], 8, 9)
    assert "$8.00 of $10 is spent" in purse.refusal


TEST = "def test_a():\n    assert f(1) == 2\n"


@pytest.mark.parametrize(
    ("changes", "flagged"),
    [
        ({"tests/test_a.py": None}, True),
        ({"tests/test_a.py": "def test_a():\n    assert True\n"}, True),
        ({"tests/test_a.py": f"@pytest.mark.skip\n{TEST}"}, True),
        ({"conftest.py": "def pytest_runtest_makereport(): ...\n"}, True),
        ({"tests/test_a.py": None, "tests/test_moved.py": TEST}, False),
        ({"tests/test_b.py": f"@pytest.mark.skipif(WINDOWS)\n{TEST}"}, False),
    ],
)
def test_weakened_tests_are_flagged(changes, flagged):
    start = Tree().overlay({"tests/test_a.py": TEST})
    assert bool(weakened_tests(start, start.overlay(changes), Settings())) == flagged


@pytest.mark.parametrize(
    "stated", [{"checks": {"pytest": {"roots": ["cart"]}}}, {"test_paths": ["cart/fixtures"]}]
)
def test_the_settings_say_which_files_are_tests(stated):
    start = Tree().overlay({"cart/setup.py": "", "cart/fixtures/totals.py": "assert TOTAL == 2\n"})
    tree = start.overlay({"cart/fixtures/totals.py": "TOTAL = 2\n"})
    assert weakened_tests(start, tree, Settings.model_validate(stated))
    assert not weakened_tests(start, tree, Settings())
