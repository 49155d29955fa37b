"""Run SymPy's `bin/test` in this process, and report what really ran.

The hooks are on SymPy's runner and its reporter, which stay in place and print what they always do.
"""

from __future__ import annotations

import importlib
import os
import sys
import traceback
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

from ...python.inside.body_watcher import BodyWatcher
from ...python.inside.report import (
    HangTimer,
    Send,
    TestFilter,
    open_report,
    report_disabled_assertions,
    report_passed_canary,
    shorten,
)
from ...python.inside.run_program import flush_output, run_program, wrap_method
from .tripwires import canary_passes, find_disabled_assertions, watch


def main(request: dict[str, Any]) -> None:
    exit_now = os._exit  # Bound now, since tests replace it.
    send = open_report(request, "main")
    reporter = Reporter(request, send)
    sys.path.insert(0, request["work"])
    reporter.install(importlib.import_module(f"{request['package']}.runtests"))
    status, error = run_program(request["program"], request["args"])
    helpers = importlib.import_module(f"{request['package']}.pytest")
    report_disabled_assertions(send, find_disabled_assertions(helpers))
    flush_output()
    if error:
        exit_now(1)
    send("end", status=int(status != 0))
    exit_now(0)  # Without waiting for the threads and exit handlers that tests left behind.


class Reporter:
    """Hooks into SymPy's runner, picks the tests that the request asks for, and watches them."""

    def __init__(self, request: dict[str, Any], send: Send) -> None:
        self._request = request
        self._send = send
        self._filter = TestFilter(request)
        self._timer = HangTimer(request, "main")
        self._path = ""
        """Of the file that is being run. It is empty while a canary runs."""
        self._uses: Counter[str] = Counter()
        self._planned: list[str] = []
        self._test = ""
        self._watcher: BodyWatcher | None = None

    @property
    def _file(self) -> str:
        return os.path.relpath(self._path, self._request["work"])

    def install(self, runtests: Any) -> None:
        wrap_method(runtests.SymPyTests, "test_file", self._run_file)
        wrap_method(runtests.SymPyTests, "matches", self._select)
        listeners: dict[str, Callable[..., None]] = {
            "entering_filename": self._on_collected,
            "entering_test": self._on_start,
            "import_error": lambda _, error: self._on_error(error),
            "test_fail": self._on_error,
            "test_exception": self._on_error,
            "test_pass": lambda *_: self._finish(outcome="passed"),
            "test_xpass": lambda *_: self._finish(outcome="xpassed"),
            "test_skip": lambda why="": self._finish(outcome="skipped", message=str(why)),
            "test_xfail": partial(
                self._finish, outcome="skipped", message="xfail", expected_failure=True
            ),
        }
        for name, listener in listeners.items():
            wrap_method(runtests.PyTestReporter, name, partial(_call_both, listener))

    def _run_file(self, run: Any, runner: Any, path: str, *args: Any, **kwargs: Any) -> None:
        def run_file(file: str) -> None:
            self._timer.restart()
            run(runner, file, *args, **kwargs)

        self._path = path
        self._uses.clear()
        self._planned = []
        run_file(path)
        self._path = ""
        if canary_passes(runner, run_file, self._request["scratch"]):
            report_passed_canary(self._send)

    def _select(self, matches: Any, runner: Any, function: Any) -> bool:
        """Give a test its id, and say whether it is to run. Tests come in their running order."""
        if not self._path:
            return True
        test = f"{self._file}::{function.__name__}"
        self._uses[test] += 1
        if self._uses[test] > 1:
            test += f"[{self._uses[test]}]"
        if not (matches(runner, function) and self._filter.wants(test)):
            return False
        if self._request["collect_only"]:
            self._report_collected([test])
            return False
        self._planned.append(test)
        return True

    def _report_collected(self, tests: list[str]) -> None:
        self._send("collected", tests=tests, deselected=[], doctests={}, more=True)

    def _on_collected(self, *_: object) -> None:
        self._report_collected(self._planned)

    def _on_start(self, function: Any) -> None:
        self._test = self._planned.pop(0)
        if not self._timer.is_fresh():
            self._timer.restart()
        self._send("start", test=self._test)
        self._watcher = watch(function, self._path)

    def _on_error(self, error: Any) -> None:
        fields = {
            "outcome": "failed",
            "message": shorten(traceback.format_exception_only(*error[:2])[-1].strip(), 400),
            "detail": shorten("".join(traceback.format_exception(*error)), 3600),
        }
        if self._watcher is None:
            self._send("file", file=self._file, **fields)
        else:
            self._finish(**fields)

    def _finish(self, **fields: Any) -> None:
        """Report the current test's result. A pass needs more than the runner's word."""
        if self._watcher is None:
            return
        objection = self._watcher.stop()
        self._watcher = None
        if objection and fields["outcome"] in ("passed", "xpassed"):
            fields = {"outcome": "failed", "message": objection}
        self._send("result", test=self._test, **fields)
        self._send("finish", test=self._test)


def _call_both(listener: Any, method: Any, reporter: Any, *args: Any) -> Any:
    listener(*args)
    return method(reporter, *args)
