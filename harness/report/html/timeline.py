"""Sorts a run's events into iterations, and its time and cost into roles."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from proofmill.evaluators.verdict import Check, Verdict
from proofmill.harness.models.protocol import TokenUsage
from proofmill.harness.record import events
from proofmill.harness.record.state import Attempt, best_attempt

Message = events.Prompted | events.Replied
LOOPS = ("run", "plan", "fix")
"""Any other command judges one tree, once."""
ROLES = ("planner", "plan_reviewer", "generator", "evaluator", "reviewer", "set-up")


@dataclass
class Effort:
    seconds: float = 0
    replies: int = 0
    usage: TokenUsage = field(default_factory=TokenUsage)
    models: list[str] = field(default_factory=list)

    def add(self, reply: events.Replied) -> None:
        self.replies += 1
        self.usage += reply.usage.as_usage()
        if reply.model not in self.models:
            self.models.append(reply.model)


@dataclass
class Iteration:
    number: int
    """Within the run; `attempt` counts within the task."""
    task: str
    attempt: int
    messages: list[Message] = field(default_factory=list)
    agent_runs: list[events.AgentEnded] = field(default_factory=list)
    made: list[events.Attempted] = field(default_factory=list)
    """More than one where work was cut off and resumed."""
    checks: dict[str, Check] = field(default_factory=dict)
    verdict: Verdict | None = None
    repeats: int | None = None
    critique: str | None = None
    kept: bool = False
    terms: int = 0
    """As in `History`."""
    effort: Effort = field(default_factory=Effort)


@dataclass(frozen=True)
class Hearing:
    said: events.Reviewed
    messages: list[Message]


class Timeline:
    """The time between two events goes to the role that was at work after the first."""

    def __init__(self, past: Iterable[events.Event]) -> None:
        self.iterations: list[Iteration] = []
        self.planning: list[Message] = []
        self.hearings: list[Hearing] = []
        self.efforts: dict[str, Effort] = defaultdict(Effort)
        self._role = "set-up"
        self._current: Iteration | None = None
        self._heard: list[Message] = []
        self._terms = 0
        self._clock: datetime | None = None
        for event in past:
            self._pass_time(event)
            if apply := getattr(self, f"_{event.type}", None):
                apply(event)

    @property
    def seconds(self) -> float:
        return sum(effort.seconds for effort in self.efforts.values())

    def _pass_time(self, event: events.Event) -> None:
        """The pause before a resumed run is nobody's."""
        if self._clock and not isinstance(event, events.Started):
            seconds = max(0, (event.time - self._clock).total_seconds())
            self.efforts[self._role].seconds += seconds
            if self._current and self._role in ("generator", "evaluator"):
                self._current.effort.seconds += seconds
        self._clock = event.time

    def _started(self, event: events.Started) -> None:
        self._role, self._current, self._heard = "set-up", None, []
        if event.command not in LOOPS:
            self._role, self._current = "evaluator", Iteration(1, "", 1)
            self.iterations = [self._current]

    def _plan_locked(self, event: events.PlanLocked) -> None:
        self._terms += event.change is not None
        self._role = "evaluator" if self._current and not self._current.task else "set-up"

    def _blocked(self, event: events.Blocked) -> None:
        self._terms += 1

    def _reviewed(self, event: events.Reviewed) -> None:
        self.hearings.append(Hearing(event, self._heard))
        self._heard = []

    def _iteration_started(self, event: events.IterationStarted) -> None:
        last = self.iterations[-1] if self.iterations else None
        if not last or (last.task, last.attempt) != (event.task, event.iteration):
            last = Iteration(len(self.iterations) + 1, event.task, event.iteration)
            self.iterations.append(last)
        self._current = last
        self._role = "evaluator" if last.made and last.made[-1].finished else "generator"

    def _prompted(self, event: Message) -> None:
        if event.role == "planner":
            self._role = "planner"
            self.planning.append(event)
        elif event.role != "generator":
            self._role = event.role
            self._heard.append(event)
        elif self._current:
            self._current.messages.append(event)

    def _replied(self, event: events.Replied) -> None:
        self._prompted(event)
        self.efforts[event.role].add(event)
        if self._current and event.role == "generator":
            self._current.effort.add(event)

    def _agent_ended(self, event: events.AgentEnded) -> None:
        if self._current:
            self._current.agent_runs.append(event)

    def _attempted(self, event: events.Attempted) -> None:
        self._role = "evaluator"
        if event.again and self.iterations:  # After `resume`, no iteration has been started.
            self._current = self.iterations[-1]
        if self._current:
            self._current.made.append(event)

    def _checked(self, event: events.Checked) -> None:
        self._role = "evaluator"
        if self._current:
            self._current.checks[event.check.key] = event.check

    def _judged(self, event: events.Evaluated) -> None:
        self._settle(event.verdict)

    def _repeated(self, event: events.Repeated) -> None:
        for earlier in (it for it in self._attempts()[:-1] if it.terms == self._terms):
            if self._current and earlier.verdict and earlier.made[-1].tree == event.tree:
                self._current.repeats = earlier.number
                self._settle(earlier.verdict)
                return

    def _settle(self, verdict: Verdict) -> None:
        self._role = "set-up"
        if self._current:
            self._current.verdict, self._current.terms = verdict, self._terms
            self._current.checks |= {check.key: check for check in verdict.checks}

    def _critiqued(self, event: events.Critiqued) -> None:
        """It comes as the next iteration begins, and is about the last one that was judged."""
        if judged := self._judged_attempts():
            judged[-1][0].critique = event.text

    def _task_ended(self, event: events.TaskEnded) -> None:
        judged = [
            Attempt(it.made[-1], verdict, it.terms) for it, verdict in self._judged_attempts()
        ]
        kept = best_attempt(judged) if judged else None
        for iteration in self._attempts():
            iteration.kept = kept is not None and kept.made in iteration.made

    def _attempts(self) -> list[Iteration]:
        """Those of the task in hand."""
        return [it for it in self.iterations if it.task == self.iterations[-1].task]

    def _judged_attempts(self) -> list[tuple[Iteration, Verdict]]:
        made = [it for it in self._attempts() if it.made]
        return [(it, it.verdict) for it in made if it.verdict and not it.verdict.error]
