"""The generator's own sandbox: a copy of the work, with no history, no plan and no record."""

from collections.abc import Callable
from dataclasses import replace

from proofmill.evaluators.checks.environment import require_environment
from proofmill.evaluators.evaluate import sandboxes_for
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.harness.roles.brief import Brief
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.env.python.install_plan import InstallPlanError
from proofmill.sandbox.env.python.installer import InstallError
from proofmill.sandbox.exec.collect_changes import CollectedChanges, harvest, list_files
from proofmill.sandbox.exec.git_folder import make_git_folder
from proofmill.sandbox.exec.protocol import CommandResult, SandboxOptions
from proofmill.sandbox.git.tree import Tree

_UNTRACKED = b"__pycache__/\n*.egg-info/\n.*_cache/\n"


class Workshop:
    def __init__(
        self,
        runtime: EvaluationRuntime,
        brief: Brief,
        options: SandboxOptions,
        equip: Callable[[str], str | None] = lambda key: key,
    ) -> None:
        """`equip` gives the key of an environment that also holds the generator's own program."""
        self._runtime = runtime
        self._brief = brief
        self._equip = equip
        self._start = brief.progress.base
        self._off_limits = brief.progress.repository.off_limits
        self._options = options
        self._open(brief.progress.tree, self._usable_environment(brief.progress.tree))

    def _usable_environment(self, tree: Tree) -> Environment:
        """An attempt that broke the dependencies is mended in the environment from before."""
        try:
            return self._runtime.environments.provide(tree)
        except (InstallError, InstallPlanError):
            return require_environment(self._runtime, self._start)

    def _open(self, tree: Tree, environment: Environment) -> CommandResult | None:
        self.environment = environment
        options = replace(self._options, environment=self._equip(environment.key))
        self._opened_with = options
        self.sandbox = self._runtime.spares.open(options, self._start)
        make_git_folder(self.sandbox, environment.version)
        self.sandbox.write(".git/info/exclude", _UNTRACKED)
        self.sandbox.load(tree)
        if any(path not in self._start for path in self._start.differences(tree)):
            self.sandbox.run(["git", "add", "--intent-to-add", "--all"], timeout=300)
        failure = self._runtime.provision(self.sandbox, environment, tree, self._options)
        # Listed after the build, so that what the build wrote is not taken for an edit.
        self._tree, self._listing = tree, list_files(self.sandbox)
        self.get_ready()
        return failure

    def get_ready(self) -> None:
        """Start the sandboxes for the verdict and the next attempt, while the generator works."""
        runtime, brief = self._runtime, self._brief
        judging = sandboxes_for(runtime, self.environment, brief.plan, brief.due)
        next_attempt = (self._opened_with, self._start)
        runtime.spares.stock([*((options, self._tree) for options in judging), next_attempt])

    def harvest(self) -> CollectedChanges:
        found = harvest(self.sandbox, self._tree, self._listing, self._off_limits)
        return self._runtime.with_updated_locks(self._start, found)

    def reinstall(self) -> CommandResult | None:
        """Move the work to a sandbox with the dependencies that it now declares."""
        tree = self.harvest().tree
        environment = self._runtime.environments.provide(tree)
        self.close()
        return self._open(tree, environment)

    def close(self) -> None:
        # It may hold a key, or ports of this machine: only then is the wait worth it.
        if self._options.network:
            self.sandbox.close()
        else:
            self._runtime.backend.discard(self.sandbox)
