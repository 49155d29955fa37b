"""The planner's `browse`: the base's app, under the settings that the planner means to propose."""

from collections.abc import Callable
from typing import Any

from pydantic import Field

from proofmill.harness.models.tools import ImageResult, Tool, ToolError
from proofmill.harness.record.run_context import RunContext
from proofmill.harness.roles.browse_tool import AppSession, BrowseArguments
from proofmill.harness.roles.tool_schemas import compact_schema
from proofmill.sandbox.exec.protocol import UnsupportedConfig
from proofmill.tasks.errors import InputError
from proofmill.tasks.settings.model import Settings

_DESCRIPTION = (
    "Start the app from the repository as it is now, and run steps on it, continuing from where "
    "the last call ended. You get the response to each request, and then the page's address, "
    "accessibility tree and errors; or the app's log, if it does not start or a step fails."
)
_KEPT = "as in a plan. It is kept for later calls, but is not put into your plan."


class BrowseBaseArguments(BrowseArguments):
    app: dict[str, Any] | None = Field(None, description=f"`start`, `prepare` and `ready`, {_KEPT}")
    settings: dict[str, Any] | None = Field(None, description=f"`env` and the like, {_KEPT}")


def browse_base_tool() -> Tool:
    """Return the tool, not yet bound to an app."""
    schema = compact_schema(BrowseBaseArguments)
    return Tool("browse", _DESCRIPTION, BrowseBaseArguments, schema=schema)


class BaseAppSession:
    """The base's app. It is started again whenever the planner proposes other settings."""

    def __init__(
        self, context: RunContext, settings_with: Callable[[dict[str, Any]], Settings]
    ) -> None:
        """`settings_with` merges a plan's `app` and `settings`, or raises `InputError`."""
        self._context = context
        self._settings_with = settings_with
        self._proposed: dict[str, Any] = {}
        self._running: tuple[Settings, AppSession] | None = None

    def propose(self, fields: dict[str, Any]) -> None:
        """Take the `app` and `settings` among these fields for later calls."""
        for name in ("app", "settings"):
            if fields.get(name) is not None:
                self._proposed[name] = fields[name]

    def close(self) -> None:
        """Stop the app. That frees the only browser for the plan's items."""
        if self._running:
            self._running[1].close()
        self._running = None

    def browse(self, arguments: BrowseBaseArguments) -> str | ImageResult:
        """Run the steps, and return what they showed."""
        earlier = dict(self._proposed)
        self.propose(dict(arguments))
        try:
            return self._session(self._settings_with(self._proposed)).browse(arguments)
        except (InputError, UnsupportedConfig) as error:
            self._proposed = earlier
            self.close()
            raise ToolError(str(error)) from None

    def _session(self, settings: Settings) -> AppSession:
        if settings.app is None:
            raise ToolError("The settings have no `app`. Give one, with a `start` command.")
        if self._running is None or self._running[0] != settings:
            self.close()
            context = self._context
            runtime = context.runtime.with_settings(settings)
            tree = context.repository.tree(context.base)
            self._running = settings, AppSession(runtime, context.budget, lambda: tree)
        return self._running[1]
