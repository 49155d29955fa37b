"""Disputes. An item is compared with the spec once, and then stands, is revised, or blocks."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel

from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import clip
from proofmill.evaluators.verdict import Finding, Verdict
from proofmill.harness.record.events import Blocked, Disputed, ReviewClaim, Reviewed
from proofmill.harness.record.run_context import RunContext
from proofmill.harness.record.state_from_events import RunState
from proofmill.harness.review.citations import (
    SPEC,
    Citation,
    CitationVerifier,
    passages_from,
    require_quotes,
)
from proofmill.harness.review.dispute_evidence import CHECK, DisputeEvidence, with_ruling
from proofmill.harness.review.disputed_findings import resolve_disputed_findings
from proofmill.harness.review.replanner import Replanner
from proofmill.harness.review.session import ReviewSession
from proofmill.harness.roles.structured_agent import StructuredAgent
from proofmill.tasks.plan.io import dump_plan_part
from proofmill.tasks.plan.model import Item, Plan
from proofmill.tasks.settings.model import Settings

logger = logging.getLogger(__name__)

_RULINGS_AGAINST = ("wrong", "spec_conflicts")
_FAILURES_BEFORE_DISPUTE = 2
_MAX_REVIEW_TURNS = 15
_SUBJECTS: dict[Code | None, str] = {
    Code.FINAL_REVIEW_REGRESSION: "regression",
    Code.FINAL_REVIEW_DEFECT: "defect",
    Code.FINAL_REVIEW_WORKAROUND: "workaround",
}
_ABOUT_THE_SOLUTION = (Code.FINAL_REVIEW_DEFECT, Code.FINAL_REVIEW_WORKAROUND)


class _DisputeRuling(BaseModel):
    ruling: Literal["stands", "wrong", "spec_conflicts"]
    reason: str
    quotes: list[Citation] = []


@dataclass(frozen=True)
class DisputeResolver:
    """Gets a ruling on each failing item or project-wide check that is disputed, and acts on it."""

    context: RunContext
    reviewer: StructuredAgent
    spec: str
    settings: Settings
    replanner: Replanner | None
    """None for a plan that a person wrote, which only they may revise."""

    def resolve(self, task_key: str) -> bool:
        """Resolve the last attempt's disputes. Return True if the next prompt changes."""
        plan = self.context.plan
        state = self.context.state
        assert plan is not None
        failures = self._failed_keys_by_attempt(task_key)
        failing = [item for item in plan.items if item.key in failures[-1]]

        evidence = DisputeEvidence(self.context, self.settings, self.spec, task_key)
        prompt_changes = resolve_disputed_findings(evidence, self.reviewer)
        for item in failing:
            failure_count = sum(item.key in keys for keys in failures)
            self._dispute_if_suspect(plan, item, failure_count)
            if item.key in state.disputes and item.key not in state.rulings:
                self._get_ruling(plan, item, evidence)
                if state.disputes[item.key].by == "generator":
                    prompt_changes = True

        rulings = [state.rulings[item.key] for item in failing if item.key in state.rulings]
        against = [ruling for ruling in rulings if ruling.claim in _RULINGS_AGAINST]
        if against:
            self._revise_or_block(plan, against)
            return True
        return prompt_changes

    def _failed_keys_by_attempt(self, task_key: str) -> list[set[str]]:
        """Return the failed checks of each attempt whose verdict is still current."""
        state = self.context.state
        failures = []
        for attempt in state.task(task_key).attempts:
            if not state.is_outdated(attempt):
                checks = attempt.verdict.checks
                failures.append({check.key for check in checks if check.status == "failed"})
        return failures

    def _dispute_if_suspect(self, plan: Plan, item: Item, failure_count: int) -> None:
        """Dispute a model's hidden check that keeps failing, since the generator cannot see it."""
        if self.replanner is None or not plan.is_hidden(item):
            return
        if failure_count < _FAILURES_BEFORE_DISPUTE or item.key in self.context.state.disputes:
            return
        reason = f"A model wrote this hidden check, and it has failed {failure_count} times."
        self.context.record.emit(Disputed(item=item.key, reason=reason, by="harness"))

    def _get_ruling(self, plan: Plan, item: Item, evidence: DisputeEvidence) -> None:
        """Ask the reviewer, who sees nothing that the generator said.

        It sees the solution only if the item is about a defect or a workaround in it.
        """
        state = self.context.state
        on_base = "It was not run there."
        if item.key in state.on_base:
            on_base = f"{state.on_base[item.key].status}: {state.on_base[item.key].account}"
        origin = _origin_of(state, item.key)
        if origin == Code.FINAL_REVIEW_REGRESSION:
            on_base = "passed: it held in every replay."
        sees_solution = origin in _ABOUT_THE_SOLUTION
        texts = evidence.texts(_describe_item(plan, item), on_base, with_diff=sees_solution)
        files = evidence.change.tree if sees_solution else evidence.change.base
        session = ReviewSession(
            self.reviewer,
            "doubt",
            _DisputeRuling,
            partial(_verify_ruling, CitationVerifier(texts, files), item.key),
            required_subjects=[item.key],
            files=files,
            max_turns=_MAX_REVIEW_TURNS,
        )

        def record(event: Reviewed) -> None:
            event = with_ruling(event, item.key)
            self.context.record.emit(event.model_copy(update={"secret": plan.is_hidden(item)}))

        session.run(record, texts=texts, subject=_SUBJECTS.get(origin, "item"))

    def _revise_or_block(self, plan: Plan, rulings: Sequence[ReviewClaim]) -> None:
        obstacle: str | None
        origins = {each.subject: _origin_of(self.context.state, each.subject) for each in rulings}
        on_solution = [each for each in rulings if origins[each.subject] in _ABOUT_THE_SOLUTION]
        if any(ruling.claim == "spec_conflicts" for ruling in rulings):
            obstacle = "The spec has to be settled first."
        elif on_solution:
            # The planner is never shown the solution, so it could not correct such an item.
            # The other rulings are acted on once the attempt has been evaluated again.
            rulings = on_solution
            subject = _SUBJECTS[origins[rulings[0].subject]]
            obstacle = f"The reviewers disagree about a {subject}, so a person has to read it."
        elif self.replanner is None:
            obstacle = "Only its author may revise the plan."
        else:
            obstacle = self.replanner.revise(rulings, self.spec)
        if obstacle is None:
            return
        for ruling in rulings:
            logger.info("The item %s is blocked. %s", ruling.subject, obstacle)
            self.context.record.emit(Blocked(finding=self._blocked_finding(plan, ruling, obstacle)))

    def _blocked_finding(self, plan: Plan, ruling: ReviewClaim, obstacle: str) -> Finding:
        """Return the finding that asks the plan's owner to settle the item."""
        item = next(item for item in plan.items if item.key == ruling.subject)
        owner = plan.owner or "the plan's owner"
        if ruling.claim == "wrong":
            problem = "is wrong"
        else:
            problem = "rests on a spec that contradicts itself"

        expected = item.text
        passages = passages_from(ruling, SPEC)
        if passages:
            expected = "the spec says " + " and ".join(f'"{passage}"' for passage in passages)

        if plan.is_hidden(item):
            observed = None  # The reviewer's reason could quote the check.
            evidence_path = f"evidence/doubts/hidden/{item.key}.json"
        else:
            observed = ruling.reason
            evidence_path = f"evidence/doubts/{item.key}.json"
        return Finding(
            check=item.key,
            code=Code.ITEM_BLOCKED,
            status="unresolved",
            message=f"For {owner}: the item {item.key} {problem}. {obstacle}",
            expected=expected,
            observed=observed,
            evidence=self.context.record.keep(evidence_path, ruling.model_dump_json(indent=2)),
        )


