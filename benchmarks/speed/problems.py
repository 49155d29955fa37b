"""HumanEval's problems, from OpenAI's `human-eval` package, and `bench` run on them."""

import gzip
import json
import os
import sys
import zipfile
from collections.abc import Sequence
from pathlib import Path

from measuring import PROOFMILL, must

Problem = dict[str, str]
JOBS = min(len(os.sched_getaffinity(0)), 4)


def write_suite(suite: Path, size: int) -> list[Problem]:
    """The problems are evenly spaced. The wheel is only read: none of its code runs."""
    download = ("download", "--no-deps", "--only-binary=:all:", "--dest", suite.parent)
    must(sys.executable, "-m", "pip", *download, "human-eval==1.0.3")
    with zipfile.ZipFile(next(suite.parent.glob("human_eval-*.whl"))) as wheel:
        rows = gzip.decompress(wheel.read("human_eval/data/HumanEval.jsonl.gz")).splitlines()
    chosen = rows[:: len(rows) // size][:size]
    suite.write_bytes(b"\n".join(chosen))
    return [json.loads(row) for row in chosen]


def bench_command(suite: Path, out: Path, repeats: int = 1) -> Sequence[str | Path]:
    counts = ("--jobs", str(JOBS), "--repeats", str(repeats))
    return (PROOFMILL, "bench", suite, "--agent", "oracle", *counts, "--out", out, "--json")


def insist_on_resolved(printed: str, out: Path, trials: int) -> None:
    """In what was printed, and in each form of the results."""
    found = [
        json.loads(printed)["agents"][0]["resolved"],
        len(json.loads((out / "results.json").read_text())["trials"]),
        (out / "trials.csv").read_text().count('"resolved"'),
        (out / "index.html").read_text().count('class="mark good"'),
    ]
    if set(found) != {trials}:
        sys.exit(f"`oracle` should resolve {trials} trials, but the results say {found}.")
