"""Evidence about a test that does not come from unittest, which code under test can patch."""

from __future__ import annotations

import mmap
import secrets
import sys
import threading
import unittest
from types import ModuleType
from typing import Any

from .naming import tests_in

__unittest = True  # unittest leaves this module's frames out of tracebacks.

_STANDARD_RUN = unittest.TestCase.run


class BodyWatch:
    """Notices whether a test's own code is entered, and what it raises."""

    def __init__(self) -> None:
        self.raised: str | None = None
        # Shared memory, since some test classes run each test in a forked process.
        self._entered = mmap.mmap(-1, 1)
        self._test: Any = None
        self._body: Any = None

    @property
    def was_entered(self) -> bool:
        return bool(self._entered[0])

    def start(self, test: Any, body: Any) -> None:
        """Watch a test. `body` is the code object of its method, as it was collected."""
        self.raised = None
        self._entered[0] = body is None or sys.getprofile() is not None
        self._test = test
        self._body = body
        if hasattr(test, "_callTestMethod"):
            vars(test)["_callTestMethod"] = self._call_method
        # Profiling slows `setUp`, so it starts early only where `_call_method` may be bypassed.
        if getattr(type(test), "run", None) is not _STANDARD_RUN:
            self._start_profiling()

    def stop(self) -> None:
        self._stop_profiling()
        getattr(self._test, "__dict__", {}).pop("_callTestMethod", None)
        self._test = None

    def _call_method(self, method: Any) -> Any:
        test = self._test
        self.raised = None
        self._start_profiling()
        try:
            return type(test)._callTestMethod(test, method)
        except BaseException as error:
            self.raised = type(error).__name__
            raise

    def _start_profiling(self) -> None:
        if not self.was_entered and sys.getprofile() is None:
            threading.setprofile(self._notice)
            sys.setprofile(self._notice)

    def _stop_profiling(self) -> None:
        if sys.getprofile() == self._notice:
            sys.setprofile(None)
            threading.setprofile(None)

    def _notice(self, frame: Any, *_: object) -> None:
        if frame.f_code is self._body:
            self._entered[0] = True
        if self._entered[0]:
            self._stop_profiling()


def body_of(test: Any) -> Any:
    """Return the code object of a test's method, or None if it has none."""
    method = getattr(test, getattr(test, "_testMethodName", ""), None)
    return getattr(method, "__code__", None)


def canary_passes(module: str) -> bool:
    """Run a failing test with an unguessable name, as if it stood in a module of the project.

    It gets a result of its own, so the project's log and exit status never show it.
    """

    def body(self: unittest.TestCase) -> None:
        self.assertEqual(len("ab"), 3)  # noqa: PT009

    name = f"test_{secrets.token_hex(6)}"
    members = {name: body, "__module__": module}
    canary_class = type(f"Test{secrets.token_hex(6)}", (unittest.TestCase,), members)
    home = ModuleType(module)
    setattr(home, canary_class.__name__, canary_class)
    result = _CanaryResult()
    try:
        # Not as a suite, which would set up the project's module once more.
        for canary in tests_in(unittest.TestLoader().loadTestsFromModule(home)):
            canary(result)
    except Exception:
        return False  # The project has adapted `TestCase` to its own kind of result.
    return result.has_passed


class _CanaryResult(unittest.TestResult):
    has_passed = False

    def addSuccess(self, test: Any) -> None:
        self.has_passed = True

    def addFailure(self, test: Any, err: Any) -> None:
        """Keep nothing. Formatting the traceback would take longer than the test."""
