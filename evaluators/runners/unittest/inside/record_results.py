"""Follow the tests of one suite, and decide the result of each."""

from __future__ import annotations

import contextlib
import re
import traceback
import unittest
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from ...python.inside.body_watcher import BodyWatcher
from ...python.inside.report import HangTimer, Send, report_passed_canary, shorten
from .naming import class_name, stands_for_module
from .tripwires import body_of, canary_passes, stop_watching, watch

__unittest = True  # unittest leaves this module's frames out of tracebacks.

_DETAILED_FAILURES = 200
_PASSED = {"outcome": "passed"}

Fields = dict[str, Any]

_LAST_FRAME = re.compile(r'(?s).*^  File "[^\n]*\n(?:  [^\n]*\n)*', re.MULTILINE)


class Results:
    """Sends the results of tests, subtests and files, and counts the failures."""

    def __init__(self, send: Send) -> None:
        self.failures = 0
        self.send = send

    def report(self, kind: str, fields: Fields, **subject: str) -> None:
        if fields["outcome"] == "failed":
            self.failures += 1
            if self.failures > _DETAILED_FAILURES:
                fields = {**fields, "detail": _frame_lines(fields["detail"])}
        self.send(kind, **subject, **fields)


class SuiteRun:
    """Follows the tests of one suite, by what they tell its result."""

    def __init__(
        self, results: Results, timer: HangTimer, result: Any, tests: list[tuple[Any, str]]
    ) -> None:
        self._results = results
        self._timer = timer
        self._result = result
        self._watcher = BodyWatcher(None)
        # By `id`, since a suite lets go of each test that has run, and so must this.
        self._planned: dict[int, list[tuple[str, Any]]] = {}
        for test, test_id in tests:
            self._planned.setdefault(id(test), []).append((test_id, body_of(test)))
        self._last_in_file = set({each.partition("::")[0]: each for _, each in tests}.values())
        self._fixture_outcomes: dict[str, Fields] = {}
        self._test: Any = None
        self._test_id = ""
        self._previous_id = ""
        self._outcomes: dict[str, Fields] = {}
        """The first outcome of each kind that the current test has reported."""

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """Hear all that is said to the result. An exception leaves the current test unfinished."""
        listeners: dict[str, Callable[..., None]] = {
            "startTest": self._on_start,
            "addSuccess": partial(self._add, _PASSED),
            "addExpectedFailure": partial(self._add, skipped("xfail", expected_failure=True)),
            "addUnexpectedSuccess": partial(self._add, failed("Unexpected success")),
            "addSkip": self._on_skip,
            "addError": self._on_error,
            "addFailure": self._on_error,
            "addSubTest": self._on_subtest,
        }
        originals = {name: getattr(self._result, name, None) for name in listeners}
        originals = {name: method for name, method in originals.items() if method}
        for name, method in originals.items():
            setattr(self._result, name, partial(_call_both, method, listeners[name]))
        try:
            yield
        finally:
            stop_watching(self._test, self._watcher)
            for name, method in originals.items():
                setattr(self._result, name, method)
        self._leave()

    def is_planned(self, test: Any) -> bool:
        """Return True for a test that is still to come, or a stand-in that ends the current one."""
        return bool(self._planned.get(id(test))) or stands_for_module(test)

    def enter(self, test: Any) -> None:
        """Finish the current test, and start this one."""
        self._leave()
        if stands_for_module(test):
            return
        self._test = test
        self._test_id, body = self._planned[id(test)].pop(0)
        if not self._timer.is_fresh():
            self._timer.restart()
        self._results.send("start", test=self._test_id)
        self._watcher = watch(test, body)

    def _leave(self) -> None:
        if self._test is not None:
            objection = stop_watching(self._test, self._watcher)
            self._results.report("result", self._conclude(objection), test=self._test_id)
            if self._test_id in self._last_in_file and canary_passes(type(self._test).__module__):
                report_passed_canary(self._results.send)
            self._results.send("finish", test=self._test_id)
            self._previous_id = self._test_id
        self._test = None
        self._outcomes = {}

    def _conclude(self, objection: str) -> Fields:
        """Return the current test's result. A pass needs more than unittest's word."""
        for outcome in ("failed", "skipped"):
            if outcome in self._outcomes:
                return self._outcomes[outcome]
        if "passed" not in self._outcomes:
            return self._outcome_of_silent_test()
        if objection:
            return failed(objection)
        return _PASSED

    def _outcome_of_silent_test(self) -> Fields:
        """Return the result of a test that reported no pass: its fixture's, or a subtest's."""
        module = type(self._test).__module__
        for fixture in (f"setUpModule ({module})", f"setUpClass ({class_name(self._test)})"):
            if fixture in self._fixture_outcomes:
                return self._fixture_outcomes[fixture]
        if self._watcher.raised:
            return failed(f"it raised {self._watcher.raised}, yet no failure was reported")
        if "subtest skipped" not in self._outcomes:
            return skipped("it reported no result")
        if "subtest passed" in self._outcomes and self._watcher.was_entered:
            return _PASSED
        return skipped(self._outcomes["subtest skipped"]["message"])

    def _on_start(self, test: Any) -> None:
        # Only a suite that knows no fixtures gets here with a test that has not been entered.
        if test is not self._test and self.is_planned(test):
            self.enter(test)

    def _on_skip(self, test: Any, reason: object = "", **_: object) -> None:
        if hasattr(test, "_subDescription"):
            self._add({**skipped(reason), "outcome": "subtest skipped"}, test)
        else:
            self._add(skipped(reason), test)

    def _on_error(self, test: Any, err: Any = "failed", **_: object) -> None:
        self._on_start(test)
        failure = _describe_error(self._result, test, err)
        in_setup = not self._watcher.was_entered and not _fixture_of(test).startswith("tearDown")
        self._add({**failure, "in_setup": in_setup}, test)

    def _on_subtest(self, test: Any, subtest: Any, err: Any) -> None:
        if err is None:
            self._add({"outcome": "subtest passed"}, test)
            # Its name is left out: the `repr` of a parameter could query a database.
            self._results.report("subtest", _PASSED, test=self._test_id, name="")
        else:
            failure = _describe_error(self._result, test, err)
            self._add(failure, test)
            name = shorten(subtest._subDescription(), 200)
            self._results.report("subtest", failure, test=self._test_id, name=name)

    def _add(self, outcome: Fields, test: Any, *_: object, **__: object) -> None:
        """Note an outcome. One of a class's or a module's fixture goes to the tests around it."""
        self._on_start(test)  # A skip, or an error in Django's own set-up, may come with no start.
        fixture = _fixture_of(test)
        if fixture.startswith("setUp"):
            self._fixture_outcomes.setdefault(fixture, outcome)
        elif fixture and outcome["outcome"] != "failed":
            return
        elif fixture.startswith("tearDownModule") and self._is_in_other_module(fixture):
            self._results.report("result", outcome, test=self._previous_id)
        else:
            self._outcomes.setdefault(outcome["outcome"], outcome)

    def _is_in_other_module(self, fixture: str) -> bool:
        module = type(self._test).__module__
        return bool(self._previous_id) and not fixture.endswith(f"({module})")


