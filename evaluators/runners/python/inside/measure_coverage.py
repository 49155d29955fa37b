"""Measure coverage beside the tests, without disturbing them or their own coverage.

That is which of the changed lines run, and whether the project's `coverage report` meets its floor.
"""

from __future__ import annotations

import contextlib
import io
import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from os.path import realpath
from typing import Any

from .changed_statements import ChangedStatements
from .line_recorders import LineRecorder, MonitoringRecorder, TracingRecorder
from .marker_recorder import MarkerRecorder
from .report import Send


@contextlib.contextmanager
def measure_coverage(request: dict[str, Any], send: Send) -> Iterator[LineRecorder]:
    """Record the whole block, then report which changed lines ran."""
    full_paths = {path: realpath(f"{request['work']}/{path}") for path in request["changed_lines"]}
    files = {}
    for path, lines in request["changed_lines"].items():
        with contextlib.suppress(Exception):  # The host reports a file that was not measured.
            files[full_paths[path]] = ChangedStatements(full_paths[path], lines)
    with_statements = {path: statements for path, statements in files.items() if statements.lines}
    recorder = _start_recorder(with_statements, request["line_recording"], send)
    yield recorder
    recorder.stop()
    for path, full_path in full_paths.items():
        if full_path in files:
            statements = files[full_path]
            missed = statements.lines - statements.starts_of(recorder.lines.get(full_path, ()))
            send(
                "coverage",
                file=path,
                statements=sorted(statements.lines),
                missed=sorted(missed),
                is_incomplete=full_path in recorder.incomplete,
                includes_workers=full_path in recorder.measured_by_project,
            )


def _start_recorder(
    files: Mapping[str, ChangedStatements], recording: str, send: Send
) -> LineRecorder:
    """`recording` is a `LineRecording`, which matters only before Python 3.12."""
    recorder: LineRecorder
    if hasattr(sys, "monitoring"):
        recorder = MonitoringRecorder(files)
    elif recording == "tracer":
        recorder = TracingRecorder(files)
    else:
        recorder = MarkerRecorder(files)
    try:
        recorder.start()
        if isinstance(recorder, MarkerRecorder) and recording == "markers":
            recorder.insert_markers(on_marking=partial(send, "line_markers"))
    except Exception:  # The tests still have to run.
        recorder.incomplete = set(files)
    return recorder


def report_floor(send: Send, total: float, floor: float | None, precision: int) -> None:
    """Send a failed gate if the total is below the floor, rounding as coverage.py does."""
    from coverage.results import should_fail_under

    if floor and should_fail_under(total, floor, precision):
        message = f"total coverage is {total:.2f}%, and the project requires {floor:g}%"
        send("gate", name="coverage", message=message, shortfall=round(floor - total, 4))


@contextlib.contextmanager
def enforce_coverage_floor(request: dict[str, Any], send: Send) -> Iterator[None]:
    """Measure the block with the project's own coverage settings, and report a missed floor.

    The request's `coverage_floor` is what `python.run_process.floor_request` returns.
    """
    options = request.get("coverage_floor")
    folder = os.getcwd()  # noqa: PTH109
    measurement = None
    if options:
        with _failing_the_gate(send):
            measurement = _start_for_floor(options)
    yield
    if options and measurement:
        with _failing_the_gate(send):
            measurement.stop()
            measurement.save()
            os.chdir(folder)
            _check_floor(options, request["scratch"], send)


@contextlib.contextmanager
def _failing_the_gate(send: Send) -> Iterator[None]:
    """The project's own command fails too if coverage.py does, as when it has no data."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except Exception as error:
        send("gate", name="coverage", message=f"coverage could not be measured: {error}")


def _open_coverage_report(options: dict[str, Any]) -> tuple[Any, float]:
    """Return the `Coverage` that `coverage report` would make, and its floor."""
    import coverage

    reporter = coverage.Coverage(**options["report"])
    floor: Any = options["fail_under"]
    if floor is None:
        reporter._init()  # Loads the plugins, which may set a floor.
        floor = reporter.get_option("report:fail_under")
    return reporter, floor


def _start_for_floor(options: dict[str, Any]) -> Any | None:
    import coverage

    _, floor = _open_coverage_report(options)
    if not floor:
        return None
    os.environ["COVERAGE_RUN"] = "true"
    measurement = coverage.Coverage(**options["run"])
    measurement.erase()
    measurement.start()
    return measurement


def _check_floor(options: dict[str, Any], scratch: str, send: Send) -> None:
    reporter, floor = _open_coverage_report(options)
    reporter.load()
    with contextlib.suppress(Exception):  # There may be nothing to combine.
        reporter.combine()
    if options["precision"] is not None:
        reporter.set_option("report:precision", options["precision"])
    omit = options["omit"] or reporter.get_option("report:omit") or []
    table = io.StringIO()
    total = reporter.report(
        morfs=options["files"] or None,
        include=options["include"],
        # Beside our own code lies the import hook of the project's installation.
        omit=[*omit, f"{scratch.rpartition('/')[0]}/*"],
        ignore_errors=True,
        file=table,
    )
    with contextlib.suppress(Exception):
        sys.stdout.write(table.getvalue())
    report_floor(send, total, floor, reporter.get_option("report:precision"))
