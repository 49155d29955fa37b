"""The reviewer's tools: a browser on the running app, and a trial of a check."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from pydantic import BaseModel, Field

from proofmill.evaluators.checks.environment import require_environment
from proofmill.evaluators.checks.items.checklist import ItemContext
from proofmill.evaluators.checks.items.web_items import STEP_TIMEOUT
from proofmill.evaluators.critique import describe_group
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.text import clip
from proofmill.evaluators.web.app import RunningApp, StepFailure
from proofmill.evaluators.web.step_runner import StepRunner, describe_step
from proofmill.harness.models.tools import ImageResult, Tool, ToolError
from proofmill.harness.review.replay import Replayer, Trial
from proofmill.harness.roles.schemas import lean_schema
from proofmill.sandbox.exec.protocol import NoAnswer
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan.model import Item, Plan
from proofmill.tasks.plan.steps import ActionStep, Steps
from proofmill.tasks.plan.validate_steps import needs_browser, step_problems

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
        tools = [Tool("try_check", _TRY, Trial, self._try, lean_schema(Trial))]
        if self.replayer.runtime.settings.app:
            tools.append(Tool("browse", _BROWSE, _Browsing, self._browse, lean_schema(_Browsing)))
        return tools

    def close(self) -> None:
        """There is one browser, and a replay needs it."""
        self._visit = None
        self._open.close()

    def _try(self, trial: Trial) -> str:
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
