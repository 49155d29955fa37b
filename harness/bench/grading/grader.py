"""Grades the answers to one task: by its hidden plan, its lists of tests or function calls."""

from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from proofmill.evaluators.codes import Code
from proofmill.evaluators.evaluate import evaluate
from proofmill.evaluators.formatting import clip, join_truncated
from proofmill.evaluators.inputs import EvaluationInput, Policy
from proofmill.evaluators.runtime import open_runtime
from proofmill.harness.bench.grading.by_function import grade_by_function
from proofmill.harness.bench.grading.by_outputs import expected_outputs, grade_by_outputs
from proofmill.harness.bench.grading.by_tests import find_setup, grade_by_tests
from proofmill.harness.bench.grading.context import (
    MAX_REASON_LENGTH,
    GraderContext,
    GradingEvidence,
    Ungradable,
    open_worker_cache,
)
from proofmill.harness.bench.grading.dated_environments import settings_with
from proofmill.harness.bench.grading.find_environment import GradingSetup
from proofmill.harness.bench.grading.published_environments import is_published
from proofmill.harness.bench.grading.script_process import prestart_sandbox
from proofmill.harness.bench.grading.tampering import tampering_signs, weakened_tests
from proofmill.harness.bench.trial_record import Grade, TrialResult
from proofmill.harness.bench.trial_repo import TrialRepo, open_trial_repo, task_settings
from proofmill.harness.config import Layer
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.exec.protocol import SandboxError
from proofmill.sandbox.git.change import Change
from proofmill.tasks.benchmark.model import (
    BenchTask,
    CheckFunction,
    NamedTests,
    ReferenceOutputs,
    TreeEdit,
)
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.plan.validate import ordered_tasks
from proofmill.tasks.settings.model import Settings


class Grader:
    """Grades answers to one task. Get one from `open_grader`."""

    def __init__(self, context: GraderContext) -> None:
        self.context = context
        self._setup: GradingSetup | None = None

    def prepare(self, scratch: Path) -> BenchTask:
        """Get ready before the agent runs, and raise Ungradable before it costs anything.

        Returns the task with the environment in which it will be graded, for the agent to work in.
        """
        task = self.context.task
        if isinstance(task.grading, NamedTests):
            # This needs the reference solution, which must not enter the agent's repository.
            with open_trial_repo(task, scratch) as other_repo:
                self._setup = find_setup(replace(self.context, repo=other_repo), task.grading)
            return replace(task, settings=settings_with(task.settings, self._setup.choice))
        if isinstance(task.grading, CheckFunction):
            prestart_sandbox(self.context)
        elif isinstance(task.grading, ReferenceOutputs):
            prestart_sandbox(self.context)
            expected_outputs(self.context, task.grading)
        return task

    def setup_for(self, grading: NamedTests) -> GradingSetup:
        """Return the task's environment and verified tests. They are looked up only once."""
        if self._setup is None:
            self._setup = find_setup(self.context, grading)
        return self._setup

    def grade_answer(self, result: TrialResult, patch: bytes, evidence_folder: Path) -> Grade:
        """Grade all that an agent submitted: its patch, and the items that it disputed."""
        tree_id = self.context.repo.apply(TreeEdit(patch=patch))
        grade = self.grade_tree(tree_id, evidence_folder)
        if patch:
            tampering = grade.tampering + self._weakened_tests(tree_id)
            grade = grade.model_copy(update={"tampering": tampering})
        disqualification = _disqualification(result, self.context.task.conflict_items)
        if disqualification and grade.passed:
            return grade.model_copy(update={"passed": False, "reason": disqualification})
        return grade

    def grade_tree(self, tree_id: str, evidence_folder: Path) -> Grade:
        """Run the task's hidden checks on a tree of its repository."""
        grading = self.context.task.grading
        evidence = GradingEvidence(evidence_folder)
        if isinstance(grading, CheckFunction):
            return grade_by_function(self.context, grading, tree_id, evidence)
        if isinstance(grading, ReferenceOutputs):
            return grade_by_outputs(self.context, grading, tree_id, evidence)
        if isinstance(grading, NamedTests):
            return grade_by_tests(self.context, grading, self.setup_for(grading), tree_id, evidence)
        return _grade_by_plan(self.context, grading, tree_id, evidence)

    def _weakened_tests(self, tree_id: str) -> list[str]:
        """Return the signs of weakened tests, in the files that the task itself leaves alone."""
        task = self.context.task
        repo = self.context.repo
        settings = self.context.runtime.settings
        if not weakened_tests(repo.base, repo.files(tree_id), settings):
            return []
        # The agent's run is over, so the reference solution may now enter the repository.
        excused = set(repo.changes_by(task.solution))
        if isinstance(task.grading, NamedTests):
            excused.update(repo.changes_by(TreeEdit(patch=task.grading.patch)))
        return weakened_tests(repo.base, repo.files(tree_id), settings, excused)


