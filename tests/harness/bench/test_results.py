"""The figures and files that are made from stored trials."""

import csv
import json

import pytest

from proofmill.harness.bench.result_files import Prediction, write_predictions, write_result_files
from proofmill.harness.bench.results import compute_results
from proofmill.harness.bench.results_folder import Manifest
from proofmill.harness.bench.trial_record import Grade, Trial, TrialResult, TrialVersions
from proofmill.harness.bench.variants import Variant
from proofmill.harness.record.result import Usage

ONE, TWO = (Variant(agent=name, strategy="loop", version="1") for name in ("one", "two"))


def trial(variant, task, passed, reason="", **fields):
    """With `passed` None, it ended in an error."""
    usual = {"outcome": "failed", "usage": Usage(usd=1), "metered": True, "runs": ["run-1"]}
    return Trial(
        task=str(task),
        variant=variant.key,
        repeat=1,
        versions=TrialVersions(task="t", grading="g", agent="a", proofmill="1"),
        result=TrialResult(stop="done", iterations=2, seconds=10, **usual | fields),
        grade=None if passed is None else Grade(passed=passed, reason=reason),
        error="The engine died." if passed is None else None,
    )


def results(trials, folder=""):
    manifest = Manifest(suite="s", tasks=sorted({t.task for t in trials}), variants=[ONE, TWO])
    return compute_results(manifest, trials, 0, str(folder))


def test_errors_are_left_out_of_the_rate_and_reported():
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
    assert "Counting errors as failures, it is 50%" in found.notes[0]


def test_a_significant_difference_names_the_better_agent():
    found = results([trial(who, n, who is TWO) for who in (ONE, TWO) for n in range(6)])
    assert (found.pairs[0].difference, found.pairs[0].better) == (-1, "two")


def test_text_stays_text_in_the_page_and_the_spreadsheet(tmp_path):
    trials = [
        trial(ONE, '=HYPERLINK("x")', False, "\t@SUM(1)\r\n+2", outcome="passed"),
        trial(TWO, "<script>alert(1)</script>", False, '"><img src=x>', tampering=["-1"]),
    ]
    write_result_files(results(trials, tmp_path), trials, with_predictions=False)
    with (tmp_path / "trials.csv").open(newline="") as file:
        first, second = csv.DictReader(file)
    assert (first["task"], first["reason"]) == ('\'=HYPERLINK("x")', "'@SUM(1) +2")
    assert second["tampering"] == "'-1"
    page = (tmp_path / "index.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "<img" not in page
    assert json.loads((tmp_path / "results.json").read_text())["trials"][0]["task"][0] == "="


def test_each_file_of_predictions_answers_an_instance_once(tmp_path):
    rows = [
        Prediction(t, a, n, f"{a}{n}") for t in ("t1", "t2") for a in ("a/b", "a b") for n in (1, 2)
    ]
    files = write_predictions(tmp_path / "out", rows)
    held = [[json.loads(line) for line in file.read_text().splitlines()] for file in files]
    assert [[p["instance_id"] for p in lines] for lines in held] == [["t1", "t2"]] * 4
    assert {lines[0]["model_patch"] for lines in held} == {"a/b1", "a/b2", "a b1", "a b2"}
