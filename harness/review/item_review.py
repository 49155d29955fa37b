"""`review` items: judged by the reviewer, and only on evidence that code confirms."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.text import clip
from proofmill.evaluators.verdict import Finding
from proofmill.harness.errors import INFRASTRUCTURE_ERRORS, describe_error
from proofmill.harness.record.budget import BudgetSpent
from proofmill.harness.record.context import RunContext
from proofmill.harness.record.events import ReviewClaim
from proofmill.harness.review.session import Citation, CitationVerifier, ReviewSession, rejected
from proofmill.harness.roles.structured_agent import StructuredAgent
from proofmill.tasks.plan.model import Item

UNPAID = "the budget was spent before the reviewer could judge it"
DIFF = "diff"
DIFF_LIMIT = 80_000
_OUTPUTS_LIMIT = 24_000


class _Ruling(BaseModel):
    item: str
    status: Literal["passed", "failed", "unresolved"]
    reason: str
    quotes: list[Citation] = []


class _Answer(BaseModel):
    rulings: list[_Ruling]


@dataclass(frozen=True)
class ItemReviewer:
    session: RunContext
    reviewer: StructuredAgent

    def __call__(self, subject: EvaluationInput, ledger: Ledger) -> str | None:
        due = [item for item in subject.items if item.review]
        try:
            # Apart, since what is said of a visible item goes on to the generator.
            for hidden in (False, True):
                self._judge([item for item in due if item.hidden == hidden], subject, ledger)
        except BudgetSpent:
            for item in due:
                if ledger.checks[item.key].status == "unresolved":
                    ledger.record(item.key, UNPAID, status="not_run")
        except INFRASTRUCTURE_ERRORS as error:
            return describe_error(error)
        return None

    def _judge(self, items: Sequence[Item], subject: EvaluationInput, ledger: Ledger) -> None:
        """A tree that has been ruled on is never put to the reviewer again."""
        tree = subject.change.target_id
        if unheard := [item for item in items if tree not in self._opinions(item)]:
            self._hear(unheard, subject, ledger)
        for item in items:
            _record(item, self._opinions(item).get(tree), ledger)

    def _opinions(self, item: Item) -> dict[str | None, ReviewClaim]:
        return self.session.record.history.opinions.get(item.key, {})

    def _hear(self, items: Sequence[Item], subject: EvaluationInput, ledger: Ledger) -> None:
        patch, keys = subject.change.patch(), [item.key for item in items]
        share = _OUTPUTS_LIMIT // max(1, len(ledger.outputs))
        outputs = {
            name: clip(text, max(share, 200)) for name, text in sorted(ledger.outputs.items())
        }
        exhibits = CitationVerifier({DIFF: patch, **outputs}, subject.change.tree)

        def examine(answer: _Answer) -> Iterator[ReviewClaim]:
            for made in answer.rulings:
                remark = exhibits.examine(made.item, made.status, made.reason, made.quotes)
                if made.status == "unresolved" and not made.quotes:
                    remark = remark.model_copy(update={"rejected": None})
                yield remark if made.item in keys else rejected(remark, "it was not asked about")

        before = [said for item in items for said in list(self._opinions(item).values())[-1:]]
        changes = {"tree": subject.change.target_id, "secret": items[0].hidden}
        ReviewSession(self.reviewer, "items", _Answer, examine, keys, subject.change.tree).hold(
            lambda heard: self.session.record.emit(heard.model_copy(update=changes)),
            items=items,
            tasks=subject.tasks,
            diff=clip(patch, DIFF_LIMIT),
            outputs=outputs,
            earlier=[ruling for ruling in before if ruling.claim == "failed"],
        )


def _record(item: Item, ruling: ReviewClaim | None, ledger: Ledger) -> None:
    if ruling is None:
        why = "the reviewer gave no ruling that its evidence bears out"
        ruling = ReviewClaim(subject=item.key, claim="unresolved", reason=why)
    name = f"{'hidden/' * item.hidden}{item.key}/review.json"
    evidence = ledger.keep(name, ruling.model_dump_json(indent=2))
    summary = "a hidden check" if item.hidden else f"by review: {clip(ruling.reason, 300)}"
    findings = [] if ruling.claim == "passed" else [finding_of(item, ruling, evidence)]
    ledger.record(item.key, summary, findings)


def finding_of(item: Item, ruling: ReviewClaim, evidence: str | None) -> Finding:
    status: Literal["failed", "unresolved"] = "failed" if ruling.claim == "failed" else "unresolved"
    finding = Finding(check=item.key, message=item.text, status=status, evidence=evidence)
    if item.hidden:
        return finding.model_copy(update={"observed": "a hidden check does not hold"})
    place = next((quote for quote in ruling.quotes if quote.line), None)
    told = {
        "expected": item.review,
        "observed": ruling.reason,
        "file": place and place.source,
        "line": place and place.line,
        "detail": "\n".join(map(str, ruling.quotes)) or None,
    }
    return finding.model_copy(update=told)
