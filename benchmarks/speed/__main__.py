"""Measures speed and memory, each figure beside its baseline. Needs Linux and a Docker engine.

Run it with the Python that proofmill is installed in. It exits 1 if a row misses its target.
"""

import argparse
import importlib
import os
import sys
import tempfile
from pathlib import Path

from measuring import Row

# Each names a module here, whose `measure(folder)` yields rows.
SUBJECTS = (
    "attempt",
    "library",
    "edit",
    "failure",
    "command",
    "trial",
    "size",
    "memory",
    "startup",
    "prefix",
    "first",
    "jobs",
    "items",
)
_WORDING = {"faster": "{:.1f} times faster", "at most": "{:.2f} times", "share": "{:.0%}"}


def line(row: Row) -> str:
    wording = _WORDING[row.goal]
    bound = "at most" if row.goal == "at most" else "at least"
    target = "" if row.target is None else f"{bound} {wording.format(row.target)}"
    amounts = [f"{n:,.0f}" if n >= 100 else f"{n:.3g}" for n in (row.ours, row.baseline)]
    cells = [row.what, *(f"{n} {row.unit}" for n in amounts), wording.format(row.ratio)]
    return f"| {' | '.join(cells)} | {target}{'' if row.is_met else ': **missed**'} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", nargs="*", help=f"among {', '.join(SUBJECTS)}; default: all")
    chosen = parser.parse_args().subjects or SUBJECTS
    if unknown := set(chosen) - set(SUBJECTS):
        parser.error(f"{', '.join(sorted(unknown))} is not among {', '.join(SUBJECTS)}")
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_")) or name == "PYTHONDONTWRITEBYTECODE":
            del os.environ[name]
    os.environ["PROOFMILL_SANDBOX"] = "docker"
    print("| What | proofmill | Baseline | Ratio | Target |\n|---|---|---|---|---|", flush=True)
    rows: list[Row] = []
    for subject in chosen:
        with tempfile.TemporaryDirectory(prefix="proofmill-speed-") as folder:
            for row in importlib.import_module(subject).measure(Path(folder)):
                rows.append(row)
                print(line(row), flush=True)
    return 0 if all(row.is_met for row in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
