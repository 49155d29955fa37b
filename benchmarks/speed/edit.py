"""`proofmill check` after a one-line edit to a real package, against the plain tools in turn.

All caches are warm on both sides. Every edit is a new one, so no result can be recalled. Each side
starts after a pause, as it would after a person's or an agent's edit, and so neither shares the
machine with the start of a standby process. The plain tools are `pytest`, `mypy .` and
`ruff check .`. Where the project's own test command measures coverage, a second row has that too.
"""

import re
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measuring import PROOFMILL, Row, in_turns, must, new_numbers, seconds
from packages import PACKAGES, Prepared, prepare

_NAMES = ("h11", "itsdangerous", "humanize", "marshmallow", "python-dateutil", "more-itertools")
_ROUNDS = 5
_PAUSE_SECONDS = 3
_LONG_SECONDS = 3
_TARGET_IF_LONG, _TARGET_IF_SHORT = 1.25, 2


def _rows(prepared: Prepared) -> Iterator[Row]:
    package, numbers = prepared.package, new_numbers()

    def edit() -> None:
        prepared.add_line(next(numbers))
        time.sleep(_PAUSE_SECONDS)

    def check() -> float:
        edit()
        return seconds(lambda: must(PROOFMILL, "check", cwd=prepared.repo))

    def plain(tests: str) -> float:
        edit()
        said: list[str] = []
        command = f"{tests}; mypy .; ruff check --no-fix ."
        taken = seconds(lambda: said.append(prepared.plain_output(command)))
        if not re.search(r"\d+ passed|Ran \d+ tests", said[0]):
            sys.exit(f"The tests did not get through {package}:\n{said[0][-2000:]}")
        return taken

    contestants = [check, partial(plain, package.pytest)]
    if package.with_coverage:
        contestants.append(partial(plain, package.with_coverage))
    check()  # The first installs the dependencies. The second, in `in_turns`, starts the standby.
    ours, baseline, *with_coverage = in_turns(_ROUNDS, *contestants)
    what = f"`check` after an edit to {package}"
    if (prepared.repo / "setup.py").exists():
        what += ", which has a `setup.py`"
    target = _TARGET_IF_LONG if baseline >= _LONG_SECONDS else _TARGET_IF_SHORT
    yield Row(what, ours, baseline, "s", "at most", target)
    for taken in with_coverage:
        what = "The same, against its own test command, with coverage"
        yield Row(what, ours, taken, "s", "at most", None)


def measure(folder: Path) -> Iterator[Row]:
    for name in _NAMES:
        yield from _rows(prepare(PACKAGES[name], folder))
