"""The reviewer's tools: a browser on the running app, and a trial of a check."""

from contextlib import ExitStack, closing
from dataclasses import dataclass, field

from pydantic import BaseModel, Field

from proofmill.evaluators.critique import facts
from proofmill.evaluators.dependencies import insist
from proofmill.evaluators.items.scene import Scene
from proofmill.evaluators.items.web import PATIENCE
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.subject import Subject
from proofmill.evaluators.web.app import RunningApp
from proofmill.evaluators.web.miss import Miss
from proofmill.evaluators.web.visit import Visit, describe
from proofmill.evaluators.wording import clip
from proofmill.harness.models.tools import ImageResult, Tool, ToolError
from proofmill.harness.review.replay import Replayer, Trial
from proofmill.harness.roles.schemas import lean_schema
from proofmill.sandbox.protocol import NoAnswer
from proofmill.tasks.errors import InputError
from proofmill.tasks.plan import Item, Plan
from proofmill.tasks.step_rules import needs_browser, step_problems
from proofmill.tasks.steps import Step, Steps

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
    _visit: Visit | None = None

    @property
    def has_browser(self) -> bool:
        lab = self.replayer.lab
        return lab.settings.app is not None and lab.probe().sandbox.layout.chromium is not None

    def tools(self) -> list[Tool]:
        tools = [Tool("try_check", _TRY, Trial, self._try, lean_schema(Trial))]
        if self.replayer.lab.settings.app:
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
        told = [f"{label}: {text}" for label, text in facts([failure]).items()]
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
        except (Miss, NoAnswer) as failure:
            self.close()
            raise ToolError(f"The app or the page broke off: {failure}") from None
        return ImageResult(text, picture) if picture else text

    def _take(self, visit: Visit, asked: _Browsing) -> list[str]:
        lines = []
        for number, step in enumerate(asked.steps, 1):
            self.replayer.session.budget.check()
            try:
                if answer := visit.take(step):
                    lines.append(f"{describe(step)} answered {clip(answer, 2000)}")
            except Miss as miss:
                return [*lines, f"Stopped at step {number}: {miss.summary}", miss.detail]
        return lines

    def _begin(self) -> Visit:
        lab, change, session = self.replayer.lab, self.replayer.change, self.replayer.session
        assert lab.settings.app is not None
        items = [Item(key="exploring", text="", browser=[Step(goto="/")])]
        subject, ledger = Subject(change, lab.settings), Ledger(session.aside("exploring"))
        scene = Scene(
            lab, subject, Plan(version=1, tasks=[]), insist(lab, change.tree), ledger, items
        )
        self._open.enter_context(closing(scene))
        app = RunningApp(scene.fresh(), lab.probe(), lab.settings.app, lab.item_seconds)
        app.launch()
        self._visit = Visit(app, self.has_browser, PATIENCE, allow_errors=True)
        return self._visit

    def _show(self, text: str) -> str:
        self.shown.append(text.strip())
        return self.shown[-1]
