"""The events of a run. The record stores them, and the console and the report are drawn from them.

The `type` values and the field names are a stored format, so they never change.
"""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field

from proofmill.evaluators.formatting import clip
from proofmill.evaluators.verdict import (
    Check,
    Finding,
    FrozenModel,
    ResultOnBase,
    TriedMutant,
    Verdict,
)
from proofmill.harness.record.result import PlanRevision, Result, StopReason, TaskResult, Usage

RoleName = Literal["planner", "generator", "plan_reviewer", "reviewer"]
ReviewPurpose = Literal["plan", "doubt", "items", "last_pass"]
"""What was reviewed: the plan, disputed items, `review` items, or the finished work."""

_QUOTE_LIMIT = 400


class Quote(FrozenModel):
    """A piece of text that a reviewer cited, and where it was found."""

    source: str
    text: str
    line: int | None = None
    """Set only if the source is a file."""

    def __str__(self) -> str:
        text = clip(" ".join(self.text.split()), _QUOTE_LIMIT)
        if self.line:
            return f"{self.source}:{self.line}: {text}"
        return f"{self.source}: {text}"


class ReviewClaim(FrozenModel):
    """One claim of a reviewer, after code has verified its evidence."""

    subject: str
    """The key of an item or a requirement. Empty for something that the plan lacks."""
    claim: str
    reason: str
    quotes: list[Quote] = []
    rejected: str | None = None
    """Why the claim does not count, if it does not."""


def accepted_claims(claims: Iterable[ReviewClaim]) -> list[ReviewClaim]:
    """Return the claims that were not rejected."""
    return [claim for claim in claims if not claim.rejected]


class RecordedCall(BaseModel):
    """A tool call in a model's reply."""

    name: str
    arguments: dict[str, Any]


class BaseEvent(FrozenModel):
    """What every event has."""

    time: datetime = Field(default_factory=lambda: datetime.now(UTC))


class TaskEvent(BaseEvent):
    """An event that can occur while a task is being built."""

    task: str | None = None
    """The key of that task, which the record fills in. None outside the loop."""


class Started(BaseEvent):
    """A command has started. It is emitted again each time that a run is resumed."""

    type: Literal["started"] = "started"
    version: Literal[1] = 1
    run: str
    command: str
    proofmill: str
    base: str | None
    sandbox: str
    replayed: bool = False
    resumed: bool = False
    amends: str | None = None
    """The run whose work this one changes."""
    jobs: int = 1
    """How many tasks may be under way at once."""


class LogMessage(TaskEvent):
    """A line of progress for the user."""

    type: Literal["said"] = "said"
    text: str


class PlanRefused(TaskEvent):
    """A plan or a revision is invalid, and goes back to the planner."""

    type: Literal["plan_refused"] = "plan_refused"
    problems: str


class TriedOnBase(TaskEvent):
    """Items of a plan were run on the base."""

    type: Literal["tried_on_base"] = "tried_on_base"
    results: list[ResultOnBase]


class PlanProposed(BaseEvent):
    """A valid plan is put to the user. `file` is the copy that they may edit."""

    type: Literal["plan_proposed"] = "plan_proposed"
    plan: str
    file: str
    correction: str | None = None
    """What the user said or edited, if that made this plan out of the one before."""


class CorrectionAsked(BaseEvent):
    """The user told the planner what to change in the proposed plan."""

    type: Literal["correction_asked"] = "correction_asked"
    text: str


class AmendmentPlanned(BaseEvent):
    """An amending run has its whole amended `plan`. The plan that it locks next follows from it."""

    type: Literal["amendment_planned"] = "amendment_planned"
    plan: str
    difference: list[str]
    """What it adds, changes and drops, in lines that show no hidden check."""
    built: list[str]
    """The tasks that stay as they were built. Their items are guards."""
    settled: list[str]
    """The requirements that an earlier run has met, and that the amendment leaves alone."""
    retires: list[str]
    """The retired tests that need no confirmation."""
    has_work: bool
    """False if every item holds already, so that only the checks change."""


