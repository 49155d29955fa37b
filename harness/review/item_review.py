"""Rules on a checklist's `review` items. A ruling counts only if its quotes are verified."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal

from pydantic import BaseModel

from proofmill.evaluators.check_context import HIDDEN_FOLDER, CheckContext, CheckResult, ReviewError
from proofmill.evaluators.checks.items.checklist import HIDDEN_FAILURE, HIDDEN_SUMMARY
from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import clip
from proofmill.evaluators.verdict import Finding, FindingStatus
from proofmill.harness.errors import INFRASTRUCTURE_ERRORS, describe_error
from proofmill.harness.record.budget import BudgetSpent
from proofmill.harness.record.events import ReviewClaim, Reviewed
from proofmill.harness.record.run_context import RunContext
from proofmill.harness.review.citations import DIFF, DIFF_LIMIT, Citation, CitationVerifier, reject
from proofmill.harness.review.session import ReviewSession
from proofmill.harness.review.workarounds import find_remaining, reported_workarounds
from proofmill.harness.roles.structured_agent import StructuredAgent
from proofmill.tasks.plan.model import Item

logger = logging.getLogger(__name__)

_OUTPUTS_LIMIT = 24_000
_MIN_OUTPUT_LIMIT = 200
_NO_VALID_RULING = "the reviewer gave no ruling with valid quotes"
_WORKAROUND_REMAINS = "The lines that the review quoted are still there."
_BUDGET_SPENT = "the budget was spent before the reviewer could rule on it"


class _ItemRuling(BaseModel):
    item: str
    status: Literal["passed", "failed", "unresolved"]
    reason: str
    quotes: list[Citation] = []


class _ItemReviewAnswer(BaseModel):
    rulings: list[_ItemRuling]


@dataclass(frozen=True)
class ItemReviewer:
    """An `ItemReview` that asks the reviewer about each item at most once for each tree."""

    context: RunContext
    reviewer: StructuredAgent

    def __call__(self, check: CheckContext) -> Iterator[CheckResult]:
        items = [item for item in check.input.items if item.review]
        visible = [item for item in items if not item.hidden]
        hidden = [item for item in items if item.hidden]
        decided = set()
        try:
            # In separate conversations, since a ruling on a visible item reaches the generator.
            for group in (visible, hidden):
                for result in self._review(group, check):
                    if result.status != "unresolved":
                        decided.add(result.key)
                    yield result
        except BudgetSpent:
            for item in items:
                if item.key not in decided:
                    yield CheckResult(
                        key=item.key,
                        code=Code.REVIEW_BUDGET_SPENT,
                        summary=_BUDGET_SPENT,
                        status="not_run",
                    )
        except INFRASTRUCTURE_ERRORS as error:
            raise ReviewError(describe_error(error)) from error

    def _review(self, items: Sequence[Item], check: CheckContext) -> list[CheckResult]:
        tree = check.input.change.target_id
        remaining = self._remaining_workarounds(check)
        decidable = [item for item in items if item.key not in remaining]
        unreviewed = [item for item in decidable if tree not in self._rulings_by_tree(item)]
        if len(unreviewed) < len(items):
            logger.debug("%d items need no new ruling on %s", len(items) - len(unreviewed), tree)
        if unreviewed:
            self._ask_reviewer(unreviewed, check)
        results = []
        for item in items:
            ruling = remaining.get(item.key) or self._rulings_by_tree(item).get(tree)
            results.append(_result(item, ruling, check))
        return results

    def _remaining_workarounds(self, check: CheckContext) -> dict[str, ReviewClaim]:
        """Fail each workaround whose lines are still there, so that no reviewer can pass it."""
        rulings = {}
        for key, reported in reported_workarounds(self.context.state).items():
            quote = find_remaining(check.input.change, reported)
            if quote:
                rulings[key] = ReviewClaim(
                    subject=key, claim="failed", reason=_WORKAROUND_REMAINS, quotes=[quote]
                )
        return rulings

    def _rulings_by_tree(self, item: Item) -> Mapping[str | None, ReviewClaim]:
        return self.context.state.item_rulings.get(item.key, {})

    def _ask_reviewer(self, items: Sequence[Item], check: CheckContext) -> None:
        """Hold one review. Its event puts the accepted rulings into the run's state."""
        change = check.input.change
        patch = change.patch()
        keys = [item.key for item in items]
        outputs = _clip_outputs(check.artifacts.outputs)
        verifier = CitationVerifier({DIFF: patch, **outputs}, change.tree)

        def record(event: Reviewed) -> None:
            update = {"tree": change.target_id, "secret": items[0].hidden}
            self.context.record.emit(event.model_copy(update=update))

        session = ReviewSession(
            self.reviewer,
            "items",
            _ItemReviewAnswer,
            partial(_verify_rulings, verifier, keys),
            required_subjects=keys,
            files=change.tree,
        )
        session.run(
            record,
            items=items,
            tasks=check.input.tasks,
            diff=clip(patch, DIFF_LIMIT),
            outputs=outputs,
            earlier=self._latest_failures(items),
        )

    def _latest_failures(self, items: Sequence[Item]) -> list[ReviewClaim]:
        """Return the latest ruling on each of the items, where that was `failed`."""
        failures = []
        for item in items:
            rulings = list(self._rulings_by_tree(item).values())
            if rulings and rulings[-1].claim == "failed":
                failures.append(rulings[-1])
        return failures


