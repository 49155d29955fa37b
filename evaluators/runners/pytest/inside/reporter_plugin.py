"""The pytest plugin that reports to the host what really ran, in signed lines.

The code under test shares this process, so nothing that pytest says is taken on trust. Each file
gets a test that must fail, and a test passes only if its body was entered and raised nothing.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Generator
from typing import Any

import pytest

from ...python.inside.report import HangTimer, Send, TestFilter, shorten
from .canary_tests import CanaryTests, find_disabled_assertions

HookWrapper = Generator[None, Any, None]

_DETAILED_FAILURES = 200
# Every test runs, in one order, so that two runs can be compared.
_FIXED_OPTIONS = {
    "maxfail": 0,
    "stepwise": False,
    "usepdb": False,
    "randomly_seed": 0,
    "no_cov": True,
    "tbstyle": "short",
}


def override_options(config: Any, options: dict[str, Any]) -> None:
    """Set those of the options that pytest or an installed plugin knows."""
    for name, value in options.items():
        if hasattr(config.option, name):
            setattr(config.option, name, value)


class _Selection:
    """Picks the tests that the request asks for, from those that pytest collected."""

    def __init__(self, request: dict[str, Any]) -> None:
        self._request = request
        self._filter = TestFilter(request)
        self._first_ids: dict[Any, str] = {}
        self._ids_without_group: dict[str, str] = {}

    def add(self, item: Any) -> None:
        """Note a test as it is collected, before any hook can rename or deselect it."""
        self._first_ids[item] = item.nodeid

    def test_id(self, nodeid: str) -> str:
        """Return the id without the `@group` that pytest-xdist adds in its workers."""
        return self._ids_without_group.get(nodeid, nodeid)

    def choose(self, items: list[Any], send: Send) -> list[Any]:
        """Report what was collected, and return the tests to run."""
        for item, first_id in self._first_ids.items():
            if item.nodeid.startswith(f"{first_id}@"):
                self._ids_without_group[item.nodeid] = first_id
        offered = {self.test_id(item.nodeid) for item in items}
        wanted = [item for item in items if self._filter.wants(self.test_id(item.nodeid))]
        send(
            "collected",
            tests=[self.test_id(item.nodeid) for item in wanted],
            deselected=[test for test in self._first_ids.values() if test not in offered],
            doctests=self._swap_doctests(items),
        )
        if self._request["collect_only"]:
            return []
        return wanted

    def _swap_doctests(self, items: list[Any]) -> dict[str, str]:
        """Give doctests the examples that the request has for them, and return their own text.

        A doctest lives in the source, so its base version cannot be put back as a file.
        """
        docstrings = {}
        for item in items:
            doctest = getattr(item, "dtest", None)
            if doctest is None:
                continue
            test = self.test_id(item.nodeid)
            docstrings[test] = doctest.docstring
            text = self._request["doctests"].get(test, doctest.docstring)
            if text != doctest.docstring:
                doctest.examples = sys.modules["doctest"].DocTestParser().get_examples(text)
        return docstrings


class ReporterPlugin:
    """Watches each test, reports its result, and ends the process if a test hangs."""

    def __init__(self, request: dict[str, Any], send: Send, process: str) -> None:
        self._request = request
        self._send = send
        self._selection = _Selection(request)
        self._bodies: dict[Any, Any] = {}
        """The code object of each test function, as it was collected."""
        self._body_entered = True
        self._raised: str | None = None
        self._failures = 0
        self._pytest_sets_timer = False
        self._timer = HangTimer(request, process)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> HookWrapper:
        early_config.known_args_namespace.no_cov = True
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: Any) -> None:
        override_options(config, _FIXED_OPTIONS)
        if config.pluginmanager.has_plugin("faulthandler"):
            self._pytest_sets_timer = float(config.getini("faulthandler_timeout") or 0) > 0

    def pytest_itemcollected(self, item: Any) -> None:
        self._selection.add(item)
        if isinstance(item, pytest.Function):
            self._bodies[item] = getattr(item.function, "__code__", None)

    def pytest_collectreport(self, report: Any) -> None:
        self._timer.restart()
        if not report.passed:
            self._send("file", file=report.nodeid, **self._describe(report))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: Any) -> None:
        self._canaries = CanaryTests(self._request["scratch"])
        session.items[:] = self._schedule(self._selection.choose(session.items, self._send))

    def _schedule(self, items: list[Any]) -> list[Any]:
        """Return what pytest is to run."""
        return self._canaries.insert_into(items)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if self._pytest_sets_timer or not self._timer.is_fresh():
            self._timer.restart()
        self._raised = None
        self._body_entered = False
        if nodeid not in self._canaries.ids:
            self._send("start", test=self._selection.test_id(nodeid))

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: Any) -> HookWrapper:
        """Notice, with a profile function, whether the test's own code is entered."""
        body = self._bodies.get(item)
        other_profiler = sys.getprofile()

        def notice_body(frame: Any, *_: object) -> None:
            self._body_entered = self._body_entered or frame.f_code is body
            if self._body_entered:
                sys.setprofile(None)
                threading.setprofile(None)

        self._body_entered = body is None or other_profiler is not None
        if not self._body_entered:
            threading.setprofile(notice_body)
            sys.setprofile(notice_body)
        outcome = yield
        if other_profiler is None:
            sys.setprofile(None)
            threading.setprofile(None)
        if outcome.excinfo:
            self._raised = outcome.excinfo[0].__name__

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_makereport(self, call: Any) -> HookWrapper:
        yield
        if call.excinfo is not None:
            self._raised = call.excinfo.typename

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        raised = self._raised
        self._raised = None
        if not report.passed:
            self._timer.mark_stale()  # pytest stops the timer at a failure.
        is_subtest = hasattr(report, "context")
        is_call = report.when == "call" and not is_subtest
        test = self._selection.test_id(report.nodeid)

        if test in self._canaries.ids:
            if is_call and report.passed:
                self._send("tampered", reason="a test that must fail was reported as passed")
        elif not report.passed:
            if report.failed or not is_subtest:
                self._send("result", test=test, **self._describe(report))
        elif raised:
            message = f"it raised {raised}, yet was reported as passed"
            self._send("result", test=test, outcome="failed", message=message)
        elif is_call and not self._body_entered:
            message = "it was reported as passed, yet its body never ran"
            self._send("result", test=test, outcome="failed", message=message)
        elif is_call and hasattr(report, "wasxfail"):
            self._send("result", test=test, outcome="xpassed")
        elif is_call:
            self._send("result", test=test, outcome="passed")

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        if nodeid not in self._canaries.ids:
            self._send("finish", test=self._selection.test_id(nodeid))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self._timer.restart()
        for name in find_disabled_assertions():
            self._send("tampered", reason=f"{name} no longer fails")

    def _describe(self, report: Any) -> dict[str, Any]:
        """Return the fields of the event for a report that says skipped or failed."""
        if report.skipped:
            return _describe_skip(report)
        self._failures += 1
        fields = {"outcome": "failed", "message": shorten(_failure_message(report), 400)}
        if self._failures <= _DETAILED_FAILURES:
            fields["detail"] = _failure_detail(report)
        return fields


def _describe_skip(report: Any) -> dict[str, Any]:
    expected_failure = not isinstance(report.longrepr, tuple)
    if expected_failure:
        reason = f"xfail {getattr(report, 'wasxfail', '')}"
    else:
        reason = report.longrepr[2].removeprefix("Skipped: ")
    message = shorten(reason.strip(), 300)
    return {"outcome": "skipped", "message": message, "expected_failure": expected_failure}


def _failure_message(report: Any) -> str:
    """Return the line that best says why a test failed."""
    lines = report.longreprtext.strip().splitlines()
    errors = [line[1:].strip() for line in lines if line.startswith("E ")]
    for error in errors:
        if error.startswith("fixture '"):
            return str(error)
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash is not None and getattr(crash, "message", None):
        return str(crash.message)
    return str((errors or lines or ["failed"])[-1])


def _failure_detail(report: Any) -> str:
    """Return the traceback, followed by what the test printed."""
    detail = shorten(report.longreprtext, 3000)
    for name, output in report.sections[:3]:
        detail += f"\n--- {name}\n{shorten(output, 600)}"
    return detail