class PlanLocked(BaseEvent):
    """A plan, or a revision of it, is now the one that the work is evaluated by."""

    type: Literal["plan_locked"] = "plan_locked"
    revision: int
    digest: str
    file: str
    title: str | None
    checklists: dict[str, list[str]]
    approved: bool = True
    """False for a planner's plan that no person has seen."""
    change: PlanRevision | None = None
    """How it differs from its predecessor. None for the first revision."""


class Answered(BaseEvent):
    """The user answered an open question of the spec. An empty answer leaves it to the planner."""

    type: Literal["answered"] = "answered"
    question: str
    answer: str


class Hinted(BaseEvent):
    """The user gave the generator a hint, with `note` or `resume --note`."""

    type: Literal["hinted"] = "hinted"
    text: str
    file: str | None = None
    """The name of the file in which the note waited, if it did."""


class Reviewed(TaskEvent):
    """A review has ended. The event holds all its claims, rejected ones included."""

    type: Literal["reviewed"] = "reviewed"
    purpose: ReviewPurpose
    by: str
    prompt_version: str
    tree: str | None = None
    answered: bool = True
    secret: bool = False
    """True if the reviewer saw hidden checks, so that its words may quote them."""
    remarks: list[ReviewClaim] = []
    findings: list[Finding] = []
    """The faults that code confirmed, or the disputed findings that were ruled on."""


class Blocked(TaskEvent):
    """An item or a project-wide finding was ruled wrong, and only a person can settle it."""

    type: Literal["blocked"] = "blocked"
    finding: Finding


class RevisionAccepted(BaseEvent):
    """The user accepted a revision that weakens the plan."""

    type: Literal["revision_accepted"] = "revision_accepted"
    revision: int


class FindingsAccepted(BaseEvent):
    """With `resume --accept`, the user accepted findings against the work that was kept."""

    type: Literal["findings_accepted"] = "findings_accepted"


class IterationStarted(BaseEvent):
    """Iteration `iteration` of at most `cap` begins, on task `number` of `tasks`."""

    type: Literal["iteration_started"] = "iteration_started"
    task: str
    number: int
    tasks: int
    iteration: int
    cap: int


class Prompted(TaskEvent):
    """A role was sent a message, or the results of its tool calls."""

    type: Literal["prompted"] = "prompted"
    role: RoleName
    system: str | None = None
    """The system prompt. Set only at the start of a conversation."""
    text: str
    results: list[str] = []
    metered: bool = True
    """False for an agent program that can spend what no `Replied` event holds."""


class Replied(TaskEvent):
    """A model replied. `usage` is for this reply, and `total` for the run so far."""

    type: Literal["replied"] = "replied"
    role: RoleName
    model: str
    text: str
    calls: list[RecordedCall]
    usage: Usage
    total: Usage


class AgentEnded(TaskEvent):
    """An agent program has exited. `log` is the path of its output in the record."""

    type: Literal["agent_ended"] = "agent_ended"
    ending: str
    log: str
    metered: bool = False
    """Whether all that it spent went through the proxy, and so is in `Replied` events."""


class Disputed(TaskEvent):
    """An item is claimed to be wrong. The reason is for people, and no reviewer is shown it."""

    type: Literal["disputed"] = "disputed"
    item: str
    reason: str
    by: Literal["generator", "harness"] = "generator"


class ConcernRaised(TaskEvent):
    """A role wants a person to know something that no check shows. No other role is shown it."""

    type: Literal["concern_raised"] = "concern_raised"
    by: Literal["generator", "reviewer"]
    text: str
    tree: str | None = None
    """The work that a reviewer spoke of."""


class Attempted(TaskEvent):
    """The generator's work was committed."""

    type: Literal["attempted"] = "attempted"
    commit: str
    tree: str
    diff: str
    files: int
    left_out: dict[str, str]
    """The files that were not taken from the generator's sandbox, each with the reason."""
    ignored: list[str] = []
    finished: bool = True
    """False for work that was cut off. It is not evaluated; the next attempt starts from it."""
    again: bool = False
    """True for the last attempt, committed again to be re-evaluated. It costs no iteration."""
    start: str | None = None
    """The tree that the task's work is a change to."""
    joins: int = 0
    """How often the task's work has been moved onto the tasks that have landed."""
    joined: list[str] = []
    """If this commit moves it, the tasks whose work that brings in."""
    conflicts: list[str] = []
    """The files in which that left out edits of the task. Its generator has to make them again."""
    conflict_diff: str = ""


