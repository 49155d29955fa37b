"""Sort a run's events into iterations, and its time and cost into roles."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from proofmill.evaluators.verdict import Check, Verdict
from proofmill.harness.models.protocol import TokenUsage
from proofmill.harness.record import events
from proofmill.harness.record.state_from_events import Attempt, best_attempt

MessageEvent = events.Prompted | events.Replied
LOOP_COMMANDS = ("run", "plan", "fix")
"""Any other command evaluates one tree, once."""
ROLES = ("planner", "plan_reviewer", "generator", "evaluator", "reviewer", "set-up")


@dataclass
class Cost:
    """The time and the model requests that a role or an iteration used."""

    seconds: float = 0
    replies: int = 0
    usage: TokenUsage = field(default_factory=TokenUsage)
    models: list[str] = field(default_factory=list)
    is_metered: bool = True
    """False if an agent program could spend outside the proxy."""

    def add_reply(self, reply: events.Replied) -> None:
        self.replies += 1
        self.usage += reply.usage.as_usage()
        if reply.model not in self.models:
            self.models.append(reply.model)


@dataclass
class Iteration:
    """One turn of the loop. `check` and `pr` have a single one, with an empty task."""

    number: int
    """Counted over the whole run."""
    task: str
    number_in_task: int
    messages: list[MessageEvent] = field(default_factory=list)
    agent_runs: list[events.AgentEnded] = field(default_factory=list)
    attempts: list[events.Attempted] = field(default_factory=list)
    """More than one if the work was cut off and resumed, or evaluated again."""
    checks: dict[str, Check] = field(default_factory=dict)
    verdict: Verdict | None = None
    plan_epoch: int = 0
    """The plan epoch when it was evaluated. Each revision and each blocked item starts one."""
    repeats: int | None = None
    """The number of an earlier iteration that produced the same tree."""
    critique: str | None = None
    is_kept: bool = False
    cost: Cost = field(default_factory=Cost)

    @property
    def joined(self) -> list[str]:
        """The tasks whose work was brought in after the generator's attempt."""
        return list(dict.fromkeys(key for attempt in self.attempts for key in attempt.joined))

    def status_of(self, check_key: str) -> str | None:
        """Return the status of a check, or None if this iteration has none for it."""
        if check_key in self.checks:
            return self.checks[check_key].status
        return None

    def as_attempt(self) -> Attempt | None:
        """Return its last attempt with the verdict, or None if no evaluation of it completed."""
        if not self.attempts or self.verdict is None or self.verdict.error:
            return None
        return Attempt(self.attempts[-1], self.verdict, self.plan_epoch)


@dataclass(frozen=True)
class RecordedReview:
    """A review's claims, with the conversation that led to them."""

    event: events.Reviewed
    messages: list[MessageEvent]


