"""Find the failures of a whole session that no test accounts for."""

from __future__ import annotations

import contextlib
from typing import Any

import pytest

from ...python.inside.line_recorders import LineRecorder
from ...python.inside.measure_coverage import report_floor
from ...python.inside.report import Send, print_now, shorten
from .options_plugin import HookWrapper

_PASSED = 0
_TESTS_FAILED = 1
_NO_TESTS = 5


class _WatchedStatus(int):
    """Stands in for the status of a session that has failed, to show whether a hook sets it.

    Otherwise one old failure would hide every gate, since both give the same status.
    """

    def __or__(self, other: int) -> int:
        if int(self) | other == self:
            return self
        return int(self) | other

    def __getattr__(self, name: str) -> Any:
        return getattr(pytest.ExitCode.TESTS_FAILED, name)


class HookOutputPlugin:
    """Marks in the log what hooks print as the session ends, which may be why they fail it."""

    def __init__(self, marker: str) -> None:
        self._marker = marker

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_sessionfinish(self) -> HookWrapper:
        print_now(self._marker)
        yield
        print_now(self._marker)


class GatesPlugin:
    """Tells how the tests ended from what plugins and hooks then made of the session."""

    def __init__(self, send: Send, recorder: LineRecorder) -> None:
        self.status_of_tests: int | None = None
        """The status before any hook at the session's end. None if it did not get that far."""
        self._send = send
        self._recorder = recorder
        self._has_failures = False
        self._has_passed = False
        self._has_named_gate = False
        self._was_failed_by_hook = False

    def pytest_collectreport(self, report: Any) -> None:
        self._has_failures = self._has_failures or report.failed

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        self._has_failures = self._has_failures or report.failed

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> HookWrapper:
        self.status_of_tests = int(exitstatus)
        watched = _WatchedStatus(_TESTS_FAILED)
        if exitstatus == _TESTS_FAILED:
            session.exitstatus = watched
        yield
        if session.exitstatus is watched:
            session.exitstatus = exitstatus
        elif exitstatus == _TESTS_FAILED and session.exitstatus not in (_PASSED, _NO_TESTS):
            self._was_failed_by_hook = True
        self._has_passed = session.exitstatus in (_PASSED, _NO_TESTS)
        checks = (
            self._note_hooks,
            self._check_coverage,
            self._check_snapshots,
            self._check_warnings,
        )
        for check in checks:
            # These read the plugins' own state. Should it differ, the status still tells.
            with contextlib.suppress(Exception):
                check(session.config)

    def conclude(self, status: int, error: BaseException | None) -> None:
        """Report a session that was failed for another reason than the gates known by name."""
        if self.status_of_tests not in (_PASSED, _TESTS_FAILED, _NO_TESTS):
            return
        is_unexplained = not self._has_failures and status not in (_PASSED, _NO_TESTS)
        if error is not None:
            reason = shorten(f"{type(error).__name__}: {error}", 400)
            self._send("gate", name="session", message=f"the session ended with {reason}")
        elif self._was_failed_by_hook or (is_unexplained and not self._has_named_gate):
            message = "a plugin or a hook failed the session at its end"
            self._send("gate", name="session", message=message, quotes_log=True)

    def _send_named(self, kind: str, **fields: Any) -> None:
        if not self._has_passed:
            self._has_named_gate = True
            self._send(kind, **fields)

    def _note_hooks(self, config: Any) -> None:
        """Tell the host if a conftest.py has a say in how the session ends."""
        for hook in config.hook.pytest_sessionfinish.get_hookimpls():
            if hook.plugin_name.endswith("conftest.py"):
                self._send("has_gates")

    def _check_coverage(self, config: Any) -> None:
        """Take over the lines that pytest-cov has measured, and look at its floor."""
        plugin = config.pluginmanager.get_plugin("_cov")
        if plugin is None or plugin.cov_controller is None:
            return
        self._recorder.add_measured_by(plugin.cov_controller.cov)
        if plugin.cov_total is None:
            return
        precision = getattr(plugin.options, "cov_precision", None) or 0
        report_floor(self._send_named, plugin.cov_total, plugin.options.cov_fail_under, precision)

    def _check_snapshots(self, config: Any) -> None:
        syrupy = config._syrupy
        is_off = getattr(syrupy, "disable_unused_snapshots", False)
        if is_off or syrupy.update_snapshots or syrupy.warn_unused_snapshots:
            return
        self._send("has_gates")
        unused = syrupy.report.num_unused
        if unused:
            message = f"syrupy fails the run for unused snapshots: {unused}"
            self._send_named("gate", name="snapshots", message=message, shortfall=unused)

    def _check_warnings(self, config: Any) -> None:
        terminal = config.pluginmanager.get_plugin("terminalreporter")
        limit = terminal._get_max_warnings()
        if limit is None:
            return
        self._send("has_gates")
        count = len(terminal.stats.get("warnings", ()))
        if count > limit:
            message = f"the number of warnings is {count}, and the project allows {limit}"
            self._send_named("gate", name="warnings", message=message, shortfall=count - limit)
