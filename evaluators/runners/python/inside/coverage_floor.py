"""Do what `coverage run` and the `coverage report` after it do, where that report has a floor."""

from __future__ import annotations

import contextlib
import io
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any

from .report import Send


def report_floor(send: Send, total: float, floor: float | None, precision: int) -> None:
    """Send a failed gate if the total is below the floor, rounding as coverage.py does."""
    from coverage.results import should_fail_under

    if floor and should_fail_under(total, floor, precision):
        message = f"total coverage is {total:.2f}%, and the project requires {floor:g}%"
        send("gate", name="coverage", message=message, shortfall=round(floor - total, 4))


@contextlib.contextmanager
def enforce_coverage_floor(request: dict[str, Any], send: Send) -> Iterator[None]:
    """Measure the block with the project's own coverage settings, and report a missed floor.

    The request's `coverage_floor` is what `python.coverage_floor.floor_request` returns.
    """
    options = request.get("coverage_floor")
    folder = os.getcwd()  # noqa: PTH109
    measurement = None
    if options:
        with _failing_the_gate(send):
            measurement = _start(options)
    yield
    if options and measurement:
        with _failing_the_gate(send):
            measurement.stop()
            measurement.save()
            os.chdir(folder)
            _report(options, request["scratch"], send)


@contextlib.contextmanager
def _failing_the_gate(send: Send) -> Iterator[None]:
    """The project's own command fails too if coverage.py does, as when it has no data."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except Exception as error:
        send("gate", name="coverage", message=f"coverage could not be measured: {error}")


def _open_report(options: dict[str, Any]) -> tuple[Any, float]:
    """Return the `Coverage` that `coverage report` would make, and its floor."""
    import coverage

    reporter = coverage.Coverage(**options["report"])
    floor: Any = options["fail_under"]
    if floor is None:
        reporter._init()  # Loads the plugins, which may set a floor.
        floor = reporter.get_option("report:fail_under")
    return reporter, floor


def _start(options: dict[str, Any]) -> Any | None:
    import coverage

    _, floor = _open_report(options)
    if not floor:
        return None
    os.environ["COVERAGE_RUN"] = "true"
    measurement = coverage.Coverage(**options["run"])
    measurement.erase()
    measurement.start()
    return measurement


def _report(options: dict[str, Any], scratch: str, send: Send) -> None:
    reporter, floor = _open_report(options)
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
        omit=[*omit, f"{scratch}/*"],
        ignore_errors=True,
        file=table,
    )
    with contextlib.suppress(Exception):
        sys.stdout.write(table.getvalue())
    report_floor(send, total, floor, reporter.get_option("report:precision"))
