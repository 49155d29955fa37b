"""The final reviewer's tools: `browse` drives the running app, and `try_check` runs a check."""

import logging
from dataclasses import dataclass, field, replace
from functools import cached_property

from pydantic import BaseModel, Field

from proofmill.evaluators.check_context import CheckResult
from proofmill.evaluators.critique import describe_group
from proofmill.evaluators.evaluate import evaluate_items
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.verdict import Finding
from proofmill.harness.models.tools import ImageResult, Tool, ToolError
from proofmill.harness.record.run_context import RunContext
from proofmill.harness.roles.browse_tool import (
    AppSession,
    BrowseArguments,
    browse_tool,
    has_chromium,
)
from proofmill.harness.roles.structured_agent import compact_schema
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
_TRY_CHECK = (
    "Run a check on fresh files, as it would be replayed, and see the result. "
    "If it fails, you are also told how it fares on the base."
)


class _BrowseEitherApp(BrowseArguments):
    base: bool = Field(
        False, description="Use the app as it was before the change. A switch starts a new app."
    )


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


def reviewer_tools() -> tuple[Tool, Tool]:
    """Return `try_check` and `browse`."""
    try_check = Tool("try_check", _TRY_CHECK, ProposedCheck, schema=compact_schema(ProposedCheck))
    schema = compact_schema(_BrowseEitherApp)
    return try_check, replace(browse_tool(), arguments=_BrowseEitherApp, schema=schema)


class ReviewerTools:
    """The `try_check` and `browse` tools, and what they have shown."""

    def __init__(self, replayer: CheckReplayer) -> None:
        self.outputs: list[str] = []
        """What the tools have shown of the change, which the reviewer may quote."""
        self._replayer = replayer
        self._runtime = replayer.runtime
        self._inputs = EvaluationInput(replayer.change, self._runtime.settings)
        self._browsed = self._inputs.tree
        self._app = AppSession(self._runtime, replayer.context.budget, lambda: self._browsed)

    @property
    def has_browser(self) -> bool:
        """True if there is an app, and a browser to open it in."""
        return self._app.has_browser

    def tools(self) -> list[Tool]:
        try_check, browse = reviewer_tools()
        tools = [try_check.bind(self._try_check)]
        if self._runtime.settings.app:
            tools.append(browse.bind(self._browse))
        return tools

    def close(self) -> None:
        """Stop the app. That frees the only browser for a replay."""
        self._app.close()

    def _try_check(self, check: ProposedCheck) -> str:
        self.close()
        try:
            failure = self._replayer.run(check)
        except InputError as error:
            raise ToolError(str(error)) from None
        if failure is None:
            return "It passes."
        facts = [f"{label}: {text}" for label, text in describe_group([failure]).items()]
        text = "\n".join(["It fails.", *facts, failure.detail or ""]).strip()
        self.outputs.append(text)
        try:
            on_base = self._replayer.result_on_base(check)
        except SandboxError as error:
            return f"{text}\n\nIt could not be run on the base: {error}"
        if on_base.status == "passed":
            return f"{text}\n\nIt passes on the base."
        return f"{text}\n\nIt does not pass on the base either: {on_base.summary}"

    def _browse(self, arguments: _BrowseEitherApp) -> str | ImageResult:
        if arguments.base:
            return self._browse_base(arguments)
        self._browsed = self._inputs.tree
        shown = self._app.browse(arguments)
        self.outputs.append(shown.text if isinstance(shown, ImageResult) else shown)
        return shown

    def _browse_base(self, arguments: BrowseArguments) -> str | ImageResult:
        """Browse the base. What it shows is not kept: it is no evidence for a requirement."""
        self._browsed = self._inputs.base
        try:
            return self._app.browse(arguments)
        except SandboxError as error:
            self.close()
            raise ToolError(f"The base's app cannot run: {error}") from None
