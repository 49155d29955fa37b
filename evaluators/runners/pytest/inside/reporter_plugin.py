"""The pytest plugin that reports to the host what really ran, in signed lines.

The code under test shares this process, so nothing that pytest says is taken on trust. Each file
gets a test that must fail, and a test passes only if its body was entered and raised nothing.
"""

from __future__ import annotations

import os
import re
import secrets
from collections import Counter
from typing import Any

import pytest

from ...python.inside.body_watcher import (
    NEVER_RAN,
    BodyWatcher,
    raised_yet_passed,
    watch_test_case_parts,
)
from ...python.inside.line_recorders import LineRecorder
from ...python.inside.report import (
    HangTimer,
    Send,
    TestFilter,
    print_now,
    report_disabled_assertions,
    shorten,
    swap_doctests,
)
from .options_plugin import HookWrapper
from .tripwires import CanaryTests, CollectedBody, find_disabled_assertions

_DETAILED_FAILURES = 200

_FRAME_LINE = re.compile(r"(?m)^\S.*?:\d+: ")
_FRAMES_AT_EACH_END = 20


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
        self._bodies: dict[Any, CollectedBody] = {}
        self._bodies_by_id: dict[str, CollectedBody] = {}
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
        watch_test_case_parts()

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
        self._bodies[item] = CollectedBody(function, judges_return_value=judges_return_value)
        self._bodies_by_id[self._selection.id_of(item)] = self._bodies[item]

    def pytest_collectreport(self, report: Any) -> None:
        self._timer.restart()
        if not report.passed:
            file = self._selection.test_id(report.nodeid)
            self._send("file", file=file, **self._describe(report))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: Any) -> None:
        session.items[:] = self._selection.choose(session.items, self._send)
        self._canaries.prepare(session.items)
        for item in session.items:  # A hook may have renamed them.
            self._bodies_by_id[self._selection.id_of(item)] = self._body_of(item)

    def _body_of(self, item: Any) -> CollectedBody:
        """Return a test's body. An item that takes the place of a test has to run that test's."""
        test = self._selection.id_of(item)
        body = self._bodies.get(item) or self._bodies_by_id.get(test)
        # A plugin may make a new test after collection, and then there is no code to look for.
        return body or CollectedBody(None, judges_return_value=False)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: Any) -> HookWrapper:
        self._canaries.visit(item)
        self._selection.running = item
        yield

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if self._pytest_sets_timer or not self._timer.is_fresh():
            self._timer.restart()
        self._objections = {}
        test = self._selection.test_id(nodeid)
        if self._is_retried and test == self._last_test:
            self._send("retry", test=test)
        self._is_retried = False
        self._last_test = test
        self._send("start", test=test)

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: Any) -> HookWrapper:
        body = self._body_of(item)
        phase = (self._selection.id_of(item), "call")
        watcher = BodyWatcher(body.code, body.returning_code)
        # What stands between may swallow an exception, or call the body again.
        watcher.start(follows_calls=self._is_intercepted(item, body))
        outcome = yield
        self._objections[phase] = watcher.stop() or body.objection_to(watcher.returned)
        watcher.returned = None
        if outcome.excinfo:
            self._objections[phase] = raised_yet_passed(outcome.excinfo[0].__name__)

    def _is_intercepted(self, item: Any, body: CollectedBody) -> bool:
        """Return True if something that no canary meets stands between us and the test's body."""
        if "runtest" in vars(item) or not body.is_of(getattr(item, "function", None)):
            return True
        for hook in item.config.hook.pytest_runtest_call.get_hookimpls():  # The innermost is first.
            if hook.hookwrapper or getattr(hook, "wrapper", False):
                return hook.plugin is not self
        return False

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: Any, nextitem: Any) -> HookWrapper:
        if item in self._bodies:
            self._canaries.call_on_leaving(item, nextitem)
        yield

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_makereport(self, item: Any, call: Any) -> HookWrapper:
        outcome = yield
        is_forked = self._getpid() != self._pid
        if call.excinfo is None and not is_forked:
            return
        phase = (self._selection.id_of(item), call.when)
        if call.excinfo is not None:
            self._objections[phase] = raised_yet_passed(call.excinfo.typename)
        if is_forked and not outcome.excinfo:
            lines = {}
            if call.when == "teardown":
                lines = self._recorder.export()
            setattr(outcome.get_result(), self._fork_field, [self._objections.get(phase), lines])

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        test = self._selection.test_id(report.nodeid)
        if test not in self._bodies_by_id:  # Some hooks give reports a title in place of the id.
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
            self._send("subtest", test=test, name=_subtest_name(report), **fields)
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
        report_disabled_assertions(self._send, find_disabled_assertions())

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
            return _describe_skip(report)
        self._failures += 1
        return _describe_failure(report, in_detail=self._failures <= _DETAILED_FAILURES)


