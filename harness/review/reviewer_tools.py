"""The final reviewer's tools: `browse` drives the running app, and `try_check` runs a check."""

from dataclasses import replace

from pydantic import Field

from proofmill.evaluators.critique import describe_group
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.harness.models.tools import ImageResult, Tool, ToolError
from proofmill.harness.review.replay_checks import CheckReplayer, ProposedCheck
from proofmill.harness.roles.browse_tool import AppSession, BrowseArguments, browse_tool
from proofmill.harness.roles.tool_schemas import compact_schema
from proofmill.sandbox.exec.protocol import SandboxError
from proofmill.tasks.errors import InputError

_TRY_CHECK = (
    "Run a check on fresh files, as it would be replayed, and see the result. "
    "If it fails, you are also told how it fares on the base."
)


class _BrowseEitherApp(BrowseArguments):
    base: bool = Field(
        False, description="Use the app as it was before the change. A switch starts a new app."
    )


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
