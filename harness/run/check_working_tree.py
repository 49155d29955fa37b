"""`check`: evaluates the working tree against a base. `pr` shares `check_change` with it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from proofmill.evaluators.check_context import ArtifactSink
from proofmill.evaluators.codes import Code
from proofmill.evaluators.evaluate import EvaluationInterrupted
from proofmill.evaluators.inputs import EvaluationInput, Policy, approvals_for
from proofmill.evaluators.verdict import Finding, Note, Verdict, integrity_finding
from proofmill.harness.config import Options, SettingsLayers
from proofmill.harness.errors import INFRASTRUCTURE_ERRORS, describe_error
from proofmill.harness.record.build_result import check_result
from proofmill.harness.record.events import Emit, Evaluated
from proofmill.harness.record.result import Result, StopReason
from proofmill.harness.record.run_context import RunContext, start_command
from proofmill.harness.record.store import ArtifactDir
from proofmill.harness.run.assign_roles import find_item_reviewer
from proofmill.harness.run.remembered_approvals import recall_approvals
from proofmill.harness.run.save_result import save_result
from proofmill.harness.run.withhold_plan import path_in, withhold_plan
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.parse_project_files import read_toml, table
from proofmill.sandbox.git.read_repository import open_repository
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.plan.empty_checks import CheckProblem
from proofmill.tasks.plan.io import load_plan
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.plan.validate import ordered_tasks

NO_CHANGES_NOTE = Note(
    code=Code.NO_CHANGES, text="No changes against the base, so existing problems are reported too"
)
_NAME_A_BASE = "To judge commits that are already made, name the base that they left with --base"


def check(
    options: Options,
    ref: str | None,
    plan_file: Path | None,
    listener: Emit,
    *,
    staged: bool = False,
    seconds_for_closest_tests: float = 0,
) -> Result:
    """Evaluate the working tree against its merge base with `ref`.

    With `staged`, evaluate the index, and `ref` defaults to HEAD. `Policy` describes
    `seconds_for_closest_tests`, which is for a listener that shows failing tests.
    """
    plan = None
    tasks = []
    if plan_file:
        plan = load_plan(plan_file)
        tasks = list(ordered_tasks(plan))
    with open_repository(options.repo) as repository:
        if staged:
            base = repository.merge_base(ref or "HEAD")
            snapshot = repository.snapshot_staged()
        else:
            base = repository.merge_base(ref)
            snapshot = repository.snapshot()
        if plan:
            own_path = path_in(repository, plan_file)
            repository = withhold_plan(repository, plan, own_path, base, snapshot)
        change = Change(repository, base, snapshot)
        layers = SettingsLayers.read(options, change.base, change.tree)
        settings = layers.settings(plan)
        ignored_files = repository.ignored_files()
        inputs = EvaluationInput(
            change,
            settings,
            plan,
            tasks,
            ignored_files=ignored_files,
            is_being_committed=staged and repository.is_in_hook,
        )
        with start_command("check", "check", repository, base, settings, listener) as context:
            evaluate = partial(
                _evaluate_working_tree, context, options, layers, inputs, seconds_for_closest_tests
            )
            return check_change(context, change, evaluate, commit=repository.commit("HEAD"))


def check_change(
    context: RunContext,
    change: Change,
    evaluate: Callable[[ArtifactSink], Verdict],
    *,
    commit: str | None,
) -> Result:
    """Call `evaluate` once, record its verdict, and write the result and the report.

    An infrastructure error gives the outcome `error`. On Ctrl-C, the result is written before the
    interrupt is raised again.
    """
    record = context.record
    try:
        record.keep("change.diff", change.patch())
        verdict = evaluate(ArtifactDir(record, "evidence"))
        revision = 1 if context.plan else None
        record.emit(Evaluated(tree=change.target_id, plan_revision=revision, verdict=verdict))
    except INFRASTRUCTURE_ERRORS as error:
        verdict = Verdict(outcome="error", error=describe_error(error))
    except KeyboardInterrupt as interrupt:
        verdict = Verdict(outcome="unresolved")
        if isinstance(interrupt, EvaluationInterrupted):
            verdict = interrupt.verdict
        save_result(record, check_result(record.folder, record.state, verdict, "interrupted", None))
        raise

    stop: StopReason = "done"
    if verdict.outcome == "error":
        stop = "error"
    result = check_result(record.folder, record.state, verdict, stop, commit)
    save_result(record, result)
    return result


def _evaluate_working_tree(
    context: RunContext,
    options: Options,
    layers: SettingsLayers,
    inputs: EvaluationInput,
    seconds_for_closest_tests: float,
    artifacts: ArtifactSink,
) -> Verdict:
    notes = []
    if not inputs.has_baseline:
        notes.append(Note(code=Code.NO_CHANGES, text=f"{NO_CHANGES_NOTE.text}. {_NAME_A_BASE}"))
    if layers.base is not None and edits_own_settings(inputs.change):
        text = "The change edits proofmill's settings; the base's were used"
        notes.append(Note(code=Code.SETTINGS_EDITED, text=text))
    if layers.working_tree and layers.working_tree.get("accept"):
        text = "The setting `accept` was ignored: it counts once the base has it"
        notes.append(Note(code=Code.SETTINGS_EDITED, text=text))
    if inputs.plan:
        context.lock_plan(inputs.plan)
        notes += plan_warnings(context, inputs, inputs.plan)

    policy = Policy(
        approvals=approvals_for({*options.accept, *inputs.settings.accept}),
        remembered=recall_approvals(inputs),
        change_may_install=True,
    )
    findings = []
    if "all" not in options.accept:
        findings = check_without_own_settings(context, layers, inputs, policy)
    policy = replace(
        policy,
        notes=notes,
        integrity_findings=findings,
        seconds_for_closest_tests=seconds_for_closest_tests,
    )
    review = find_item_reviewer(context, inputs.plan, layers)
    return context.evaluate(inputs, policy, artifacts, review)


def check_without_own_settings(
    context: RunContext, layers: SettingsLayers, inputs: EvaluationInput, policy: Policy
) -> list[Finding]:
    """Return a finding if the change passes only thanks to the settings that it brings.

    Such settings do apply, but they must not hide a failure.
    """
    stricter = layers.without_own_leniency().settings(inputs.plan)
    if stricter == inputs.settings or not inputs.change.base:
        return []
    context.record.say("The change brings its own settings. Checking it without them first.")
    strict_inputs = EvaluationInput(inputs.change, stricter, ignored_files=inputs.ignored_files)
    try:
        verdict = context.evaluate(strict_inputs, policy, context.side_artifacts("plain"))
    except EvaluationInterrupted:
        raise KeyboardInterrupt from None  # These checks are not the result's.
    # One that no narrow approval lifts comes first, so that none is offered in vain.
    for finding in sorted(verdict.findings, key=lambda finding: finding.accept is not None):
        if finding.needs_work:
            own_settings_finding = integrity_finding(
                Code.PASSES_ONLY_WITH_OWN_SETTINGS,
                "Without the proofmill settings that it adds, the change does not pass",
                observed=f"{finding.check}: {finding.message}",
                evidence=finding.evidence,
                accept=finding.accept,
            )
            return [own_settings_finding]
    return []


def edits_own_settings(change: Change) -> bool:
    """Return whether the change edits proofmill's settings for the project."""
    return _own_settings(change.base) != _own_settings(change.tree)


