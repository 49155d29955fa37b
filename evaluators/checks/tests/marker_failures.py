"""Tell whether tests fail because of our line markers, as code that reads its bytecode may."""

from collections.abc import Sequence

from proofmill.evaluators.checks.tests.reruns import RepeatableRun
from proofmill.evaluators.checks.tests.runs import ComparedRuns
from proofmill.evaluators.runners.results import StopCause, TestRun, file_of

# A flaky test would have to pass and fail in turn this many times, to be taken for such a test.
_PAIRS_OF_RERUNS = 5
_MOST_SUSPECTS = 100
_WHOLE_RUN = "::"
"""Stands for a stop outside any test, as when a conftest.py fails. It selects no test."""


def are_markers_to_blame(runs: ComparedRuns) -> bool:
    """Return True if a test or a file that the base does not excuse fails only with markers."""
    edited = set(runs.input.test_files.changed)
    tried: set[str] = set()
    for repeatable in runs.of_change:
        suspects = []
        for name in [*repeatable.run.failures, *repeatable.run.with_outcome("skipped")]:
            on_base = runs.base.result(name)
            if (on_base is None or on_base.ok) and name not in tried:
                suspects.append(name)
        if fails_by_markers(repeatable, suspects):
            return True
        tried.update(name for name in suspects if file_of(name) not in edited)
    return False


def fails_by_markers(repeatable: RepeatableRun, names: Sequence[str]) -> bool:
    """Return True if one of these tests or files always passes without markers, and never with.

    If they really fail, that takes one rerun. What hung or crashed is not run again.
    """
    run = repeatable.run
    if not run.has_line_markers or run.tampering or (run.stop and run.stop.crashed):
        return False
    crashed = run.crashed_tests()
    suspects = [name for name in names if name not in crashed][:_MOST_SUSPECTS]
    if run.stop and run.stop.cause == StopCause.RUNNER:
        suspects.append(_WHOLE_RUN)
    for attempt in range(_PAIRS_OF_RERUNS):
        for with_markers in (False, True):
            if not suspects:
                return False
            repeatable.announce_rerun(
                suspects, 2 * attempt + with_markers + 1, 2 * _PAIRS_OF_RERUNS
            )
            rerun = repeatable.rerun(suspects, attempt, with_markers=with_markers)
            suspects = [name for name in suspects if _passes(name, rerun, run) != with_markers]
    return bool(suspects)


def _passes(name: str, rerun: TestRun, first_run: TestRun) -> bool:
    if rerun.tampering:
        return False
    if name == _WHOLE_RUN:
        return rerun.stop is None
    result = rerun.result(name)
    if result is None:
        return name in first_run.files and rerun.stop is None  # The file is collected now.
    return result.ok
