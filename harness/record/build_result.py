"""Builds the final result of a command from its record.

This needs no model and no sandbox, so every command has a result. A run's result starts from the
evaluator's verdict on the commit that was kept. Everything here can only lower that outcome.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from proofmill.evaluators.codes import Code
from proofmill.evaluators.formatting import clip, join_truncated, pluralize
from proofmill.evaluators.verdict import (
    Check,
    Finding,
    Note,
    Requirement,
    Strength,
    TriedMutant,
    Verdict,
    assess_requirements,
    integrity_finding,
    lower_outcome,
)
from proofmill.harness.errors import ErrorKind
from proofmill.harness.record.events import ReviewClaim, Reviewed, accepted_claims
from proofmill.harness.record.result import (
    FINAL_REVIEW_CHECK,
    PLAN_REVISION_CHECK,
    Concern,
    ReachedCap,
    Result,
    StopReason,
    TaskResult,
)
from proofmill.harness.record.state_from_events import RunState
from proofmill.harness.record.store import branch_name
from proofmill.tasks.plan.model import Plan, Task
from proofmill.tasks.plan.validate import ordered_tasks

REPORT_FILE = "report.html"
_CONCERN_LIMIT = 2000


@dataclass(frozen=True)
class RunStop:
    """Why a run stopped, with the details that go into its result."""

    reason: StopReason
    note: Note | None = None
    error: str | None = None
    error_kind: ErrorKind | None = None
    reached_cap: ReachedCap | None = None


def check_result(
    folder: Path, state: RunState, verdict: Verdict, stop: StopReason, commit: str | None
) -> Result:
    """Return the result of a command that evaluates one change, such as `check` or `pr`."""
    tasks = [_task_result(task, verdict) for task in _tasks_of(state.plan)]
    result = _to_result(folder, state, state.plan, verdict)
    return result.model_copy(update={"stop": stop, "commit": commit, "tasks": tasks})


def run_result(
    folder: Path,
    state: RunState,
    plan: Plan | None,
    stop: RunStop,
    unconfirmed_retirement: Note | None = None,
) -> Result:
    """Return the result of a run: the verdict on its last commit, held to the whole plan."""
    verdict = state.kept or Verdict(outcome="unresolved")
    if unconfirmed_retirement and state.kept:
        verdict = _with_retirement(verdict, unconfirmed_retirement)
    verdict = _with_stop(_with_tasks_set_aside(verdict, state), stop)
    if plan:
        verdict = _with_unreached_items(verdict, state, plan)
        verdict = _with_reviews(verdict, state, plan)

    branch = None
    if state.started and state.tip:
        branch = branch_name(state.started.run)
    tasks = [_task_result_in_run(task, state, verdict) for task in _tasks_of(plan)]
    progress = {
        "stop": stop.reason,
        "error_kind": stop.error_kind,
        "reached_cap": stop.reached_cap,
        "commit": state.tip,
        "branch": branch,
        "iterations": sum(task.iterations for task in tasks),
        "tasks": tasks,
    }
    result = _to_result(folder, state, plan, verdict).model_copy(update=progress)
    if plan and state.mutants_tried:
        return _with_mutants(result, plan, state.mutants_tried.mutants)
    return result


def killed_result(folder: Path, state: RunState, plan: Plan | None) -> Result:
    """Return the result of a run that was killed before it could write one."""
    return run_result(folder, state, plan, RunStop("interrupted"))


def _to_result(folder: Path, state: RunState, plan: Plan | None, verdict: Verdict) -> Result:
    """Return the verdict as a result, with the facts that every command reports."""
    started = state.started
    assert started is not None
    result = Result(
        **dict(verdict),
        run=started.run,
        amends=started.amends,
        command=started.command,
        base=started.base,
        sandbox=started.sandbox,
        replayed=started.replayed,
        usage=state.usage,
        usage_by_role=state.usage_by_role,
        revisions=state.revisions,
        concerns=_concerns(state),
        record=str(folder),
    )
    if state.locked:
        result = result.model_copy(update={"plan_revision": state.locked.revision})
    if plan:
        result = result.model_copy(update={"owner": plan.owner, "assumptions": plan.assumptions})
    return result


def _concerns(state: RunState) -> list[Concern]:
    """Return each concern once, as it was last raised. Outdated ones come last."""
    concerns: dict[tuple[str, str], Concern] = {}
    for event in state.concerns:
        text = clip(event.text.strip(), _CONCERN_LIMIT)
        outdated = bool(event.tree and state.kept_tree and event.tree != state.kept_tree)
        concern = Concern(by=event.by, text=text, task=event.task, outdated=outdated)
        concerns[event.by, text] = concern
    return sorted(concerns.values(), key=lambda concern: concern.outdated)


def _tasks_of(plan: Plan | None) -> list[Task]:
    if plan is None:
        return []
    return list(ordered_tasks(plan))


def _task_result(task: Task, verdict: Verdict) -> TaskResult:
    """Return a task's result: the worst status among its items."""
    keys = {item.key for item in task.checklist}
    statuses = {check.status for check in verdict.checks if check.key in keys}
    for status in ("failed", "not_run", "unresolved", "passed"):
        if status in statuses:
            return TaskResult(key=task.key, status=status)
    return TaskResult(key=task.key, status="not_run")


