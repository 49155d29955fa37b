"""Where a run stands, worked out from its events alone. A live run and a resumed one share it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from proofmill.evaluators.verdict import Verdict
from proofmill.harness.record import events
from proofmill.harness.record.result import Result, Spending, TaskResult


@dataclass(frozen=True)
class Attempt:
    made: events.Attempted
    verdict: Verdict


def best(attempts: Sequence[Attempt]) -> Attempt:
    """The fewest failing checks, then the latest."""
    return min(reversed(attempts), key=lambda a: (a.verdict.needs_work, a.verdict.failing))


class History:
    def __init__(self, past: Iterable[events.Event] = ()) -> None:
        self.started: events.Started | None = None
        self.locked: events.PlanLocked | None = None
        self.result: Result | None = None
        self.spent = Spending()
        self.attempts: dict[str, list[Attempt]] = {}
        """For each task that was begun, those that cost an iteration."""
        self.last_commit: str | None = None
        self.in_hand: events.Attempted | None = None
        """The latest attempt at the task that is not finished yet."""
        self.unjudged: events.Attempted | None = None
        self.finished: dict[str, str | None] = {}
        """The tasks that need no more work, each with its commit."""
        self.endings: list[events.TaskEnded] = []
        self.kept: Verdict | None = None
        """The verdict on the commit at the branch's tip."""
        self._task = ""
        for event in past:
            self.add(event)

    def add(self, event: events.Event) -> None:
        if apply := getattr(self, f"_{event.type}", None):
            apply(event)

    @property
    def tip(self) -> str | None:
        return self.endings[-1].commit if self.endings else None

    def task_result(self, key: str) -> TaskResult:
        if not (attempts := self.attempts.get(key)):
            return TaskResult(key=key)
        status = best(attempts).verdict.outcome
        return TaskResult.model_validate(
            {"key": key, "status": status, "iterations": len(attempts)}
        )

    def _started(self, event: events.Started) -> None:
        self.started, self.result = event, None

    def _plan_locked(self, event: events.PlanLocked) -> None:
        self.locked = event

    def _replied(self, event: events.Replied) -> None:
        self.spent = event.total

    def _iteration_started(self, event: events.IterationStarted) -> None:
        self._task = event.task
        self.attempts.setdefault(event.task, [])

    def _attempted(self, event: events.Attempted) -> None:
        self.last_commit, self.in_hand = event.commit, event
        self.unjudged = event if event.finished else None

    def _judged(self, event: events.Judged) -> None:
        if not event.verdict.error:
            self._count(event.verdict)

    def _repeated(self, event: events.Repeated) -> None:
        self._count(next(a.verdict for a in self.attempts[self._task] if a.made.tree == event.tree))

    def _count(self, verdict: Verdict) -> None:
        if self.unjudged:
            self.attempts[self._task].append(Attempt(self.unjudged, verdict))
            self.unjudged = None

    def _task_ended(self, event: events.TaskEnded) -> None:
        self.endings.append(event)
        self.kept = best(self.attempts[event.task.key]).verdict
        if not self.kept.needs_work:
            self.finished[event.task.key], self.in_hand = event.commit, None

    def _ended(self, event: events.Ended) -> None:
        self.result = event.result
