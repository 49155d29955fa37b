"""Validates one benchmark task: its reference solution must pass, and wrong answers must fail."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from proofmill.evaluators.formatting import clip, join_truncated
from proofmill.evaluators.verdict import FrozenModel, Strength
from proofmill.harness.bench.grading.context import GradingEvidence, Ungradable
from proofmill.harness.bench.grading.grader import Grader, open_grader, require_gradable
from proofmill.harness.bench.grading.strength import measure_strength
from proofmill.harness.bench.jobs import (
    JobFolders,
    job_error_message,
    open_job_folders,
)
from proofmill.harness.bench.results_folder import zip_folder
from proofmill.harness.bench.strategies import GENERATOR_ONLY
from proofmill.harness.bench.trial_record import PATCH_FILE, Grade, TrialResult
from proofmill.harness.bench.trial_repo import TrialRepo, open_trial_repo
from proofmill.harness.bench.trial_runner import TrialRunner, oracle_generator
from proofmill.harness.bench.variants import ORACLE, Variant
from proofmill.harness.config import Layer
from proofmill.harness.errors import INPUT_ERRORS
from proofmill.harness.record.result import Result
from proofmill.sandbox.exec.protocol import SandboxError
from proofmill.tasks.benchmark.model import BenchTask, folder_name


class ValidationStep(FrozenModel):
    """One property of a valid task, such as "oracle passes", and whether it holds."""

    name: str
    holds: bool
    detail: str = ""


class TaskValidation(FrozenModel):
    """The result of validating one task."""

    task: str
    steps: list[ValidationStep]
    error: str | None = None
    strength: Strength | None = None
    """What the grading makes of mutants of the reference. It has no bearing on `valid`."""

    @property
    def has_failed_step(self) -> bool:
        return not all(step.holds for step in self.steps)

    @property
    def valid(self) -> bool:
        return self.error is None and not self.has_failed_step


@dataclass(frozen=True)
class ValidationJob:
    """All that a worker needs to validate one task."""

    task: BenchTask
    flags: Layer
    scratch: Path | None = None


@dataclass(frozen=True)
class ValidationOutput:
    """What a worker sends back for one task."""

    validation: TaskValidation
    archive: bytes
    """The evidence, zipped."""


def run_validation_job(job: ValidationJob) -> ValidationOutput:
    """Validate one task, with no model. An error goes into the result, and is not raised."""
    steps: list[ValidationStep] = []
    message = None
    strength = None
    task = job.task
    flags = job.flags | GENERATOR_ONLY
    with open_job_folders(job.scratch) as folders:
        try:
            require_gradable(task)
            with (
                open_trial_repo(task, folders.scratch) as repo,
                open_grader(task, repo, flags) as grader,
            ):
                for step in _run_steps(grader, flags, folders):
                    steps.append(step)
                if all(step.holds for step in steps):
                    strength = measure_strength(grader, folders.output / "mutants")
        except (*INPUT_ERRORS, Ungradable) as error:
            steps.append(ValidationStep(name="usable", holds=False, detail=clip(str(error))))
            if isinstance(error, Ungradable):
                GradingEvidence(folders.output).keep_all(error.evidence)
        except Exception as error:
            message = job_error_message(error, folders.output)
        validation = TaskValidation(task=task.name, steps=steps, error=message, strength=strength)
        return ValidationOutput(validation, zip_folder(folders.output))


def _run_steps(grader: Grader, flags: Layer, folders: JobFolders) -> Iterator[ValidationStep]:
    task = grader.prepare(folders.scratch)
    repo = grader.context.repo
    output = folders.output
    result = _run_oracle(task, flags, repo, output)
    if task.plan:
        yield _check_visible_plan(task, output / result.runs[0])

    # The oracle and the unchanged files are graded twice, to catch flaky grading.
    patch = (output / PATCH_FILE).read_bytes()
    for again in ("", " again"):
        grade = grader.grade_answer(result, patch, output / folder_name(f"oracle{again}"))
        yield ValidationStep(name=f"oracle passes{again}", holds=grade.passed, detail=grade.reason)
        if not grade.passed:
            return
        # In a conflict task `nop` always fails, because it disputes nothing.
        if not task.conflict_items:
            grade = grader.grade_tree(repo.commit, output / folder_name(f"nop{again}"))
            yield _expect_failure(f"nop fails{again}", grade)

    for name, edit in task.wrong.items():
        tree_id = repo.apply(task.solution, edit)
        grade = grader.grade_tree(tree_id, output / folder_name(f"wrong {name}"))
        yield _expect_failure(f"wrong/{name} fails", grade)


def _run_oracle(task: BenchTask, flags: Layer, repo: TrialRepo, output: Path) -> TrialResult:
    """Run the reference solution as a trial. The plan's items must first fail on the base."""
    strategy = "no-review" if task.plan else "single"
    variant = Variant(agent=ORACLE, strategy=strategy, version="")
    script = oracle_generator(task, repo)
    result, _ = TrialRunner(task, variant, flags, repo, script, validate_plan=True).run(output)
    if result.error:
        raise SandboxError(result.error)
    return result


def _check_visible_plan(task: BenchTask, run_folder: Path) -> ValidationStep:
    """Check that the reference passes the visible plan or, in a conflict task, that it fails it."""
    result = Result.model_validate_json((run_folder / "result.json").read_bytes())
    if task.conflict_items:
        name = "the plan conflicts"
        for check in result.checks:
            if check.status == "failed" and check.key in task.conflict_items:
                return ValidationStep(name=name, holds=True)
        detail = "the reference does not fail an item of conflict_items"
        return ValidationStep(name=name, holds=False, detail=detail)

    name = "the plan accepts oracle"
    # The outcome need not be `passed`: without a reviewer, `review` items stay unresolved.
    if result.stop == "done" and not result.needs_work:
        return ValidationStep(name=name, holds=True)
    findings = [
        f"{finding.check}: {finding.message} ({finding.observed or finding.place})"
        for finding in result.findings
    ]
    detail = clip(f"{result.outcome}, {result.stop}. {join_truncated(findings)}")
    return ValidationStep(name=name, holds=False, detail=detail)


def _expect_failure(name: str, grade: Grade) -> ValidationStep:
    return ValidationStep(name=name, holds=not grade.passed, detail=join_truncated(grade.failed))
