"""What the judging roles add to a run's verdict. They can lower it, and never raise it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from proofmill.evaluators.legacy import requirements
from proofmill.evaluators.text import clip, join_truncated, pluralize
from proofmill.evaluators.verdict import Check, Finding, Requirement, Verdict
from proofmill.harness.record.context import RunContext
from proofmill.harness.record.events import Reviewed
from proofmill.harness.record.remarks import ReviewClaim, accepted_claims
from proofmill.harness.record.result import LAST_PASS, REVISION, Result, StopReason
from proofmill.harness.record.state import RunState
from proofmill.harness.record.store import branch_name
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.plan.validate import ordered_tasks

_RULINGS = {
    "stands": "It was held against the spec, and stands.",
    "unruled": "Nobody ruled on that.",
}


def with_reviews(verdict: Verdict, history: RunState, plan: Plan) -> Verdict:
    passes = [review for review in history.reviews if review.purpose == "last_pass"]
    last = passes[-1] if passes else None
    unjudged = {check.key for check in verdict.checks if check.status == "not_run"}
    # The replay was on the commit that is kept, so these fail there before any attempt is judged.
    faults = {f.check: f for f in (last.findings if last else ()) if f.check in unjudged}
    checks = [
        Check(key=c.key, status="failed", summary=faults[c.key].observed or "")
        if c.key in faults
        else c
        for c in verdict.checks
    ]
    said = (
        {r.subject: r for r in accepted_claims(last.remarks)} if last and not last.findings else {}
    )
    # Mending a fault settles no doubt, and a later pass cannot take one back.
    said |= {
        r.subject: r for p in passes for r in accepted_claims(p.remarks) if r.claim == "unresolved"
    }
    doubts = [remark for remark in said.values() if remark.claim == "unresolved"]
    added = [*_last_pass(last, doubts), *_revision(history)]
    outcome = "failed" if faults else verdict.outcome
    if outcome == "passed" and any(check.status != "passed" for check in added):
        outcome = "unresolved"
    changes = {
        "outcome": outcome,
        "checks": [*checks, *added],
        "findings": [*verdict.findings, *faults.values(), *map(_doubt, doubts)],
        "requirements": [_assessed(r, said.get(r.key)) for r in requirements(plan, checks)],
        "not_checked": [*verdict.not_checked, *_gaps(verdict, history, plan, last)],
        "notes": [*verdict.notes, *_disputes(history)],
    }
    return verdict.model_copy(update=changes)


def _last_pass(last: Reviewed | None, doubts: list[ReviewClaim]) -> Iterator[Check]:
    if last is None:
        return
    thrown_out = len(last.remarks) - len(accepted_claims(last.remarks))
    aside = f" ({pluralize(thrown_out, 'claim')} thrown out)" * bool(thrown_out)
    if not last.answered:
        yield Check(
            key=LAST_PASS, status="not_run", summary="the reviewer gave no answer that counts"
        )
    elif doubts:
        keys = join_truncated([doubt.subject for doubt in doubts])
        yield Check(key=LAST_PASS, status="unresolved", summary=f"{keys} left in doubt{aside}")
    elif not last.findings:
        yield Check(key=LAST_PASS, status="passed", summary=f"no fault shown{aside}")


def _revision(history: RunState) -> Iterator[Check]:
    if waiting := [made for made in history.revisions if made.waits]:
        what = join_truncated([key for made in waiting for key in made.weakens], 10)
        summary = f"revision {waiting[-1].revision} drops or weakens {what}; no person accepted it"
        yield Check(key=REVISION, status="not_run", summary=summary)
    elif any(made.weakens for made in history.revisions):
        yield Check(key=REVISION, status="passed", summary="a person accepted it")


def _doubt(remark: ReviewClaim) -> Finding:
    return Finding(
        check=LAST_PASS,
        status="unresolved",
        message=f"The reviewer cannot tell whether {remark.subject} is met",
        observed=remark.reason,
        detail="\n".join(map(str, remark.quotes)),
    )


def _assessed(found: Requirement, remark: ReviewClaim | None) -> Requirement:
    if remark is None:
        return found
    is_lowered = found.status == "supported" and remark.claim == "unresolved"
    status = "unresolved" if is_lowered else found.status
    quotes = [str(quote) for quote in remark.quotes]
    return found.model_copy(update={"status": status, "review": remark.reason, "quotes": quotes})


def _gaps(verdict: Verdict, history: RunState, plan: Plan, last: Reviewed | None) -> Iterator[str]:
    if last is None and plan.requirements and verdict.outcome == "passed":
        yield "No reviewer looked for faults that the checklist misses"
    if last and last.findings:
        yield "No reviewer looked at the work again after the faults that it last found"
    review = next((r for r in reversed(history.reviews) if r.purpose == "plan"), None)
    if review and not review.answered:
        yield "The plan was not reviewed: the reviewer gave no answer"
    for remark in accepted_claims(review.remarks) if review else ():
        if remark.claim in ("invented", "weak", "unfair"):
            keys = {*plan.requirements, *(item.key for item in plan.items)}
            what = remark.subject if remark.subject in keys else "a part of the plan"
            why = "see events.jsonl" if review and review.secret else clip(remark.reason, 300)
            yield f"The plan's reviewer still finds {what} {remark.claim}: {why}"


def _disputes(history: RunState) -> Iterator[str]:
    for key, dispute in history.disputes.items():
        if dispute.by == "generator":
            ruling = history.rulings.get(key)
            end = _RULINGS.get(ruling.claim if ruling else "unruled", "")
            yield f'The generator disputes {key}: "{clip(dispute.reason, 400)}" {end}'.strip()


# The closing result. It needs no model and no sandbox, only the record, so there always is one.

REPORT_FILE = "report.html"


def _result_of(
    folder: Path, history: RunState, plan: Plan | None, verdict: Verdict, **fields: Any
) -> Result:
    started = history.started
    assert started is not None
    return Result(
        **dict(verdict) | fields,
        run=started.run,
        command=started.command,
        owner=plan and plan.owner,
        base=started.base,
        sandbox=started.sandbox,
        plan_revision=history.locked and history.locked.revision,
        usage=history.spent,
        usage_by_role=history.spent_by_role,
        revisions=history.revisions,
        assumptions=plan.assumptions if plan else {},
        record=str(folder),
        replayed=started.replayed,
    )


def conclude(session: RunContext, verdict: Verdict, **fields: Any) -> Result:
    record = session.record
    result = _result_of(record.folder, record.history, session.plan, verdict, **fields)
    record.end(result)
    _leave_report(record.folder)
    return result


def killed_result(folder: Path, history: RunState, plan: Plan | None) -> Result:
    """For a run that never got to write its own."""
    verdict, fields = standing(history, plan, "interrupted")
    return _result_of(folder, history, plan, verdict, **fields)


def prepare_report() -> None:
    """For an idle moment: loading the report's code and templates takes longer than using them."""
    from proofmill.harness.report.html.page import load_templates

    load_templates()


