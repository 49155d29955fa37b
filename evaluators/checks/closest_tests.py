"""Runs the Python tests that are closest to a change beside the whole run, to show failures early.

The whole run keeps the project's own order, and it alone is judged. For a caller that may stop
before its end, an early failure is confirmed and reported. The test check's result replaces it.
"""

import logging
import threading
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace

from proofmill.evaluators.check_context import (
    CheckContext,
    CheckFunction,
    CheckResult,
    WholeRunWatcher,
)
from proofmill.evaluators.checks.tests.baseline import failure_reporter
from proofmill.evaluators.checks.tests.findings import finding_for_test, name_failure
from proofmill.evaluators.checks.tests.reruns import RepeatableRun
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.runners.protocol import RunOptions, TestRunners
from proofmill.evaluators.runners.python.find_affected_tests import trace_changes
from proofmill.evaluators.runners.python_runners import python_runners
from proofmill.evaluators.runners.results import TestResult, TestRun, file_of
from proofmill.sandbox.env.workspace import Workspace
from proofmill.sandbox.exec.sandbox_group import SandboxGroup

logger = logging.getLogger(__name__)

SECONDS_FOR_CLOSEST_TESTS = 30
"""The usual value of `Policy.seconds_for_closest_tests`."""

_START_SECONDS = 1
# A whole run that is half done by then gets this much longer to end by itself.
_FURTHER_SECONDS = 2
_MOST_FAILURES = 20
_RERUNS = 1


def check_closest_tests_beside(
    context: CheckContext, check_tests: CheckFunction
) -> Iterator[CheckResult]:
    """Yield the results of the test check, while the closest tests run in another sandbox."""
    if not context.policy.seconds_for_closest_tests or not context.input.has_baseline:
        yield from check_tests(context)
    elif context.runtime.backend.shares_host_network(context.runtime.options):
        # Two runs at once could take each other's ports.
        if context.policy.confirms_closest_tests:
            yield from _run_closest(context, _find_closest(context.input))
        yield from check_tests(context)
    else:
        with closing(_SideRun(context)) as side_run:
            for result in check_tests(replace(context, whole_run_watcher=side_run)):
                side_run.close()
                yield result


class _SideRun(WholeRunWatcher):
    """Runs the closest tests on a thread of their own, for which nothing waits."""

    def __init__(self, context: CheckContext) -> None:
        self._sandboxes = SandboxGroup(context.runtime.backend)
        self._context = replace(context, runtime=replace(context.runtime, group=self._sandboxes))
        self._thread = threading.Thread(target=self._work, daemon=True)
        self._is_due = threading.Event()
        self._timer = threading.Timer(_START_SECONDS, self._is_due.set)
        self._timer.daemon = True
        self._closed = threading.Event()
        self._lock = threading.Lock()
        self._is_half_done = False

    def advanced(self, done: int, total: int) -> None:
        self._is_half_done = 2 * done > total
        if self._thread.ident is None:
            self._timer.start()
            self._thread.start()

    def ended(self, run: TestRun) -> None:
        # After a failure the whole base may have to run, which the caller may not wait for.
        if not (self._context.policy.confirms_closest_tests and run.failures):
            self.close()

    def close(self) -> None:
        """Stop the tests. No result of theirs is reported after this."""
        with self._lock:
            self._closed.set()
        self._is_due.set()
        self._sandboxes.close()

    def _work(self) -> None:
        try:
            groups = _find_closest(self._context.input)
            self._is_due.wait()
            if self._is_half_done:
                self._closed.wait(_FURTHER_SECONDS)
            if self._closed.is_set():
                return
            for result in _run_closest(self._context, groups):
                with self._lock:
                    if not self._closed.is_set():
                        self._context.report_early(result)
        except Exception:  # Nothing that goes wrong here may reach the verdict.
            if not self._closed.is_set():
                logger.debug("The closest tests could not run", exc_info=True)


