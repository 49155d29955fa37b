"""What every command that judges code opens first, and closes whatever happens."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import count
from typing import Any

from proofmill.evaluators.lab import Lab
from proofmill.evaluators.ledger import Witness
from proofmill.evaluators.trial import try_on_base
from proofmill.evaluators.verdict import Verdict
from proofmill.harness.budget import Budget
from proofmill.harness.record.events import Emit, Ended, PlanLocked, Said, Started
from proofmill.harness.record.result import Result
from proofmill.harness.record.store import Record, Stage
from proofmill.sandbox.backends.table import open_backend
from proofmill.sandbox.protocol import Backend
from proofmill.sandbox.repository import Repository
from proofmill.tasks.plan import Plan
from proofmill.tasks.plan_file import dump_plan
from proofmill.tasks.settings import Settings


@dataclass
class Session:
    repository: Repository
    base: str | None
    backend: Backend
    record: Record
    replayed: bool
    budget: Budget = field(default_factory=Budget)
    plan: Plan | None = None
    _lab: Lab | None = None
    _numbers: Iterator[int] = field(default_factory=lambda: count(1))

    def lab(self, settings: Settings) -> Lab:
        if self._lab and self._lab.settings != settings:
            self._lab.close()
            self._lab = None
        if self._lab is None:
            tagged = self.repository.tagged_version(self.base)
            self._lab = Lab(self.backend, settings, tagged, self.record.say)
        return self._lab

    def aside(self, purpose: str) -> Witness:
        """For an evaluation that is no verdict on an attempt."""
        return Stage(self.record, f"evidence/{purpose}-{next(self._numbers)}", quiet=True)

    def try_plan(self, plan: Plan, settings: Settings) -> list[str]:
        self.record.say("Trying the plan's items on the base.")
        return try_on_base(
            self.lab(settings), self.repository, self.base, plan, self.aside("trial")
        )

    def lock(self, plan: Plan) -> None:
        self.plan = plan
        self.record.emit(
            PlanLocked(
                revision=1,
                digest=plan.digest,
                file=self.record.keep("plan-1.yaml", dump_plan(plan)),
                title=plan.title,
                checklists={task.key: [i.key for i in task.checklist] for task in plan.tasks},
            )
        )

    def conclude(self, verdict: Verdict, **fields: Any) -> Result:
        result = Result(
            **dict(verdict) | fields,
            run=self.record.name,
            owner=self.plan and self.plan.owner,
            base=self.base,
            sandbox=self.backend.name,
            plan_revision=1 if self.plan else None,
            usage=self.budget.spent,
            record=str(self.record.folder),
            replayed=self.replayed,
        )
        self.record.keep("result.json", result.model_dump_json(indent=2))
        self.record.emit(Ended(result=result))
        return result


@contextmanager
def open_session(
    command: str,
    title: str,
    repository: Repository,
    base: str | None,
    settings: Settings,
    listener: Emit,
    *,
    replayed: bool = False,
) -> Iterator[Session]:
    with closing(open_backend(settings.sandbox, lambda text: listener(Said(text=text)))) as backend:
        record = Record(repository.common_dir, title, listener)
        record.emit(
            Started(
                run=record.name,
                command=command,
                proofmill=version("proofmill"),
                base=base,
                sandbox=backend.name,
                replayed=replayed,
            )
        )
        if settings.sandbox is None and backend.name != "docker":
            record.say(f"No Docker engine is within reach, so {backend.name} is the sandbox.")
        yield Session(repository, base, backend, record, replayed)
