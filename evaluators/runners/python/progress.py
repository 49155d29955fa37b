"""Tell how far a run of tests has come, from the report that it is writing."""

import json
import time
from collections.abc import Callable

from proofmill.sandbox.exec.protocol import Sandbox

_REPORT_BYTES = 64 * 2**20
# After reading the report, wait this many times as long as it took.
_PAUSE_FACTOR = 30


def progress_reader(
    sandbox: Sandbox, report_path: str, progress: Callable[[int, int], None] | None
) -> Callable[[], None] | None:
    """Return the `meanwhile` of `Sandbox.run` that passes the counts on to `progress`."""
    if progress is None:
        return None
    next_read = 0.0

    def read() -> None:
        nonlocal next_read
        started = time.monotonic()
        if started < next_read:
            return
        done, total = count_tests(sandbox.read(report_path, _REPORT_BYTES) or b"")
        next_read = started + _PAUSE_FACTOR * (time.monotonic() - started)
        if total:
            progress(done, total)

    return read


def count_tests(report: bytes) -> tuple[int, int]:
    """Return how many tests are done, and how many there are. It is only shown, so unverified."""
    start = report.find(b'{"kind": "collected"')
    try:
        total = len(json.loads(report[start : report.index(b"\n", start)])["tests"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return 0, 0
    done = report.count(b'{"kind": "finish"') - report.count(b'{"kind": "retry"')
    return max(min(done, total), 0), total
