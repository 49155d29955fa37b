"""How soon `proofmill check` shows a failing test, against the whole of plain `pytest`.

Each bug is one new line, in a function whose tests come last in the suite, or nearly so. A check is
interrupted once it has shown the failure. One whole check of a harmless edit warms the caches.
"""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from measuring import PROOFMILL, Row, in_turns, must, new_numbers
from packages import PACKAGES, Prepared, prepare

_ROUNDS = 3
_CHECK = (PROOFMILL, "check", "--base", "main")


class _Bug(NamedTuple):
    module: str
    expression: str
    """It gets a number added."""
    test: str
    """A part of the id of each test that then fails."""


_BUGS = {
    "more-itertools": _Bug(
        "more_itertools/recipes.py", "prod(map(comb, accumulate(counts), counts))", "ultinomial"
    ),
    "packaging": _Bug("src/packaging/version.py", "self.release[2]", "test_micro_version"),
}


def _seconds_to_failure(repo: Path, test: str) -> float:
    start = time.perf_counter()
    with subprocess.Popen(_CHECK, cwd=repo, stdout=subprocess.PIPE, text=True) as check:
        for line in check.stdout:
            if line.startswith("  failing") and test in line:
                taken = time.perf_counter() - start
                check.terminate()
                check.communicate()
                return taken
    sys.exit(f"`check` showed no failure of {test} in {repo}")


def _compare(prepared: Prepared, bug: _Bug) -> list[float]:
    numbers = new_numbers()
    original = (prepared.repo / bug.module).read_text()

    def add_bug(repo: Path) -> None:
        wrong = f"{bug.expression} + {next(numbers)}"
        (repo / bug.module).write_text(original.replace(bug.expression, wrong))

    def ours() -> float:
        add_bug(prepared.repo)
        return _seconds_to_failure(prepared.repo, bug.test)

    def plain() -> float:
        add_bug(prepared.plain_repo)
        return prepared.plain(prepared.package.pytest)

    prepared.add_line(next(numbers))
    must(*_CHECK, cwd=prepared.repo)
    must("git", "restore", ".", cwd=prepared.repo)
    return in_turns(_ROUNDS, ours, plain)


def measure(folder: Path) -> Iterator[Row]:
    for name, bug in _BUGS.items():
        package = PACKAGES[name]
        times = _compare(prepare(package, folder), bug)
        yield Row(f"The first failure shown, for a bug in {package}", *times, "s", "at most", 1 / 3)
