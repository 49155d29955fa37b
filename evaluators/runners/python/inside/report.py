"""Write the signed report, pick the tests that the host asks for, and end a test that hangs."""

from __future__ import annotations

import contextlib
import faulthandler
import hmac
import json
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from os import listdir
from time import sleep
from typing import Any

Send = Callable[..., Any]
"""Writes one event to the report. It takes the event's kind, and its fields by name.

For the collected tests it may return a list of them, and then only those are to run.
"""

# Setting the timer starts a thread, which costs more than a quick test. So a timer that was set
# less than this many seconds ago is left running.
_TIMER_SLACK = 0.1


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


def report_passed_canary(send: Send) -> None:
    send("tampered", reason="a test that must fail was reported as passed")


def report_disabled_assertions(send: Send, names: Iterable[str]) -> None:
    for name in names:
        send("tampered", reason=f"{name} no longer fails")


def print_now(text: str) -> None:
    """Write to the log, after all that has been printed so far."""
    with contextlib.suppress(Exception):
        sys.stdout.flush()
        os.write(1, text.encode())


def shorten(text: str, limit: int) -> str:
    """Return the text, without its middle if it is longer than the limit."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 3]}\n[...]\n{text[-limit * 2 // 3 :]}"


class TestFilter:
    """Applies the request's `only` and `skip`."""

    def __init__(self, request: dict[str, Any]) -> None:
        self._only = request["only"]
        self._prefixes = tuple(prefix for each in self._only or () for prefix in _prefixes(each))
        self._skip = set(request["skip"])

    def wants(self, test: str) -> bool:
        file = test.partition("::")[0]
        function = test.partition("[")[0]
        if test in self._skip or file in self._skip or function in self._skip:
            return False
        if self._only is None:
            return True
        return test.startswith(self._prefixes) or test in self._only


def selects(selector: str, test: str) -> bool:
    return test == selector or test.startswith(_prefixes(selector))


def _prefixes(selector: str) -> tuple[str, ...]:
    return (f"{selector}::", f"{selector}[", f"{selector}/")


def swap_doctests(doctests: Iterable[tuple[str, Any]], texts: Mapping[str, str]) -> dict[str, str]:
    """Give doctests the examples that `texts` has for their ids, and return their own text.

    A doctest lives in the source, so its base version cannot be put back as a file. A test that is
    no doctest comes with None.
    """
    docstrings = {}
    for test, doctest in doctests:
        if doctest is None:
            continue
        docstrings[test] = doctest.docstring
        text = texts.get(test, doctest.docstring)
        if text != doctest.docstring:
            doctest.examples = sys.modules["doctest"].DocTestParser().get_examples(text)
    return docstrings


def _end_timer_thread() -> None:
    """Cancel the timer, and give its thread time to go. From 3.12, `fork` warns of any thread."""
    faulthandler.cancel_dump_traceback_later()
    if sys.version_info < (3, 12) or sys.platform != "linux":
        return
    with contextlib.suppress(OSError):
        for _ in range(20):
            if len(listdir("/proc/self/task")) == 1:  # noqa: PTH208
                return
            sleep(0.001)


class HangTimer:
    """Dumps the stack and ends the process, unless it is restarted within the limit for a test."""

    def __init__(self, request: dict[str, Any], process: str) -> None:
        self._seconds = request["test_seconds"] + _TIMER_SLACK
        stack_path = f"{request['scratch']}/{process}.stack"
        self._stack_file = os.open(stack_path, os.O_WRONLY | os.O_CREAT)
        self._clock = os.times  # Bound now, and a clock that tests do not freeze.
        self._deadline: float | None = None
        self.restart()
        # A child has no copy of the timer's thread, and would wait for ever to cancel it.
        os.register_at_fork(
            before=_end_timer_thread,
            after_in_parent=self._go_on,
            after_in_child=self.stop,
        )

    def restart(self) -> None:
        faulthandler.dump_traceback_later(self._seconds, file=self._stack_file, exit=True)
        now = self._clock().elapsed
        self._deadline = now + self._seconds
        self._fresh_until = now + _TIMER_SLACK

    def _go_on(self) -> None:
        if self._deadline is not None:
            seconds = max(self._deadline - self._clock().elapsed, _TIMER_SLACK)
            faulthandler.dump_traceback_later(seconds, file=self._stack_file, exit=True)

    def is_fresh(self) -> bool:
        """Return True if it was set so recently that it can serve the next test too."""
        return 0 < self._fresh_until - self._clock().elapsed < 2 * _TIMER_SLACK

    def mark_stale(self) -> None:
        """Note that something else may have stopped it."""
        self._fresh_until = 0

    def stop(self) -> None:
        faulthandler.cancel_dump_traceback_later()
        self._deadline = None
        self.mark_stale()
