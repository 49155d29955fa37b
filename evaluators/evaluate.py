"""Judges one change: every check, side by side, into one verdict."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from proofmill.evaluators.checks import environment as dependencies
from proofmill.evaluators.checks.coverage import check_coverage
from proofmill.evaluators.checks.integrity import check_integrity
from proofmill.evaluators.checks.items.check import check_items, due_items
from proofmill.evaluators.checks.items.checklist import probe_beside
from proofmill.evaluators.checks.lint.check import check_static
from proofmill.evaluators.inputs import EvaluationInput
from proofmill.evaluators.ledger import Ledger
from proofmill.evaluators.runtime import EvaluationRuntime
from proofmill.evaluators.suite.check import check_suite
from proofmill.evaluators.text import join_truncated
from proofmill.evaluators.verdict import Check, Finding, Outcome, Requirement, Verdict
from proofmill.sandbox.env.environments import Environment
from proofmill.sandbox.exec.protocol import SandboxError, SandboxOptions
from proofmill.tasks.plan.model import Plan, Task

LedgerReview = Callable[[EvaluationInput, Ledger], str | None]
"""Judges the `review` items once code has found nothing wrong. Returns what broke, if anything."""

NO_EVIDENCE = "No test and no item gave any evidence"
_NOISE = re.compile(
    r"(^|/)(__pycache__|\.\w+_cache|\.?venv|\.tox|node_modules)/|\.egg-info/|\.pyc$"
)


def evaluate_with_ledger(
    runtime: EvaluationRuntime,
    subject: EvaluationInput,
    ledger: Ledger,
    review: LedgerReview | None = None,
) -> Verdict:
    error = None
    try:
        _run_checks(runtime, subject, ledger)
    except SandboxError as broken:
        error = str(broken)
    check_coverage(subject, ledger)
    check_integrity(subject, ledger)
    items = [item.key for item in due_items(subject)]
    tools = subject.settings.checks.names
    for key in (*items, *tools):
        if key not in ledger.checks:
            ledger.record(key, "did not run", status="not_run")
    if review and not error and ledger.is_sound:
        error = review(subject, ledger)
    order = [dependencies.KEY, *items, "pytest", "coverage", *tools[1:], "integrity"]
    checks = [ledger.checks[key] for key in order if key in ledger.checks]
    findings = sorted(ledger.findings, key=lambda finding: order.index(finding.check))
    has_evidence = any(c.status == "passed" and c.key in (*items, "pytest") for c in checks)
    open_questions = subject.plan.open if subject.plan and subject.is_final else {}
    return Verdict(
        outcome=outcome_of(checks, error, has_evidence and not open_questions),
        checks=checks,
        findings=[*_needed_but_ignored(subject, findings), *findings],
        requirements=requirements(subject.plan, checks) if subject.plan else [],
        not_checked=[
            *([] if has_evidence or findings or error else [NO_EVIDENCE]),
            *(f"{key} is open: {question}" for key, question in open_questions.items()),
            *(
                f"{c.key} did not apply: {c.summary}"
                for c in checks
                if c.status == "not_applicable"
            ),
            *_out_of_sight(subject),
            *dict.fromkeys(ledger.not_checked),
        ],
        notes=list(dict.fromkeys(ledger.notes)),
        error=error,
    )


def sandboxes_for(
    runtime: EvaluationRuntime, environment: Environment, plan: Plan, tasks: Sequence[Task]
) -> list[SandboxOptions]:
    """Those that judging these tasks is likely to open. To guess wrongly costs only time."""
    items = [item for task in tasks for item in task.checklist if not item.review]
    scenes = [[i for i in items if plan.is_hidden(i) == hidden] for hidden in (False, True)]
    besides = [probe_beside(runtime, scene) for scene in scenes if scene]
    besides += [None, None] if runtime.settings.checks.pytest.enabled else []
    return [
        replace(runtime.options, environment=environment.key, network_of=each) for each in besides
    ]


def _run_checks(runtime: EvaluationRuntime, subject: EvaluationInput, ledger: Ledger) -> None:
    environments = dependencies.provide(runtime, subject, ledger)
    if environments is None:
        return
    lanes: list[Callable[[], None]] = [
        lambda: check_suite(runtime, subject, environments, ledger),
        lambda: check_static(runtime, subject, environments, ledger),
        lambda: check_items(runtime, subject, environments[1], ledger),
    ]
    with ThreadPoolExecutor(len(lanes)) as pool:
        try:
            running = [pool.submit(lane) for lane in lanes]
            errors = [lane.exception() for lane in running]
        except BaseException:
            runtime.backend.close()  # Or the pool would wait for every check to end.
            raise
    for error in filter(None, errors):
        raise error


def outcome_of(checks: list[Check], error: str | None, is_shown: bool) -> Outcome:
    statuses = {check.status for check in checks}
    if "failed" in statuses:
        return "failed"
    if error:
        return "error"
    return "passed" if is_shown and statuses <= {"passed", "not_applicable"} else "unresolved"


def requirements(plan: Plan, checks: list[Check]) -> list[Requirement]:
    statuses = {check.key: check.status for check in checks}
    found = []
    for key in dict.fromkeys([*plan.requirements, *plan.open]):
        covering = [item.key for item in plan.items if key in item.covers]
        seen = {statuses.get(item) for item in covering}
        shown = "supported" if seen == {"passed"} and key not in plan.open else "unresolved"
        status = "unsupported" if "failed" in seen else shown
        found.append(Requirement.model_validate({"key": key, "status": status, "checks": covering}))
    return found


def _needed_but_ignored(subject: EvaluationInput, findings: list[Finding]) -> Iterator[Finding]:
    """Names the git-ignored files that a failure, or the code that failed, speaks of."""
    failures = [finding for finding in findings if finding.status == "failed"]
    said = " ".join(f"{f.message} {f.observed} {f.detail}" for f in failures[:50])
    if failures and subject.ignored_files:
        said += " ".join(map(subject.change.tree.text, list(subject.changed_source)[:200]))
    for path in subject.ignored_files if failures else ():
        name = re.escape(posixpath.basename(path.rstrip("/")).removesuffix(".py"))
        is_data = not path.endswith((".py", "/"))
        spoken = rf"(?<![\w.]){name}\b" if is_data else rf"(['\"./]|import ){name}['\"./ \n]"
        if not _NOISE.search(path) and re.search(spoken, said):
            yield Finding(
                check=failures[0].check,
                message=f"{path} is ignored by git, so it is no part of the change",
                expected="every file that the code needs is committed",
                file=path,
            )


def _out_of_sight(subject: EvaluationInput) -> Iterator[str]:
    change, repository = subject.change, subject.change.repository
    if repository.prefix and (outside := change.outside_project()):
        yield f"Changed outside the project in {repository.prefix}: {join_truncated(outside)}"
    if missing := sorted(repository.missing_submodules):
        yield f"Submodules not checked out: {join_truncated(missing)}. Run `git submodule update --init`."
    if edited := repository.edited_submodules():
        yield f"Uncommitted work inside submodules: {join_truncated(edited)}"
