"""What the tools answer. An agent reads it, so it is short, and tells no hidden check's details."""

from pydantic import BaseModel, ConfigDict

from proofmill.evaluators.checks.items.checklist import HIDDEN_FAILURE
from proofmill.evaluators.codes import Code
from proofmill.evaluators.critique import critique
from proofmill.evaluators.verdict import Finding, Outcome, Status
from proofmill.harness.escape_and_fit_text import clip_printable
from proofmill.harness.record.result import Result, StopReason, TaskResult
from proofmill.harness.report.redact_hidden_checks import redact_notes

_MAX_LINES = 20
_MAX_CHECKS = 100
_MAX_CRITIQUE = 20_000


class _Answer(BaseModel):
    model_config = ConfigDict(frozen=True, use_attribute_docstrings=True)


class CheckAnswer(_Answer):
    """One check or checklist item."""

    key: str
    status: Status
    summary: str


class VerdictAnswer(_Answer):
    """The verdict on a change."""

    outcome: Outcome
    """Only `passed` is a pass. `error` says nothing about the code."""
    run: str | None
    checks: list[CheckAnswer]
    """Those that did not pass come first."""
    critique: str
    """What to mend, as Markdown."""
    for_the_user: list[str]
    """What you cannot mend or accept. Tell the user."""
    not_checked: list[str]
    notes: list[str]
    error: str | None


class LastVerdictAnswer(VerdictAnswer):
    """The verdict of the latest check."""

    is_current: bool
    """True only if `check` would now judge the same tree, base and plan, by the same rules."""


class LockAnswer(_Answer):
    """A plan that has been locked."""

    digest: str
    on_base: list[CheckAnswer]
    """How each newly tried item fared on the base. See that it fails for the right reason."""


class StartedRun(_Answer):
    """A run that goes on in the background."""

    run: str
    pid: int
    """Send this process SIGTERM to stop the run."""


class RunAnswer(_Answer):
    """How far a run has got."""

    run: str | None
    running: bool
    stop: StopReason | None
    """Why it ended."""
    branch: str | None
    tasks: list[TaskResult]
    usd: float | None
    verdict: VerdictAnswer | None
    """Null while it is running."""


def verdict_answer(result: Result) -> VerdictAnswer:
    """Return a result as an agent may see it."""
    findings = [_status_only(finding) for finding in result.findings]
    result = redact_notes(result).model_copy(update={"findings": findings})
    checks = sorted(result.checks, key=lambda check: not check.blocks_pass)
    for_the_user = [
        f"[{finding.check}] {finding.message}" for finding in findings if finding.status != "failed"
    ]
    return VerdictAnswer(
        outcome=result.outcome,
        run=result.run,
        checks=[
            CheckAnswer(key=check.key, status=check.status, summary=_short(check.summary))
            for check in checks[:_MAX_CHECKS]
        ],
        critique=clip_printable(critique(result, None, {}), _MAX_CRITIQUE),
        for_the_user=_first_lines(for_the_user),
        not_checked=_first_lines(result.not_checked),
        notes=_first_lines(result.notes),
        error=result.error and clip_printable(result.error, 2000),
    )


def _status_only(finding: Finding) -> Finding:
    """Drop the kind and place of a hidden failure, which a run tells to its own generator."""
    if finding.code != Code.HIDDEN_ITEM_FAILED:
        return finding
    kept = finding.model_dump(include={"check", "message", "status"})
    return Finding(**kept, code=finding.code, observed=HIDDEN_FAILURE)


def _first_lines(texts: list[str]) -> list[str]:
    lines = [_short(text) for text in texts[:_MAX_LINES]]
    if len(texts) > _MAX_LINES:
        lines.append(f"And {len(texts) - _MAX_LINES} more.")
    return lines


def _short(text: str) -> str:
    return clip_printable(text, 500)
