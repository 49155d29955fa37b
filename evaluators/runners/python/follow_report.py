"""Follow the report of a run of Python tests while it grows, to show progress and failures.

What is read here is only shown. The run's results come from the whole report, after its end.
"""

import json
from collections.abc import Callable

from proofmill.evaluators.runners.protocol import RunOptions
from proofmill.evaluators.runners.results import TestRun

_MOST_FAILURES = 1000


class ReportFollower:
    """Is fed each new part of one report, and calls the options' `progress` and `on_failure`."""

    def __init__(self, options: RunOptions, parse: Callable[[bytes], TestRun]) -> None:
        """`parse` gives the results in some lines of the report, if they are signed."""
        self.position = 0
        """Where the next part starts. That is always the start of a line."""
        self._options = options
        self._parse = parse
        self._done = 0
        self._total = 0
        self._failures_left = _MOST_FAILURES

    def feed(self, part: bytes) -> None:
        """Read the complete lines in the report's bytes from `position` on."""
        lines = part[: part.rfind(b"\n") + 1]
        self.position += len(lines)
        self._report_failures(lines)
        self._total = self._total or _count_collected(lines)
        self._done += lines.count(b'{"kind": "finish"') - lines.count(b'{"kind": "retry"')
        if self._options.progress:
            self._options.progress(max(min(self._done, self._total), 0), self._total)

    def _report_failures(self, lines: bytes) -> None:
        if self._options.on_failure is None or not self._failures_left:
            return
        failed = [line for line in lines.split(b"\n") if b'"outcome": "failed"' in line]
        del failed[self._failures_left :]
        if not failed:
            return
        self._failures_left -= len(failed)
        run = self._parse(b"\n".join(failed) + b"\n")
        for test in run.failures:
            self._options.on_failure(test, run.results[test].message)


def _count_collected(lines: bytes) -> int:
    start = lines.find(b'{"kind": "collected"')
    if start < 0:
        return 0
    try:
        return len(json.loads(lines[start : lines.index(b"\n", start)])["tests"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return 0
