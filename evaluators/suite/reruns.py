"""Tells a flaky test from a broken one, within a bound."""

import time
from collections.abc import Collection
from dataclasses import replace

from proofmill.evaluators.suite.runner import Job, run_pytest
from proofmill.sandbox.env.workspace import Workspace

RERUNS = 5
BASE_RERUNS = 20
_FEW = 5
_MOST = 100
_SECONDS = 60


def pass_on_rerun(
    workspace: Workspace, job: Job, failed: Collection[str], times: int = RERUNS
) -> set[str]:
    """Those of the failed tests that pass at least once more. Many at once get one more try."""
    tests = set(sorted(failed)[:_MOST])
    seen = _rerun(workspace, job, tests, {True}, times if len(tests) <= _FEW else 1)
    return {test for test in tests if True in seen[test]}


def waver(workspace: Workspace, job: Job, tests: Collection[str]) -> set[str]:
    """Those that both pass and fail here. One that always fails alone just needs its neighbours."""
    seen = _rerun(workspace, job, set(tests), {True, False}, BASE_RERUNS)
    return {test for test in tests if len(seen[test]) == 2}


def _rerun(
    workspace: Workspace, job: Job, tests: set[str], sought: set[bool], times: int
) -> dict[str, set[bool]]:
    seen: dict[str, set[bool]] = {test: set() for test in tests}
    deadline = time.monotonic() + _SECONDS
    for attempt in range(1, times + 1):
        undecided = [test for test in tests if not sought <= seen[test]]
        if not undecided or time.monotonic() > deadline:
            break
        again = replace(job, only=undecided, changed_lines={}, hash_seed=attempt, restarts=0)
        run = run_pytest(workspace, replace(again, workers=0, looks_for_leaks=False))
        for test in undecided:
            if test in run.tests and not run.tampering:
                seen[test].add(run.tests[test].ok)
    return seen
