"""`proofmill --help`, against `python -c "import typer"` on the same interpreter.

Each is a new process, timed from start to end, with its bytecode cached. The figures are medians.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from measuring import PROOFMILL, Row, in_turns, must, seconds

ROUNDS = 30


def _show_help() -> None:
    if "Evaluate the working tree" not in must(PROOFMILL, "--help"):
        sys.exit("`proofmill --help` did not list the commands.")


def measure(folder: Path) -> Iterator[Row]:
    ours, baseline = in_turns(
        ROUNDS,
        lambda: seconds(_show_help),
        lambda: seconds(lambda: must(sys.executable, "-c", "import typer")),
    )
    yield Row("`proofmill --help`", ours * 1000, baseline * 1000, "ms", "at most", 2)
