"""Disputes of a project-wide check, such as mypy. Each of its findings is ruled on once.

A finding whose dispute is upheld needs no more work, and keeps the run `unresolved`.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import BaseModel, Field

from proofmill.evaluators.checks.upheld_disputes import as_disputed, identity_of
from proofmill.evaluators.codes import Code
from proofmill.evaluators.critique import describe_group
from proofmill.evaluators.formatting import clip
from proofmill.evaluators.inputs import EvaluationInput, Policy
from proofmill.evaluators.verdict import Finding
from proofmill.harness.record.events import Blocked, ReviewClaim, Reviewed
from proofmill.harness.record.run_context import RunContext
from proofmill.harness.review.citations import Citation, CitationVerifier, reject, require_quotes
from proofmill.harness.review.dispute_evidence import CHECK, DisputeEvidence, with_ruling
from proofmill.harness.review.session import ReviewSession
from proofmill.harness.roles.structured_agent import StructuredAgent
from proofmill.sandbox.git.change import Change

_MAX_FINDINGS = 30
_MAX_TURNS = 25


class _FindingsRuling(BaseModel):
    ruling: Literal["stands", "wrong"]
    findings: list[int] = Field(
        [], description="For `wrong`: the numbers of those that are. Leave out to mean all."
    )
    reason: str
    quotes: list[Citation] = []


def resolve_disputed_findings(evidence: DisputeEvidence, reviewer: StructuredAgent) -> bool:
    """Get a ruling on the last attempt's disputed findings. Return True if one was given."""
    context = evidence.context
    state = context.state
    assert context.plan is not None
    item_keys = {item.key for item in context.plan.items}
    has_ruled = False
    for key in sorted(state.open_disputes - item_keys):
        findings = _not_ruled_on(evidence, key)
        if findings:
            _get_ruling(evidence, reviewer, key, findings)
            has_ruled = True
    _block_upheld(context)
    return has_ruled


def _not_ruled_on(evidence: DisputeEvidence, key: str) -> list[Finding]:
    seen = {identity_of(finding) for finding in evidence.context.state.ruled_findings}
    findings = []
    for finding in evidence.attempt.verdict.findings:
        # The finding for hidden tests that no item names says nothing that could be ruled on.
        if finding.check != key or finding.code == Code.HIDDEN_ITEM_FAILED:
            continue
        if finding.needs_work and identity_of(finding) not in seen:
            seen.add(identity_of(finding))
            findings.append(finding)
    return findings[:_MAX_FINDINGS]


def _block_upheld(context: RunContext) -> None:
    """Record each upheld finding that is not yet blocked. A killed run can have left some."""
    state = context.state
    for review in state.reviews:
        for finding in review.findings:
            if finding.code == Code.FINDING_DISPUTED and finding not in state.disputed_findings:
                context.record.emit(Blocked(finding=finding))


def _get_ruling(
    evidence: DisputeEvidence, reviewer: StructuredAgent, key: str, findings: list[Finding]
) -> None:
    """Ask the reviewer, who sees the code, and nothing that the generator said about it."""
    context = evidence.context
    context.record.say(f"Ruling on the dispute of {key}, with {reviewer.name}.")
    check = f"The check `{key}` reports:\n\n{_describe(findings)}"
    texts = evidence.texts(check, _result_on_base(evidence, key), with_diff=True)
    verifier = CitationVerifier(texts, evidence.change.tree)
    all_numbers = range(1, len(findings) + 1)
    ruled = list(findings)

    def verify_answer(answer: _FindingsRuling) -> Iterator[ReviewClaim]:
        is_upheld = answer.ruling == "wrong"
        claim = verifier.verify(
            key, answer.ruling, answer.reason, answer.quotes, needs_quote=is_upheld
        )
        if is_upheld:
            claim = require_quotes(claim, CHECK)
        if not set(answer.findings) <= set(all_numbers):
            claim = reject(claim, f"the findings have the numbers 1 to {len(findings)}")
        if is_upheld and not claim.rejected:
            for number in answer.findings or all_numbers:
                ruled[number - 1] = as_disputed(findings[number - 1], claim.reason)
        yield claim

    def record(event: Reviewed) -> None:
        update = {"tree": evidence.change.target_id, "findings": ruled}
        context.record.emit(with_ruling(event, key).model_copy(update=update))

    session = ReviewSession(
        reviewer,
        "doubt",
        _FindingsRuling,
        verify_answer,
        required_subjects=[key],
        files=evidence.change.tree,
        max_turns=_MAX_TURNS,
    )
    session.run(record, texts=texts, subject="findings")


def _result_on_base(evidence: DisputeEvidence, key: str) -> str:
    """Evaluate the base by itself, where no problem is excused, and describe the check's result."""
    context = evidence.context
    base = evidence.change.base_id
    inputs = EvaluationInput(Change(context.repository, context.base, base), evidence.settings)
    policy = Policy(only_check=key, settings_fit_base=True)
    verdict = context.evaluate(inputs, policy, context.side_artifacts("base"))
    check = next((check for check in verdict.checks if check.key == key), None)
    if check is None:
        return verdict.error or "The check has nothing to report there."
    findings = [finding for finding in verdict.findings if finding.check == key]
    lines = [f"{check.status}: {check.summary}"]
    lines += [f"- {finding.place} {clip(finding.message, 300)}" for finding in findings]
    return "\n".join(lines)


def _describe(findings: Sequence[Finding]) -> str:
    paragraphs = []
    for number, finding in enumerate(findings, 1):
        lines = [f"{number}. {clip(finding.message, 1000)}"]
        lines += [f"{label}: {text}" for label, text in describe_group([finding]).items()]
        if finding.detail:
            lines.append(clip(finding.detail, 1500))
        paragraphs.append("\n".join(lines))
    return "\n\n".join(paragraphs)
