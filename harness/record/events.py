"""All that happens in a run, one event at a time. Every front is drawn from these."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any, Literal, get_args

from pydantic import BaseModel, Field

from proofmill.evaluators.verdict import Check, Finding, FrozenModel, Verdict
from proofmill.harness.record.remarks import ReviewClaim
from proofmill.harness.record.result import PlanRevision, Result, TaskResult, Usage

RoleName = Literal["planner", "generator", "plan_reviewer", "reviewer"]
ReviewPurpose = Literal["plan", "doubt", "items", "last_pass"]


class _Event(FrozenModel):
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))


class Started(_Event):
    """Comes again each time that the run is resumed."""

    type: Literal["started"] = "started"
    version: Literal[1] = 1
    run: str
    command: str
    proofmill: str
    base: str | None
    sandbox: str
    replayed: bool = False
    resumed: bool = False


class LogMessage(_Event):
    type: Literal["said"] = "said"
    text: str


class PlanRefused(_Event):
    type: Literal["plan_refused"] = "plan_refused"
    problems: str


class PlanLocked(_Event):
    type: Literal["plan_locked"] = "plan_locked"
    revision: int
    digest: str
    file: str
    title: str | None
    checklists: dict[str, list[str]]
    approved: bool = True
    """False for a planner's plan that no person has seen."""
    change: PlanRevision | None = None
    """How it came from its predecessor, from the second revision on."""


class Answered(_Event):
    """The spec's owner settles what it left unknown. An empty answer leaves it to the planner."""

    type: Literal["answered"] = "answered"
    question: str
    answer: str


class Hinted(_Event):
    type: Literal["hinted"] = "hinted"
    text: str


class Reviewed(_Event):
    """What a judging role said in one conversation, with all that was thrown out."""

    type: Literal["reviewed"] = "reviewed"
    purpose: ReviewPurpose
    by: str
    prompt_version: str
    tree: str | None = None
    answered: bool = True
    secret: bool = False
    """The role was shown hidden checks, so its words may quote them."""
    remarks: list[ReviewClaim] = []
    findings: list[Finding] = []
    """What the replay of each fault showed."""


class Blocked(_Event):
    """An item was found wrong, and only the plan's owner can mend it."""

    type: Literal["blocked"] = "blocked"
    finding: Finding


class RevisionAccepted(_Event):
    type: Literal["revision_accepted"] = "revision_accepted"
    revision: int


class IterationStarted(_Event):
    type: Literal["iteration_started"] = "iteration_started"
    task: str
    number: int
    tasks: int
    iteration: int
    cap: int


class Prompted(_Event):
    type: Literal["prompted"] = "prompted"
    role: RoleName
    system: str | None = None
    """Only where a conversation begins."""
    text: str
    results: list[str] = []


class RecordedCall(BaseModel):
    name: str
    arguments: dict[str, Any]


class Replied(_Event):
    type: Literal["replied"] = "replied"
    role: RoleName
    model: str
    text: str
    calls: list[RecordedCall]
    usage: Usage
    total: Usage


class AgentEnded(_Event):
    type: Literal["agent_ended"] = "agent_ended"
    ending: str
    log: str


class Disputed(_Event):
    """An item is put in doubt. The reason is for people: no judging role is shown it."""

    type: Literal["disputed"] = "disputed"
    item: str
    reason: str
    by: Literal["generator", "harness"] = "generator"


class Attempted(_Event):
    type: Literal["attempted"] = "attempted"
    commit: str
    tree: str
    diff: str
    files: int
    left_out: dict[str, str]
    ignored: list[str] = []
    finished: bool = True
    """False for work that was cut off. It is not judged; the next attempt starts from it."""
    again: bool = False
    """The last attempt once more, to be judged on new terms. It costs no iteration."""


class Repeated(_Event):
    """The attempt is a tree that this task has had judged already."""

    type: Literal["repeated"] = "repeated"
    tree: str


class Checked(_Event):
    type: Literal["checked"] = "checked"
    check: Check


class Evaluated(_Event):
    type: Literal["judged"] = "judged"
    tree: str
    plan_revision: int | None
    verdict: Verdict
    whole: bool = True
    """False if the budget was spent before the reviewer had its say."""


class Critiqued(_Event):
    type: Literal["critiqued"] = "critiqued"
    text: str


class TaskEnded(_Event):
    type: Literal["task_ended"] = "task_ended"
    task: TaskResult
    commit: str | None


class Ended(_Event):
    type: Literal["ended"] = "ended"
    result: Result


Event = (
    Started
    | LogMessage
    | PlanRefused
    | PlanLocked
    | Answered
    | Hinted
    | Reviewed
    | Blocked
    | RevisionAccepted
    | IterationStarted
    | Prompted
    | Replied
    | AgentEnded
    | Disputed
    | Attempted
    | Repeated
    | Checked
    | Evaluated
    | Critiqued
    | TaskEnded
    | Ended
)
Emit = Callable[[Event], None]


_KINDS = {kind.model_fields["type"].default: kind for kind in get_args(Event)}


def parse_event(line: bytes) -> Event:
    fields = json.loads(line)
    event: Event = _KINDS[fields["type"]].model_validate(fields)
    return event
