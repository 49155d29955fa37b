"""`check`: the evaluator alone, on the working tree."""

from dataclasses import replace
from pathlib import Path

from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.legacy import evaluate_with_ledger
from proofmill.evaluators.verdict import Verdict
from proofmill.harness.config import Options, SettingsLayers
from proofmill.harness.errors import INFRASTRUCTURE_ERRORS, PLAN_WARNING, describe_error
from proofmill.harness.record.context import RunContext, open_context
from proofmill.harness.record.events import Emit, Evaluated
from proofmill.harness.record.outcome import conclude, prepare_report
from proofmill.harness.record.result import Result, TaskResult
from proofmill.harness.record.store import ArtifactDir, new_record
from proofmill.harness.run.assign_roles import find_item_reviewer
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.repository import open_repository
from proofmill.sandbox.git.toml_and_ini import read_toml, table
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.plan.io import load_plan
from proofmill.tasks.plan.model import Plan, Task
from proofmill.tasks.plan.validate import ordered_tasks


def check(request: Options, ref: str | None, plan_file: Path | None, listener: Emit) -> Result:
    plan = load_plan(plan_file) if plan_file else None
    with open_repository(request.repo) as repository:
        base = repository.merge_base(ref)
        snapshot = repository.snapshot()
        if plan_file:  # It holds the hidden answers.
            repository.withheld.update(repository.copies_of(plan_file, base))
            repository.withheld.update(repository.copies_of(plan_file, snapshot))
        change = Change(repository, base, snapshot)
        sources = SettingsLayers.read(request, change.base, change.tree)
        subject = EvaluationInput(
            change,
            sources.settings(plan),
            plan,
            ordered_tasks(plan) if plan else (),
            request.accept_test_changes,
            ignored_files=repository.ignored_files(),
        )
        with (
            new_record(repository.common_dir, "check", listener) as record,
            open_context("check", record, repository, base, subject.settings) as session,
        ):
            try:
                verdict = _judge(session, sources, subject)
            except INFRASTRUCTURE_ERRORS as error:
                verdict = Verdict(outcome="error", error=describe_error(error))
            except KeyboardInterrupt:
                conclude(session, Verdict(outcome="unresolved"), stop="interrupted")
                raise
            return conclude(
                session,
                verdict,
                stop="error" if verdict.outcome == "error" else "done",
                commit=repository.commit("HEAD"),
                tasks=[task_result(task, verdict) for task in subject.tasks],
            )


def _judge(session: RunContext, sources: SettingsLayers, subject: EvaluationInput) -> Verdict:
    change, record = subject.change, session.record
    ledger = Ledger(ArtifactDir(record, "evidence"))
    record.keep("change.diff", change.patch())
    if not change.paths:
        ledger.notes.append("Nothing differs from the base, so no finding is excused as old")
    if sources.base is not None and own_settings(change.base) != own_settings(change.tree):
        ledger.notes.append("The change edits proofmill's settings; the base's were used")
    if subject.plan:
        session.lock(subject.plan)
        ledger.notes += plan_warnings(session, subject, subject.plan)
    _question_own_settings(session, sources, subject, ledger)
    review = find_item_reviewer(session, subject.plan, sources)
    session.backend.in_background(prepare_report)
    verdict = evaluate_with_ledger(session.runtime(subject.settings), subject, ledger, review)
    revision = 1 if subject.plan else None
    record.emit(Evaluated(tree=change.target_id, plan_revision=revision, verdict=verdict))
    return verdict


def own_settings(tree: Tree) -> object:
    return read_toml(tree, "proofmill.toml"), table(
        read_toml(tree, "pyproject.toml"), "tool", "proofmill"
    )


def plan_warnings(session: RunContext, subject: EvaluationInput, plan: Plan) -> list[str]:
    """Guards are about to be run on the change, so only the other items are tried on the base."""
    tasks = [
        task.model_copy(update={"checklist": checklist})
        for task in plan.tasks
        if (checklist := [item for item in task.checklist if not item.guard])
    ]
    if not tasks or not subject.change.paths:
        return []
    try:
        problems = session.try_plan(plan.model_copy(update={"tasks": tasks}), subject.settings)
    except INFRASTRUCTURE_ERRORS as error:
        problems = [f"It could not be tried on the base: {str(error).partition(chr(10))[0]}"]
    return [f"{PLAN_WARNING} {problem}" for problem in problems]


def _question_own_settings(
    session: RunContext, sources: SettingsLayers, subject: EvaluationInput, ledger: Ledger
) -> None:
    """Settings that the change itself brings do apply, but must not be why it passes."""
    stricter = sources.without_own_leniency().settings(subject.plan)
    if stricter == subject.settings or not subject.change.base or subject.accept_test_changes:
        return
    session.record.say("The change brings its own settings. Checking it without them first.")
    plain = replace(subject, settings=stricter, plan=None, tasks=())
    verdict = evaluate_with_ledger(session.runtime(stricter), plain, Ledger(session.aside("plain")))
    if found := [f for f in verdict.findings if f.status == "failed" or f.check == "integrity"]:
        ledger.concern(
            "Without the proofmill settings that it adds, the change does not pass",
            observed=f"{found[0].check}: {found[0].message}",
            evidence=found[0].evidence,
        )


def task_result(task: Task, verdict: Verdict) -> TaskResult:
    keys = {item.key for item in task.checklist}
    seen = {check.status for check in verdict.checks if check.key in keys} or {"not_run"}
    status = next(s for s in ("failed", "not_run", "unresolved", "passed") if s in seen)
    return TaskResult.model_validate({"key": task.key, "status": status})
