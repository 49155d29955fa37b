"""The interface that took a `Ledger`. It goes once nothing calls it."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from proofmill.evaluators import registry
from proofmill.evaluators.checks.items import checklist
from proofmill.evaluators.codes import Code
from proofmill.evaluators.context import (
    Artifacts,
    CheckContext,
    CheckResult,
    EnvironmentPair,
    ReviewError,
)
from proofmill.evaluators.evaluate import evaluate
from proofmill.evaluators.inputs import EvaluationInput, Policy
from proofmill.evaluators.ledger import Ledger, results_of
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.verdict import Check, Note, Outcome, Verdict, decide_outcome
from proofmill.evaluators.verdict import assess_requirements as requirements
from proofmill.sandbox.env.environments import Environment
from proofmill.tasks.plan.model import Item

__all__ = ["requirements"]
LedgerReview = Callable[[EvaluationInput, Ledger], str | None]
NO_EVIDENCE = "No test and no item gave any evidence"


def outcome_of(checks: list[Check], error: str | None, is_shown: bool) -> Outcome:
    return decide_outcome(checks, error=error, has_evidence=is_shown, has_open_questions=False)


def _policy(subject: EvaluationInput) -> Policy:
    return Policy(
        include_hidden=subject.with_hidden, accept_test_changes=subject.accept_test_changes
    )


def due_items(subject: EvaluationInput) -> list[Item]:
    return checklist.due_items(subject, _policy(subject))


def check_items(
    runtime: EvaluationRuntime, subject: EvaluationInput, environment: Environment, ledger: Ledger
) -> None:
    pair = EnvironmentPair(environment, environment)
    context = CheckContext(runtime, subject, _policy(subject), Artifacts(ledger.sink), pair)
    for result in registry.check_items(context):
        ledger.record(result.key, result.summary, result.findings, result.status)
        ledger.concerns += result.integrity_findings


def evaluate_with_ledger(
    runtime: EvaluationRuntime,
    subject: EvaluationInput,
    ledger: Ledger,
    review: LedgerReview | None = None,
) -> Verdict:
    doubt = getattr(ledger, "_doubt", None)
    policy = replace(
        _policy(subject),
        changed_since_approval=getattr(ledger, "_changed_since", frozenset()),
        blocked_items=getattr(ledger, "_blocked", {}),
        awaiting_confirmation=doubt and Note(code=Code.RETIREMENT_UNCONFIRMED, text=doubt),
        integrity_findings=[*ledger.concerns, *getattr(ledger, "_unseen", [])],
        notes=[Note(code=Code.UNSPECIFIED, text=text) for text in ledger.notes],
    )

    def adapted(context: CheckContext) -> Iterator[CheckResult]:
        assert review is not None
        scratch = Ledger.on(context)
        scratch.outputs.update(context.artifacts.outputs)
        before = {result.key: result.as_check() for result in context.earlier}
        scratch.checks.update(before)
        error = review(subject, scratch)
        scratch.checks = {k: c for k, c in scratch.checks.items() if c is not before.get(k)}
        yield from results_of(scratch, None)
        if error:
            raise ReviewError(error)

    return evaluate(runtime, subject, policy, ledger.sink, adapted if review else None)
