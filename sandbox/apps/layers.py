"""What lies under a project's Python packages, and what `setup` adds on top of them."""

from collections.abc import Callable
from functools import cached_property

from proofmill.sandbox import cache
from proofmill.sandbox.apps.needs import Fault, Needs
from proofmill.sandbox.apps.node import install_node
from proofmill.sandbox.apps.setup import SetupFailed, run_setup, setup_inputs
from proofmill.sandbox.protocol import Backend, Options, Sandbox
from proofmill.sandbox.tree import Tree

_FORMAT = 1


class Layers:
    def __init__(
        self, backend: Backend, needs: Needs, limits: Options, say: Callable[[str], None]
    ) -> None:
        self._backend = backend
        self._needs = needs
        self._limits = limits
        self._say = say
        # Not on disk: the next run may find the package that was missing.
        self._faults: dict[str, Fault] = {}

    @cached_property
    def foundation(self) -> str | None:
        """The key of the environment with the system packages and Node, if any are asked for."""
        backend, version = self._backend, self._needs.node
        self._prepare_services()
        packages = sorted(set(self._needs.system_packages))
        system = backend.system_layer(packages, self._say) if packages else None
        if version is None:
            return system
        key = cache.key_of(_FORMAT, "node", backend.identity(), system, version)
        self._provide(
            key, f"Installing Node {version}.", lambda s: install_node(s, version), system
        )
        return key

    def _prepare_services(self) -> None:
        for service in self._needs.services:
            self._backend.prepare_service(service.name, service.image, self._say)

    def with_setup(self, parent: str, tree: Tree) -> tuple[str, Fault | None]:
        """The key of `parent` with what `setup` makes; or `parent`, and why `setup` failed."""
        if not self._needs.setup:
            return parent, None
        inputs = setup_inputs(tree, self._needs)
        key = cache.key_of(_FORMAT, "setup", parent, list(self._needs.setup), inputs.digest())
        if key not in self._faults:
            try:
                self._provide(
                    key, "Running setup.", lambda s: run_setup(s, inputs, self._needs), parent
                )
                return key, None
            except SetupFailed as failed:
                self._faults[key] = failed.fault
        return parent, self._faults[key]

    def _provide(
        self, key: str, news: str, install: Callable[[Sandbox], object], parent: str | None
    ) -> None:
        with cache.lock(key):
            if not self._backend.has_environment(key):
                self._say(news)
                self._backend.build_environment(key, install, parent, self._limits)
