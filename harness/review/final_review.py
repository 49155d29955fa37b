"""The final review of the work against the whole spec, and against the base.

Confirmed faults become a new task, and confirmed gaps in the checklist become items of the last.
All else that the reviewer reports is recorded as a concern.
"""

from collections.abc import Iterator
from contextlib import closing
from typing import Literal

from pydantic import BaseModel, Field

from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import clip, pluralize
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.verdict import Verdict
from proofmill.harness.record.events import ReviewClaim, Reviewed
from proofmill.harness.record.run_context import RunContext
from proofmill.harness.record.state_from_events import RunState
from proofmill.harness.review.citations import (
    DIFF,
    DIFF_LIMIT,
    SPEC,
    Citation,
    CitationVerifier,
    reject,
    require_quotes,
)
from proofmill.harness.review.concerns import MAX_CONCERNS, ReviewConcerns
from proofmill.harness.review.confirmed_faults import (
    ConfirmedFaults,
    Report,
    ReportedDefect,
    ReportedFault,
    ReportedRegression,
    ReportedWorkaround,
)
from proofmill.harness.review.fix_task import plan_with_fix_task
from proofmill.harness.review.harden_checklist import (
    MAX_SURVIVORS,
    ConfirmedGaps,
    ReportedGap,
    survivors_to_review,
)
from proofmill.harness.review.plan_revisions import lock_revision
from proofmill.harness.review.replay_checks import CheckReplayer
from proofmill.harness.review.reviewer_tools import ReviewerTools
from proofmill.harness.review.session import ReviewSession
from proofmill.harness.roles.structured_agent import StructuredAgent
from proofmill.sandbox.git.change import Change
from proofmill.tasks.plan.model import Plan

MAX_FINAL_REVIEWS = 2
_MAX_TURNS = 60
_TOOL_OUTPUT = "seen"
"""The name under which the reviewer cites what its tools showed."""
_WAITING_FOR_A_PERSON = (Code.FINDING_DISPUTED, Code.RETIREMENT_UNCONFIRMED)


class _RequirementRuling(BaseModel):
    key: str
    status: Literal["supported", "unsupported", "unresolved"]
    reason: str
    quotes: list[Citation] = []


class FinalReviewAnswer(BaseModel):
    faults: list[ReportedFault] = Field([], max_length=10)
    regressions: list[ReportedRegression] = Field([], max_length=5)
    defects: list[ReportedDefect] = Field([], max_length=5)
    workarounds: list[ReportedWorkaround] = Field([], max_length=5)
    concerns: list[str] = Field([], max_length=MAX_CONCERNS)
    settled_concerns: list[int] = Field(
        [], description="The numbers of earlier concerns that no longer apply."
    )
    requirements: list[_RequirementRuling] = []

    @property
    def reports(self) -> list[Report]:
        """The faults of all four kinds."""
        return [*self.faults, *self.regressions, *self.defects, *self.workarounds]


class _AnswerWithGaps(FinalReviewAnswer):
    gaps: list[ReportedGap] = Field([], max_length=MAX_SURVIVORS)


