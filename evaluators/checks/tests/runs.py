"""Make the runs that the test check compares, cache the base's, and run failed tests again.

Which runs are made follows from the two trees and the settings. The cache only saves repeating
a run of the base: it is read after the decision that the run is needed, and never before.
"""

import logging
import posixpath
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property, partial

from pydantic import BaseModel, ValidationError

from proofmill.evaluators.check_context import CheckContext
from proofmill.evaluators.checks.tests.compare import (
    has_only_other_ids,
    is_clean,
    misses_a_measure,
    needs_base_results,
)
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.runners.protocol import (
    LineRecording,
    RunnerFactory,
    RunOptions,
    TestRunner,
    TestRunners,
)
from proofmill.evaluators.runners.results import TestRun, any_selects, file_of
from proofmill.sandbox import cache
from proofmill.sandbox.env.app_requirements import SetupFailure
from proofmill.sandbox.env.workspace import Workspace

logger = logging.getLogger(__name__)


_RESTARTS = 5
_RERUNS = 5
_RERUNS_OF_OLD_FAILURES = 2
_RERUNS_TO_SHOW_OLD_FLAKINESS = 20
_RERUNS_TO_SHOW_CHANCE = 5
# If more tests than this fail, each gets only one rerun.
_FEW_FAILURES = 5
_MOST_FAILURES_RERUN = 100

_REGRESSION = "regression"
_ON_BASE = "tests on the base"

_CACHE_KIND = "baselines"
# Raise this when a cached run would read differently, even if only in the wording of a crash.
_CACHE_FORMAT = 6
_SETTINGS_THAT_AFFECT_TESTS = {"env", "limits", "services", "build", "test_paths", "timeout"}


@dataclass(frozen=True)
class RepeatableRun:
    """A finished run, with the means to run some of its tests again."""

    runner: TestRunner
    workspace: Workspace
    options: RunOptions
    run: TestRun
    evidence: str = ""
    """Where the run's log is kept."""
    on_rerun: Callable[[int, int, int], None] | None = None
    """Is told how many tests run again, which attempt that is, and how many there may be."""

    def find_passing_alone(self, tests: Collection[str], times: int = _RERUNS) -> set[str]:
        """Run those of the tests that failed again, and return those that then pass."""
        failed = set(tests).intersection(self.run.with_outcome("failed"))
        candidates = sorted(failed.difference(self.run.crashed_tests()))[:_MOST_FAILURES_RERUN]
        if len(candidates) > _FEW_FAILURES:
            times = 1
        return self._rerun_until_seen(candidates, {True}, times)

    def find_flaky(self, tests: Collection[str]) -> set[str]:
        """Return those of the tests that both pass and fail when they run alone.

        One that always fails alone is not flaky: it needs the tests before it.
        """
        known = [test for test in tests if test in self.run.tests]
        return self._rerun_until_seen(known, {True, False}, _RERUNS_TO_SHOW_OLD_FLAKINESS)

    def announce_rerun(self, tests: Collection[str], number: int, most: int) -> None:
        """Show that these tests run again, and which of at most how many reruns that is."""
        if self.on_rerun:
            self.on_rerun(len(tests), number, most)

    def rerun(self, tests: Collection[str], attempt: int, *, with_markers: bool = False) -> TestRun:
        """Run some tests by themselves, with another seed for each attempt."""
        logger.debug("Rerun %d of %d tests", attempt, len(tests))
        options = replace(
            self.options,
            only=tests,
            changed_lines={},
            seed=attempt,
            restarts=0,
            parallel=False,
            progress=None,
            on_failure=None,
        )
        if with_markers:
            options = replace(options, changed_lines=self.options.changed_lines)
        return self.runner.run(self.workspace, options)

    def _rerun_until_seen(self, tests: list[str], wanted: set[bool], times: int) -> set[str]:
        """Return the tests that showed each wanted value of `ok` within `times` more runs."""
        seen: dict[str, set[bool]] = {test: set() for test in tests}
        undecided = tests
        for attempt in range(1, times + 1):
            if not undecided:
                break
            self.announce_rerun(undecided, attempt, times)
            run = self.rerun(undecided, attempt)
            for test in undecided:
                if test in run.tests and not run.tampering:
                    seen[test].add(run.tests[test].ok)
            undecided = [test for test in undecided if not wanted <= seen[test]]
            if run.stop:
                break  # Each further try could take a whole time limit.
        return set(tests).difference(undecided)


class _CacheEntry(BaseModel):
    """A run of the base, exactly as it was observed."""

    run: TestRun
    pass_alone: list[str] | None = None
    """None until the tests that failed have run again."""


