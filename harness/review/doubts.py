"""Doubted items: each is held against the spec once, and then stands, is revised, or blocks."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from proofmill.evaluators.verdict import Finding
from proofmill.harness.record.events import Blocked, Disputed, Reviewed
from proofmill.harness.record.remarks import Remark
from proofmill.harness.review.hearing import Hearing
from proofmill.harness.review.plan_review import spec_passages
from proofmill.harness.review.quotes import SPEC, Citation, Exhibits, needing
from proofmill.harness.review.replanning import Replanner, written_out
from proofmill.harness.roles.consulting import Consultant
from proofmill.harness.session import Session
from proofmill.tasks.plan.model import Item, Plan

_CHECK = "check"
_AGAINST = ("wrong", "spec_conflicts")
_FAILURES_TO_DOUBT = 2


class _Answer(BaseModel):
    ruling: Literal["stands", "wrong", "spec_conflicts"]
    reason: str
    quotes: list[Citation] = []


@dataclass(frozen=True)
class Referee:
    session: Session
    reviewer: Consultant
    spec: str
    replanner: Replanner | None
    """None for a plan that a person wrote, which is theirs alone to revise."""

    def settle(self, task: str) -> bool:
        """True if the generator has something new to go by."""
        plan, history = self.session.plan, self.session.record.history
        assert plan is not None
        failures = [
            {check.key for check in attempt.verdict.checks if check.status == "failed"}
            for attempt in history.attempts[task]
            if not history.is_outdated(attempt)
        ]
        failing = [item for item in plan.items if item.key in failures[-1]]
        has_news = False
        for item in failing:
            times = sum(item.key in failed for failed in failures)
            if self.replanner and plan.is_hidden(item) and times >= _FAILURES_TO_DOUBT:
                self._doubt(item, times)
            if item.key in history.disputes and item.key not in history.rulings:
                self._rule(plan, item)
                has_news |= history.disputes[item.key].by == "generator"
        rulings = [history.rulings[item.key] for item in failing if item.key in history.rulings]
        if against := [ruling for ruling in rulings if ruling.claim in _AGAINST]:
            self._act(plan, against)
        return has_news or bool(against)

    def _doubt(self, item: Item, times: int) -> None:
        if item.key not in self.session.record.history.disputes:
            reason = f"A model wrote this hidden check, and it has failed {times} times."
            self.session.record.emit(Disputed(item=item.key, reason=reason, by="harness"))

    def _rule(self, plan: Plan, item: Item) -> None:
        """The reviewer is shown no code, no output and no word of the generator's."""
        exhibits = Exhibits({SPEC: self.spec, _CHECK: written_out(plan, item)})

        def examine(answer: _Answer) -> Iterator[Remark]:
            remark = exhibits.examine(item.key, answer.ruling, answer.reason, answer.quotes)
            if answer.ruling == "stands":  # It changes nothing, so it needs no evidence.
                yield remark if answer.quotes else remark.model_copy(update={"rejected": None})
            elif answer.ruling == "wrong":
                yield needing(remark, _CHECK)
            else:
                yield needing(remark, SPEC, 2)

        def record(heard: Reviewed) -> None:
            why = "The reviewer gave no ruling that its evidence bears out."
            none = [] if heard.answered else [Remark(subject=item.key, claim="unruled", reason=why)]
            changes = {"remarks": [*heard.remarks, *none], "secret": plan.is_hidden(item)}
            self.session.record.emit(heard.model_copy(update=changes))

        hearing = Hearing(self.reviewer, "doubt", _Answer, examine, [item.key], max_turns=5)
        hearing.hold(record, spec=exhibits.texts[SPEC], check=exhibits.texts[_CHECK])

    def _act(self, plan: Plan, against: list[Remark]) -> None:
        if why := self._why_not_revised(against):
            for ruling in against:
                self.session.record.emit(Blocked(finding=self._finding(plan, ruling, why)))

    def _why_not_revised(self, against: list[Remark]) -> str | None:
        if any(ruling.claim != "wrong" for ruling in against):
            return "The spec has to be settled first."
        if self.replanner is None:
            return "Only its author may revise the plan."
        return self.replanner.mend(against, self.spec)

    def _finding(self, plan: Plan, ruling: Remark, why: str) -> Finding:
        item = next(item for item in plan.items if item.key == ruling.subject)
        what = "is wrong" if ruling.claim == "wrong" else "rests on a spec that contradicts itself"
        is_hidden, said = plan.is_hidden(item), ruling.model_dump_json(indent=2)
        folder = "evidence/doubts/hidden" if is_hidden else "evidence/doubts"
        passages = " and ".join(f'"{passage}"' for passage in spec_passages(ruling))
        owner = plan.owner or "the plan's owner"
        return Finding(
            check=item.key,
            status="unresolved",
            message=f"For {owner}: the item {item.key} {what}. {why}",
            expected=f"the spec says {passages}" if passages else item.text,
            observed=None if is_hidden else ruling.reason,
            evidence=self.session.record.keep(f"{folder}/{item.key}.json", said),
        )
