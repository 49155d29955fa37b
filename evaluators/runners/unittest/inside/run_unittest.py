"""Run the project's test command in this process, as Python would, and report what really ran.

The hooks are on unittest's suites and loader, which every runner that builds on it uses. The
project's runner and its result class stay in place, and print what they always do.
"""

from __future__ import annotations

import os
import unittest
from functools import partial
from typing import Any

from ...python.inside.body_watcher import watch_test_case_parts
from ...python.inside.disabled_assertions import find_silent_assertions
from ...python.inside.measure_coverage import enforce_coverage_floor, measure_coverage
from ...python.inside.opened_files import OpenedFiles
from ...python.inside.report import (
    HangTimer,
    Send,
    TestFilter,
    open_report,
    report_disabled_assertions,
    swap_doctests,
)
from ...python.inside.run_program import flush_output, run_program, wrap_method
from ...python.inside.try_mutants import with_mutants
from .naming import TestNames, is_suite, log_names, stands_for_module, tests_in
from .record_results import Results, SuiteRun, describe_stand_in

_NO_TESTS_STATUS = 5

__unittest = True  # unittest leaves this module's frames out of tracebacks.


def main(request: dict[str, Any]) -> None:
    exit_now = os._exit  # Bound now, since tests replace it.
    send = with_mutants(request, open_report(request, "main"))
    with enforce_coverage_floor(request, send), measure_coverage(request, send):
        reporter = Reporter(request, send)
        reporter.install()
        status, error = run_program(request["program"], request["args"])
    if not reporter.has_seen_suite:
        flush_output()
        if not status:
            print("The command ran no unittest suite in its own process", flush=True)
        exit_now(status or 1)

    reporter.report_deselected()
    reporter.report_case_files()
    probes = {"fail": partial(unittest.TestCase().fail, "on purpose")}
    report_disabled_assertions(send, find_silent_assertions(probes))
    is_unexplained = status not in (0, _NO_TESTS_STATUS) and not reporter.results.failures
    if request["has_gates"] and error:
        send("gate", name="exception", message=f"the test command raised {error}")
    elif request["has_gates"] and is_unexplained:
        message = f"the test command exited with status {status}, although no test failed"
        send("gate", name="exit status", message=message)
    send("end", status=int(status != 0))
    flush_output()
    exit_now(0)  # Without waiting for the threads and exit handlers that tests left behind.


class Reporter:
    """Hooks into unittest, picks the tests that the request asks for, and has them watched."""

    def __init__(self, request: dict[str, Any], send: Send) -> None:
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
        watch_test_case_parts()
        wrap_method(unittest.BaseTestSuite, "__call__", self._run_suite)
        wrap_method(unittest.BaseTestSuite, "run", self._run_suite)
        wrap_method(unittest.TestSuite, "run", self._run_suite)
        wrap_method(unittest.TestSuite, "_handleModuleFixture", self._set_up_fixtures)
        wrap_method(unittest.TestLoader, "loadTestsFromModule", self._load_module)
        wrap_method(unittest.TestLoader, "loadTestsFromName", self._load_name)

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
        if self._request["with_log_names"]:
            self._send("log_names", names={test_id: log_names(test) for test, test_id in wanted})
        doctests = [(test_id, getattr(test, "_dt_test", None)) for test, test_id in offered]
        chosen = self._send(
            "collected",
            tests=[test_id for _, test_id in wanted],
            deselected=[],
            doctests=swap_doctests(doctests, self._request["doctests"]),
            more=self.has_seen_suite,
        )
        if self._request["collect_only"]:
            wanted = []
        if chosen is not None:
            chosen_ids = set(chosen)
            wanted = [(test, test_id) for test, test_id in wanted if test_id in chosen_ids]
        _remove_tests(suite, set(map(id, tests)) - {id(test) for test, _ in wanted})
        return wanted


def _remove_tests(suite: Any, unwanted: set[int]) -> None:
    """Take tests out of a suite, by their `id`. The suites stay, since they may set things up."""
    if not unwanted:
        return
    for member in filter(is_suite, suite):
        _remove_tests(member, unwanted)
    suite._tests = [member for member in suite if id(member) not in unwanted]
