"""Evidence about a test that does not come from unittest, which code under test can patch."""

from __future__ import annotations

import secrets
import unittest
from types import ModuleType
from typing import Any

from ...python.inside.body_watcher import BodyWatcher
from .naming import tests_in

__unittest = True  # unittest leaves this module's frames out of tracebacks.

_STANDARD_RUN = unittest.TestCase.run


def watch(test: Any, body: Any) -> BodyWatcher:
    """Watch a test until `stop_watching`. `body` is its method's code, as it was collected."""
    watcher = BodyWatcher(body)

    def call_method(method: Any) -> Any:
        watcher.raised = ""  # If it is called again, the last call counts.
        watcher.start()
        try:
            return type(test)._callTestMethod(test, method)
        except BaseException as error:
            watcher.raised = type(error).__name__
            raise

    if hasattr(test, "_callTestMethod"):
        vars(test)["_callTestMethod"] = call_method
    # Profiling slows `setUp`, so it starts early only where `call_method` may be bypassed.
    if getattr(type(test), "run", None) is not _STANDARD_RUN:
        watcher.start()
    return watcher


def stop_watching(test: Any, watcher: BodyWatcher) -> str:
    """Return why the test cannot count as passed, or "" if it can."""
    getattr(test, "__dict__", {}).pop("_callTestMethod", None)
    return watcher.stop()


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
