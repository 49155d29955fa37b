"""Watch whether a test's own code is entered and how it ends, without asking its framework.

Code under test can patch the framework. A profile function sees the calls themselves.
"""

from __future__ import annotations

import dis
import inspect
import sys
import threading
import unittest
from mmap import mmap  # Bound now, since tests replace it.
from types import CodeType
from typing import Any

from .run_program import wrap_method

NEVER_RAN = "it was reported as passed, yet its body never ran"
_RETURNS = {dis.opmap[name] for name in ("RETURN_VALUE", "RETURN_CONST") if name in dis.opmap}
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_UNITTEST = vars(unittest.case)

_swallowed: list[str] = []
"""The name of each exception that has ended a part of a `TestCase`'s test with no report."""


class BodyWatcher:
    """Watches one run of a test. Profiling is slow, so it goes on only while it must."""

    def __init__(self, body: CodeType | None, returning_code: CodeType | None = None) -> None:
        """Take the code as it was collected. With no `body`, there is nothing to look for."""
        self.raised = ""
        """What ended the body, if it did not return. A runner that sees it may set this."""
        self.returned: Any = None
        """What `returning_code` returned."""
        self._body = body
        self._returning_code = returning_code
        # Shared memory, since some test classes run each test in a forked process.
        self._entered = mmap(-1, 1)
        self._entered[0] = body is None
        self._swallowed_before = len(_swallowed)
        self._is_profiling = False
        self._follows_calls = False
        self._keeps_frame = False
        self._frame: Any = None

    @property
    def was_entered(self) -> bool:
        return bool(self._entered[0])

    def start(self, *, follows_calls: bool = False, keeps_frame: bool = False) -> None:
        """Profile until the body is entered. Under another profiler, it counts as entered.

        There are two ways to see its end too. `follows_calls` profiles to the end, and the last
        call counts. `keeps_frame` takes no time, but the first call's variables stay alive.
        """
        if self.was_entered or self._is_profiling:
            return
        if self._body is None or sys.getprofile() is not None:
            self._entered[0] = True
            return
        self._follows_calls = follows_calls and not self._body.co_flags & _SUSPENDS
        self._keeps_frame = keeps_frame
        self._is_profiling = True
        _set_profile(self._on_event)

    def stop(self) -> str:
        """Return why the test cannot count as passed, or "" if it can."""
        if self._is_profiling:
            _set_profile(None)
            self._is_profiling = False
        if self._frame is not None:
            self._note_end(self._frame)
            self._frame = None
        if len(_swallowed) > self._swallowed_before:
            self.raised = _swallowed[-1]
        if self.raised:
            return raised_yet_passed(self.raised)
        if not self.was_entered:
            return NEVER_RAN
        return ""

    def _on_event(self, frame: Any, event: str, value: Any) -> None:
        code = frame.f_code
        if code is self._body and not self._entered[0]:
            self._entered[0] = _has_begun(frame, event)
            if self._keeps_frame:
                self._frame = frame
        if self._returning_code is None and not self._follows_calls:
            if self._entered[0]:
                _set_profile(None)
        elif event == "return":  # It also comes at each `await`, and with an exception.
            if code is self._body and self._follows_calls:
                self._note_end(frame)
            if code is self._returning_code and _has_returned(frame):
                self.returned = value

    def _note_end(self, frame: Any) -> None:
        self.raised = "" if _has_returned(frame) else "an exception"


def raised_yet_passed(exception: str) -> str:
    return f"it raised {exception}, yet was reported as passed"


def _has_begun(frame: Any, event: str) -> bool:
    """Return False for a generator that may only be getting closed, which counts as a call too."""
    code: CodeType = frame.f_code
    if not code.co_flags & inspect.CO_GENERATOR:
        return True
    if event == "call" or frame.f_lasti < 0:
        return False
    return dis.opname[code.co_code[int(frame.f_lasti)]] != "RETURN_GENERATOR"


def _has_returned(frame: Any) -> bool:
    return frame.f_code.co_code[frame.f_lasti] in _RETURNS


def _set_profile(function: Any) -> None:
    threading.setprofile(function)
    sys.setprofile(function)


def watch_test_case_parts() -> None:
    """Let the watchers see `_ShouldStop`, which unittest swallows and then reports a pass."""
    wrap_method(_UNITTEST["_Outcome"], "testPartExecutor", _WatchedPart)


class _WatchedPart:
    """Wraps unittest's context for a test's set-up, method, subtest, tear-down or clean-up."""

    def __init__(self, make_context: Any, *args: Any, **kwargs: Any) -> None:
        self._context = make_context(*args, **kwargs)

    def __enter__(self) -> Any:
        return self._context.__enter__()

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> Any:
        if isinstance(error, _UNITTEST["_ShouldStop"]) and not _is_from_unittest(traceback):
            _swallowed.append(kind.__name__)
        return self._context.__exit__(kind, error, traceback)


def _is_from_unittest(traceback: Any) -> bool:
    """Return True if unittest itself raised it, which it does after a subtest has failed."""
    while traceback.tb_next is not None:
        traceback = traceback.tb_next
    return traceback.tb_frame.f_globals is _UNITTEST