def _task_result_in_run(task: Task, state: RunState, verdict: Verdict) -> TaskResult:
    """Return a task's result by its own verdict. What that left open, the last verdict settles."""
    if task.key in state.built_tasks:
        return _task_result(task, verdict)
    result = state.task_result(task.key)
    progress = state.task(task.key)
    status = result.status
    if task.key in state.on_branch[:-1]:
        if status == "unresolved" and _settles(verdict, progress.best.verdict):
            status = "passed"
    elif task.key not in state.on_branch and progress.attempts:
        waits_for_turn = not progress.needs_work or state.is_outdated(progress.best)
        if waits_for_turn and not progress.set_aside:
            status = "not_run"
    return result.model_copy(update={"status": status})


def _settles(last: Verdict, earlier: Verdict) -> bool:
    """Return whether the last verdict passes, or passes each check that the earlier one did not."""
    settled = {check.key for check in last.checks if not check.blocks_pass}
    doubted = {check.key for check in earlier.checks if check.blocks_pass}
    return last.outcome == "passed" or bool(doubted and doubted <= settled)


def _with_mutants(result: Result, plan: Plan, tried: list[TriedMutant]) -> Result:
    """Count what the items and the tests caught together, in place of the tests alone."""
    strength = Strength.of(tried)
    caught = {}
    if strength.mutants > strength.untried:
        for key in plan.requirements:
            items = {item.key for item in plan.items if key in item.covers and not item.review}
            if items:
                caught[key] = sum(not items.isdisjoint(mutant.caught_by) for mutant in tried)
    result = result.model_copy(update={"strength": strength, "caught_by_requirement": caught})
    if not strength.untried:
        return result
    text = (
        f"{pluralize(strength.untried, 'wrong version')} of the work could not be tried against "
        "every check. For more time, raise checks.test-strength.timeout"
    )
    return result.with_notes(Note(code=Code.MUTANTS_UNTRIED, text=text, not_checked=True))


def _with_retirement(verdict: Verdict, note: Note) -> Verdict:
    """Add the finding that the attempts' verdicts left out, so that none was spent on it."""
    finding = integrity_finding(note.code, note.text, accept="tests")
    outcome = lower_outcome(verdict.outcome, "unresolved")
    return verdict.model_copy(update={"outcome": outcome, "findings": [*verdict.findings, finding]})


def _with_stop(verdict: Verdict, stop: RunStop) -> Verdict:
    """Lower the outcome of a run that did not reach its end, and say why."""
    if stop.note:
        verdict = verdict.with_notes(stop.note)
    if stop.reason == "done":
        return verdict
    if stop.reason == "error":
        changes = {"outcome": lower_outcome(verdict.outcome, "error"), "error": stop.error}
        return Verdict(**dict(verdict) | changes)
    return verdict.model_copy(update={"outcome": lower_outcome(verdict.outcome, "unresolved")})


def _with_tasks_set_aside(verdict: Verdict, state: RunState) -> Verdict:
    """Add what stands against each task that did not pass, and that is not on the branch."""
    for task in state.tasks.values():
        if not task.set_aside or task.key in state.on_branch:
            continue
        own = task.best.verdict
        findings = [finding for finding in own.findings if finding.needs_work]
        checks = {check.key: check for check in verdict.checks}
        for check in own.checks:
            if any(finding.check == check.key for finding in findings):
                summary = f"in the task {task.key}: {check.summary}"
                checks[check.key] = check.model_copy(update={"summary": summary})
        lowered: Literal["failed", "unresolved"] = "unresolved"
        if own.outcome == "failed":
            lowered = "failed"
        changes = {
            "outcome": lower_outcome(verdict.outcome, lowered),
            "checks": list(checks.values()),
            "findings": [*verdict.findings, *findings],
        }
        text = (
            f"The task {task.key} did not pass, and is not on the branch. "
            f"Its best attempt is commit {task.best.event.commit[:10]}"
        )
        note = Note(code=Code.TASK_SET_ASIDE, text=text)
        verdict = verdict.model_copy(update=changes).with_notes(note)
    return verdict


