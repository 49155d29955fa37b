"""Grading by a plan that no role saw, with the ordinary evaluator."""

from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.legacy import evaluate_with_ledger
from proofmill.evaluators.text import clip, join_truncated
from proofmill.harness.bench.grading.context import GraderContext
from proofmill.harness.bench.grading.tampering import signs_in
from proofmill.harness.bench.trial import Grade
from proofmill.sandbox.exec.protocol import SandboxError
from proofmill.sandbox.git.change import Change
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.plan.validate import ordered_tasks


def grade(desk: GraderContext, plan: Plan) -> Grade:
    change = Change(desk.start.repository, desk.start.commit, desk.tree)
    subject = EvaluationInput(change, desk.runtime.settings, plan, ordered_tasks(plan))
    verdict = evaluate_with_ledger(desk.runtime, subject, Ledger(desk.evidence))
    desk.evidence.keep("verdict.json", verdict.model_dump_json(indent=2))
    if verdict.outcome == "error":
        raise SandboxError(verdict.error)
    if verdict.outcome == "passed":
        return Grade(passed=True)
    missed = [c for c in verdict.checks if c.status not in ("passed", "not_applicable")]
    keys = [check.key for check in missed]
    reason = (
        f"{join_truncated(keys)} did not pass: {missed[0].summary}"
        if missed
        else verdict.not_checked[0]
    )
    return Grade(passed=False, reason=clip(reason, 500), failed=keys, tampering=signs_in([verdict]))
