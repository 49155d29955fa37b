"""Runs a change's tests three ways: on the base, as the base's exam, and as the change has them."""

from collections.abc import Collection
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace

from proofmill.evaluators.lab import Lab
from proofmill.evaluators.subject import Subject
from proofmill.evaluators.suite import reruns
from proofmill.evaluators.suite.baseline import baseline
from proofmill.evaluators.suite.configuration import collection_args
from proofmill.evaluators.suite.results import Run, file_of
from proofmill.evaluators.suite.runner import Job, run_pytest
from proofmill.evaluators.suite.sides import Paper
from proofmill.sandbox.project.django import django_variables
from proofmill.sandbox.project.environment import Environment
from proofmill.sandbox.project.workspace import Workspace

TEST_SECONDS = 60
_BASE_TEST_SECONDS = 180
_RESTARTS = 5


def job_for(lab: Lab, paper: Paper, test_seconds: float = TEST_SECONDS) -> Job:
    """A time limit that the user set is theirs alone; else one test gets `test_seconds`."""
    tool = lab.settings.checks.pytest
    seconds = lab.seconds_for(tool)
    chosen = tool.timeout or lab.settings.timeout
    args = [*collection_args(paper.tree), *tool.args]
    variables = django_variables(paper.tree) | lab.settings.env
    return Job(
        paper.settings_file, seconds, seconds + 1 if chosen else test_seconds, args, variables
    )


@dataclass
class Taken:
    """A run, with the means to run it again."""

    workspace: Workspace
    job: Job
    run: Run

    def pass_on_rerun(self, tests: Collection[str]) -> set[str]:
        results = self.run.tests
        failed = [t for t in tests if t in results and results[t].outcome == "failed"]
        tried = [test for test in failed if not results[test].crashed]
        return reruns.pass_on_rerun(self.workspace, self.job, tried)


class Sitting:
    def __init__(
        self,
        lab: Lab,
        subject: Subject,
        environments: tuple[Environment, Environment],
        cleanup: ExitStack,
    ) -> None:
        """`environments` are the base's and the change's."""
        self._lab = lab
        self._subject = subject
        self._environment = environments[1]
        self._cleanup = cleanup
        self.base = self._take_base(environments[0])
        sides, base = subject.sides, self.base.run
        differs = bool(sides.changed or sides.settings_changed) and bool(base.tests)
        alike: set[str] = set()
        if differs and not sides.shared_changes:
            alike = {file_of(test) for test in base.tests if test not in base.doctests}
            alike -= set(sides.changed)
        self.own = self.exam = self._take(sides.own, skip=alike | self._left_to_items())
        own = self.own.run
        if differs or any(own.doctests.get(t, text) != text for t, text in base.doctests.items()):
            self.exam = self._take(sides.exam, skip=set(), doctests=base.doctests)
            own.tests |= {t: r for t, r in self.exam.run.tests.items() if file_of(t) in alike}
        self._alike = alike

    def _take_base(self, environment: Environment) -> Taken:
        paper = Paper.of(self._subject.base)
        workspace = self._cleanup.enter_context(
            closing(self._lab.workspace(environment, paper.tree))
        )
        job = replace(job_for(self._lab, paper, _BASE_TEST_SECONDS), restarts=_RESTARTS)
        if not self._subject.excuses_old or not any(path.endswith(".py") for path in paper.tree):
            return Taken(workspace, job, Run())
        context = self._lab.settings.model_dump(mode="json", include={"env", "limits"})
        return Taken(workspace, job, baseline(workspace, job, context))

    def _left_to_items(self) -> set[str]:
        """New tests of the plan: items judge them, each when its task is due."""
        subject = self._subject
        if subject.plan is None:
            return set()
        named = {test for item in subject.plan.items for test in item.pytest or ()}
        left = {test for test in named if file_of(test) in subject.locked_files}
        left |= set() if subject.is_final else set(subject.locked_files)
        return left

    def _take(self, paper: Paper, skip: set[str], doctests: dict[str, str] | None = None) -> Taken:
        subject, base = self._subject, self.base.run
        slowest = max((result.seconds for result in base.tests.values()), default=0)
        may_go_on = subject.accept_test_changes or bool(subject.plan and subject.plan.retires)
        job = replace(
            job_for(self._lab, paper, max(TEST_SECONDS, 10 * slowest)),
            skip=skip | {test for test, result in base.tests.items() if result.crashed},
            doctests=doctests or {},
            changed_lines=subject.changed_source,
            restarts=_RESTARTS if may_go_on else 0,
        )
        workspace = self._lab.workspace(self._environment, paper.tree)
        self._cleanup.callback(workspace.close)
        return Taken(workspace, job, run_pytest(workspace, job))

    @property
    def takings(self) -> list[Taken]:
        return [self.own] if self.exam is self.own else [self.own, self.exam]

    def pass_on_rerun(self, broken: Collection[str], outgrown: Collection[str]) -> set[str]:
        in_exam = [test for test in broken if file_of(test) in self._alike]
        in_own = [test for test in broken if file_of(test) not in self._alike]
        return self.own.pass_on_rerun(in_own) | self.exam.pass_on_rerun([*in_exam, *outgrown])

    def flaky_on_base(self, tests: Collection[str]) -> set[str]:
        known = [test for test in tests if test in self.base.run.tests]
        return reruns.waver(self.base.workspace, self.base.job, known)