def _find_closest(inputs: EvaluationInput) -> list[set[str]]:
    """Return the closest tests, and then all that reach the changes which have no closest ones."""
    traced = trace_changes(inputs, inputs.tree)
    closest = {test for change in traced for test in change.closest}
    others = {test for change in traced if not change.closest for test in change.tests}
    groups = [
        {test for test in group if file_of(test) not in inputs.locked_files}
        for group in (closest, others - closest)
    ]
    return [group for group in groups if group]


def _run_closest(context: CheckContext, groups: list[set[str]]) -> Iterator[CheckResult]:
    """Run each group of tests in turn, within one time limit. Yield a confirmed failure, if any."""
    judged = python_runners(context.input, context.base_environment, context.environment)
    if not isinstance(judged, TestRunners):
        return
    on_failure = failure_reporter(context, judged.base)
    seconds = context.policy.seconds_for_closest_tests
    for group in groups:
        inputs = _with_time_limit(context.input, seconds)
        runners = python_runners(inputs, context.base_environment, context.environment)
        if seconds <= 0 or not isinstance(runners, TestRunners):
            return
        logger.debug("Running the %d closest tests", len(group))
        options = RunOptions(
            only=group, narrows_collection=True, parallel=False, on_failure=on_failure
        )
        tree = runners.head.tree
        with closing(context.runtime.workspace(context.environment, tree)) as workspace:
            run = runners.head.run(workspace, options)
            suspects = list(_failures_in(run))
            if suspects and context.policy.confirms_closest_tests:
                result = _confirm(context, runners, workspace, suspects)
                if result:
                    yield result
                    return
        seconds -= run.seconds


def _confirm(
    context: CheckContext, runners: TestRunners, workspace: Workspace, suspects: list[str]
) -> CheckResult | None:
    """Return a failed result if some tests fail each time, and the change is to blame."""
    # With the whole collection, since a test may need what other test files do on import.
    options = RunOptions(only=suspects, parallel=False)
    head = RepeatableRun(runners.head, workspace, options, runners.head.run(workspace, options))
    failures = _failures_in(head.run)
    for flaky in head.find_passing_alone(failures, _RERUNS):
        del failures[flaky]
    if not failures or runners.base is None:
        return None
    base_tree = runners.base.tree
    with closing(context.runtime.workspace(context.base_environment, base_tree)) as on_base:
        base = runners.base.run(on_base, replace(options, only=list(failures)))

    blamed = [test for test in failures if _is_to_blame(context.input, test, failures[test], base)]
    if not blamed:
        return None
    name = f"{runners.name}-closest.log"
    evidence = context.artifacts.keep(name, head.run.log, for_review=False)
    findings = []
    for test in blamed:
        code, message = name_failure(test, passed_on_base=test in base.tests)
        finding = finding_for_test(
            runners.head,
            test,
            failures[test],
            check=runners.name,
            code=code,
            message=message,
            evidence=evidence,
        )
        findings.append(finding)
    summary = f"{len(findings)} failed, of the tests closest to the change"
    return CheckResult.from_findings(runners.name, summary, findings)


def _with_time_limit(inputs: EvaluationInput, seconds: float) -> EvaluationInput:
    settings = inputs.settings
    limit = min(seconds, settings.checks.pytest.timeout or settings.timeout or seconds)
    return replace(inputs, settings=settings.with_test_timeout(limit))


def _failures_in(run: TestRun) -> dict[str, TestResult]:
    """Return the first failures, without the test that was running when the time ran out."""
    failures = [
        (test, result)
        for test, result in run.results.items()
        if result.outcome == "failed" and not result.crashed
    ]
    return dict(failures[:_MOST_FAILURES])


def _is_to_blame(inputs: EvaluationInput, test: str, result: TestResult, base: TestRun) -> bool:
    """Return True only if the base cannot excuse the failure. The whole check settles the rest."""
    on_base = base.result(test)
    if on_base:
        return on_base.ok
    if any(file_of(other) == test for other in base.with_outcome("passed")):
        return True  # It is a file that can no longer be collected.
    is_new = file_of(test) in inputs.change.paths and file_of(test) not in inputs.change.renames
    return is_new and not base.stop and not result.lacks_dependency
