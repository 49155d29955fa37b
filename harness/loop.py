"""Generate, judge, critique, and again, task by task. It prints nothing and emits events."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from proofmill.evaluators.critique import critique
from proofmill.evaluators.verdict import Verdict
from proofmill.harness.budget import Budget
from proofmill.harness.record.events import Critiqued, Emit, IterationStarted, TaskEnded
from proofmill.harness.record.result import Stop, TaskResult
from proofmill.harness.roles.brief import Brief, Generator
from proofmill.sandbox.harvest import Harvest
from proofmill.sandbox.protocol import SandboxError
from proofmill.tasks.plan import Task


@dataclass(frozen=True)
class Attempt:
    tree: str
    verdict: Verdict


class Work(Protocol):
    """The branch in the making."""

    def brief(self, due: Sequence[Task], iteration: int, critique: str | None) -> Brief: ...

    def commit(self, brief: Brief, harvest: Harvest) -> str:
        """Commit an attempt, and return the id of its tree."""

    def judge(self, brief: Brief, tree: str, harvest: Harvest) -> Verdict: ...

    def keep(self, task: Task, attempt: Attempt) -> str:
        """Make the attempt the task's one commit on the branch."""


@dataclass
class Loop:
    generator: Generator
    work: Work
    budget: Budget
    max_iterations: int
    emit: Emit
    results: dict[str, TaskResult] = field(default_factory=dict)
    kept: Attempt | None = None

    def run(self, tasks: Sequence[Task]) -> Stop:
        for number, task in enumerate(tasks, 1):
            attempts: list[Attempt] = []
            try:
                stop = self._iterate(tasks[:number], attempts)
            finally:
                self._keep_best(task, attempts)
            if stop != "done":
                return stop
        return "done"

    def _iterate(self, due: Sequence[Task], attempts: list[Attempt]) -> Stop:
        feedback = None
        for iteration in range(1, self.max_iterations + 1):
            self.budget.check()
            self.emit(
                IterationStarted(task=due[-1].key, iteration=iteration, cap=self.max_iterations)
            )
            brief = self.work.brief(due, iteration, feedback)
            harvest = self.generator.attempt(brief)
            tree = self.work.commit(brief, harvest)
            if repeated := next((a for a in attempts if a.tree == tree), None):
                attempts.append(repeated)
                self.budget.check()
                return "cycle" if iteration < self.max_iterations else "iteration_cap"
            verdict = self.work.judge(brief, tree, harvest)
            if verdict.error:
                raise SandboxError(verdict.error)
            earlier = attempts[-1].verdict if attempts else None
            attempts.append(Attempt(tree, verdict))
            if not verdict.needs_work:
                return "done"
            feedback = critique(verdict, earlier, harvest.left_out)
            self.emit(Critiqued(text=feedback))
        return "iteration_cap"

    def _keep_best(self, task: Task, attempts: list[Attempt]) -> None:
        if not attempts:
            return
        self.kept = min(reversed(attempts), key=lambda a: (a.verdict.needs_work, a.verdict.failing))
        fields = {"key": task.key, "status": self.kept.verdict.outcome, "iterations": len(attempts)}
        self.results[task.key] = TaskResult.model_validate(fields)
        self.emit(TaskEnded(task=self.results[task.key], commit=self.work.keep(task, self.kept)))
