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
_HARMLESS_WARNINGS = ["no-data-collected", "trace-changed", "couldnt-parse"]


class Gauge:
    """A plugin that ends the tracing once every changed line has run: it can halve the speed."""

    def __init__(self, tracer: Any, changed: dict[str, list[int]]) -> None:
        self._tracer = tracer
        self._waiting = dict(changed)
        self._tests = self._next_look = 0

    def pytest_runtest_logstart(self) -> None:
        if self._waiting and self._tests >= self._next_look:
            self._next_look = self._tests * 3 // 2 + 1
            with contextlib.suppress(Exception):
                self._look()
        self._tests += 1

    def _look(self) -> None:
        for path, lines in list(self._waiting.items()):
            if _counted_and_missed(self._tracer, path, lines)[1]:
                return
            del self._waiting[path]
        if type(self._tracer).current() is self._tracer:
            self._tracer.stop()


def _counted_and_missed(tracer: Any, path: str, lines: list[int]) -> tuple[list[int], list[int]]:
    from coverage.python import PythonFileReporter

    _, statements, _, missed, _ = tracer.analysis2(path)
    wanted = PythonFileReporter(path, tracer).translate_lines(lines)
    return sorted(wanted.intersection(statements)), sorted(wanted.intersection(missed))


@contextlib.contextmanager
def measure(job: dict[str, Any], tell: Tell) -> Iterator[Gauge]:
    """The base is traced throughout, so that no change is blamed for what tracing breaks."""
    try:
        import coverage
    except ImportError:
        yield Gauge(None, {})
        return
    changed = job["changed_lines"]
    paths = {path: str(Path(job["work"], path).resolve()) for path in changed}
    patterns = ["".join("?" if c in "[]*" else c for c in path) for path in paths.values()]
    tracer = coverage.Coverage(data_file=None, config_file=False, include=patterns or ["/nothing"])
    tracer.set_option("run:disable_warnings", _HARMLESS_WARNINGS)
    tracer.set_option("report:exclude_lines", _NEVER_RUN)
    tracer.start()
    yield Gauge(tracer, {paths[path]: lines for path, lines in changed.items()})
    tracer.stop()
    for path, lines in changed.items():
        with contextlib.suppress(Exception):
            counted, missed = _counted_and_missed(tracer, paths[path], lines)
            tell("coverage", file=path, lines=counted, missed=missed)
