"""Run the base's tests on the base, and cache what was observed.

The cache only saves repeating a run: it is read after the decision that the run is needed, and
never before.
"""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import closing
from functools import cached_property, partial

from pydantic import BaseModel, ValidationError

from proofmill.evaluators.check_context import CheckContext
from proofmill.evaluators.checks.tests.reruns import MOST_FAILURES_RERUN, RepeatableRun
from proofmill.evaluators.runners.protocol import RunOptions, TestRunner
from proofmill.evaluators.runners.results import TestRun, any_selects
from proofmill.sandbox import cache
from proofmill.sandbox.env.app_requirements import SetupFailure
from proofmill.sandbox.env.workspace import Workspace

logger = logging.getLogger(__name__)

RESTARTS = 5
_RERUNS_OF_OLD_FAILURES = 2
_RERUNS_TO_SHOW_CHANCE = 5
_ON_BASE = "tests on the base"

_CACHE_KIND = "baselines"
# Raise this when a cached run would read differently, even if only in the wording of a crash.
_CACHE_FORMAT = 6
_SETTINGS_THAT_AFFECT_TESTS = {"env", "limits", "services", "build", "test_paths", "timeout"}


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
        self._options = RunOptions(restarts=RESTARTS, progress=progress)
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
        selected = sorted(tests)[:MOST_FAILURES_RERUN]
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
