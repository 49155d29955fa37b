"""What every command that judges code opens first, and closes whatever happens."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import count

from proofmill.evaluators.context import ArtifactSink
from proofmill.evaluators.plan_validation import validate_plan_on_base
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.harness.record.budget import Budget, open_budget
from proofmill.harness.record.events import PlanLocked, Started
from proofmill.harness.record.result import PlanRevision
from proofmill.harness.record.store import ArtifactDir, RunRecord
from proofmill.sandbox.backends.registry import open_backend
from proofmill.sandbox.exec.protocol import Backend
from proofmill.sandbox.git.repository import Repository
from proofmill.tasks.plan.io import dump_plan
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.settings.model import Settings


@dataclass
class RunContext:
    repository: Repository
    base: str | None
    backend: Backend
    record: RunRecord
    budget: Budget
    plan: Plan | None = None
    _runtime: EvaluationRuntime | None = None
    _numbers: Iterator[int] = field(default_factory=lambda: count(1))

    def runtime(self, settings: Settings) -> EvaluationRuntime:
        if self._runtime and self._runtime.settings != settings:
            self._runtime.close()
            self._runtime = None
        if self._runtime is None:
            tagged = self.repository.tagged_version(self.base)
            self._runtime = EvaluationRuntime(self.backend, settings, tagged, self.record.say)
        return self._runtime

    def aside(self, purpose: str) -> ArtifactSink:
        """For an evaluation that is no verdict on an attempt."""
        return ArtifactDir(self.record, f"evidence/{purpose}-{next(self._numbers)}", quiet=True)

    def try_plan(self, plan: Plan, settings: Settings, valid: Plan | None = None) -> list[str]:
        """What is the same as in a plan that was found `valid` is not tried again."""
        self.record.say("Trying the plan's items on the base.")
        shared = {"app", "settings", "files", "hidden_files", "flows"}
        is_alike = valid and valid.model_dump(include=shared) == plan.model_dump(include=shared)
        known = {item.model_dump_json() for item in valid.items} if valid and is_alike else set()
        runtime, aside = self.runtime(settings), self.aside("trial")
        return validate_plan_on_base(
            runtime, self.repository, self.base, plan, aside, lambda i: i.model_dump_json() in known
        )

    def lock(
        self, plan: Plan, *, approved: bool = True, change: PlanRevision | None = None
    ) -> None:
        revision = change.revision if change else 1
        self.record.emit(
            PlanLocked(
                revision=revision,
                digest=plan.digest,
                file=self.record.keep(f"plan-{revision}.yaml", dump_plan(plan)),
                title=plan.title,
                checklists={task.key: [i.key for i in task.checklist] for task in plan.tasks},
                approved=approved,
                change=change,
            )
        )
        self.plan = plan


@contextmanager
def open_context(
    command: str,
    record: RunRecord,
    repository: Repository,
    base: str | None,
    settings: Settings,
    *,
    replayed: bool = False,
) -> Iterator[RunContext]:
    with closing(open_backend(settings.sandbox, record.announce)) as backend:
        record.emit(
            Started(
                run=record.name,
                command=command,
                proofmill=version("proofmill"),
                base=base,
                sandbox=backend.name,
                replayed=replayed,
                resumed=record.history.started is not None,
            )
        )
        if settings.sandbox is None and backend.name != "docker":
            record.say(f"No Docker engine is within reach, so {backend.name} is the sandbox.")
        with open_budget(record, settings) as budget:
            yield RunContext(repository, base, backend, record, budget)
