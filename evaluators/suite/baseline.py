"""How the base's tests fare on the base. No more is run there than a verdict needs.

The base is always collected, so a test that the change loses is missed. One that passes on the
change needs no excuse, and is presumed to pass on the base until that matters. All is cached.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace

from pydantic import ValidationError

from proofmill.evaluators.runners.results import TestResult, TestRun, file_of
from proofmill.evaluators.suite import bytecode
from proofmill.evaluators.suite.reruns import pass_on_rerun
from proofmill.evaluators.suite.runner import FEW, Job, run_pytest, script
from proofmill.sandbox import cache
from proofmill.sandbox.env.app_requirements import SetupFailure
from proofmill.sandbox.env.workspace import Workspace
from proofmill.sandbox.git.tree import Tree

_FORMAT = 3
# Tests that together take less than this cost less than one more start of pytest.
_QUICK_SECONDS = 2
# No other test could have provided what these miss.
_MISSING_HERE = re.compile(
    r"No module named|fixture '.*' not found|\[Errno (-\d|101)\]|ImproperlyConfigured"
)
# Ways of spreading tests over workers by which none can count on another file's.
_FILES_APART = ("load", "loadfile", "loadscope", "worksteal")


class Baseline:
    def __init__(self, workspace: Workspace, job: Job, context: object) -> None:
        """`context` is whatever else could change the result, such as variables and limits."""
        self._workspace = workspace
        self._job = job
        environment = workspace.environment
        self._key = cache.key_of(
            _FORMAT,
            workspace.tree.digest(),
            [environment.key, environment.version, sorted(environment.install_plan.local)],
            [script(), repr(job.parts), job.args, job.test_seconds, context],
        )
        self.known = self._recall()
        self.faults: list[SetupFailure] = []
        """What was amiss around the tests when they ran, such as a service that was down."""

    def _recall(self) -> TestRun | None:
        try:
            return TestRun.model_validate(cache.load_json("baselines", self._key))
        except ValidationError:
            return None

    def bytecode_for(self, tree: Tree) -> bytes:
        return bytecode.recall(self._key, self._workspace.tree, tree)

    def whole(self) -> TestRun:
        """With every test really run."""
        with cache.lock(self._key), closing(self._workspace):
            known = self.known if self.known and not self.known.spared else self._recall()
            self.known = known if known and not known.spared else self._run(self._job, {})
        return self.known

    def enough_for(self, exam: TestRun, own: TestRun) -> TestRun:
        """With each test really run that does not pass in both of these."""
        if self.known and not self.known.spared:
            return self.known
        passing = {t: r for t, r in exam.tests.items() if r.ok and own.tests.get(t, r).ok}
        is_quick = sum(result.seconds for result in passing.values()) < _QUICK_SECONDS
        is_in_doubt = any(run.cut_short or run.tampering for run in (exam, own))
        if is_in_doubt or (is_quick and exam.having("failed")):
            return self.whole()
        is_few = len(exam.tests) - len(passing) <= FEW and not exam.files
        job = replace(self._job, workers=0) if is_few else self._job
        with cache.lock(self._key), closing(self._workspace):
            run = self.known = self._partly(job, passing)
            doubted = set(map(file_of, _maybe_for_want_of_neighbours(run, exam, own)))
            if doubted and exam.spread in _FILES_APART and not run.cut_short:
                network_of = {t: r for t, r in passing.items() if file_of(t) not in doubted}
                run, doubted = self._partly(job, network_of), set()
                self.known = run
        return self.whole() if doubted or run.cut_short else run

    def _partly(self, job: Job, passing: Mapping[str, TestResult]) -> TestRun:
        if self.known and passing.keys() >= set(self.known.spared):
            return self.known
        return self._run(job, passing)

    def _run(self, job: Job, passing: Mapping[str, TestResult]) -> TestRun:
        job = replace(job, spare=list(passing), keeps_bytecode=None if self.known else self._key)
        run = run_pytest(self._workspace, job)
        self.faults += [fault for fault in self._workspace.faults if fault.has_inputs]
        failed = [test for test in run.having("failed") if not run.tests[test].crashed]
        run.pass_alone = sorted(pass_on_rerun(self._workspace, self._job, failed, times=2))
        for test in run.spared:
            run.tests[test] = TestResult(outcome="passed", seconds=passing[test].seconds)
        if not (run.cut_short or self.faults):
            cache.store_json("baselines", self._key, run.model_dump(mode="json"))
        return run


def _maybe_for_want_of_neighbours(base: TestRun, exam: TestRun, own: TestRun) -> Iterator[str]:
    """Tests that might pass on the base if those before them had run, and so excuse nothing."""
    for test, result in base.tests.items() if base.spared else ():
        now = exam.result(test) or own.result(test)
        if result.ok or (now and now.ok and own.tests.get(test, now).ok):
            continue
        is_alike = now and (now.outcome, now.message) == (result.outcome, result.message)
        if not (is_alike and (result.outcome == "skipped" or _MISSING_HERE.search(result.message))):
            yield test
