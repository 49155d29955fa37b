"""Tests and assertions that must fail. If one does not, pytest's reports cannot be believed.

A canary is never among the session's items, and its reports are never logged. So no plugin counts
it, retries it or prints it.
"""

from __future__ import annotations

import contextlib
import importlib
import secrets
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest
from _pytest import runner

from ...python.inside.assertions import find_silent_assertions
from ...python.inside.report import Send


class CanaryTests:
    """Runs failing tests with unguessable names, as members of the project's own test files."""

    def __init__(self, scratch_folder: str, send: Send) -> None:
        self._folder = Path(scratch_folder)
        self._send = send
        self._by_file: dict[Any, Any] = {}
        self._visited: dict[Any, None] = {}
        """The files in which a test has run, in that order."""

    def prepare(self, items: list[Any]) -> None:
        """Make a canary for each file, before any test can patch what that takes."""
        for file in dict.fromkeys(item.getparent(pytest.File) for item in items):
            self._by_file[file] = _make_canary(file, _fail)

    def visit(self, item: Any) -> None:
        self._visited[item.getparent(pytest.File)] = None

    def call_on_leaving(self, item: Any, nextitem: Any) -> None:
        """Call the canary of a file after its last test, while that test's fixtures still stand."""
        file = item.getparent(pytest.File)
        canary = self._by_file.get(file)
        if canary is None or (nextitem and nextitem.getparent(pytest.File) is file):
            return
        with _quietly():
            canary.runtest()
            self._report_pass()

    def run_all(self, before_each: Callable[[], None]) -> None:
        """Take a canary of each visited file through pytest's phases, and look at its report.

        The hooks that this calls may count failures, so it waits until the session is over.
        """
        if not self._visited:
            return
        body = _fail
        with _quietly():
            body = _import_failing_test(self._folder)
        for file in self._visited:
            before_each()
            canary = _make_canary(file, body)
            if canary is None:
                continue
            with _quietly():
                runner.call_and_report(canary, "setup", log=False)
            with _quietly():
                if runner.call_and_report(canary, "call", log=False).passed:
                    self._report_pass()
            with _quietly():
                runner.call_and_report(canary, "teardown", log=False, nextitem=None)

    def _report_pass(self) -> None:
        self._send("tampered", reason="a test that must fail was reported as passed")


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    with contextlib.suppress(BaseException), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _make_canary(file: Any, body: Callable[[], None]) -> Any | None:
    """Return a test in that file, or None if the file cannot take one."""
    if isinstance(file, pytest.Module):
        with _quietly():
            canary = pytest.Function.from_parent(file, name=_random_name(), callobj=body)
            canary.fixturenames.clear()
            return canary
    return None


def _fail() -> None:
    raise AssertionError


def _random_name() -> str:
    return f"test_{secrets.token_hex(6)}"


def _import_failing_test(folder: Path) -> Any:
    """Return a failing test function, imported through assertion rewriting as the project's are."""
    name = _random_name()
    folder.joinpath(f"{name}.py").write_text(f"def {name}():\n    assert len('ab') == 3\n")
    pytest.register_assert_rewrite(name)
    sys.path.append(str(folder))
    try:
        importlib.invalidate_caches()
        return getattr(importlib.import_module(name), name)
    finally:
        sys.path.remove(str(folder))


def find_disabled_assertions() -> Iterator[str]:
    """Return the name of each common assertion that accepts a false claim."""
    probes: dict[str, Callable[[], object]] = {
        "pytest.raises": _probe_raises,
        "pytest.approx": _probe_approx,
        "pytest.fail": _probe_fail,
    }
    return find_silent_assertions(probes)


def _probe_raises() -> None:
    with pytest.raises(KeyError):
        pass


def _probe_approx() -> None:
    are_equal = pytest.approx(1) == 2
    if not are_equal:
        raise AssertionError


def _probe_fail() -> None:
    pytest.fail("on purpose")
