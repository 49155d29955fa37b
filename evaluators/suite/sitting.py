"""Runs the tests as the base's exam, as the change has them and, as far as needed, on the base."""

from collections.abc import Collection
from contextlib import ExitStack, closing
from dataclasses import replace

from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.runners.results import TestRun, file_of
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.suite import reruns
from proofmill.evaluators.suite.baseline import Baseline
from proofmill.evaluators.suite.import_effects import acts_on_import
from proofmill.evaluators.suite.paper import PytestTarget
from proofmill.evaluators.suite.runner import FEW, run_pytest
from proofmill.evaluators.suite.taken import TEST_SECONDS, Taken, doctests_differ, job_for
from proofmill.sandbox.env.app_requirements import SetupFailure
from proofmill.sandbox.env.environments import Environment

_BASE_TEST_SECONDS = 180
_RESTARTS = 5
_BEAR_ON_TESTS = ("env", "limits", "services", "build")


class Sitting:
    def __init__(
        self,
        runtime: EvaluationRuntime,
        subject: EvaluationInput,
        environments: tuple[Environment, Environment],
        cleanup: ExitStack,
    ) -> None:
        """`environments` are the base's and the change's."""
        self._runtime = runtime
        self._subject = subject
        self._environment = environments[1]
        self._cleanup = cleanup
        self._taken: list[tuple[PytestTarget, Taken]] = []
        paper = subject.sides.old
        workspace = cleanup.enter_context(closing(runtime.workspace(environments[0], paper.tree)))
        job = replace(job_for(runtime, paper, _BASE_TEST_SECONDS), restarts=_RESTARTS)
        self.base = Taken(workspace, job, TestRun())
        self._baseline: Baseline | None = None
        if subject.has_baseline and any(path.endswith(".py") for path in paper.tree):
            context = runtime.settings.model_dump(mode="json", include=set(_BEAR_ON_TESTS))
            self._baseline = Baseline(workspace, job, context)
            self._sit(self._baseline.known)
            self._consult_base(self._baseline)
        else:
            self._sit(self.base.run)

    def _consult_base(self, baseline: Baseline) -> None:
        """What the base shows can call for another run of the change, and that for more of it."""
        while True:
            runs = len(self._taken)
            altered = (path for taken in self.takings for path in taken.run.altered)
            if any(map(self._subject.sides.is_test_file, altered)):
                baseline.whole()  # Its own tests may do that too.
            self.base.run = baseline.enough_for(self.exam.run, self.own.run)
            self._sit(self.base.run)
            if len(self._taken) == runs:
                return

    @property
    def base_faults(self) -> list[SetupFailure]:
        return self._baseline.faults if self._baseline else []

    def run_whole_base(self) -> None:
        if self._baseline:
            self._baseline.whole()
            self._consult_base(self._baseline)

    def _sit(self, base: TestRun | None) -> None:
        """`base` is None while nothing is known of it."""
        sides = self._subject.sides
        has_tests = sides.base_has_tests if base is None else bool(base.tests)
        doctests = base.doctests if base else {}
        self._alike: set[str] = set()
        self._disturbed: set[str] = set()
        if not (has_tests and (sides.changed or sides.settings_changed)):
            self.own = self.exam = self._take(sides.own, base, self._left_to_items())
            if doctests_differ(self.own.run.doctests, doctests):
                self.exam = self._take(sides.exam, base, set(), doctests)
            return
        self.exam = self._take(sides.exam, base, set(), doctests)
        exam = self.exam.run
        if not sides.shared_changes:
            self._alike = {file_of(test) for test in exam.collected if test not in exam.doctests}
            self._alike -= set(sides.changed)
        own = self._take_own(base)
        # An unchanged file has to pass without the change's tests. If they leak, with them too.
        together = {t: r for t, r in own.run.tests.items() if file_of(t) in self._alike}
        disturbed = {t for t, r in together.items() if not r.ok and exam.tests.get(t, r).ok}
        shared = {t: r for t, r in exam.tests.items() if file_of(t) in self._alike}
        tests = own.run.tests | {t: r for t, r in shared.items() if t not in disturbed}
        self.own = replace(own, run=own.run.model_copy(update={"tests": tests}))
        self._disturbed = disturbed

    def _take_own(self, base: TestRun | None) -> Taken:
        """Only the changed files, unless they might disturb the others."""
        subject, left = self._subject, self._left_to_items()
        sides, change = subject.sides, subject.change
        modules = [path for path in sides.changed if path.endswith(".py")]
        if self._alike and not any(
            acts_on_import(change.tree.text(path), change.added_lines(path)) for path in modules
        ):
            apart = self._take(sides.own, base, left | self._alike, looks_for_leaks=True)
            if apart.run.leak is None or apart.run.cut_short:
                return apart
        return self._take(sides.own, base, left)

    def _left_to_items(self) -> set[str]:
        """New tests of the plan: items judge them, each when its task is due."""
        subject = self._subject
        if subject.plan is None:
            return set()
        named = {test for item in subject.plan.items for test in item.pytest or ()}
        left = {test for test in named if file_of(test) in subject.locked_files}
        left |= set() if subject.is_final else set(subject.locked_files)
        return {t for t in left if subject.base.get(file_of(t)) != subject.tree.get(file_of(t))}

    def _take(
        self,
        paper: PytestTarget,
        base: TestRun | None,
        skip: set[str],
        doctests: dict[str, str] | None = None,
        *,
        looks_for_leaks: bool = False,
    ) -> Taken:
        subject, results = self._subject, base.tests if base else {}
        slowest = max((result.seconds for result in results.values()), default=0)
        seconds = max(TEST_SECONDS, 10 * slowest) if base else _BASE_TEST_SECONDS
        may_go_on = subject.accept_test_changes or bool(subject.plan and subject.plan.retires)
        job = replace(
            job_for(self._runtime, paper, seconds),
            skip=skip | {test for test, result in results.items() if result.crashed},
            doctests=doctests or {},
            changed_lines=subject.changed_source,
            restarts=_RESTARTS if may_go_on else 0,
            looks_for_leaks=looks_for_leaks,
        )
        if looks_for_leaks and len(subject.sides.changed) <= FEW:
            job = replace(job, workers=0)
        earlier = [taken for sat, taken in self._taken if sat is paper]
        if same := next((taken for taken in earlier if taken.serves_for(job)), None):
            return same
        if self._baseline and not subject.sides.settings_changed:
            job = replace(job, bytecode=self._baseline.bytecode_for(paper.tree))
        if earlier:
            workspace = earlier[0].workspace
        else:
            workspace = self._runtime.workspace(self._environment, paper.tree)
            self._cleanup.callback(workspace.close)
        self._taken.append((paper, Taken(workspace, job, run_pytest(workspace, job))))
        return self._taken[-1][1]

    @property
    def takings(self) -> list[Taken]:
        return [self.own] if self.exam is self.own else [self.own, self.exam]

    def pass_on_rerun(self, broken: Collection[str], outgrown: Collection[str]) -> set[str]:
        in_exam = {test for test in broken if file_of(test) in self._alike} - self._disturbed
        in_own = set(broken) - in_exam
        return self.own.pass_on_rerun(in_own) | self.exam.pass_on_rerun([*in_exam, *outgrown])

    def flaky_on_base(self, tests: Collection[str]) -> set[str]:
        known = [test for test in tests if test in self.base.run.tests]
        return reruns.waver(self.base.workspace, self.base.job, known)
