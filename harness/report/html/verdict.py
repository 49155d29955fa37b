"""Requirements and checks, each joined with what the plan says of it."""

import json
from dataclasses import dataclass

from proofmill.evaluators.verdict import Check
from proofmill.harness.record.result import Result
from proofmill.harness.report.excerpts import Allowance
from proofmill.harness.report.html import limits
from proofmill.harness.report.redaction import Secrecy
from proofmill.tasks.plan.model import Item, Plan

_MARKUP = 500


@dataclass(frozen=True)
class Criterion:
    key: str
    status: str
    summary: str
    text: str = ""
    marks: str = ""
    method: str = ""
    """What the check does, as the plan has it."""


@dataclass(frozen=True)
class Claim:
    key: str
    status: str
    text: str
    question: str
    evidence: list[Criterion]
    left_out: int
    review: str
    quotes: list[str]


class Criteria:
    def __init__(self, result: Result, plan: Plan | None, secrecy: Secrecy) -> None:
        self._secrecy = secrecy
        self._items = {item.key: item for item in plan.items} if plan else {}
        self._allowance = Allowance(limits.VERDICT_TEXT)
        checks = {check.key: check for check in result.checks}
        texts, questions = (plan.requirements, plan.open) if plan else ({}, {})
        self.claims: list[Claim] = []
        # Where not all fit, those that hold are the ones to go.
        wanted = sorted(result.requirements, key=lambda found: found.status == "supported")
        for found in wanted[: limits.LIST_ROWS]:
            text = self._allowance.take(texts.get(found.key, ""), limits.FACT)
            question = self._allowance.take(questions.get(found.key, ""), limits.FACT)
            evidence = self._criteria([checks[key] for key in found.checks if key in checks])
            left_out = len(found.checks) - len(evidence)
            review = self._allowance.take(found.review or "", limits.FACT)
            quotes = [self._allowance.take(quote, limits.LINE) for quote in found.quotes[:5]]
            self.claims.append(
                Claim(found.key, found.status, text, question, evidence, left_out, review, quotes)
            )
        covering = {key for found in result.requirements for key in found.checks}
        others = [check for check in result.checks if check.key not in covering]
        self.others = self._criteria(others)
        self.others_left_out = len(others) - len(self.others)

    def _criteria(self, checks: list[Check]) -> list[Criterion]:
        wanted = sorted(checks, key=lambda check: check.status in ("passed", "not_applicable"))
        return [
            self._criterion(check)
            for check in wanted[: limits.LIST_ROWS]
            if self._allowance.left > 0 or check.key not in self._items
        ]

    def _criterion(self, check: Check) -> Criterion:
        take, item = self._allowance.take, self._items.get(check.key)
        self._allowance.left -= _MARKUP
        summary = take(check.summary, limits.LINE)
        if item is None:
            return Criterion(check.key, check.status, summary)
        marks = [item.kind, *["guard"] * item.guard]
        method = "" if item.key in self._secrecy.checks else take(_method(item), limits.FACT)
        text = take(item.text, limits.LINE)
        return Criterion(check.key, check.status, summary, text, ", ".join(marks), method)


def _method(item: Item) -> str:
    written = item.model_dump(mode="json", exclude_unset=True, by_alias=True)[item.kind]
    if item.examples:
        written = [f"call: {item.examples.call}", *written["cases"]]
    steps = written if isinstance(written, list) else [written]
    return "\n".join([*(f"given: {flow}" for flow in item.given), *map(_step, steps)])


def _step(step: object) -> str:
    if not isinstance(step, dict):
        return str(step)
    return ", ".join(f"{k}: {json.dumps(v, ensure_ascii=False)}" for k, v in step.items())
