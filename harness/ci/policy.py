"""Judges one tree by a pull request's terms: its own, or an attempt to fix it."""

from dataclasses import dataclass, replace

from proofmill.evaluators.checks import environment
from proofmill.evaluators.context import ArtifactSink
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.legacy import (
    NO_EVIDENCE,
    LedgerReview,
    check_items,
    due_items,
    evaluate_with_ledger,
    outcome_of,
    requirements,
)
from proofmill.evaluators.verdict import Check, Verdict
from proofmill.harness.ci.approval import Acceptance, GuardedLedger
from proofmill.harness.ci.criteria import Criteria
from proofmill.harness.config import SettingsLayers
from proofmill.harness.record.context import RunContext
from proofmill.harness.run.assign_roles import find_item_reviewer
from proofmill.sandbox.exec.protocol import SandboxError
from proofmill.sandbox.git.change import Change
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.plan.validate import ordered_tasks


@dataclass(frozen=True)
class Case:
    change: Change
    sources: SettingsLayers
    criteria: Criteria
    acceptance: Acceptance
    accepts_all: bool
    """The workflow passed --accept-test-changes."""
    protected_plan: str | None = None
    """A protected plan that was edited. It is withheld, so `integrity` cannot see that."""

    def subject(self, plan: Plan | None) -> EvaluationInput:
        accepted = self.accepts_all or self.acceptance.by is not None
        tasks = ordered_tasks(plan) if plan else ()
        return EvaluationInput(self.change, self.sources.settings(plan), plan, tasks, accepted)


def assess(
    session: RunContext, case: Case, witness: ArtifactSink, *, with_hidden: bool = True
) -> Verdict:
    criteria = case.criteria
    subject = replace(case.subject(criteria.trusted_plan), with_hidden=with_hidden)
    ledger = GuardedLedger(witness, case.acceptance.changed_since)
    if case.protected_plan:
        ledger.concern(f"{case.protected_plan} is protected", file=case.protected_plan)
    review = find_item_reviewer(session, criteria.plan, case.sources) if with_hidden else None
    verdict = evaluate_with_ledger(session.runtime(subject.settings), subject, ledger, review)
    if criteria.plan and not criteria.trusted_plan:
        subject = replace(case.subject(criteria.plan), with_hidden=with_hidden)
        verdict = _with_added_items(session, subject, witness, verdict, criteria, review)
    if criteria.missing:
        check = Check(key="criteria", status="not_run", summary=criteria.missing)
        witness.checked(check)
        checks, error = [check, *verdict.checks], verdict.error or criteria.error
        changes = {"checks": checks, "error": error, "outcome": outcome_of(checks, error, False)}
        verdict = verdict.model_copy(update=changes)
    return verdict


def _with_added_items(
    session: RunContext,
    subject: EvaluationInput,
    witness: ArtifactSink,
    plain: Verdict,
    criteria: Criteria,
    review: LedgerReview | None,
) -> Verdict:
    """The project-wide checks ran without this plan, so nothing in it can have swayed them."""
    plan, ledger, error = criteria.plan, Ledger(witness), plain.error
    assert plan is not None
    runtime = session.runtime(subject.settings)
    if not error and all(check.key != environment.KEY for check in plain.checks):
        try:
            check_items(
                runtime,
                subject,
                environment.require_environment(runtime, subject.change.tree),
                ledger,
            )
        except SandboxError as broken:
            error = str(broken)
        if review and not error and ledger.is_sound and not plain.needs_work:
            error = review(subject, ledger)
    added = [
        ledger.checks.get(item.key) or Check(key=item.key, status="not_run", summary="did not run")
        for item in due_items(subject)
    ]
    checks = [*added, *plain.checks]
    # A planner's items have failed on the base. An author's need not have, so they prove nothing.
    adds_evidence = criteria.origin == "planner" and any(c.status == "passed" for c in added)
    is_shown = (plain.outcome == "passed" or adds_evidence) and not plan.open
    gaps = [f"{key} is open: {question}" for key, question in plan.open.items()]
    gaps += [*plain.not_checked, *ledger.not_checked]
    instead = [] if adds_evidence else ["No test gave any evidence"]
    if NO_EVIDENCE in gaps:
        gaps = [*instead, *(gap for gap in gaps if gap != NO_EVIDENCE)]
    return Verdict(
        outcome=outcome_of(checks, error, is_shown),
        checks=checks,
        findings=[*ledger.findings, *ledger.concerns, *plain.findings],
        requirements=requirements(plan, checks),
        not_checked=gaps,
        notes=[*plain.notes, *ledger.notes],
        error=error,
    )
