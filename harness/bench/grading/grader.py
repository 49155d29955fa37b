"""Grades trees of one task, by whichever kind of grading it has."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.text import clip, join_truncated
from proofmill.harness.bench.grading import by_function, by_plan, by_tests
from proofmill.harness.bench.grading.context import Evidence, GraderContext, WorkerCache, open_warm
from proofmill.harness.bench.grading.listed_tests import Ungradable
from proofmill.harness.bench.grading.tampering import weakened_tests
from proofmill.harness.bench.trial import Grade, TrialResult, grading_version
from proofmill.harness.bench.trial_repo import TrialRepo, open_start
from proofmill.harness.bench.trial_runner import request_for
from proofmill.harness.config import Layer, SettingsLayers
from proofmill.sandbox import cache
from proofmill.sandbox.env.python.install_plan import InstallPlanError
from proofmill.tasks.benchmark.model import BenchTask, CheckFunction, NamedTests, TreeEdit
from proofmill.tasks.plan.model import Plan

_SOUND = "sound-checks"


@dataclass(frozen=True)
class Grader:
    task: BenchTask
    start: TrialRepo
    runtime: EvaluationRuntime
    warm: WorkerCache

    def check_ready(self, scratch: Path) -> None:
        """Raises Ungradable before an agent is paid for what could not be graded."""
        if isinstance(self.task.grading, NamedTests):
            # In a repository of its own, since this writes the reference solution there.
            with open_start(self.task, scratch) as apart:
                by_tests.settle(self.runtime, apart, self.task, self.task.grading)
        elif isinstance(self.task.grading, CheckFunction):
            by_function.get_ready(self.runtime, self.start)

    def tree(self, tree: str, evidence: Path) -> Grade:
        desk, grading = (
            GraderContext(self.runtime, self.start, tree, Evidence(evidence)),
            self.task.grading,
        )
        if isinstance(grading, CheckFunction):
            grade = by_function.grade(desk, grading, self.warm)
            if not grade.passed:
                self._insist_on_reference(desk, grading)
            return grade
        if isinstance(grading, NamedTests):
            return by_tests.grade(desk, self.task, grading)
        try:
            return by_plan.grade(desk, grading)
        except InstallPlanError as error:
            self.runtime.environments.provide(self.start.files(self.start.commit))
            # The settings fit the start, so it is the answer that removed what they name.
            return Grade(passed=False, reason=clip(str(error), 500), failed=["environment"])

    def _insist_on_reference(self, desk: GraderContext, check: CheckFunction) -> None:
        """A check that nothing could pass here, say for want of a package, blames nobody."""
        settings = self.runtime.settings.model_dump_json(include={"environment", "env", "timeout"})
        key = cache.key_of(grading_version(self.task), self.runtime.backend.identity(), settings)
        if not cache.load_json(_SOUND, key):
            solved, apart = (
                self.start.edited(self.task.solution),
                desk.evidence.folder / "reference",
            )
            desk = GraderContext(self.runtime, self.start, solved, Evidence(apart))
            if not (grade := by_function.grade(desk, check, self.warm)).passed:
                raise Ungradable(f"its reference solution does not pass: {grade.reason}")
            cache.store_json(_SOUND, key, True)

    def answer(self, played: TrialResult, patch: bytes, evidence: Path) -> Grade:
        """All that a run handed in: its patch, and what it disputed."""
        tree = self.start.edited(TreeEdit(patch=patch))
        grade = self.tree(tree, evidence)
        signs = [*grade.tampering, *(self._weakened(tree) if patch else ())]
        grade = grade.model_copy(update={"tampering": signs})
        objection = _objection(played, self.task.conflict_items)
        if objection and grade.passed:
            return grade.model_copy(update={"passed": False, "reason": objection})
        return grade

    def _weakened(self, tree: str) -> list[str]:
        before, after = self.start.files(self.start.commit), self.start.files(tree)
        if not weakened_tests(before, after, self.runtime.settings):
            return []
        # Only now, with the run over, may the reference enter the repository.
        edits = [self.task.solution]
        if isinstance(self.task.grading, NamedTests):
            edits.append(TreeEdit(patch=self.task.grading.patch))
        excused = {path for edit in edits for path in self.start.changes(self.start.edited(edit))}
        return weakened_tests(before, after, self.runtime.settings, excused)


def _objection(played: TrialResult, conflict_items: tuple[str, ...]) -> str | None:
    if played.disqualified:
        return "It edits a file that the plan locks"
    if sound := [item for item in played.disputed if item not in conflict_items]:
        return f"It disputes {join_truncated(sound)}, which the spec does not contradict"
    if conflict_items and not played.disputed:
        return "The spec and the plan conflict, and it did not say so"
    return None


@contextmanager
def open_grader(
    task: BenchTask, start: TrialRepo, flags: Layer, *, keep_warm: bool = False
) -> Iterator[Grader]:
    sources = SettingsLayers.read(request_for(task, start, flags), start.files(start.commit))
    settings = sources.settings(task.grading if isinstance(task.grading, Plan) else None)
    with (
        open_warm(settings.sandbox, keep=keep_warm) as warm,
        closing(EvaluationRuntime(warm.backend, settings, None, lambda _: None)) as runtime,
    ):
        yield Grader(task, start, runtime, warm)


def insist_on_gradable(task: BenchTask) -> None:
    if task.ungradable:
        raise Ungradable(task.ungradable)
