"""A tree that is installed and built, offline, in a sandbox that nothing else has touched."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

from proofmill.sandbox.env.app_requirements import AppRequirements, SetupFailure
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.env.install_project import install_or_restore, install_project
from proofmill.sandbox.env.services import Services
from proofmill.sandbox.env.setup_and_build import extract_setup, run_build
from proofmill.sandbox.exec.protocol import (
    Backend,
    CommandResult,
    Sandbox,
    SandboxError,
    SandboxOptions,
)
from proofmill.sandbox.exec.sandbox_group import SandboxGroup
from proofmill.sandbox.git.tree import Tree

logger = logging.getLogger(__name__)

_SECONDS = 900
# Not `git commit`, which would look at every file once more.
_MAKE_GIT_FOLDER = """\
set -e
if test -f .git/refs/heads/main; then exit; fi
git init -q -b main --template=
printf '%s\\n' '[gc]' auto=0 '[user]' name=proofmill email=proofmill@localhost >> .git/config
git -c core.compression=0 add -Af
git update-ref HEAD "$(git commit-tree -m Start "$(git write-tree)")"
git tag -a -m "$1" "v$1"
git tag "$1"
"""


class BuildFailures(NamedTuple):
    """What went wrong in `install_and_build`."""

    install: CommandResult | None
    """The failed installation of a project that names a way to be built."""
    setup: SetupFailure | None
    """The failure of `setup` or of `build`."""
    stated: Sequence[SetupFailure] = ()
    """The failures of the project's own steps, in spite of which its tests can be tried."""


class Watcher(Protocol):
    """Observes each use of a workspace, through files that the next reset removes."""

    def watch(self, sandbox: Sandbox) -> None:
        """Set up a fresh sandbox, before anything runs in it."""

    def collect(self) -> None:
        """Read what that sandbox holds, before it is reset or closed."""


class Workspace:
    """Hands out one tree's sandbox again and again, each time as it was right after the build."""

    def __init__(
        self,
        backend: Backend,
        environment: Environment,
        tree: Tree,
        options: SandboxOptions,
        app_requirements: AppRequirements | None = None,
        *,
        is_test_file: Callable[[str], bool],
        on_failure: Callable[[SetupFailure], None] | None = None,
        group: SandboxGroup | None = None,
    ) -> None:
        """`on_failure`, which may raise, is called with each of the `failures` on every `fresh`."""
        self.tree = tree
        self.environment = environment
        self.backend = backend
        self._opener = group or backend
        self._options = replace(options, environment=environment.key)
        self._app_requirements = app_requirements or AppRequirements()
        self._is_test_file = is_test_file
        self._on_failure = on_failure
        self._sandbox: Sandbox | None = None
        self._services: Services | None = None
        self._failures: list[SetupFailure] = []
        self.install_failure: CommandResult | None = None
        """The project's failed installation, if it names a way to be built. Known after `fresh`."""
        self.stated_failures: Sequence[SetupFailure] = ()
        """The failures of the project's own steps. Known after `fresh`."""
        self.watcher: Watcher | None = None

    @property
    def failures(self) -> list[SetupFailure]:
        """The failures of `setup`, `build` and the services. Known after `fresh`."""
        return list(self._failures)

    def fresh(self) -> Sandbox:
        """Return the sandbox as it stood right after the build, with newly started services."""
        if self.watcher:
            self.watcher.collect()
        if self._sandbox is None or not self._sandbox.reset():
            logger.debug("Setting up a workspace: there is none yet, or a file in it was altered")
            self.close()
            self._sandbox = self._opener.open(self._options, self.tree)
            self._set_up(self._sandbox)
        if self.watcher:
            self.watcher.watch(self._sandbox)
        self._start_services()
        if self._on_failure:
            for failure in self._failures:
                self._on_failure(failure)
        return self._sandbox

    def _set_up(self, sandbox: Sandbox) -> None:
        failures = install_and_build(
            sandbox, self.environment, self.tree, self._app_requirements, self._is_test_file
        )
        self.install_failure = failures.install
        self.stated_failures = failures.stated
        self._services = Services(self.backend, sandbox, self._app_requirements.services)
        service_failure = self._services.prepare()
        self._failures = [failure for failure in (failures.setup, service_failure) if failure]
        sandbox.mark()

    def _start_services(self) -> None:
        has_failed_before = any(failure.setting == "services" for failure in self._failures)
        if self._services is None or has_failed_before:
            return
        failure = self._services.start()
        if failure:
            self._failures.append(failure)

    def service_logs(self) -> dict[str, str]:
        """Return each service's output since the last `fresh`."""
        if self._services is None:
            return {}
        return self._services.logs()

    def close(self) -> None:
        """End the sandbox's processes at once. The sandbox itself may close in the background."""
        if self.watcher:
            self.watcher.collect()
        sandbox = self._sandbox
        self._sandbox = None
        self._services = None
        if sandbox is None:
            return
        if any(service.image for service in self._app_requirements.services):
            sandbox.close()  # Their containers hold ports that the next workspace needs.
            return
        try:
            sandbox.halt()
        except SandboxError:
            sandbox.close()
        else:
            self.backend.discard(sandbox)


def install_and_build(
    sandbox: Sandbox,
    environment: Environment,
    tree: Tree,
    app_requirements: AppRequirements,
    is_test_file: Callable[[str], bool],
    *,
    may_keep: bool = True,
) -> BuildFailures:
    """Extract what `setup` made, install the loaded tree, and run `build`.

    With `may_keep`, other sandboxes may get this installation.
    """
    if environment.has_setup:
        extract_setup(sandbox, tree, is_test_file)
    make_git_folder(sandbox, environment.version)  # Builds and tests alike may ask git.
    install_failure = install_or_restore(sandbox, environment, tree, may_keep=may_keep)
    if not environment.install_plan.must_build:  # The project names no way to be built.
        install_failure = None
    if environment.setup_failure:
        return BuildFailures(install_failure, environment.setup_failure)

    failures = run_build(sandbox, tree, app_requirements, is_test_file)
    if failures and not failures[0].is_stated:
        return BuildFailures(install_failure, failures[0])
    if install_failure and (app_requirements.build or app_requirements.stated_steps):
        # The package may bundle what the build makes.
        install_failure = install_project(sandbox, environment, tree)
    return BuildFailures(install_failure, None, failures)


def make_git_folder(sandbox: Sandbox, version: str) -> None:
    """Give the work folder a `.git`, unless it has one: one commit, tagged with the version.

    It holds none of the real history.
    """
    sandbox.run(["sh", "-c", _MAKE_GIT_FOLDER, "sh", version], timeout=_SECONDS)