class Baseline:
    """What is known of the base's tests on the base: nothing, their names, or their results."""

    def __init__(self, context: CheckContext, runner: TestRunner, workspace: Workspace) -> None:
        self.run = TestRun()
        self.has_results = False
        self.pass_alone: list[str] = []
        """The tests that failed, and then passed when they ran alone."""
        self.setup_failures: list[SetupFailure] = []
        """What was broken around the tests, such as a service that was down."""
        self._runner = runner
        self._workspace = workspace
        self._settings = context.input.settings
        progress = partial(context.artifacts.advanced, _ON_BASE)
        self._options = RunOptions(restarts=_RESTARTS, progress=progress)
        self._on_rerun = partial(context.artifacts.rerunning, _ON_BASE)
        self._is_timed = False

    @cached_property
    def cached_failures(self) -> set[str]:
        """The tests and files that the cache knows to fail. No verdict may depend on them."""
        entry = _read_cache(self._cache_key(self._options))
        if entry is None:
            return set()
        return set(entry.run.failures)

    def collect(self) -> None:
        """List the base's tests, without running them."""
        self._load(RunOptions(collect_only=True), use_cache=True)

    def run_whole(self) -> None:
        """Get the result of every test."""
        if not self.has_results:
            self._load(self._options, use_cache=True)
            self.has_results = True

    def measure_duration(self) -> None:
        """Make sure that the base ran in this evaluation, since the cache holds no durations."""
        if not self._is_timed:
            self._load(self._options, use_cache=False)
            self.has_results = True

    def find_flaky(self, tests: Collection[str]) -> set[str]:
        """Return those of the tests that are flaky on the base."""
        return self._repeatable(self._options, self.run).find_flaky(tests)

    def reruns(self, tests: Collection[str]) -> Iterator[TestRun]:
        """Yield a few more runs of some tests, to show how their failures vary by chance."""
        repeatable = self._repeatable(self._options, self.run)
        selected = sorted(tests)[:_MOST_FAILURES_RERUN]
        for attempt in range(1, _RERUNS_TO_SHOW_CHANCE + 1):
            repeatable.announce_rerun(selected, attempt, _RERUNS_TO_SHOW_CHANCE)
            run = repeatable.rerun(selected, attempt)
            yield run
            if run.stop:
                return  # Each further try could take a whole time limit.

    def _repeatable(self, options: RunOptions, run: TestRun) -> RepeatableRun:
        return RepeatableRun(self._runner, self._workspace, options, run, on_rerun=self._on_rerun)

    def _load(self, options: RunOptions, *, use_cache: bool) -> None:
        """Take the run from the cache, or make it.

        It is stored before its failures run again, so that an interrupted check keeps it.
        """
        key = self._cache_key(options)
        with cache.lock(key), closing(self._workspace):
            entry = _read_cache(key)
            if entry is None or not use_cache:
                entry = _CacheEntry(run=self._observe(options))
                self._store(key, entry)
            if entry.pass_alone is None and entry.run.with_outcome("failed"):
                observed = self._repeatable(options, entry.run)
                passing = observed.find_passing_alone(entry.run.tests, _RERUNS_OF_OLD_FAILURES)
                entry.pass_alone = sorted(passing)
                self._store(key, entry)
        self.run = entry.run
        self.pass_alone = entry.pass_alone or []

    def _observe(self, options: RunOptions) -> TestRun:
        logger.info("Running the base (collect only: %s)", options.collect_only)
        run = self._runner.run(self._workspace, options)
        self._is_timed = not options.collect_only
        self.setup_failures = [each for each in self._workspace.failures if each.has_inputs]
        return run

    def _store(self, key: str, entry: _CacheEntry) -> None:
        """Cache a run if it reached its end, and its setup worked."""
        if not entry.run.stop and not self.setup_failures:
            _write_cache(key, entry)

    def _cache_key(self, options: RunOptions) -> str:
        environment = self._workspace.environment
        return cache.key_of(
            _CACHE_FORMAT,
            options.collect_only,
            self._runner.tree.digest(),
            self._runner.fingerprint(),
            [environment.key, environment.version, sorted(environment.install_plan.local)],
            environment.statements.steps and environment.statements.steps.value,
            self._settings.model_dump(mode="json", include=_SETTINGS_THAT_AFFECT_TESTS),
        )


def failure_reporter(context: CheckContext, base: TestRunner | None) -> Callable[[str, str], None]:
    """Return the `on_failure` that shows a failing test, unless it is hidden or expected."""
    inputs = context.input
    left_out = [*inputs.locked_files, *inputs.retired]
    baseline = None
    if base and inputs.has_baseline:
        workspace = context.runtime.workspace(context.base_environment, base.tree)  # Never opened.
        baseline = Baseline(context, base, workspace)

    def report(test: str, message: str) -> None:
        if any_selects(left_out, test) or (baseline and test in baseline.cached_failures):
            return
        context.artifacts.failing(test, message)

    return report


def _read_cache(key: str) -> _CacheEntry | None:
    try:
        entry = _CacheEntry.model_validate(cache.load_json(_CACHE_KIND, key))
    except ValidationError:
        return None
    logger.debug("The cache holds the base's run %s", key)
    return entry


def _write_cache(key: str, entry: _CacheEntry) -> None:
    content = entry.model_dump(mode="json", exclude={"run": {"seconds", "log"}})
    cache.store_json(_CACHE_KIND, key, content)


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
        restarts = _RESTARTS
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
