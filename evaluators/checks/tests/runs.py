"""Make the runs that the test check compares.

Which runs are made follows from the two trees and the settings, and never from the cache.
"""

import logging
import posixpath
import re
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial

from proofmill.evaluators.check_context import CheckContext
from proofmill.evaluators.checks.tests.baseline import RESTARTS, Baseline, failure_reporter
from proofmill.evaluators.checks.tests.compare import (
    has_only_other_ids,
    is_clean,
    misses_a_measure,
    needs_base_results,
)
from proofmill.evaluators.checks.tests.reruns import RepeatableRun
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.runners.protocol import (
    LineRecording,
    RunnerFactory,
    RunOptions,
    TestRunner,
    TestRunners,
)
from proofmill.evaluators.runners.results import TestRun, file_of
from proofmill.sandbox.env.workspace import Workspace

logger = logging.getLogger(__name__)


_REGRESSION = "regression"


@dataclass(frozen=True)
class ComparedRuns:
    """The runs of one evaluation."""

    input: EvaluationInput
    """The evaluation's input, in which the files that tests are made from are test files."""
    baseline: Baseline | None
    """None if the base excuses nothing."""
    regression: RepeatableRun
    """It is `head` itself if one run served for both."""
    head: RepeatableRun
    head_gates: TestRun
    """The run that shows which gates the change fails. It is the head run, as a rule."""
    base_gates: TestRun
    """The same under the base's settings. It is `head_gates` unless that could differ."""

    @property
    def base(self) -> TestRun:
        """The base's run. It has no results if none could have mattered."""
        if self.baseline is None:
            return TestRun()
        return self.baseline.run

    @property
    def of_change(self) -> list[RepeatableRun]:
        """The distinct runs on the changed source."""
        if self.regression is self.head:
            return [self.head]
        return [self.head, self.regression]

    def is_too_slow(self, repeatable: RepeatableRun) -> bool:
        """Return True if the run was out of time, and the base came near the limit too."""
        half_the_limit = repeatable.runner.time_limit / 2
        return repeatable.run.out_of_time and self.base.seconds > half_the_limit


def make_runs(
    context: CheckContext,
    runners: TestRunners,
    runners_for: RunnerFactory,
    cleanup: ExitStack,
    line_recording: LineRecording = "markers",
) -> ComparedRuns:
    """Run the change's tests, the base's tests on the changed source, and the base if needed."""
    maker = _RunMaker(context, runners.name, cleanup)
    head_options = replace(_head_options(context), line_recording=line_recording)
    on_failure = failure_reporter(context, runners.base)
    head = maker.start(runners.head, replace(head_options, on_failure=on_failure), "")
    context.whole_run_watcher.ended(head.run)
    if runners.base is None or not context.input.has_baseline:
        gates = maker.run_for_gates(head)
        return ComparedRuns(context.input, None, head, head, gates, gates)

    baseline = maker.baseline(runners.base)
    if is_clean(head.run):
        baseline.collect()  # The names of the base's tests may be all that is needed.
    is_renamed = runners.regression is runners.head and has_only_other_ids(baseline.run, head.run)
    if needs_base_results(baseline.run, head.run) and not is_renamed:
        maker.run_base(baseline)
        head = maker.run_past_old_crashes(head, baseline.run, "")

    evaluation = _with_case_files(context.input, baseline.run, head.run)
    if evaluation is not context.input:
        chosen = runners_for(evaluation, context.base_environment, context.environment)
        assert isinstance(chosen, TestRunners), "more test files cannot turn a runner off"
        runners = chosen

    regression = head
    if _needs_regression_run(runners, baseline.run, head.run):
        options = replace(
            head_options, skip=baseline.run.crashed_tests(), inline_tests=baseline.run.inline_tests
        )
        regression = maker.start(runners.regression, options, _REGRESSION)
        if needs_base_results(baseline.run, regression.run):
            maker.run_base(baseline)
            regression = maker.run_past_old_crashes(regression, baseline.run, _REGRESSION)

    if head.run.out_of_time or regression.run.out_of_time:
        baseline.measure_duration()

    head_gates = maker.run_for_gates(head)
    base_gates = head_gates
    # With the same tests, a regression run that meets the base's gates speaks for the change.
    may_miss = misses_a_measure(regression.run) or bool(evaluation.test_files.changed)
    if runners.head_under_base_gates and may_miss:
        options = RunOptions(skip=baseline.run.crashed_tests())
        base_gates = maker.start(runners.head_under_base_gates, options, "base-gates").run
        if base_gates.stop:
            base_gates = regression.run  # A run that stops early is held to no gate.
        if base_gates.gate_failures:
            maker.run_base(baseline)
    return ComparedRuns(evaluation, baseline, regression, head, head_gates, base_gates)


