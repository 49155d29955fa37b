"""Counts the mutants of a task's reference solution that its grading catches."""

import time
from dataclasses import replace
from pathlib import Path

from proofmill.evaluators.checklist_strength import (
    ChecklistTrials,
    mutants_of,
    with_status,
)
from proofmill.evaluators.checks.strength.mutants import Mutant
from proofmill.evaluators.checks.strength.trials import MISSING_NAME
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.verdict import MutantStatus, Strength
from proofmill.harness.bench.grading.by_function import run_check
from proofmill.harness.bench.grading.by_outputs import grade_by_outputs
from proofmill.harness.bench.grading.context import GradingEvidence, Ungradable
from proofmill.harness.bench.grading.dated_environments import with_environment
from proofmill.harness.bench.grading.grader import Grader
from proofmill.harness.bench.grading.required_tests import run_tests
from proofmill.sandbox.exec.protocol import SandboxError
from proofmill.sandbox.git.change import Change
from proofmill.tasks.benchmark.model import (
    CheckFunction,
    FunctionGrading,
    NamedTests,
    TaskFile,
    TreeEdit,
)
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.plan.validate import ordered_tasks

_MAX_MUTANTS = 12
_DEFAULT_SECONDS = 60


def measure_strength(grader: Grader, evidence_folder: Path) -> Strength | None:
    """Return what became of the mutants, or None if there are none. Linters catch none."""
    context = grader.context
    settings = context.runtime.settings
    if not settings.checks.strength.enabled:
        return None
    repo = context.repo
    solved = repo.apply(context.task.solution)
    inputs = EvaluationInput(Change(repo.repository, repo.commit, solved), settings)
    grading = context.task.grading
    if isinstance(grading, Plan):
        inputs = replace(inputs, plan=grading, tasks=ordered_tasks(grading))
    mutants = mutants_of(inputs)[:_MAX_MUTANTS]
    if not mutants:
        return None
    seconds = settings.checks.strength.timeout or _DEFAULT_SECONDS
    if isinstance(grading, Plan):
        # An answer need not bring the tests that the reference does.
        trials = ChecklistTrials(context.runtime, inputs, seconds)
        return Strength.of(trials.against_all(mutants, own_tests=False))

    end = time.monotonic() + seconds
    tried = []
    for number, mutant in enumerate(mutants, 1):
        evidence = GradingEvidence(evidence_folder / str(number))
        try:
            status = _try_mutant(grader, grading, solved, mutant, evidence, end)
        except (SandboxError, Ungradable):
            status = "untried"
        tried.append(with_status(mutant, status))
    return Strength.of(tried)


def _try_mutant(
    grader: Grader,
    grading: FunctionGrading | NamedTests,
    solved: str,
    mutant: Mutant,
    evidence: GradingEvidence,
    end: float,
) -> MutantStatus:
    seconds = end - time.monotonic()
    if seconds <= 0:
        return "untried"
    context = grader.context
    repo = context.repo
    mutated = mutant.applied_to(repo.files(solved))

    if isinstance(grading, FunctionGrading):
        entry = mutated[mutant.file]
        edit = TreeEdit({mutant.file: TaskFile(entry.fetch(), entry.mode)})
        tree_id = repo.apply(edit, onto=solved)
        if isinstance(grading, CheckFunction):
            grade = run_check(context, grading, tree_id, evidence)
        else:
            grade = grade_by_outputs(context, grading, tree_id, evidence)
        if grade.passed:
            return "survived"
        return _status_of([grade.reason])

    setup = grader.setup_for(grading)
    test_changes = repo.changes_by(TreeEdit(patch=grading.patch))
    runtime = with_environment(context.runtime, setup.choice)
    settings = runtime.settings
    limited = settings.model_copy(update={"timeout": min(settings.timeout or seconds, seconds)})
    runtime = replace(runtime, settings=limited)
    run = run_tests(runtime, repo.base, mutated, test_changes, setup.required.tests)
    failures = setup.required.outcome_of(run).failures
    if not failures:
        return "survived"
    if time.monotonic() >= end:
        return "untried"
    # A test whose file could not be collected has no result of its own.
    return _status_of([reason for test, reason in failures.items() if test in run.tests])


def _status_of(failures: list[str]) -> MutantStatus:
    if all(MISSING_NAME.search(failure) for failure in failures):
        return "invalid"
    return "caught"