def _leave_report(folder: Path) -> None:
    """The outcome is settled, and nothing that happens here may change it, not even Ctrl-C."""
    with suppress(Exception, KeyboardInterrupt):
        # One from before the run was resumed must not pass for this one's.
        (folder / REPORT_FILE).unlink(missing_ok=True)
        from proofmill.harness.report.html.page import write_report

        write_report(folder)


def standing(
    history: RunState,
    plan: Plan | None,
    stop: StopReason,
    reason: str = "",
    doubt: str | None = None,
) -> tuple[Verdict, dict[str, Any]]:
    """The verdict on a run, and the result's fields that tell how far it got."""
    assert history.started is not None
    tasks = [history.task_result(task.key) for task in (ordered_tasks(plan) if plan else ())]
    return _verdict(history, plan, stop, reason, doubt), {
        "stop": stop,
        "commit": history.tip,
        "branch": history.tip and branch_name(history.started.run),
        "iterations": sum(task.iterations for task in tasks),
        "tasks": tasks,
    }


def _verdict(
    history: RunState, plan: Plan | None, stop: StopReason, reason: str, doubt: str | None
) -> Verdict:
    """That of the commit which was kept, held to the whole plan."""
    kept = history.kept or Verdict(outcome="unresolved")
    changes: dict[str, Any] = {}
    if plan:
        judged = {check.key for check in kept.checks}
        left = [item.key for item in plan.items if item.key not in judged]
        unreached = [Check(key=key, status="not_run", summary="not reached") for key in left]
        checks = [*kept.checks, *unreached]
        changes["checks"] = checks
    if doubt and history.kept:
        finding = Finding(check="integrity", status="unresolved", message=doubt)
        changes["findings"] = [*kept.findings, finding]
    if stop == "error":
        changes["error"] = reason
    elif reason:
        changes["notes"] = [*kept.notes, reason]
    if stop != "done" and kept.outcome != "failed":
        changes["outcome"] = "error" if stop == "error" else "unresolved"
    verdict = Verdict(**dict(kept) | changes)
    return with_reviews(verdict, history, plan) if plan else verdict
