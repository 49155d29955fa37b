"""Plan review: a reader who did not write the plan holds it against the spec."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, Field

from proofmill.harness.record.context import RunContext
from proofmill.harness.record.events import ReviewClaim, Reviewed, accepted_claims
from proofmill.harness.review.plan_revisions import fresh_key
from proofmill.harness.review.session import (
    SPEC,
    Citation,
    CitationVerifier,
    ReviewSession,
    needing,
)
from proofmill.harness.roles.structured_agent import StructuredAgent
from proofmill.tasks.plan.io import dump_plan
from proofmill.tasks.plan.model import Item, Plan
from proofmill.tasks.plan.validate import ordered_tasks

_PLAN = "plan"
_SPEC_QUOTES = {"missed": 1, "contradiction": 2}


class _Objection(BaseModel):
    kind: Literal["missed", "invented", "weak", "unfair", "contradiction"]
    key: str = Field("", description="The requirement or item that it concerns, if there is one.")
    reason: str
    quotes: list[Citation]


class _Answer(BaseModel):
    objections: list[_Objection] = Field(max_length=20)


@dataclass
class PlanReviewer:
    """The planner gets one chance to answer objections. What remains is not argued again."""

    session: RunContext
    reviewer: StructuredAgent
    _rounds: list[list[ReviewClaim]] = field(default_factory=list)
    _spec: str = ""

    def objections(self, plan: Plan, spec: str) -> str | None:
        """What the planner is to be told, unless it has had its chance."""
        exhibits = CitationVerifier({SPEC: spec, _PLAN: dump_plan(plan)})
        base = self.session.repository.tree(self.session.base)

        def examine(answer: _Answer) -> Iterator[ReviewClaim]:
            for made in answer.objections:
                remark = exhibits.examine(made.key, made.kind, made.reason, made.quotes)
                number = _SPEC_QUOTES.get(made.kind)
                yield needing(remark, SPEC, number) if number else needing(remark, _PLAN)

        def record(heard: Reviewed) -> None:
            self.session.record.emit(heard.model_copy(update={"secret": plan.has_hidden}))
            if heard.answered and spec != self._spec:  # The owner has answered in between.
                self._rounds = [[] for _ in self._rounds]
            self._rounds.append(accepted_claims(heard.remarks))
            self._spec = spec

        self.session.record.say(f"Reviewing the plan with {self.reviewer.name}.")
        hearing = ReviewSession(self.reviewer, "plan", _Answer, examine, files=base, max_turns=12)
        hearing.hold(record, spec=spec, plan=exhibits.texts[_PLAN])
        if len(self._rounds) > 1 or not self._rounds[0]:
            return None
        return "\n".join(["A reviewer objects:", *map(_told, self._rounds[0])])

    def settled(self, plan: Plan) -> Plan:
        """A contradiction is left open, and a requirement still missed goes to the reviewer."""
        said = [remark for remarks in self._rounds for remark in remarks]
        plan = _with_open(plan, [remark for remark in said if remark.claim == "contradiction"])
        return _with_missed(plan, [r for r in self._rounds[-1] if r.claim == "missed"])


def _told(remark: ReviewClaim) -> str:
    quotes = "".join(f"\n  > {quote}" for quote in remark.quotes)
    return f"- {remark.claim} {remark.subject}: {remark.reason}{quotes}"


def spec_passages(remark: ReviewClaim) -> list[str]:
    return [" ".join(quote.text.split()) for quote in remark.quotes if quote.source == SPEC]


def _with_open(plan: Plan, contradictions: Sequence[ReviewClaim]) -> Plan:
    requirements, questions = dict(plan.requirements), dict(plan.open)
    for remark in contradictions:
        first, second, *_ = dict.fromkeys(spec_passages(remark))
        # The reviewer's own words could quote a hidden check.
        question = f'The spec says both "{first}" and "{second}" (which holds?)'
        if remark.subject not in questions and question not in questions.values():
            key = remark.subject if remark.subject in requirements else fresh_key("S", requirements)
            requirements.setdefault(key, first)
            questions[key] = question
    changes = {"requirements": requirements, "open": questions}
    return plan.model_copy(update=changes) if contradictions else plan


def _with_missed(plan: Plan, missed: Sequence[ReviewClaim]) -> Plan:
    for remark in missed:
        text, key = spec_passages(remark)[0], fresh_key("S", plan.requirements)
        item = Item(
            key=fresh_key("missed-", [item.key for item in plan.items]),
            text=text,
            covers=[key],
            review="No check covers this passage of the spec. Judge whether the code meets it.",
        )
        last = ordered_tasks(plan)[-1]
        longer = last.model_copy(update={"checklist": [*last.checklist, item]})
        tasks = [longer if task is last else task for task in plan.tasks]
        requirements = plan.requirements | {key: text}
        plan = plan.model_copy(update={"requirements": requirements, "tasks": tasks})
    return plan