def _with_unreached_items(verdict: Verdict, state: RunState, plan: Plan) -> Verdict:
    """Add the items that were not run on the last commit. With any, the run has not passed."""
    evaluated = {check.key for check in verdict.checks}
    missing = []
    for task in plan.tasks:
        code, summary = Code.ITEM_NOT_REACHED, "not reached"
        if task.key in state.on_branch[:-1]:
            code, summary = Code.ITEM_DEFERRED, "not run again on the last commit"
        for item in task.checklist:
            if item.key not in evaluated:
                missing.append(Check(key=item.key, code=code, status="not_run", summary=summary))
    outcome = verdict.outcome
    if missing and outcome == "passed":
        outcome = "unresolved"
    return verdict.model_copy(update={"outcome": outcome, "checks": [*verdict.checks, *missing]})


def _with_reviews(verdict: Verdict, state: RunState, plan: Plan) -> Verdict:
    """Add what the final review, the plan's review, revisions and disputes showed."""
    final_reviews = [review for review in state.reviews if review.purpose == "last_pass"]
    notes = _final_review_gaps(verdict, plan, final_reviews)
    notes += _plan_review_gaps(state, plan)
    notes += _dispute_notes(state)

    claims = _final_claims(final_reviews)
    if final_reviews:
        verdict = _with_confirmed_faults(verdict, final_reviews[-1])
    requirements = []
    for requirement in assess_requirements(plan, verdict.checks):
        requirements.append(_with_claim(requirement, claims.get(requirement.key)))

    undecided = [claim for claim in claims.values() if claim.claim == "unresolved"]
    added_checks = _final_review_checks(final_reviews, undecided) + _revision_checks(state)
    outcome = verdict.outcome
    if outcome == "passed" and any(check.status != "passed" for check in added_checks):
        outcome = lower_outcome(outcome, "unresolved")
    changes = {
        "outcome": outcome,
        "checks": [*verdict.checks, *added_checks],
        "findings": [*verdict.findings, *map(_undecided_finding, undecided)],
        "requirements": requirements,
    }
    return verdict.model_copy(update=changes).with_notes(*notes)


def _with_confirmed_faults(verdict: Verdict, review: Reviewed) -> Verdict:
    """Fail the items that the final review added and that no attempt was evaluated on.

    Each fault was replayed on the commit that is kept, so its item is known to fail there.
    """
    not_run = {check.key for check in verdict.checks if check.status == "not_run"}
    faults = {finding.check: finding for finding in review.findings if finding.check in not_run}
    if not faults:
        return verdict
    checks = []
    for check in verdict.checks:
        if check.key in faults:
            summary = faults[check.key].observed or ""
            code = Code.FINAL_REVIEW_FAULT
            checks.append(Check(key=check.key, code=code, status="failed", summary=summary))
        else:
            checks.append(check)
    changes = {
        "outcome": lower_outcome(verdict.outcome, "failed"),
        "checks": checks,
        "findings": [*verdict.findings, *faults.values()],
    }
    return verdict.model_copy(update=changes)


def _final_claims(final_reviews: list[Reviewed]) -> dict[str, ReviewClaim]:
    """Return the final review's claim about each requirement."""
    claims = {}
    # A review that found faults describes work that has changed since.
    if final_reviews and not final_reviews[-1].findings:
        for claim in accepted_claims(final_reviews[-1].remarks):
            claims[claim.subject] = claim
    # An undecided requirement stays so: neither a fix nor a later review takes that back.
    for review in final_reviews:
        for claim in accepted_claims(review.remarks):
            if claim.claim == "unresolved":
                claims[claim.subject] = claim
    return claims


def _with_claim(requirement: Requirement, claim: ReviewClaim | None) -> Requirement:
    if claim is None:
        return requirement
    status = requirement.status
    if status == "supported" and claim.claim == "unresolved":
        status = "unresolved"
    quotes = [str(quote) for quote in claim.quotes]
    changes = {"status": status, "review": claim.reason, "quotes": quotes}
    return requirement.model_copy(update=changes)


