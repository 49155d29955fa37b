"""The result of `pr`: that of `check`, and what is particular to a pull request."""

from typing import Literal

from proofmill.evaluators.verdict import FrozenModel, Outcome
from proofmill.harness.record.result import Result, StopReason, Usage

Origin = Literal["none", "base", "workflow", "author", "planner"]
MAX_RESULT_BYTES = 8 * 2**20


class Fix(FrozenModel):
    run: str | None
    outcome: Outcome
    stop: StopReason
    iterations: int
    branch: str | None
    patch: str | None
    usage: Usage


class PullFacts(FrozenModel):
    number: int | None = None
    head: str | None = None
    project: str = ""
    """The folder in which the findings' paths start, with its closing slash."""
    criteria: Origin = "none"
    checklist: dict[str, str] = {}
    edits: list[Literal["settings", "plan", "tests", "workflows"]] = []
    accepted_by: str | None = None
    fix: Fix | None = None
    findings_left_out: int = 0


class PullResult(Result):
    pull_request: PullFacts
