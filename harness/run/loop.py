"""Generate, judge, critique, and again, task by task. It prints nothing and emits events."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from proofmill.evaluators.critique import critique
from proofmill.evaluators.verdict import Verdict
from proofmill.harness.record.budget import Budget
from proofmill.harness.record.events import Attempted, Critiqued, Emit, IterationStarted, Repeated
from proofmill.harness.record.result import StopReason
from proofmill.harness.record.state import Attempt, RunState, best_attempt
from proofmill.harness.roles.generator_attempt import AttemptContext, Generator
from proofmill.sandbox.exec.collect_changes import CollectedChanges
from proofmill.sandbox.exec.protocol import SandboxError
from proofmill.tasks.plan.model import Task


class Work(Protocol):
    """The branch in the making. Each step but `brief` is recorded, and so enters the history."""

    def brief(
        self, due: Sequence[Task], iteration: int, critique: str | None
    ) -> AttemptContext: ...

    def commit(self, brief: AttemptContext, harvest: CollectedChanges) -> Attempted: ...

    def judge(self, brief: AttemptContext, made: Attempted) -> Verdict: ...

    def judge_again(self, due: Sequence[Task]) -> Verdict:
        """The task's last attempt, on the terms that hold now."""

    def keep(self, task: Task, attempt: Attempt) -> None:
        """Make the attempt the task's one commit on the branch."""


@dataclass
class Loop:
    """It has no state but the history, so a resumed run takes the same path as a new one."""

    generator: Generator
    work: Work
    history: RunState
    budget: Budget
    max_iterations: int
    emit: Emit
    settle_doubts: Callable[[str], bool] = lambda task: False
    """Has the task's doubted items ruled on. True if that gives the generator news."""

    def run(self, tasks: Sequence[Task]) -> StopReason:
        for number, task in enumerate(tasks, 1):
            if task.key in self.history.finished:
                continue
            if self.history.blocked and task.key not in self.history.attempts:
                break
            try:
                stop = self._iterate(tasks[:number], len(tasks))
            finally:
                if attempts := self.history.attempts.get(task.key):
                    self.work.keep(task, best_attempt(attempts))
            if stop != "done":
                return stop
        return "blocked" if self.history.blocked else "done"

    def _iterate(self, due: Sequence[Task], tasks: int) -> StopReason:
        key, cap = due[-1].key, self.max_iterations
        attempts = self.history.attempts.setdefault(key, [])
        is_stuck = False
        while True:
            has_news = bool(attempts) and self._settle(due, attempts)
            if attempts and not attempts[-1].verdict.needs_work:
                return "done"
            if (iteration := len(attempts) + 1) > cap:
                return "iteration_cap"
            self.budget.check()
            if is_stuck and not has_news:
                return "cycle"
            brief = self.work.brief(due, iteration, self._critique(attempts))
            self.emit(
                IterationStarted(
                    task=key, number=len(due), tasks=tasks, iteration=iteration, cap=cap
                )
            )
            made = self.history.unjudged or self.work.commit(brief, self.generator.attempt(brief))
            if is_stuck := self.history.same_as(made.tree) is not None:
                self.emit(Repeated(tree=made.tree))
            elif error := self.work.judge(brief, made).error:
                raise SandboxError(error)

    def _settle(self, due: Sequence[Task], attempts: Sequence[Attempt]) -> bool:
        """Brings the last attempt's verdict up to date with every ruling."""
        has_news = False
        while True:
            if not self.history.is_outdated(attempts[-1]):
                has_news |= self.settle_doubts(due[-1].key)
            if not self.history.is_outdated(attempts[-1]):
                return has_news
            if not attempts[-1].whole:  # Otherwise even a spent run is owed a verdict that holds.
                self.budget.check()
            if error := self.work.judge_again(due).error:
                raise SandboxError(error)

    def _critique(self, attempts: Sequence[Attempt]) -> str | None:
        if not attempts:
            return None
        last, earlier = attempts[-1], attempts[-2].verdict if len(attempts) > 1 else None
        text = critique(last.verdict, earlier, last.made.left_out, last.made.ignored)
        self.emit(Critiqued(text=text))
        return text
