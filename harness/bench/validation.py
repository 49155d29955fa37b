"""Proves a task: the reference resolves it, and neither doing nothing nor a wrong answer does."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from proofmill.evaluators.text import clip, join_truncated
from proofmill.evaluators.verdict import FrozenModel
from proofmill.harness.bench.grading.grader import insist_on_gradable, open_grader
from proofmill.harness.bench.grading.listed_tests import Ungradable
from proofmill.harness.bench.trial import PATCH, Grade, TrialResult
from proofmill.harness.bench.trial_job import breakdown, oracle, scratch_folder, zipped
from proofmill.harness.bench.trial_repo import open_start
from proofmill.harness.bench.trial_runner import TrialRunner
from proofmill.harness.bench.variants import NO_MODELS, ORACLE, Variant
from proofmill.harness.config import Layer
from proofmill.harness.errors import INPUT_ERRORS
from proofmill.harness.record.result import Result
from proofmill.sandbox.exec.protocol import SandboxError
from proofmill.tasks.benchmark.model import BenchTask, folder_name


class Step(FrozenModel):
    name: str
    holds: bool
    detail: str = ""


class TaskValidation(FrozenModel):
    task: str
    steps: list[Step]
    error: str | None = None

    @property
    def valid(self) -> bool:
        return self.error is None and all(step.holds for step in self.steps)


@dataclass(frozen=True)
class ValidationJob:
    task: BenchTask
    flags: Layer
    scratch: Path | None = None


def prove(candidate: ValidationJob) -> tuple[TaskValidation, bytes]:
    """With the evidence, zipped."""
    steps: list[Step] = []
    error = None
    with scratch_folder(candidate.scratch) as (scratch, kept):
        try:
            for step in _steps(candidate.task, candidate.flags | NO_MODELS, scratch, kept):
                steps.append(step)
        except (*INPUT_ERRORS, Ungradable) as refused:
            steps.append(Step(name="usable", holds=False, detail=clip(str(refused))))
        except Exception as broken:
            error = breakdown(broken, kept)
        return TaskValidation(task=candidate.task.name, steps=steps, error=error), zipped(kept)


def _steps(task: BenchTask, flags: Layer, scratch: Path, kept: Path) -> Iterator[Step]:
    insist_on_gradable(task)
    entrant = Variant(agent=ORACLE, strategy="no-review" if task.plan else "single", version="")
    with open_start(task, scratch) as start, open_grader(task, start, flags) as grader:
        grader.check_ready(scratch)
        played, _ = TrialRunner(
            task, entrant, flags, start, oracle(task, start), proven=False
        ).into(kept)
        if played.error:
            raise SandboxError(played.error)
        if task.plan:
            yield _visible(task, played, kept)
        patch = (kept / PATCH).read_bytes()
        for again in ("", " again"):
            grade = grader.answer(played, patch, kept / folder_name(f"oracle{again}"))
            yield Step(name=f"oracle passes{again}", holds=grade.passed, detail=grade.reason)
            if not grade.passed:
                return
            if task.conflict_items:  # Saying nothing fails, whatever the checks find.
                continue
            grade = grader.tree(start.commit, kept / folder_name(f"nop{again}"))
            yield _rejected(f"nop fails{again}", grade)
        for name, edit in task.wrong.items():
            grade = grader.tree(
                start.edited(task.solution, edit), kept / folder_name(f"wrong {name}")
            )
            yield _rejected(f"wrong/{name} fails", grade)


def _visible(task: BenchTask, played: TrialResult, kept: Path) -> Step:
    result = Result.model_validate_json((kept / played.runs[0] / "result.json").read_bytes())
    failing = [check for check in result.checks if check.status == "failed"]
    if task.conflict_items:
        holds = any(check.key in task.conflict_items for check in failing)
        detail = "" if holds else "the reference does not fail an item of conflict_items"
        return Step(name="the plan conflicts", holds=holds, detail=detail)
    # With no model at hand, `review` items stay unresolved.
    holds = result.stop == "done" and not result.needs_work
    said = [f"{f.check}: {f.message} ({f.observed or f.place})" for f in result.findings]
    detail = "" if holds else clip(f"{result.outcome}, {result.stop}. {join_truncated(said)}")
    return Step(name="the plan accepts oracle", holds=holds, detail=detail)


def _rejected(name: str, grade: Grade) -> Step:
    return Step(name=name, holds=not grade.passed, detail=join_truncated(grade.failed))