def _own_settings(tree: Tree) -> tuple[object, object]:
    in_pyproject = table(read_toml(tree, "pyproject.toml"), "tool", "proofmill")
    return read_toml(tree, "proofmill.toml"), in_pyproject


def plan_warnings(
    context: RunContext, inputs: EvaluationInput, plan: Plan, *, redact_hidden: bool = False
) -> list[Note]:
    """Try the plan's items on the base, and return a warning for each problem.

    Guards are left out, because they are about to run on the change anyway. A warning about a
    hidden item can quote it, so with `redact_hidden` it gives only the item's key.
    """
    tasks = []
    for task in plan.tasks:
        checklist = [item for item in task.checklist if not item.guard]
        if checklist:
            tasks.append(task.model_copy(update={"checklist": checklist}))
    if not tasks or not inputs.change.paths:
        return []

    try:
        trial = context.validate_plan(plan.model_copy(update={"tasks": tasks}), inputs.settings)
        problems = trial.problems
    except INFRASTRUCTURE_ERRORS as error:
        first_line = str(error).partition("\n")[0]
        problems = [CheckProblem(f"It could not be tried on the base: {first_line}")]

    notes = []
    for problem in problems:
        code = Code.PLAN_WARNING
        text = problem.message
        if problem.item and plan.is_hidden(problem.item):
            if redact_hidden:
                text = f"try the hidden item {problem.item.key} on the base"
            else:
                code = Code.PLAN_WARNING_HIDDEN
        notes.append(Note(code=code, text=f"Warning about the plan: {text}"))
    return notes
