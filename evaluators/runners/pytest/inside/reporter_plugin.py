"""The pytest plugin that reports to the host what really ran, in signed lines.

The code under test shares this process, so nothing that pytest says is taken on trust. Each file
gets a test that must fail, and a test passes only if its body was entered and raised nothing.
"""

from __future__ import annotations

import os
import secrets
from typing import Any

import pytest

from ...python.inside.line_coverage import LineRecorder
from ...python.inside.report import HangTimer, Send, print_now
from .body_watcher import NEVER_RAN, BodyWatcher
from .canary_tests import CanaryTests, find_disabled_assertions
from .describe_report import describe_failure, describe_skip, subtest_name
from .options_plugin import HookWrapper
from .selection import ItemSelector

_DETAILED_FAILURES = 200


class ReporterPlugin:
    """Watches each test, reports its result, and ends the process if a test hangs."""

    def __init__(
        self, request: dict[str, Any], send: Send, process: str, recorder: LineRecorder
    ) -> None:
        self._request = request
        self._send = send
        self._recorder = recorder
        self._selection = ItemSelector(request)
        self._canaries = CanaryTests(request["scratch"], send)
        self._watchers: dict[Any, BodyWatcher] = {}
        self._watchers_by_id: dict[str, BodyWatcher] = {}
        self._objections: dict[tuple[str, str], str] = {}
        """By test and phase, why it cannot count as passed. "" means that it can."""
        self._is_retried = False
        self._last_test = ""
        self._failures = 0
        self._pytest_sets_timer = False
        self._timer = HangTimer(request, process)
        self._getpid = os.getpid  # Bound now, since tests replace it.
        self._pid = os.getpid()
        self._fork_field = f"_{secrets.token_hex(8)}"
        """The attribute of a report in which a forked process hands over what it saw."""

    def pytest_configure(self, config: Any) -> None:
        if config.pluginmanager.has_plugin("faulthandler"):
            self._pytest_sets_timer = float(config.getini("faulthandler_timeout") or 0) > 0

    def stop_timer(self) -> None:
        self._timer.stop()

    def pytest_itemcollected(self, item: Any) -> None:
        self._selection.add(item)
        function = None
        if isinstance(item, pytest.Function):
            function = item.function
        judges_return_value = self._request["judges_return_values"]
        self._watchers[item] = BodyWatcher(function, judges_return_value=judges_return_value)
        self._watchers_by_id[self._selection.test_id(item.nodeid)] = self._watchers[item]

    def pytest_collectreport(self, report: Any) -> None:
        self._timer.restart()
        self._recorder.resume()
        if not report.passed:
            file = self._selection.test_id(report.nodeid)
            self._send("file", file=file, **self._describe(report))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: Any) -> None:
        session.items[:] = self._selection.choose(session.items, self._send)
        self._canaries.prepare(session.items)
        for item in session.items:  # A hook may have renamed them.
            self._watchers_by_id[self._selection.test_id(item.nodeid)] = self._watcher_of(item)

    def _watcher_of(self, item: Any) -> BodyWatcher:
        """Return a test's watcher. An item that takes the place of a test has to run its body."""
        test = self._selection.test_id(item.nodeid)
        watcher = self._watchers.get(item) or self._watchers_by_id.get(test)
        # A plugin may make a new test after collection, and then there is no code to look for.
        return watcher or BodyWatcher(None, judges_return_value=False)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> HookWrapper:
        self._canaries.visit(item)
        yield

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if self._pytest_sets_timer or not self._timer.is_fresh():
            self._timer.restart()
        self._recorder.resume()
        self._objections = {}
        test = self._selection.test_id(nodeid)
        if self._is_retried and test == self._last_test:
            self._send("retry", test=test)
        self._is_retried = False
        self._last_test = test
        self._send("start", test=test)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: Any) -> HookWrapper:
        watcher = self._watcher_of(item)
        phase = (self._selection.test_id(item.nodeid), "call")
        self._recorder.resume()
        watcher.start(is_intercepted=self._is_intercepted(item, watcher))
        outcome = yield
        self._objections[phase] = watcher.stop()
        if outcome.excinfo:
            self._objections[phase] = _raised(outcome.excinfo[0].__name__)

    def _is_intercepted(self, item: Any, watcher: BodyWatcher) -> bool:
        """Return True if something that no canary meets stands between us and the test's body."""
        if "runtest" in vars(item) or not watcher.is_body_of(getattr(item, "function", None)):
            return True
        for hook in item.config.hook.pytest_runtest_call.get_hookimpls():  # The innermost is first.
            if hook.hookwrapper or getattr(hook, "wrapper", False):
                return hook.plugin is not self
        return False

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: Any, nextitem: Any) -> HookWrapper:
        if item in self._watchers:
            self._canaries.call_on_leaving(item, nextitem)
        yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> HookWrapper:
        outcome = yield
        phase = (self._selection.test_id(item.nodeid), call.when)
        if call.excinfo is not None:
            self._objections[phase] = _raised(call.excinfo.typename)
        if self._getpid() != self._pid and not outcome.excinfo:
            lines = {}
            if call.when == "teardown":
                lines = self._recorder.export()
            setattr(outcome.get_result(), self._fork_field, [self._objections.get(phase), lines])

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        test = self._selection.test_id(report.nodeid)
        if test not in self._watchers_by_id:  # Some hooks give reports a title in place of the id.
            test = self._last_test or test
        # By phase, since a plugin that retries tests logs all phases after the last has run.
        objection = self._objections.pop((test, report.when), None)
        if self._fork_field in vars(report):
            objection, lines = vars(report).pop(self._fork_field)
            self._recorder.add(lines)
        if not report.passed:
            self._timer.mark_stale()  # pytest stops the timer at a failure.

        if not (report.passed or report.failed or report.skipped):
            self._is_retried = True
        elif hasattr(report, "context"):
            fields = self._judge(report, objection)
            self._send("subtest", test=test, name=subtest_name(report), **fields)
        elif report.when == "call":
            if objection is None:
                objection = NEVER_RAN
            self._send("result", test=test, **self._judge(report, objection))
        elif objection or not report.passed:
            self._send("result", test=test, **self._judge(report, objection))

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._send("finish", test=self._selection.test_id(nodeid))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._timer.restart()
        for name in find_disabled_assertions():
            self._send("tampered", reason=f"{name} no longer fails")

    @pytest.hookimpl(hookwrapper=True)
    def pytest_unconfigure(self) -> HookWrapper:
        yield
        # The host cuts what stands between the markers out of the log.
        print_now(self._request["canary_marker"])
        self._canaries.run_all(self._timer.restart)
        print_now(self._request["canary_marker"])

    def _judge(self, report: Any, objection: str | None) -> dict[str, Any]:
        """Return the fields of the event for a report, which may be wrong to say passed."""
        if not report.passed:
            return self._describe(report)
        if objection:
            return {"outcome": "failed", "message": objection}
        if hasattr(report, "wasxfail"):
            return {"outcome": "xpassed"}
        return {"outcome": "passed"}

    def _describe(self, report: Any) -> dict[str, Any]:
        if report.skipped:
            return describe_skip(report)
        self._failures += 1
        return describe_failure(report, in_detail=self._failures <= _DETAILED_FAILURES)


def _raised(exception_name: str) -> str:
    return f"it raised {exception_name}, yet was reported as passed"
