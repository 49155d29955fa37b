"""Where a run stands, worked out from its events alone. A live run and a resumed one share it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from proofmill.evaluators.verdict import Finding, Verdict
from proofmill.harness.record import events
from proofmill.harness.record.remarks import ReviewClaim, accepted_claims
from proofmill.harness.record.result import PlanRevision, Result, TaskResult, Usage


@dataclass(frozen=True)
class Attempt:
    made: events.Attempted
    verdict: Verdict
    terms: int = 0
    """`History.terms` when it was judged."""
    whole: bool = True


def best_attempt(attempts: Sequence[Attempt]) -> Attempt:
    """Of those judged on the latest terms: the fewest failing checks, then the latest."""
    return min(
        reversed(attempts), key=lambda a: (-a.terms, a.verdict.needs_work, a.verdict.failing)
    )


class RunState:
    def __init__(self, past: Iterable[events.Event] = ()) -> None:
        self.started: events.Started | None = None
        self.locked: events.PlanLocked | None = None
        self.result: Result | None = None
        self.spent = Usage()
        self.spent_by_role: dict[str, Usage] = {}
        self.terms = 0
        """Goes up with each revision and each blocked item, which outdate earlier verdicts."""
        self.revisions: list[PlanRevision] = []
        self.answers: dict[str, str] = {}
        self.hints: list[str] = []
        self.reviews: list[events.Reviewed] = []
        self.disputes: dict[str, events.Disputed] = {}
        self.rulings: dict[str, ReviewClaim] = {}
        """For each doubted item that has not been revised since."""
        self.opinions: dict[str, dict[str | None, ReviewClaim]] = {}
        """For each `review` item, what the reviewer made of each tree."""
        self.blocked: dict[str, Finding] = {}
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

    def is_outdated(self, attempt: Attempt) -> bool:
        return attempt.terms < self.terms or not attempt.whole

    def same_as(self, tree: str) -> Attempt | None:
        """An attempt at the task in hand whose verdict holds for this tree."""
        current = (a for a in self.attempts[self._task] if not self.is_outdated(a))
        return next((attempt for attempt in current if attempt.made.tree == tree), None)

    def task_result(self, key: str) -> TaskResult:
        if not (attempts := self.attempts.get(key)):
            return TaskResult(key=key)
        status = best_attempt(attempts).verdict.outcome
        return TaskResult.model_validate(
            {"key": key, "status": status, "iterations": len(attempts)}
        )

    def _started(self, event: events.Started) -> None:
        self.started, self.result = event, None

    def _plan_locked(self, event: events.PlanLocked) -> None:
        self.locked = event
        if event.change:
            self.terms += 1
            self.revisions.append(event.change)
            for item in event.change.replaces:
                self.disputes.pop(item, None)
                self.rulings.pop(item, None)
                self.opinions.pop(item, None)

    def _revision_accepted(self, event: events.RevisionAccepted) -> None:
        self.revisions = [
            made.model_copy(update={"accepted": True}) if made.revision == event.revision else made
            for made in self.revisions
        ]

    def _answered(self, event: events.Answered) -> None:
        self.answers[event.question] = event.answer

    def _hinted(self, event: events.Hinted) -> None:
        self.hints.append(event.text)

    def _disputed(self, event: events.Disputed) -> None:
        self.disputes[event.item] = event

    def _reviewed(self, event: events.Reviewed) -> None:
        self.reviews.append(event)
        for remark in accepted_claims(event.remarks):
            if event.purpose == "doubt":
                self.rulings[remark.subject] = remark
            elif event.purpose == "items" or remark.claim == "failed":
                self.opinions.setdefault(remark.subject, {})[event.tree] = remark

    def _blocked(self, event: events.Blocked) -> None:
        self.terms += 1
        self.blocked[event.finding.check] = event.finding

    def _replied(self, event: events.Replied) -> None:
        self.spent = event.total
        so_far = self.spent_by_role.get(event.role, Usage())
        self.spent_by_role[event.role] = Usage.of(so_far.as_usage() + event.usage.as_usage())

    def _iteration_started(self, event: events.IterationStarted) -> None:
        self._task = event.task
        self.attempts.setdefault(event.task, [])

    def _attempted(self, event: events.Attempted) -> None:
        self.last_commit, self.in_hand = event.commit, event
        self.unjudged = event if event.finished else None

    def _judged(self, event: events.Evaluated) -> None:
        if not event.verdict.error:
            self._count(event.verdict, event.whole)

    def _repeated(self, event: events.Repeated) -> None:
        if earlier := self.same_as(event.tree):
            self._count(earlier.verdict)

    def _count(self, verdict: Verdict, whole: bool = True) -> None:
        if self.unjudged:
            attempts = self.attempts[self._task]
            if self.unjudged.again:
                attempts.pop()
            attempts.append(Attempt(self.unjudged, verdict, self.terms, whole))
            self.unjudged = None

    def _task_ended(self, event: events.TaskEnded) -> None:
        self.endings.append(event)
        kept = best_attempt(self.attempts[event.task.key])
        self.kept = kept.verdict
        if not (kept.verdict.needs_work or self.is_outdated(kept)):
            self.finished[event.task.key], self.in_hand = event.commit, None

    def _ended(self, event: events.Ended) -> None:
        self.result = event.result
