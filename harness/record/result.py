"""The JSON result that users script against, and its exit code."""

from dataclasses import asdict
from enum import IntEnum
from typing import Literal

from proofmill.evaluators.verdict import FrozenModel, Verdict
from proofmill.harness.models.protocol import TokenUsage

StopReason = Literal[
    "done", "iteration_cap", "cycle", "budget", "no_plan", "blocked", "interrupted", "error"
]
LAST_PASS = "last-pass"
REVISION = "plan-revision"


class ExitCode(IntEnum):
    PASSED = 0
    FAILED = 1
    USAGE = 2
    UNRESOLVED = 3
    ERROR = 4
    INTERRUPTED = 130


class TaskResult(FrozenModel):
    key: str
    status: Literal["passed", "failed", "unresolved", "not_run"] = "not_run"
    iterations: int = 0


class Usage(FrozenModel):
    """A `TokenUsage`, as the record and the result keep it."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    usd: float | None = None

    @staticmethod
    def of(usage: TokenUsage) -> "Usage":
        return Usage(**asdict(usage))

    def as_usage(self) -> TokenUsage:
        return TokenUsage(**dict(self))


class PlanRevision(FrozenModel):
    revision: int
    predecessor: str
    """The hash of the plan that it was made from."""
    cause: Literal["doubt", "fault"]
    reason: str
    by: str
    prompt_version: str
    adds: list[str] = []
    replaces: list[str] = []
    weakens: list[str] = []
    """Items and locked files that code cannot show to be as strict as they were."""
    accepted: bool = False

    @property
    def waits(self) -> bool:
        """For a person to accept it."""
        return bool(self.weakens) and not self.accepted


class Result(Verdict):
    version: Literal[1] = 1
    run: str | None = None
    stop: StopReason = "done"
    owner: str | None = None
    base: str | None = None
    commit: str | None = None
    branch: str | None = None
    sandbox: str | None = None
    plan_revision: int | None = None
    iterations: int = 0
    tasks: list[TaskResult] = []
    usage: Usage = Usage()
    usage_by_role: dict[str, Usage] = {}
    revisions: list[PlanRevision] = []
    assumptions: dict[str, str] = {}
    record: str | None = None
    """The run record's folder. Evidence paths start there."""
    replayed: bool = False
    command: str | None = None
    """What made the record: `run`, `plan`, `check`, `pr`, or `fix` for `pr --fix`."""

    @property
    def can_resume(self) -> bool:
        cut_short = self.stop in ("error", "interrupted", "budget", "iteration_cap")
        waits = any(c.key in (LAST_PASS, REVISION) and c.status == "not_run" for c in self.checks)
        return self.command == "run" and (cut_short or waits) and not self.replayed

    @property
    def exit_code(self) -> int:
        return int(
            ExitCode.INTERRUPTED if self.stop == "interrupted" else ExitCode[self.outcome.upper()]
        )
