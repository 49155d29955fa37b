"""What evaluations share: the back end, environments, and sandboxes that no project code enters."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, replace

from proofmill.evaluators.web.browser_driver import BrowserDriver
from proofmill.sandbox import cache
from proofmill.sandbox.env.app_requirements import AppRequirements, ServiceSpec, SetupFailure
from proofmill.sandbox.env.environments import Environment, Environments
from proofmill.sandbox.env.lockfiles import LockfileUpdater
from proofmill.sandbox.env.python.install_plan import EnvironmentOverrides
from proofmill.sandbox.env.services import Services
from proofmill.sandbox.env.workspace import Workspace, provision
from proofmill.sandbox.exec.pool import SandboxPool
from proofmill.sandbox.exec.protocol import (
    Backend,
    CommandResult,
    Sandbox,
    SandboxError,
    SandboxOptions,
    UnsupportedConfig,
)
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.settings.model import Settings, ToolSettings

TOOL_SECONDS = 900
ITEM_SECONDS = 60


def _needs(settings: Settings) -> AppRequirements:
    seconds = settings.timeout or ITEM_SECONDS
    services = [
        ServiceSpec(
            name, **service.model_dump(exclude={"timeout"}), timeout=service.timeout or seconds
        )
        for name, service in settings.services.items()
    ]
    same = {"system_packages", "node", "setup", "setup_inputs", "build", "timeout"}
    return AppRequirements(**settings.model_dump(include=same), services=services)


class EvaluationRuntime:
    def __init__(
        self,
        backend: Backend,
        settings: Settings,
        version: str | None,
        say: Callable[[str], None],
        pinned_to: Tree | None = None,
    ) -> None:
        self._arguments = (version, say, pinned_to)
        self.backend = backend
        self.settings = settings
        self.needs = _needs(settings)
        limits = settings.limits
        self.options = SandboxOptions(
            memory=int(limits.memory), processes=limits.processes, variables=settings.env
        )
        programs = list(settings.checks.programs())
        overrides = EnvironmentOverrides(**settings.environment.model_dump(), programs=programs)
        own = replace(self.options, variables={})
        self.environments = Environments(backend, overrides, version, say, self.needs, own)
        self.with_updated_locks = LockfileUpdater(self.environments)
        self.spares = SandboxPool(backend)
        self._faults: dict[str, list[SetupFailure]] = {}
        self._tools = _ToolSandboxes(backend)
        if pinned_to is not None:
            provide, pinned = self.environments.provide, pinned_to
            self.environments.provide = lambda tree: provide(pinned)  # type: ignore[method-assign]

    @property
    def pool(self) -> SandboxPool:
        return self.spares

    def with_settings(self, settings: Settings) -> "EvaluationRuntime":
        if settings == self.settings:
            return self
        other = EvaluationRuntime(self.backend, settings, *self._arguments)
        other.spares, other._faults, other._tools = self.spares, self._faults, self._tools
        return other

    def seconds_for(self, tool: ToolSettings) -> float:
        return tool.timeout or self.settings.timeout or TOOL_SECONDS

    @property
    def item_seconds(self) -> float:
        return self.settings.timeout or ITEM_SECONDS

    def workspace(
        self,
        environment: Environment,
        tree: Tree,
        network_of: Sandbox | None = None,
        *,
        bare: bool = False,
    ) -> Workspace:
        """A `bare` one has what `setup` made, but no `build` and no services."""
        needs, options = None if bare else self.needs, replace(self.options, network_of=network_of)
        workspace = Workspace(self.backend, environment, tree, options, needs, self.spares)
        workspace.on_fault = lambda fault: self._refuse_surprise(environment, tree, fault)
        return workspace

    def _stamp(self, environment: Environment, tree: Tree) -> str:
        context = self.settings.model_dump(mode="json", include={"env", "limits"})
        return cache.key_of(environment.key, tree.digest(), asdict(self.needs), context)

    def _refuse_surprise(self, environment: Environment, tree: Tree, fault: SetupFailure) -> None:
        """Tests that fail for want of a service or a build would be taken for evidence."""
        known = self._faults.get(self._stamp(environment, tree))
        if known is None and fault.setting == "services" and not fault.lacks_code:
            raise UnsupportedConfig(str(fault))
        if known is not None and all(old.subject != fault.subject for old in known):
            raise SandboxError(f"This worked before, on the same files. {fault}")

    def faults(
        self, environment: Environment, tree: Tree, *, is_base: bool = False
    ) -> list[SetupFailure]:
        """What goes wrong with `setup`, `build` and the services, for this tree."""
        if not (self.needs.build or self.needs.services):
            return list(filter(None, [environment.setup_failure]))
        stamp = self._stamp(environment, tree)
        if stamp not in self._faults:
            if is_base and not environment.setup_failure and cache.load_json("sound", stamp):
                self._faults[stamp] = []
                return []
            trial = Workspace(
                self.backend, environment, tree, self.options, self.needs, self.spares
            )
            with closing(trial):
                trial.fresh()
            self._faults[stamp] = trial.faults
            cache.store_json("sound", stamp, not trial.faults)
        return self._faults[stamp]

    def provision(
        self, sandbox: Sandbox, environment: Environment, tree: Tree, options: SandboxOptions
    ) -> CommandResult | None:
        """For a role's sandbox: install and build the loaded tree, and start the services.

        Returns the first thing that failed. The services end with the sandbox.
        """
        failure, fault = provision(self.backend, sandbox, environment, tree, self.needs)
        services = Services(self.backend, sandbox, self.needs.services)
        if self.backend.shares_host_network(options):
            services.require_ports_unused()
        down = services.prepare() or services.start()
        return failure or (CommandResult(1, str(fault or down)) if fault or down else None)

    def lint_sandbox(self, environment: Environment) -> Sandbox:
        key = environment.key_before_setup or environment.key
        return self._tools.lint_sandbox(replace(self.options, environment=key))

    def browser(self) -> BrowserDriver:
        return self._tools.browser()

    def close(self) -> None:
        self.spares.stock([])
        self._tools.close()

    reader = lint_sandbox
    probe = browser
    setup_failures = faults


def open_runtime(
    backend: Backend,
    settings: Settings,
    version: str | None,
    say: Callable[[str], None],
    *,
    pinned_to: Tree | None = None,
) -> EvaluationRuntime:
    return EvaluationRuntime(backend, settings, version, say, pinned_to)


class _ToolSandboxes:
    """The two sandboxes that no project code enters, and that therefore stay open."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._browser: BrowserDriver | None = None
        self._lint: Sandbox | None = None
        self._lint_options: SandboxOptions | None = None

    def lint_sandbox(self, options: SandboxOptions) -> Sandbox:
        if self._lint and self._lint_options != options:
            self._lint.close()
        if self._lint is None or self._lint.closed:
            self._lint = self._backend.open(options)
            self._lint_options = options
        return self._lint

    def browser(self) -> BrowserDriver:
        if self._browser is None or self._browser.sandbox.closed:
            self._browser = BrowserDriver(self._backend.open(SandboxOptions(browser=True)))
        return self._browser

    def close(self) -> None:
        if self._browser:
            self._browser.sandbox.close()
        if self._lint:
            self._lint.close()