@contextmanager
def open_grader(
    task: BenchTask,
    repo: TrialRepo,
    flags: Layer,
    *,
    keep_cache: bool = False,
    reuses_runs: bool = False,
) -> Iterator[Grader]:
    """Open the sandboxes for grading a task. `keep_cache` leaves some open for the next trial."""
    plan = task.grading if isinstance(task.grading, Plan) else None
    settings = task_settings(task, repo, flags, plan)
    # Each published instance has an environment of its own, so it pays to keep that small.
    tests_only = is_published(task)
    with open_worker_cache(settings.sandbox, keep=keep_cache) as worker_cache:
        backend = worker_cache.backend
        runtime = open_runtime(backend, settings, None, lambda _: None, tests_only=tests_only)
        with closing(runtime):
            yield Grader(GraderContext(task, repo, runtime, worker_cache, reuses_runs))


def require_gradable(task: BenchTask) -> None:
    """Raise Ungradable for a task that was found to be unusable when it was loaded."""
    if task.ungradable:
        raise Ungradable(task.ungradable)


def _grade_by_plan(
    context: GraderContext, plan: Plan, tree_id: str, evidence: GradingEvidence
) -> Grade:
    """Pass the tree if the ordinary evaluator passes it under a plan that no role saw."""
    runtime = context.runtime
    change = Change(context.repo.repository, context.repo.commit, tree_id)
    inputs = EvaluationInput(change, _grading_settings(runtime.settings), plan, ordered_tasks(plan))
    verdict = evaluate(runtime, inputs, Policy(settings_fit_base=True), evidence)
    evidence.keep("verdict.json", verdict.model_dump_json(indent=2))
    if verdict.outcome == "error":
        raise SandboxError(verdict.error)
    if verdict.outcome == "passed":
        return Grade(passed=True)
    if any(finding.code == Code.INSTALL_FAILED for finding in verdict.findings):
        # If the settings do not fit the starting files either, this raises: the task is at fault.
        with suppress(InstallError):
            runtime.environments.provide(context.repo.base)

    failed = [check for check in verdict.checks if check.blocks_pass]
    keys = [check.key for check in failed]
    if failed:
        reason = f"{join_truncated(keys)} did not pass: {failed[0].summary}"
    else:
        reason = verdict.not_checked[0]
    return Grade(
        passed=False,
        reason=clip(reason, MAX_REASON_LENGTH),
        failed=keys,
        tampering=tampering_signs(verdict),
    )


def _grading_settings(settings: Settings) -> Settings:
    """Turn off `test-strength`, unless it is a gate. Weak tests do not make an answer wrong."""
    if settings.min_test_strength:
        return settings
    return settings.with_strength(enabled=False)


def _disqualification(result: TrialResult, conflict_items: tuple[str, ...]) -> str | None:
    """Return why an answer does not resolve the task even if it passes the checks, or None."""
    if result.disqualified:
        return "It edits a file that the plan locks"
    wrongly_disputed = [item for item in result.disputed if item not in conflict_items]
    if wrongly_disputed:
        return f"It disputes {join_truncated(wrongly_disputed)}, which the spec does not contradict"
    if conflict_items and not result.disputed:
        return "The spec and the plan conflict, and it did not say so"
    return None
