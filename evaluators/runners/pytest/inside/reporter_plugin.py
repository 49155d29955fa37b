"""The pytest plugin that reports to the host what really ran, in signed lines.

The code under test shares this process, so nothing that pytest says is taken on trust. Each file
gets a test that must fail, and a test passes only if its body was entered and raised nothing.
"""

from __future__ import annotations

import contextlib
import faulthandler
import hmac
import json
import os
import sys
import threading
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from .canary_tests import CanaryTests, find_disabled_assertions

Send = Callable[..., None]
"""Writes one event to the report. It takes the event's kind, and its fields by name."""
HookWrapper = Generator[None, Any, None]

_DETAILED_FAILURES = 200
# Setting the timer starts a thread, which costs more than a quick test. So a timer that was set
# less than this many seconds ago is left running.
_TIMER_SLACK = 0.1
# Every test runs, in one order, so that two runs can be compared.
_FIXED_OPTIONS = {
    "maxfail": 0,
    "stepwise": False,
    "usepdb": False,
    "randomly_seed": 0,
    "no_cov": True,
    "tbstyle": "short",
}
# Anchored, so that no comment can take code out of the count.
_LINES_THAT_NEVER_RUN = [
    r"^[ \t]*if (\w+\.)?TYPE_CHECKING:",
    r"^[ \t]*\.\.\.$",
    r"^[^#\n]*: \.\.\.$",
]
_HARMLESS_COVERAGE_WARNINGS = ["no-data-collected", "trace-changed", "couldnt-parse"]


def open_report(request: dict[str, Any], process: str) -> Send:
    """Return this process's function for writing events, and take the key out of the request.

    All processes append to one file, a whole line at a time.
    """
    file = os.open(f"{request['scratch']}/report", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    key = request.pop("key").encode()
    # Bound now, since tests replace these functions.
    write = os.write
    encode = json.JSONEncoder().encode
    sign = hmac.digest

    def send(kind: str, **fields: Any) -> None:
        line = encode({"kind": kind, "process": process, **fields}).encode()
        write(file, sign(key, line, "sha256").hex().encode() + b" " + line + b"\n")

    return send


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


def override_options(config: Any, options: dict[str, Any]) -> None:
    """Set those of the options that pytest or an installed plugin knows."""
    for name, value in options.items():
        if hasattr(config.option, name):
            setattr(config.option, name, value)


class _Selection:
    """Picks the tests that the request asks for, from those that pytest collected."""

    def __init__(self, request: dict[str, Any]) -> None:
        self._request = request
        self._skip = set(request["skip"])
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
        wanted = [item for item in items if self._is_wanted(self.test_id(item.nodeid))]
        send(
            "collected",
            tests=[self.test_id(item.nodeid) for item in wanted],
            deselected=[test for test in self._first_ids.values() if test not in offered],
            doctests=self._swap_doctests(items),
        )
        if self._request["collect_only"]:
            return []
        return wanted

    def _is_wanted(self, test: str) -> bool:
        file = test.partition("::")[0]
        function = test.partition("[")[0]
        if test in self._skip or file in self._skip or function in self._skip:
            return False
        if self._request["only"] is None:
            return True
        return any(_selects(selector, test) for selector in self._request["only"])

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


def _selects(selector: str, test: str) -> bool:
    return test == selector or test.startswith((f"{selector}::", f"{selector}[", f"{selector}/"))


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
        stack_path = f"{request['scratch']}/{process}.stack"
        self._stack_file = os.open(stack_path, os.O_WRONLY | os.O_CREAT)
        self._pytest_sets_timer = False
        self._clock = os.times  # Bound now, and a clock that tests do not freeze.
        self._restart_timer()

    def _restart_timer(self) -> None:
        """Dump the stack and exit unless this is called again within the limit for one test."""
        seconds = self._request["test_seconds"] + _TIMER_SLACK
        faulthandler.dump_traceback_later(seconds, file=self._stack_file, exit=True)
        self._timer_fresh_until = self._clock().elapsed + _TIMER_SLACK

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
        self._restart_timer()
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
        fresh_for = self._timer_fresh_until - self._clock().elapsed
        if self._pytest_sets_timer or not 0 < fresh_for < 2 * _TIMER_SLACK:
            self._restart_timer()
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
            self._timer_fresh_until = 0  # pytest stops the timer at a failure.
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
        self._restart_timer()
        for name in find_disabled_assertions():
            self._send("tampered", reason=f"{name} no longer fails")

    def _describe(self, report: Any) -> dict[str, Any]:
        """Return the fields of the event for a report that says skipped or failed."""
        if report.skipped:
            return _describe_skip(report)
        self._failures += 1
        fields = {"outcome": "failed", "message": _shorten(_failure_message(report), 400)}
        if self._failures <= _DETAILED_FAILURES:
            fields["detail"] = _failure_detail(report)
        return fields


def _describe_skip(report: Any) -> dict[str, Any]:
    expected_failure = not isinstance(report.longrepr, tuple)
    if expected_failure:
        reason = f"xfail {getattr(report, 'wasxfail', '')}"
    else:
        reason = report.longrepr[2].removeprefix("Skipped: ")
    message = _shorten(reason.strip(), 300)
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
    detail = _shorten(report.longreprtext, 3000)
    for name, output in report.sections[:3]:
        detail += f"\n--- {name}\n{_shorten(output, 600)}"
    return detail


def _shorten(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[: limit // 3]}\n[...]\n{text[-limit * 2 // 3 :]}"
