"""Run some tests of a finished run again, to tell which fail only by chance."""

import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from proofmill.evaluators.runners.protocol import RunOptions, TestRunner
from proofmill.evaluators.runners.results import TestRun
from proofmill.sandbox.env.workspace import Workspace

logger = logging.getLogger(__name__)

MOST_FAILURES_RERUN = 100
_RERUNS = 5
_RERUNS_TO_SHOW_OLD_FLAKINESS = 20
# If more tests than this fail, each gets only one rerun.
_FEW_FAILURES = 5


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
        candidates = sorted(failed.difference(self.run.crashed_tests()))[:MOST_FAILURES_RERUN]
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
