"""The tool `browse`, with which a role drives a running app and looks at its pages."""

from collections.abc import Callable
from contextlib import ExitStack, closing

from pydantic import BaseModel, Field

from proofmill.evaluators.checks.environment import require_environment
from proofmill.evaluators.checks.items.allowed_assets import assets_for_browsing
from proofmill.evaluators.formatting import clip
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.web.start_app import RunningApp, StepFailure
from proofmill.evaluators.web.step_runner import STEP_TIMEOUT, StepRunner, describe_step
from proofmill.harness.models.tools import ImageResult, Tool, ToolError
from proofmill.harness.record.budget import Budget
from proofmill.harness.roles.tool_schemas import compact_schema
from proofmill.sandbox.exec.protocol import NoAnswer
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.plan.steps import Steps
from proofmill.tasks.plan.validate_steps import needs_browser, step_problems

_PAGE_OUTLINE_LIMIT = 12_000
_LOG_LIMIT = 3000
_DESCRIPTION = (
    "Run steps on the live app, continuing from where the last call ended. You get the response "
    "to each request, and then the page's address, accessibility tree and errors. After a check "
    "has run or a file has changed, it starts with a new app."
)


class BrowseArguments(BaseModel):
    steps: Steps = Field(max_length=50)
    fresh: bool = Field(False, description="Start with a new app, no data and no cookies.")
    screenshot: bool = False


def browse_tool() -> Tool:
    """Return the tool, not yet bound to an app."""
    return Tool("browse", _DESCRIPTION, BrowseArguments, schema=compact_schema(BrowseArguments))


def has_chromium(runtime: EvaluationRuntime) -> bool:
    """Return whether steps that need a browser can run."""
    if runtime.backend.installs_browser:
        return True
    return runtime.browser().sandbox.layout.chromium is not None


class AppSession:
    """The app that `browse` keeps running between calls, in a sandbox of its own."""

    def __init__(
        self, runtime: EvaluationRuntime, budget: Budget, current_tree: Callable[[], Tree]
    ) -> None:
        self._runtime = runtime
        self._budget = budget
        self._current_tree = current_tree
        self._resources = ExitStack()
        self._app: RunningApp | None = None
        self._step_runner: StepRunner | None = None
        self._digest: str | None = None
        self._steps_taken: Steps = []
        self._needs_assets = False

    @property
    def has_browser(self) -> bool:
        """True if there is an app, and a browser to open it in."""
        return self._runtime.settings.app is not None and has_chromium(self._runtime)

    def close(self) -> None:
        """Stop the app. That frees the only browser for a check; `browse` starts it again."""
        self._app = None
        self._step_runner = None
        self._steps_taken = []
        self._resources.close()

    def browse(self, arguments: BrowseArguments) -> str | ImageResult:
        """Run the steps, and return what they showed."""
        problems = [str(problem) for problem in step_problems(arguments.steps, ("steps",))]
        if problems:
            raise ToolError("\n".join(problems))
        if not self.has_browser and any(needs_browser(step) for step in arguments.steps):
            raise ToolError("This machine has no browser. Use request steps.")
        tree = self._current_tree()
        if arguments.fresh or tree.digest() != self._digest:
            self.close()
        screenshot = None
        try:
            if self._step_runner is None:
                self._step_runner = self._start_app(tree)
            runner = self._step_runner
            lines = self._run_steps(runner, arguments.steps)
            if runner.history.unserved and not self._needs_assets:
                runner = self._restart_with_assets(tree)
                lines = self._run_steps(runner, arguments.steps)
            self._steps_taken += arguments.steps
            text = "\n".join([*lines, runner.describe_page(_PAGE_OUTLINE_LIMIT, tree)]).strip()
            if arguments.screenshot:
                screenshot = runner.screenshot()
        except (StepFailure, NoAnswer) as failure:
            self.close()
            raise ToolError(f"The app or the page stopped working: {failure}") from None
        if screenshot:
            return ImageResult(text, screenshot)
        return text

    def _restart_with_assets(self, tree: Tree) -> StepRunner:
        """Start again with the pages' assets from other hosts, and repeat the earlier calls."""
        earlier = self._steps_taken
        self.close()
        self._needs_assets = True
        runner = self._step_runner = self._start_app(tree)
        for step in earlier:
            self._run_steps(runner, [step])
        return runner

    def _run_steps(self, runner: StepRunner, steps: Steps) -> list[str]:
        """Run the steps up to the first that fails, and return what they showed."""
        lines: list[str] = []
        for number, step in enumerate(steps, 1):
            self._budget.check()
            try:
                response = runner.run_step(step)
            except StepFailure as failure:
                stopped = f"Stopped at step {number}: {failure.summary}"
                return [*lines, stopped, failure.detail, *self._end_of_log()]
            if response:
                lines.append(f"{describe_step(step)} answered {clip(response, 2000)}")
        return lines

    def _end_of_log(self) -> list[str]:
        assert self._app is not None
        log = self._app.log().strip()
        if not log:
            return []
        return ["End of the app's log:", log[-_LOG_LIMIT:]]

    def _start_app(self, tree: Tree) -> StepRunner:
        runtime = self._runtime
        assert runtime.settings.app is not None
        self._digest = tree.digest()
        environment = require_environment(runtime, tree)
        assets = assets_for_browsing(runtime, tree).served if self._needs_assets else {}
        workspace = runtime.workspace(environment, tree, runtime.browser().sandbox)
        self._resources.enter_context(closing(workspace))
        sandbox = workspace.fresh()
        app = RunningApp(sandbox, runtime.browser(), runtime.settings.app, runtime.item_seconds)
        try:
            app.launch()
        except StepFailure as failure:
            lines = [f"The app did not start: {failure}", clip(failure.detail, _LOG_LIMIT)]
            lines += [clip(str(earlier), _LOG_LIMIT) for earlier in workspace.failures]
            self.close()
            raise ToolError("\n".join(lines).strip()) from None
        self._app = app
        return StepRunner(app, self.has_browser, STEP_TIMEOUT, allow_errors=True, assets=assets)
