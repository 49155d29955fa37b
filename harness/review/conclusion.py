"""What the judging roles add to a run's verdict. They can lower it, and never raise it."""

from collections.abc import Iterator

from proofmill.evaluators.evaluate import requirements
from proofmill.evaluators.text import clip, join_truncated, pluralize
from proofmill.evaluators.verdict import Check, Finding, Requirement, Verdict
from proofmill.harness.record.events import Reviewed
from proofmill.harness.record.history import History
from proofmill.harness.record.remarks import Remark, counted
from proofmill.harness.record.result import LAST_PASS, REVISION
from proofmill.tasks.plan.model import Plan

_RULINGS = {
    "stands": "It was held against the spec, and stands.",
    "unruled": "Nobody ruled on that.",
}


def with_reviews(verdict: Verdict, history: History, plan: Plan) -> Verdict:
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
    said = {r.subject: r for r in counted(last.remarks)} if last and not last.findings else {}
    # Mending a fault settles no doubt, and a later pass cannot take one back.
    said |= {r.subject: r for p in passes for r in counted(p.remarks) if r.claim == "unresolved"}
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


def _last_pass(last: Reviewed | None, doubts: list[Remark]) -> Iterator[Check]:
    if last is None:
        return
    thrown_out = len(last.remarks) - len(counted(last.remarks))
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


def _revision(history: History) -> Iterator[Check]:
    if waiting := [made for made in history.revisions if made.waits]:
        what = join_truncated([key for made in waiting for key in made.weakens], 10)
        summary = f"revision {waiting[-1].revision} drops or weakens {what}; no person accepted it"
        yield Check(key=REVISION, status="not_run", summary=summary)
    elif any(made.weakens for made in history.revisions):
        yield Check(key=REVISION, status="passed", summary="a person accepted it")


def _doubt(remark: Remark) -> Finding:
    return Finding(
        check=LAST_PASS,
        status="unresolved",
        message=f"The reviewer cannot tell whether {remark.subject} is met",
        observed=remark.reason,
        detail="\n".join(map(str, remark.quotes)),
    )


def _assessed(found: Requirement, remark: Remark | None) -> Requirement:
    if remark is None:
        return found
    is_lowered = found.status == "supported" and remark.claim == "unresolved"
    status = "unresolved" if is_lowered else found.status
    quotes = [str(quote) for quote in remark.quotes]
    return found.model_copy(update={"status": status, "review": remark.reason, "quotes": quotes})


def _gaps(verdict: Verdict, history: History, plan: Plan, last: Reviewed | None) -> Iterator[str]:
    if last is None and plan.requirements and verdict.outcome == "passed":
        yield "No reviewer looked for faults that the checklist misses"
    if last and last.findings:
        yield "No reviewer looked at the work again after the faults that it last found"
    review = next((r for r in reversed(history.reviews) if r.purpose == "plan"), None)
    if review and not review.answered:
        yield "The plan was not reviewed: the reviewer gave no answer"
    for remark in counted(review.remarks) if review else ():
        if remark.claim in ("invented", "weak", "unfair"):
            keys = {*plan.requirements, *(item.key for item in plan.items)}
            what = remark.subject if remark.subject in keys else "a part of the plan"
            why = "see events.jsonl" if review and review.secret else clip(remark.reason, 300)
            yield f"The plan's reviewer still finds {what} {remark.claim}: {why}"


def _disputes(history: History) -> Iterator[str]:
    for key, dispute in history.disputes.items():
        if dispute.by == "generator":
            ruling = history.rulings.get(key)
            end = _RULINGS.get(ruling.claim if ruling else "unruled", "")
            yield f'The generator disputes {key}: "{clip(dispute.reason, 400)}" {end}'.strip()
