"""Replays a check that the reviewer proposes, to confirm the fault that it is meant to show."""

import logging
from dataclasses import dataclass, field, replace
from functools import cached_property

from pydantic import BaseModel, Field

from proofmill.evaluators.check_context import CheckResult
from proofmill.evaluators.evaluate import evaluate_items
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.verdict import Finding
from proofmill.harness.record.run_context import RunContext
from proofmill.harness.roles.browse_tool import has_chromium
from proofmill.sandbox.exec.protocol import SandboxError
from proofmill.sandbox.git.change import Change
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.empty_checks import find_empty_checks
from proofmill.tasks.plan.io import plan_from_data
from proofmill.tasks.plan.model import Command, Examples, Item, Plan
from proofmill.tasks.plan.steps import Steps

logger = logging.getLogger(__name__)

_ITEM_KEY = "fault"
_RUNS_TO_CONFIRM = 2


class ProposedCheck(BaseModel):
    """Exactly one kind. It states the right behaviour, and so fails where the fault is."""

    http: Steps | None = None
    browser: Steps | None = None
    examples: Examples | None = None
    command: Command | None = Field(None, description="It has no running app.")

    def item_fields(self) -> dict[str, object]:
        """Return the check as fields of a checklist item."""
        fields = self.model_dump(mode="json", exclude_unset=True, by_alias=True)
        return {kind: check for kind, check in fields.items() if check is not None}


class NotReproduced(Exception):
    """The reviewer's check does not show a fault. The message says why."""


@dataclass
class CheckReplayer:
    """Runs a check that the reviewer wrote, as the evaluator would run it in a plan."""

    context: RunContext
    runtime: EvaluationRuntime
    change: Change
    is_base: bool = False
    _results: dict[str, list[CheckResult]] = field(default_factory=dict, init=False)
    """By the plan's digest, the result of each run so far."""

    @cached_property
    def on_base(self) -> "CheckReplayer":
        """A replayer for the files as they were before the change."""
        base = self.change.base_id
        return replace(self, change=Change(self.change.repository, base, base), is_base=True)

    def inputs(self, plan: Plan) -> EvaluationInput:
        """Return the change, to be evaluated by all tasks of a plan."""
        return EvaluationInput(self.change, self.runtime.settings, plan, plan.tasks)

    def run(self, check: ProposedCheck) -> Finding | None:
        """Return how the check fails, or None. Raises `InputError` if the check is invalid."""
        return _failure_in(self._run_plan(self.as_plan(check))[0])

    def reproduce(self, check: ProposedCheck) -> Finding:
        """Return the failure, if the check fails at its last step every time.

        Otherwise raise `NotReproduced`.
        """
        try:
            plan = self.as_plan(check)
        except InputError as error:
            raise NotReproduced(str(error)) from None
        failure = _failure_in(self._run_plan(plan)[0])
        if failure is None:
            raise NotReproduced("its check passes, so the fault does not reproduce")
        early = self._failure_before_last_step(plan)
        if early:
            raise NotReproduced(
                f"its check fails before the last step: {early.expected}; {early.observed}"
            )
        if not all(map(_failure_in, self._run_plan(plan, times=_RUNS_TO_CONFIRM))):
            raise NotReproduced("its check is flaky: it does not fail every time")
        return failure

    def result_on_base(self, check: ProposedCheck, run: int = 1) -> CheckResult:
        """Return the result of a valid check on the base, in the run with this number."""
        return self.on_base._run_plan(self.as_plan(check), run)[run - 1]

    def require_pass_on_base(self, check: ProposedCheck) -> None:
        """Raise `NotReproduced` unless a valid check passes on the base every time."""
        for run in range(1, _RUNS_TO_CONFIRM + 1):
            try:
                result = self.result_on_base(check, run)
            except SandboxError as error:
                raise NotReproduced(f"its check cannot run on the base: {error}") from None
            if result.status != "passed":
                raise NotReproduced(f"its check does not pass on the base: {result.summary}")

    def _failure_before_last_step(self, plan: Plan) -> Finding | None:
        """Run all steps but the last. A wrong locator among them fails too, and shows no fault."""
        [item] = plan.items
        steps = plan.steps(item)
        if len(steps) < 2:
            return None
        shortened = item.model_copy(update={item.kind: steps[:-1], "allow_errors": True})
        return _failure_in(self._run_plan(_with_item(plan, shortened))[0])

    def as_plan(self, check: ProposedCheck) -> Plan:
        """Return a plan whose only item is the check. Raises `InputError` if it cannot run here."""
        fields = {"key": _ITEM_KEY, "text": "The reviewer's check holds", **check.item_fields()}
        task = {"key": _ITEM_KEY, "goal": "Pass the check.", "checklist": [fields]}
        plan = plan_from_data({"version": 1, "tasks": [task]})
        [item] = plan.items
        if (item.http or item.browser) and self.runtime.settings.app is None:
            raise InputError("This project has no app. Use `examples` or `command`.")
        if item.browser and not has_chromium(self.runtime):
            raise InputError("This machine has no browser. Use `http`.")
        steps = plan.steps(item)
        if steps:
            last_step_only = item.model_copy(update={item.kind: steps[-1:]})
            if find_empty_checks(_with_item(plan, last_step_only)):
                raise InputError(
                    "The last step must be an `expect`, or a request that expects something."
                )
        return plan

    def _run_plan(self, plan: Plan, times: int = 1) -> list[CheckResult]:
        """Return the results of at least `times` runs. Earlier runs of the same plan count."""
        if self.is_base:  # Only a guard's steps wait their full time there.
            plan = _with_item(plan, plan.items[0].model_copy(update={"guard": True}))
        results = self._results.setdefault(plan.digest, [])
        while len(results) < times:
            self.context.budget.check()
            logger.debug("Run %d of the reviewer's check %s", len(results) + 1, plan.digest)
            artifacts = self.context.side_artifacts("replay")
            inputs = self.inputs(plan)
            [result] = evaluate_items(self.runtime, inputs, artifacts, on_base=self.is_base)
            results.append(result)
        return results


def _failure_in(result: CheckResult) -> Finding | None:
    return next((finding for finding in result.findings if finding.status == "failed"), None)


def _with_item(plan: Plan, item: Item) -> Plan:
    """Return the one-item plan with another item in its place."""
    task = plan.tasks[0].model_copy(update={"checklist": [item]})
    return plan.model_copy(update={"tasks": [task]})
