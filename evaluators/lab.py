"""What evaluations share: the back end, environments, and sandboxes that no project code enters."""

from collections.abc import Callable
from dataclasses import replace

from proofmill.evaluators.web.probe import Probe
from proofmill.sandbox.project.environment import Environment, Environments
from proofmill.sandbox.project.overrides import Overrides
from proofmill.sandbox.project.workspace import Workspace
from proofmill.sandbox.protocol import Backend, Options, Sandbox
from proofmill.sandbox.tree import Tree
from proofmill.tasks.check_settings import Tool
from proofmill.tasks.settings import Settings

TOOL_SECONDS = 900
ITEM_SECONDS = 60


class Lab:
    def __init__(
        self, backend: Backend, settings: Settings, version: str | None, say: Callable[[str], None]
    ) -> None:
        self.backend = backend
        self.settings = settings
        overrides = Overrides(**settings.environment.model_dump())
        self.environments = Environments(backend, overrides, version, say)
        limits = settings.limits
        self.options = Options(
            memory=int(limits.memory), processes=limits.processes, variables=settings.env
        )
        self._probe: Probe | None = None
        self._reader: tuple[str, Sandbox] | None = None

    def seconds_for(self, tool: Tool) -> float:
        return tool.timeout or self.settings.timeout or TOOL_SECONDS

    @property
    def item_seconds(self) -> float:
        return self.settings.timeout or ITEM_SECONDS

    def workspace(
        self, environment: Environment, tree: Tree, beside: Sandbox | None = None
    ) -> Workspace:
        return Workspace(self.backend, environment, tree, replace(self.options, beside=beside))

    def reader(self, environment: Environment) -> Sandbox:
        """For tools that only read the code. It stays open, so their caches stay warm."""
        if self._reader and self._reader[0] != environment.key:
            self._reader[1].close()
        if self._reader is None or self._reader[1].closed:
            options = replace(self.options, environment=environment.key)
            self._reader = (environment.key, self.backend.open(options))
        return self._reader[1]

    def probe(self) -> Probe:
        if self._probe is None or self._probe.sandbox.closed:
            self._probe = Probe(self.backend.open(Options(browser=True)))
        return self._probe

    def close(self) -> None:
        if self._probe:
            self._probe.sandbox.close()
        if self._reader:
            self._reader[1].close()
