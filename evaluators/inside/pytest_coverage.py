"""Measures which of the changed lines run."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .pytest_reports import Tell

# Anchored, so that no comment can take code out of the count.
_NEVER_RUN = [
    r"^[ \t]*if (\w+\.)?TYPE_CHECKING:",
    r"^[ \t]*\.\.\.$",
    r"^[^#\n]*: \.\.\.$",
]


@contextlib.contextmanager
def measure(job: dict[str, Any], tell: Tell) -> Iterator[None]:
    """The base is traced too, so that tracing cannot be what tells the two apart."""
    try:
        import coverage
        from coverage.python import PythonFileReporter
    except ImportError:
        yield
        return
    changed = job["changed_lines"]
    paths = {path: str(Path(job["work"], path).resolve()) for path in changed}
    patterns = ["".join("?" if c in "[]*" else c for c in path) for path in paths.values()]
    tracer = coverage.Coverage(data_file=None, config_file=False, include=patterns or ["/nothing"])
    tracer.set_option(
        "run:disable_warnings", ["no-data-collected", "trace-changed", "couldnt-parse"]
    )
    tracer.set_option("report:exclude_lines", _NEVER_RUN)
    tracer.start()
    yield
    tracer.stop()
    for path, lines in changed.items():
        with contextlib.suppress(Exception):
            _, statements, _, missed, _ = tracer.analysis2(paths[path])
            wanted = PythonFileReporter(paths[path], tracer).translate_lines(lines)
            counted = sorted(wanted.intersection(statements))
            tell("coverage", file=path, lines=counted, missed=sorted(wanted.intersection(missed)))