def describe_rulings(state: RunState, verdict: Verdict) -> list[str]:
    """Return, for the generator, why each disputed check that still needs work stands."""
    needing_work = {finding.check for finding in verdict.findings if finding.needs_work}
    secret = {claim.subject for each in state.reviews if each.secret for claim in each.remarks}
    return [
        f"### The ruling on your dispute of {key}\n\n{clip(ruling.reason, 1000)}"
        for key, ruling in state.rulings.items()
        if key in needing_work and key not in secret and ruling.claim != "unruled"
    ]


def _origin_of(state: RunState, key: str) -> Code | None:
    """Return the kind of fault for which a final review added the item, if one did."""
    findings = (finding for review in state.reviews for finding in review.findings)
    return next((finding.code for finding in findings if finding.check == key), None)


def _verify_ruling(
    verifier: CitationVerifier, key: str, answer: _DisputeRuling
) -> Iterator[ReviewClaim]:
    # `stands` changes nothing, so it needs no evidence.
    needs_quote = answer.ruling != "stands"
    claim = verifier.verify(
        key, answer.ruling, answer.reason, answer.quotes, needs_quote=needs_quote
    )
    if answer.ruling == "wrong":
        claim = require_quotes(claim, CHECK)
    elif answer.ruling == "spec_conflicts":
        claim = require_quotes(claim, SPEC, 2)
    yield claim


def _describe_item(plan: Plan, item: Item) -> str:
    """Return the item as YAML, with every part of the plan that affects it."""
    task = next(task for task in plan.tasks if item in task.checklist)
    parts: dict[str, Any] = {"goal_of_its_task": task.goal}
    if plan.assumptions:
        parts["assumptions"] = plan.assumptions
    parts["item"] = item.model_dump(mode="json", exclude_unset=True)
    if item.given:
        flows = plan.model_dump(mode="json", exclude_unset=True)["flows"]
        parts["flows"] = {name: flows[name] for name in item.given}
    files = _files_used_by(plan, item)
    if files:
        parts["files"] = files
    return dump_plan_part(parts)


def _files_used_by(plan: Plan, item: Item) -> dict[str, str]:
    """Return a `pytest` item's own test files, and the helper files that no item names."""
    if not item.pytest:
        return {}
    files = plan.files
    if plan.is_hidden(item):
        files = files | plan.hidden_files
    return {
        path: text
        for path, text in files.items()
        if path in item.test_files or path not in plan.named_files
    }
