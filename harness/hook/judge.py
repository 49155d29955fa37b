"""Evaluates an agent's work against where it began, within the hook's deadline."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from proofmill.evaluators.check_context import ArtifactSink
from proofmill.evaluators.checks.closest_tests import SECONDS_FOR_CLOSEST_TESTS
from proofmill.evaluators.codes import Code
from proofmill.evaluators.evaluate import EvaluationInterrupted
from proofmill.evaluators.inputs import EvaluationInput, MissingCriteria, Policy, UntrustedPlan
from proofmill.evaluators.verdict import Note, Status, Verdict
from proofmill.harness.config import Options, SettingsLayers
from proofmill.harness.hook.deadline import Deadline
from proofmill.harness.hook.judgements import (
    judgement_of,
    outside_changes_judgement,
    unfinished_judgement,
    unusable_judgement,
)
from proofmill.harness.hook.session import Judgement
from proofmill.harness.hook.watched_plan import FoundPlan
from proofmill.harness.record.events import Checked, Event
from proofmill.harness.record.run_context import RunContext, start_command
from proofmill.harness.run.check_working_tree import (
    NO_CHANGES_NOTE,
    check_change,
    check_without_own_settings,
    edits_own_settings,
)
from proofmill.harness.run.withhold_plan import withhold_plan
from proofmill.sandbox.env.python.install_plan import InstallPlanError
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.git.change import Change
from proofmill.sandbox.git.read_repository import Repository
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.io import load_plan
from proofmill.tasks.plan.model import Plan

_SECONDS_AFTER_A_FAILURE = 30


class _UnusableWork(InputError):
    """The work cannot be evaluated, though its start can."""


def judge(
    repository: Repository, base: str | None, tree: str, found: FoundPlan, deadline: Deadline
) -> Judgement:
    """Evaluate a snapshot of the working tree, and keep a record as `check` does."""
    change, plan = change_and_plan(repository, base, tree, found.file)
    if not change.paths:  # An evaluation would blame it for every old problem.
        return outside_changes_judgement(change)
    try:
        return _judge_change(change, base, plan, found.damage, deadline)
    except _UnusableWork as error:
        return unusable_judgement(str(error))


def change_and_plan(
    repository: Repository, base: str | None, tree: str, plan_file: Path | None
) -> tuple[Change, Plan | None]:
    """Return an agent's change, from which its locked plan is withheld, and that plan."""
    plan = None
    if plan_file:
        plan = load_plan(plan_file)
        repository = withhold_plan(repository, plan, None, base, tree)
    return Change(repository, base, tree), plan


def _judge_change(
    change: Change, base: str | None, plan: Plan | None, damage: str, deadline: Deadline
) -> Judgement:
    repository = change.repository
    layers, inputs = read_inputs(change)
    listener = partial(_hurry_after_failure, deadline, {})
    with start_command("check", "hook", repository, base, inputs.settings, listener) as context:
        evaluate = partial(_evaluate, context, layers, inputs, plan, damage, deadline)
        try:
            result = check_change(context, change, evaluate, commit=repository.commit("HEAD"))
        except EvaluationInterrupted as interrupt:
            if not deadline.has_passed:
                raise
            return unfinished_judgement(interrupt.verdict, context.record.folder, deadline.seconds)
        judgement = judgement_of(result, context.record.folder)
    if plan and meets_plan(result, plan):
        return replace(judgement, meets_plan=True)
    return judgement


def read_inputs(change: Change) -> tuple[SettingsLayers, EvaluationInput]:
    """Return the layers of settings for an agent's change, and what to evaluate."""
    options = Options(change.repository.project)
    SettingsLayers.read(options, change.base).settings()  # An error here is not the agent's.
    try:
        layers = SettingsLayers.read(options, change.base, change.tree)
        settings = layers.settings()
    except InputError as error:
        raise _UnusableWork(str(error)) from None
    ignored = change.repository.ignored_files()
    return layers, EvaluationInput(change, settings, ignored_files=ignored)


def meets_plan(verdict: Verdict, plan: Plan) -> bool:
    """Return whether every item of the plan passed."""
    passed = {check.key for check in verdict.checks if check.status == "passed"}
    return all(item.key in passed for item in plan.items)


def _hurry_after_failure(deadline: Deadline, statuses: dict[str, Status], event: Event) -> None:
    """Once the work is known to fail, a slow check is not worth the agent's wait."""
    if not isinstance(event, Checked):
        return
    statuses[event.check.key] = event.check.status
    if "failed" in statuses.values():
        deadline.shorten(_SECONDS_AFTER_A_FAILURE)
    else:  # The whole test check can overrule that of the closest tests.
        deadline.restore()


def _evaluate(
    context: RunContext,
    layers: SettingsLayers,
    inputs: EvaluationInput,
    plan: Plan | None,
    damage: str,
    deadline: Deadline,
    artifacts: ArtifactSink,
) -> Verdict:
    try:
        policy = replace(
            policy_for_agent(context, layers, inputs, plan),
            seconds_for_closest_tests=min(SECONDS_FOR_CLOSEST_TESTS, deadline.seconds / 4),
            confirms_closest_tests=True,
        )
        if damage:
            policy = replace(policy, missing_criteria=MissingCriteria(damage))
        verdict = context.evaluate(inputs, policy, artifacts)
    except InstallPlanError as error:
        _raise_if_start_is_unusable(context, layers, inputs.change)
        raise _UnusableWork(str(error)) from None
    except EvaluationInterrupted as interrupt:
        # What a check has shown stays true, though the others did not finish.
        if any(finding.status == "failed" for finding in interrupt.verdict.findings):
            interrupt.verdict = interrupt.verdict.model_copy(update={"outcome": "failed"})
        raise
    deadline.lift()
    return verdict


def _raise_if_start_is_unusable(
    context: RunContext, layers: SettingsLayers, change: Change
) -> None:
    """Raise InstallPlanError if the start's own settings name what the start lacks."""
    runtime = context.runtime.with_settings(replace(layers, working_tree=None).settings())
    if change.base:
        with suppress(InstallError):
            runtime.environments.provide(change.base)


def policy_for_agent(
    context: RunContext, layers: SettingsLayers, inputs: EvaluationInput, plan: Plan | None
) -> Policy:
    """Return a policy with no approval, since none covers an agent's work, and record the plan."""
    notes = []
    if not inputs.has_baseline:
        notes.append(NO_CHANGES_NOTE)
    if layers.base is not None and edits_own_settings(inputs.change):
        text = "The change edits proofmill's settings; those from the start were used"
        notes.append(Note(code=Code.SETTINGS_EDITED, text=text))
    policy = Policy(tells_hidden_failures=False, change_may_install=True)
    policy = replace(
        policy,
        notes=notes,
        integrity_findings=check_without_own_settings(context, layers, inputs, policy),
    )
    if plan:
        # The agent wrote it, so it may add a failure and must excuse none.
        context.lock_plan(plan, approved=False)
        untrusted = UntrustedPlan(plan, layers.settings(plan), counts_as_evidence=True)
        policy = replace(policy, untrusted_plan=untrusted)
    return policy
