"""The last pass over the whole spec. The faults that it shows become the checks of a new task."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, Field

from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.text import clip, pluralize
from proofmill.harness.record.events import Reviewed
from proofmill.harness.record.remarks import Remark
from proofmill.harness.review.exploring import Explorer
from proofmill.harness.review.faults import Claim, Faults
from proofmill.harness.review.hearing import Hearing
from proofmill.harness.review.items import DIFF, DIFF_LIMIT
from proofmill.harness.review.quotes import SPEC, Citation, Exhibits, needing, rejected
from proofmill.harness.review.replay import Replayer
from proofmill.harness.review.revisions import revise
from proofmill.harness.roles.consulting import Consultant
from proofmill.harness.session import Session
from proofmill.sandbox.git.change import Change
from proofmill.tasks.plan.model import Plan

MAX_PASSES = 2
_MAX_TURNS = 60
_SEEN = "seen"


class _Assessment(BaseModel):
    key: str
    status: Literal["supported", "unsupported", "unresolved"]
    reason: str
    quotes: list[Citation] = []


class _Answer(BaseModel):
    faults: list[Claim] = Field([], max_length=10)
    requirements: list[_Assessment] = []


def last_pass(
    session: Session, runtime: EvaluationRuntime, reviewer: Consultant, spec: str
) -> bool:
    """True if it has given the plan a new task."""
    history, plan = session.record.history, session.plan
    assert plan is not None
    assert history.tip is not None
    passes = [past for past in history.reviews if past.purpose == "last_pass" and past.answered]
    mended = sum(made.cause == "fault" for made in history.revisions)
    if mended >= MAX_PASSES or len(passes) > mended:
        return False
    session.record.say(f"A last pass over the whole spec, with {reviewer.name}.")
    change = Change(session.repository, session.base, history.tip)
    tree = history.attempts[history.endings[-1].task.key][-1].made.tree
    replayer = Replayer(session, runtime, change)
    faults = Faults(plan, replayer)

    def record(heard: Reviewed) -> None:
        if faults.items:
            why = (
                f"The last pass showed {pluralize(len(faults.items), 'fault')} that no item caught."
            )
            revise(session, faults.revised(), "fault", why, (heard.by, heard.prompt_version))
        session.record.emit(heard.model_copy(update={"tree": tree, "findings": faults.findings}))

    with closing(Explorer(replayer)) as explorer:
        examine, tools = _Sitting(plan, spec, explorer, faults).examine, explorer.tools()
        owed, files = plan.requirements, change.tree
        Hearing(reviewer, "last_pass", _Answer, examine, owed, files, tools, _MAX_TURNS).hold(
            record,
            spec=spec,
            plan=plan,
            diff=clip(change.patch(), DIFF_LIMIT),
            app=runtime.settings.app,
            has_browser=explorer.has_browser,
        )
    return bool(faults.items)


@dataclass
class _Sitting:
    plan: Plan
    spec: str
    explorer: Explorer
    faults: Faults

    def examine(self, answer: _Answer) -> Iterator[Remark]:
        change = self.explorer.replayer.change
        texts = {SPEC: self.spec, DIFF: change.patch(), _SEEN: "\n".join(self.explorer.shown)}
        exhibits = Exhibits(texts, change.tree)
        self.explorer.close()
        for claim in answer.faults:
            yield from self.faults.examine(claim, exhibits)
        for made in answer.requirements:
            yield self._assessment(made, exhibits)

    def _assessment(self, made: _Assessment, exhibits: Exhibits) -> Remark:
        remark = exhibits.examine(made.key, made.status, made.reason, made.quotes)
        if made.key not in self.plan.requirements:
            return rejected(remark, "the plan has no such requirement")
        is_faulted = any(made.key in item.covers for item in self.faults.items)
        if is_faulted != (made.status == "unsupported"):
            return rejected(remark, "a requirement is unsupported just if a fault in it is shown")
        if is_faulted and not made.quotes:
            return remark.model_copy(update={"rejected": None})
        if made.status == "supported" and all(quote.source == SPEC for quote in remark.quotes):
            return rejected(remark, "it must quote the code or what the tools showed")
        return needing(remark, SPEC) if made.status == "unresolved" else remark