class Repeated(TaskEvent):
    """The attempt has the same tree as one that was already evaluated for this task."""

    type: Literal["repeated"] = "repeated"
    tree: str


class Advanced(TaskEvent):
    """A run of tests is under way. This event is shown, and never stored."""

    type: Literal["advanced"] = "advanced"
    name: str
    done: int
    total: int


class Failing(TaskEvent):
    """A test has just failed, which may yet be excused. This event is shown, and never stored."""

    type: Literal["failing"] = "failing"
    test: str
    message: str


class Rerunning(TaskEvent):
    """Some tests run again, to rule out chance. This event is shown, and never stored."""

    type: Literal["rerunning"] = "rerunning"
    name: str
    tests: int
    attempt: int
    most: int


class Checked(TaskEvent):
    """One check of an evaluation has finished."""

    type: Literal["checked"] = "checked"
    check: Check


class Evaluated(TaskEvent):
    """An evaluation has finished."""

    type: Literal["judged"] = "judged"
    tree: str
    plan_revision: int | None
    verdict: Verdict
    whole: bool = True
    """False if the budget ran out before the reviewer could rule on every `review` item."""


class MutantsTried(BaseEvent):
    """Mutants of the work in `tree` were tried against the project's tests and these `items`."""

    type: Literal["mutants_tried"] = "mutants_tried"
    tree: str
    items: list[str]
    mutants: list[TriedMutant]


class Critiqued(TaskEvent):
    """A critique was written for the next attempt."""

    type: Literal["critiqued"] = "critiqued"
    text: str


class TaskEnded(BaseEvent):
    """Work on a task has stopped, and its best attempt is now `commit`."""

    type: Literal["task_ended"] = "task_ended"
    task: TaskResult
    commit: str | None


class TaskSetAside(BaseEvent):
    """A task has stopped without passing, and those that do not need it go on."""

    type: Literal["task_set_aside"] = "task_set_aside"
    task: str
    stop: StopReason


class Regressed(BaseEvent):
    """A task that has landed broke these items. It is open again, as are those after it."""

    type: Literal["regressed"] = "regressed"
    task: str
    items: list[str]


class ChecksAmended(BaseEvent):
    """This run amends another, and its items replace the standing checks which that one left."""

    type: Literal["checks_amended"] = "checks_amended"
    name: str
    """The other run's `RunState.checks_name`."""
    items: list[str]
    """The keys of the other run's items. They no longer judge, unless this run's plan has them."""


class ChecksKept(BaseEvent):
    """The run has passed, and `commit` is its last task's commit with the standing checks added."""

    type: Literal["checks_kept"] = "checks_kept"
    name: str | None
    """The name of the run's own file. None if it only took retired items out of other files."""
    commit: str


class Ended(BaseEvent):
    """The command has ended."""

    type: Literal["ended"] = "ended"
    result: Result


Event = (
    Started
    | LogMessage
    | PlanRefused
    | TriedOnBase
    | PlanProposed
    | CorrectionAsked
    | AmendmentPlanned
    | PlanLocked
    | Answered
    | Hinted
    | Reviewed
    | Blocked
    | RevisionAccepted
    | FindingsAccepted
    | IterationStarted
    | Prompted
    | Replied
    | AgentEnded
    | Disputed
    | ConcernRaised
    | Attempted
    | Repeated
    | Advanced
    | Failing
    | Rerunning
    | Checked
    | Evaluated
    | MutantsTried
    | Critiqued
    | TaskEnded
    | TaskSetAside
    | Regressed
    | ChecksAmended
    | ChecksKept
    | Ended
)
Emit = Callable[[Event], None]

_CLASS_BY_TYPE = {cls.model_fields["type"].default: cls for cls in get_args(Event)}


def parse_event(fields: dict[str, Any]) -> Event:
    """Return the event that a stored JSON object describes."""
    event: Event = _CLASS_BY_TYPE[fields["type"]].model_validate(fields)
    return event