def _undecided_finding(claim: ReviewClaim) -> Finding:
    return Finding(
        check=FINAL_REVIEW_CHECK,
        code=Code.FINAL_REVIEW_UNRESOLVED,
        status="unresolved",
        message=f"The reviewer cannot tell whether {claim.subject} is met",
        observed=claim.reason,
        detail="\n".join(str(quote) for quote in claim.quotes),
    )


def _final_review_checks(
    final_reviews: list[Reviewed], undecided: list[ReviewClaim]
) -> list[Check]:
    """Return the check that stands for the final review, if there is one to show."""
    if not final_reviews:
        return []
    review = final_reviews[-1]
    key = FINAL_REVIEW_CHECK
    if not review.answered:
        summary = "the reviewer gave no valid answer"
        return [
            Check(key=key, code=Code.FINAL_REVIEW_UNANSWERED, status="not_run", summary=summary)
        ]

    rejected = len(review.remarks) - len(accepted_claims(review.remarks))
    suffix = ""
    if rejected:
        suffix = f" ({pluralize(rejected, 'claim')} rejected)"
    if undecided:
        summary = f"{join_truncated([claim.subject for claim in undecided])} left in doubt{suffix}"
        return [
            Check(key=key, code=Code.FINAL_REVIEW_UNRESOLVED, status="unresolved", summary=summary)
        ]
    if review.findings:
        return []  # Its faults are items of the plan now, and have checks of their own.
    return [Check(key=key, code=Code.PASSED, status="passed", summary=f"no fault shown{suffix}")]


def _revision_checks(state: RunState) -> list[Check]:
    """Return the check that stands for revisions which weaken the plan, if there are any."""
    key = PLAN_REVISION_CHECK
    waiting = [revision for revision in state.revisions if revision.waits]
    if waiting:
        weakened = [name for revision in waiting for name in revision.weakens]
        summary = (
            f"revision {waiting[-1].revision} drops or weakens {join_truncated(weakened, 10)}; "
            "no person accepted it"
        )
        return [Check(key=key, code=Code.REVISION_UNACCEPTED, status="not_run", summary=summary)]
    if any(revision.weakens for revision in state.revisions):
        return [Check(key=key, code=Code.PASSED, status="passed", summary="a person accepted it")]
    return []


def _final_review_gaps(verdict: Verdict, plan: Plan, final_reviews: list[Reviewed]) -> list[Note]:
    """Return a note if no reviewer has seen the work in its final state."""
    if final_reviews and final_reviews[-1].findings:
        text = "No reviewer looked at the work again after the faults that it last found"
    elif not final_reviews and plan.requirements and verdict.outcome == "passed":
        text = "No reviewer looked for faults that the checklist misses"
    else:
        return []
    return [Note(code=Code.FINAL_REVIEW_MISSING, text=text, not_checked=True)]


def _plan_review_gaps(state: RunState, plan: Plan) -> list[Note]:
    """Return notes on what the last review of the plan left unsettled."""
    plan_reviews = [review for review in state.reviews if review.purpose == "plan"]
    if not plan_reviews:
        return []
    review = plan_reviews[-1]
    notes = []
    if not review.answered:
        text = "The plan was not reviewed: the reviewer gave no answer"
        notes.append(Note(code=Code.PLAN_NOT_REVIEWED, text=text, not_checked=True))

    keys = {*plan.requirements, *(item.key for item in plan.items)}
    for claim in accepted_claims(review.remarks):
        if claim.claim not in ("invented", "weak", "unfair"):
            continue
        subject = claim.subject
        if subject not in keys:
            subject = "a part of the plan"
        reason = clip(claim.reason, 300)
        if review.secret:  # The reason may quote a hidden check.
            reason = "see events.jsonl"
        text = f"The plan's reviewer still finds {subject} {claim.claim}: {reason}"
        notes.append(Note(code=Code.PLAN_OBJECTION, text=text, not_checked=True))
    return notes


def _dispute_notes(state: RunState) -> list[Note]:
    """Return a note for each item that the generator disputes, with the ruling on it."""
    notes = []
    for key, dispute in state.disputes.items():
        if dispute.by != "generator":
            continue
        text = f'The generator disputes {key}: "{clip(dispute.reason, 400)}"'
        ruling = state.rulings.get(key)
        if ruling is None or ruling.claim == "unruled":
            text += " Nobody ruled on that."
        elif ruling.claim == "stands":
            text += " The reviewer compared the item with the spec, and it stands."
        notes.append(Note(code=Code.ITEM_DISPUTED, text=text))
    return notes
