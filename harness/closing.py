"""The closing result. It needs no model and no sandbox, only the record, so there always is one."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from proofmill.evaluators.verdict import Check, Finding, Verdict
from proofmill.harness.branch_names import branch_name
from proofmill.harness.record.history import History
from proofmill.harness.record.result import Result, Stop
from proofmill.harness.review.conclusion import with_reviews
from proofmill.harness.session import Session
from proofmill.tasks.plan.model import Plan
from proofmill.tasks.plan.validate import ordered_tasks

REPORT = "report.html"


def _result_of(
    folder: Path, history: History, plan: Plan | None, verdict: Verdict, **fields: Any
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


def conclude(session: Session, verdict: Verdict, **fields: Any) -> Result:
    record = session.record
    result = _result_of(record.folder, record.history, session.plan, verdict, **fields)
    record.end(result)
    _leave_report(record.folder)
    return result


def killed_result(folder: Path, history: History, plan: Plan | None) -> Result:
    """For a run that never got to write its own."""
    verdict, fields = standing(history, plan, "interrupted")
    return _result_of(folder, history, plan, verdict, **fields)


def prepare_report() -> None:
    """For an idle moment: loading the report's code and templates takes longer than using them."""
    from proofmill.harness.report.page import load_templates

    load_templates()


def _leave_report(folder: Path) -> None:
    """The outcome is settled, and nothing that happens here may change it, not even Ctrl-C."""
    with suppress(Exception, KeyboardInterrupt):
        # One from before the run was resumed must not pass for this one's.
        (folder / REPORT).unlink(missing_ok=True)
        from proofmill.harness.report.page import write_report  # It imports this module.

        write_report(folder)


def standing(
    history: History, plan: Plan | None, stop: Stop, reason: str = "", doubt: str | None = None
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
    history: History, plan: Plan | None, stop: Stop, reason: str, doubt: str | None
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
