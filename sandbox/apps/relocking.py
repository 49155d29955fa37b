"""Gives a generator's work the lock files that go with its dependency files."""

from dataclasses import replace

from proofmill.sandbox.apps.locks import NotUpdated, lock_inputs, stale_locks, update_lock
from proofmill.sandbox.harvest import Harvest
from proofmill.sandbox.project.declared import read_declared
from proofmill.sandbox.project.environment import Environments
from proofmill.sandbox.protocol import Options, Sandbox
from proofmill.sandbox.tree import Tree


class Relocker:
    def __init__(self, environments: Environments) -> None:
        self._environments = environments
        self._known: dict[tuple[str, str], str] = {}

    def __call__(self, start: Tree, harvest: Harvest) -> Harvest:
        """A lock file that cannot be updated stays as it is, and is named with the reason."""
        needs, tree, left_out = self._environments.needs, harvest.tree, dict(harvest.left_out)
        for lock in stale_locks(start, tree, needs):
            try:
                text = self._updated(lock_inputs(tree, lock, needs), lock)
            except NotUpdated as why:
                left_out[f"the update of {lock}"] = str(why)
            else:
                tree = tree if text == tree.text(lock) else tree.overlay({lock: text})
        return replace(harvest, tree=tree, left_out=left_out)

    def _updated(self, inputs: Tree, lock: str) -> str:
        if (key := (lock, inputs.digest())) not in self._known:
            python = self._environments.interpreter(read_declared(inputs).python)
            text = self._known[key] = update_lock(self._open, inputs, lock, python)
            self._known[lock, inputs.overlay({lock: text}).digest()] = text
        return self._known[key]

    def _open(self) -> Sandbox:
        environments = self._environments
        return environments.backend.open(Options(environments.layers.foundation, network=True))