def _clip_outputs(outputs: Mapping[str, str]) -> dict[str, str]:
    """Give each tool's output an equal share of the prompt."""
    limit = max(_OUTPUTS_LIMIT // max(1, len(outputs)), _MIN_OUTPUT_LIMIT)
    return {name: clip(text, limit) for name, text in outputs.items()}


def _verify_rulings(
    verifier: CitationVerifier, keys: Collection[str], answer: _ItemReviewAnswer
) -> Iterator[ReviewClaim]:
    for ruling in answer.rulings:
        needs_quote = ruling.status != "unresolved"
        claim = verifier.verify(
            ruling.item, ruling.status, ruling.reason, ruling.quotes, needs_quote=needs_quote
        )
        if ruling.item not in keys:
            claim = reject(claim, "you were not asked about this item")
        yield claim


def _result(item: Item, ruling: ReviewClaim | None, check: CheckContext) -> CheckResult:
    """Save the ruling as evidence, and return the item's result."""
    if ruling is None:
        ruling = ReviewClaim(subject=item.key, claim="unresolved", reason=_NO_VALID_RULING)
    if item.hidden:
        name = f"{HIDDEN_FOLDER}{item.key}/review.json"
        summary = HIDDEN_SUMMARY
    else:
        name = f"{item.key}/review.json"
        summary = f"by review: {clip(ruling.reason, 300)}"
    evidence = check.artifacts.keep(name, ruling.model_dump_json(indent=2))
    findings = []
    if ruling.claim != "passed":
        findings.append(finding_from_ruling(item, ruling, evidence))
    return CheckResult.from_findings(item.key, summary, findings)


def finding_from_ruling(item: Item, ruling: ReviewClaim, evidence: str | None) -> Finding:
    """Return the finding for an item that did not pass. For a hidden item it gives no detail."""
    status: FindingStatus = "unresolved"
    code = Code.REVIEW_UNRESOLVED
    if ruling.claim == "failed":
        status = "failed"
        code = Code.REVIEW_FAILED
    finding = Finding(
        check=item.key, code=code, message=item.text, status=status, evidence=evidence
    )
    if item.hidden:
        return finding.model_copy(update={"observed": HIDDEN_FAILURE})

    details: dict[str, object] = {"expected": item.review, "observed": ruling.reason}
    if ruling.quotes:
        details["detail"] = "\n".join(str(quote) for quote in ruling.quotes)
    file_quotes = [quote for quote in ruling.quotes if quote.line]
    if file_quotes:
        details["file"] = file_quotes[0].source
        details["line"] = file_quotes[0].line
    return finding.model_copy(update=details)
