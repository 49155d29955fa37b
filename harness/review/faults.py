"""The faults that a reviewer claims: which of them count, and the plan that checks for them."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from pydantic import BaseModel, Field

from proofmill.evaluators.text import clip
from proofmill.evaluators.verdict import Finding
from proofmill.harness.record.remarks import Remark
from proofmill.harness.review.items import finding_of
from proofmill.harness.review.quotes import SPEC, Citation, Exhibits, rejected
from proofmill.harness.review.replay import Replayer, Trial
from proofmill.harness.review.revisions import fresh_key
from proofmill.tasks.plan.model import Item, Plan, Task

_GOAL = "Mend the faults that the review found.\nKeep all else as it is. What was seen:\n"
_READ = "A reviewer found this not to hold: {reason} Judge whether it holds now."


class Claim(BaseModel):
    requirement: str | None = Field(None, description="Its key, if the plan has it.")
    spec_quote: str = Field(description="The passage of the spec that is not met, copied exactly.")
    text: str = Field(min_length=1, description="What must be true, in one sentence.")
    reason: str = Field(description="What happens instead.")
    check: Trial | None = Field(None, description="Leave out only if no check could show it.")
    quotes: list[Citation] = Field([], description="From the files. Needed if there is no check.")


@dataclass
class Faults:
    plan: Plan
    replayer: Replayer
    items: list[Item] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    _requirements: dict[str, str] = field(default_factory=dict)
    _counted: list[tuple[str, Trial | None]] = field(default_factory=list)

    def examine(self, claim: Claim, exhibits: Exhibits) -> Iterator[Remark]:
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
