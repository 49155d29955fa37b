"""What the evaluations of one command share: settings, sandboxes and environments."""

import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import partial

from proofmill.evaluators.testfiles import classify_change, test_file_predicate
from proofmill.evaluators.web.playwright_client import BrowserDriver
from proofmill.sandbox import cache
from proofmill.sandbox.env.app_requirements import AppRequirements, ServiceSpec, SetupFailure
from proofmill.sandbox.env.choose_python_and_date import BaseTree
from proofmill.sandbox.env.environments import Environment, Environments
from proofmill.sandbox.env.python.install_plan import EnvironmentOverrides
from proofmill.sandbox.env.services import Services
from proofmill.sandbox.env.workspace import Workspace, install_and_build
from proofmill.sandbox.exec.protocol import (
    Backend,
    CommandResult,
    Sandbox,
    SandboxError,
    SandboxOptions,
    UnsupportedConfig,
)
from proofmill.sandbox.exec.sandbox_group import SandboxGroup
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.settings.model import TOOL_SECONDS, Settings, ToolSettings

logger = logging.getLogger(__name__)

ITEM_SECONDS = 60


class _ToolSandboxes:
    """The sandboxes that the change's code never runs in, and that can therefore stay open."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._browsers: dict[bool, BrowserDriver] = {}  # By whether it has Chromium.
        self._lint: Sandbox | None = None
        self._lint_options: SandboxOptions | None = None

    def lint_sandbox(self, options: SandboxOptions) -> Sandbox:
        if self._lint and self._lint_options != options:
            self._lint.close()
        if self._lint is None or self._lint.closed:
            self._lint = self._backend.open(options)
            self._lint_options = options
        return self._lint

    def browser(self, chromium: bool) -> BrowserDriver:
        # Where Chromium need not be installed, one sandbox serves for everything.
        chromium = chromium or not self._backend.installs_browser
        driver = self._browsers.get(chromium)
        if driver is None or driver.sandbox.closed:
            sandbox = self._backend.open(SandboxOptions(browser=True, chromium=chromium))
            driver = self._browsers[chromium] = BrowserDriver(sandbox)
        return driver

    def close(self) -> None:
        for driver in self._browsers.values():
            driver.sandbox.close()
        if self._lint:
            self._backend.discard(self._lint)


@dataclass(frozen=True)
class EvaluationRuntime:
    """Settings, with the sandboxes and environments to evaluate under them. See `open_runtime`."""

    settings: Settings
    backend: Backend
    environments: Environments
    _environments_for: Callable[[Settings], Environments]
    _base: BaseTree
    _tools: _ToolSandboxes
    _setup_results: dict[str, list[SetupFailure]]
    """What `setup_failures` has found. It holds only what really ran, and is never saved."""
    trusts_app: bool = True
    """False if the command that starts the app may come from a stranger's words."""
    group: SandboxGroup | None = None
    """If set, it opens the sandboxes of the workspaces, so that they can be closed together."""

    def with_settings(self, settings: Settings) -> "EvaluationRuntime":
        """Return a runtime for other settings. It shares the sandboxes, and needs no closing."""
        if settings == self.settings:
            return self
        return replace(self, settings=settings, environments=self._environments_for(settings))

    def set_base(self, tree: Tree, date: str | None) -> None:
        """Name the tree that changes are compared with, also for the runtimes of other settings.

        Its package versions are kept, and it decides which files a build may not rewrite. `date` is
        the day of its commit.
        """
        self._base.tree = tree
        self._base.date = date

    def close(self) -> None:
        """Close the sandboxes that are kept open. The back end is the caller's to close."""
        self.backend.prestart([])
        self._tools.close()

    @property
    def base_tree(self) -> Tree | None:
        """The tree that `set_base` named."""
        return self._base.tree

    @property
    def options(self) -> SandboxOptions:
        """The limits and variables of a sandbox in which the project's code runs."""
        return replace(_limits(self.settings), variables=self.settings.env)

    @property
    def item_seconds(self) -> float:
        """The time limit for one checklist item."""
        return self.settings.timeout or ITEM_SECONDS

    def seconds_for(self, tool: ToolSettings) -> float:
        """Return the time limit for one run of a tool."""
        return tool.timeout or self.settings.timeout or TOOL_SECONDS

    def lint_sandbox(self, environment: Environment) -> Sandbox:
        """Return the sandbox for tools that only read code. It stays open, with their caches."""
        key = environment.key_before_setup or environment.key
        return self._tools.lint_sandbox(replace(self.options, environment=key))

    def browser(self, *, chromium: bool = True) -> BrowserDriver:
        """Return the driver that sends requests to the app and, with `chromium`, opens pages."""
        return self._tools.browser(chromium)

    def workspace(
        self,
        environment: Environment,
        tree: Tree,
        network_of: Sandbox | None = None,
        *,
        bare: bool = False,
    ) -> Workspace:
        """Return a workspace for a tree. A `bare` one has neither `build` nor the services."""
        return Workspace(
            self.backend,
            environment,
            tree,
            replace(self.options, network_of=network_of),
            None if bare else self._requirements(environment),
            is_test_file=self._test_file_predicate(tree),
            on_failure=partial(self._raise_if_unexpected, environment, tree),
            group=self.group,
        )

    def setup_failures(self, environment: Environment, tree: Tree) -> list[SetupFailure]:
        """Try `setup`, `build` and the services on a tree, and return what fails."""
        requirements = self._requirements(environment)
        if not (requirements.build or requirements.stated_steps or requirements.services):
            return [environment.setup_failure] if environment.setup_failure else []
        key = self._setup_key(environment, tree)
        if key not in self._setup_results:
            logger.debug("trying the build and the services on tree %s", tree.digest())
            is_test_file = self._test_file_predicate(tree)
            workspace = Workspace(
                self.backend,
                environment,
                tree,
                self.options,
                requirements,
                is_test_file=is_test_file,
            )
            with closing(workspace):
                workspace.fresh()
            self._setup_results[key] = [*workspace.failures, *workspace.stated_failures]
        return self._setup_results[key]

    def provision(
        self, sandbox: Sandbox, environment: Environment, tree: Tree, options: SandboxOptions
    ) -> CommandResult | None:
        """Install and build the tree in a role's sandbox, and start the services.

        Returns the first thing that failed. The services end with the sandbox.
        """
        requirements = self._requirements(environment)
        is_test_file = self._test_file_predicate(tree)
        failures = install_and_build(
            sandbox, environment, tree, requirements, is_test_file, may_keep=False
        )
        services = Services(self.backend, sandbox, requirements.services)
        if self.backend.shares_host_network(options):
            services.require_ports_unused()
        service_failure = services.prepare() or services.start()
        if failures.install:
            return failures.install
        if failures.setup or service_failure:
            return CommandResult(1, str(failures.setup or service_failure))
        return None

    def _requirements(self, environment: Environment) -> AppRequirements:
        """Return what the settings require, with the project's own steps if `build` is not set."""
        requirements = _app_requirements(self.settings)
        stated = environment.statements.steps
        if stated and requirements.build is None:
            return replace(requirements, stated_steps=stated.value)
        return requirements

    def _test_file_predicate(self, tree: Tree) -> Callable[[str], bool]:
        """Return `is_test_file` for a tree. Where it disagrees with the base, the base decides."""
        return classify_change(self.settings, self._base.tree or tree, tree).is_test_file

    def _setup_key(self, environment: Environment, tree: Tree) -> str:
        requirements = asdict(self._requirements(environment))
        include = {"env", "limits", "test_paths", "checks"}
        settings = self.settings.model_dump(mode="json", include=include)
        return cache.key_of(environment.key, tree.digest(), requirements, settings)

    def _raise_if_unexpected(
        self, environment: Environment, tree: Tree, failure: SetupFailure
    ) -> None:
        """Raise for a failure that `setup_failures` did not find.

        Otherwise tests that fail for lack of a service or a build would be taken as evidence.
        """
        known = self._setup_results.get(self._setup_key(environment, tree))
        if known is None:
            if failure.setting == "services" and not failure.lacks_code:
                raise UnsupportedConfig(str(failure))
        elif all(old.step != failure.step for old in known):
            raise SandboxError(f"This worked before, on the same files. {failure}")


