"""Evidence about a test that does not come from pytest, which code under test can patch.

Canaries are tests that must fail. They are never among the session's items, and their reports are
never logged, so no plugin counts, retries or prints them.
"""

from __future__ import annotations

import contextlib
import dis
import importlib
import inspect
import secrets
import sys
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, CoroutineType, GeneratorType
from typing import Any

import pytest
from _pytest import runner

from ...python.inside.disabled_assertions import find_silent_assertions
from ...python.inside.report import Send, report_passed_canary

_ASSERTING_NAMES = ("assert", "raises", "warns", "fail")


class CollectedBody:
    """The code of a test function, taken before anything can replace it."""

    def __init__(self, function: Any, *, judges_return_value: bool) -> None:
        self.code = getattr(function, "__code__", None)
        self.returning_code = None
        if judges_return_value:
            self.returning_code = _code_if_it_returns_a_value(function)

    def is_of(self, function: Any) -> bool:
        return getattr(function, "__code__", None) is self.code

    def objection_to(self, returned: Any) -> str:
        """Return why the test is no evidence if it returned this value, or ""."""
        if returned is None or self.returning_code is None:
            return ""
        return _objection_to(returned, self.returning_code)


def _code_if_it_returns_a_value(function: Any) -> CodeType | None:
    """Return the code below the decorators, unless all of its ways out return None."""
    try:
        code: CodeType = inspect.unwrap(function).__code__
    except (AttributeError, ValueError):
        return None
    after_none = False
    for instruction in dis.get_instructions(code):
        if instruction.opname == "RETURN_CONST" and instruction.argval is not None:
            return code
        if instruction.opname == "RETURN_VALUE" and (instruction.is_jump_target or not after_none):
            return code
        after_none = instruction.opname == "LOAD_CONST" and instruction.argval is None
    return None


def _objection_to(value: Any, code: CodeType) -> str:
    kind = type(value).__name__
    if isinstance(value, (CoroutineType, GeneratorType)):
        if getattr(value, "cr_frame", None) or getattr(value, "gi_frame", None):
            return f"it returned a {kind} that nothing ran"
        return ""
    if hasattr(type(value), "__await__"):
        return ""  # Such as a Deferred, which the framework waits for.
    if kind in ("bool", "bool_"):
        if not value:
            return "it returned False, which pytest ignores: a test has to assert"
        kind = "True"
    else:
        kind = f"a value of type {kind}"
    if _asserts(code):
        return ""
    return f"it returned {kind} and asserts nothing, so it is no evidence"


def _asserts(code: CodeType) -> bool:
    """Return True if the code has an `assert`, or calls something that is named like one."""
    if any(name.lower().startswith(_ASSERTING_NAMES) for name in code.co_names):
        return True
    return any(each.opname == "LOAD_ASSERTION_ERROR" for each in dis.get_instructions(code))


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
        report_passed_canary(self._send)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    with contextlib.suppress(BaseException), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _make_canary(file: Any, body: Callable[[], None]) -> Any | None:
    """Return a test in that file, or None if the file cannot take one."""
    if isinstance(file, pytest.Module):
        with _quietly():
            make = getattr(pytest.Function, "from_parent", pytest.Function)  # New in pytest 5.4.
            canary = make(parent=file, name=_random_name(), callobj=body)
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
