"""What the items of one evaluation run in, and what judging one of them yields."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.verdict import Finding, Status
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.env.workspace import Workspace
from proofmill.sandbox.exec.protocol import Sandbox
from proofmill.sandbox.git.tree import Tree
from proofmill.tasks.plan.model import Item, Plan


@dataclass(frozen=True)
class ItemResult:
    summary: str
    findings: Sequence[Finding] = ()
    status: Status | None = None


def failed(item: Item, expected: str, observed: str, **details: str | int | None) -> ItemResult:
    fields = {"check": item.key, "message": item.text, "expected": expected, "observed": observed}
    return ItemResult(observed.partition("\n")[0], [Finding.model_validate(fields | details)])


def probe_beside(runtime: EvaluationRuntime, items: Sequence[Item]) -> Sandbox | None:
    return runtime.probe().sandbox if any(item.http or item.browser for item in items) else None


@dataclass
class ItemContext:
    runtime: EvaluationRuntime
    subject: EvaluationInput
    plan: Plan
    environment: Environment
    ledger: Ledger
    items: Sequence[Item]
    hidden: bool = False
    on_base: bool = False
    """A trial of the plan, in which most items are meant to fail."""
    _workspaces: dict[str, Workspace] = field(default_factory=dict)

    @property
    def extra_files(self) -> dict[str, str]:
        return self.plan.hidden_files if self.hidden else {}

    def workspace(self, tree: Tree) -> Workspace:
        key = tree.digest()
        if key not in self._workspaces:
            network_of = probe_beside(self.runtime, self.items)
            self._workspaces[key] = self.runtime.workspace(self.environment, tree, network_of)
        return self._workspaces[key]

    @cached_property
    def _own(self) -> Workspace:
        return self.workspace(self.subject.tree.overlay(self.extra_files))

    def fresh(self) -> Sandbox:
        return self._own.fresh()

    def service_logs(self) -> dict[str, str]:
        return self._own.service_logs()

    def keep(self, name: str, content: str | bytes) -> str:
        return self.ledger.keep(f"hidden/{name}" if self.hidden else name, content)

    def close(self) -> None:
        for workspace in self._workspaces.values():
            workspace.close()
