"""The harness's peak memory under load, against a small run of the same command.

A peak is the kernel's high-water mark of resident memory, summed over the command and its workers.
Sandboxes and git are left out.

Output: `check` on ten tests that print 100 MB each, against ten that print 1 kB. They pass under
`-s`, and then they fail with their output captured. The row has the worse of the two.

Trials: `bench` with `oracle` on 20 HumanEval problems, with 100 repeats against one, up to its
results and page. To run all 2,000 takes minutes, so unless ALL_TRIALS=1 is set it resumes a folder
in which the first 1,800 are copies of the small run's. That can miss a slow leak in a worker.
"""

import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from measuring import PROOFMILL, Row, commit_all
from peaks import Peaks, peaks_of
from problems import bench_command, insist_on_resolved, write_suite

TARGET = 1.5
TESTS, GIGABYTE, REPEATS = 10, 10**9, 100
_LOUD = """\
import pytest

@pytest.mark.parametrize("number", range({tests}))
def test_loud(number):
    for _ in range({lines}):
        print("x" * 999)
    assert {passes}
"""


def _check(repo: Path, size: int, *, captured: bool) -> float:
    settings = {"pytest.ini": "[pytest]\n" + "addopts = -s\n" * (not captured)}
    commit_all(repo, settings | {"test_quiet.py": "def test_quiet():\n    assert True\n"})
    loud = _LOUD.format(tests=TESTS, lines=size // TESTS // 1000, passes=not captured)
    (repo / "test_loud.py").write_text(loud)
    peaks = peaks_of((PROOFMILL, "check", "--json"), repo, status=int(captured))
    logs = (log.read_text() for log in Path(json.loads(peaks.printed)["record"]).rglob("*.log"))
    if (seen := max(map(_size_before_cutting, logs))) < size:
        sys.exit(f"The tests should print {size:,} bytes, but the record tells of {seen:,}.")
    return peaks.total


def _size_before_cutting(log: str) -> int:
    return len(log) + sum(map(int, re.findall(r"(\d+) bytes left out", log)))


def _output(folder: Path) -> Row:
    # So that none of the measured runs has to build the environment.
    _check(folder / "first", 10_000, captured=False)
    rows = [
        Row(
            "Peak memory with 1 GB of test output",
            _check(folder / f"loud-{captured}", GIGABYTE, captured=captured),
            _check(folder / f"quiet-{captured}", 10_000, captured=captured),
            "MB",
            "at most",
            TARGET,
        )
        for captured in (False, True)
    ]
    return max(rows, key=lambda row: row.ratio)


def _bench(suite: Path, out: Path, problems: int, repeats: int) -> Peaks:
    peaks = peaks_of(bench_command(suite, out, repeats), suite.parent)
    insist_on_resolved(peaks.printed, out, problems * repeats)
    if peaks.total == peaks.main:
        sys.exit("No worker of `bench` was seen, so their memory is unknown.")
    return peaks


def _copy_trials(out: Path, repeats: int) -> None:
    for first in list(out.glob("trials/*/*/1/trial.json")):
        trial = json.loads(first.read_text())
        for repeat in range(2, repeats + 1):
            copy = shutil.copytree(first.parent, first.parent.with_name(str(repeat)))
            (copy / first.name).write_text(json.dumps(trial | {"repeat": repeat}))


def _trials(folder: Path) -> Iterator[Row]:
    suite, out = folder / "problems.jsonl", folder / "results"
    problems = len(write_suite(suite, 20))
    small = _bench(suite, out, problems, 1)
    what = f"Peak memory with {problems * REPEATS:,} trials"
    if os.environ.get("ALL_TRIALS") == "1":
        shutil.rmtree(out)
    else:
        _copy_trials(out, resumed := REPEATS * 9 // 10)
        what += f", {problems * resumed:,} of them resumed"
    large = _bench(suite, out, problems, REPEATS)
    yield Row(what, large.total, small.total, "MB", "at most", TARGET)
    yield Row("The same, less the workers", large.main, small.main, "MB", "at most", TARGET)


def measure(folder: Path) -> Iterator[Row]:
    yield _output(folder)
    yield from _trials(folder)
