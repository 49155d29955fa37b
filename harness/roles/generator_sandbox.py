"""The sandbox in which a generator works on one attempt."""

import logging
from collections.abc import Callable
from dataclasses import replace

from proofmill.evaluators.checks.environment import require_environment
from proofmill.evaluators.evaluate import sandboxes_for
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.harness.roles.generator_attempt import AttemptContext
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.env.python.install_plan import InstallPlanError
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.env.update_lockfiles import LockfileUpdater
from proofmill.sandbox.env.workspace import make_git_folder
from proofmill.sandbox.exec.collect_changes import CollectedChanges, collect_changes, list_files
from proofmill.sandbox.exec.protocol import CommandResult, SandboxOptions
from proofmill.sandbox.git.tree import Tree

logger = logging.getLogger(__name__)

_GIT_EXCLUDES = b"__pycache__/\n*.egg-info/\n.*_cache/\n"


class GeneratorSandbox:
    """A copy of the work for the generator, with no git history, no plan and no run record."""

    def __init__(
        self,
        runtime: EvaluationRuntime,
        attempt: AttemptContext,
        options: SandboxOptions,
        update_lockfiles: LockfileUpdater,
        add_agent: Callable[[str], str | None] = lambda key: key,
    ) -> None:
        """`add_agent` maps an environment's key to that of one with the agent installed too."""
        self._runtime = runtime
        self._attempt = attempt
        self._options = options
        self._update_lockfiles = update_lockfiles
        self._add_agent = add_agent
        self._task_start = attempt.progress.base
        tree = attempt.progress.tree
        self._open(tree, self._usable_environment(tree))

    def _usable_environment(self, tree: Tree) -> Environment:
        """Return the tree's environment, or the task's first one if the dependencies are broken."""
        try:
            return self._runtime.environments.provide(tree)
        except (InstallError, InstallPlanError):
            logger.info("The last attempt broke the dependencies; using the earlier environment")
            return require_environment(self._runtime, self._task_start)

    def _open(self, tree: Tree, environment: Environment) -> CommandResult | None:
        """Open a sandbox with the tree installed and built. Return the step that failed, if any."""
        self.environment = environment
        self._open_options = replace(self._options, environment=self._add_agent(environment.key))
        self.sandbox = self._runtime.backend.open(self._open_options, self._task_start)
        make_git_folder(self.sandbox, environment.version)
        self.sandbox.write(".git/info/exclude", _GIT_EXCLUDES)
        self.sandbox.load(tree)
        if any(path not in self._task_start for path in self._task_start.differences(tree)):
            self.sandbox.run(["git", "add", "--intent-to-add", "--all"], timeout=300)
        failure = self._runtime.provision(self.sandbox, environment, tree, self._options)
        self._tree = tree
        # Listed after the build, so that what the build wrote is not taken for an edit.
        self._listing = list_files(self.sandbox)
        self.prestart_sandboxes()
        return failure

    def prestart_sandboxes(self) -> None:
        """Start the sandboxes for the evaluation and the next attempt while the generator works."""
        attempt = self._attempt
        for_evaluation = sandboxes_for(self._runtime, self.environment, attempt.plan, attempt.due)
        self._runtime.backend.prestart([*for_evaluation, self._open_options])

    def collect(self) -> CollectedChanges:
        """Return the files as they are now, with lock files brought up to date."""
        off_limits = self._attempt.progress.repository.off_limits
        changes = collect_changes(self.sandbox, self._tree, self._listing, off_limits)
        return self._update_lockfiles(self._task_start, changes)

    def reinstall(self) -> CommandResult | None:
        """Move the work to a sandbox with the dependencies that it now declares."""
        tree = self.collect().tree
        environment = self._runtime.environments.provide(tree)
        self.close()
        return self._open(tree, environment)

    def close(self) -> None:
        # Wait for the sandbox to end only if it may hold a key, or ports of this machine.
        if self._options.network:
            self.sandbox.close()
        else:
            self._runtime.backend.discard(self.sandbox)