def open_runtime(
    backend: Backend,
    settings: Settings,
    version: str | None,
    say: Callable[[str], None],
    *,
    pinned_to: Tree | None = None,
    is_partial: bool = False,
    tests_only: bool = False,
) -> EvaluationRuntime:
    """Return a new runtime, which the caller has to close.

    `version` is the project's version by its git tags, and `say` reports progress. With
    `pinned_to`, every tree gets the environment of that one. With `is_partial`, an environment
    holds only what can be installed.
    The linters are left out with `tests_only`. That and `pinned_to` are for benchmarks, so
    neither allows a release of the project itself.
    """
    base = BaseTree()

    def environments_for(settings: Settings) -> Environments:
        overrides = EnvironmentOverrides(
            **settings.environment.model_dump(),
            programs=list(settings.checks.programs()),
            tests_only=tests_only,
            withholds_releases=tests_only or pinned_to is not None,
            is_partial=is_partial,
        )
        return Environments(
            backend,
            overrides,
            version,
            say,
            _app_requirements(settings),
            _limits(settings),
            test_files=partial(test_file_predicate, settings),
            base=base,
            pinned_to=pinned_to,
        )

    return EvaluationRuntime(
        settings=settings,
        backend=backend,
        environments=environments_for(settings),
        _environments_for=environments_for,
        _base=base,
        _tools=_ToolSandboxes(backend),
        _setup_results={},
    )


def _limits(settings: Settings) -> SandboxOptions:
    return SandboxOptions(memory=int(settings.limits.memory), processes=settings.limits.processes)


def _app_requirements(settings: Settings) -> AppRequirements:
    services = []
    for name, service in settings.services.items():
        timeout = service.timeout or settings.timeout or ITEM_SECONDS
        fields = service.model_dump(exclude={"timeout"})
        services.append(ServiceSpec(name, timeout=timeout, **fields))
    return AppRequirements(
        system_packages=settings.system_packages,
        node=settings.node,
        setup=settings.setup,
        setup_inputs=settings.setup_inputs,
        build=settings.build,
        services=services,
        timeout=settings.timeout,
    )
