"""Keeps a run to its start's dependencies. A public task's answer is one `pip install` away."""

from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.sandbox.env.environments import Environment, Environments
from proofmill.sandbox.git.tree import Tree


class _Frozen(Environments):
    def __init__(self, environments: Environments, start: Tree) -> None:
        vars(self).update(vars(environments))
        self._start = start

    def provide(self, tree: Tree) -> Environment:
        return super().provide(self._start)


def freeze(runtime: EvaluationRuntime, start: Tree) -> None:
    """For the judge too, since a test could print a package's files into the critique."""
    runtime.environments = _Frozen(runtime.environments, start)