class _RunMaker:
    """Starts runs, shows their progress, and keeps each one's log as soon as it ends."""

    def __init__(self, context: CheckContext, name: str, cleanup: ExitStack) -> None:
        self._context = context
        self._name = name
        self._cleanup = cleanup

    def start(self, runner: TestRunner, options: RunOptions, label: str) -> RepeatableRun:
        """Run tests on the changed source. The label is empty for the head run."""
        workspace = self._context.runtime.workspace(self._context.environment, runner.tree)
        self._cleanup.callback(workspace.close)
        return self._run(runner, workspace, options, label)

    def baseline(self, runner: TestRunner) -> Baseline:
        workspace = self._context.runtime.workspace(self._context.base_environment, runner.tree)
        self._cleanup.callback(workspace.close)
        return Baseline(self._context, runner, workspace)

    def run_base(self, baseline: Baseline) -> None:
        """Get the base's results, and keep those that are no passes."""
        if baseline.has_results:
            return
        baseline.run_whole()
        # Not the log, which a cached run lacks.
        lines = [f"{len(baseline.run.with_outcome('passed'))} passed"]
        for test, result in baseline.run.results.items():
            if not result.ok:
                lines.append(f"{result.outcome}: {test}: {result.message}")
        lines += [f"failed: {gate.message}" for gate in baseline.run.gate_failures]
        self._context.artifacts.keep(
            f"{self._name}-base.log", "\n".join(lines) + "\n", for_review=False
        )

    def run_past_old_crashes(
        self, repeatable: RepeatableRun, base: TestRun, label: str
    ) -> RepeatableRun:
        """If a test that crashes on the base stopped this run, run it again without such tests."""
        old_crashes = set(base.crashed_tests())
        if not repeatable.run.stop or old_crashes.isdisjoint(repeatable.run.crashed_tests()):
            return repeatable
        logger.info("Running again, without %d tests that crash on the base", len(old_crashes))
        options = replace(repeatable.options, skip=old_crashes.union(repeatable.options.skip))
        return self._run(repeatable.runner, repeatable.workspace, options, label)

    def run_for_gates(self, head: RepeatableRun) -> TestRun:
        """Return the head run, or one with the plan's tests too if they may sway a gate."""
        left_to_items = _tests_left_to_items(self._context.input)
        # Before the last task, some of the plan's tests are meant to fail.
        may_hide_a_failure = self._context.input.is_final and head.run.has_gates
        if not left_to_items or not (head.run.gate_failures or may_hide_a_failure):
            return head.run
        options = RunOptions(skip=set(head.options.skip) - left_to_items)
        return self._run(head.runner, head.workspace, options, "gates").run

    def _run(
        self, runner: TestRunner, workspace: Workspace, options: RunOptions, label: str
    ) -> RepeatableRun:
        artifacts = self._context.artifacts
        name = f"{self._name}-{label}".rstrip("-")

        def progress(done: int, total: int) -> None:
            artifacts.advanced(name, done, total)
            if not label:
                self._context.whole_run_watcher.advanced(done, total)

        options = replace(options, progress=progress)
        run = runner.run(workspace, options)
        # A reviewer would take the failures of the base's retired tests for the change's.
        evidence = artifacts.keep(f"{name}.log", run.log, for_review=not label)
        on_rerun = partial(artifacts.rerunning, name)
        return RepeatableRun(runner, workspace, options, run, evidence, on_rerun)


def _head_options(context: CheckContext) -> RunOptions:
    """Return the options for running the change's own tests."""
    restarts = 0
    # A crash is a failure, so what follows it matters only if the crash can be excused.
    if context.policy.accepts("tests") or context.policy.remembered or context.input.retired:
        restarts = RESTARTS
    return RunOptions(
        skip=_tests_left_to_items(context.input),
        changed_lines=context.input.changed_source,
        restarts=restarts,
    )


def _tests_left_to_items(evaluation: EvaluationInput) -> set[str]:
    """Return the plan's new tests. Its items run them, each when its task is due."""
    if evaluation.plan is None:
        return set()
    named = {test for item in evaluation.plan.items for test in item.pytest or ()}
    tests = {test for test in named if file_of(test) in evaluation.locked_files}
    if not evaluation.is_final:
        tests.update(evaluation.locked_files)
    changed_files = set(evaluation.base.differences(evaluation.tree))
    return {test for test in tests if file_of(test) in changed_files}


def _needs_regression_run(runners: TestRunners, base: TestRun, head: TestRun) -> bool:
    """Return False if the base has no tests, or the head run has just run the very same ones."""
    if not base.collected:
        return False
    if runners.regression is not runners.head:
        return True
    for test, inline_test in base.inline_tests.items():
        if head.inline_tests.get(test, inline_test) != inline_test:
            return True
    return False


def _with_case_files(evaluation: EvaluationInput, base: TestRun, head: TestRun) -> EvaluationInput:
    """Return the input with the changed files that hold cases among its `test_paths`.

    The regression run then has their base versions. If there are none, it is the same input.
    """
    files = evaluation.test_files
    # As for any test file, the base decides. It may only have been collected.
    readers = head.case_files | base.case_files
    # What the source reads for itself is a part of the source.
    cases = {path for path in readers if all(map(files.is_test_file, readers[path]))}
    # No run of the change can have read a file that it removes, so the files beside it tell.
    kinds = {_folder_and_suffix(path) for path in cases}
    paths = []
    for path in evaluation.change.paths:
        is_unread = path not in evaluation.tree and path not in readers
        is_case = path in cases or (is_unread and _folder_and_suffix(path) in kinds)
        if is_case and not files.is_test_file(path) and "\n" not in path:
            paths.append(path)
    if not paths:
        return evaluation
    patterns = ["/" + re.sub(r"([^\w/.-])", r"\\\1", path) for path in paths]
    test_paths = [*evaluation.settings.test_paths, *patterns]
    return replace(
        evaluation, settings=evaluation.settings.model_copy(update={"test_paths": test_paths})
    )


def _folder_and_suffix(path: str) -> tuple[str, str]:
    return posixpath.dirname(path), posixpath.splitext(path)[1]