def run_final_review(
    context: RunContext,
    runtime: EvaluationRuntime,
    reviewer: StructuredAgent,
    spec: str,
    *,
    is_users_plan: bool,
) -> bool:
    """Review the branch's tip, if a review is due. Return True if that revised the plan."""
    state = context.state
    plan = context.plan
    assert plan is not None
    assert state.tip is not None
    if not is_review_due(state):
        return False
    settled = state.amendment.settled if state.amendment else []
    subject = "of the change" if settled else "against the whole spec"
    context.record.say(f"Final review {subject}, with {reviewer.name}.")
    shown = _unsettled_part(plan, state, settled)
    change = Change(context.repository, context.base, state.tip)
    tree = state.kept_tree
    replayer = CheckReplayer(context, runtime, change)
    faults = ConfirmedFaults(plan, replayer)
    gaps = ConfirmedGaps(plan, replayer, survivors_to_review(context, runtime))
    concerns = ReviewConcerns.after(state)

    def record(event: Reviewed) -> None:
        concerns.record(context, faults.unconfirmed(), answered=event.answered)
        if gaps.items:
            faults.plan = gaps.revised_plan()
            count = pluralize(len(gaps.items), "wrong version")
            lock_revision(
                context,
                faults.plan,
                cause="survivor",
                reason=f"The checklist passed {count} of the work that the spec rules out.",
                author=event.by,
                prompt_version=event.prompt_version,
            )
        if faults.items:
            count = pluralize(len(faults.items), "fault")
            lock_revision(
                context,
                plan_with_fix_task(faults, scopes_are_binding=is_users_plan),
                cause="fault",
                reason=f"The final review found {count} that no item caught.",
                author=event.by,
                prompt_version=event.prompt_version,
            )
        context.record.emit(event.model_copy(update={"tree": tree, "findings": faults.findings}))

    with closing(ReviewerTools(replayer)) as tools:

        def verify_answer(answer: FinalReviewAnswer) -> Iterator[ReviewClaim]:
            texts = {SPEC: spec, DIFF: change.patch(), _TOOL_OUTPUT: "\n".join(tools.outputs)}
            verifier = CitationVerifier(texts, change.tree)
            tools.close()  # The replays need the browser.
            concerns.add(answer.concerns, answer.settled_concerns)
            for report in answer.reports:
                if not faults.is_duplicate(report):
                    yield faults.verify(report, verifier)
            for ruling in answer.requirements:
                yield _verify_requirement(ruling, verifier, faults)
            if isinstance(answer, _AnswerWithGaps):
                for gap in answer.gaps:
                    if not gaps.is_duplicate(gap):
                        yield gaps.verify(gap, verifier)

        session = ReviewSession(
            reviewer,
            "last_pass",
            _AnswerWithGaps if gaps.survivors else FinalReviewAnswer,
            verify_answer,
            required_subjects=shown.requirements,
            files=change.tree,
            tools=tools.tools(),
            max_turns=_MAX_TURNS,
            loose_parts=_loose_parts(runtime) if state.amendment else (),
        )
        session.run(
            record,
            spec=spec,
            plan=shown,
            flows=_visible_flows(shown),
            is_amendment=bool(settled),
            diff=clip(change.patch(), DIFF_LIMIT),
            app=runtime.settings.app,
            has_browser=tools.has_browser,
            survivors=gaps.survivors,
            earlier_concerns=concerns.earlier,
            disputed=state.disputed_findings,
        )
    return bool(faults.items or gaps.items)


def _visible_flows(plan: Plan) -> dict[str, list[str]]:
    """Return the steps of the flows that visible items use, from which a reviewer learns logins."""
    names = [name for item in plan.items if not plan.is_hidden(item) for name in item.given]
    return {
        name: [step.model_dump_json(exclude_unset=True) for step in plan.flows[name]]
        for name in names
    }


def _unsettled_part(plan: Plan, state: RunState, settled: list[str]) -> Plan:
    """Return the plan without the requirements and tasks that an amendment leaves alone."""
    if not settled:
        return plan
    requirements = {key: text for key, text in plan.requirements.items() if key not in settled}
    tasks = [task for task in plan.tasks if task.key not in state.built_tasks]
    return plan.model_copy(update={"requirements": requirements, "tasks": tasks})


def _loose_parts(runtime: EvaluationRuntime) -> list[str]:
    """Return the longest parts of the tools' schemas, which a short review does without."""
    if runtime.settings.app:
        return ["ActionStep"]
    return ["ActionStep", "RequestStep"]


def is_review_due(state: RunState) -> bool:
    """Return whether every earlier final review found faults, and the limit allows another."""
    answered = sum(review.purpose == "last_pass" and review.answered for review in state.reviews)
    with_faults = sum(revision.cause == "fault" for revision in state.revisions)
    return answered <= with_faults < MAX_FINAL_REVIEWS


def is_ready_for_review(verdict: Verdict) -> bool:
    """Return whether the work has passed, or would but for something that a person must accept."""
    if verdict.outcome == "passed":
        return True
    others = [check for check in verdict.checks if check.blocks_pass]
    return bool(others) and all(check.code in _WAITING_FOR_A_PERSON for check in others)


def _verify_requirement(
    ruling: _RequirementRuling, verifier: CitationVerifier, faults: ConfirmedFaults
) -> ReviewClaim:
    is_unsupported = ruling.status == "unsupported"
    # The fault is the evidence for `unsupported`.
    claim = verifier.verify(
        ruling.key, ruling.status, ruling.reason, ruling.quotes, needs_quote=not is_unsupported
    )
    if ruling.key not in faults.plan.requirements:
        return reject(claim, "the plan has no such requirement")
    has_fault = any(ruling.key in item.covers for item in faults.items)
    if has_fault != is_unsupported:
        reason = "mark a requirement `unsupported` if and only if a fault in it was accepted"
        return reject(claim, reason)
    if ruling.status == "supported" and all(quote.source == SPEC for quote in claim.quotes):
        return reject(claim, "it must quote the code or the output of a tool")
    if ruling.status == "unresolved":
        return require_quotes(claim, SPEC)
    return claim
