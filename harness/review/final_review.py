"""The faults that a reviewer claims: which of them count, and the plan that checks for them."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, Field

from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.text import clip, pluralize
from proofmill.evaluators.verdict import Finding
from proofmill.harness.record.context import RunContext
from proofmill.harness.record.events import ReviewClaim, Reviewed
from proofmill.harness.review.item_review import DIFF, DIFF_LIMIT, finding_of
from proofmill.harness.review.plan_revisions import fresh_key, revise
from proofmill.harness.review.reviewer_tools import Explorer, ProposedCheck, Replayer
from proofmill.harness.review.session import (
    SPEC,
    Citation,
    CitationVerifier,
    ReviewSession,
    needing,
    rejected,
)
from proofmill.harness.roles.structured_agent import StructuredAgent
from proofmill.sandbox.git.change import Change
from proofmill.tasks.plan.model import Item, Plan, Task

_GOAL = "Mend the faults that the review found.\nKeep all else as it is. What was seen:\n"
_READ = "A reviewer found this not to hold: {reason} Judge whether it holds now."


class Claim(BaseModel):
    requirement: str | None = Field(None, description="Its key, if the plan has it.")
    spec_quote: str = Field(description="The passage of the spec that is not met, copied exactly.")
    text: str = Field(min_length=1, description="What must be true, in one sentence.")
    reason: str = Field(description="What happens instead.")
    check: ProposedCheck | None = Field(
        None, description="Leave out only if no check could show it."
    )
    quotes: list[Citation] = Field([], description="From the files. Needed if there is no check.")


@dataclass
class Faults:
    plan: Plan
    replayer: Replayer
    items: list[Item] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    _requirements: dict[str, str] = field(default_factory=dict)
    _counted: list[tuple[str, ProposedCheck | None]] = field(default_factory=list)

    def examine(self, claim: Claim, exhibits: CitationVerifier) -> Iterator[ReviewClaim]:
        if any(
            claim.text == text or (check and claim.check == check) for text, check in self._counted
        ):
            return
        cited = [Citation(source=SPEC, text=claim.spec_quote), *claim.quotes]
        remark = exhibits.examine("", "failed", f"{claim.text} {claim.reason}", cited)
        if claim.check is None and not any(quote.line for quote in remark.quotes):
            remark = rejected(remark, "it needs a check, or a quote from a file")
        shown = (
            self.replayer.reproduce(claim.check) if claim.check and not remark.rejected else None
        )
        if isinstance(shown, str):
            remark = rejected(remark, shown)
        elif not remark.rejected:
            item = self._item(claim)
            remark = remark.model_copy(update={"subject": item.key, "reason": clip(claim.reason)})
            finding = shown or finding_of(item, remark, None)
            self.findings.append(
                finding.model_copy(update={"check": item.key, "message": item.text})
            )
            self.items.append(item)
            self._counted.append((claim.text, claim.check))
        yield remark

    def _item(self, claim: Claim) -> Item:
        known = self.plan.requirements | self._requirements
        covered = claim.requirement or ""
        if covered not in known:
            covered = fresh_key("S", known)
            self._requirements[covered] = " ".join(claim.spec_quote.split())
        taken = [*(item.key for item in (*self.plan.items, *self.items)), *known]
        how = (
            claim.check.written() if claim.check else {"review": _READ.format(reason=claim.reason)}
        )
        fields = {"key": fresh_key("fault-", taken), "text": clip(claim.text, 500)}
        return Item.model_validate(fields | {"covers": [covered]} | how)

    def revised(self) -> Plan:
        tasks = self.plan.tasks
        seen = [f"- {f.check}: expected {f.expected}; got {f.observed}" for f in self.findings]
        scopes = [task.scope for task in tasks]
        task = Task(
            key=fresh_key("review-", [task.key for task in tasks]),
            goal=_GOAL + "\n".join(clip(" ".join(line.split()), 600) for line in seen),
            needs=[task.key for task in tasks],
            scope=list(dict.fromkeys(g for scope in scopes for g in scope)) if all(scopes) else [],
            checklist=self.items,
        )
        requirements = self.plan.requirements | self._requirements
        return self.plan.model_copy(update={"requirements": requirements, "tasks": [*tasks, task]})


# The last pass over the whole spec. The faults that it shows become the checks of a new task.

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


def run_final_review(
    session: RunContext, runtime: EvaluationRuntime, reviewer: StructuredAgent, spec: str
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
        ReviewSession(reviewer, "last_pass", _Answer, examine, owed, files, tools, _MAX_TURNS).hold(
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

    def examine(self, answer: _Answer) -> Iterator[ReviewClaim]:
        change = self.explorer.replayer.change
        texts = {SPEC: self.spec, DIFF: change.patch(), _SEEN: "\n".join(self.explorer.shown)}
        exhibits = CitationVerifier(texts, change.tree)
        self.explorer.close()
        for claim in answer.faults:
            yield from self.faults.examine(claim, exhibits)
        for made in answer.requirements:
            yield self._assessment(made, exhibits)

    def _assessment(self, made: _Assessment, exhibits: CitationVerifier) -> ReviewClaim:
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
