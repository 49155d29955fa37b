"""One tree, installed offline in a sandbox that nothing else has touched."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from proofmill.sandbox.env.app_requirements import AppRequirements, SetupFailure
from proofmill.sandbox.env.editable import install_project
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.env.services import Services
from proofmill.sandbox.env.setup_and_build import lay_out_setup, remove_exam_files, run_build
from proofmill.sandbox.exec.git_folder import stage_the_rest
from proofmill.sandbox.exec.pool import SandboxPool
from proofmill.sandbox.exec.protocol import (
    Backend,
    CommandResult,
    Sandbox,
    SandboxError,
    SandboxOptions,
)
from proofmill.sandbox.git.tree import Tree


def provision(
    backend: Backend, sandbox: Sandbox, environment: Environment, tree: Tree, needs: AppRequirements
) -> tuple[CommandResult | None, SetupFailure | None]:
    """Install and build the loaded tree. Returns what failed: its installation, and a setting."""
    if environment.has_setup:
        lay_out_setup(sandbox)
        remove_exam_files(sandbox, tree, set())
        stage_the_rest(sandbox)
    failure = install_project(backend, sandbox, environment, tree)
    fault = environment.setup_failure or run_build(sandbox, tree, needs)
    if failure and needs.build and not fault:  # The package may bundle what the build makes.
        failure = install_project(backend, sandbox, environment, tree)
    return failure, fault


class Workspace:
    def __init__(
        self,
        backend: Backend,
        environment: Environment,
        tree: Tree,
        options: SandboxOptions,
        needs: AppRequirements | None = None,
        spares: SandboxPool | None = None,
    ) -> None:
        self.tree = tree
        self.environment = environment
        self.build_failure: CommandResult | None = None
        self.faults: list[SetupFailure] = []
        """Of `setup`, `build` and the services."""
        self.on_fault: Callable[[SetupFailure], None] = lambda _: None
        self._backend = backend
        self._spares = spares or SandboxPool(backend)
        self._options = replace(options, environment=environment.key)
        self._needs = needs or AppRequirements()
        self._sandbox: Sandbox | None = None
        self._services: Services | None = None

    def fresh(self) -> Sandbox:
        """The sandbox as it stood right after the build, with empty services and nothing else."""
        if self._sandbox is None or not self._sandbox.reset():
            self.close()
            self._sandbox = self._spares.open(self._options, self.tree)
            self._set_up(self._sandbox)
        if self._services and all(fault.setting != "services" for fault in self.faults):
            self.faults += filter(None, [self._services.start()])
        for fault in self.faults:
            self.on_fault(fault)
        return self._sandbox

    def _set_up(self, sandbox: Sandbox) -> None:
        self.build_failure, fault = provision(
            self._backend, sandbox, self.environment, self.tree, self._needs
        )
        self._services = Services(self._backend, sandbox, self._needs.services)
        self.faults = list(filter(None, [fault, self._services.prepare()]))
        sandbox.mark()

    def service_logs(self) -> dict[str, str]:
        return self._services.logs() if self._services else {}

    def close(self) -> None:
        sandbox, self._sandbox, self._services = self._sandbox, None, None
        if sandbox is None:
            return
        if any(service.image for service in self._needs.services):
            sandbox.close()  # Their containers hold ports that the next workspace needs.
            return
        with suppress(SandboxError):
            sandbox.halt()
            self._backend.discard(sandbox)
            return
        sandbox.close()
