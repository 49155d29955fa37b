"""Runs a check that the reviewer wrote, as the evaluator would run it in a plan."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from pydantic import BaseModel, Field

from proofmill.evaluators.checks.environment import require_environment
from proofmill.evaluators.checks.items.checklist import ItemContext
from proofmill.evaluators.checks.items.web_items import STEP_TIMEOUT
from proofmill.evaluators.critique import describe_group
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.legacy import check_items
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.text import clip
from proofmill.evaluators.verdict import Finding
from proofmill.evaluators.web.app import RunningApp, StepFailure
from proofmill.evaluators.web.step_runner import StepRunner, describe_step
from proofmill.harness.models.tools import ImageResult, Tool, ToolError
from proofmill.harness.record.context import RunContext
from proofmill.harness.roles.structured_agent import lean_schema
from proofmill.sandbox.exec.protocol import NoAnswer
from proofmill.sandbox.git.change import Change
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.empty_checks import find_empty_checks
from proofmill.tasks.plan.io import plan_from_data
from proofmill.tasks.plan.model import Command, Examples, Item, Plan
from proofmill.tasks.plan.steps import ActionStep, Steps
from proofmill.tasks.plan.validate_steps import needs_browser, step_problems

_KEY = "fault"
_REPLAYS = 2


class ProposedCheck(BaseModel):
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
    session: RunContext
    runtime: EvaluationRuntime
    change: Change
    _seen: dict[str, list[Finding | None]] = field(default_factory=dict)

    def run(self, trial: ProposedCheck) -> Finding | None:
        """How it fails, or None if it passes. `InputError` if it is no valid check."""
        return self._runs(self._plan(trial), 1)[0]

    def reproduce(self, trial: ProposedCheck) -> Finding | str:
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

    def _plan(self, trial: ProposedCheck) -> Plan:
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


# The reviewer's tools: a browser on the running app, and a trial of a check.

_OUTLINE_LIMIT = 12_000
_BROWSE = (
    "Take steps on the running app, going on from where the last call ended. You get each "
    "request's answer, and then the page's address, accessibility tree and errors."
)
_TRY = (
    "Run a check from fresh files and a new app, as it would be replayed, and see how it ends. "
    "The next `browse` starts afresh too."
)


class _Browsing(BaseModel):
    steps: Steps = Field(max_length=50)
    fresh: bool = Field(False, description="Start with a new app, no data and no cookies.")
    screenshot: bool = False


@dataclass
class Explorer:
    replayer: Replayer
    shown: list[str] = field(default_factory=list)
    """All that the tools answered, which the reviewer may quote."""
    _open: ExitStack = field(default_factory=ExitStack)
    _visit: StepRunner | None = None

    @property
    def has_browser(self) -> bool:
        runtime = self.replayer.runtime
        return (
            runtime.settings.app is not None and runtime.probe().sandbox.layout.chromium is not None
        )

    def tools(self) -> list[Tool]:
        tools = [Tool("try_check", _TRY, ProposedCheck, self._try, lean_schema(ProposedCheck))]
        if self.replayer.runtime.settings.app:
            tools.append(Tool("browse", _BROWSE, _Browsing, self._browse, lean_schema(_Browsing)))
        return tools

    def close(self) -> None:
        """There is one browser, and a replay needs it."""
        self._visit = None
        self._open.close()

    def _try(self, trial: ProposedCheck) -> str:
        self.close()
        try:
            failure = self.replayer.run(trial)
        except InputError as error:
            raise ToolError(str(error)) from None
        if failure is None:
            return "It passes."
        told = [f"{label}: {text}" for label, text in describe_group([failure]).items()]
        return self._show("\n".join(["It fails.", *told, failure.detail or ""]))

    def _browse(self, asked: _Browsing) -> str | ImageResult:
        if problems := [str(problem) for problem in step_problems(asked.steps, ("steps",))]:
            raise ToolError("\n".join(problems))
        if not self.has_browser and any(map(needs_browser, asked.steps)):
            raise ToolError("This machine has no browser. Use request steps.")
        if asked.fresh:
            self.close()
        try:
            visit = self._visit or self._begin()
            text = self._show("\n".join([*self._take(visit, asked), visit.look(_OUTLINE_LIMIT)]))
            picture = visit.screenshot() if asked.screenshot else None
        except (StepFailure, NoAnswer) as failure:
            self.close()
            raise ToolError(f"The app or the page broke off: {failure}") from None
        return ImageResult(text, picture) if picture else text

    def _take(self, visit: StepRunner, asked: _Browsing) -> list[str]:
        lines = []
        for number, step in enumerate(asked.steps, 1):
            self.replayer.session.budget.check()
            try:
                if answer := visit.take(step):
                    lines.append(f"{describe_step(step)} answered {clip(answer, 2000)}")
            except StepFailure as miss:
                return [*lines, f"Stopped at step {number}: {miss.summary}", miss.detail]
        return lines

    def _begin(self) -> StepRunner:
        runtime, change, session = (
            self.replayer.runtime,
            self.replayer.change,
            self.replayer.session,
        )
        assert runtime.settings.app is not None
        items = [Item(key="exploring", text="", browser=[ActionStep(goto="/")])]
        subject, ledger = (
            EvaluationInput(change, runtime.settings),
            Ledger(session.aside("exploring")),
        )
        scene = ItemContext(
            runtime,
            subject,
            Plan(version=1, tasks=[]),
            require_environment(runtime, change.tree),
            ledger,
            items,
        )
        self._open.enter_context(closing(scene))
        app = RunningApp(scene.fresh(), runtime.probe(), runtime.settings.app, runtime.item_seconds)
        app.launch()
        self._visit = StepRunner(app, self.has_browser, STEP_TIMEOUT, allow_errors=True)
        return self._visit

    def _show(self, text: str) -> str:
        self.shown.append(text.strip())
        return self.shown[-1]