class ItemSelector:
    """Picks from the tests that pytest collected."""

    def __init__(self, request: dict[str, Any]) -> None:
        self._request = request
        self._filter = TestFilter(request)
        self._first_ids: dict[Any, str] = {}
        self._ids_without_group: dict[str, str] = {}
        self._name_counts: Counter[tuple[Any, str]] = Counter()
        self._suffixes: dict[Any, str] = {}
        self.running: Any = None

    def add(self, item: Any) -> None:
        """Note a test as it is collected, before any hook can rename or deselect it."""
        if item in self._first_ids:
            return
        self._first_ids[item] = item.nodeid
        self._name_counts[item.parent, item.nodeid] += 1
        count = self._name_counts[item.parent, item.nodeid]
        if count > 1:  # A collector of the project's own may give several tests one name.
            self._suffixes[item] = f"[{count}]"

    def id_of(self, item: Any) -> str:
        return self._from_top(item.nodeid) + self._suffixes.get(item, "")

    def test_id(self, nodeid: str) -> str:
        """Return the id of a file, or of the test that a report is about."""
        if self.running is not None and self.running.nodeid == nodeid:
            return self.id_of(self.running)
        return self._from_top(nodeid)

    def _from_top(self, nodeid: str) -> str:
        """Return the id from the top, without the `@group` that pytest-xdist adds in workers."""
        if nodeid in ("", "."):
            return ""
        return str(self._request["id_prefix"] + self._ids_without_group.get(nodeid, nodeid))

    def choose(self, items: list[Any], send: Send) -> list[Any]:
        """Report what was collected, and return the tests to run."""
        for item, first_id in self._first_ids.items():
            if item.nodeid.startswith(f"{first_id}@"):
                self._ids_without_group[item.nodeid] = first_id
        offered = {self.id_of(item) for item in items}
        found = [self.test_id(nodeid) for nodeid in self._first_ids.values()]
        wanted = [item for item in items if self._filter.wants(self.id_of(item))]
        doctests = [(self.id_of(item), getattr(item, "dtest", None)) for item in items]
        chosen = send(
            "collected",
            tests=[self.id_of(item) for item in wanted],
            deselected=[test for test in found if test not in offered],
            doctests=swap_doctests(doctests, self._request["doctests"]),
        )
        if self._request["collect_only"]:
            return []
        if chosen is not None:
            by_id = {self.id_of(item): item for item in wanted}
            return [by_id[test] for test in chosen]
        return wanted


def _describe_skip(report: Any) -> dict[str, Any]:
    expected_failure = not isinstance(report.longrepr, (tuple, list))
    if expected_failure:
        reason = f"xfail {getattr(report, 'wasxfail', '')}"
    else:
        reason = report.longrepr[2].removeprefix("Skipped: ")
    message = shorten(reason.strip(), 300)
    return {"outcome": "skipped", "message": message, "expected_failure": expected_failure}


def _describe_failure(report: Any, *, in_detail: bool) -> dict[str, Any]:
    text = report.longreprtext
    frames = _FRAME_LINE.findall(text)
    del frames[_FRAMES_AT_EACH_END:-_FRAMES_AT_EACH_END]
    fields = {
        "outcome": "failed",
        "message": shorten(_failure_message(report, text), 400),
        "frames": "\n".join(shorten(frame, 300) for frame in frames),
        "in_setup": report.when == "setup",
    }
    if in_detail:
        fields["detail"] = _failure_detail(report, text)
    return fields


def _subtest_name(report: Any) -> str:
    """Return a subtest's message and parameters, under pytest 9 and under pytest-subtests."""
    message = getattr(report.context, "msg", None)
    parameters = getattr(report.context, "kwargs", None)
    try:
        return shorten(" ".join(str(part) for part in (message, parameters) if part), 200)
    except Exception:  # A parameter cannot be printed.
        return ""


def _failure_message(report: Any, text: str) -> str:
    """Return the lines that best say why a test failed."""
    lines = text.strip().splitlines()
    errors = [line[1:].strip() for line in lines if line.startswith("E ")]
    for error in errors:
        if error.startswith("fixture '"):
            return error
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash is not None and getattr(crash, "message", None):
        return str(crash.message)
    if errors and report.when != "collect":
        # A forked test's traceback arrives as text. Its last block of errors is the message.
        last_block = re.findall(r"(?m)(?:^E(?: .*)?\n)+", text + "\n")[-1]
        return re.sub(r"(?m)^E {0,3}", "", last_block).strip()
    # An example's last line says only that it failed. What it got tells one failure from another.
    example = re.search(
        r"(?m)^(Expected(:| nothing)|UNEXPECTED EXCEPTION:|Exception raised:)", text
    )
    if example and not errors:
        return text[example.start() :].strip()
    return (errors or lines or ["failed"])[-1]


def _failure_detail(report: Any, text: str) -> str:
    """Return the traceback, followed by what the test printed."""
    detail = shorten(text, 3000)
    for name, output in report.sections[:3]:
        detail += f"\n--- {name}\n{shorten(output, 600)}"
    return detail
