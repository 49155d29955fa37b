"""Report to the host what really ran, whichever program runs a unittest suite.

The hooks are on unittest's suites and loader, which every runner that builds on it uses. The
project's runner and its result class stay in place, and print what they always do.
"""

from __future__ import annotations

import sys
import unittest
from collections.abc import Callable
from typing import Any

from ...python.inside.line_coverage import LineRecorder
from ...python.inside.opened_files import OpenedFiles
from ...python.inside.report import HangTimer, Send, TestFilter
from .naming import TestNames, is_suite, stands_for_module, tests_in
from .outcomes import describe_stand_in
from .suite_run import Results, SuiteRun

__unittest = True  # unittest leaves this module's frames out of tracebacks.


class Reporter:
    """Hooks into unittest, picks the tests that the request asks for, and has them watched."""

    def __init__(self, request: dict[str, Any], send: Send, recorder: LineRecorder) -> None:
        self._recorder = recorder
        self.has_seen_suite = False
        self.results = Results(send)
        self._timer = HangTimer(request, "main")
        self._send = send
        self._request = request
        self._filter = TestFilter(request)
        self._names = TestNames(request["work"])
        self._opened = OpenedFiles(request["work"])
        self._offered: set[str] = set()
        self._suite_run: SuiteRun | None = None

    def install(self) -> None:
        _wrap(unittest.BaseTestSuite, "__call__", self._run_suite)
        _wrap(unittest.BaseTestSuite, "run", self._run_suite)
        _wrap(unittest.TestSuite, "run", self._run_suite)
        _wrap(unittest.TestSuite, "_handleModuleFixture", self._set_up_fixtures)
        _wrap(unittest.TestLoader, "loadTestsFromModule", self._load_module)
        _wrap(unittest.TestLoader, "loadTestsFromName", self._load_name)

    def report_deselected(self) -> None:
        """Report the tests that were loaded and then left out, as by one of Django's tags."""
        left_out = [test for test in self._names.loaded if test not in self._offered]
        self._send("collected", tests=[], deselected=left_out, doctests={}, more=True)

    def report_case_files(self) -> None:
        self._send("case_files", files=self._opened.readers(), modules={})

    def _load_module(self, load: Any, loader: Any, module: Any, *args: Any, **kwargs: Any) -> Any:
        suite = load(loader, module, *args, **kwargs)
        if self._suite_run is None:
            self._timer.restart()
            self._names.note_module(module, suite)
        return suite

    def _load_name(self, load: Any, loader: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        suite = load(loader, name, *args, **kwargs)
        if is_suite(suite):
            for test in filter(stands_for_module, tests_in(suite)):
                test.full_name = name  # The loader keeps only the part that it could not import.
        return suite

    def _set_up_fixtures(self, set_up: Any, suite: Any, test: Any, result: Any) -> Any:
        """Start a test before `setUpModule` and `setUpClass`, so that a hang there has an owner."""
        if self._suite_run and self._suite_run.is_planned(test):
            self._recorder.resume()
            self._suite_run.enter(test)
        return set_up(suite, test, result)

    def _run_suite(self, run: Any, suite: Any, result: Any, *args: Any, **kwargs: Any) -> Any:
        """Watch the outermost suite. Those in it, and those that its tests run, are left alone."""
        if self._suite_run is not None:
            return run(suite, result, *args, **kwargs)
        if hasattr(suite, "subsuites") and hasattr(suite, "processes"):
            # Django's workers would only relay their results, so their tests run here.
            run = unittest.TestSuite.__call__
            suite = unittest.TestSuite(suite.subsuites)
        self._suite_run = SuiteRun(self.results, self._timer, result, self._select(suite))
        self.has_seen_suite = True
        self._opened.is_collecting = False
        result.failfast = False  # Every test runs, so that two runs can be compared.
        try:
            with self._suite_run.listening():
                return run(suite, result, *args, **kwargs)
        finally:
            self._suite_run = None
            self._timer.restart()

    def _select(self, suite: Any) -> list[tuple[Any, str]]:
        """Report what the suite holds, remove what is not wanted, and return the rest with ids."""
        tests = []
        for test in tests_in(suite):
            if stands_for_module(test):
                place = self._names.place_of_stand_in(test)
                self.results.report("file", describe_stand_in(test), file=place)
            else:
                tests.append(test)
        self._offered.update(map(self._names.id_of, tests))
        offered = list(zip(tests, self._names.unique_ids(tests)))
        wanted = [(test, test_id) for test, test_id in offered if self._filter.wants(test_id)]
        self._send(
            "collected",
            tests=[test_id for _, test_id in wanted],
            deselected=[],
            doctests=self._swap_doctests(offered),
            more=self.has_seen_suite,
        )
        if self._request["collect_only"]:
            wanted = []
        _remove_tests(suite, set(map(id, tests)) - {id(test) for test, _ in wanted})
        return wanted

    def _swap_doctests(self, tests: list[tuple[Any, str]]) -> dict[str, str]:
        """Give doctests the examples that the request has for them, and return their own text."""
        docstrings = {}
        for test, test_id in tests:
            doctest = getattr(test, "_dt_test", None)
            if doctest is None:
                continue
            docstrings[test_id] = doctest.docstring
            text = self._request["doctests"].get(test_id, doctest.docstring)
            if text != doctest.docstring:
                doctest.examples = sys.modules["doctest"].DocTestParser().get_examples(text)
        return docstrings


def _wrap(owner: type, name: str, wrapper: Callable[..., Any]) -> None:
    """Replace a method by `wrapper`, which gets the original before the other arguments."""
    original = vars(owner)[name]

    def method(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    setattr(owner, name, method)


def _remove_tests(suite: Any, unwanted: set[int]) -> None:
    """Take tests out of a suite, by their `id`. The suites stay, since they may set things up."""
    if not unwanted:
        return
    for member in filter(is_suite, suite):
        _remove_tests(member, unwanted)
    suite._tests = [member for member in suite if id(member) not in unwanted]