class Timeline:
    """A run's iterations, planning and reviews, and the cost of each role.

    The time between two events goes to the role that was at work after the first. Where tasks are
    built side by side, that is the generator as long as any is at work, and each iteration counts
    its own time up to its verdict.
    """

    def __init__(self, past: Iterable[events.Event]) -> None:
        self.iterations: list[Iteration] = []
        self.planning: list[MessageEvent] = []
        self.reviews: list[RecordedReview] = []
        self.cost_by_role: dict[str, Cost] = defaultdict(Cost)
        self._role = "set-up"
        self._current: Iteration | None = None
        self._is_side_by_side = False
        self._generating: set[str | None] = set()
        self._without_verdict: dict[str, Iteration] = {}
        self._review_messages: list[MessageEvent] = []
        self._plan_epoch = 0
        self._last_time: datetime | None = None
        for event in past:
            if isinstance(event, events.MutantsTried):  # No event marks the start of the trials.
                self._role = "evaluator"
                self._current = None
            self._charge_time(event)
            self._add_run_event(event)
            self._add_iteration_event(event)

    @property
    def seconds(self) -> float:
        return sum(cost.seconds for cost in self.cost_by_role.values())

    def _charge_time(self, event: events.Event) -> None:
        """Charge the time since the last event. The pause before a resumed run is nobody's."""
        if self._last_time and not isinstance(event, events.Started):
            seconds = max(0, (event.time - self._last_time).total_seconds())
            role = self._role
            if self._is_side_by_side:
                for iteration in self._without_verdict.values():
                    iteration.cost.seconds += seconds
                if self._generating:
                    role = "generator"
            elif self._current and role in ("generator", "evaluator"):
                self._current.cost.seconds += seconds
            self.cost_by_role[role].seconds += seconds
        self._last_time = event.time

    def _add_run_event(self, event: events.Event) -> None:
        match event:
            case events.Started():
                self._start_run(event)
            case events.PlanLocked():
                self._lock_plan(event)
            case events.PlanProposed():
                self._role = "planner"
            case events.Blocked() | events.Regressed():
                self._plan_epoch += 1
            case events.Prompted() | events.Replied():
                self._add_message(event)
            case events.Reviewed():
                self.reviews.append(RecordedReview(event, self._review_messages))
                self._review_messages = []

    def _add_iteration_event(self, event: events.Event) -> None:
        match event:
            case events.IterationStarted():
                self._start_iteration(event)
            case events.AgentEnded():
                self._add_agent_run(event)
            case events.Attempted():
                self._add_attempt(event)
            case events.Checked():
                self._add_check(event)
            case events.Evaluated():
                self._set_verdict(self._iteration_of(event.task), event.verdict)
            case events.Repeated():
                self._repeat_verdict(event)
            case events.Critiqued():
                self._add_critique(event)
            case events.TaskEnded():
                self._mark_kept(event.task.key)

    def _start_run(self, event: events.Started) -> None:
        self._review_messages = []
        self._is_side_by_side = event.jobs > 1
        self._generating.clear()
        self._without_verdict.clear()
        if event.command in LOOP_COMMANDS:
            self._role = "set-up"
            self._current = None
        else:
            self._role = "evaluator"
            self._current = Iteration(number=1, task="", number_in_task=1)
            self.iterations = [self._current]

    def _lock_plan(self, event: events.PlanLocked) -> None:
        if event.change is not None:
            self._plan_epoch += 1
        if self._current and not self._current.task:
            self._role = "evaluator"
        else:
            self._role = "set-up"

    def _add_message(self, event: MessageEvent) -> None:
        iteration = None
        if event.role == "generator":
            iteration = self._iteration_of(event.task)
            if iteration:
                iteration.messages.append(event)
        elif event.role == "planner":
            self._role = event.role
            self.planning.append(event)
        else:
            self._role = event.role
            self._review_messages.append(event)

        if isinstance(event, events.Replied):
            self.cost_by_role[event.role].add_reply(event)
            if iteration:
                iteration.cost.add_reply(event)
        elif not event.metered:
            self.cost_by_role[event.role].is_metered = False

    def _start_iteration(self, event: events.IterationStarted) -> None:
        """Start a new iteration, or go on with one that `resume` starts again."""
        iteration = self._iteration_of(event.task)
        if iteration is None or iteration.number_in_task != event.iteration:
            iteration = Iteration(len(self.iterations) + 1, event.task, event.iteration)
            self.iterations.append(iteration)
        self._current = iteration
        self._without_verdict[event.task] = iteration
        if iteration.attempts and iteration.attempts[-1].finished:
            self._role = "evaluator"
        else:
            self._role = "generator"
            self._generating.add(event.task)

    def _add_agent_run(self, event: events.AgentEnded) -> None:
        iteration = self._iteration_of(event.task)
        if iteration:
            iteration.agent_runs.append(event)
        if not event.metered:  # In older records, only this event says so.
            self.cost_by_role["generator"].is_metered = False

    def _add_attempt(self, event: events.Attempted) -> None:
        self._role = "evaluator"
        self._current = self._iteration_of(event.task)
        self._generating.discard(event.task)
        if self._current:
            self._current.attempts.append(event)
            self._without_verdict[self._current.task] = self._current

    def _add_check(self, event: events.Checked) -> None:
        self._role = "evaluator"
        iteration = self._iteration_of(event.task)
        if iteration:
            iteration.checks[event.check.key] = event.check

    def _set_verdict(self, iteration: Iteration | None, verdict: Verdict) -> None:
        self._role = "set-up"
        if iteration is None:
            return
        self._without_verdict.pop(iteration.task, None)
        if iteration.verdict:  # It is evaluated again, and not every check need be repeated.
            iteration.checks.clear()
        iteration.verdict = verdict
        iteration.plan_epoch = self._plan_epoch
        for check in verdict.checks:
            iteration.checks[check.key] = check

    def _repeat_verdict(self, event: events.Repeated) -> None:
        """Give an iteration the verdict of the earlier one that produced the same tree."""
        iteration = self._iteration_of(event.task)
        if iteration is None:
            return
        for earlier in self._iterations_of(iteration.task)[:-1]:
            if earlier.verdict is None or earlier.plan_epoch != self._plan_epoch:
                continue
            if earlier.attempts[-1].tree == event.tree:
                iteration.repeats = earlier.number
                self._set_verdict(iteration, earlier.verdict)
                return

    def _add_critique(self, event: events.Critiqued) -> None:
        """Attach a critique, which comes as the next iteration begins, to the last evaluated."""
        for iteration in reversed(self._iterations_of(event.task)):
            if iteration.as_attempt():
                iteration.critique = event.text
                return

    def _mark_kept(self, task: str) -> None:
        iterations = self._iterations_of(task)
        attempts = []
        for iteration in iterations:
            iteration.is_kept = False
            attempt = iteration.as_attempt()
            if attempt:
                attempts.append(attempt)
        if attempts:
            best = best_attempt(attempts)
            for iteration in iterations:
                iteration.is_kept = best.event in iteration.attempts

    def _iteration_of(self, task: str | None) -> Iteration | None:
        """Return the latest iteration of an event's task."""
        iterations = self._iterations_of(task)
        if not iterations:
            return None
        return iterations[-1]

    def _iterations_of(self, task: str | None) -> list[Iteration]:
        """Return a task's iterations. An event with no task belongs to the latest task."""
        if task is None and self.iterations:
            task = self.iterations[-1].task
        return [iteration for iteration in self.iterations if iteration.task == task]
