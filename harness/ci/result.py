"""The result of `pr`: that of `check`, plus what is particular to a pull request."""

from typing import Literal

from proofmill.evaluators.verdict import FrozenModel, Outcome
from proofmill.harness.record.result import Result, StopReason, Usage

CriteriaOrigin = Literal["none", "base", "workflow", "author", "planner"]
EditKind = Literal["settings", "plan", "tests", "workflows"]
MAX_RESULT_BYTES = 8 * 2**20


class FixResult(FrozenModel):
    """How `--fix` ended."""

    run: str | None
    outcome: Outcome
    stop: StopReason
    iterations: int
    branch: str | None
    patch: str | None
    """The path of the patch file, unless the fix changed nothing."""
    usage: Usage


class PullDetails(FrozenModel):
    """What a result says about its pull request."""

    number: int | None = None
    head: str | None = None
    project: str = ""
    """The folder in which the findings' paths start, with its closing slash."""
    criteria: CriteriaOrigin = "none"
    checklist: dict[str, str] = {}
    """The text of each item, by its key."""
    edits: list[EditKind] = []
    """What the pull request edits of the things that decide its own verdict."""
    accepted_by: str | None = None
    fix: FixResult | None = None
    findings_left_out: int = 0
    """How many findings were dropped to keep the result's file within its size limit."""


class PullResult(Result):
    """The JSON result of `proofmill pr`."""

    pull_request: PullDetails
