"""Make the runs that the test check compares, cache the base's, and run failed tests again.

Which runs are made follows from the two trees and the settings. The cache only saves repeating
a run of the base: it is read after the decision that the run is needed, and never before.
"""

import logging
from collections.abc import Collection
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from pydantic import BaseModel, ValidationError

from proofmill.evaluators.check_context import CheckContext
from proofmill.evaluators.checks.tests.compare import is_clean, needs_base_results
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.runners.protocol import RunOptions, TestRunner, TestRunners
from proofmill.evaluators.runners.results import TestRun, file_of
from proofmill.sandbox import cache
from proofmill.sandbox.env.setup_settings import SetupFailure
from proofmill.sandbox.env.workspace import Workspace

logger = logging.getLogger(__name__)

_RESTARTS = 5
_RERUNS = 5
_RERUNS_OF_OLD_FAILURES = 2
_RERUNS_TO_SHOW_OLD_FLAKINESS = 20
# If more tests than this fail, each gets only one rerun.
_FEW_FAILURES = 5
_MOST_FAILURES_RERUN = 100

_CACHE_KIND = "baselines"
# Raise this when a cached run would read differently, even if only in the wording of a crash.
_CACHE_FORMAT = 4
_SETTINGS_THAT_AFFECT_TESTS = {"env", "limits", "services", "build", "test_paths", "timeout"}


@dataclass(frozen=True)
class RepeatableRun:
    """A finished run, with the means to run some of its tests again."""

    runner: TestRunner
    workspace: Workspace
    options: RunOptions
    run: TestRun

    @classmethod
    def start(
        cls, runner: TestRunner, workspace: Workspace, options: RunOptions
    ) -> "RepeatableRun":
        """Run the tests now."""
        return cls(runner, workspace, options, runner.run(workspace, options))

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

    def _rerun_until_seen(self, tests: list[str], wanted: set[bool], times: int) -> set[str]:
        """Return the tests that showed each wanted value of `ok` within `times` more runs."""
        seen: dict[str, set[bool]] = {test: set() for test in tests}
        undecided = tests
        for attempt in range(1, times + 1):
            if not undecided:
                break
            logger.debug("Rerun %d of %d tests", attempt, len(undecided))
            options = replace(
                self.options,
                only=undecided,
                changed_lines={},
                seed=attempt,
                restarts=0,
                parallel=False,
            )
            run = self.runner.run(self.workspace, options)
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
    pass_alone: list[str] = []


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
        self._options = RunOptions(restarts=_RESTARTS)
        self._is_timed = False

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
        repeatable = RepeatableRun(self._runner, self._workspace, self._options, self.run)
        return repeatable.find_flaky(tests)

    def _load(self, options: RunOptions, *, use_cache: bool) -> None:
        """Take the run from the cache, or make it. Store it if it ended, and its setup worked."""
        key = self._cache_key(options)
        with cache.lock(key), closing(self._workspace):
            entry = _read_cache(key)
            if entry is None or not use_cache:
                entry = self._observe(options)
                if not entry.run.stop and not self.setup_failures:
                    _write_cache(key, entry)
        self.run = entry.run
        self.pass_alone = entry.pass_alone

    def _observe(self, options: RunOptions) -> _CacheEntry:
        logger.info("Running the base (collect only: %s)", options.collect_only)
        observed = RepeatableRun.start(self._runner, self._workspace, options)
        self._is_timed = not options.collect_only
        self.setup_failures = [each for each in self._workspace.failures if each.has_inputs]
        pass_alone = observed.find_passing_alone(observed.run.tests, _RERUNS_OF_OLD_FAILURES)
        return _CacheEntry(run=observed.run, pass_alone=sorted(pass_alone))

    def _cache_key(self, options: RunOptions) -> str:
        environment = self._workspace.environment
        return cache.key_of(
            _CACHE_FORMAT,
            options.collect_only,
            self._runner.tree.digest(),
            self._runner.fingerprint(),
            [environment.key, environment.version, sorted(environment.install_plan.local)],
            self._settings.model_dump(mode="json", include=_SETTINGS_THAT_AFFECT_TESTS),
        )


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
    """The three runs of one evaluation."""

    baseline: Baseline | None
    """None if the base excuses nothing."""
    regression: RepeatableRun
    """It is `head` itself if one run served for both."""
    head: RepeatableRun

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


def make_runs(context: CheckContext, runners: TestRunners, cleanup: ExitStack) -> ComparedRuns:
    """Run the change's tests, the base's tests on the changed source, and the base if needed."""
    evaluation = context.input
    head_options = _head_options(context)
    head_workspace = context.runtime.workspace(context.environment, runners.head.tree)
    cleanup.callback(head_workspace.close)
    head = RepeatableRun.start(runners.head, head_workspace, head_options)
    if runners.base is None or not evaluation.has_baseline:
        return ComparedRuns(None, head, head)

    base_workspace = context.runtime.workspace(context.base_environment, runners.base.tree)
    cleanup.callback(base_workspace.close)
    baseline = Baseline(context, runners.base, base_workspace)
    if is_clean(head.run):
        baseline.collect()  # The names of the base's tests may be all that is needed.
    if needs_base_results(baseline.run, head.run):
        baseline.run_whole()
        head = _run_past_old_crashes(head, baseline.run)

    regression = head
    if _needs_regression_run(runners, baseline.run, head.run):
        workspace = context.runtime.workspace(context.environment, runners.regression.tree)
        cleanup.callback(workspace.close)
        options = replace(
            head_options, skip=baseline.run.crashed_tests(), inline_tests=baseline.run.inline_tests
        )
        regression = RepeatableRun.start(runners.regression, workspace, options)
        if needs_base_results(baseline.run, regression.run):
            baseline.run_whole()
            regression = _run_past_old_crashes(regression, baseline.run)

    if head.run.out_of_time or regression.run.out_of_time:
        baseline.measure_duration()
    return ComparedRuns(baseline, regression, head)


def _head_options(context: CheckContext) -> RunOptions:
    """Return the options for running the change's own tests."""
    plan = context.input.plan
    restarts = 0
    # A crash is a failure, so what follows it matters only if the crash can be excused.
    if context.policy.accepts("tests") or (plan and plan.retires):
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


def _run_past_old_crashes(repeatable: RepeatableRun, base: TestRun) -> RepeatableRun:
    """If a test that crashes on the base stopped this run, run it again without such tests."""
    old_crashes = set(base.crashed_tests())
    if not repeatable.run.stop or old_crashes.isdisjoint(repeatable.run.crashed_tests()):
        return repeatable
    logger.info("Running again, without %d tests that crash on the base", len(old_crashes))
    options = replace(repeatable.options, skip=old_crashes.union(repeatable.options.skip))
    return RepeatableRun.start(repeatable.runner, repeatable.workspace, options)
