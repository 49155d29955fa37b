"""Runs a check that the reviewer wrote, as the evaluator would run it in a plan."""

from dataclasses import dataclass, field

from pydantic import BaseModel, Field

from proofmill.evaluators.checks.environment import require_environment
from proofmill.evaluators.checks.items.check import check_items
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.verdict import Finding
from proofmill.harness.session import Session
from proofmill.sandbox.git.change import Change
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.empty_checks import find_empty_checks
from proofmill.tasks.plan.io import plan_from_data
from proofmill.tasks.plan.model import Command, Examples, Item, Plan
from proofmill.tasks.plan.steps import Steps

_KEY = "fault"
_REPLAYS = 2


class Trial(BaseModel):
    """Exactly one kind. It states the right behaviour, and so fails where the fault is."""

    http: Steps | None = None
    browser: Steps | None = None
    examples: Examples | None = None
    command: Command | None = Field(None, description="It has no running app.")

    def written(self) -> dict[str, object]:
        stated = self.model_dump(mode="json", exclude_unset=True, by_alias=True)
        return {kind: check for kind, check in stated.items() if check is not None}


@dataclass
class Replayer:
    session: Session
    runtime: EvaluationRuntime
    change: Change
    _seen: dict[str, list[Finding | None]] = field(default_factory=dict)

    def run(self, trial: Trial) -> Finding | None:
        """How it fails, or None if it passes. `InputError` if it is no valid check."""
        return self._runs(self._plan(trial), 1)[0]

    def reproduce(self, trial: Trial) -> Finding | str:
        """The failure, or why it does not count."""
        try:
            plan = self._plan(trial)
        except InputError as error:
            return str(error)
        if (failure := self._runs(plan, 1)[0]) is None:
            return "its check passes, so the fault does not reproduce"
        if early := self._lead_in(plan):
            return f"its check fails before the last step: {early.expected}; {early.observed}"
        if None in self._runs(plan, _REPLAYS):
            return "its check fails only now and then"
        return failure

    def _lead_in(self, plan: Plan) -> Finding | None:
        """A wrong locator on the way fails too, and shows no fault."""
        [item] = plan.items
        if len(steps := plan.steps(item)) < 2:
            return None
        shorter = item.model_copy(update={item.kind: steps[:-1], "allow_errors": True})
        return self._runs(_with_only(plan, shorter), 1)[0]

    def _plan(self, trial: Trial) -> Plan:
        item = {"key": _KEY, "text": "The reviewer's check holds", **trial.written()}
        task = {"key": _KEY, "goal": "Hold.", "checklist": [item]}
        plan = plan_from_data({"version": 1, "tasks": [task]})
        [made] = plan.items
        if (made.http or made.browser) and self.runtime.settings.app is None:
            raise InputError("This project has no app. Use `examples` or `command`.")
        if made.browser and self.runtime.probe().sandbox.layout.chromium is None:
            raise InputError("This machine has no browser. Use `http`.")
        ending = made.model_copy(update={made.kind: plan.steps(made)[-1:]})
        if plan.steps(made) and find_empty_checks(_with_only(plan, ending)):
            raise InputError(
                "The last step must be an `expect`, or a request that expects something."
            )
        return plan

    def _runs(self, plan: Plan, number: int) -> list[Finding | None]:
        seen = self._seen.setdefault(plan.digest, [])
        while len(seen) < number:
            self.session.budget.check()
            subject = EvaluationInput(self.change, self.runtime.settings, plan, plan.tasks)
            ledger = Ledger(self.session.aside("replay"))
            check_items(
                self.runtime, subject, require_environment(self.runtime, self.change.tree), ledger
            )
            seen.append(next((f for f in ledger.findings if f.status == "failed"), None))
        return seen


def _with_only(plan: Plan, item: Item) -> Plan:
    return plan.model_copy(
        update={"tasks": [plan.tasks[0].model_copy(update={"checklist": [item]})]}
    )
