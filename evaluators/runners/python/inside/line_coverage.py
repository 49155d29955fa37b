"""Measure which of the changed lines run."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .report import Send

# Anchored, so that no comment can take code out of the count.
_LINES_THAT_NEVER_RUN = [
    r"^[ \t]*if (\w+\.)?TYPE_CHECKING:",
    r"^[ \t]*\.\.\.$",
    r"^[^#\n]*: \.\.\.$",
]
_HARMLESS_COVERAGE_WARNINGS = ["no-data-collected", "trace-changed", "couldnt-parse"]


@contextlib.contextmanager
def measure_coverage(request: dict[str, Any], send: Send) -> Iterator[None]:
    """Trace the whole block, then report which changed lines ran.

    The base is traced too, so that no change is blamed for a test that tracing breaks.
    """
    try:
        import coverage
        from coverage.python import PythonFileReporter
    except ImportError:
        yield
        return
    changed_lines = request["changed_lines"]
    full_paths = {path: str(Path(request["work"], path).resolve()) for path in changed_lines}
    patterns = [path.translate(str.maketrans("[]*", "???")) for path in full_paths.values()]
    tracer = coverage.Coverage(data_file=None, config_file=False, include=patterns or ["/nothing"])
    tracer.set_option("run:disable_warnings", _HARMLESS_COVERAGE_WARNINGS)
    tracer.set_option("report:exclude_lines", _LINES_THAT_NEVER_RUN)
    tracer.start()
    yield
    tracer.stop()
    for path, full_path in full_paths.items():
        with contextlib.suppress(Exception):  # The host reports a file that was not measured.
            _, statements, _, missed, _ = tracer.analysis2(full_path)
            changed = PythonFileReporter(full_path, tracer).translate_lines(changed_lines[path])
            send(
                "coverage",
                file=path,
                statements=sorted(changed.intersection(statements)),
                missed=sorted(changed.intersection(missed)),
            )