def _fixture_of(test: Any) -> str:
    """Return a name such as `setUpClass (module.Class)` if the test only stands for that."""
    if type(test).__name__ == "_ErrorHolder":
        return str(test.description)
    return ""


def _call_both(method: Any, listener: Any, *args: Any, **kwargs: Any) -> Any:
    answer = method(*args, **kwargs)
    listener(*args, **kwargs)
    return answer


def _frame_lines(detail: str) -> str:
    return "\n".join(line for line in detail.splitlines() if line.startswith('  File "'))


def failed(message: str, detail: str = "") -> Fields:
    return {"outcome": "failed", "message": shorten(message, 400), "detail": shorten(detail, 3600)}


def skipped(reason: object, *, expected_failure: bool = False) -> Fields:
    message = shorten(str(reason).strip(), 300)
    return {"outcome": "skipped", "message": message, "expected_failure": expected_failure}


def _describe_error(result: Any, test: Any, error: Any) -> Fields:
    """Describe an exception, given as `sys.exc_info` gives it."""
    try:
        message = _exception_text(error[1])
        detail = unittest.TestResult._exc_info_to_string(result, error, test)  # type: ignore[attr-defined]
    except Exception:  # Frameworks that build on unittest have their own kinds of error and result.
        message = detail = str(error)
    if hasattr(test, "_dt_test"):
        message = _doctest_summary(message)
    return failed(message, detail)


def describe_stand_in(test: Any) -> Fields:
    """Describe why the loader could not load a module."""
    error = vars(test).get("_exception")
    if error is None:
        return skipped(getattr(getattr(test, test._testMethodName), "__unittest_skip_why__", ""))
    # The loader puts the traceback of a failed import into the message of another exception.
    text = str(error)
    frames = _LAST_FRAME.match(text)
    if frames:
        return failed(text[frames.end() :].strip(), text)
    detail = traceback.format_exception(type(error), error, error.__traceback__)
    return failed(_exception_text(error), "".join(detail))


def _exception_text(error: BaseException) -> str:
    lines = traceback.format_exception_only(type(error), error)
    if isinstance(error, SyntaxError):
        return lines[-1].strip()
    return "".join(lines).strip()


def _doctest_summary(message: str) -> str:
    """Leave out the lines that say where a doctest stands, which change when it moves."""
    lines = [line.strip() for line in message.splitlines()]
    return " ".join(line for line in lines if line.strip("-") and not line.startswith('File "'))
