"""Run the project's test command in this process, as Python would, with our reporter hooked in."""

from __future__ import annotations

import contextlib
import os
import runpy
import sys
import traceback
import unittest
from functools import partial
from pathlib import Path
from typing import Any

from ...python.inside.assertions import find_silent_assertions
from ...python.inside.coverage_floor import enforce_coverage_floor
from ...python.inside.line_coverage import measure_coverage
from ...python.inside.report import open_report
from .reporter import Reporter

_NO_TESTS_STATUS = 5


def main(request: dict[str, Any]) -> None:
    exit_now = os._exit  # Bound now, since tests replace it.
    send = open_report(request, "main")
    with enforce_coverage_floor(request, send), measure_coverage(request, send) as recorder:
        reporter = Reporter(request, send, recorder)
        reporter.install()
        status, error = _run_program(request["program"], request["args"])
    if not reporter.has_seen_suite:
        _flush()
        if not status:
            print("The command ran no unittest suite in its own process", flush=True)
        exit_now(status or 1)

    reporter.report_deselected()
    reporter.report_case_files()
    for name in find_silent_assertions({"fail": partial(unittest.TestCase().fail, "on purpose")}):
        send("tampered", reason=f"{name} no longer fails")
    is_unexplained = status not in (0, _NO_TESTS_STATUS) and not reporter.results.failures
    if request["has_gates"] and error:
        send("gate", name="exception", message=f"the test command raised {error}")
    elif request["has_gates"] and is_unexplained:
        message = f"the test command exited with status {status}, although no test failed"
        send("gate", name="exit status", message=message)
    send("end", status=int(status != 0))
    _flush()
    exit_now(0)  # Without waiting for the threads and exit handlers that tests left behind.


def _run_program(program: list[str], args: list[str]) -> tuple[int, str]:
    """Run `-m MODULE` or a script. Return its exit status, and the exception that ended it."""
    sys.argv = [program[-1], *args]
    try:
        if program[0] == "-m":
            _set_first_import_folder(Path.cwd())
            runpy.run_module(program[1], run_name="__main__", alter_sys=True)
        else:
            script = Path(program[0]).absolute()
            _set_first_import_folder(script.resolve().parent)
            runpy.run_path(str(script), run_name="__main__")
    except SystemExit as request_to_exit:
        code = request_to_exit.code
        if code is None or isinstance(code, int):
            return int(code or 0), ""
        print(code, file=sys.stderr)
        return 1, ""
    except BaseException as error:
        traceback.print_exc()
        return 1, traceback.format_exception_only(type(error), error)[-1].strip()
    return 0, ""


def _set_first_import_folder(folder: Path) -> None:
    """Replace the loader's folder, unless Python's options say that there is to be none."""
    if not sys.flags.isolated and not getattr(sys.flags, "safe_path", False):
        sys.path[0] = str(folder)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
