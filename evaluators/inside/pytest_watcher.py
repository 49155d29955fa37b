"""The plugin that reports what really ran.

The code under test shares this process, so nothing that pytest says is taken on trust: each file
gets a test that must fail, and a test counts only if its body was entered and raised nothing.
"""

from __future__ import annotations

import faulthandler
import os
import sys
import threading
from collections.abc import Generator
from typing import Any

import pytest

from .pytest_leaks import Leaks
from .pytest_reports import Tell, describe
from .pytest_selection import Selection
from .pytest_tripwires import Tripwires, disarmed_assertions

_DETAILED_FAILURES = 200
# Setting the timer starts a thread, which costs more than a quick test.
_TIMER_SLACK = 0.1
# One order, to the end: every test is watched, and runs compare.
_SETTLED = {
    "maxfail": 0,
    "stepwise": False,
    "usepdb": False,
    "randomly_seed": 0,
    "no_cov": True,
    "tbstyle": "short",
}
Wrapper = Generator[None, Any, None]


def settle(config: Any, options: dict[str, Any]) -> None:
    for name, value in options.items():
        if hasattr(config.option, name):
            setattr(config.option, name, value)


class Watcher:
    def __init__(self, job: dict[str, Any], tell: Tell, process: str) -> None:
        self._job = job
        self._tell = tell
        self._stack_file = os.open(f"{job['scratch']}/{process}.stack", os.O_WRONLY | os.O_CREAT)
        self._selection = Selection(job)
        self._bodies: dict[Any, Any] = {}
        self._raised: str | None = None
        self._entered = True
        self._failures = 0
        self._pytest_sets_the_timer = False
        self._clock = os.times  # Bound now, and a clock that tests do not freeze.
        self.allow_time()

    def allow_time(self) -> None:
        seconds = self._job["test_seconds"] + _TIMER_SLACK
        faulthandler.dump_traceback_later(seconds, file=self._stack_file, exit=True)
        self._timer_is_fresh_until = self._clock().elapsed + _TIMER_SLACK

    @pytest.hookimpl(hookwrapper=True)
    def pytest_load_initial_conftests(self, early_config: Any) -> Wrapper:
        early_config.known_args_namespace.no_cov = True
        yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: Any) -> None:
        settle(config, _SETTLED)
        if config.pluginmanager.has_plugin("faulthandler"):
            self._pytest_sets_the_timer = float(config.getini("faulthandler_timeout") or 0) > 0

    def pytest_itemcollected(self, item: Any) -> None:
        self._selection.note(item)
        if isinstance(item, pytest.Function):
            self._bodies[item] = getattr(item.function, "__code__", None)

    def pytest_collectreport(self, report: Any) -> None:
        self.allow_time()
        if not report.passed:
            self._tell("file", file=report.nodeid, **self._describe(report))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: Any) -> None:
        self._tripwires = Tripwires(self._job["scratch"])
        session.items[:] = self._arrange(self._selection.choose(session.items, self._tell))

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(self, session: Any) -> Wrapper:
        is_sought = self._job["looks_for_leaks"] and session.items
        leaks = Leaks(self._job["work"]) if is_sought else None
        self._between_tests()
        yield
        if leaks and (leak := leaks.find()):
            self._tell("leak", what=leak)

    def _between_tests(self) -> None:
        """Only a worker ever waits."""

    def _arrange(self, items: list[Any]) -> list[Any]:
        return list(self._tripwires.woven_into(items))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        is_fresh = 0 < self._timer_is_fresh_until - self._clock().elapsed < 2 * _TIMER_SLACK
        if self._pytest_sets_the_timer or not is_fresh:
            self.allow_time()
        self._raised, self._entered = None, False
        if nodeid not in self._tripwires.names:
            self._tell("start", test=self._selection.name(nodeid))

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: Any) -> Wrapper:
        body, previous = self._bodies.get(item), sys.getprofile()

        def notice(frame: Any, *_: object) -> None:
            self._entered = self._entered or frame.f_code is body
            if self._entered:
                sys.setprofile(None)
                threading.setprofile(None)

        self._entered = body is None or previous is not None
        if not self._entered:
            threading.setprofile(notice)
            sys.setprofile(notice)
        outcome = yield
        if previous is None:
            sys.setprofile(None)
            threading.setprofile(None)
        if outcome.excinfo:
            self._raised = outcome.excinfo[0].__name__

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_makereport(self, call: Any) -> Wrapper:
        yield
        if call.excinfo is not None:
            self._raised = call.excinfo.typename

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        raised, self._raised = self._raised, None
        if not report.passed:
            self._timer_is_fresh_until = 0  # pytest stops the timer at a failure.
        is_call = report.when == "call" and not hasattr(report, "context")
        test = self._selection.name(report.nodeid)
        if test in self._tripwires.names:
            if is_call and report.passed:
                self._tell("tampered", how="a test that must fail was reported as passed")
        elif not report.passed:
            if report.failed or not hasattr(report, "context"):
                self._tell("result", test=test, **self._describe(report))
        elif raised:
            message = f"it raised {raised}, yet was reported as passed"
            self._tell("result", test=test, outcome="failed", message=message)
        elif is_call and not self._entered:
            message = "it was reported as passed, yet its body never ran"
            self._tell("result", test=test, outcome="failed", message=message)
        elif is_call:
            outcome = "xpassed" if hasattr(report, "wasxfail") else "passed"
            self._tell("result", test=test, outcome=outcome, seconds=report.duration)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        if nodeid not in self._tripwires.names:
            self._tell("finish", test=self._selection.name(nodeid))

    def _describe(self, report: Any) -> dict[str, Any]:
        self._failures += report.failed
        return describe(report, in_detail=self._failures <= _DETAILED_FAILURES)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        self.allow_time()
        for name in disarmed_assertions():
            self._tell("tampered", how=f"{name} no longer fails")
